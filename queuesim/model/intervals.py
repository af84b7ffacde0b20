"""Time divided into intervals, of which like ones may be pooled."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

import numpy as np

from queuesim.model.system import ROUNDING
from queuesim.model.timebase import Timebase
from queuesim.model.types import Floats, Ints
from queuesim.model.units import DAY, SECOND

_DAY = DAY // SECOND


@dataclass(frozen=True, eq=False)
class Intervals:
    """From each of `edges` on, time belongs to the interval at the same index of `places`.

    The edges come round again after `repeat`. The place after the last takes all that is in none.
    """

    every: float
    starts: Floats  # of the intervals: within the period if there is one, or else on the run's time
    period: float | None  # whose like intervals are pooled
    edges: Floats  # the first is 0
    places: Ints
    repeat: float = math.inf
    binding: bool = True  # whether the targets must be met in each
    timebase: Timebase = field(default_factory=Timebase)
    unit: float | None = None  # the seconds in a unit of time, if that is known

    @classmethod
    def repeating(cls, every: float, period: float) -> Self:
        starts = multiples(every, period)
        return cls(every, starts, period, starts, np.arange(len(starts)), period)

    def __len__(self) -> int:
        return len(self.starts)

    def place_of(self, times: Floats, now: float) -> Ints:
        """Of times that were reckoned back from `now`, and so may have been rounded down."""
        within = (times + ROUNDING * now) % self.repeat
        return self.places[self.edges.searchsorted(within, "right") - 1]

    def visits(self, start: float, stop: float) -> Floats:
        """How many times each interval comes between these times."""
        begins, ends = self.edges, np.append(self.edges[1:], self.repeat)
        if self.repeat == math.inf:
            each = (begins < stop) & (ends > start)
        else:
            first = np.floor((start - ends) / self.repeat + 1e-9) + 1
            each = np.ceil((stop - begins) / self.repeat - 1e-9) - first
        return np.bincount(self.places, each, len(self) + 1)[:-1].astype(np.float64)

    def end_of(self, place: int) -> float:
        if place + 1 < len(self):
            return float(self.starts[place + 1])
        return self.period or float(self.starts[-1] + self.every)

    def when(self, start: float, end: float | None = None) -> str:
        """One of `starts`, or a stretch, as people say it: "Tue 09:30 to 10:00"."""
        times, timebase = [start] if end is None else [start, end], self.timebase
        seconds = (self.period or 0) * (self.unit or 0)
        if timebase.shows == "numbers" and not self.period:
            times = [(timebase.zero + time * timebase.step) / timebase.number for time in times]
        if timebase.shows not in ("dates", "times of day") and (not seconds or seconds % _DAY):
            named = " s" * (self.unit == 1 and timebase.number == SECOND)
            return "time " + " to ".join(f"{time:,.10g}" for time in times) + named
        moments = [timebase.moment(time, self.period) for time in times]
        clock = "%H:%M:%S" if any(moment.second for moment in moments) else "%H:%M"
        clock += ".%f" * any(moment.microsecond for moment in moments)

        def day(time: float, moment: datetime) -> str:
            if timebase.shows == "dates" and (not self.period or seconds == 7 * _DAY):
                return f"{moment:%a} " + f"{moment.day} {moment:%b}, " * (not self.period)
            return f"day {int(time * seconds / (self.period or 1) / _DAY) + 1}, " * (seconds > _DAY)

        text = day(start, moments[0]) + moments[0].strftime(clock)
        if end is None:
            return text
        later = day(end, moments[1]) * ((end - start) * (self.unit or 0) >= _DAY)
        return f"{text} to {later}{moments[1].strftime(clock)}"


def multiples(step: float, end: float) -> Floats:
    """0, step and so on, short of the end. The third multiple of 0.1 is 0.3."""
    exact = step * np.arange(max(math.ceil(end / step * (1 - 1e-9)), 1))
    return np.array([float(f"{each:.15g}") for each in exact])


def divides(step: float, length: float) -> bool:
    return math.isclose(length / step, round(length / step), rel_tol=1e-9)
