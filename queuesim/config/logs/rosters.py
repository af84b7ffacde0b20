"""A roster's file, read as a log is, and set on the logs' clock."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from queuesim import limits
from queuesim.config.logs import clocks
from queuesim.config.logs.cells import DURATIONS, LOCAL, NUMBERS, ZONED
from queuesim.config.logs.reading import timebase_of
from queuesim.config.logs.rows import Rows, read_rows
from queuesim.model.pools import RosterFile
from queuesim.model.timebase import Timebase
from queuesim.model.types import Floats, Ints
from queuesim.model.units import DAY, SECOND

EVEN = 2 / 3  # of a roster's steps must be alike, for a longer one to be a missing row


def read_roster(
    keys: RosterFile, folder: Path, timebase: Timebase, span: float
) -> tuple[Floats, Ints, list[str]]:
    """Its starts in order, their counts, and any notes.

    With a period, the starts are times into that. Without, they are on the run's time, of which
    they must cover some of the first `span`.
    """
    rows = read_rows({"roster": keys.trace}, folder)["roster"]
    if len(rows.lines) > limits.ROSTER_ROWS:
        raise rows.table.error(f"has over the limit of {limits.ROSTER_ROWS:,} rows")
    counts = _counts(rows)
    rows = _in_the_logs_zone(rows, timebase)
    stamps, timebase = _stamps(rows, timebase, keys.period)
    order = stamps.argsort(kind="stable")
    stamps, counts, rows = stamps[order], counts[order], replace(rows, lines=rows.lines[order])
    readings = stamps
    if clocks.kind_of(rows) == ZONED:
        readings = np.array([timebase.reading(stamp) for stamp in stamps.tolist()])
    _refuse_bad_steps(rows, stamps, readings, counts, round((keys.period or 0) * timebase.step))
    if keys.period:
        into = (readings - timebase.period_start(keys.period)) / timebase.step % keys.period
        return np.sort(into), counts[into.argsort()], rows.table.notes
    starts = (stamps - timebase.zero) / timebase.step
    _refuse_no_overlap(rows, starts, timebase, span)
    return starts, counts, rows.table.notes


def _counts(rows: Rows) -> Ints:
    name = str(rows.trace.counts)
    counts = rows.amounts(name)
    for row in np.flatnonzero(np.isnan(counts))[:1]:
        raise rows.table.error(f"{name} is empty; write 0 if nobody is on duty", rows.lines[row])
    bad = (counts > limits.SERVERS) | (counts % 1 > 0) | (rows.columns[name].kind == DURATIONS)
    rows.refuse(bad, [name], f"but a count must be a whole number from 0 to {limits.SERVERS:,}")
    return counts.astype(np.int64)


def _in_the_logs_zone(rows: Rows, timebase: Timebase) -> Rows:
    zone = rows.trace.timezone or getattr(timebase.zone, "key", None)
    if rows.stamps["time"].kind != LOCAL or not clocks.has_dates(rows):
        return rows
    return replace(rows, trace=rows.trace.model_copy(update={"timezone": zone}))


def _stamps(rows: Rows, timebase: Timebase, period: float | None) -> tuple[Ints, Timebase]:
    """With the clock that they are on, which is their own where there is no log."""
    written = rows.stamps["time"]
    stamps, own_zone = written.times[rows.picked], rows.trace.timezone
    if period and written.kind == LOCAL and own_zone == getattr(timebase.zone, "key", None):
        rows.trace = rows.trace.model_copy(update={"timezone": None})  # they are readings already
    elif clocks.has_dates(rows) or own_zone:
        stamps = clocks.arrivals(rows)
    own = timebase_of([rows], int(stamps.min()), timebase.step)
    if written.kind == NUMBERS and not written.unit:
        number = timebase.number if timebase.shows else timebase.step
        stamps = np.round(stamps * (number / SECOND)).astype(np.int64)
    if not timebase.shows:
        return stamps, own if own.shows == "dates" else timebase
    # With a period, dates do not matter, and a time with no zone is what the log's clock shows.
    unit_is_known = own.shows != "numbers" or written.unit
    same = (own.shows, bool(own.zone)) == (timebase.shows, bool(timebase.zone))
    if same or (period and timebase.shows != "numbers" and unit_is_known and not own.zone):
        return stamps, timebase
    fix = "write them as the log does"
    if own.shows == timebase.shows:
        fix += ", or give the local times a `timezone`"
    elif own.shows != "dates" and timebase.shows == "dates":
        fix += ', or for a roster that repeats set, say, `period = "1d"`'
        fix += " and the numbers' `unit`" * (not unit_is_known)
    cause = f"but these {_kind(own)} cannot be lined up with the log's {_kind(timebase)}; {fix}"
    raise rows.table.blame(rows.lines[0], rows.trace.time_columns, cause)


def _kind(timebase: Timebase) -> str:
    return (ZONED if timebase.zone else LOCAL) if timebase.shows == "dates" else str(timebase.shows)


def _refuse_bad_steps(rows: Rows, stamps: Ints, readings: Ints, counts: Ints, period: int) -> None:
    """A time that is given twice, is a period after the first, or leaves out a row."""
    time = rows.trace.time_columns
    rows.refuse(np.append(False, np.diff(stamps) == 0), time, "which another row has too")
    # Across a change of the clocks, a step is in order if it is so by either measure.
    steps = np.minimum(np.diff(stamps), np.abs(np.diff(readings)))
    if period:
        cause = "which is a whole period or more after the first row; cut the file, or lengthen "
        rows.refuse(readings - readings[0] >= period, time, f"{cause}`period`")
        steps = np.append(steps, readings[0] + period - readings[-1])
    usual, often = (Counter(steps.tolist()).most_common(1) or [(0, 0)])[0]
    if often >= max(EVEN * len(steps), 3):
        rows.refuse(
            (steps > 1.5 * usual) & (counts[: len(steps)] > 0),
            time,
            "and a gap follows it, among rows that are otherwise evenly spaced; add the missing "
            "rows, or one with a count of 0 if nobody is on duty then",
        )


def _refuse_no_overlap(rows: Rows, starts: Floats, timebase: Timebase, span: float) -> None:
    what = "the log" if timebase.shows and span else "the run"
    if timebase.shows == "dates":
        first, last = (timebase.moment(time).replace(microsecond=0) for time in (0, span))
        what += f", which runs from {first} to {last},"
    elif timebase.shows == "times of day":
        what += f", which starts at {timedelta(seconds=timebase.zero % DAY // SECOND)},"
    fix = f"so the roster and {what} do not overlap; correct the times, or give it a `period`"
    time, place = rows.trace.time_columns, np.arange(len(starts))
    rows.refuse((place == 0) & (starts >= span), time, f"and it is the earliest row, {fix}")
    if len(starts) > 1 and 2 * starts[-1] - starts[-2] <= 0:  # the last count has had its turn
        rows.refuse(place == place[-1], time, f"and it is the latest row, {fix}")
