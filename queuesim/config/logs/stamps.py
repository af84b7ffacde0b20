"""What a column of stamps means: the unit of its numbers, and the clock that they are on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from queuesim.config.logs import cells
from queuesim.config.logs.cells import CLOCK, LOCAL, MISSING, NUMBERS, ZONED
from queuesim.config.logs.columns import StampColumn
from queuesim.errors import InputError
from queuesim.model.types import Ints
from queuesim.model.units import DAY, SECOND, UNITS

EPOCH = 7 * 10**8, 41 * 10**8  # seconds: the years 1992 to 2099
EPOCH_UNITS = "s", "ms", "us", "ns"
DAY_NUMBERS = 33_604, 55_000  # in a spreadsheet, the years 1992 to 2050
DAY_NUMBER_OF_1970 = 25_569
RANGE = 9 * 10**9  # seconds on either side of 1970, whose nanoseconds fit in 64 bits
COMPACT = (8, 10, 12, 14, 17)  # the digits of 20240131, and with hours, minutes, seconds and ms


@dataclass(frozen=True, eq=False)
class Stamps:
    """A column's nanoseconds from 1970, or from 0, for each of the table's rows."""

    column: StampColumn
    times: Ints  # MISSING where the cell is empty
    kind: str
    unit: str | None = None  # of the numbers that they were written as, if it is known

    @cached_property
    def gaps(self) -> Ints:
        """From each stamp to the next one in time."""
        return np.diff(np.sort(self.times)).astype(np.int64, copy=False)


def stamps_of(column: StampColumn, lines: Ints, arrival: Stamps | None) -> Stamps:
    """Those of `time`, or with its `arrival` those of `start` or `end`, which may be empty."""
    filled = column.filled
    if not arrival and not filled.all():
        raise column.table.error(
            f"{' with '.join(column.names)} is empty; fill it in", lines[filled.argmin()]
        )
    if arrival and not filled.any():
        return Stamps(column, np.full(len(lines), MISSING), arrival.kind)
    found = _Reader(column, lines if filled.all() else lines[filled]).read(arrival)
    if filled.all():
        return found
    times = np.full(len(lines), MISSING)
    times[filled] = found.times
    return replace(found, times=times)


class _Reader:
    def __init__(self, column: StampColumn, lines: Ints) -> None:
        self.column, self.lines = column, lines
        self.whole, self.billionths = column.values()

    def read(self, arrival: Stamps | None) -> Stamps:
        column, trace = self.column, self.column.trace
        if column.kind != NUMBERS:
            if not arrival and trace.unit not in (None, "s"):
                raise column.table.error("`unit` has no effect, as the stamps are not numbers")
            times = self._nanoseconds(SECOND)
            return Stamps(column, times % DAY if column.kind == CLOCK else times, column.kind)
        if not arrival and trace.dates:
            raise column.table.error("`dates` has no effect, as the stamps are numbers")
        # A few stray stamps must not decide what the rest are.
        low, high = np.quantile(self.whole[:: len(self.whole) // 9999 + 1], [0.05, 0.95])
        if not trace.unit and (dates := self._compact_dates(int(low))) is not None:
            return Stamps(column, dates, LOCAL)
        epochs = (u for u in EPOCH_UNITS if _within(EPOCH, low, high, SECOND / UNITS[u]))
        epoch, named = next(epochs, None), column.named_unit()
        if not trace.unit and epoch and named and named != epoch:
            raise self._error(
                f"which is the size of a date in {epoch} from 1970, but its name says {named}; set "
                f'`unit = "{epoch}"` or `unit = "{named}"`'
            )
        unit = trace.unit or named or epoch or (arrival.unit if arrival else None)
        if not (trace.unit or arrival) and named in (None, "h"):  # an `hour` may be 1530
            self._refuse_lookalikes(low, high, named or "s")
        times = self._nanoseconds(UNITS[unit or "s"])
        if unit == "d" and _within(DAY_NUMBERS, low, high):
            times = (times + UNITS["ms"] // 2) // UNITS["ms"] * UNITS["ms"]  # as a spreadsheet does
            return Stamps(column, times - DAY_NUMBER_OF_1970 * DAY, LOCAL, unit)
        like_arrival = arrival and (arrival.kind, arrival.unit) == (ZONED, unit)
        dated = like_arrival or (epoch and unit == epoch)
        return Stamps(column, times, ZONED if dated else NUMBERS, unit)

    def _nanoseconds(self, unit: int) -> Ints:
        most = RANGE * SECOND // unit
        if self.whole.max() > most or self.whole.min() < -most:
            fix = ", or set `unit` or `format`" if self.column.kind == NUMBERS else ""
            cause = f"which is centuries from 1970; correct it{fix}"
            raise self._error(cause, int((np.abs(self.whole) > most).argmax()))
        if unit >= SECOND:
            return np.asarray(self.whole * unit + self.billionths * (unit // SECOND))
        return np.asarray(self.whole * unit + (self.billionths * unit + SECOND // 2) // SECOND)

    def _compact_dates(self, usual: int) -> Ints | None:
        """Numbers such as 20240131090000, as the dates and times that they spell."""
        digits = len(str(usual))
        if digits not in COMPACT or not "1970" <= str(usual)[:4] < "2100":
            return None
        padded = self.whole * 10 ** (17 - digits)
        day, clock = np.divmod(padded, 10**9)
        codes, days = pd.factorize(day)
        dates = pd.to_datetime(days.astype(str), format="%Y%m%d", errors="coerce")
        hour, minute, millisecond = clock // 10**7, clock // 10**5 % 100, clock % 10**5
        valid = (dates.year < 2100)[codes] & (dates.year >= 1970)[codes]
        valid &= (hour < 24) & (minute < 60) & (millisecond < 60_000)
        if valid.mean() < 0.95 or (digits != 14 and self.billionths.any()):
            return None
        if not valid.all():
            raise self._error("which is no date, unlike the rest; correct it", int(valid.argmin()))
        clock = hour * UNITS["h"] + minute * UNITS["min"] + millisecond * UNITS["ms"]
        midnights = dates.as_unit("ns").to_numpy().view(np.int64)
        return np.asarray(midnights[codes] + clock + self.billionths)

    def _refuse_lookalikes(self, low: float, high: float, unit: str) -> None:
        """Numbers that may be in this unit, but more likely are dates or clock times."""
        plain = f'or `unit = "{unit}"` if it is a plain number'
        if _within(DAY_NUMBERS, low, high):
            raise self._error(
                f'which looks like a spreadsheet\'s day number; set `unit = "d"` if so, {plain}'
            )
        if self.billionths.any() or self.whole.min() < 0:
            return
        for pattern, hour in ("%H%M", 100), ("%H%M%S", 10_000):
            if self._like_clock_times(hour):
                example = int(self.whole.argmax())
                cause = f'which looks like a clock time; set `format = "{pattern}"` if it is'
                raise self._error(f"{cause}, {plain}", example)
        if 10**9 <= low <= high < 10**10 and len(np.unique(self.whole[:9999] % 100)) >= 20:
            try:
                cells.formatted(self.whole[:9999].astype(str).tolist(), "%y%m%d%H%M")
            except cells.Unreadable:
                return
            raise self._error(
                f'which looks like a date; set `format = "%y%m%d%H%M"` if it is, {plain}'
            )

    def _like_clock_times(self, hour: int) -> bool:
        """Whether they pass from hour to hour, and yet no minute or second is over 59."""
        first, last = self.whole.min() // hour, self.whole.max() // hour
        # A clock that starts at midnight runs all day, and numbers that start at 0 need not.
        if not first < last <= 24 or (first == 0 and last < 23):
            return False
        if (self.whole % 100 > 59).any() or (self.whole % hour // 100 > 59).any():
            return False
        # Plain numbers seldom start as late as a working day does, so fewer of those will do.
        return len(pd.unique(self.whole)) >= (3 if first > 5 else 20)

    def _error(self, cause: str, row: int = 0) -> InputError:
        return self.column.table.blame(self.lines[row], self.column.names, cause)


def _within(bounds: tuple[int, int], low: float, high: float, scale: float = 1) -> bool:
    return bounds[0] * scale <= low and high < bounds[1] * scale
