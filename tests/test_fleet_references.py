"""Fleets against closed forms and exact chains."""

import math

import pytest
from cases import covers

import queuesim

EXPONENTIAL = {"kind": "exponential"}


def run(queue, server=None, horizon=2e4, engine="auto", **keys):
    scenario = queuesim.Scenario(
        time="continuous",
        queues=[queue],
        server=server or {},
        simulate={"horizon": horizon},
        **keys,
    )
    (policy,) = queuesim.run(scenario, engine=engine).document["policies"].values()
    return policy


@pytest.mark.parametrize(
    ("dispatcher", "servers", "load", "delay"),
    [
        ("fewest_jobs", 2, 0.5, 1.42632),
        ("fewest_jobs", 2, 0.9, 5.47491),
        ("fewest_jobs", 4, 0.9, 3.24084),
        ("random", 5, 0.7, 1 / 0.3),
        ("least_work", 2, 0.9, 1 / (1 - 0.9**2)),  # as one shared line
        ("power_of", 100, 0.9, 2.662),
    ],
)
def test_dispatchers(dispatcher, servers, load, delay):
    horizon = 2e5 / servers
    found = run({"arrivals": servers * load}, {"count": servers}, horizon, dispatchers=[dispatcher])
    assert covers(found["delay"], delay)


@pytest.mark.parametrize("sizes", [{"kind": "deterministic"}, {"kind": "lognormal", "scv": 3}])
def test_processor_sharing_ignores_the_distribution(sizes):
    found = run({"arrivals": 0.7, "service": sizes}, {"concurrency": math.inf, "slowdown": 1}, 1e5)
    assert covers(found["delay"], 1 / 0.3)
    assert covers(found["utilisation"], 0.7)
    assert found["wait"]["mean"] == 0


@pytest.mark.parametrize(("concurrency", "delay"), [(1, 6.8333), (4, 4.4087), (8, 3.5639)])
def test_limited_processor_sharing(concurrency, delay):
    queue = {"arrivals": 0.7, "service": {"kind": "hyperexponential", "scv": 4}}
    assert covers(run(queue, {"concurrency": concurrency, "slowdown": 1}, 2e5)["delay"], delay)


def test_naors_threshold():
    queue = {"arrivals": 0.9, "drop_cost": 10.5}
    assert covers(run(queue, dispatchers=[{"kind": "admit", "below": 4}])["cost"], 3.304)


def test_a_server_that_fails():
    times = {"uptime": EXPONENTIAL | {"mean": 10}, "repair": EXPONENTIAL | {"mean": 2}}
    found = run({"arrivals": 0.5}, times | {"on_failure": "resume"}, 1e5)
    assert covers(found["backlog"], 1.91667)
    assert covers(found["utilisation"], 0.6)  # of the time on duty


def test_the_retrial_queue():
    retry = {"attempts": math.inf, "backoff": EXPONENTIAL | {"mean": 2}}
    found = run({"arrivals": 0.6, "buffer": 1, "retry": retry}, horizon=1e5)
    assert covers(found["delay"], 5.5)
    assert found["loss"]["mean"] == 0
    assert covers(found["queues"][0]["delay"], 1)


FAILING = {"uptime": EXPONENTIAL | {"mean": 10}, "repair": EXPONENTIAL | {"mean": 2}}
RETRIAL = {"buffer": 1, "retry": {"attempts": math.inf, "backoff": EXPONENTIAL | {"mean": 2}}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("queue", "server", "dispatcher", "metric", "truth"),
    [
        ({"arrivals": 1}, {"count": 2}, "fewest_jobs", "delay", 1.42632),
        ({"arrivals": 1}, {"count": 2}, "random", "delay", 2),
        ({"arrivals": 0.5}, {"concurrency": math.inf, "slowdown": 1}, "shared", "delay", 2),
        ({"arrivals": 0.9, "drop_cost": 10.5}, {}, {"kind": "admit", "below": 4}, "cost", 3.304),
        ({"arrivals": 0.5}, FAILING | {"on_failure": "resume"}, "shared", "backlog", 1.91667),
        ({"arrivals": 0.6} | RETRIAL, {}, "shared", "delay", 5.5),
    ],
)
def test_on_the_simpy_engine(queue, server, dispatcher, metric, truth):
    assert covers(run(queue, server, 1500, "simpy", dispatchers=[dispatcher])[metric], truth)


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
def test_a_job_keeps_its_size_wherever_it_goes_and_whatever_was_lost(engine):
    queue = {"arrivals": {"kind": "renewal", "gaps": {"kind": "deterministic", "mean": 1}}}
    queue["service"] = {"kind": "uniform", "low": 0.1, "high": 0.9}

    def every_other(state):
        return queuesim.REJECT if round(state.time) % 2 else 1

    scenario = queuesim.Scenario(
        time="continuous",
        queues=[queue],
        server={"count": 2},
        dispatchers=["shared", every_other],
        simulate={"horizon": 50.95, "replications": 1, "warmup": 0},
    )
    log = queuesim.event_log(scenario, "shared")
    found = queuesim.run(scenario, engine=engine).document["policies"]["every_other"]
    assert found["delay"]["mean"] == pytest.approx(log["size"][log["arrival"] % 2 == 0].mean())
