"""From a queue's stamps to instants: clock times with no date, and the end of summer time."""

import re

import numpy as np
import pandas as pd

from queuesim.config.logs import cells
from queuesim.config.logs.cells import CLOCK, LOCAL, MISSING, ZONED
from queuesim.config.logs.rows import Rows
from queuesim.model.types import Bools, Ints
from queuesim.model.units import DAY, HOUR, UNITS

# One zone for each of the usual hours at which clocks are put back.
ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney"),
    *("Pacific/Auckland", "America/Santiago", "America/Sao_Paulo", "Africa/Cairo"),
)
LONGEST_SPAN = 12 * HOUR  # to a bare clock time, beyond which it is more likely a mistake


def kind_of(rows: Rows) -> str:
    """That of its instants. Only logs of one kind share a clock."""
    kind = rows.stamps["time"].kind
    return ZONED if kind == LOCAL and rows.trace.timezone else kind


def has_dates(rows: Rows) -> bool:
    stamps = rows.stamps["time"]
    pattern = stamps.column.pattern
    return stamps.kind in (LOCAL, ZONED) and not (pattern and not re.search("%[YyGcx]", pattern))


def arrivals(rows: Rows) -> Ints:
    """When each row arrived, in nanoseconds."""
    stamps, zone = rows.stamps["time"], rows.trace.timezone
    times = stamps.times[rows.picked]
    if not has_dates(rows):
        if zone:
            raise rows.table.error("`timezone` has no effect, as the stamps are not full dates")
        if stamps.kind == CLOCK:
            _refuse_folded_days(rows, times)
        elif stamps.column.pattern:
            _refuse_folded_years(rows, times, stamps.column.pattern)
    elif stamps.kind == LOCAL:
        first, second = _in_zone(rows, "time", times) if zone else (times, times)
        if zone != "UTC":
            _refuse_repeated_hours(rows, times, first == second)
        return _in_order(rows, first, second) if zone else times
    return times


def later(rows: Rows, key: str, arrived: Ints, used: Bools) -> Ints:
    """The instants in `start` or `end`, for the rows that use them. The rest are MISSING."""
    stamps, time, names = rows.stamps[key], rows.stamps["time"], [getattr(rows.trace, key)]
    times = stamps.times[rows.picked]
    used = used & (times != MISSING)
    written = time.times[rows.picked]
    times, kind = np.where(used, times, written), stamps.kind
    if kind == CLOCK and time.kind != cells.NUMBERS:
        if time.kind == ZONED:
            zone = rows.trace.timezone or time.column.zone or "UTC"
            local = _index(arrived).tz_localize("UTC").tz_convert(zone).tz_localize(None)
            written = local.to_numpy().view(np.int64)
        # Beside a stamp with a fraction, a clock in whole seconds may be a little behind.
        behind = written % UNITS["s"] * (times % UNITS["s"] == 0)
        spans = np.maximum((times - written + behind) % DAY - behind, 0) * used
        rows.refuse(
            spans > LONGEST_SPAN,
            names,
            "which is before its arrival, or over 12 hours after it; give the column dates, set "
            "`timezone` if the clocks were put back, or say which rows gave up with `abandoned`",
        )
        times, kind = (written + spans, LOCAL) if rows.trace.timezone else (arrived + spans, "")
    if kind == LOCAL and rows.trace.timezone:
        first, second = _in_zone(rows, key, np.where(used, times, 0))
        times = np.where(first >= arrived, first, second)
    elif kind not in ("", kind_of(rows)):
        rows.refuse(used, names, f"but {kind} cannot be mixed with the {time.kind} of `time`")
    return np.where(used, times, MISSING)


def _refuse_folded_days(rows: Rows, times: Ints) -> None:
    dates = {
        name: len({cell[:10] for cell in text})
        for name, text in rows.unused()
        if cells.is_date(text[0])
    }
    clock = rows.trace.time_columns
    joined = ", ".join(f'"{name}"' for name in (next(iter(dates), "date"), *clock))
    fix = f"join a column of dates to it, as in `time = [{joined}]`"
    back = np.append(False, np.diff(times) < 0)
    rows.refuse(back, clock, f"which steps back and has no date, so days would be folded; {fix}")
    if max(dates.values(), default=1) > 1:
        rows.refuse(~back, clock, f"which has no date, and the rows are of several days; {fix}")


def _refuse_folded_years(rows: Rows, times: Ints, pattern: str) -> None:
    missing, half = ("year", 183 * DAY) if re.search("%[mbBj]", pattern) else ("month", 14 * DAY)
    steps = np.diff(times)
    steps *= 1 if (steps > 0).sum() >= (steps < 0).sum() else -1  # the newest may come first
    cause = f"where stamps with no {missing} start again; add the {missing} to them"
    rows.refuse(np.append(False, steps < -half), rows.trace.time_columns, cause)


def _refuse_repeated_hours(rows: Rows, times: Ints, single: Bools) -> None:
    """In an hour that some zone repeats, the rows step back, or are twice as many.

    `single` are the rows whose time came only once in the log's own `timezone`, if it has one.
    """
    hours = times // HOUR
    every = pd.unique(hours[single])
    for zone in ZONES:
        first, second = (_utc(every * HOUR + HOUR // 2, zone, summer) for summer in (True, False))
        for hour in every[first != second]:
            inside, direction = hours == hour, _direction(times)
            steps = np.diff(times[inside]) * (direction or 1)
            around = max((hours == hour - 1).sum(), (hours == hour + 1).sum())
            doubled = 1.5 * around + 3 * np.sqrt(around) < inside.sum() < 3 * around
            twice = _one_row_each(rows, times[~inside]) and (steps == 0).any()
            if doubled or twice or (direction and (steps < -UNITS["min"]).any()):
                inside[np.flatnonzero(inside)[: steps.argmin() + 1]] = False
                rows.refuse(
                    inside,
                    rows.trace.time_columns,
                    "in an hour that the log repeats, as when summer time ends; say where it was "
                    f'written, as in `timezone = "{zone}"`, or set `timezone = "UTC"` to take the '
                    "stamps as they stand",
                )


def _in_zone(rows: Rows, key: str, times: Ints) -> tuple[Ints, Ints]:
    """The first and the last instant at which the zone's clocks showed each time."""
    zone = str(rows.trace.timezone)
    one, other = _utc(times, zone, summer=True), _utc(times, zone, summer=False)
    cause = f"which the clocks of {zone} skipped; check `timezone`"
    rows.refuse(one == MISSING, rows.stamps[key].column.names, cause)
    return np.minimum(one, other), np.maximum(one, other)


def _in_order(rows: Rows, first: Ints, second: Ints) -> Ints:
    """Put each row of a repeated hour in the pass that follows best from the row before."""
    repeated, direction = np.flatnonzero(first != second), _direction(first)
    times, alone = first.copy(), _one_row_each(rows, first[first == second])
    for row in repeated[:: direction or 1]:
        passes = (first[row], second[row])[:: direction or 1]
        before = row - (direction or 1)
        if 0 <= before < len(times):
            step = (passes[0] - times[before]) * direction
            # A step back of a few minutes is a row out of turn, as a log written at the end has.
            times[row] = passes[int(step < -HOUR // 5 or (alone and step <= 0))]
    # Rows that are shuffled, or sorted by their stamps, no longer say which pass they were in.
    for day in np.unique(first[repeated] // (7 * DAY)):
        group = repeated[first[repeated] // (7 * DAY) == day]
        spanned = first.min() < first[group].min() and second[group].max() < first.max()
        one_pass = len(np.unique(times[group] == first[group])) == 1
        if spanned and len(group) > 1 and (one_pass or not direction):
            coins = np.random.default_rng(0).random(len(group)) < 0.5
            times[group] = np.where(coins, first[group], second[group])
            rows.table.notes.append(
                f"{rows.table.name}: the order of the rows does not show which pass of a repeated "
                "hour each is in, so they are shared between the two at random."
            )
    return times


def _one_row_each(rows: Rows, times: Ints) -> bool:
    """Whether these are counts, with one row for each time."""
    return bool(rows.trace.counts) and len(np.unique(times)) == len(times)


def _direction(times: Ints) -> int:
    """1 if the rows mostly run forward in time, −1 if backward, and 0 if they are shuffled."""
    forward, backward = (times[1:] > times[:-1]).sum(), (times[1:] < times[:-1]).sum()
    if backward > 3 * forward:
        return -1
    # Rows that were written as they ended are often out of turn, but never far.
    return int(backward * 3 <= forward or np.quantile(np.abs(np.diff(times)), 0.9) < HOUR // 5)


def _utc(times: Ints, zone: str, summer: bool) -> Ints:
    local = _index(times).tz_localize(zone, np.full(len(times), summer), nonexistent="NaT")
    return np.asarray(local.tz_convert(None).to_numpy().view(np.int64))


def _index(times: Ints) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.view("M8[ns]"))
