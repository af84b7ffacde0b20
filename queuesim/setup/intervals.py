"""A run's intervals: those of `every`, or else hours in which to look for the worst."""

import math
from dataclasses import replace

import numpy as np

from queuesim import limits
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.intervals import Intervals, divides, multiples
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.time_scales import common_period, periods
from queuesim.model.units import DAY
from queuesim.setup.logs import HOUR, Logs

STRETCHES = 24  # about as many are searched for the worst, where hours do not suit


def intervals_of(
    scenario: Scenario, system: System, targets: list[Target], horizon: float, logs: Logs
) -> Intervals | None:
    every, period = scenario.every, scenario.period or _own_period(system, horizon)
    most = limits.INTERVALS // max(len(system.queues) + 1, len(targets))
    if logs.timebase.shows == "times of day" and (period or 0) * logs.timebase.step > DAY:
        raise InputError("period: is over a day, and the log has no dates")
    if not every:
        varies = periods(system) or not system.stationary
        if not (varies and targets and system.continuous) or scenario.simulate.block:
            return None
        every = _suitable(period or horizon, logs.unit, most)
        if period and horizon / every > limits.ROSTER_ROWS and not system.stationary:
            return None
    elif scenario.simulate.block:
        raise InputError("every: cannot be combined with simulate.block, which shuffles the log")
    elif not period and system.stationary and not periods(system):
        period = every  # in steady traffic, all intervals are alike
    elif period and not divides(every, period):
        raise InputError(
            f"every: must divide the period, which is {period:.10g}, and {every:.10g} does not"
        )
    if scenario.every:
        shared = f" ({limits.INTERVALS:,} over all the queues or targets)"
        _check_count((period or horizon) / every, most, shared, "a shorter period or horizon")
    if period and system.stationary:
        intervals = Intervals.repeating(every, period)
    else:
        _check_count(horizon / every, limits.ROSTER_ROWS, "", "a shorter simulate.horizon")
        intervals = _along_the_clock(every, period, horizon, logs)
    return replace(intervals, binding=bool(scenario.every), timebase=logs.timebase, unit=logs.unit)


def _own_period(system: System, horizon: float) -> float | None:
    """That of the timetables and rosters, if the run holds one and has no log."""
    if not system.stationary:
        return None
    if periods(system):
        return common_period(system, horizon)
    written = [each.period for each in system.sources if isinstance(each, Timetable)]
    written += [pool.roster.period for pool in system.pools if pool.roster]
    return max(filter(None, written), default=None)


def _suitable(span: float, unit: float | None, most: int) -> float:
    """An hour, or a round length of which the span holds a couple of dozen."""
    if unit and 3 <= span * unit / HOUR <= min(most - 2, 24 * 100):
        return HOUR / unit
    wanted = span / min(STRETCHES, most / 4)
    lengths = [step * 10.0 ** math.floor(math.log10(wanted)) for step in (1, 2, 5, 10)]
    if unit and 10 <= wanted * unit <= 7 * 24 * HOUR:
        seconds = [10, 30, 60, 300, 600, 1800, HOUR, 6 * HOUR, 24 * HOUR, 7 * 24 * HOUR]
        lengths = [each / unit for each in seconds]
    return min(lengths, key=lambda length: abs(math.log(length / wanted)))


def _check_count(count: float, most: int, why: str, advice: str) -> None:
    if count > most:
        raise InputError(
            f"every: gives {count:,.0f} intervals, and the limit here is {most:,}{why}; "
            f"make them longer, or set {advice}"
        )


def _along_the_clock(every: float, period: float | None, horizon: float, logs: Logs) -> Intervals:
    timebase, each = logs.timebase, multiples(every, period or every)
    first = timebase.period_start(period or every)
    lead = (timebase.reading(timebase.zero) - first) / timebase.step
    slack = bool(timebase.zone) * HOUR / (logs.unit or 1)  # as the clock may be put forward
    cycles = multiples(period or every, lead + horizon + slack)
    edges = timebase.times(first, (cycles[:, None] + each).ravel())
    # Those that hold some of the run. An interval that the clock skips holds none.
    ends = np.append(edges[1:], np.inf)
    kept = np.flatnonzero((edges < horizon * (1 - 1e-12)) & (ends > np.maximum(edges, 0)))
    starts, places = (each, kept % len(each)) if period else (edges[kept], np.arange(len(kept)))
    edges = np.r_[0, edges[kept[1:]], horizon * (1 + 1e-12)]
    return Intervals(every, starts, period, edges, np.append(places, len(starts)))
