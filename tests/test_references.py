"""Simulation against closed forms, solved values and Ciw."""

import ciw
import numpy as np
import pytest
from cases import HALF, SERVE, covers, policies, scenario, setup_case

import queuesim

PRIORITY = {"kind": "priority", "order": ["q1", "q2"]}


def test_unlimited_buffers():
    mixtures = HALF | {"best": {"serve_q1": 0.445, "serve_q2": 0.555}}
    found = policies((0.3, 0.4), [*SERVE, "lqf", "exhaustive", "oldest_first"], mixtures=mixtures)
    truths = {"half": 3.45, "best": 2.9967, "lqf": 1.1, "exhaustive": 1.1, "oldest_first": 1.1}
    for name, backlog in truths.items():
        assert covers(found[name]["backlog"], backlog)
        assert covers(found[name]["delay"], backlog / 0.7)
        assert covers(found[name]["utilisation"], 0.7)
    assert found["serve_q1"]["status"] == "unstable"


def test_the_delay_of_a_geometric_queue_is_geometric():
    (found,) = policies((0.4,), each={"success": 0.5}).values()
    chance = 0.1 / 0.6  # (μ − λ)/(1 − λ)
    for name, share in {"delay_median": 0.5, "delay_p95": 0.95, "delay_p99": 0.99}.items():
        assert found[name]["mean"] == pytest.approx(
            np.ceil(np.log(1 - share) / np.log(1 - chance)), abs=0.6
        )
    assert covers(found["utilisation"], 0.8)


@pytest.mark.parametrize(
    ("rates", "horizon", "costs"),
    [
        ((0.49, 0.49), 1e5, (48.51, 48.51, 17.765841, 27.482023)),
        ((0.3, 0.4), 1e5, (38.7, 30.6, 8.747186, 16.319419)),
        ((0.3, 0.4), 31, (32.481217, 25.869147, 8.327962, 15.194427)),
    ],
)
def test_discounted_costs(rates, horizon, costs):
    size = {"horizon": horizon, "replications": 5000 if horizon < 100 else 20}
    found = policies(rates, [*SERVE, "lqf"], mixtures=HALF, discount=0.9, **size)
    assert all(covers(p["cost"], cost) for p, cost in zip(found.values(), costs, strict=True))


THREE = {"buffer": (4, 6, 2), "cost": (3, 1, 2), "drop_cost": (10, 0, 0)}
THREE |= {"success": (0.8, 0.9, 1), "initial": (0, 0, 2)}
ORDERED = ["lqf", {"kind": "priority", "order": ["q1", "q3", "q2"]}]
CHANNELS = {"buffer": 10, "connected": (0.6, 0.7)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "costs"),
    [
        (
            scenario((0.3, 0.4), [*SERVE, "lqf"], each={"buffer": 3}, mixtures=HALF),
            {"serve_q1": 3.3, "half": 2.148138, "lqf": 1.093901, "optimal": 1.051372},
        ),
        (
            scenario((0.2, 0.3, 0.15), ORDERED, each=THREE),
            {"lqf": 2.706348, "priority": 2.262280, "optimal": 2.262168},
        ),
        (
            scenario((0.2, 0.3, 0.15), ORDERED, each=THREE, discount=0.95),
            {"lqf": 53.608842, "optimal": 46.508813},
        ),
        (
            scenario((0.3, 0.35), ["lqf", "lcq"], each=CHANNELS),
            {"lqf": 9.954000, "lcq": 2.044962, "optimal": 2.044214},
        ),
        (
            setup_case(["lqf", PRIORITY, "exhaustive"]),
            {"lqf": 41.698769, "priority": 3.807610, "exhaustive": 3.764402, "optimal": 3.555093},
        ),
    ],
)
def test_small_buffers_simulated_and_solved(case, costs):
    keys = case.document()
    case = queuesim.Scenario(**keys | {"schedulers": [*keys["schedulers"], "optimal"]})
    simulated, solved = (f(case).document["policies"] for f in (queuesim.run, queuesim.solve))
    for name, cost in costs.items():
        assert covers(simulated[name]["cost"], cost), name
        assert solved[name]["cost"] == pytest.approx(cost, abs=1e-6)


def test_dwell():
    found = queuesim.run(queuesim.load("dwell")).document["policies"]
    for dwell, backlog in {2: 8.7, 3: 6.8, 10: 11.0}.items():
        assert found[f"dwell_{dwell}"]["backlog"]["mean"] == pytest.approx(backlog, abs=0.25)
    assert found["dwell_1"]["backlog"]["mean"] == pytest.approx(989, rel=0.005)
    assert found["learned"]["backlog"]["high"] < 7.5


def test_cobham():
    found = policies((0.2, 0.6), [PRIORITY], time="continuous")["priority"]["queues"]
    assert covers(found[0]["delay"], 2)
    assert covers(found[1]["delay"], 6)


def test_mm1k():
    (found,) = policies((1,), each={"buffer": 10}, time="continuous").values()
    assert covers(found["backlog"], 5)
    assert covers(found["loss"], 1 / 11)


@pytest.mark.parametrize(
    ("service", "scv"),
    [
        ({"kind": "deterministic", "mean": 2}, 0),
        ({"kind": "exponential", "mean": 2}, 1),
        ({"kind": "gamma", "mean": 2, "scv": 0.3}, 0.3),
        ({"kind": "gamma", "mean": 2, "scv": 2.5}, 2.5),
        ({"kind": "lognormal", "mean": 2, "scv": 1.5}, 1.5),
        ({"kind": "empirical", "values": [1, 3]}, 0.25),
    ],
)
def test_pollaczek_khinchine(service, scv):
    (found,) = policies((0.35,), each={"service": service}, time="continuous").values()
    assert covers(found["delay"], 2 + 0.35 * 4 * (1 + scv) / (2 * 0.3))


@pytest.mark.slow
def test_three_classes_against_ciw():
    sigma = np.log(1 + 1.5) ** 0.5
    theirs = {
        "q1": ciw.dists.Deterministic(0.5),
        "q2": ciw.dists.Gamma(2, 0.5),
        "q3": ciw.dists.Lognormal(np.log(1.5) - sigma**2 / 2, sigma),
    }
    ours = (
        {"kind": "deterministic", "mean": 0.5},
        {"kind": "gamma", "mean": 1, "scv": 0.5},
        {"kind": "lognormal", "mean": 1.5, "scv": 1.5},
    )
    rates, delays = dict(zip(theirs, (0.3, 0.2, 0.15), strict=True)), []
    for seed in range(10):
        network = ciw.create_network(
            arrival_distributions={c: [ciw.dists.Exponential(rate)] for c, rate in rates.items()},
            service_distributions={c: [service] for c, service in theirs.items()},
            priority_classes={c: rank for rank, c in enumerate(theirs)},
            number_of_servers=[1],
        )
        ciw.seed(seed)
        simulation = ciw.Simulation(network)
        simulation.simulate_until_max_time(6000)
        done = [r for r in simulation.get_all_records() if r.arrival_date > 200]
        times = [
            [r.exit_date - r.arrival_date for r in done if r.customer_class == c] for c in rates
        ]
        delays.append(list(map(np.mean, times)))
    schedulers = [{"kind": "priority", "order": list(rates)}]
    found = policies(rates.values(), schedulers, each={"service": ours}, time="continuous")
    for queue, peer in zip(found["priority"]["queues"], np.transpose(delays), strict=True):
        widths = (
            2.262 * peer.std(ddof=1) / 10**0.5 + queue["delay"]["high"] - queue["delay"]["mean"]
        )
        assert abs(queue["delay"]["mean"] - peer.mean()) < widths


@pytest.mark.slow
def test_intervals_cover_the_truth():
    def covered(seed):
        mixture = [{"kind": "random", "shares": [0.5, 0.5]}]
        backlog = policies((0.3, 0.4), mixture, horizon=1e4, seed=seed)["random"]["backlog"]
        return backlog["low"] <= 3.45 <= backlog["high"]

    assert 180 <= sum(map(covered, range(200))) <= 198
