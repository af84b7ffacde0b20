"""Cells as numbers. Stamps are read exactly, as whole seconds and nanoseconds."""

import re
from decimal import Context
from typing import Any

import numpy as np
import pandas as pd

from queuesim.model.types import Floats, Ints

NUMBERS, LOCAL, ZONED = "numbers", "date-times without a UTC offset", "date-times with a UTC offset"
_MISSING = np.iinfo(np.int64).min  # NaT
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
# As C's ctime writes it, with the year last: Sun Dec 04 04:47:44 2005.
_CTIME = re.compile(
    r"(?P<date>(?:[a-z]{3,9},?\s+){1,2}00?)\s+00?:00:00(?P<fraction>\.0{1,18})?"
    r"(?P<zone> (?:UTC|GMT|[+-]00:?00))? 0000",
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


class Unreadable(Exception):
    """Holds the index of the first cell that does not fit a reading."""


def joined(columns: list[list[str]], as_written: bool) -> list[str]:
    """Several columns as one stamp: a date or its three parts, then a time or its parts."""
    if len(columns) == 1:
        return columns[0]
    days = 3 if len(columns[0][0]) < 6 or columns[0][0].isalpha() else 1

    def stamp(*cells: str) -> str:
        clock = "".join(cells[days:])
        if not all(cells):
            return ""
        if as_written or not clock.isdigit() or max(map(len, cells[days:])) > 2:
            return " ".join(cells)
        parts = [*(cell.zfill(2) for cell in cells[days:]), "00"][:3]
        return " ".join([*cells[:days], ":".join(parts)])

    return list(map(stamp, *columns))


def kind_of(cell: str) -> str:
    if any(number.fullmatch(cell) for number in _NUMBER.values()):
        return NUMBERS
    shape = cell.translate(_TO_SHAPE).removeprefix("[").removesuffix("]")
    parts = _CTIME.fullmatch(shape) or _SHAPE.fullmatch(shape)
    return ZONED if parts and parts["zone"] else LOCAL


def numbers(cells: list[str], decimal: str, unit: int) -> Ints:
    """Through Decimal, because a float holds only 16 of an epoch stamp's 19 digits."""
    fits, to_plain, seconds, rest = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal], [], []
    for row, cell in enumerate(cells):
        if not fits(cell):
            raise Unreadable(row)
        number = _EXACT.create_decimal(cell.translate(to_plain))
        whole, part = divmod(round(_EXACT.multiply(number, unit)), 10**9)
        if abs(whole) >= 2**62:
            raise Unreadable(row)
        seconds.append(whole)
        rest.append(part)
    return np.array([seconds, rest], np.int64)


def amounts(cells: list[str], decimal: str) -> Floats:
    """One row of numbers from 0 to 1e15."""
    if not (all(cells) and "".join(cells).isdecimal()):
        fits, to_plain = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal]
        cells = [cell.translate(to_plain) if fits(cell) else "nan" for cell in cells]
    values: Floats = np.array([list(map(float, cells))])
    for row in np.flatnonzero(~((values >= 0) & (values <= 1e15)))[:1]:
        raise Unreadable(row)
    return np.abs(values, out=values)  # not -0


def formatted(cells: list[str], pattern: str) -> Ints:
    out = _parsed(np.array(cells, object), pattern)
    # pandas reads these words whatever the pattern.
    for row in np.flatnonzero((out[0] == _MISSING) | np.isin(cells, ["now", "today"]))[:1]:
        raise Unreadable(row)
    return out


def _parsed(text: Any, pattern: str) -> Ints:
    parsed = pd.to_datetime(text, format=pattern, errors="coerce", utc=True, cache=False)
    exact = parsed.tz_localize(None).to_numpy()
    seconds = exact.astype("M8[s]")
    return np.array([seconds.view(np.int64), (exact - seconds).astype("m8[ns]").view(np.int64)])


def moments(cells: list[str], dates: str, kind: str) -> Ints:
    text = np.array(cells, object)
    shapes = "\n".join(cells).translate(_TO_SHAPE).split("\n")
    if len(shapes) > len(cells):
        raise Unreadable(next(row for row, cell in enumerate(cells) if "\n" in cell))
    out, bad = np.empty((2, len(cells)), np.int64), len(cells)
    codes, _ = pd.factorize(np.array(shapes, object))
    for rows in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        form = _format(shapes[rows[0]], dates)
        if not form or kind_of(cells[rows[0]]) != kind:
            raise Unreadable(min(bad, rows[0]))
        out[:, rows] = _parsed(text[rows], form)
        bad = rows[out[0, rows] == _MISSING].min(initial=bad)
    if bad < len(cells):
        raise Unreadable(bad)
    return out


def _format(shape: str, dates: str) -> str | None:
    """The strptime format of a shape. pandas' own guess misses AM/PM and two-digit years."""
    if shape.startswith("[") and shape.endswith("]"):
        inner = _format(shape[1:-1], dates)
        return inner and f"[{inner}]"
    if parts := _CTIME.fullmatch(shape):
        date = _date_format(f"{parts['date']} 0000", dates)
        fraction, zone = ".%f" * bool(parts["fraction"]), parts["zone"] or ""
        clock = f"%H:%M:%S{fraction}{re.sub('[+-][0:]+', '%z', zone)}"
        return date and date.replace("%Y", f"{clock} %Y")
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
