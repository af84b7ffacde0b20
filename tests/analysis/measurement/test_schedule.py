"""Periodic traffic is measured over whole periods."""

from functools import cache

import numpy as np
import pytest
from cases import covers, policies, scenario
from scipy.stats import poisson

import queuesim


def timetable(rates, starts, period=None):
    keys = {"kind": "timetable", "rates": rates, "starts": starts, "poisson": True}
    return keys | ({"period": period} if period else {})


DAY = timetable([0.2, 1.5, 0.2], [0, 420, 600], 1440)


@cache
def exact_day():
    """The mean backlog and the loss of one DAY with a buffer of 50, from the length's law."""
    law, lengths, area, dropped = np.eye(51)[0], np.arange(51), 0, 0
    for rate, slots in (0.2, 420), (1.5, 180), (0.2, 840):
        batch = poisson.pmf(np.arange(30), rate)
        for _ in range(slots):
            area += law @ lengths
            joined = np.convolve([law[0] + law[1], *law[2:]], batch)
            dropped += joined[50:] @ np.arange(len(joined) - 50)
            law = np.append(joined[:50], joined[50:].sum())
    return area / 1440, dropped / 522


@pytest.mark.parametrize("horizon", [1440, 2000, 2880, 7200, 20_000])
def test_a_rush_hour_counts_once_a_period(horizon):
    (found,) = policies((DAY,), horizon=horizon, replications=100, each={"buffer": 50}).values()
    assert found["status"] == "stable"
    assert found["warmup"] % 1440 == found.get("until", horizon) % 1440 == 0
    assert covers(found["throughput"], 522 / 1440 * (1 - found["loss"]["mean"]))
    assert covers(found["loss"], exact_day()[1])
    assert covers(found["cost"], exact_day()[0])


def test_a_sweep_keeps_the_rush_hour():
    sweep = {"points": [[0.3625]], "longest": 72_000}
    case = scenario((DAY,), horizon=1440, replications=200, each={"buffer": 50}, sweep=sweep)
    assert queuesim.sweep(case, jobs=1).sweep["loss"][0] == pytest.approx(exact_day()[1], abs=0.01)


def test_several_periods_are_all_whole():
    arrivals = timetable([0.1, 0.9], [0, 50], 60), timetable([0.6, 0], [0, 30], 100)
    result = queuesim.run(scenario(arrivals, horizon=1000, replications=200))
    found = result.document["policies"]["lqf"]
    assert (found["warmup"] % 300, found["until"]) == (0, 900)
    assert covers(found["throughput"], 14 / 60 + 18 / 100)


def test_part_of_a_period_decides_no_target():
    (found,) = policies((DAY,), horizon=400, targets={"delay_p99": 20}).values()
    assert (found["status"], found["targets"]) == ("unsettled", "unclear")


def test_whole_periods_follow_a_warm_up_that_is_given():
    (found,) = policies((DAY,), simulate={"horizon": 2880, "warmup": 720}).values()
    assert (found["warmup"], found["until"]) == (720, 2160)
    assert covers(found["throughput"], 522 / 1440)


def test_the_default_horizon_holds_a_long_period():
    arrivals = timetable([0.01, 0.05], [0, 150_000], 200_000)
    case = queuesim.Scenario(
        queues=[{"arrivals": arrivals}], schedulers=["lqf"], simulate={"replications": 4}
    )
    assert covers(queuesim.run(case).document["policies"]["lqf"]["throughput"], 0.02)
