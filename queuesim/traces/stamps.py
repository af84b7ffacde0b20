"""Columns of numbers and of date-times, read exactly as whole seconds and nanoseconds."""

import re
from collections.abc import Callable
from decimal import Context
from functools import partial

import numpy as np
import pandas as pd

from queuesim.model.types import Ints
from queuesim.traces.csv_table import Table

NUMBERS, LOCAL, ZONED = "numbers", "date-times without a UTC offset", "date-times with a UTC offset"
_EXACT = Context(prec=100)
_SPACES = "'’ \xa0\u2009\u202f"
_NUMBER = {
    name: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d{{0,25}}|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}}){{1,7}})"
        rf"([{mark}]\d{{0,60}})?([eE][+-]?\d{{1,3}})?"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_TO_PLAIN = {
    "point": str.maketrans("", "", "," + _SPACES),
    "comma": str.maketrans(",", ".", "." + _SPACES),
}
# A date-time's shape is its text with every digit as 0. A file has few, and each gives a format.
_TO_SHAPE = str.maketrans("123456789", "0" * 9)
_SHAPE = re.compile(
    r"(?P<date>[\w\s,./-]{6,40}?)(?:(?P<join>[T_:-]|,?\s+(?:at |- )?)"
    r"(?P<clock>00?:00(?::00)?|(?<=T)0{6})(?:(?<=:00:00|0{6})(?P<mark>[.,])0{1,18})?"
    r"(?P<half>\s?[AP]M)?(?P<zone>\s?(?:Z|UTC|GMT)?(?:[+-]00(?::?00)?)?(?: UTC)?))?",
    re.IGNORECASE,
)
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = {
    **dict.fromkeys(_MONTHS.split(), "%B"),
    **dict.fromkeys(_DAYS.split(), "%A"),
    **{month[:3]: "%b" for month in _MONTHS.split()},
    **{day[:3]: "%a" for day in _DAYS.split()},
    **{word: word for word in ("st", "nd", "rd", "th")},
}


class _Unreadable(Exception):
    """Holds the index of the first cell that does not fit a reading."""


class Column:
    """1,234 and 01/02/2024 have two readings. Both are kept until a cell rules one out."""

    def __init__(
        self, table: Table, name: str, first: str, unit: int, dates: str | None, decimal: str | None
    ) -> None:
        self.table, self.name, self.first = table, name, first
        self.kind = _kind(first)
        self.parse: Callable[[list[str], str], Ints]
        if self.kind == NUMBERS:
            self.key, self.parse = "decimal", partial(_numbers, unit=unit)
            readings = [decimal] if decimal else ["point", "comma"]
        else:
            self.key, self.parse = "dates", partial(_moments, kind=self.kind)
            readings = [dates] if dates else ["day_first", "month_first"]
        self.parts: dict[str, list[Ints]] = {reading: [] for reading in readings}
        self.settled_by = "the scenario sets"
        self.doubt: tuple[int, str] | None = None

    def add(self, lines: Ints, cells: list[str]) -> None:
        parsed: dict[str, Ints] = {}
        failures = []
        for reading in self.parts:
            try:
                if parsed and self._reads_one_way(cells):
                    parsed[reading] = next(iter(parsed.values()))
                else:
                    parsed[reading] = self.parse(cells, reading)
            except _Unreadable as failure:
                failures.append((failure.args[0], reading))
        if len(self.parts) == 2 and failures:
            self.settled_by = f"line {lines[min(failures)[0]]} implies"
        if not parsed:
            row, reading = max(failures)
            raise self.table.error(self._cause(cells[row], reading), lines[row])
        if len(parsed) == 2 and not self.doubt:
            for row in np.flatnonzero(np.not_equal(*parsed.values()).any(axis=0))[:1]:
                self.doubt = lines[row], cells[row]
        self.parts = {reading: [*self.parts[reading], part] for reading, part in parsed.items()}

    def values(self) -> Ints:
        """Two rows: the whole seconds, and the nanoseconds after them."""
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
        kind = _kind(cell)
        if kind == NUMBERS:
            readable = _fits(partial(_numbers, unit=1), cell, "point", "comma")
        else:
            readable = _fits(partial(_moments, kind=kind), cell, "day_first", "month_first")
        if readable and kind != self.kind:
            return f"{value} but began with {self.first!r}; {kind} cannot be mixed with {self.kind}"
        if readable and _fits(self.parse, cell, *readable):
            setting = f'{self.settled_by} {self.key} = "{reading}"'
            return f"{value}, but {setting}; write the whole column one way"
        if kind == NUMBERS:
            return f"{value}, which is too large; correct it or delete the row"
        return (
            f"{value}, which is neither a number nor a full date and time such as "
            "2024-01-31 23:59:58.5+01:00; correct it or delete the row"
        )


def _fits(parse: Callable[[list[str], str], Ints], cell: str, *readings: str) -> list[str]:
    fitting = []
    for reading in readings:
        try:
            parse([cell], reading)
        except _Unreadable:
            continue
        fitting.append(reading)
    return fitting


def _kind(cell: str) -> str:
    if any(number.fullmatch(cell) for number in _NUMBER.values()):
        return NUMBERS
    parts = _SHAPE.fullmatch(cell.translate(_TO_SHAPE))
    return ZONED if parts and parts["zone"] else LOCAL


def _numbers(cells: list[str], decimal: str, unit: int) -> Ints:
    """Through Decimal, because a float holds only 16 of an epoch stamp's 19 digits."""
    fits, to_plain, seconds, rest = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal], [], []
    for row, cell in enumerate(cells):
        if not fits(cell):
            raise _Unreadable(row)
        number = _EXACT.create_decimal(cell.translate(to_plain))
        whole, part = divmod(round(_EXACT.multiply(number, unit)), 10**9)
        if abs(whole) >= 2**62:
            raise _Unreadable(row)
        seconds.append(whole)
        rest.append(part)
    return np.array([seconds, rest], np.int64)


def _moments(cells: list[str], dates: str, kind: str) -> Ints:
    text = np.array(cells, object)
    shapes = "\n".join(cells).translate(_TO_SHAPE).split("\n")
    if len(shapes) > len(cells):
        raise _Unreadable(next(row for row, cell in enumerate(cells) if "\n" in cell))
    out, bad = np.empty((2, len(cells)), np.int64), len(cells)
    codes, _ = pd.factorize(np.array(shapes, object))
    for rows in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        form = _format(shapes[rows[0]], dates)
        if not form or _kind(cells[rows[0]]) != kind:
            raise _Unreadable(min(bad, rows[0]))
        parsed = pd.to_datetime(text[rows], format=form, errors="coerce", utc=True, cache=False)
        moments = parsed.tz_localize(None).to_numpy()
        bad = rows[np.isnat(moments)].min(initial=bad)
        seconds = moments.astype("M8[s]")
        out[:, rows] = seconds.view(np.int64), (moments - seconds).astype("m8[ns]").view(np.int64)
    if bad < len(cells):
        raise _Unreadable(bad)
    return out


def _format(shape: str, dates: str) -> str | None:
    """The strptime format of a shape. pandas' own guess misses AM/PM and two-digit years."""
    parts = _SHAPE.fullmatch(shape)
    if not parts or not (date := _date_format(parts["date"], dates)):
        return None
    if not parts["clock"]:
        return date
    fields = ["%I" if parts["half"] else "%H", "%M", "%S"]
    colons = parts["clock"].count(":")
    clock = ":".join(fields[: colons + 1]) if colons else "".join(fields)
    fraction = f"{parts['mark']}%f" if parts["mark"] else ""
    half = f"{parts['half'][:-2]}%p" if parts["half"] else ""
    return date + parts["join"] + clock + fraction + half + re.sub("[+-][0:]+", "%z", parts["zone"])


def _date_format(shape: str, dates: str) -> str | None:
    words = [_WORDS.get(word.lower()) for word in re.findall(r"[^\W0_]+", shape)]
    digits = re.findall("0+", shape)
    named = "%b" in words or "%B" in words
    if shape == "0" * 8:
        return "%Y%m%d"
    # 24-01-31 may start with its year or end with it.
    if None in words or len(digits) != 3 - named or re.fullmatch("00-00?-00", shape):
        return None
    if len(digits[0]) == 4:
        order = ["%Y", "%m", "%d"]
    else:
        order = ["%d", "%m"] if dates == "day_first" else ["%m", "%d"]
        order.append("%Y" if len(digits[-1]) == 4 else "%y")
    if len(set(words)) < len(words):
        return None
    fields = (field for field in order if not (named and field == "%m"))
    return re.sub(r"0+|[^\W0_]+", lambda run: _WORDS.get(run[0].lower()) or next(fields), shape)
