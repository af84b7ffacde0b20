"""Sweeps beyond a plain server."""

import numpy as np
import pytest
from cases import scenario

import queuesim
from queuesim.analysis.stability import theory
from queuesim.analysis.stability.inflow import Inflow
from queuesim.setup import prepare_queues

PRIORITY = {"kind": "priority", "order": ["q2", "q4", "q1", "q3"]}


def swept(case, points, longest=2**16):
    keys = {"sweep": {"points": points, "longest": longest}, "simulate.replications": 4}
    case = case.replace(keys | {"simulate.horizon": 500, "learn": None})
    return queuesim.sweep(case, jobs=1)


def continuous(queues, schedulers=("lqf",), **keys):
    return queuesim.Scenario(time="continuous", queues=queues, schedulers=schedulers, **keys)


def test_a_rule_that_is_unstable_although_every_load_is_under_1():
    case = queuesim.load("rybko_stolyar", {"schedulers": [PRIORITY, "max_pressure"]})
    table = swept(case, [[0.7, 0.7], [1, 1], [1.8, 1.8]], 2**14).sweep
    assert list(table.columns[:3]) == ["rate_q1", "rate_q3", "policy"]
    assert list(table["load"][::2]) == pytest.approx([0.49, 0.7, 1.26])
    assert list(table["verdict"][::2]) == ["stable", "unstable", "unstable"]
    assert list(table["theory"][::2]) == ["unknown", "unknown", "unstable"]
    assert list(table["verdict"][1::2]) == ["stable", "stable", "unstable"]
    assert table["theory"][1::2].equals(table["verdict"][1::2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "rates"),
    [(PRIORITY, [1 / 1.2 - 0.03, 1 / 1.2 + 0.03]), ("max_pressure", [1.38, 1.48])],
)
def test_either_side_of_the_boundaries_of_rybko_stolyar(rule, rates):
    case = queuesim.load("rybko_stolyar", {"schedulers": [rule]})
    table = swept(case, [[rate, rate] for rate in rates], 2**20).sweep
    assert list(table["verdict"]) == ["stable", "unstable"]


def test_the_means_of_a_jackson_network_are_end_to_end():
    queues = [{"arrivals": 0.1, "next": "q2"}, {"next": {"q1": 0.5}}]
    servers = [{"serves": ["q1"]}, {"serves": ["q2"]}]
    case = continuous(queues, servers=servers, sweep={"points": [[0.25]]})
    row = queuesim.sweep(case.replace({"simulate.horizon": 5000}), jobs=1).sweep.iloc[0]
    assert (row["verdict"], row["theory"], row["load"]) == ("stable", "stable", 0.5)
    for name, truth in ("backlog", 2), ("delay", 8):
        assert abs(row[name] - truth) < row[f"{name}_high"] - row[f"{name}_low"] < 0.2 * truth


@pytest.mark.slow
def test_a_large_pool_does_not_hide_slow_growth():
    def few_servers(state):
        return 0 if state.backlog[0] - state.lengths[0] < 290 else queuesim.IDLE

    case = continuous([{"arrivals": 1}], [few_servers], server={"count": 300})
    verdicts = swept(case, [[260], [294]], 2**18).sweep["verdict"]
    assert list(verdicts) == ["stable", "unstable"]


def test_an_infinite_variance_is_not_taken_for_growth():
    case = continuous([{"arrivals": 1, "service": {"kind": "pareto", "shape": 1.4}}])
    verdicts = swept(case, [[0.3], [1.3]]).sweep["verdict"]
    assert list(verdicts) == ["stable", "unstable"]


def test_patience_bounds_a_queue_at_any_load():
    result = queuesim.sweep(
        continuous([{"arrivals": 1, "patience": 2}], simulate={"horizon": 200}), jobs=1
    )
    assert result.sweep["load"].max() == 2
    assert set(result.sweep["verdict"]) == set(result.sweep["theory"]) == {"stable"}
    assert result.finding == "lqf is stable at 13 of the 13 points."


def test_patience_does_not_bound_other_queues_or_jobs_that_were_taken():
    mixed = continuous([{"arrivals": 1, "patience": 1}, {"arrivals": 1}])
    table = swept(mixed, [[1.2, 0.1], [0.1, 1.2]]).sweep
    assert list(table["verdict"]) == ["stable", "unstable"]
    assert set(table["theory"]) == {"unknown"}
    queue = {"arrivals": 1, "patience": 1, "discipline": "lifo"}
    table = swept(continuous([queue], server={"preemptive": True}), [[1.5]]).sweep
    assert (table["verdict"][0], table["theory"][0]) == ("unstable", "unknown")


@pytest.mark.parametrize(
    ("queues", "keys", "cause"),
    [
        ([{"initial": 2, "next": "q1"}], {}, "a closed network has none"),
        ([{"arrivals": 0.1}, {"initial": 2, "next": "q2"}], {}, "q2 never leave"),
        ([{"arrivals": 0.1, "patience": 1}], {"sweep": {"rays": []}}, "with patience"),
        ([{"arrivals": 0.1, "next": "q2"}, {}], {"sweep": {"points": [[1, 1]]}}, "needs 1 rate"),
    ],
)
def test_refusals(queues, keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        queuesim.sweep(continuous(queues, **keys))


@pytest.mark.parametrize(
    ("name", "changes", "known"),
    [
        ("rybko_stolyar", {}, {"max_pressure"}),
        ("rybko_stolyar", {"servers.preemptive": False}, set()),
        ("rybko_stolyar", {"queues.q2.cost": 0}, set()),
        ("rybko_stolyar", {"servers.switchover": 0.1}, set()),
        ("reentrant_6", {}, {"max_pressure"}),
        ("criss_cross", {}, {"lqf", "c_mu", "max_weight", "max_pressure"}),
        ("n_model", {}, {"max_weight", "max_pressure"}),
        ("path_graph", {}, {"max_weight"}),
    ],
)
def test_theory_claims_capacity_only_where_a_theorem_does(name, changes, known):
    rules = {"schedulers": ["lqf", "c_mu", "max_weight", "max_pressure", "serve_q1"]}
    setup = prepare_queues(queuesim.load(name, rules | {"learn": None, "mixtures": {}} | changes))
    inflow = Inflow(setup.system)
    assert {n for n, p in setup.policies.items() if theory.of_policy(p, inflow)} == known


@pytest.mark.slow
def test_the_capacity_region_of_a_pool():
    case = scenario((0.3, 0.3), ["lqf"], 100, server={"count": 2})
    case = case.replace({"queues.arrivals": {"kind": "poisson", "rate": 0.3}})
    result = swept(case, [[0.5, 1.4], [1.4, 0.7]])
    assert np.allclose(result.capacity, [[2, 0], [0, 2]])
    assert list(result.sweep["verdict"]) == list(result.sweep["theory"]) == ["stable", "unstable"]
