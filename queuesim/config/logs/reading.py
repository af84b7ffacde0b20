"""From logs to recordings that share one clock."""

import math
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from queuesim import limits
from queuesim.config.logs import doubts
from queuesim.config.logs.rows import Rows, read_rows
from queuesim.config.logs.stamps import NUMBERS
from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Recording, Trace
from queuesim.model.types import Floats, Ints
from queuesim.model.units import SECOND, UNITS, YEAR, slot_nanoseconds

LONGEST = 250 * YEAR  # so that a span in nanoseconds fits in 64 bits


class Reading(NamedTuple):
    recordings: dict[str, Recording]  # by queue, all of one length
    notes: list[str]
    unit: float | None  # the seconds in a unit of their time, if that is known


def read_traces(
    traces: dict[str, Trace], folder: Path, slot: str | float | None, continuous: bool
) -> Reading:
    step = None if slot is None else slot_nanoseconds(slot)
    rows: dict[str, Rows] = {}
    for sharing in _by_log(traces, folder, continuous):
        rows |= read_rows(sharing, folder, step is not None)
    notes = [note for each in rows.values() for note in each.table.notes]

    timed = {queue: rows[queue] for queue, trace in traces.items() if trace.time}
    units = {traces[queue].unit for queue, each in timed.items() if each.kind == NUMBERS}
    if slot is None and len(units) > 1:
        raise next(iter(timed.values())).table.error("the traces differ in `unit`; set `slot`")
    for queue, each in timed.items():
        notes += doubts.about_stamps(traces[queue], each, step, continuous)
    times = _on_one_clock(timed, step, continuous) if timed else {}
    found = {}
    for queue, trace in traces.items():
        if trace.time:
            found[queue] = _timed(trace, rows[queue], times.pop(queue), step or SECOND, continuous)
            notes += _overlaps(rows[queue], found[queue])
        else:
            found[queue] = _counted(trace, rows[queue], notes)
            notes += doubts.about_skipped_rows(trace, rows[queue], folder)
    length = max((recording.length for recording in found.values()), default=0)
    notes += [
        f"{rows[queue].table.name}: the counts for {queue} end after {found[queue].length:,} of "
        f"{length:,} slots, and it has no arrivals in the rest."
        for queue in traces
        if queue not in timed and found[queue].length < length
    ]
    notes += _overhang(list(found.values()), length) if continuous else []
    if step is None and any(each.kind != NUMBERS for each in timed.values()):
        step = SECOND
    elif step is None and units - {"s"}:
        step = UNITS[units.pop()]
    recordings = {queue: replace(recording, length=length) for queue, recording in found.items()}
    return Reading(recordings, list(dict.fromkeys(notes)), step and step / SECOND)


def _by_log(traces: dict[str, Trace], folder: Path, continuous: bool) -> list[dict[str, Trace]]:
    logs: dict[str, dict[str, Trace]] = defaultdict(dict)
    for queue, trace in traces.items():
        if trace.file and not trace.file.isprintable():
            raise InputError(f"{trace.file!r}: not a file name; separate folders with /")
        if continuous and not trace.time:
            name = trace.file or "data"
            raise InputError(f"{name}: counts alone need slotted time; name a `time` column too")
        log = os.path.realpath(folder / trace.file) if trace.file else repr(trace.data)
        logs[log][queue] = trace
    return list(logs.values())


def _counts(trace: Trace, rows: Rows) -> Ints:
    assert rows.counts is not None
    (counts, rest), most = rows.counts, limits.INTERVAL_JOBS if trace.interval else limits.BATCH
    for row in np.flatnonzero((counts < 0) | (counts > most) | (rest > 0))[:1]:
        value = counts[row] + rest[row] / SECOND
        cause = f"the count {value:.15g} must be a whole number from 0 to {most:,}"
        raise rows.table.error(cause, rows.lines[row])
    if rows.sizes is not None and counts.sum() > limits.INTERVAL_JOBS:
        raise rows.table.error(f"has over the limit of {limits.INTERVAL_JOBS:,} jobs with sizes")
    return np.asarray(counts)


def _counted(trace: Trace, rows: Rows, notes: list[str]) -> Recording:
    table, counts = rows.table, _counts(trace, rows)
    if table.first_gap and table.width == 1:
        cause = "an empty row may or may not be a slot; write 0 or delete the row"
        raise table.error(cause, table.first_gap)
    if table.first_gap:
        notes.append(f"{table.name}: empty rows, as on line {table.first_gap}, are not slots.")
    if len(counts) > limits.TRACE_SLOTS:
        cause = f"a trace has at most {limits.TRACE_SLOTS:,} slots; cut the file above this line"
        raise table.error(cause, rows.lines[limits.TRACE_SLOTS])
    busy = np.flatnonzero(counts)
    return Recording(busy.astype(np.float64), counts[busy], len(counts))


def _timed(trace: Trace, rows: Rows, times: Ints, step: int, continuous: bool) -> Recording:
    """`times` are nanoseconds from the start."""
    length: float = int(times.max()) // step + 1
    if trace.interval:
        length = float(f"{int(times.max()) / step + trace.interval:.15g}")
        length = length if continuous else math.ceil(length)
        if length > limits.TRACE_SLOTS:
            raise rows.table.error(f"`interval` takes it past {limits.TRACE_SLOTS:,} slots")
    elif not continuous:
        times, step = times // step, 1
    counts, sizes = np.ones(len(times), np.int64), rows.sizes
    order = times.argsort(kind="stable")  # rows of one instant stay as they are listed
    if trace.counts:
        counts = _counts(trace, rows)
        order = order[counts[order] > 0]
    times, counts = times[order], counts[order]
    if sizes is not None:
        sizes = _checked(rows, sizes)[order]
    elif len(times):
        firsts = np.flatnonzero(np.diff(times, prepend=-1))
        times, counts = times[firsts], np.add.reduceat(counts, firsts)
    sizes = np.zeros(0) if sizes is None else sizes
    return Recording(times / step, counts, length, sizes, trace.interval or 0, not continuous)


def _checked(rows: Rows, sizes: Floats) -> Floats:
    for row in np.flatnonzero(sizes > 1e15)[:1]:
        raise rows.table.error(f"the size {sizes[row]:g} is too large", rows.lines[row])
    return sizes


def _overlaps(rows: Rows, recording: Recording) -> list[str]:
    steps = np.diff(recording.stamps) if recording.interval else np.zeros(0)
    if not ((steps > 0) & (steps < 0.9 * recording.interval)).any():
        return []
    return [f"{rows.table.name}: some rows are closer than `interval`, so their jobs overlap."]


def _overhang(recordings: list[Recording], length: float) -> list[str]:
    """A trace lasts a whole number of units, which matters if it is only a few."""
    last = max(each.stamps.max(initial=0) + each.interval for each in recordings)
    if not last % 1 or last > 0.95 * length:
        return []
    return [
        f"The log ends at time {last:.3g} but is taken to last until {length:g}, which lowers its "
        "load. Set a shorter `slot`."
    ]


class _Seconds(NamedTuple):
    rows: Rows
    whole: Ints
    rest: Ints  # nanoseconds


def _on_one_clock(timed: dict[str, Rows], step: int | None, continuous: bool) -> dict[str, Ints]:
    """Each row's nanoseconds since the earliest of all."""
    first, *others = timed.values()
    for other in others:
        if other.kind != first.kind:
            raise other.table.error(
                f"its stamps are {other.kind} but those of {first.table.name} are {first.kind}, "
                "so how they line up is ambiguous; write them all one way"
            )
    if step is None and first.kind != NUMBERS and not continuous:
        raise first.table.error('date-times need the length of a slot; set, say, slot = "100ms"')
    every = [_Seconds(rows, *rows.stamps) for rows in timed.values() if rows.stamps is not None]
    start = min(int(each.whole.min()) for each in every)
    seconds = max(int(each.whole.max()) for each in every) - start
    if seconds > YEAR:
        _refuse_strays(every)
    if seconds > LONGEST:
        raise _too_long(every, "250 years; check `unit`")
    times = [(each.whole - start) * SECOND + each.rest for each in every]
    earliest = min(int(each.min()) for each in times)
    latest = max(int(each.max()) for each in times)
    if (latest - earliest) // (step or SECOND) >= limits.TRACE_SLOTS:
        raise _too_long(every, f"{limits.TRACE_SLOTS:,} slots; set a longer `slot` or check `unit`")
    return {queue: each - earliest for queue, each in zip(timed, times, strict=True)}


def _refuse_strays(every: list[_Seconds]) -> None:
    """A gap of a year or more is a mistake, unless the whole trace is that sparse."""
    seconds, sizes = np.unique(np.concatenate([each.whole for each in every]), return_counts=True)
    gaps = np.diff(seconds)
    widest = int(gaps.argmax())
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else 0
    if gaps[widest] > max(YEAR, 100 * int(usual)):
        before, after = int(sizes[: widest + 1].sum()), int(sizes[widest + 1 :].sum())
        stray = seconds[widest] if before < after else seconds[widest + 1]
        cause = f"is {gaps[widest] / 31_557_600:,.1f} years from the rest"
        if min(before, after) > 1:
            cause += f", with {min(before, after) - 1:,} more beyond it"
        raise _blame(every, stray, f"{cause}; correct it or delete the row")


def _too_long(every: list[_Seconds], limit: str) -> InputError:
    seconds = np.sort(np.concatenate([each.whole for each in every]))
    low, middle, high = seconds[[0, (len(seconds) - 1) // 2, -1]]
    furthest = low if middle - low > high - middle else high
    return _blame(every, furthest, f"is a mistake, or the trace spans over {limit}")


def _blame(every: list[_Seconds], second: int, cause: str) -> InputError:
    rows, whole, _ = next(each for each in every if second in each.whole)
    value = f"{second} s" if rows.kind == NUMBERS else np.datetime64(int(second), "s")
    return rows.table.error(f"the time {value} {cause}", rows.lines[whole == second][0])
