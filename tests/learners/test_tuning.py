import numpy as np
import pandas as pd
import pytest
from cases import scenario

import queuesim
from queuesim.experiments import training
from queuesim.findings import silent
from queuesim.setup import prepare_queues

POISSON = {"kind": "poisson", "rate": 0.5}


def bowl(state):
    """Idles, and so does harm, the more the further params are from (0.003, 4000, 7 to 8)."""
    small, large, whole = state.params[0], state.params[1], int(state.params[2])
    harm = abs(np.log(small / 3e-3)) / 10 + abs(large - 4000) / 2e4 + min(abs(whole - 7) / 50, 0.2)
    return -1 if state.random < min(harm / 2, 0.45) else 0


def favour(state):
    """q2 goes first once it is longer than the param."""
    return 1 if state.lengths[1] > state.params[0] or state.lengths[0] == 0 else 0


def in_python(state):
    return int(f"{favour(state)}", base=10)  # which Numba cannot compile


def helping(state):
    needed = state.backlog[0] > state.params[0] or state.lengths[1] == 0
    return 0 if state.pool == 0 or (needed and state.lengths[0] > 0) else 1


def tuned(rule=favour, params=(30,), ranges=((0, 50),), rates=(0.3, 0.4), budget=2e5, **keys):
    entry = {"kind": rule, "params": params} | ({"ranges": ranges} if ranges else {})
    keys = {"horizon": 2000, "replications": 4, "each": {"cost": (1, 5)}} | keys
    learn = {"tune": rule.__name__, "budget": budget} | keys.pop("learn", {})
    return scenario(rates, [entry], learn=learn, **keys)


def params_of(case, jobs=1):
    return training.train(prepare_queues(case), "learned", jobs, silent)[0].answer.params


def test_steps_flat_stretches_and_different_scales():
    ranges = [[1e-6, 1], [0, 1e5], [0, 100], [2, 2]]
    case = tuned(bowl, [0.5, 9e4, 50, 2], ranges, [POISSON], 1e7, each={})
    small, large, whole, fixed = params_of(case)
    assert (small, large) == pytest.approx((3e-3, 4000), rel=0.1)
    assert (int(whole), fixed) == (7, 2)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"ranges": [[0, 1e6]], "params": [5e5], "budget": 1e6},
        {"ranges": None, "params": [20]},
        {"ranges": None, "params": [60], "rates": (0.45, 0.5), "each": {"cost": (1, 50)}},
        {"discount": 0.9},
        {"time": "continuous"},
        {
            "rates": [
                {"kind": "timetable", "rates": [0.1, 0.5], "starts": [0, 50], "period": 99},
                0.4,
            ]
        },
        {"rates": [{"kind": "timetable", "rates": [0.6, 0], "starts": [0, 500]}, 0.3]},
    ],
    ids=[
        "plain",
        "flat",
        "no ranges",
        "past the first guess of them",
        "discount",
        "continuous",
        "periodic",
        "a step in traffic",
    ],
)
def test_the_dear_queue_comes_to_go_first(keys):
    """By the cμ rule, any threshold under 1 is optimal."""
    assert 0 <= params_of(tuned(**keys))[0] < 1


def test_the_answer_is_stored_and_can_be_called(tmp_path):
    queuesim.scheduler(favour)
    result = queuesim.run(tuned(), out=tmp_path)
    learning, policies = result.document["learning"], result.document["policies"]
    assert learning["slots"] <= 2e5
    assert learning["weights"] is None
    assert policies["learned"]["cost"]["high"] < policies["favour"]["cost"]["low"]
    policy = queuesim.load_policy(tmp_path)
    assert list(policy.policy.scheduler.params) == learning["params"]
    assert policy([9, 1]) == 1


@pytest.mark.slow
def test_a_scheduler_that_only_simpy_can_run():
    with pytest.warns(UserWarning, match="Using SimPy"):
        result = queuesim.run(tuned(in_python, ranges=[[0, 8]], params=[8], budget=4e4))
    assert result.document["engine"] == "simpy"
    assert result.document["learning"]["params"][0] < 1


@pytest.mark.slow
def test_the_threshold_of_the_n_model():
    entry = {"kind": helping, "params": [2], "ranges": [[0, 40]]}
    case = queuesim.load(
        "n_model", {"schedulers": [entry], "learn": {"tune": "helping", "budget": 1.5e7}}
    )
    assert 9 <= params_of(case)[0] < 15  # the best is about 11


def test_learning_sees_only_the_first_part_of_a_log():
    def log(stamps):
        data = pd.DataFrame({"t": stamps})
        return {"kind": "trace", "data": data, "time": "t"}

    rng = np.random.default_rng(0)
    first, second = (np.sort(rng.uniform(0, 700, 250)) for _ in range(2))
    found = [
        params_of(tuned(rates=[log([0, *first, *late, 1000]), log(second)], simulate={"block": 50}))
        for late in ([], np.linspace(800, 900, 300))
    ]
    assert found[0] == found[1] < 1


@pytest.mark.slow
def test_threads_change_nothing():
    case = queuesim.load("reentrant_6", {"learn": {"tune": "index", "budget": 2e6}})
    assert np.array_equal(params_of(case, jobs=1), params_of(case, jobs=3))


def test_in_a_study_and_a_sweep():
    study = queuesim.study(tuned(study={"vary": {"traffic": [1, 1.2]}}), jobs=1)
    for point in study.document["points"]:
        assert (
            point["policies"]["learned"]["cost"]["mean"]
            < point["policies"]["favour"]["cost"]["low"]
        )
    sweep = queuesim.sweep(tuned(sweep={"points": [[0.3, 0.4]]}), jobs=1).sweep.set_index("policy")
    assert sweep.loc["learned", "verdict"] == "stable"
    assert sweep.loc["learned", "cost"] < 0.8 * sweep.loc["favour", "cost"]


@pytest.mark.parametrize("keys", [{"budget": 100}, {"ranges": [[30, 30]]}])
def test_with_no_room_to_learn_it_is_no_worse_than_its_start(keys):
    policies = queuesim.run(tuned(**keys)).document["policies"]
    assert policies["learned"]["cost"]["mean"] <= policies["favour"]["cost"]["mean"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learn": {"mixture": "gated"}}, "mixture is for a mixture"),
        ({"learn": {"dwell": 2}}, "dwell is for a mixture"),
        ({"learn": {"method": "spge"}}, "spge cannot tune"),
        ({"learn": {"over": ["favour"]}}, "learn.over: names the parts of a mixture"),
        ({"learn": {"tune": None}}, r"schedulers\[0\].ranges: .* nothing tunes it"),
        ({"learn": {"tune": "favor"}}, "learn.tune: 'favor' is not among .* favour"),
        ({"params": [51]}, r"params\[0\] is 51, which is outside"),
        ({"ranges": [[50, 0]]}, "lower bound first"),
        ({"ranges": [[0, 50], [0, 1]]}, "a pair .* for each of params"),
        ({"params": [], "ranges": None}, "has no params"),
    ],
)
def test_refusals(keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        tuned(**keys)


def test_only_params_on_queues_can_be_tuned():
    with pytest.raises(queuesim.InputError, match="'lqf' has no params to tune"):
        scenario([0.3], learn={"tune": "lqf"})
    with pytest.raises(queuesim.InputError, match="is for queues"):
        queuesim.load("non_concave", {"learn": {"tune": "index"}})


class Search(queuesim.Learner):
    budget: int = 10**5

    def learn(self, problem, rng):
        best = problem.start
        while True:
            tried = np.vstack([best, rng.uniform(*problem.bounds.T, (15, len(best)))])
            rewards = problem.rollouts(tried, 2000, np.full(16, rng.integers(2**62)))
            best = tried[rewards.argmax()]
            yield queuesim.Record(params=best)


def test_a_user_s_learner_can_tune():
    found = queuesim.run(tuned(ranges=[[0, 5]], params=[5], learn={"method": Search})).document
    assert found["learning"]["params"][0] < 1
    assert found["learning"]["kept"] is None


def test_its_rewards_include_the_price_of_a_missed_target():
    """q1's delay is 2.3 under the cheapest threshold, and under 1.6 from a threshold of 1."""
    each = {"cost": (1, 5), "targets": ({"delay": 1.8}, None)}
    case = tuned(ranges=[[0, 5]], params=[5], each=each, learn={"method": Search})
    assert 1 <= queuesim.run(case).document["learning"]["params"][0] < 2


def test_its_numbers_are_held_within_their_bounds():
    class Wild(queuesim.Learner):
        def learn(self, problem, rng):
            far, edge = problem.rollouts([[-9], [0]], 500, [1, 1])
            yield queuesim.Record(params=[-9], value=far - edge)

    result = queuesim.run(tuned(learn={"method": Wild}))
    assert result.document["learning"]["params"] == [0]
    assert result.history["value"].tolist() == [0]
