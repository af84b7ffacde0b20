"""Jobs and targets by the interval of arrival, against cases worked by hand and by a peer."""

import centres
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import queuesim
from queuesim.analysis.measurement.intervals import joined

ENGINES = pytest.mark.parametrize("engine", ["simpy", "compiled"])


def morning(days=(3,), **keys):
    """A job of a second comes each minute from 08:00 to 12:00. Nobody is on from 09:30 to 10:00."""
    times = [pd.date_range(f"2025-03-{day:02} 08:00", periods=240, freq="min") for day in days]
    log = pd.DataFrame({"t": np.concatenate(times), "size": 1})
    arrivals = {"kind": "trace", "data": log, "time": "t", "size": "size", "interval": 0}
    roster = {"counts": [40, 0, 40], "starts": [0, "9.5h", "10h"], "period": "1d"}
    if "servers" not in keys:
        keys["server"] = {"count": roster}
    queues, targets = [{"arrivals": arrivals}], {"wait_p80": "20s"}
    return queuesim.Scenario(time="continuous", queues=queues, targets=targets, **keys)


def column(result, metric, queue=""):
    table = result.intervals
    return table[(table["metric"] == metric) & (table["queue"].fillna("") == queue)][
        "mean"
    ].tolist()


@ENGINES
def test_jobs_that_come_while_nobody_is_on_duty_wait_and_count_where_they_came(engine):
    result = queuesim.run(morning(every="1h"), engine=engine)
    assert list(result.intervals) == ["policy", "queue", "start", "metric", "mean", "low", "high"]
    assert column(result, "arrivals") == [60] * 4
    assert column(result, "wait") == pytest.approx([0, 15.5 * 60 / 2, 0, 0])
    assert column(result, "within_wait_p80") == pytest.approx([1, 0.5, 1, 1])
    assert column(result, "server_count") == pytest.approx([40, 20, 40, 40])
    assert column(result, "loss") == [0] * 4
    assert list(result.targets["verdict"]) == ["missed"]
    assert "50% within 20 s" in result.finding
    assert "09:00 to 10:00" in result.finding


def test_without_every_the_whole_is_judged_and_the_worst_hour_is_named():
    result = queuesim.run(morning())
    assert list(result.targets["verdict"]) == ["met"]
    assert "the worst hour (Mon 3 Mar, 09:00 to 10:00) has 50% within 20 s" in result.finding
    assert "intervals" not in result.tables


def test_a_period_pools_like_intervals():
    result = queuesim.run(morning(days=(4, 11), every="1h", period="7d"))
    assert column(result, "arrivals") == [0] * 32 + [60] * 4 + [0] * 132
    assert "Tue 09:00 to 10:00" in result.finding


@ENGINES
@pytest.mark.parametrize("dispatcher", ["round_robin", "fewest_jobs"])
def test_rosters_of_two_pools_with_a_dispatcher(dispatcher, engine):
    early = {"counts": [2, 0], "starts": [0, "9.5h"], "period": "1d"}
    late = {"counts": [0, 40], "starts": [0, "10h"], "period": "1d"}
    pools = [{"count": early}, {"count": late}]
    scenario = morning(every="1h", servers=pools, dispatchers=[dispatcher])
    result = queuesim.run(scenario, engine=engine)
    assert column(result, "server_count") == pytest.approx([2, 1, 40, 40])
    assert column(result, "within_wait_p80") == pytest.approx([1, 0.5, 1, 1])


def status(arrivals, roster, horizon, **queue):
    keys = {"queues": [{"arrivals": arrivals} | queue], "server": {"count": roster}}
    result = queuesim.run(
        queuesim.Scenario(time="continuous", simulate={"horizon": horizon}, **keys)
    )
    return result.document["policies"]["oldest_first"]["status"]


def test_a_roster_that_rises_with_its_traffic_keeps_up():
    arrivals = {"kind": "timetable", "rates": [2, 8], "starts": [0, 10]}
    assert status(arrivals, {"counts": [4, 11], "starts": [0, 10]}, 22) == "stable"


@pytest.mark.parametrize(("rate", "expected"), [(0.7, "stable"), (1.1, "unstable")])
def test_finishing_the_job_in_hand_adds_capacity(rate, expected):
    """On duty for half of the time, the server starts a job of size 1 in every period of 1."""
    roster, service = {"counts": [1, 0], "starts": [0, 0.5], "period": 1}, {"kind": "deterministic"}
    assert status(rate, roster, 2000, service=service) == expected


@given(st.lists(st.integers(0, 12), max_size=30), st.integers(1, 20))
def test_thin_intervals_are_joined_and_no_job_is_left_out(jobs, least):
    firsts, lasts = joined(np.array(jobs, float), least)
    held = [sum(jobs[first : last + 1]) for first, last in zip(firsts, lasts, strict=True)]
    assert sum(held) == sum(jobs)
    assert (firsts[1:] > lasts[:-1]).all()
    assert all(each >= min(least, sum(jobs)) for each in held)
    if all(each >= least for each in jobs):
        assert held == jobs


@pytest.mark.slow
def test_a_timetables_intervals_agree_with_an_independent_simulation():
    counts = [centres.steady_count(rate, 0.05) for rate in centres.RATES]
    roster = {"counts": counts, "starts": (np.arange(24) / 2).tolist(), "period": 12}
    result = queuesim.run(centres.a_day(server={"count": roster}, simulate={"horizon": 1800}))
    # Each side has about 3,000 days, and so a standard error of at most 0.007.
    theirs = centres.shares_in_time(counts, 3000)
    assert column(result, "within_wait_p80", "q1") == pytest.approx(theirs, abs=0.035)
    assert column(result, "arrivals") == pytest.approx(centres.RATES / 2, rel=0.05)
    assert list(result.targets["verdict"]) == ["missed"]
