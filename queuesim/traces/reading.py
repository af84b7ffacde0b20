"""From CSV logs to recordings that share one clock."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from queuesim import limits
from queuesim.errors import InputError, suggest
from queuesim.model.arrivals.recording import Recording, Trace
from queuesim.model.types import Bools, Floats, Ints
from queuesim.model.units import SECOND, UNITS, YEAR, slot_nanoseconds
from queuesim.traces.csv_table import Table

LONGEST = 250 * YEAR  # so that a span in nanoseconds fits in 64 bits


@dataclass(frozen=True)
class _Rows:
    """The rows that one queue picks. For counts, `whole` holds them."""

    table: Table
    kind: str
    lines: Ints
    whole: Ints  # seconds
    rest: Ints  # nanoseconds


def read_traces(
    traces: dict[str, Trace], folder: Path, slot: str | float | None, continuous: bool
) -> tuple[dict[str, Recording], list[str]]:
    """Each queue's recording, all of one length, and notes for the user."""
    files: dict[str, dict[str, Trace]] = defaultdict(dict)
    for queue, trace in traces.items():
        if not trace.file.isprintable():
            raise InputError(f"{trace.file!r}: not a file name; separate folders with /")
        if trace.counts and continuous:
            raise InputError(f"{trace.file}: counts need slotted time; name a `time` column")
        files[os.path.realpath(folder / trace.file)][queue] = trace
    notes: list[str] = []
    rows: dict[str, _Rows] = {}
    for sharing in files.values():
        rows |= _read_file(sharing, folder, slot is not None, notes)

    timed = {queue: rows[queue] for queue, trace in traces.items() if trace.time}
    if slot is None and len({traces[queue].unit for queue in timed}) > 1:
        raise next(iter(timed.values())).table.error("the traces differ in `unit`; set `slot`")
    batches = _timed(timed, slot, continuous) if timed else {}
    ends = {queue: int(stamps[-1]) + 1 for queue, (stamps, _) in batches.items()}
    for queue in (queue for queue in traces if queue not in timed):
        batches[queue], ends[queue] = _counted(rows[queue], notes), len(rows[queue].lines)
    length = max(ends.values(), default=0)
    notes += [
        f"{trace.file}: the counts for {queue} end after {ends[queue]:,} of {length:,} slots, "
        "and it has no arrivals in the rest."
        for queue, trace in traces.items()
        if trace.counts and ends[queue] < length
    ]
    recordings = {q: Recording(*batches[q], length, slotted=not continuous) for q in traces}
    return recordings, list(dict.fromkeys(notes))


def _read_file(
    traces: dict[str, Trace], folder: Path, with_units: bool, notes: list[str]
) -> dict[str, _Rows]:
    from queuesim.traces.stamps import Column  # so that checking `slot` needs no pandas

    keys = {
        queue: (t.time, UNITS[t.unit] if with_units else SECOND, t.dates, t.decimal)
        if t.time
        else (str(t.counts), SECOND, None, t.decimal)
        for queue, t in traces.items()
    }
    labels = list(dict.fromkeys(column for trace in traces.values() for column in trace.where))
    name = next(iter(traces.values())).file
    table = Table(folder, name, [key[0] for key in keys.values()] + labels)
    columns: dict[object, Column] = {}
    codes: dict[tuple[str, ...], int] = {}  # a row's class is its cells in the `where` columns
    line_parts, class_parts = [], []
    for lines, cells in table.chunks():
        for key in dict.fromkeys(keys.values()):
            if key not in columns:
                columns[key] = Column(table, key[0], cells[key[0]][0], *key[1:])
            columns[key].add(lines, cells[key[0]])
        each = zip(*(cells[label] for label in labels), strict=True)
        class_parts.append(np.array([codes.setdefault(c, len(codes)) for c in each], np.int32))
        line_parts.append(lines)
    lines, classes = np.concatenate(line_parts), np.concatenate(class_parts)
    values = {key: (columns[key].kind, columns.pop(key).values()) for key in list(columns)}
    notes += table.notes

    rows, used = {}, np.zeros(len(codes), bool)
    for queue, trace in traces.items():
        wanted = _wanted(table, trace, labels, list(codes))
        picked, used = wanted[classes] if trace.where else slice(None), used | wanted
        kind, (whole, rest) = values[keys[queue]]
        rows[queue] = _Rows(table, kind, lines[picked], whole[picked], rest[picked])
        if trace.time and with_units and trace.unit == "s" and (doubt := _not_seconds(whole)):
            notes.append(f"{name}: {trace.time} is read in seconds. If {doubt}.")
    if not used.all():
        sizes = np.bincount(classes)
        left = Counter({"/".join(c): int(sizes[i]) for c, i in codes.items() if not used[i]})
        listed = ", ".join(f"{label[:40]!r} ({n:,})" for label, n in left.most_common(10))
        notes.append(
            f"{name}: no queue picks {sizes[~used].sum():,} of the {len(lines):,} rows, with "
            f"{'/'.join(labels)} {listed}{' and others' if len(left) > 10 else ''}."
        )
    return rows


def _not_seconds(whole: Ints) -> str | None:
    if whole.min() > 10**12:
        return "it counts a smaller unit since 1970, set `unit`"
    if whole.min() > 40_000 and whole.max() < 55_000:  # 2009 to 2050
        return "it holds a spreadsheet's day numbers, format them as dates and save again"
    return None


def _wanted(table: Table, trace: Trace, labels: list[str], classes: list[tuple[str, ...]]) -> Bools:
    """Which of a file's classes a trace picks."""
    wanted = np.ones(len(classes), bool)
    for column, value in trace.where.items():
        text, cells = str(value).strip(), [each[labels.index(column)] for each in classes]
        if text not in cells:
            hint = suggest(text, (cell[:60] or '""' for cell in cells[:10_000]))
            raise table.error(f"no row has {column} = {value!r}; {hint}")
        wanted &= [cell == text for cell in cells]
    if trace.where and not wanted.any():
        raise table.error(f"no row has all of {trace.where}; leave a condition out of `where`")
    return wanted


def _counted(rows: _Rows, notes: list[str]) -> tuple[Floats, Ints]:
    table, counts = rows.table, rows.whole
    if rows.kind != "numbers":
        raise table.error("these are dates, not counts; name the column as `time`", rows.lines[0])
    for row in np.flatnonzero((counts < 0) | (counts > limits.BATCH) | (rows.rest > 0))[:1]:
        value = counts[row] + rows.rest[row] / SECOND
        cause = f"the count {value:.15g} must be a whole number from 0 to {limits.BATCH:,}"
        raise table.error(cause, rows.lines[row])
    if table.first_gap and table.width == 1:
        cause = "an empty row may or may not be a slot; write 0 or delete the row"
        raise table.error(cause, table.first_gap)
    if table.first_gap:
        notes.append(f"{table.name}: empty rows, as on line {table.first_gap}, are not slots.")
    if len(counts) > limits.TRACE_SLOTS:
        cause = f"a trace has at most {limits.TRACE_SLOTS:,} slots; cut the file above this line"
        raise table.error(cause, rows.lines[limits.TRACE_SLOTS])
    busy = np.flatnonzero(counts)
    return busy.astype(np.float64), counts[busy]


def _timed(
    timed: dict[str, _Rows], slot: str | float | None, continuous: bool
) -> dict[str, tuple[Floats, Ints]]:
    first, *others = every = list(timed.values())
    for other in others:
        if other.kind != first.kind:
            raise other.table.error(
                f"its stamps are {other.kind} but those of {first.table.name} are {first.kind}, "
                "so how they line up is ambiguous; write them all one way"
            )
    if slot is None and first.kind != "numbers" and not continuous:
        raise first.table.error('date-times need the length of a slot; set, say, slot = "100ms"')
    step = SECOND if slot is None else slot_nanoseconds(slot)
    start = min(int(rows.whole.min()) for rows in every)
    seconds = max(int(rows.whole.max()) for rows in every) - start
    if seconds > YEAR:
        _refuse_strays(every)
    if seconds > LONGEST:
        raise _too_long(every, "250 years; check `unit`")
    times = {queue: (rows.whole - start) * SECOND + rows.rest for queue, rows in timed.items()}
    earliest = min(int(each.min()) for each in times.values())
    if (max(int(each.max()) for each in times.values()) - earliest) // step >= limits.TRACE_SLOTS:
        raise _too_long(every, f"{limits.TRACE_SLOTS:,} slots; set a longer `slot` or check `unit`")
    batches = {}
    for queue, each in times.items():
        each -= earliest
        stamps, sizes = np.unique(each if continuous else each // step, return_counts=True)
        batches[queue] = stamps / (step if continuous else 1), sizes.astype(np.int64)
    return batches


def _refuse_strays(every: list[_Rows]) -> None:
    """A gap of a year or more is a mistake, unless the whole trace is that sparse."""
    seconds, sizes = np.unique(np.concatenate([rows.whole for rows in every]), return_counts=True)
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


def _too_long(every: list[_Rows], limit: str) -> InputError:
    seconds = np.sort(np.concatenate([rows.whole for rows in every]))
    low, middle, high = seconds[[0, (len(seconds) - 1) // 2, -1]]
    furthest = low if middle - low > high - middle else high
    return _blame(every, furthest, f"is a mistake, or the trace spans over {limit}")


def _blame(every: list[_Rows], second: int, cause: str) -> InputError:
    rows = next(rows for rows in every if second in rows.whole)
    value = f"{second} s" if rows.kind == "numbers" else np.datetime64(int(second), "s")
    return rows.table.error(f"the time {value} {cause}", rows.lines[rows.whole == second][0])
