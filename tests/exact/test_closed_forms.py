"""Networks and continuous time against closed forms, through `solve`."""

import itertools
import math

import numpy as np
import pytest

import queuesim


def exponential(mean):
    return {"kind": "exponential", "mean": mean}


def solved(queues, schedulers=("lqf",), time="continuous", **keys):
    scenario = queuesim.Scenario(queues=queues, schedulers=schedulers, time=time, **keys)
    return queuesim.solve(scenario).document["policies"]


def birth_and_death(rate, deaths):
    mass = np.cumprod([1, *(rate / np.array(deaths))])
    return mass / mass.sum()


@pytest.mark.parametrize("preemptive", [False, True])
@pytest.mark.parametrize(("servers", "buffer"), [(1, 4), (3, 10), (50, 70)])
def test_m_m_c_k(servers, buffer, preemptive):
    rate, jobs = 0.45 * servers, np.arange(buffer + 1)
    shares = birth_and_death(rate, np.minimum(jobs[1:], servers) / 2)
    queue = {"arrivals": rate, "buffer": buffer, "service": exponential(2)}
    found = solved([queue], server={"count": servers, "preemptive": preemptive})["lqf"]
    assert (found["cost"], found["loss"]) == pytest.approx((shares @ jobs, shares[-1]), rel=1e-9)
    assert found["states"] == buffer + 1


@pytest.mark.parametrize("preemptive", [False, True])
def test_erlang_a_without_a_buffer(preemptive):
    jobs = np.arange(400)
    waiting = np.maximum(jobs - 5, 0)
    shares = birth_and_death(6, (jobs - waiting + waiting / 3)[1:])
    queue = {"arrivals": 6, "patience": exponential(3), "drop_cost": 2}
    found = solved([queue], server={"count": 5, "preemptive": preemptive})
    leaving = shares @ waiting / 3
    for policy in found.values():
        assert policy["cost"] == pytest.approx(shares @ jobs + 2 * leaving, rel=1e-7)
        assert policy["loss"] == pytest.approx(leaving / 6, rel=1e-7)


def test_jacksons_product_form():
    queues = [
        {"arrivals": 0.3, "next": {"q2": 0.8}},
        {"arrivals": 0.1, "next": {"q1": 0.25}, "service": exponential(3)},
    ]
    flows = np.linalg.solve([[1, -0.25], [-0.8, 1]], [0.3, 0.1])
    first, second = flows[0], 3 * flows[1] / 2
    found = solved(queues, servers=[{"serves": ["q1"]}, {"serves": ["q2"], "count": 2}])["lqf"]
    backlogs = [queue["backlog"] for queue in found["queues"]]
    assert backlogs == pytest.approx([first / (1 - first), 2 * second / (1 - second**2)], abs=1e-6)
    assert set(found["truncation"]["limits"]) == {"q1", "q2"}


def test_a_closed_network():
    queues = [{"initial": 4, "next": "q2"}, {"next": "q1", "service": exponential(2), "cost": 0}]
    found = solved(queues, servers=[{"serves": ["q1"]}, {"serves": ["q2"]}])
    assert found["lqf"]["cost"] == pytest.approx(birth_and_death(0.5, [1] * 4) @ np.arange(5))
    assert found["optimal"]["cost"] == pytest.approx(
        0, abs=1e-12
    )  # it leaves the jobs where they are free


def test_cobhams_formula():
    rates, means = np.array([0.3, 0.15]), np.array([1, 2])
    queues = [{"arrivals": r, "service": exponential(m)} for r, m in zip(rates, means, strict=True)]
    found = solved(queues, [{"kind": "priority", "order": ["q1", "q2"]}])["priority"]
    waits = (rates @ means**2) / np.array([1 * 0.7, 0.7 * 0.4])
    assert [queue["backlog"] for queue in found["queues"]] == pytest.approx(
        rates * (waits + means), abs=1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("discount", [None, 0.9])
def test_c_mu_is_optimal_for_one_preemptive_server(discount):
    queues = [
        {"arrivals": 0.3, "cost": 1},
        {"arrivals": 0.15, "cost": 3, "service": exponential(2)},
    ]
    found = solved(queues, ["c_mu", "lqf"], server={"preemptive": True}, discount=discount)
    assert found["c_mu"]["gap"] == 0 < found["lqf"]["gap"]
    assert found["best_mixture"]["weights"]["c_mu"] == 1


def test_a_discount_in_continuous_time():
    """One job, which costs until it is served."""
    found = solved([{"initial": 1, "service": exponential(2)}], discount=0.8)
    assert found["optimal"]["cost"] == pytest.approx(1 / (0.5 - math.log(0.8)))


def test_a_mixture_holds_its_draw_until_the_next_event():
    """Idling lasts until an arrival, which is dropped; a fresh draw at each tick would be less."""

    def idle(state):
        return queuesim.IDLE

    found = solved(
        [{"arrivals": 0.5, "buffer": 1}],
        ["lqf", idle],
        mixtures={"half": {"lqf": 0.5, "idle": 0.5}},
    )
    held = 1 + 1 / 0.5  # a service, after on average one further arrival
    assert found["half"]["cost"] == pytest.approx(held / (held + 1 / 0.5))


@pytest.mark.slow
@pytest.mark.parametrize("preemptive", [False, True])
def test_a_pool_on_two_queues_is_one_queue_to_its_total(preemptive):
    count, buffer = (50, 60) if preemptive else (6, 25)
    queues = [{"arrivals": share * count, "buffer": buffer} for share in (0.2, 0.15)]
    found = solved(queues, server={"count": count, "preemptive": preemptive})
    jobs = np.arange(200)
    total = birth_and_death(0.35 * count, np.minimum(jobs[1:], count)) @ jobs
    assert [found[name]["cost"] for name in ("lqf", "optimal")] == pytest.approx(
        [total] * 2, rel=1e-7
    )


def test_the_optimum_gives_a_pool_out_in_whole_lots_to_no_loss():
    """Against three servers that are asked one by one."""
    queues = [
        {"arrivals": 1.5, "buffer": 4, "drop_cost": d, "next": n} for d, n in [(9, "q2"), (2, None)]
    ]
    pooled = solved(queues, server={"count": 3, "preemptive": True})
    apart = solved(queues, servers=[{"preemptive": True}] * 3)
    assert pooled["optimal"]["cost"] == pytest.approx(apart["optimal"]["cost"], rel=1e-10)


def test_the_optimum_is_the_best_of_all_tables():
    """In slots, with two servers and a conflict."""
    queues = [
        {"arrivals": 0.5, "buffer": 1, "drop_cost": d, "success": s}
        for d, s in [(9, 0.5), (1, 0.9)]
    ]

    def table(state):
        return state.params[2 * state.backlog[0] + state.backlog[1]]

    tables = [(-1, *rest) for rest in itertools.product([-1, 1], [-1, 0], [-1, 0, 1])]
    rules = [
        {"kind": "table", "function": table, "name": f"t{n}", "params": t}
        for n, t in enumerate(tables)
    ]
    found = solved(queues, rules, "slotted", server={"count": 2}, conflicts=[["q1", "q2"]])
    assert found["optimal"]["cost"] == pytest.approx(
        min(found[rule["name"]]["cost"] for rule in rules)
    )


@pytest.mark.slow
def test_the_medium_criss_cross():
    found = queuesim.solve(queuesim.load("criss_cross", {"schedulers": ["optimal"]}))
    assert found.document["policies"]["optimal"]["cost"] == pytest.approx(2.084, abs=5e-4)


def test_the_light_criss_cross():
    light = {"queues[0].arrivals": 0.3, "queues[2].arrivals": 0.3}
    priority = {"kind": "priority", "order": ["q1", "q3", "q2"]}
    result = queuesim.solve(queuesim.load("criss_cross", light | {"schedulers": [priority]}))
    found = result.document["policies"]
    assert found["optimal"]["cost"] == pytest.approx(0.671, abs=5e-4)  # Dai and Gluzman (2022)
    assert found["priority"]["cost"] == pytest.approx(0.3 / 0.7 + 0.2 / 0.8, abs=1e-6)
    assert set(result.visits["policy"]) == {"optimal", "priority"}
