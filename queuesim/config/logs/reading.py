"""From logs to recordings that share one clock."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from queuesim import limits
from queuesim.config.logs import clocks, spacing
from queuesim.config.logs.cells import DURATIONS, NUMBERS, ZONED
from queuesim.config.logs.jobs import Jobs, jobs_of
from queuesim.config.logs.rows import Rows, read_rows
from queuesim.config.logs.ties import untied
from queuesim.errors import InputError
from queuesim.model.arrivals.patience import Patience
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.trace import Trace
from queuesim.model.timebase import Timebase
from queuesim.model.types import Ints
from queuesim.model.units import SECOND, UNITS, YEAR, slot_nanoseconds

YEARS = 250  # the longest span, so that its nanoseconds fit in 64 bits


class Reading(NamedTuple):
    recordings: dict[str, Recording]  # by queue, all of one length
    notes: list[str]
    unit: float | None  # the seconds in a unit of their time, if that is known
    origin: datetime | None  # of time 0, if they have dates; with its zone, if that is known
    timebase: Timebase


def read_traces(
    traces: dict[str, Trace],
    folder: Path,
    slot: str | float | None,
    continuous: bool,
    services: Mapping[str, float] = {},
    impatient: Collection[str] = (),
) -> Reading:
    """Some queues have mean `services`, and the `impatient` ones a patience of their own."""
    rows: dict[str, Rows] = {}
    for sharing in _by_log(traces, folder, continuous):
        rows |= read_rows(sharing, folder)
    timed = {queue: rows[queue] for queue, trace in traces.items() if trace.time}
    step = _unit_of_time(list(timed.values()), slot, continuous)
    arrivals = {queue: clocks.arrivals(each) for queue, each in timed.items()}
    start = _start(timed, arrivals, step or SECOND, continuous) if timed else 0
    found = {}
    for queue, trace in traces.items():
        if trace.time:
            times = arrivals.pop(queue)
            jobs = jobs_of(rows[queue], times, step or SECOND, queue in impatient)
            size = float(jobs.sizes.mean()) if len(jobs.sizes) else services.get(queue, 1)
            interval = spacing.interval_of(rows[queue], step, size, continuous)
            times = times - start
            found[queue] = _timed(rows[queue], times, jobs, interval, step or SECOND, continuous)
            if jobs.abandoned.any() and queue not in impatient:
                patience = Patience.estimate(jobs.waits, jobs.abandoned)
                found[queue] = replace(found[queue], patience=patience)
        else:
            found[queue] = _counted(rows[queue])
            spacing.refuse_skipped_slots(rows[queue], folder)
    found = untied(found)
    length = max(recording.length for recording in found.values())
    if continuous and not any(recording.interval for recording in found.values()):
        # The end of the last unit of time is too late for a log that lasts only a few.
        last = max(recording.stamps.max(initial=0) for recording in found.values())
        gaps = sum(len(recording.stamps) for recording in found.values()) - 1
        length = min(length, float(1.01 * last + last / gaps)) if last and gaps else length
    notes = [note for each in rows.values() for note in each.table.notes]
    notes += [
        f"{rows[queue].table.name}: the counts for {queue} end after {found[queue].length:,} of "
        f"{length:,} slots, and it has no arrivals in the rest."
        for queue in traces
        if queue not in timed and found[queue].length < length
    ]
    recordings = {queue: replace(recording, length=length) for queue, recording in found.items()}
    origin = _origin(list(timed.values()), start)
    timebase = timebase_of(list(timed.values()), start, step or SECOND)
    notes = list(dict.fromkeys(notes))
    return Reading(recordings, notes, step and step / SECOND, origin, timebase)


def timebase_of(timed: list[Rows], start: int, step: int) -> Timebase:
    if origin := _origin(timed, start):
        return Timebase(step, start, "dates", origin.tzinfo)
    if timed and (stamps := timed[0].stamps["time"]).kind == NUMBERS:
        return Timebase(step, start, "numbers", number=UNITS[stamps.unit or "s"])
    return Timebase(step, start, "times of day" if timed else None)


def _by_log(traces: dict[str, Trace], folder: Path, continuous: bool) -> list[dict[str, Trace]]:
    logs: dict[object, dict[str, Trace]] = defaultdict(dict)
    for queue, trace in traces.items():
        if trace.file and not trace.file.isprintable():
            raise InputError(f"{trace.file!r}: not a file name; separate folders with /")
        if continuous and not trace.time:
            name = trace.file or "data"
            raise InputError(f"{name}: counts alone need slotted time; name a `time` column too")
        log = os.path.realpath(folder / trace.file) if trace.file else repr(trace.data)
        logs[log, trace.sheet][queue] = trace
    return list(logs.values())


def _unit_of_time(timed: list[Rows], slot: str | float | None, continuous: bool) -> int | None:
    """In nanoseconds, or None if the stamps are plain numbers and nothing gives them a unit."""
    if slot is not None:
        return slot_nanoseconds(slot)
    sized = any(rows.trace.size or rows.trace.observes for rows in timed)
    units = set()
    for rows in timed:
        stamps = rows.stamps["time"]
        if stamps.kind != NUMBERS and not stamps.unit and not continuous:
            raise rows.table.error('date-times need the length of a slot; set, say, slot = "100ms"')
        # Numbers are the scenario's own time, but dates and sizes put it in seconds.
        own = stamps.kind == NUMBERS or (stamps.kind == ZONED and rows.trace.unit)
        unit = stamps.unit if own else "s"
        units.add("s" if unit and sized else unit)
    if len({unit or "s" for unit in units}) > 1:
        raise timed[0].table.error("the traces differ in `unit`; set `slot`")
    durations = [rows.columns[name] for rows in timed for name in rows.trace.durations]
    if not any(units) and any(each.kind == DURATIONS or each.named_unit() for each in durations):
        return SECOND
    return next((UNITS[unit] for unit in units if unit), None)


def _origin(timed: list[Rows], start: int) -> datetime | None:
    if not (timed and all(map(clocks.has_dates, timed))):
        return None
    origin = datetime(1970, 1, 1) + timedelta(microseconds=start // 1000)
    if clocks.kind_of(timed[0]) != ZONED:
        return origin
    zones: list[tzinfo] = [ZoneInfo(rows.trace.timezone) for rows in timed if rows.trace.timezone]
    zones += [rows.stamps["time"].column.zone or UTC for rows in timed]
    return origin.replace(tzinfo=UTC).astimezone(zones[0])


def _counts(rows: Rows, most: int) -> Ints:
    name = str(rows.trace.counts)
    counts = rows.amounts(name)
    for row in np.flatnonzero(np.isnan(counts))[:1]:
        raise rows.table.error(f"{name} is empty; write 0 if no job came", rows.lines[row])
    bad = (counts > most) | (counts % 1 > 0) | (rows.columns[name].kind == DURATIONS)
    rows.refuse(bad, [name], f"but a count must be a whole number from 0 to {most:,}")
    if rows.trace.size and counts.sum() > limits.INTERVAL_JOBS:
        raise rows.table.error(f"has over the limit of {limits.INTERVAL_JOBS:,} jobs with sizes")
    return counts.astype(np.int64)


def _counted(rows: Rows) -> Recording:
    """A row for each slot."""
    table, counts = rows.table, _counts(rows, limits.BATCH)
    if table.first_gap and len(table.header) == 1:
        cause = "an empty row may or may not be a slot; write 0 if it is, or else remove it"
        raise table.error(cause, table.first_gap)
    if table.first_gap:
        table.notes.append(
            f"{table.name}: empty rows, as on {table.where(table.first_gap)}, are not slots."
        )
    if len(counts) > limits.TRACE_SLOTS:
        cause = f"a trace has at most {limits.TRACE_SLOTS:,} slots; cut the file above this line"
        raise table.error(cause, rows.lines[limits.TRACE_SLOTS])
    busy = np.flatnonzero(counts)
    return Recording(busy.astype(np.float64), counts[busy], len(counts))


def _timed(
    rows: Rows, times: Ints, jobs: Jobs, interval: float, step: int, continuous: bool
) -> Recording:
    """A row for each job, or for each count of jobs. `times` are nanoseconds from the start."""
    sizes, waits, abandoned = jobs
    length: float = int(times.max()) // step + 1
    if interval:
        length = float(f"{int(times.max()) / step + interval:.15g}")
        length = length if continuous else math.ceil(length)
        if length > (most := _most_slots(rows, continuous)):
            raise rows.table.error(f"`interval` takes it past {most:,} slots")
    elif not continuous:
        times, step = times // step, 1
    counts = np.ones(len(times), np.int64)
    if rows.trace.counts:
        counts = _counts(rows, limits.INTERVAL_JOBS if interval else limits.BATCH)
    order = _order(times, counts)
    times, counts, sizes = times[order], counts[order], sizes[order] if len(sizes) else sizes
    if len(waits):
        waits, abandoned = waits[order], abandoned[order]
    if len(times) and not (len(sizes) or len(waits)):
        firsts = np.flatnonzero(np.diff(times, prepend=-1))
        times, counts = times[firsts], np.add.reduceat(counts, firsts)
    stamps = times / step
    return Recording(
        stamps, counts, length, sizes, interval, not continuous, waits=waits, abandoned=abandoned
    )


def _order(times: Ints, counts: Ints) -> Ints | slice:
    """The rows that bring jobs, by time. Ties go in the order of the file."""
    if counts.all() and (times[1:] >= times[:-1]).all():
        return slice(None)  # which spares a copy of every array
    order = times.argsort(kind="stable")
    return order[counts[order] > 0]


def _most_slots(rows: Rows, continuous: bool) -> int:
    """Slots cost time, and a huge span of plain numbers hints at a wrong unit. Dates do neither."""
    return limits.HORIZON if continuous and clocks.has_dates(rows) else limits.TRACE_SLOTS


def _start(timed: dict[str, Rows], arrivals: dict[str, Ints], step: int, continuous: bool) -> int:
    """The earliest arrival, once it is clear that all are on one clock."""
    first, *others = timed.values()
    for other in (other for other in others if clocks.kind_of(other) != clocks.kind_of(first)):
        raise other.table.error(
            f"its stamps are {clocks.kind_of(other)} but those of {first.table.name} are "
            f"{clocks.kind_of(first)}, so how they line up is ambiguous; write them all one way, "
            "or give local times a `timezone`"
        )
    start = min(int(times.min()) for times in arrivals.values())
    span = max(int(times.max()) for times in arrivals.values()) - start
    most = _most_slots(first, continuous)
    too_long = span // step >= most or span > YEARS * YEAR * SECOND
    if span <= YEAR * SECOND and not too_long:
        return start

    def blame(second: int, cause: str) -> InputError:
        queue = next(queue for queue, times in arrivals.items() if second in times // SECOND)
        rows, row = timed[queue], (arrivals[queue] // SECOND == second).argmax()
        return rows.table.blame(rows.lines[row], rows.trace.time_columns, cause)

    every = np.sort(np.concatenate(list(arrivals.values()))) // SECOND
    gaps = np.diff(every)
    widest, usual = int(gaps.argmax()), np.sort(gaps[gaps > 0])[:-1]
    # A gap of a year or more is a mistake, unless the whole log is that sparse.
    if gaps[widest] > max(YEAR, 100 * usual[len(usual) // 2] if len(usual) else 0):
        before, after = widest + 1, len(gaps) - widest
        more = f", with {min(before, after) - 1:,} more beyond it" * (min(before, after) > 1)
        cause = f"which is {gaps[widest] / 31_557_600:,.1f} years from the rest{more}; correct it"
        raise blame(every[widest + (before >= after)], cause)
    if too_long:
        low, middle, high = every[[0, len(gaps) // 2, -1]]
        raise blame(
            low if middle - low > high - middle else high,
            f"which is a mistake, or the log spans over {most:,} slots or "
            f"{YEARS} years; set a longer `slot`, or check `unit`",
        )
    return start
