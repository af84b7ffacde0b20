"""What a run of a fleet reports: its status, its best policy, its tables and its finding."""

import math

import numpy as np
import pandas as pd
import pytest
from cases import covers

import queuesim
from queuesim import limits

FOR_EVER = {"attempts": math.inf, "backoff": {"kind": "exponential", "mean": 2}}
FOUR_TIMES = {"attempts": 4, "backoff": 1}
ALL_OUT = {"count": 10, "outages": [{"at": 50, "servers": 10, "lasts": 30}], "on_failure": "resume"}
ENGINES = ["compiled", pytest.param("simpy", marks=pytest.mark.slow)]


def fleet(queue, server=None, horizon=None, replications=20, **keys):
    keys |= {"server": server} if server else {}
    simulate = {"horizon": horizon, "replications": replications}
    return queuesim.Scenario(time="continuous", queues=[queue], simulate=simulate, **keys)


def policies(scenario):
    return queuesim.run(scenario).document["policies"]


def only(scenario):
    (policy,) = policies(scenario).values()
    return policy


# Outages


@pytest.mark.parametrize("engine", ENGINES)
def test_an_outage_is_worked_off_at_the_spare_rate(engine):
    result = queuesim.run(fleet({"arrivals": 6, "timeout": 8}, ALL_OUT, 300, 8), engine=engine)
    (policy,) = result.document["policies"].values()
    assert (policy["status"], policy["warmup"], policy["horizon"]) == ("stable", 0, 300)
    # 180 jobs, at 10 − 6 a unit of time. The mean of 8 has a standard error of 2.6.
    assert policy["recovery"]["time"] == pytest.approx(45, abs=9)
    assert "recovery takes" in result.finding
    servers = result.server_timeline
    assert np.allclose(servers["asked"], 10)
    assert servers["ready"].mean() == pytest.approx(9)


@pytest.mark.parametrize("engine", ENGINES)
def test_with_retries_it_never_is(engine):
    queue = {"arrivals": 6, "timeout": 8, "retry": FOUR_TIMES}
    result = queuesim.run(fleet(queue, ALL_OUT, 300, 5, targets={"loss": 0.95}), engine=engine)
    (policy,) = result.document["policies"].values()
    assert (policy["status"], policy["recovery"]["recovered"]) == ("unstable", 0)
    assert policy["targets"] == "missed"  # though the loss so far is under the limit
    assert "never comes" in result.finding
    for counts in policy["requests"], *policy["queues"]:
        left = sum(counts[name] for name in ("served", "dropped", "abandoned", "remaining"))
        assert counts["arrived"] == left
    assert policy["queues"][0]["arrived"] > 3 * policy["requests"]["arrived"]


def test_a_recovery_that_the_horizon_cuts_off_is_not_called_never():
    result = queuesim.run(fleet({"arrivals": 6}, ALL_OUT, 100))
    assert "recovery is unfinished" in result.finding
    assert result.document["policies"]["oldest_first"]["status"] == "unsettled"


@pytest.mark.parametrize(
    ("horizon", "cause"), [(None, "need a log, or a simulate.horizon"), (60, "lasts until 80")]
)
def test_no_horizon_may_dilute_or_hide_an_outage(horizon, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        queuesim.run(fleet({"arrivals": 6}, ALL_OUT, horizon))


# Retries and thrashing


@pytest.mark.parametrize(
    "queue",
    [
        {"arrivals": 1.2, "buffer": 1, "retry": FOR_EVER},
        {"arrivals": 0.6, "timeout": 3, "retry": FOR_EVER},
    ],
    ids=["the backlog is bounded", "the load is under 1"],
)
def test_a_storm_ends_the_default_horizon_and_is_unstable(queue, monkeypatch):
    monkeypatch.setattr(limits, "STORM_RETRIES", 2**16)
    policy = only(fleet(queue))
    assert policy["status"] == "unstable"
    assert policy["horizon"] < 2000


def test_a_collapse_in_a_few_replications_is_not_averaged_away():
    queue = {"arrivals": 0.5, "timeout": 22, "retry": FOUR_TIMES}
    result = queuesim.run(fleet(queue, horizon=3e4, targets={"loss": 0.5}))
    policy = result.document["policies"]["oldest_first"]
    assert 1 <= (result.replications["cost"] > 100).sum() <= 6
    assert (policy["status"], policy["targets"]) == ("unstable", "missed")


@pytest.mark.parametrize(("attempts", "status"), [(4, "unstable"), (1, "stable")])
def test_a_burst_late_in_a_log_sets_off_a_storm(attempts, status):
    times = np.sort([*np.arange(0, 1000, 2.0), *np.linspace(700, 701, 60)])
    log = {"kind": "trace", "data": pd.DataFrame({"time": times}), "time": "time", "interval": 0}
    queue = {"arrivals": log, "timeout": 15, "retry": {"attempts": attempts, "backoff": 1}}
    assert only(fleet(queue, replications=2))["status"] == status


def test_retries_that_cannot_sustain_an_overload_are_stable():
    queue = {"arrivals": 0.2, "timeout": 3, "retry": FOUR_TIMES}
    assert only(fleet(queue, horizon=1e4))["status"] == "stable"


def test_attempts_and_waste_in_an_unlimited_pool():
    """A request keeps its size, so it times out at both attempts or at neither."""
    queue = {"arrivals": 1, "timeout": 1, "retry": {"attempts": 2, "backoff": 1}}
    policy, long = only(fleet(queue, {"concurrency": math.inf, "slowdown": 0}, 2000)), 1 / math.e
    assert covers(policy["loss"], long)
    assert covers(policy["attempts"], 1 + long)
    assert covers(policy["wasted"], 2 * long / (1 + 2 * long))


# Dispatchers


def test_a_blind_dispatcher_can_be_unstable_and_admission_never_is():
    servers = [{"serves": {"q1": 2}}, {"serves": {"q1": 0.5}}]
    rules = ["random", "fewest_jobs"]
    found = policies(fleet({"arrivals": 1.5}, None, 4000, servers=servers, dispatchers=rules))
    assert [each["status"] for each in found.values()] == ["unstable", "stable"]
    rules = ["shared", {"kind": "admit", "below": 5}]
    found = policies(fleet({"arrivals": 2}, None, 2000, dispatchers=rules))
    assert [each["status"] for each in found.values()] == ["unstable", "saturated"]


def test_each_servers_load_is_reported():
    servers = [{"serves": {"q1": 2}}, {"serves": {"q1": 1}}]
    scenario = fleet({"arrivals": 1}, None, 5000, servers=servers, dispatchers=["round_robin"])
    result = queuesim.run(scenario)
    assert list(result.servers["utilisation"]) == pytest.approx([0.25, 0.5], abs=0.01)
    assert list(result.servers["share"]) == pytest.approx([0.5, 0.5], abs=0.001)
    assert "from 25% to 50% busy" in result.finding


def test_a_study_gives_the_fewest_servers_for_each_rule():
    """Under `random` the delay is 1 ÷ (1 − load), and under `shared` it is Erlang C's."""
    keys = {"dispatchers": ["shared", "random"], "targets": {"delay": 2.2}}
    keys["study"] = {"vary": {"server.count": [4, 5, 6]}}
    limits = queuesim.study(fleet({"arrivals": 3}, None, 4000, **keys), jobs=1).limits
    assert dict(zip(limits["policy"], limits["least"], strict=True)) == {"shared": 4, "random": 6}


# Scalers


def scaled(**keys):
    rules = ["fixed", *({"kind": "square_root", "name": f"b{b}", "beta": b} for b in (0, 2))]
    server = {"count": 30, "max_count": 40} | keys
    return fleet({"arrivals": 9.5}, server, 2000, 5, scalers=rules, targets={"waited": 0.1})


def test_the_best_scaler_is_the_leanest_that_meets_the_targets():
    result = queuesim.run(scaled())
    found = result.document["policies"]
    assert [each["targets"] for each in found.values()] == ["met", "missed", "met"]
    assert found["fixed"]["cost"]["mean"] < found["b2"]["cost"]["mean"]
    assert result.document["best"] == "b2"
    assert found["b2"]["server_count"]["mean"] == pytest.approx(9.5 + 2 * 9.5**0.5 + 0.5, abs=0.3)
    assert "% less than fixed" in result.finding


def test_with_a_price_the_cost_decides():
    assert queuesim.run(scaled(cost=0)).document["best"] == "fixed"


def test_a_fixed_pool_is_judged_at_its_own_count():
    keys = {"scalers": ["fixed", "hpa"], "targets": {"wait_p90": 5}}
    found = policies(fleet({"arrivals": 5}, {"count": 3, "max_count": 20}, **keys))
    assert [each["status"] for each in found.values()] == ["unstable", "stable"]


def test_a_longer_run_does_not_blur_the_timeline_of_a_period(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 10**6)
    day = {"kind": "timetable", "rates": [0.2, 0.8], "starts": [0, 15_000], "period": 30_000}
    result = queuesim.run(fleet({"arrivals": day}, replications=2, targets={"delay": 4.25}))
    assert result.document["policies"]["oldest_first"]["horizon"] > 120_000
    assert result.timeline["time"].max() < 120_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "target", "count"),
    [("compiled", 0.5, 62.7), ("compiled", 0.7, 46.6), ("simpy", 0.9, 34.8)],
)
def test_hpa_on_a_daily_load(engine, target, count):
    """The figures are from one run of a separately written program, so they hold to a few %."""
    steps = np.arange(48)
    day = {"kind": "timetable", "starts": list(300.0 * steps), "period": 14_400}
    day["rates"] = list(2.5 + 2 * np.sin(2 * np.pi * steps / 48))
    queue = {"arrivals": day, "service": {"kind": "exponential", "mean": 10}}
    server = {"count": 47, "max_count": 100, "startup": 60}
    rules = [{"kind": "hpa", "target": target}]
    scenario = fleet(queue, server, 28_800, 1, scalers=rules, targets={"wait_p99": 10})
    (found,) = queuesim.run(scenario, engine=engine).document["policies"].values()
    assert found["server_count"]["mean"] == pytest.approx(count, rel=0.03)


# Keys that a study may pass through


@pytest.mark.parametrize(
    ("queue", "server", "note"),
    [({}, {"slowdown": 0.1}, "concurrency is 1"), ({"retry": FOUR_TIMES}, None, "none retries")],
)
def test_a_key_that_changes_nothing_here_is_noted(queue, server, note):
    notes = queuesim.run(fleet({"arrivals": 0.5} | queue, server, 50, 2)).document["notes"]
    assert any(note in each for each in notes)


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("dispatchers", {"dispatchers": ["random"]}),
        ("scalers", {"scalers": ["hpa"], "server": {"max_count": 2, "cost": 1}}),
        ("concurrency", {"server": {"concurrency": 2, "slowdown": 1}}),
        ("uptime", {"server": {"uptime": 9, "repair": 1, "on_failure": "drop"}}),
        ("timeout", {"queues.q1.timeout": 2}),
        ("retry", {"queues.q1.retry": FOUR_TIMES}),
    ],
)
def test_the_solver_refuses_by_name(key, changes):
    with pytest.raises(queuesim.InputError, match=f"{key} has no exact model"):
        queuesim.solve(fleet({"arrivals": 0.5, "buffer": 3}).replace(changes))


# The bundled scenarios make their points


@pytest.mark.slow
def test_replicas():
    result = queuesim.study("replicas", jobs=1)
    least = dict(zip(result.limits["policy"], result.limits["least"], strict=True))
    assert least["fewest_jobs"] < least["round_robin"]
    assert "fewest_jobs" in result.finding


@pytest.mark.slow
def test_autoscaling():
    result = queuesim.run("autoscaling")
    found = result.document["policies"]
    assert found["fixed"]["targets"] == found[result.document["best"]]["targets"] == "met"
    counts = [found[name]["server_count"]["mean"] for name in (result.document["best"], "fixed")]
    assert counts[0] <= 0.75 * counts[1]
    fewer = queuesim.load("autoscaling", {"scalers": ["fixed"], "server.count": 54})
    assert only(fewer)["targets"] == "missed"


def test_retry_storm():
    scenario = queuesim.load("retry_storm", {"simulate.replications": 5})
    recovered = [each["recovery"]["recovered"] for each in policies(scenario).values()]
    assert recovered == [0, 1]
    calm = policies(scenario.replace({"queues.q1.retry": None}))
    assert [each["recovery"]["recovered"] for each in calm.values()] == [1, 1]
