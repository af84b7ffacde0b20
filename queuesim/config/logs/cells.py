"""The text of cells as numbers. Stamps are read exactly, as whole units and billionths."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, timedelta, timezone
from decimal import Context
from typing import Any

import numpy as np
import pandas as pd

from queuesim.model.types import Bools, Floats, Ints
from queuesim.model.units import SECOND, UNITS

NUMBERS, LOCAL, ZONED = "numbers", "date-times without a UTC offset", "date-times with a UTC offset"
CLOCK, DURATIONS = "clock times", "durations"
EMPTY = {"", "-", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT"}
EMPTY |= {"\\N", "Unknown"}  # as databases and Slurm write it
MISSING = np.iinfo(np.int64).min  # NaT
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
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[AP]M)?", re.IGNORECASE)
RANGE = re.compile(r"(?<![:\d])(\d\d?:\d\d) ?[-–] ?(\d\d?:\d\d)$")
# 4:38.5 and 00:04:38, after any days: 7-04:00:00 from Slurm, or 7 days 04:00:00 from Python.
_COLONS = re.compile(
    r"(?:(\d{1,9})(?:-| days?,? ))?(\d{1,9})(?::([0-5]?\d))?:([0-5]?\d(?:[.,]\d{1,18})?)"
)
_UNIT_WORDS = {
    word: unit
    for unit, words in {
        "ns": "ns nsec nanos nanosecond",
        "us": "us μs usec micros microsec microsecond",
        "ms": "ms msec millis millisec millisecond",
        "s": "s sec second",
        "min": "m min minute",
        "h": "h hr hour",
        "d": "d day",
    }.items()
    for singular in words.split()
    for word in ([singular, f"{singular}s"] if len(singular) > 1 else [singular])
}
_TERM = re.compile(rf"(\d[\d.,]{{0,30}}) ?({'|'.join(_UNIT_WORDS)})(?![a-z]) ?")  # 250ms, or 4m 38s
_ISO = re.compile(r"^p(\d+d)?(?:t(.+))?$")  # PT4M38S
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


def text(column: Any) -> list[str]:
    """The cells of a pandas Series, as a CSV file would hold them."""
    if column.dtype.kind == "O":
        try:
            return list(map(str.strip, column.to_numpy(object)))
        except TypeError:
            written = list(map(str, column.to_numpy(object)))
    else:
        written = column.astype(str).tolist()
    known = column.notna().tolist()
    found = [cell.strip() if there else "" for cell, there in zip(written, known, strict=True)]
    # One missing value turns whole numbers into floats.
    return [cell.removesuffix(".0") for cell in found] if column.dtype.kind == "f" else found


def unit_in(name: str) -> str | None:
    """The unit that a name ends in, as `durationMs`, `latencyms` and `talk (min)` do."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = re.findall(r"[^\W_]+", re.sub("(time|stamp|duration|latency)(?=..)", r"\1 ", name))
    # A lone s or d is a variable, and `time_of_day` is not in days.
    if len("".join(words)) < 2 or words[-2:-1] in (["of"], ["per"]):
        return None
    return _UNIT_WORDS.get(words[-1])


def empty(cells: list[str]) -> Bools:
    if EMPTY.isdisjoint(cells):
        return np.zeros(len(cells), np.bool_)
    return np.array([cell in EMPTY for cell in cells])


def joined(columns: list[list[str]], pattern: str | None) -> list[str]:
    """Several columns as one stamp: a date or its three parts, then a time or its parts."""
    if pattern and len(parts := pattern.split()) == len(columns):
        columns = list(map(_with_zeros, columns, parts))
    if len(columns) == 1:
        return columns[0]
    days = 3 if len(columns[0][0]) < 6 or columns[0][0].isalpha() else 1

    def stamp(*cells: str) -> str:
        clock = "".join(cells[days:])
        if not all(cells):
            return ""
        if pattern or not clock.isdigit() or max(map(len, cells[days:])) > 2:
            return " ".join(cells)
        parts = [*(cell.zfill(2) for cell in cells[days:]), "00"][:3]
        return " ".join([*cells[:days], ":".join(parts)])

    return list(map(stamp, *columns))


def _with_zeros(cells: list[str], pattern: str) -> list[str]:
    """A number loses its leading zeros, and under %H%M, 130 would be read as 13:00."""
    if not re.fullmatch("(%[ymdHMS])+", pattern):
        return cells
    return [cell.zfill(len(pattern)) if cell.isdigit() else cell for cell in cells]


def with_colons(cells: list[str], pattern: str) -> list[str]:
    """Clock times that are numbers, such as 930 under %H%M, as they are usually written."""
    cells = _with_zeros(cells, pattern)
    return [":".join(re.findall("..?", cell)) if cell.isdigit() else cell for cell in cells]


def are_ranges(cells: list[str]) -> bool:
    """Whether they end as 09:00-09:30 does, in a time of their own and not a shared UTC offset."""
    ranges = [found.groups() for cell in cells if (found := RANGE.search(cell))]
    starts, ends = ({each[side].zfill(5) for each in ranges} for side in (0, 1))
    return len(starts) == len(ends) and not starts.isdisjoint(ends)


def is_value(cell: str) -> bool:
    """Whether it is a number, a time or a duration, and so no name."""
    return kind_of(cell) in (NUMBERS, CLOCK) or is_date(cell) or is_duration(cell)


def is_date(cell: str) -> bool:
    if kind_of(cell) == NUMBERS:
        return bool(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", cell))
    return bool(_format(cell.translate(_TO_SHAPE), "day_first"))


def is_duration(cell: str) -> bool:
    return bool(_COLONS.fullmatch(cell) or _terms(cell))


def zone_of(cell: str) -> timezone:
    """The UTC offset that a date-time is written with."""
    if not (found := re.search(r":\d\d[\d.,]*\D{0,7}?([+-])(\d\d):?(\d\d)?", cell)):
        return UTC
    minutes = (60 * int(found[2]) + int(found[3] or 0)) % 1440
    return timezone(timedelta(minutes=minutes if found[1] == "+" else -minutes))


def kind_of(cell: str) -> str:
    """What kind of stamp it would be."""
    if any(number.fullmatch(cell) for number in _NUMBER.values()):
        return NUMBERS
    if _CLOCK.fullmatch(cell):
        return CLOCK
    shape = cell.translate(_TO_SHAPE).removeprefix("[").removesuffix("]")
    parts = _CTIME.fullmatch(shape) or _SHAPE.fullmatch(shape)
    return ZONED if parts and parts["zone"] else LOCAL


def numbers(cells: list[str], decimal: str) -> Ints:
    """Through Decimal, because a float holds only 16 of an epoch stamp's 19 digits."""
    if max(map(len, cells)) < 19 and "".join(cells).isdecimal():
        return split_numbers(np.array(list(map(int, cells))))
    fits, to_plain, seconds, rest = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal], [], []
    for row, cell in enumerate(cells):
        if not fits(cell):
            raise Unreadable(row)
        number = _EXACT.create_decimal(cell.translate(to_plain))
        whole, part = divmod(round(_EXACT.multiply(number, 10**9)), 10**9)
        if abs(whole) >= 2**62:
            raise Unreadable(row)
        seconds.append(whole)
        rest.append(part)
    return np.array([seconds, rest], np.int64)


def split_numbers(values: Any) -> Ints:
    """An array of numbers, in the two parts that `numbers` gives."""
    for row in np.flatnonzero(~(np.abs(values) < 2**62))[:1]:
        raise Unreadable(row)
    if values.dtype.kind != "f":
        return np.array([values, np.zeros(len(values), np.int64)], np.int64)
    # Only the digits that the float holds, so that 1700000000.2 is not 48 ns more.
    scale = 10 ** np.clip(np.floor(-np.log10(2 * np.spacing(np.abs(values) + 1))), 0, 9).astype(int)
    whole = np.floor(values)
    billionths = np.round((values - whole).astype(np.float64) * scale) * (10**9 // scale)
    return np.array([whole, billionths], np.int64)


def split_times(times: Any) -> Ints:
    """NumPy's date-times or time spans, as whole seconds and nanoseconds."""
    seconds = times.astype(f"{times.dtype.kind}8[s]")
    return np.array([seconds.view(np.int64), (times - seconds).astype("m8[ns]").view(np.int64)])


def amounts(cells: list[str], decimal: str) -> Floats:
    if re.fullmatch("[0-9.]*" if decimal == "point" else "[0-9]*", "".join(cells)):
        with suppress(ValueError):  # as nearly all are plain, try them as they stand
            return bounded(np.fromiter(map(float, cells), np.float64))
    fits, to_plain = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal]
    return bounded(np.array([float(c.translate(to_plain)) if fits(c) else np.nan for c in cells]))


def durations(cells: list[str], decimal: str, one_colon: int | None) -> Floats:
    """In seconds. `one_colon` is the seconds in the 38 of 4:38."""
    codes, distinct = pd.factorize(np.array(cells, object))
    return bounded(np.array([_duration(cell, decimal, one_colon) for cell in distinct])[codes])


def _duration(cell: str, decimal: str, one_colon: int | None) -> float:
    if parts := _COLONS.fullmatch(cell):
        days, first, middle = (int(part or 0) for part in parts.groups()[:3])
        last = float(parts[4].replace(",", "."))
        if parts[3]:
            return 86_400 * days + 3_600 * first + 60 * middle + last
        return 86_400 * days + (60 * first + last) * (60 if parts[1] else one_colon or np.nan)
    terms = _terms(cell)
    if not terms or not all(_NUMBER[decimal].fullmatch(number) for number, _ in terms):
        return 0.0 if cell == "0" else np.nan
    plain = _TO_PLAIN[decimal]
    return sum(float(n.translate(plain)) * UNITS[_UNIT_WORDS[unit]] for n, unit in terms) / SECOND


def _terms(cell: str) -> list[tuple[str, str]]:
    """The numbers and units that make up a duration, if it is written so."""
    cell = _ISO.sub(r"\1\2", cell.casefold())
    return [] if len(cell) > 100 or _TERM.sub("", cell) else _TERM.findall(cell)


def bounded(values: Floats) -> Floats:
    """As one row of numbers from 0 to 1e15."""
    for row in np.flatnonzero(~((values >= 0) & (values <= 1e15)))[:1]:
        raise Unreadable(row)
    return np.abs(values)[None]  # not -0


def formatted(cells: list[str], pattern: str) -> Ints:
    out = _parsed(np.array(cells, object), pattern)
    # pandas reads these words whatever the pattern.
    for row in np.flatnonzero((out[0] == MISSING) | np.isin(cells, ["now", "today"]))[:1]:
        raise Unreadable(row)
    return out


def _parsed(cells: Any, pattern: str) -> Ints:
    parsed = pd.to_datetime(cells, format=pattern, errors="coerce", utc=True, cache=False)
    return split_times(parsed.tz_localize(None).to_numpy())


def moments(cells: list[str], dates: str, kind: str) -> Ints:
    written = np.array(cells, object)
    out, bad = np.empty((2, len(cells)), np.int64), len(cells)
    for shape, rows in _by_shape(cells):
        form = _format(shape, dates)
        if not form or kind_of(cells[rows[0]]) != kind:
            raise Unreadable(min(bad, rows[0]))
        # Outside ISO 8601, pandas takes no offset without its minutes.
        bare_hours = form.endswith("%z") and shape[-3] in "+-"
        out[:, rows] = _parsed(written[rows] + ":00" if bare_hours else written[rows], form)
        bad = rows[out[0, rows] == MISSING].min(initial=bad)
    if bad < len(cells):
        raise Unreadable(bad)
    return out


def _by_shape(cells: list[str]) -> Iterator[tuple[str, Ints]]:
    """Each shape and its rows, in the order in which they first appear."""
    every = "\n".join(cells).translate(_TO_SHAPE) + "\n"
    if every.count("\n") > len(cells):
        raise Unreadable(next(row for row, cell in enumerate(cells) if "\n" in cell))
    if every == every[: len(cells[0]) + 1] * len(cells):  # as it nearly always is
        yield every[: len(cells[0])], np.arange(len(cells))
        return
    codes, shapes = pd.factorize(np.array(every.split("\n")[:-1], object))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    yield from zip(shapes, groups, strict=True)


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
