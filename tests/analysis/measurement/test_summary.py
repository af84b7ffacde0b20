"""Metrics against closed forms and event logs, the timeline, and the words of a finding."""

import math

import numpy as np
import pytest
from cases import SERVE, covers, policies, scenario, scenarios
from hypothesis import given, settings

import queuesim

CONTINUOUS = {"time": "continuous"}


@pytest.mark.slow
def test_waits_are_erlangs():
    result = queuesim.run(scenario((48,), horizon=4000, server={"count": 50}, **CONTINUOUS))
    found = result.document["policies"]["lqf"]
    assert covers(found["waited"], 0.694456)
    assert covers(found["wait"], 0.694456 / 2)
    assert covers(found["wait_p95"], math.log(0.694456 / 0.05) / 2)
    assert covers(found["utilisation"], 0.96)
    assert found["servers"] == [{"name": "s1", "utilisation": pytest.approx(found["utilisation"])}]
    assert result.document["load"] == pytest.approx(0.96)


def test_abandonment_is_erlangs():
    each = {"patience": {"kind": "exponential", "mean": 2}, "drop_cost": 3}
    (found,) = policies((48,), horizon=500, each=each, server={"count": 50}, **CONTINUOUS).values()
    assert covers(found["abandonment"], 0.030912)
    assert found["loss"] == found["abandonment"]
    assert covers(found["cost"], 49.48379 + 3 * 48 * 0.030912)
    (q,) = found["queues"]
    assert q["arrived"] == q["served"] + q["abandoned"] + q["remaining"]


def test_a_network_is_measured_end_to_end():
    keys = {"servers": [{"serves": ["q1"]}, {"serves": {"q2": 2}}], **CONTINUOUS}
    result = queuesim.run(scenario((0.5, None), horizon=1e4, each={"next": ("q2", None)}, **keys))
    found = result.document["policies"]["lqf"]
    assert covers(found["delay"], 2 + 1 / 1.5)
    assert covers(found["throughput"], 0.5)
    # The two stays are independent and exponential, at rates 0.5 and 1.5.
    assert covers(found["delay_p95"], 6.8016)
    assert all(map(covers, (pool["utilisation"] for pool in found["servers"]), (0.5, 0.25)))
    assert [pool["load"] for pool in result.document["network"]["pools"]] == [0.5, 0.25]


def test_late_counts_the_lost_and_the_overdue(replay):
    # Of six at once: one is dropped, two are in time, one is late, and two are overdue.
    each = {"deadline": 2, "buffer": 5}
    result = replay([0] * 6, each=each, simulate={"horizon": 3.5})
    assert result.document["policies"]["lqf"]["late"]["mean"] == pytest.approx(4 / 6)


def test_slots_have_late_and_no_wait():
    # With no other queue, the delay is geometric: it ends with chance (μ − λ)/(1 − λ) a slot.
    (found,) = policies((0.3,), horizon=1e4, each={"success": 0.5, "deadline": 4}).values()
    assert covers(found["late"], (5 / 7) ** 4)
    assert not {"wait", "waited", "wait_p99", "abandonment"} & set(found)


def test_percentiles_are_those_of_the_event_log():
    targets = {"delay_p37.5": 1e9}
    case = scenario((0.4, 0.5), ["lqf"], 3000, 1, simulate={"warmup": 500}, targets=targets)
    found, log = queuesim.run(case).document["policies"]["lqf"], queuesim.event_log(case, "lqf")
    log = log[log["departure"] >= 500]
    for part, jobs in (found, log), (found["queues"][1], log[log["queue"] == "q2"]):
        for name, rank in ("delay_p37.5", 37.5), ("delay_p99", 99):
            delays = jobs["departure"] - jobs["arrival"]
            assert part[name]["mean"] == np.percentile(delays, rank, method="inverted_cdf")


@pytest.mark.parametrize("time", ["slotted", "continuous"])
def test_the_timeline_follows_a_timetable(time):
    arrivals = {"kind": "timetable", "rates": [0.2, 0.7], "starts": [0, 720], "period": 1440}
    result = queuesim.run(scenario((arrivals,), horizon=1440, replications=300, time=time))
    line = result.timeline
    assert list(line) == ["policy", "queue", "time", "backlog", "arrivals", "low", "high"]
    assert 400 < len(line) <= 512
    assert np.diff(line["time"]) == pytest.approx(1440 / len(line))
    rates = line.groupby(line["time"] >= 720)["arrivals"].mean()
    assert list(rates) == pytest.approx([0.2, 0.7], abs=0.008)
    truth = 0.2 if time == "slotted" else 0.25
    quiet = line.query("50 < time < 700")
    assert 0.88 < ((quiet["low"] <= truth) & (truth <= quiet["high"])).mean() < 0.995


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(scenarios() | scenarios(continuous=True))
def test_the_timeline_adds_up_to_the_totals(keys):
    simulate = {"horizon": 240, "replications": 3, "warmup": 0}
    result = queuesim.run(queuesim.Scenario(**keys, simulate=simulate))
    means = result.timeline.groupby(["policy", "queue"])[["backlog", "arrivals"]].mean()
    for name, policy in result.document["policies"].items():
        for queue in policy["queues"]:
            expected = queue["backlog"]["mean"], queue["arrived"] / 720
            assert tuple(means.loc[name, queue["name"]]) == pytest.approx(expected)


def test_a_finding_claims_only_what_was_shown():
    finding = queuesim.run(scenario((0.3, 0.4), SERVE, 2000)).finding
    assert finding.startswith("No policy tried keeps these queues stable")
    # The load is over 1, but a policy that served q1 would leave the excess to q2's buffer.
    finding = queuesim.run(
        scenario((0.3, 0.9), SERVE[1:], 2000, each={"buffer": (None, 5)})
    ).finding
    assert finding.startswith("serve_q2 does not keep these queues stable")
    finding = queuesim.run(scenario((0.3, 0.4), ["lqf", "exhaustive", "serve_q1"], 2000)).finding
    assert finding.startswith("lqf and exhaustive tie for best")


def test_percentiles_are_of_the_jobs_of_all_replications():
    day = {"kind": "timetable", "rates": [0.1, 0], "starts": [0, 480]}
    keys = {"each": {"service": {"kind": "exponential", "mean": 16}}, "server": {"count": 2}}
    (found,) = policies((day,), horizon=900, replications=2000, **keys, **CONTINUOUS).values()
    assert covers(found["wait_p95"], 73.2)
    assert covers(found["wait_p99"], 117)
    assert found["wait_p95"]["high"] - found["wait_p95"]["low"] < 12


@pytest.mark.parametrize("simulate", [{}, {"horizon": 200}, {"horizon": 200, "warmup": 4}])
def test_loss_is_also_of_the_jobs_that_were_there_at_the_start(simulate):
    queue = {"arrivals": {"kind": "timetable", "rates": [0.5, 0], "starts": [0, 100]}}
    queue |= {"initial": 200, "patience": 5}
    case = queuesim.Scenario(queues=[queue], schedulers=["lqf"], simulate=simulate, **CONTINUOUS)
    found = queuesim.run(case).document["policies"]["lqf"]
    # All but about 6 of the first 200 give up, and about 2 of the 50 that follow.
    assert found["loss"]["mean"] == found["abandonment"]["mean"] == pytest.approx(0.79, abs=0.025)
