"""Pools, networks and real jobs against closed forms, published values and Ciw."""

import ciw
import numpy as np
import pytest
from cases import covers, policies, scenario

import queuesim

CONTINUOUS = {"time": "continuous"}


def exponential(mean):
    return {"kind": "exponential", "mean": mean}


def fixed(mean):
    return {"kind": "deterministic", "mean": mean}


def one(*arguments, **keys):
    (found,) = policies(*arguments, **keys | CONTINUOUS).values()
    return found


def stations(*counts):
    return [{"serves": [f"q{q + 1}"], "count": count} for q, count in enumerate(counts)]


def test_erlang_c():
    found = one([48], horizon=4000, server={"count": 50})
    assert covers(found["waited"], 0.694456)
    assert covers(found["backlog"], 64.66693)
    assert covers(found["wait"], 0.694456 / 2)
    assert covers(found["servers"][0]["utilisation"], 0.96)


def test_erlang_a():
    found = one([48], horizon=2000, each={"patience": exponential(2)}, server={"count": 50})
    assert covers(found["abandonment"], 0.030912)
    assert covers(found["backlog"], 49.48379)


def test_no_patience_at_all_is_erlang_b():
    found = one([2], horizon=1e4, each={"patience": 0}, server={"count": 3})
    assert covers(found["loss"], (8 / 6) / (1 + 2 + 2 + 8 / 6))
    assert found["wait_p99"]["mean"] == 0


@pytest.mark.parametrize(
    ("rate", "preemptive", "delay"),
    [(0.5, False, 1.7127), (0.9, False, 4.1969), (0.5, True, 1.4254), (0.9, True, 3.5521)],
)
def test_shortest_first(rate, preemptive, delay):
    keys = {"each": {"discipline": "shortest"}, "server": {"preemptive": preemptive}}
    assert covers(one([rate], horizon=5e4, **keys)["delay"], delay)


def test_preemptive_lifo_is_blind_to_the_distribution():
    each = {"discipline": "lifo", "service": fixed(1)}
    assert covers(one([0.7], horizon=3e4, each=each, server={"preemptive": True})["backlog"], 7 / 3)


def test_preemptive_priority():
    rule = [{"kind": "priority", "order": ["q1", "q2"]}]
    first, second = one([0.2, 0.6], rule, 5e4, server={"preemptive": True})["queues"]
    assert covers(first["delay"], 1 / 0.8)
    assert covers(second["delay"], 1 / (0.8 * 0.2))


def test_a_jackson_network_with_loops():
    routes = {"q1": 0.2, "q2": 0.5}, {"q3": 1}, {"q1": 0.4}
    found = one([0.4, 0.2, None], horizon=5e4, each={"next": routes}, servers=stations(1, 2, 1))
    flows = np.linalg.solve(np.eye(3) - [[0.2, 0, 0.4], [0.5, 0, 0], [0, 1, 0]], [0.4, 0.2, 0])
    backlogs = flows / (1 - flows)
    backlogs[1] = flows[1] / (1 - flows[1] ** 2 / 4)
    for queue, flow, backlog in zip(found["queues"], flows, backlogs, strict=True):
        assert covers(queue["throughput"], flow)
        assert covers(queue["backlog"], backlog)
    assert covers(found["throughput"], 0.6)
    assert covers(found["delay"], backlogs.sum() / 0.6)


def test_a_closed_network():
    each = {"next": ("q2", "q1"), "initial": (4, 0), "service": (exponential(1), exponential(0.5))}
    found = one([None, None], horizon=2e4, each=each, servers=stations(1, 1))
    chances = 2.0 ** np.arange(5) / 31
    assert covers(found["queues"][0]["backlog"], chances @ np.arange(5))
    assert found["status"] == "stable"


def test_a_pool_in_slots_is_as_its_recursion():
    log = queuesim.event_log(
        scenario([{"kind": "poisson", "rate": 2.7}], ["lqf"], 300, 1, server={"count": 3})
    )
    arrivals, backlog, area = log["arrival"].value_counts(), 0, 0
    for slot in range(300):
        area, backlog = area + backlog, max(backlog - 3, 0) + arrivals.get(slot, 0)
    assert (log["departure"].fillna(299) - log["arrival"]).sum() == area


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "backlogs"),
    [
        ("criss_cross", {"simulate.horizon": 4e4}, {"q1_first": 2.167}),
        (
            "criss_cross",
            {"queues.q1.arrivals": 0.3, "queues.q3.arrivals": 0.3},
            {"q1_first": 0.6786},
        ),
        ("path_graph", {}, {"max_weight": 7.53, "lqf": 8.68}),
        pytest.param("reentrant_6", {}, {"last_buffer_first": 14.3}, marks=pytest.mark.slow),
        pytest.param(
            "reentrant_6",
            {"servers.preemptive": False},
            {"last_buffer_first": 15.749},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_published_networks(name, changes, backlogs):
    whole = queuesim.load(name, changes)
    wanted = [s for s in whole.document()["schedulers"] if s.get("name", s["kind"]) in backlogs]
    found = queuesim.run(whole.replace({"schedulers": wanted})).document["policies"]
    for policy, backlog in backlogs.items():
        assert covers(found[policy]["backlog"], backlog)


@pytest.mark.slow
def test_the_n_model_needs_a_threshold():
    def threshold(state):
        if state.pool == 0:
            return 0
        return 0 if state.backlog[0] > 11 or state.lengths[1] == 0 else 1

    result = queuesim.run(queuesim.load("n_model", {"schedulers": ["c_mu", threshold]}))
    assert result.document["policies"]["c_mu"]["status"] == "unstable"
    assert covers(result.document["policies"]["threshold"]["cost"], 47.2)


@pytest.mark.slow
def test_a_network_with_mixed_services_and_impatience_against_ciw():
    routes, found = [[0.0, 0.7, 0.2], [0.1, 0.0, 0.6], [0.2, 0.0, 0.0]], []
    for seed in range(10):
        network = ciw.create_network(
            arrival_distributions=[ciw.dists.Exponential(1.2), ciw.dists.Exponential(0.3), None],
            service_distributions=[
                ciw.dists.Gamma(2, 0.5),
                ciw.dists.Deterministic(1.7),
                ciw.dists.Uniform(0.2, 1),
            ],
            reneging_time_distributions=[ciw.dists.Uniform(0, 4), None, None],
            number_of_servers=[2, 3, 1],
            routing=routes,
        )
        ciw.seed(seed)
        simulation = ciw.Simulation(network)
        simulation.simulate_until_max_time(3000)
        done = [r for r in simulation.get_all_records() if r.arrival_date > 100]
        served = [[r for r in done if (r.node, r.record_type) == (n, "service")] for n in (1, 2, 3)]
        gave_up = np.mean([r.record_type == "renege" for r in done if r.node == 1])
        found.append([*(np.mean([r.waiting_time for r in each]) for each in served), gave_up])
    each = {
        "service": (
            {"kind": "gamma", "mean": 1, "scv": 0.5},
            fixed(1.7),
            {"kind": "uniform", "low": 0.2, "high": 1},
        ),
        "next": tuple({f"q{k + 1}": p for k, p in enumerate(row)} for row in routes),
        "patience": ({"kind": "uniform", "low": 0, "high": 4}, None, None),
    }
    queues = one([1.2, 0.3, None], horizon=2e4, each=each, servers=stations(2, 3, 1))["queues"]
    ours = [*(queue["wait"] for queue in queues), queues[0]["abandonment"]]
    for estimate, peer in zip(ours, np.transpose(found), strict=True):
        error = 4 * peer.std(ddof=1) / 10**0.5 + estimate["high"] - estimate["mean"]
        assert abs(estimate["mean"] - peer.mean()) < error


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
@pytest.mark.parametrize("deadline", [None, 0.1], ids=["plain", "general"])
def test_times_that_differ_by_rounding_are_one_instant(engine, deadline, tmp_path):
    (tmp_path / "log.csv").write_text("t\n" + "\n".join(f"{k / 10:.1f}" for k in range(1000)))
    log = {"kind": "trace", "file": str(tmp_path / "log.csv"), "time": "t"}
    each = {"service": fixed(0.1), "buffer": 1, "deadline": deadline}
    (queue,) = one([log], ["lqf"], None, 1, each, engine=engine)["queues"]
    assert (queue["served"], queue["dropped"], queue["waited"]["mean"]) == (1000, 0, 0)
    assert not queue["late"]["mean"]


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
def test_rounding_does_not_pile_up_in_a_line(engine):
    arrivals = {"kind": "renewal", "gaps": fixed(0.3)}
    each = {"service": (fixed(0.1), fixed(0.2)), "next": ("q2", None), "buffer": 1}
    found = one([arrivals, None], ["lqf"], 900, 1, each, engine=engine)
    assert (found["loss"]["mean"], found["waited"]["mean"]) == (0, 0)
