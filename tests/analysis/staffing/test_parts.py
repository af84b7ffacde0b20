"""The search, the shifts, Erlang C and a log's rates, each without a simulation."""

import itertools
from types import SimpleNamespace

import centres
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import queuesim
from queuesim.analysis.staffing.demand import rates_by_interval, redrawn
from queuesim.analysis.staffing.erlang import erlang_c, erlang_roster
from queuesim.analysis.staffing.scope import request
from queuesim.analysis.staffing.search import OutOfReach, Search
from queuesim.analysis.staffing.shifts import staffed
from queuesim.model.intervals import Intervals

needs = st.lists(st.integers(1, 60), min_size=1, max_size=12).map(np.array)


def by_erlang(scenario):
    asked = request(scenario, "auto")
    system = asked.setup.system
    return erlang_roster(system, 0, asked.setup.targets, rates_by_interval(system, asked.intervals))


def test_erlang_c():
    assert erlang_c(np.array([50]), np.array([48.0])) == pytest.approx(0.694456, abs=1e-6)
    assert by_erlang(centres.a_day()).sum() == 597
    for rate in 0.3, 10, 200:
        assert list(by_erlang(centres.steady(rate, 0.1))) == [centres.steady_count(rate, 0.1)]


def test_erlang_c_says_nothing_of_loss_or_of_shared_servers():
    scenario = centres.steady(10, 0.1, giving_up=1)
    assert by_erlang(scenario.replace({"queues.targets": {"loss": 0.05}})) is None
    assert by_erlang(scenario.replace({"server": {"concurrency": 2, "slowdown": 0}})) is None


@settings(max_examples=30)
@given(needs, st.booleans())
def test_the_search_finds_each_intervals_own_need(need, cyclic):
    def excess(counts):
        return np.exp((need - 0.5 - counts) / np.sqrt(need))

    search = Search(len(need), cyclic, reach=0, spill=1, most=400)
    counts = search.trim(excess, search.repair(excess, search.balance(excess, 0.8 * need)))
    assert list(counts) == list(need)
    assert search.least_fixed(excess, need > 0, guess=7) == need.max()


def test_the_search_gives_up_at_the_most_servers():
    search = Search(3, True, reach=0, spill=1, most=50)
    with pytest.raises(OutOfReach):
        search.repair(lambda counts: np.array([0, 2, 0]), np.ones(3, int))
    assert search.least_fixed(lambda counts: np.full(3, 2), np.ones(3, bool), 4) is None


def shifts(need, lengths, shrinkage=0):
    return staffed(np.array(need), Intervals.repeating(1, len(need)), lengths, shrinkage)


def covered(starts, count):
    cover = np.zeros(count, int)
    for first, length, people in starts:
        cover[(first + np.arange(int(length))) % count] += people
    return cover


def test_a_shift_runs_past_midnight():
    found = shifts([2, 2, 0, 0, 0, 0, 2, 2], [4])
    assert found.shifts == [(6, 4, 2)]


def test_with_no_period_a_shift_stays_within_the_plan():
    hours = np.arange(6.0)
    intervals = Intervals(1, hours, None, np.arange(7.0), np.arange(7))
    assert staffed(np.array([1, 0, 0, 0, 0, 1]), intervals, [2], 0).shifts == [(0, 2, 1), (4, 2, 1)]


@settings(max_examples=15)
@given(st.lists(st.integers(0, 2), min_size=5, max_size=5).filter(any), st.integers(2, 4))
def test_shifts_take_the_fewest_hours_of_all_that_cover_the_need(need, length):
    every_way = (
        covered([(first, length, n) for first, n in enumerate(people)], 5)
        for people in itertools.product(range(3), repeat=5)
    )
    found = shifts(need, [length])
    assert list(covered(found.shifts, 5)) == list(found.counts)
    assert (found.counts >= need).all()
    assert found.counts.sum() == min(cover.sum() for cover in every_way if (cover >= need).all())


def test_shrinkage_is_paid_for():
    assert list(shifts([7, 0, 1, 21], [], 0.3).paid) == [10, 0, 2, 30]
    found = shifts([7, 1], [2], 0.3)
    assert (list(found.paid), list(found.counts)) == ([10, 10], [7, 7])


def test_the_solvers_status_is_read(monkeypatch):
    def answer(status, x):
        solved = SimpleNamespace(status=status, x=x, message="time is up")
        monkeypatch.setattr(optimize, "milp", lambda *_, **__: solved)
        return shifts([1, 1], [1])

    assert answer(0, np.ones(2)).optimal
    assert not answer(1, np.ones(2)).optimal
    for failure in (1, None), (4, np.zeros(2)):
        with pytest.raises(queuesim.InputError, match=r"found none.*time is up"):
            answer(*failure)


def test_a_log_becomes_a_rate_for_each_interval_of_each_day(tmp_path):
    times = [
        pd.date_range(f"2025-03-0{day} {hour}:00", periods=jobs, freq=f"{3600 // jobs}s")
        for day, hour, jobs in [(3, 9, 60), (3, 10, 20), (4, 9, 30), (4, 10, 40)]
    ]
    log = pd.DataFrame({"time": np.concatenate(times), "talk": 5})
    scenario = centres.centre(tmp_path / "log.csv", log, every="1h", period="1d")
    asked = request(scenario.replace({"queues.arrivals.interval": 0}), "auto")
    system, intervals = asked.setup.system, asked.intervals
    hourly = 3600 * redrawn(system, intervals).sources[0].rates
    assert hourly[hourly > 0] == pytest.approx([60, 20, 30, 40], rel=0.03)
    pooled = 3600 * rates_by_interval(system, intervals)[0]
    assert pooled == pytest.approx([0] * 9 + [45, 30] + [0] * 13)
