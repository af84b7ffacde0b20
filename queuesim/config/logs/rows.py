"""One pass over a log, for all the queues that name it: the rows that each picks, as numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from queuesim.config.logs import cells
from queuesim.config.logs.columns import AmountColumn, Column, StampColumn
from queuesim.config.logs.stamps import Stamps, stamps_of
from queuesim.config.logs.tables import Table, open_table
from queuesim.errors import InputError, suggest
from queuesim.model.arrivals.trace import Trace
from queuesim.model.types import Bools, Floats, Ints

LABELS = 10_000  # different cells of a column that are kept, to suggest one


@dataclass(eq=False)
class Rows:
    """The rows that one queue picks. `columns` hold those of the whole table."""

    table: Table
    trace: Trace
    picked: Bools | slice  # among the table's rows
    lines: Ints
    abandoned: Bools
    columns: dict[str, AmountColumn] = field(default_factory=dict)  # by name
    stamps: dict[str, Stamps] = field(default_factory=dict)  # by key: time, start and end

    def amounts(self, name: str) -> Floats:
        return self.columns[name].amounts[self.picked]

    def refuse(self, bad: Bools, columns: Sequence[str], cause: str) -> None:
        """Quote the first bad row, if there is one."""
        if bad.any():
            raise self.table.blame(self.lines[bad.argmax()], columns, cause)

    def unused(self) -> Iterator[tuple[str, list[str]]]:
        """Each column that no key names, and its cells in the first of these rows."""
        sample = self.table.unused
        mine = sample[sample.index.isin(self.lines[: len(sample)])]
        return ((str(name), mine[name].tolist()) for name in mine if len(mine))


class _Labels:
    """Finds the rows whose cells equal the values of a `where` or an `abandoned`."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table = table
        self.seen: dict[str, dict[str, None]] = {name: {} for name in names}
        self.matched: set[tuple[str, object]] = set()
        self.cells: dict[str, tuple[Ints, Any]] = {}

    def load(self, chunk: pd.DataFrame) -> None:
        self.rows = len(chunk)
        for name, seen in self.seen.items():
            self.cells[name] = pd.factorize(np.array(cells.text(chunk[name]), object))
            if len(seen) < LABELS:
                seen |= dict.fromkeys(self.cells[name][1])

    def match(self, conditions: Mapping[str, Any], any_case: bool = False) -> Bools:
        found = np.ones(self.rows, np.bool_)
        for name, values in conditions.items():
            codes, labels = self.cells[name]
            equal = np.zeros(len(labels), np.bool_)
            for value in _each(values):
                texts = {text.casefold() if any_case else text for text in _texts(value)}
                same = [(label.casefold() if any_case else label) in texts for label in labels]
                self.matched |= {(name, value)} if any(same) else set()
                equal |= same
            found &= equal[codes]
        return found

    def count(self, names: Sequence[str], rows: Bools) -> Counter[str]:
        labels = (self.cells[name][1][self.cells[name][0][rows]] for name in names)
        return Counter(map("/".join, zip(*labels, strict=True)))

    def check(self, conditions: Mapping[str, Any], otherwise: str = "") -> None:
        """A value that no row has is most likely mistyped."""
        for name, values in conditions.items():
            for value in (value for value in _each(values) if (name, value) not in self.matched):
                hint = suggest(str(value), (cell[:60] or '""' for cell in self.seen[name]))
                raise self.table.error(f"no row has {name} = {value!r}{otherwise}; {hint}")


def _each(values: object) -> tuple[object, ...]:
    return values if isinstance(values, tuple) else (values,)


def _texts(value: object) -> set[str]:
    """The cells that equal a value."""
    if isinstance(value, bool):
        return {str(value), str(value).lower(), str(value).upper(), str(int(value))}
    return {str(value).strip()} | ({f"{value}.0"} if isinstance(value, int) else set())


def classes_in(trace: Trace, folder: Path, column: str, most: int) -> list[str]:
    """The values of a column in the rows that a trace picks, the commonest first."""
    table = open_table(trace, folder, [*trace.columns, column])
    labels, counts = _Labels(table, [column, *trace.where]), Counter[str]()
    for chunk in table.chunks():
        labels.load(chunk)
        counts += labels.count([column], labels.match(trace.where))
        if len(counts) > most:
            raise InputError(
                f"{table.name}: {column} has over {most} different values, and each would be a "
                "queue; name a column with fewer, or leave out --class"
            )
    labels.check(trace.where)
    return [value for value, _ in counts.most_common()]


def read_rows(traces: dict[str, Trace], folder: Path) -> dict[str, Rows]:
    names = [name for trace in traces.values() for name in trace.columns]
    table = open_table(next(iter(traces.values())), folder, names)
    classes = list(dict.fromkeys(name for trace in traces.values() for name in trace.where))
    labels = _Labels(table, classes + [n for t in traces.values() for n in t.abandoned or ()])
    shared: dict[object, Column] = {}
    columns = {queue: _columns(table, trace, shared) for queue, trace in traces.items()}
    line_parts, left_out = [], Counter[str]()
    parts: dict[str, list[Any]] = {queue: [] for queue in traces}  # of [picked, abandoned]
    for chunk in table.chunks():
        line_parts.append(chunk.index.to_numpy())
        labels.load(chunk)
        needed = {column: np.zeros(len(chunk), np.bool_) for column in shared.values()}
        for queue, trace in traces.items():
            picked, abandoned = labels.match(trace.where), _abandoned(trace, chunk, labels)
            parts[queue].append([picked, abandoned])
            # A row that abandoned may well have no size, and so may one that no queue picks.
            served = picked & ~abandoned
            needs = {"time": np.ones_like(picked), "size": served, "start": served}
            for (key, _), column in columns[queue].items():
                needed[column] |= needs.get(key, picked)
        left_out += labels.count(classes, ~np.any([each[-1][0] for each in parts.values()], axis=0))
        for column in needed:
            column.add(chunk, needed[column])
    lines = np.concatenate(line_parts)
    line_parts.clear()

    found, stamps = {}, dict[Column, Stamps]()
    for queue, trace in traces.items():
        picked, abandoned = np.concatenate(parts.pop(queue), axis=1)
        labels.check(trace.where)
        labels.check(trace.abandoned or {}, " (if none gave up, set `abandoned = false`)")
        if not picked.any():
            raise table.error(f"no row has all of {trace.where}; leave a condition out of `where`")
        mine = slice(None) if picked.all() else picked
        rows = found[queue] = Rows(table, trace, mine, lines[mine], abandoned[mine])
        for (key, name), column in columns[queue].items():
            if isinstance(column, AmountColumn):
                rows.columns[name] = column
            elif isinstance(column, StampColumn):
                if column not in stamps:
                    stamps[column] = stamps_of(column, lines, rows.stamps.get("time"))
                rows.stamps[key] = stamps[column]
    if left_out:
        listed = ", ".join(f"{label[:40]!r} ({n:,})" for label, n in left_out.most_common(10))
        table.notes.append(
            f"{table.name}: no queue picks {left_out.total():,} of the {len(lines):,} rows, "
            f"with {'/'.join(classes)} {listed}{' and others' if len(left_out) > 10 else ''}."
        )
    return found


def _abandoned(trace: Trace, chunk: pd.DataFrame, labels: _Labels) -> Bools:
    if trace.abandoned:
        return labels.match(trace.abandoned, any_case=True)
    if trace.start and trace.abandoned is None:
        return cells.empty(cells.text(chunk[trace.start]))
    return np.zeros(len(chunk), np.bool_)


def _columns(
    table: Table, trace: Trace, shared: dict[object, Column]
) -> dict[tuple[str, str], Column]:
    """A trace's columns, by key and name. Queues that read one in the same way share it."""
    named = [("time", trace.time_columns)] if trace.time else []
    named += [("size", (name,)) for name in trace.factors]
    for key in "start", "end", "wait", "counts":
        named += [(key, (name,))] if (name := getattr(trace, key)) else []
    how = trace.time, trace.format, trace.unit, trace.dates, trace.decimal, trace.duration_format
    columns = {}
    for key, names in named:
        make = StampColumn if key in ("time", "start", "end") else AmountColumn
        columns[key, names[0]] = shared.setdefault((key, names, how), make(table, names, trace))
    return columns
