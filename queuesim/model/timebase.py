"""How a run's time, which starts at 0, lies on the clock of its logs."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal, Self

import numpy as np

from queuesim.model.types import Floats
from queuesim.model.units import DAY, SECOND

WEEK = 7 * DAY
_EPOCH, _A_MONDAY = datetime(1970, 1, 1), 4 * DAY
Shows = Literal["dates", "times of day", "numbers"]


@dataclass(frozen=True)
class Timebase:
    """A *stamp* counts nanoseconds evenly, from 1970 or from 0. A *reading* is what the wall clock
    then shows, which differs from it by the offset of any `zone`."""

    step: int = SECOND  # the nanoseconds in a unit of the run's time
    zero: int = 0  # the stamp of time 0
    shows: Shows | None = None  # None where there is no log
    zone: tzinfo | None = None
    number: int = SECOND  # the nanoseconds that a stamp of 1 stands for, if stamps are numbers

    def later(self, time: float) -> Self:
        """For a run that starts so much later."""
        return replace(self, zero=self.zero + round(time * self.step))

    def reading(self, stamp: int) -> int:
        if not self.zone:
            return stamp
        return stamp + _nanoseconds(self._moment(stamp).utcoffset())

    def period_start(self, period: float) -> int:
        """The reading at which the period that holds time 0 began. On a clock, periods count from
        midnight, and whole weeks from Monday."""
        now, length = self.reading(self.zero), max(round(period * self.step), 1)
        base = 0
        if self.shows in ("dates", "times of day"):
            base = now - (now - _A_MONDAY) % WEEK if length % WEEK == 0 else now - now % DAY
        return now - (now - base) % length

    def times(self, start: int, offsets: Floats) -> Floats:
        """When the clock first shows a reading plus each offset, which is in the run's unit.

        The offsets rise. Those that the clock skips, as summer time begins, all fall on the jump.
        """
        if not self.zone:
            return offsets + (start - self.zero) / self.step
        readings = (start + round(offset * self.step) for offset in offsets.tolist())
        stamps = [r - _nanoseconds(self.zone.utcoffset(_written(r))) - self.zero for r in readings]
        return np.minimum.accumulate(np.array(stamps)[::-1] / self.step)[::-1]

    def jumps(self, span: float) -> bool:
        """Whether the clock is put forward or back within this time."""
        days = range(self.zero, self.zero + round(span * self.step) + DAY, DAY)
        return bool(self.zone) and len({self.reading(day) - day for day in days}) > 1

    def moment(self, time: float, period: float | None = None) -> datetime:
        """The date and time, or with a period those at that time into the first one."""
        if period:
            return _written(self.period_start(period) + round(time * self.step))
        return self._moment(self.zero + round(time * self.step))

    def _moment(self, stamp: int) -> datetime:
        written = _written(stamp)
        return written.replace(tzinfo=UTC).astimezone(self.zone) if self.zone else written


def _written(reading: int) -> datetime:
    return _EPOCH + timedelta(microseconds=(reading + 500) // 1000)


def _nanoseconds(offset: timedelta | None) -> int:
    return round(offset.total_seconds()) * SECOND if offset else 0
