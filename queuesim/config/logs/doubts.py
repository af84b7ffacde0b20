"""Signs that a log means something other than what its keys say."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from queuesim.config.logs.columns import StampColumn
from queuesim.config.logs.rows import Rows, open_table
from queuesim.config.logs.stamps import NUMBERS
from queuesim.config.logs.table import Table, plain
from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Trace
from queuesim.model.types import Floats, Ints
from queuesim.model.units import SECOND

DAY = 86_400
_TIME = re.compile(
    r"t|ts|when|.*(stamp|datetime|epoch).*|(unix|start)time"
    r"|(time|date|slot|tick|step|period|sec|second|minute|hour|day)(s|ms|sec|index|id|no)?"
)
_COUNT = re.compile(r"n|.*(counts?|arrivals|requests|calls|hits|jobs|packets|orders|volume)")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[AP]M)?", re.IGNORECASE)


def about_stamps(trace: Trace, rows: Rows, slot: int | None, continuous: bool) -> Iterator[str]:
    """Notes on a time column. `slot` is in nanoseconds."""
    assert rows.stamps is not None
    (whole, rest), name, time = rows.stamps, rows.table.name, " with ".join(trace.time_columns)
    if rows.kind == NUMBERS and slot and trace.unit == "s":
        if whole.min() > 10**12:
            yield f"{name}: {time} is read in seconds. If it counts a smaller unit, set `unit`."
        if whole.min() > 40_000 and whole.max() < 55_000:  # 2009 to 2050
            yield (
                f"{name}: {time} is read in seconds. If it holds a spreadsheet's day numbers, "
                "format them as dates and save again."
            )
    if trace.format and not re.search("%[YyGcx]", trace.format):
        _refuse_wrapping(rows, whole, bool(re.search("%[dj]", trace.format)))
    if trace.interval:
        return
    one_slot = 0 if continuous else 1.5 * (slot or SECOND)
    finer = continuous or (slot or 0) < DAY * SECOND
    if rows.kind != NUMBERS and finer and not rest.any() and not ((whole - whole[0]) % DAY).any():
        join = f'time = ["{trace.time_columns[0]}", "hour"]'
        fix = 'set interval = "1d"' if trace.counts else f"join a column of times, as in {join}"
        yield (
            f"{name}: {time} has dates but no times, so all of a day's jobs arrive at one "
            f"instant. To spread them, {fix}."
        )
    elif trace.counts and _step(_times(rows.stamps)) * SECOND > one_slot:
        yield (
            f"{name}: all of a row's jobs arrive at one instant. If {trace.counts} counts the "
            "jobs until the next row's time, set `interval`."
        )
    if not trace.counts and (column := _counts_column(trace, rows)):
        yield (
            f"{name}: each row is read as one job. If {column} holds how many there are, "
            f'add counts = "{column}".'
        )


def _refuse_wrapping(rows: Rows, whole: Ints, has_day: bool) -> None:
    """Stamps with no year, or no date, start again when it changes."""
    steps, half = np.diff(whole), (183 * DAY if has_day else DAY // 2)
    against = -steps if (steps > 0).sum() >= (steps < 0).sum() else steps
    for row in np.flatnonzero(against > half)[:1]:
        missing = "year" if has_day else "date"
        cause = f"the stamps have no {missing}, and start again here; add the {missing} to them"
        raise rows.table.error(cause, rows.lines[row + 1])


def _counts_column(trace: Trace, rows: Rows) -> str | None:
    """Another column of whole numbers, that is named like counts or has evenly spaced stamps."""
    assert rows.stamps is not None
    wholes = {
        name: np.array(cells, float)
        for name, cells in rows.table.others.items()
        if all(re.fullmatch(r"[0-9]{1,9}(\.0)?", cell) for cell in cells)
    }
    wholes = {name: values for name, values in wholes.items() if (values != 1).any()}
    if named := [name for name in wholes if _COUNT.fullmatch(plain(name))]:
        return named[0]
    if trace.size or not wholes or len(rows.lines) < 3 or not _step(_times(rows.stamps)):
        return None
    return next((name for name, values in wholes.items() if (np.diff(values) != 1).any()), None)


def _times(stamps: Ints) -> Floats:
    return np.asarray(stamps[0] - stamps[0, 0] + stamps[1] / SECOND)


def _step(times: Floats) -> float:
    """The spacing of times that are mostly evenly spaced, or else 0."""
    steps = np.diff(np.sort(times))
    usual = float(np.median(steps)) if len(steps) else 0
    return usual if usual and np.isclose(steps, usual, rtol=0.01, atol=0).mean() >= 0.7 else 0


def about_skipped_rows(trace: Trace, rows: Rows, folder: Path) -> Iterator[str]:
    """`counts` alone takes a row for a slot. Another column may show that this is wrong.

    A skip in a column of times is refused. One that only rises, as an id does, gets a note.
    """
    for name, cells in rows.table.others.items():
        timely = bool(_TIME.fullmatch(plain(name)))
        first = _read(rows.table, name, np.arange(len(cells)) + 1, cells)
        if not first:
            continue
        timely |= first[0] != NUMBERS
        if not timely and not (len(cells) > 4 and (np.diff(first[1][0]) > 0).all()):
            continue
        table = open_table(trace, folder, [name])
        chunks = [(lines, found[name]) for lines, found in table.chunks()]
        picked = np.isin(np.concatenate([lines for lines, _ in chunks]), rows.lines)
        text = np.array([cell for _, found in chunks for cell in found], object)[picked].tolist()
        _, readings = _read(table, name, rows.lines, text) or ("", [])
        breaks = [_first_break(times, timely) for times in readings]
        if breaks and all(breaks):
            row = max(breaks)
            skip = table.error(
                f"{name} goes from {text[row - 1][:40]!r} to {text[row][:40]!r}, but `counts` "
                f'alone takes a row for a slot; add time = "{name}", or give every slot a row',
                rows.lines[row],
            )
            if timely:
                raise skip
            yield f"{skip}. Ignore this if {name} is not a time."


def _read(
    table: Table, name: str, lines: Ints, cells: list[str]
) -> tuple[str, list[Floats]] | None:
    """The kind of a column and each of its readings, if it can be read as times."""
    if _CLOCK.fullmatch(cells[0]):
        cells = [f"2000-01-01 {cell}" for cell in cells]
    column = StampColumn(table, name, cells[0])
    try:
        column.add(lines, cells)
    except InputError:
        return None
    return column.kind, [_times(parts[0]) for parts in column.parts.values()]


def _first_break(times: Floats, timely: bool) -> int:
    """The first row that does not follow the last by the column's usual step, or 0."""
    steps = np.diff(times)
    if not steps.any():
        return 0
    usual = np.quantile(np.abs(steps[steps != 0]), 0.5, method="lower")
    regular = np.isclose(np.abs(steps), usual, rtol=0.25, atol=0).mean()
    # A column of hours repeats beside one of half hours, so repeats must be rare to be faults.
    if regular < (0.5 if timely and steps.all() else 0.7):
        return 0
    # An hour of the day goes from its last value to its first, and so does a day of the month.
    last = times.max() if np.ptp(times) != 30 * usual else times.min() + 27 * usual
    wraps = (times[:-1] >= last) & (times[1:] == times.min()) & (steps < -usual)
    broken = ~wraps & ((steps > 1.5 * usual) | (steps < 0.5 * usual))
    return int(broken.argmax()) + 1 if broken.any() else 0
