"""What the spacing of a log's rows says: that its stamps are rounded, or that it holds counts."""

import math
import re
from pathlib import Path

import numpy as np

from queuesim.config.logs import cells
from queuesim.config.logs.cells import NUMBERS
from queuesim.config.logs.rows import Rows, read_rows
from queuesim.config.logs.stamps import Stamps
from queuesim.config.logs.tables import plain
from queuesim.errors import InputError
from queuesim.model.types import Bools, Floats, Ints
from queuesim.model.units import DAY, HOUR, SECOND, UNITS

MOSTLY = 0.7  # of the gaps, as nights and missing rows interrupt even ones
ZONE_STEP = 15 * UNITS["min"]  # every UTC offset is a multiple of it
STEPS = [
    *(hours * HOUR for hours in (24, 12, 8, 6, 4, 3, 2, 1)),
    *(count * UNITS[unit] for unit in ("min", "s") for count in (30, 20, 15, 10, 6, 5, 3, 2, 1)),
    *(count * UNITS[unit] for unit in ("ms", "us") for count in (500, 250, 100, 50, 10, 1)),
    *(10**power * SECOND for power in range(2, 6)),  # as a spreadsheet saves 1.70669E+12
]
_COUNTS = re.compile(
    r"(n|num|numberof|total)?(counts?|volume|arrival|request|call|hit|job|packet|order)"
    r"(s|s?count|soffered)|n|(call)?volume|count"
)
_WHOLE = re.compile(r"\d{1,9}([.,]0+)?|\d{1,3}([., ']\d{3}){1,2}")
_TIME = re.compile(
    r"t|ts|when|.*(stamp|datetime|epoch).*|(unix|start)time"
    r"|(time|date|slot|tick|step|period|sec|second|minute|hour|day)(s|ms|sec|index|id|no)?"
)


def interval_of(rows: Rows, unit: int | None, size: float, continuous: bool) -> float:
    """The units of time over which a row's jobs are spread, or 0.

    `unit` is the nanoseconds in one, if that is known, and `size` is that of the mean job.
    """
    step = unit or SECOND
    trace, stamps = rows.trace, rows.stamps["time"]
    spacing = _spacing(stamps.gaps)
    if trace.counts is None and not trace.observes:
        _refuse_unread_counts(rows, spacing)
    if trace.interval is not None:
        if trace.counts and 0 < spacing < 0.9 * trace.interval * step:
            cause = f"the rows are {_in_words(spacing)} apart, so their intervals would overlap"
            raise rows.table.error(f'{cause}; set `interval = "{_in_words(spacing)}"`')
        return trace.interval
    if not (trace.counts and spacing):
        tied = trace.counts or not stamps.gaps.all()
        if stamps.kind == NUMBERS or not tied:
            return 0
        spacing = _rounding(stamps)
        if spacing <= size * step / 10:
            return 0
    if spacing <= step and not continuous:
        return 0
    if spacing > HOUR and unit:
        clocks = [name for name, text in rows.unused() if cells.kind_of(text[0]) == cells.CLOCK]
        join = "".join(f'set `time = ["{trace.time}", "{name}"]`, or ' for name in clocks[:1])
        raise rows.table.blame(
            rows.lines[0],
            trace.time_columns,
            f"and the stamps go in steps of {_in_words(spacing)}, which does not say when jobs "
            f"came; {join}set `interval` to how long after its stamp a row's jobs keep coming, as "
            f'in `interval = "{_in_words(min(spacing, 8 * HOUR))}"`, or `interval = 0` for at once',
        )
    return spacing / step


def _some(gaps: Ints) -> Ints:
    """Enough of those above 0 to judge by."""
    gaps = gaps if gaps.all() else gaps[gaps > 0]
    return gaps[:: len(gaps) // 10_000 + 1]


def _spacing(gaps: Ints) -> int:
    """The gap between stamps that are mostly evenly spaced, or else 0."""
    gaps = _some(gaps)
    if not len(gaps):
        return 0
    usual = int(np.quantile(gaps, 0.5, method="lower"))
    # The margin takes in months, and a poller that drifts.
    return usual if (np.abs(gaps - usual) <= usual // 9).mean() >= MOSTLY else 0


def _rounding(stamps: Stamps) -> int:
    """The coarsest usual step that the stamps lie on, but for noise and a few others; or 0."""
    gaps, first = _some(stamps.gaps), stamps.column.first
    if not len(gaps):
        return DAY if cells.is_date(first) and ":" not in first else 0
    some = stamps.times[:: len(stamps.times) // 10_000 + 1]
    for step in sorted(STEPS, reverse=True):
        # Batches at 09:00:07 and 09:01:07 are not rounded to the minute, in any zone.
        on_the_clock = _multiples(some, math.gcd(step, ZONE_STEP)).mean() >= 0.95
        if on_the_clock and (_multiples(gaps, step) & (gaps > step // 2)).mean() >= 0.95:
            return step
    return 0


def _multiples(times: Ints, step: int) -> Bools:
    return np.asarray((times + step // 50) % step <= step // 25)


def _in_words(nanoseconds: int) -> str:
    unit = next(unit for unit in reversed(UNITS) if nanoseconds % UNITS[unit] == 0)
    return f"{nanoseconds // UNITS[unit]}{unit}"


def _refuse_unread_counts(rows: Rows, spacing: int) -> None:
    """An unused column of whole numbers, if it is named like counts or the rows are even."""
    even = False
    if spacing:  # a file of counts has as many rows at one time as at another
        at_once = np.diff(np.flatnonzero(rows.stamps["time"].gaps), prepend=-1)
        even = len(at_once) > 1 and int(np.bincount(at_once).max()) >= MOSTLY * len(at_once)
    found = {}
    for name, text in rows.unused():
        text = [cell for cell in text if cell not in cells.EMPTY]
        if text and all(map(_WHOLE.fullmatch, text)):
            values = np.array([int(re.sub(r"[.,]0$|\D", "", cell)) for cell in text])
            numbering = len(values) > 2 and (np.diff(values) == 1).all()
            if (values != 1).any() and not numbering:
                found[name] = text[0]
    named = [name for name in found if _COUNTS.fullmatch(plain(name))]
    for name in named or (list(found) if even else []):
        raise rows.table.error(
            f"{name} is {found[name]!r}, which may be a number of jobs; set "
            f'`counts = "{name}"` if it is, or `counts = false` if each row is one job',
            rows.lines[0],
        )


def refuse_skipped_slots(rows: Rows, folder: Path) -> None:
    """`counts` alone takes a row for a slot. A column of times may show that this is wrong."""
    for name, text in rows.unused():
        kind = cells.kind_of(text[0])
        timely = bool(_TIME.fullmatch(plain(name))) or kind != NUMBERS
        if not cells.is_value(text[0]) or (not timely and re.search("id$|^seq", plain(name))):
            continue
        readings = []
        for dates in ["day_first", "month_first"] if kind != NUMBERS else [None]:
            keys = {"time": name, "dates": dates, "unit": "s" if kind == NUMBERS else None}
            try:
                (other,) = read_rows({"": rows.trace.model_copy(update=keys)}, folder).values()
            except InputError:
                continue  # it is no column of times, when read this way
            times = other.stamps["time"].times[other.picked]
            if timely or (len(times) > 4 and (np.diff(times) > 0).all()):
                readings.append(_first_break((times - times[0]).astype(np.float64), timely))
        if readings and all(readings):
            raise other.table.blame(
                rows.lines[max(readings)],
                [name],
                "which does not follow the row before, but `counts` alone takes a row for a slot; "
                f'add `time = "{name}"`, or give every slot a row',
            )


def _first_break(times: Floats, timely: bool) -> int:
    """The first row that does not follow the last by the column's usual step, or 0."""
    steps = np.diff(times)
    if not steps.any():
        return 0
    usual = np.quantile(np.abs(steps[steps != 0]), 0.5, method="lower")
    regular = np.isclose(np.abs(steps), usual, rtol=0.25, atol=0).mean()
    # A column of hours repeats beside one of half hours, so repeats must be rare to be faults.
    if regular < (0.5 if timely and steps.all() else 0.7):
        return 0
    # An hour of the day goes from its last value to its first, and so does a day of the month.
    last = times.max() if np.ptp(times) != 30 * usual else times.min() + 27 * usual
    wraps = (times[:-1] >= last) & (times[1:] == times.min()) & (steps < -usual)
    broken = ~wraps & ((steps > 1.5 * usual) | (steps < 0.5 * usual))
    return int(broken.argmax()) + 1 if broken.any() else 0
