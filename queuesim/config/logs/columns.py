"""A column of a log, read a chunk at a time in each of the ways that it may have been written."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuesim.config.logs import cells
from queuesim.config.logs.cells import CLOCK, DURATIONS, LOCAL, NUMBERS, ZONED, Unreadable
from queuesim.config.logs.tables import Table
from queuesim.model.arrivals.trace import Trace
from queuesim.model.types import Bools, Floats, Ints

READINGS = {"decimal": ("point", "comma"), "dates": ("day_first", "month_first")}
_CLOCK_FORMAT = re.compile(r"%[HI]([:.]?%[MSf])+( ?%p)?")


class Column:
    """1,234 and 01/02/2024 have two readings. Both are kept until a cell rules one out."""

    def __init__(self, table: Table, names: Sequence[str], trace: Trace) -> None:
        self.table, self.names, self.trace = table, names, trace
        self.kind = ""  # of its cells, as the first of them shows
        self.first = ""
        self._parts: dict[str, list[NDArray[Any]]] = {}  # by reading; each is [part, cell]
        self._filled: list[Bools] = []
        self._settled_by = "the scenario sets"
        self._doubt: tuple[int, str] | None = None

    def add(self, chunk: pd.DataFrame, needed: Bools) -> None:
        """Read the cells that are needed, and not empty."""
        column = chunk[self.names[0]]
        if len(self.names) == 1 and (kind := self._kind_of_type(column)):
            filled = needed & column.notna().to_numpy()
            if filled.any():
                self._add_typed(column if filled.all() else column[filled], kind)
        else:
            text = self._text(chunk)
            filled = needed & ~cells.empty(text)
            if filled.any():
                text = text if filled.all() else np.array(text, object)[filled].tolist()
                self._add_text(chunk.index.to_numpy()[filled], text)
        self._filled.append(filled)

    @cached_property
    def filled(self) -> Bools:
        """Which of the table's rows have a value."""
        return np.concatenate(self._filled)

    def values(self) -> NDArray[Any]:
        """Those of the filled rows. They are handed over, so as not to be held twice."""
        if len(self._parts) == 2 and self._doubt:
            line, cell = self._doubt
            if not (self.table.points and self._key == "decimal" and "," not in cell):
                fixes = " or ".join(f'`{self._key} = "{reading}"`' for reading in self._parts)
                raise self.table.error(f"{cell!r} is ambiguous; set {fixes}", line)
        parts, self._parts = next(iter(self._parts.values())), {}
        return np.concatenate(parts, axis=1)

    def named_unit(self) -> str | None:
        """The unit that its name ends in, as the header or the scenario spells it."""
        header = self.table.header[self.table.place(self.names[0])]
        return cells.unit_in(header) or cells.unit_in(self.names[0])

    @property
    def _key(self) -> str:
        return "decimal" if self.kind in (NUMBERS, DURATIONS) else "dates"

    def _begin(self, kind: str, first: str) -> None:
        self.kind, self.first = kind, first
        given = getattr(self.trace, self._key)
        self._parts = {reading: [] for reading in ([given] if given else READINGS[self._key])}

    def _add_typed(self, column: Any, kind: str) -> None:
        if not self.kind:
            self._begin(kind, str(column.iloc[0]))
        if kind != self.kind:
            raise self.table.blame(column.index[0], self.names, self._mixed(kind))
        try:
            values = self._convert(column)
        except Unreadable as failure:
            row = failure.args[0]
            fault = self._fault(str(column.iloc[row]))
            raise self.table.blame(column.index[row], self.names, fault) from None
        for parts in self._parts.values():
            parts.append(values)

    def _add_text(self, lines: Ints, text: list[str]) -> None:
        if not self.kind:
            first = self._telling(text)
            self._begin(self._kind_of(first), first)
        parsed: dict[str, NDArray[Any]] = {}
        failures = []
        for reading in self._parts:
            try:
                if parsed and self._reads_one_way(text):
                    parsed[reading] = next(iter(parsed.values()))
                else:
                    parsed[reading] = self._parse(text, reading)
            except Unreadable as failure:
                failures.append((failure.args[0], reading))
        if len(self._parts) == 2 and failures:
            self._settled_by = f"{self.table.where(lines[min(failures)[0]])} implies"
        if not parsed:
            row, reading = max(failures)
            value = f"{' with '.join(self.names)} is {text[row][:60]!r}"
            raise self.table.error(f"{value}, {self._cause(text[row], reading)}", lines[row])
        if len(parsed) == 2 and not self._doubt:
            for row in np.flatnonzero(np.not_equal(*parsed.values()).any(axis=0))[:1]:
                self._doubt = lines[row], text[row]
        for _, reading in failures:
            del self._parts[reading]
        for reading, part in parsed.items():
            self._parts[reading].append(part)

    def _reads_one_way(self, text: list[str]) -> bool:
        if self._key == "decimal":
            return not any(mark in "".join(text) for mark in ".,")
        return not re.search("\n(?![0-9]{4})", "\n" + "\n".join(text))  # all start with a year

    def _cause(self, cell: str, reading: str) -> str:
        for other in READINGS[self._key]:
            try:
                self._parse([cell], other)
            except Unreadable:
                continue
            setting = f'{self._settled_by} `{self._key} = "{reading}"`'
            return f"but {setting}; write the whole column one way"
        if cells.is_value(cell) and (kind := self._kind_of(cell)) != self.kind:
            return self._mixed(kind)
        return self._fault(cell)

    def _mixed(self, kind: str) -> str:
        return f"but it began with {self.first[:60]!r}; {kind} cannot be mixed with {self.kind}"

    def _text(self, chunk: pd.DataFrame) -> list[str]:
        return cells.text(chunk[self.names[0]])

    def _telling(self, text: list[str]) -> str:
        """The cell that shows what kind the column is."""
        return text[0]

    def _kind_of_type(self, column: Any) -> str | None:
        """The kind of a column that has a type of its own, and so need not be read as text."""
        raise NotImplementedError

    def _convert(self, column: Any) -> NDArray[Any]:
        raise NotImplementedError

    def _kind_of(self, cell: str) -> str:
        raise NotImplementedError

    def _parse(self, text: list[str], reading: str) -> NDArray[Any]:
        raise NotImplementedError

    def _fault(self, cell: str) -> str:
        raise NotImplementedError


class StampColumn(Column):
    """Numbers or times. Its values have two parts: the whole units, and their billionths."""

    def __init__(self, table: Table, names: Sequence[str], trace: Trace) -> None:
        super().__init__(table, names, trace)
        # Beside a column of dates, a format may be that of the clock times alone.
        self._clock = names[1:] and _CLOCK_FORMAT.fullmatch(trace.format or "")
        self.pattern = None if self._clock else trace.format
        self._ranges = False  # of time, such as 09:00-09:30, which stand for their starts
        self.zone: Any = None  # that of its first stamp, if it says
        self._elapsed = False  # a Timedelta column, whose values are seconds

    def named_unit(self) -> str | None:
        return "s" if self._elapsed else super().named_unit()

    def _text(self, chunk: pd.DataFrame) -> list[str]:
        *rest, last = (cells.text(chunk[name]) for name in self.names)
        if self._ranges or (not self.kind and cells.are_ranges(last)):
            self._ranges, last = True, [cells.RANGE.sub(r"\1", cell) for cell in last]
        if self._clock:
            last = cells.with_colons(last, self._clock[0])
        return cells.joined([*rest, last], self.pattern)

    def _kind_of_type(self, column: Any) -> str | None:
        if column.dtype.kind == "M":
            self.pattern, self.zone = None, column.dt.tz
            return ZONED if self.zone else LOCAL
        return NUMBERS if column.dtype.kind in "iufm" and not self.pattern else None

    def _convert(self, column: Any) -> Ints:
        self._elapsed = column.dtype.kind == "m"
        if column.dtype.kind in "mM":
            column = column.dt.tz_convert(None) if self.zone else column
            return cells.split_times(column.to_numpy())
        return cells.split_numbers(column.to_numpy())

    def _begin(self, kind: str, first: str) -> None:
        super()._begin(kind, first)
        self.zone = self.zone or (cells.zone_of(first) if kind == ZONED else None)
        if self.pattern:
            self._parts = {self.pattern: []}

    def _kind_of(self, cell: str) -> str:
        kind = cells.kind_of(cell)
        if kind == CLOCK and self.names != self.trace.time_columns and not self.kind:
            self.pattern = None  # a bare clock time beside a formatted date
        if not self.pattern:
            return LOCAL if kind == NUMBERS and len(self.names) > 1 else kind
        if not re.search("%[YyGcxdjmbB]", self.pattern):
            return CLOCK
        return ZONED if "%z" in self.pattern.lower() else LOCAL

    def _parse(self, text: list[str], reading: str) -> Ints:
        if self.pattern:
            try:
                return cells.formatted(text, self.pattern)
            except (ValueError, re.error) as error:
                cause = f"the format {self.pattern!r} is not a strptime pattern: {error!s:.100}"
                raise self.table.error(cause) from None
        if self.kind == NUMBERS:
            return cells.numbers(text, reading)
        if self.kind == CLOCK:
            return cells.moments([f"1970-01-01 {cell}" for cell in text], reading, LOCAL)
        return cells.moments(text, reading, self.kind)

    def _fault(self, cell: str) -> str:
        if self.pattern:
            return f"which does not fit the format {self.pattern!r}; correct one of them"
        if cells.kind_of(cell) == NUMBERS == self.kind:
            return "which is too large; correct it"
        return (
            "which is neither a number nor a full date and time such as "
            "2024-01-31 23:59:58.5+01:00; correct it, give a `format`, or remove it if it is no job"
        )


class AmountColumn(Column):
    """Sizes, waits or counts: numbers, or durations in seconds."""

    @cached_property
    def amounts(self) -> Floats:
        """One for each of the table's rows, and NaN where it is empty."""
        if self.filled.all():
            return np.asarray(self.values()[0])
        amounts = np.full(len(self.filled), np.nan)
        if self.kind:
            amounts[self.filled] = self.values()[0]
        return amounts

    def _telling(self, text: list[str]) -> str:
        return next((cell for cell in text if cell != "0"), "0")  # 0 fits any unit

    def _kind_of_type(self, column: Any) -> str | None:
        return DURATIONS if column.dtype.kind == "m" else NUMBERS * (column.dtype.kind in "iuf")

    def _convert(self, column: Any) -> Floats:
        column = column.dt.total_seconds() if self.kind == DURATIONS else column
        return cells.bounded(column.to_numpy(np.float64))

    def _kind_of(self, cell: str) -> str:
        return DURATIONS if cells.is_duration(cell) else NUMBERS

    def _parse(self, text: list[str], reading: str) -> Floats:
        if self.kind == NUMBERS:
            return cells.amounts(text, reading)
        return cells.durations(text, reading, self.trace.one_colon)

    def _fault(self, cell: str) -> str:
        if cell[0] == "-":
            return "which is negative; correct it"
        if cells.kind_of(cell) == NUMBERS:
            return "which is too large; correct it"
        if cells.is_duration(cell) and cell.count(":") == 1 and not self.trace.one_colon:
            return (
                'which could be minutes or hours; set `duration_format = "%M:%S"` or '
                '`duration_format = "%H:%M"`'
            )
        return "which is not a number, or a duration such as 00:04:38 or 250ms; correct it"
