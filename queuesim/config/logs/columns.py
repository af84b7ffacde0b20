"""A column of text, read a chunk at a time in each of the ways that it may have been written."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuesim.config.logs import stamps
from queuesim.config.logs.stamps import LOCAL, NUMBERS, ZONED, Unreadable
from queuesim.config.logs.table import Table
from queuesim.model.types import Ints
from queuesim.model.units import SECOND

Parse = Callable[[list[str], str], NDArray[Any]]  # from cells and a reading to [part, cell]
DECIMALS, DATES = ["point", "comma"], ["day_first", "month_first"]


class Column:
    """1,234 and 01/02/2024 have two readings. Both are kept until a cell rules one out."""

    def __init__(self, table: Table, name: str, kind: str, parse: Parse, given: str | None) -> None:
        self.table, self.name, self.kind, self.parse = table, name, kind, parse
        self.key, readings = ("decimal", DECIMALS) if kind == NUMBERS else ("dates", DATES)
        self.parts: dict[str, list[NDArray[Any]]] = {
            r: [] for r in ([given] if given else readings)
        }
        self.settled_by = "the scenario sets"
        self.doubt: tuple[int, str] | None = None

    def add(self, lines: Ints, cells: list[str]) -> None:
        parsed: dict[str, NDArray[Any]] = {}
        failures = []
        for reading in self.parts:
            try:
                if parsed and self._reads_one_way(cells):
                    parsed[reading] = next(iter(parsed.values()))
                else:
                    parsed[reading] = self.parse(cells, reading)
            except Unreadable as failure:
                failures.append((failure.args[0], reading))
        if len(self.parts) == 2 and failures:
            self.settled_by = f"{self.table.place_of(lines[min(failures)[0]])} implies"
        if not parsed:
            row, reading = max(failures)
            raise self.table.error(self._cause(cells[row], reading), lines[row])
        if len(parsed) == 2 and not self.doubt:
            for row in np.flatnonzero(np.not_equal(*parsed.values()).any(axis=0))[:1]:
                self.doubt = lines[row], cells[row]
        for _, reading in failures:
            del self.parts[reading]
        for reading, part in parsed.items():
            self.parts[reading].append(part)

    def values(self) -> NDArray[Any]:
        if len(self.parts) == 2 and self.doubt:
            line, cell = self.doubt
            # Those who group digits with points do not separate fields with commas.
            usual = self.table.separator == "," or self.table.width == 1
            if not (usual and self.kind == NUMBERS and "," not in cell):
                fixes = " or ".join(f'{self.key} = "{reading}"' for reading in self.parts)
                raise self.table.error(f"{cell!r} is ambiguous; set {fixes} beside `file`", line)
        return np.concatenate(next(iter(self.parts.values())), axis=1)

    def _reads_one_way(self, cells: list[str]) -> bool:
        if self.kind == NUMBERS:
            return "".join(cells).isdigit()
        return all(cell[:4].isdigit() for cell in cells)

    def _cause(self, cell: str, reading: str) -> str:
        if not cell:
            return f"{self.name} is empty; fill it in or delete the row"
        value = f"{self.name} is {cell[:60]!r}"
        if _fits(self.parse, cell, DECIMALS if self.kind == NUMBERS else DATES):
            setting = f'{self.settled_by} {self.key} = "{reading}"'
            return f"{value}, but {setting}; write the whole column one way"
        return value + self._fault(cell)

    def _fault(self, cell: str) -> str:
        raise NotImplementedError


class StampColumn(Column):
    """Numbers or date-times. Its values are two rows: whole seconds, and nanoseconds."""

    def __init__(
        self,
        table: Table,
        name: str,
        first: str,
        *,
        unit: int = SECOND,
        dates: str | None = None,
        decimal: str | None = None,
        pattern: str | None = None,
        dated: bool = False,
        noun: str = "stamp",
    ) -> None:
        self.first, self.pattern, self.noun = first, pattern, noun
        kind = stamps.kind_of(first)
        if pattern:
            kind = ZONED if "%z" in pattern.lower() else LOCAL
            super().__init__(table, name, kind, self._formatted, pattern)
        elif kind == NUMBERS and not dated:
            super().__init__(table, name, kind, partial(stamps.numbers, unit=unit), decimal)
        else:
            kind = LOCAL if kind == NUMBERS else kind
            super().__init__(table, name, kind, partial(stamps.moments, kind=kind), dates)

    def _formatted(self, cells: list[str], _: str) -> Ints:
        try:
            return stamps.formatted(cells, str(self.pattern))
        except (ValueError, re.error) as error:
            cause = f"the format {self.pattern!r} is not a strptime pattern: {error!s:.100}"
            raise self.table.error(cause) from None

    def _fault(self, cell: str) -> str:
        fix, kind = "correct it or delete the row", stamps.kind_of(cell)
        if self.pattern:
            return f", which does not fit the format {self.pattern!r}; correct one of them"
        if kind == NUMBERS:
            readable = _fits(partial(stamps.numbers, unit=1), cell, DECIMALS)
        else:
            readable = _fits(partial(stamps.moments, kind=kind), cell, DATES)
        if readable and kind != self.kind and cell != self.first:
            return f" but began with {self.first!r}; {kind} cannot be mixed with {self.kind}"
        if kind == NUMBERS == self.kind:
            return f", which is too large; {fix}"
        if self.noun == "count":
            return f", which is not a number; {fix}"
        return (
            ", which is neither a number nor a full date and time such as "
            f"2024-01-31 23:59:58.5+01:00; {fix}, or give a `format`"
        )


class SizeColumn(Column):
    """Its values are one row of floats."""

    def __init__(self, table: Table, name: str, first: str, *, decimal: str | None) -> None:
        super().__init__(table, name, NUMBERS, stamps.amounts, decimal)

    def _fault(self, cell: str) -> str:
        number = stamps.kind_of(cell) == NUMBERS
        cause = ("negative" if cell[0] == "-" else "too large") if number else "not a number"
        return f", which is {cause}; correct the size or delete the row"


def _fits(parse: Parse, cell: str, readings: list[str]) -> bool:
    for reading in readings:
        try:
            parse([cell], reading)
        except Unreadable:
            continue
        return True
    return False
