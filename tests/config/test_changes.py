import pickle

import numpy as np
import pandas as pd
import pytest

import queuesim
from queuesim.config.changes import steps_of


def mine(state):
    return 0


def keys():
    return {
        "queues": [{"arrivals": 0.3}, {"name": "api.v2", "arrivals": 0.4, "buffer": 5}],
        "schedulers": ["lqf", mine, {"kind": "random", "shares": np.array([0.5, 0.5])}],
        "mixtures": {"even": {"lqf": 0.5, "mine": 0.5}},
    }


@pytest.mark.parametrize(
    ("key", "steps"),
    [
        ("queues[1].cost", ["queues", 1, "cost"]),
        ("mdp.rewards[0][1]", ["mdp", "rewards", 0, 1]),
        ("queues.'api.v2'.cost", ["queues", "api.v2", "cost"]),
        ('targets."delay_p99.9"', ["targets", "delay_p99.9"]),
        ("targets.delay_p99.9", ["targets", "delay_p99.9"]),
    ],
)
def test_keys_split_into_steps(key, steps):
    assert steps_of(key) == steps


def test_replace_equals_the_scenario_written_out():
    changes = {
        'queues."api.v2".buffer': "None",
        "queues.cost": 2,
        "server.switchover": 1,
        "schedulers.lqf.ties": "random",
        "schedulers.mine.params": [3],
        "schedulers.random.name": "none",
        "schedulers.2.shares.0": 0.25,
        "schedulers[2].shares[1]": 0.75,
        "mixtures.even": "none",
    }
    assert queuesim.Scenario(**keys()).replace(changes) == queuesim.Scenario(
        queues=[{"arrivals": 0.3, "cost": 2}, {"name": "api.v2", "arrivals": 0.4, "cost": 2}],
        server={"switchover": 1},
        schedulers=[
            {"kind": "lqf", "ties": "random"},
            {"kind": mine, "params": [3]},
            {"kind": "random", "name": "none", "shares": [0.25, 0.75]},
        ],
    )


def test_nothing_is_shared_with_the_original_or_the_caller():
    given, table = keys(), {"horizon": 10}
    scenario = queuesim.Scenario(**given)
    scenario.replace({"queues.q1.cost": 9, "simulate": table, "simulate.warmup": 1})
    given["queues"][0]["arrivals"] = 0.9
    given["schedulers"][2]["shares"][:] = 1, 0
    assert scenario.replace({}) == scenario == queuesim.Scenario(**keys())
    assert table == {"horizon": 10}


def test_the_file_and_earlier_changes_survive():
    loaded = queuesim.load("requests", {"seed": 5})
    copy = pickle.loads(pickle.dumps(loaded)).model_copy(update={"name": "other"})
    copy = copy.replace({"learn": None}).replace({"learn.method": "spge"})
    assert (copy.source, copy.folder, copy.slot) == ("requests", loaded.folder, loaded.slot)
    assert (copy.seed, copy.name, copy.learn.method) == (5, "other", "spge")


def test_tables_of_another_scenario_can_be_changed():
    first = queuesim.Scenario(**keys(), learn={"budget": 100})
    second = queuesim.Scenario(**dict(first))
    changes = {"queues.q1.cost": 3, "schedulers.mine.memory": 2, "learn.dwell": 2}
    assert second.replace(changes) == first.replace(changes) != first


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queues.q1.cost": -1}, r"queues\[0\].cost: must be"),
        ({"queues.bufer": 1}, "did you mean buffer"),
        ({"schedulers.q1.ties": "random"}, "choose from lqf, mine, random"),
        ({"queues.2.cost": 1}, "there is no item 2"),
        ({"queues.q1.arrivals.rate": 1}, "no table there"),
        ({"simulate.horizn": "none"}, "did you mean horizon"),
        ({"simulate..horizon": 1}, "this is no key"),
        ("seed=1", "must be a dict"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(queuesim.InputError, match=message):
        queuesim.Scenario(**keys()).replace(changes)


def test_pools_targets_units_and_frames():
    log = {"kind": "trace", "data": pd.DataFrame({"t": [0, 1, 5.0]}), "time": "t"}
    first = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": log, "patience": "250ms", "targets": {"loss": 0.1}}],
        servers=[{"name": "fast"}, {}, {}],
        schedulers=["lqf"],
    )
    counts = {"servers.fast.count": 2, "servers.s2.count": 3, "servers.2.count": 4}
    targets = {'queues.q1.targets."delay_p99.9"': "2s", "queues.targets.loss": "none"}
    second = first.replace(counts | targets | {"slot": "1ms"})
    (before,), (after,) = first.queues, second.queues
    assert [pool.count for pool in second.servers] == [2, 3, 4]
    assert (before.patience, before.targets) == (0.25, {"loss": 0.1})
    assert (after.patience, after.targets) == (250, {"delay_p99.9": 2000})
    assert after.arrivals.data.rows is log["data"]


def test_the_default_service_can_be_given_a_mean():
    before = queuesim.Scenario(time="continuous", queues=[{"arrivals": 1}], schedulers=["lqf"])
    service = before.replace({"queues.q1.service.mean": 0.5}).queues[0].service
    assert (service.kind, service.mean) == ("exponential", 0.5)


def test_none_removes_a_table_that_is_empty_by_default():
    full = keys() | {"server": {"count": 2}, "learn": {"compare": [{"method": "spge"}]}}
    removed = dict.fromkeys(["mixtures", "server", "learn.compare"], "none")
    left = queuesim.Scenario(**full).replace(removed)
    assert (left.mixtures, left.server.count, left.learn.compare) == ({}, 1, ())
