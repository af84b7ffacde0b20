"""One pass over a log, for all the queues that name it: the rows that each picks, as numbers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from queuesim.config.logs.columns import Column, SizeColumn, StampColumn
from queuesim.config.logs.csv_table import CsvTable
from queuesim.config.logs.frame_table import FrameTable
from queuesim.config.logs.stamps import NUMBERS, joined
from queuesim.config.logs.table import Table
from queuesim.errors import suggest
from queuesim.model.arrivals.recording import Trace
from queuesim.model.types import Bools, Floats, Ints
from queuesim.model.units import SECOND, UNITS


@dataclass(frozen=True)
class Rows:
    """The rows that one queue picks."""

    table: Table
    lines: Ints
    kind: str  # of the stamps
    stamps: Ints | None  # two rows: whole seconds, and nanoseconds
    counts: Ints | None  # likewise
    sizes: Floats | None


def open_table(trace: Trace, folder: Path, columns: Sequence[str]) -> Table:
    if trace.file is None:
        assert trace.data is not None
        return FrameTable(trace.data.rows, columns, trace.decimal == "comma")
    return CsvTable(folder, trace.file, columns)


class Classes:
    """A row's class is its cells in the `where` columns."""

    def __init__(self, traces: dict[str, Trace]) -> None:
        self.traces = traces
        self.labels = list(dict.fromkeys(name for t in traces.values() for name in t.where))
        self.codes: dict[tuple[str, ...], int] = {}
        self.picks = {queue: np.zeros(0, np.bool_) for queue in traces}  # of each class

    def of(self, cells: dict[str, list[str]], rows: int) -> Ints:
        known, each = len(self.codes), zip(*(cells[label] for label in self.labels), strict=True)
        codes = [self.codes.setdefault(c, len(self.codes)) for c in each]
        if not self.labels:
            self.codes[()] = 0
        new = list(self.codes)[known:]
        for queue, trace in self.traces.items():
            wanted = [(self.labels.index(name), _texts(v)) for name, v in trace.where.items()]
            picks = [all(c[i] in texts for i, texts in wanted) for c in new]
            self.picks[queue] = np.append(self.picks[queue], np.array(picks, np.bool_))
        return np.array(codes, np.int32) if self.labels else np.zeros(rows, np.int32)

    def check(self, table: Table, classes: Ints) -> None:
        """Refuse a `where` that matches nothing, and note the rows that are left out."""
        for queue, trace in self.traces.items():
            for name, values in trace.where.items():
                cells = dict.fromkeys(c[self.labels.index(name)] for c in self.codes)
                for value in values if isinstance(values, tuple) else [values]:
                    if _texts(value).isdisjoint(cells):
                        hint = suggest(str(value), (c[:60] or '""' for c in list(cells)[:10_000]))
                        raise table.error(f"no row has {name} = {value!r}; {hint}")
            if not self.picks[queue].any():
                cause = f"no row has all of {trace.where}; leave a condition out of `where`"
                raise table.error(cause)
        used = np.any(list(self.picks.values()), axis=0)
        if not used.all():
            rows = np.bincount(classes)
            left = Counter(
                {"/".join(c): int(rows[i]) for c, i in self.codes.items() if not used[i]}
            )
            listed = ", ".join(f"{label[:40]!r} ({n:,})" for label, n in left.most_common(10))
            table.notes.append(
                f"{table.name}: no queue picks {rows[~used].sum():,} of the {len(classes):,} rows, "
                f"with {'/'.join(self.labels)} {listed}{' and others' if len(left) > 10 else ''}."
            )


def _texts(value: object) -> set[str]:
    """The cells that equal a value of `where`."""
    if isinstance(value, tuple):
        return set().union(*map(_texts, value))
    if isinstance(value, bool):
        return {str(value), str(value).lower(), str(value).upper(), str(int(value))}
    return {str(value).strip()} | ({f"{value}.0"} if isinstance(value, int) else set())


# What a column is read as, the columns of the file that make it, and the keys that say how.
_Use = tuple[str, tuple[str, ...], tuple[object, ...]]


def read_rows(traces: dict[str, Trace], folder: Path, with_units: bool) -> dict[str, Rows]:
    """Without units, a numeric stamp is left as it is written."""
    classes = Classes(traces)
    named = [n for t in traces.values() for n in (*t.time_columns, t.counts, *t.factors) if n]
    table = open_table(next(iter(traces.values())), folder, named + classes.labels)
    makers: dict[_Use, Callable[[str], Column]] = {}
    uses: dict[str, list[_Use]] = {queue: [] for queue in traces}
    for queue, trace in traces.items():
        for use, maker in _uses(table, trace, with_units).items():
            makers[use] = maker
            uses[queue].append(use)
    columns: dict[_Use, Column] = {}
    line_parts, class_parts = [], []
    for lines, cells in table.chunks():
        line_parts.append(lines)
        class_parts.append(classes.of(cells, len(lines)))
        for use, maker in makers.items():
            role, names, how = use
            text = joined([cells[name] for name in names], as_written=bool(how[0]))
            # A row that no queue picks may well have no size.
            picked: Bools = np.any([classes.picks[q] for q in uses if use in uses[q]], axis=0)
            if role != "time" and not picked.all():
                text = np.where(picked[class_parts[-1]], np.array(text, object), "0").tolist()
            if use not in columns:
                columns[use] = maker(text[0])
            columns[use].add(lines, text)
    lines, codes = np.concatenate(line_parts), np.concatenate(class_parts)
    kinds = {use: column.kind for use, column in columns.items()}
    values = {use: columns.pop(use).values() for use in list(columns)}
    classes.check(table, codes)

    rows = {}
    for queue, trace in traces.items():
        mine = classes.picks[queue][codes] if trace.where else slice(None)
        found = {(use[0], use[1][0]): values[use][:, mine] for use in uses[queue]}
        kind = {use[0]: kinds[use] for use in uses[queue]}
        if kind.get("counts", NUMBERS) != NUMBERS:
            raise table.error("these are dates, not counts; name the column as `time`", lines[0])
        _check_ignored(table, trace, kind.get("time", NUMBERS))
        sizes = [factor * found["size", name][0] for name, factor in trace.factors.items()]
        rows[queue] = Rows(
            table,
            lines[mine],
            kind.get("time", NUMBERS),
            found["time", trace.time_columns[0]] if trace.time else None,
            found["counts", trace.counts] if trace.counts else None,
            np.sum(sizes, axis=0) if sizes else None,
        )
    return rows


def _uses(table: Table, trace: Trace, with_units: bool) -> dict[_Use, Callable[[str], Column]]:
    uses: dict[_Use, Callable[[str], Column]] = {}
    if names := trace.time_columns:
        unit = UNITS[trace.unit] if with_units else SECOND
        uses["time", names, (trace.format, unit, trace.dates, trace.decimal)] = partial(
            StampColumn,
            table,
            " with ".join(names),
            unit=unit,
            dates=trace.dates,
            decimal=trace.decimal,
            pattern=trace.format,
            dated=len(names) > 1,
        )
    if trace.counts:
        counts = partial(StampColumn, table, trace.counts, decimal=trace.decimal, noun="count")
        uses["counts", (trace.counts,), (trace.decimal,)] = counts
    for name in trace.factors:
        sizes = partial(SizeColumn, table, name, decimal=trace.decimal)
        uses["size", (name,), (trace.decimal,)] = sizes
    return uses


def _check_ignored(table: Table, trace: Trace, kind: str) -> None:
    """Keys that this log gives nothing to do. Format 1 accepts them beside one plain column."""
    stamps = "numbers" if kind == NUMBERS else "date-times"
    cause = f"the stamps are {stamps}" if trace.time else "no `time` column is named"
    ignored = {
        "dates": trace.dates and kind == NUMBERS,
        "unit": trace.unit != "s" and not (trace.time and kind == NUMBERS),
        "decimal": trace.decimal and kind != NUMBERS and not (trace.counts or trace.size),
    }
    plain = len(trace.time_columns) + bool(trace.counts) == 1 and not (trace.size or trace.format)
    for key in (key for key, unused in ignored.items() if unused):
        if not (plain and trace.file):
            raise table.error(f"`{key}` has no effect, as {cause}; remove it")
        table.notes.append(f"{table.name}: `{key}` has no effect, as {cause}.")
