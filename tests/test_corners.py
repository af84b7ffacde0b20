"""Small cases of what goes wrong where features meet."""

import pandas as pd
import pytest
from cases import scenario

import queuesim
from queuesim.gym import QueuesEnv
from queuesim.setup import prepare, prepare_queues

INSTANT = {"kind": "deterministic", "mean": 1e-12}
ENGINES = ["simpy", "compiled"]


def logged(size):
    data = pd.DataFrame({"t": range(100), "size": size})
    return {"kind": "trace", "data": data, "time": "t", "size": "size"}


def continuous(*arguments, **keys):
    return scenario(*arguments, time="continuous", **keys)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("arrivals", "each", "servers"),
    [
        (1, {"service": INSTANT}, 1),
        (1, {"service": INSTANT, "next": {"q1": 0.9}}, 1),
        (logged(0), {"service": INSTANT, "next": {"q1": 0.9}}, 70),
        (logged(0), {}, 70),
    ],
)
def test_jobs_of_no_size_pass_at_once(arrivals, each, servers, engine):
    case = continuous([arrivals], ["lqf"], 90, 2, each, server={"count": servers})
    assert prepare_queues(case).system.stride(2**16) > 10  # or the run would not end
    found = queuesim.run(case, engine=engine).document["policies"]["lqf"]
    assert found["delay"]["mean"] < 1e-9
    assert found["throughput"]["mean"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("arrivals", "scheduler", "keys"),
    [
        (None, "lqf", {"each": {"service": INSTANT, "next": "q1", "initial": 1}}),
        (1, "lqf", {"each": {"service": INSTANT, "next": {"q1": 1 - 2e-9}}}),
        (1, "serve_q1", {"each": {"service": INSTANT}}),
        (logged(0.5), "serve_q1", {"each": {"service": INSTANT, "initial": 1}}),
        (
            None,
            "lqf",
            {"each": {"next": "q1", "initial": 1}, "servers": [{"serves": {"q1": 1e12}}]},
        ),
    ],
)
def test_what_would_spin_for_ever_is_refused(arrivals, scheduler, keys):
    with pytest.raises(queuesim.InputError, match=r"horizon: .* events; the limit is 2e\+10"):
        prepare_queues(continuous([arrivals], [scheduler], 90, **keys))


@pytest.mark.parametrize(
    "service", [{"kind": "empirical", "values": [0]}, {"kind": "deterministic", "mean": 0}]
)
def test_a_loop_needs_some_job_to_take_time(service):
    with pytest.raises(queuesim.InputError, match=r"queues\[0\]\.service"):
        continuous([None], each={"service": service, "next": "q1", "initial": 1})


@pytest.mark.parametrize("key", ["success", "connected"])
def test_an_infinite_load_is_put_in_words(key):
    case, words = scenario([0.1, 0.1], each={key: (1, 0)}), "queue q2 gets jobs but can never be"
    assert words in prepare_queues(case).outline()
    assert words in queuesim.solve(case).finding
    others_lose = case.replace({"queues.q1.buffer": 3})  # which is no reason to search on
    assert words in queuesim.solve(others_lose).finding
    case = scenario(
        [logged(0) | {"size": None, "counts": False}], horizon=None, each={key: 0}, learn={}
    )
    assert "inf" not in str(prepare_queues(case).notes)


CLOSED = {"queues.q1": {"next": "q2", "initial": 1}, "queues.q2": {"next": "q1"}}


@pytest.mark.parametrize(
    ("name", "key", "value", "others"),
    [
        ("two_queues", "learn.name", "mine", {}),
        ("two_queues", "learn.holdout", 0.5, {}),
        ("two_queues", "traffic", 2, CLOSED),
        ("riverswim", "learn.holdout", 0.5, {}),
        ("riverswim", "simulate.block", 5, {}),
        ("riverswim", "simulate.warmup", 5, {"discount": 0.9}),
    ],
)
def test_a_key_that_has_no_effect_is_refused(name, key, value, others):
    case = queuesim.load(name, others)
    with pytest.raises(queuesim.InputError, match=f"{key}: has no effect"):
        case.replace({key: value})


BARE = {"mdp.controllers": {}, "mixtures": {}}


@pytest.mark.parametrize(
    ("changes", "keys", "cause"),
    [
        ({}, {"method": "bandit_pg"}, "with one state, not 2"),
        ({}, {"mixture": "gated"}, "needs a scenario of queues"),
        ({}, {"method": "exact_pg", "step": "theory"}, "needs a discount"),
        ({"discount": 0.9}, {"method": "psrl"}, "cannot use discount"),
        (BARE, {"method": "spsa"}, "has none"),
        (BARE, {"method": "spge"}, "has none"),
    ],
)
def test_a_learner_is_refused_before_any_learns(changes, keys, cause):
    class Eager(queuesim.Learner):
        def learn(self, problem, rng):
            pytest.fail("it began to learn")

    mdp = {"transitions": [[[0, 1]], [[1, 0]]], "rewards": [[0], [1]]}
    case = queuesim.Scenario(
        mdp=mdp | {"controllers": {"only": [[1], [1]]}},
        learn={"method": Eager, "compare": [keys]},
    ).replace(changes)
    for use in queuesim.run, lambda case: prepare(case).check_learners():
        with pytest.raises(queuesim.InputError, match=cause):
            use(case)


def test_an_episode_pays_for_jobs_lost_before_its_first_step():
    at_once = logged(1) | {"data": pd.DataFrame({"t": [0, 0, 0, 9], "size": 1})}
    env = QueuesEnv(continuous([at_once], ["lqf"], 5, 1, {"buffer": 1, "cost": 0, "drop_cost": 3}))
    env.reset(seed=0)
    assert env.step(0)[1] == -6


@pytest.mark.parametrize("name", ["fixed", "shared"])
def test_the_default_dispatcher_and_scaler_take_no_name(name):
    def names(**keys):
        case = scenario((0.2, 0.3), keys.pop("schedulers", ["lqf"]), 100, 2, **keys)
        return list(queuesim.run(case.replace({})).document["policies"])

    assert names(mixtures={name: {"lqf": 1}}) == ["lqf", name]
    assert names(
        schedulers=[{"kind": "lqf", "name": name}, "serve_q1"],
        mixtures={"even": {name: 0.5, "serve_q1": 0.5}},
        learn={"over": [name, "serve_q1"], "budget": 200},
    ) == [name, "serve_q1", "even", "learned"]


def test_the_jobs_of_a_timetable_that_ends_count_towards_the_limit_on_events():
    burst = {"kind": "timetable", "rates": [1e9, 0], "starts": [0, 1000]}
    with pytest.raises(queuesim.InputError, match=r"2\.0e\+12 events"):
        prepare(continuous([burst], horizon=None, each={"buffer": 5}))


def test_a_sweep_with_no_traffic_has_no_curve_of_delay():
    case = scenario([0.5], horizon=40, sweep={"points": [[0]], "longest": 1024})
    result = queuesim.sweep(case, jobs=1)
    result.sweep["delay"] = 2.0  # as initial jobs can give it
    assert "delay" not in result.figures()
