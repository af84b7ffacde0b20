import copy
import pickle

import gymnasium
import numpy as np
import pytest
from cases import scenario, scenarios
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from networks import networks

import queuesim
import queuesim.gym


def make(case, **keys):
    return gymnasium.make("queuesim/Queues-v0", scenario=case, **keys)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", ["queues", "schedulers"])
@pytest.mark.parametrize("name", ["two_queues", "downlink", "continuous", "n_model", "path_graph"])
def test_gymnasiums_own_check(name, actions):
    check_env(make(name, actions=actions).unwrapped)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_wrappers(mode):
    case = scenario((1, 0), horizon=3)
    envs = gymnasium.make_vec("queuesim/Queues-v0", 2, mode, scenario=case)
    envs.reset(seed=1)
    for _ in range(3):
        observation, rewards, terminated, truncated, _ = envs.step(np.array([0, 2]))
    envs.close()
    assert observation["lengths"].tolist() == [[1, 0], [3, 0]]
    assert (list(rewards), terminated.any(), truncated.all()) == ([-1, -2], False, True)


@pytest.mark.slow
@settings(max_examples=40)
@given(scenarios() | scenarios(continuous=True) | networks(False) | networks(True))
def test_it_follows_the_engines(keys):
    simulate = {"horizon": 40, "replications": 2, "warmup": 0}
    case = queuesim.Scenario(**keys | {"simulate": simulate})
    env, costs = make(case, actions="schedulers"), []
    for seed in case.seed, None:
        env.reset(seed=seed)
        total, truncated = 0, False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(0)
            assert observation in env.observation_space
            total -= reward
        costs.append(total / 40)
    assert costs == pytest.approx(list(queuesim.run(case).replications["cost"][:2]))


def test_an_agent_sees_the_channels_of_its_own_slot():
    case = scenario((0.3, 0.3), ["lcq"], 300, 1, {"connected": 0.6}, simulate={"warmup": 0})
    env, total = make(case), 0
    observation, _ = env.reset(seed=0)
    for _ in range(300):
        weights = observation["lengths"] * observation["connected"]
        observation, reward, *_ = env.step(weights.argmax() if weights.any() else 2)
        total -= reward
    assert total / 300 == pytest.approx(queuesim.run(case).replications["cost"][0])


def lengths_met(env, steps=60):
    return [env.step(step % 3)[0]["lengths"].tolist() for step in range(steps)]


def test_unseeded_copies_meet_different_traffic():
    envs = gymnasium.make_vec("queuesim/Queues-v0", 4, "sync", scenario="two_queues")
    envs.reset()
    seen = [envs.step(np.full(4, 2))[0]["lengths"] for _ in range(60)]
    assert len(np.unique(np.swapaxes(seen, 0, 1), axis=0)) == 4


@pytest.mark.parametrize("name", ["two_queues", "criss_cross"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_identically(name, duplicate):
    env = make(name)
    env.reset()
    lengths_met(env)
    twin = duplicate(env)
    assert lengths_met(twin) == lengths_met(env)
    twin.reset(), env.reset()
    assert lengths_met(twin) == lengths_met(env)


def test_a_step_is_one_asking():
    keys = {"each": {"initial": 1}, "conflicts": [["q1", "q2"]], "server": {"count": 2}}
    env = make(scenario((0, 0, 0), **keys))
    seen, info = env.reset(seed=0)
    assert (seen["server"], list(info["action_mask"])) == (0, [1, 1, 1, 1])
    seen, reward, _, _, info = env.step(0)
    assert (seen["server"], reward, list(info["action_mask"])) == (1, 0, [0, 0, 1, 1])
    assert (list(seen["lengths"]), list(seen["backlog"])) == ([0, 0, 1], [1, 1, 1])
    seen, reward, *_ = env.step(2)
    assert (list(seen["backlog"]), reward) == ([0, 1, 0], -3)


def by_angle(observation):
    return int(observation[2] > 0)


def by_spin(observation):
    return int(observation[3] > 0)


def to_centre(observation):
    return int(observation[0] < 0)


@pytest.mark.slow
def test_cartpole(tmp_path):
    controllers = [by_angle, by_spin, to_centre]
    result = queuesim.gym.learn(
        lambda: gymnasium.make("CartPole-v1"), controllers, budget=1e5, out=tmp_path
    )
    found = result.document["policies"]
    assert all(found[name]["difference"]["high"] < 0 for name in found if name != "learned")
    assert result.document["learning"]["slots"] <= 1e5
    assert queuesim.load_policy(tmp_path, controllers)([-1, 0, 1, 1]) == 1


class Corridor(gymnasium.Env):
    """Pays 1 a step until action 1 ends it; `ending` says how."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, ending):
        self.ending, self.over = ending, True

    def reset(self, seed=None, options=None):
        self.over = False
        return 0, {}

    def step(self, action):
        assert not self.over
        self.over = action == 1
        return 0, 1.0, self.over and self.ending == 0, self.over and self.ending == 1, {}


@pytest.mark.parametrize("ending", [0, 1], ids=["terminated", "truncated"])
@pytest.mark.parametrize("keys", [{"budget": 1e4}, {"method": "spge", "rounds": 20, "step": 0.1}])
def test_an_ended_episode_earns_no_more(ending, keys):
    controllers = {"stay": lambda _: 0, "leave": lambda _: 1}
    result = queuesim.gym.learn(lambda: Corridor(ending), controllers, horizon=10, **keys)
    rewards = {name: p["reward"]["mean"] for name, p in result.document["policies"].items()}
    assert (rewards["stay"], rewards["leave"]) == (10, 1)
    assert rewards["learned"] > 2 * rewards["even"]
