"""What a log says of each job: its size, how long it waited, and whether it gave up."""

import re
from typing import NamedTuple

import numpy as np

from queuesim.config.logs import clocks
from queuesim.config.logs.cells import DURATIONS, MISSING
from queuesim.config.logs.rows import Rows
from queuesim.model.types import Bools, Floats, Ints
from queuesim.model.units import SECOND, UNITS, YEAR

NOISE = 0.02  # of the time in the system, which rounding may turn into waits or sizes
_GAVE_UP = re.compile(r"(?i)aband|\bh[au]ng|missed|lost|unanswered|no.?answer|reneg|gave.?up|lwbs")
_SERVED = re.compile(r"(?i)\b(answered|served|handled|connected)")
_YES, _NO = {"1", "y", "yes", "true"}, {"0", "n", "no", "false"}
_STAMP_FIX = "correct it, or set `timezone` if the clocks were put back"


class Jobs(NamedTuple):
    """In the scenario's unit, for each row; or empty where the log does not say."""

    sizes: Floats  # a row that abandoned has the mean of the others
    waits: Floats  # NaN where it is not known
    abandoned: Bools


def jobs_of(rows: Rows, arrived: Ints, step: int, impatient: bool) -> Jobs:
    """`arrived` and `step`, the scenario's unit of time, are in nanoseconds.

    An `impatient` queue has a patience of its own, and needs none from the log.
    """
    trace, abandoned, served = rows.trace, rows.abandoned, ~rows.abandoned
    sizes = _sizes(rows, step) if trace.size else np.zeros(0)
    if trace.observes:
        waits = np.full(len(arrived), np.nan)
        if trace.wait:
            waits = _durations(rows, trace.wait, None, step)
        if trace.start:
            waits = np.where(served, _since(rows, "start", arrived, served) / step, waits)
        if begins := trace.start or trace.wait:
            _refuse_empty(rows, served & np.isnan(waits), begins)
        if trace.end:
            stays = _since(rows, "end", arrived, np.ones(len(arrived), np.bool_)) / step
            waits = np.where(abandoned & ~np.isnan(stays), stays, waits)
            if not begins:
                waits = np.where(served, _rest(rows, stays, sizes, step), waits)
            elif not trace.size:
                sizes = _rest(rows, stays, waits, step)
        if (unknown := abandoned & np.isnan(waits)).any() and not impatient:
            raise rows.table.error(
                "some jobs gave up, but the log does not say how long this one waited; name the "
                "column of `end` or `wait` and fill it in, or give the queue a `patience`",
                rows.lines[unknown.argmax()],
            )
    else:
        waits = np.zeros(0)
    if len(sizes):
        if not served.any():
            raise rows.table.error("every row is marked as abandoned, so none shows a size")
        _refuse_unmarked(rows, sizes)
        if abandoned.any():
            sizes[abandoned] = sizes[served].mean()
    return Jobs(sizes, waits, abandoned if trace.observes else abandoned[:0])


def _sizes(rows: Rows, step: int) -> Floats:
    sizes = np.zeros(len(rows.lines))
    needed = rows.amounts(rows.trace.counts) > 0 if rows.trace.counts else ~rows.abandoned
    for name, factor in rows.trace.factors.items():
        part = _durations(rows, name, factor, step)
        _refuse_empty(rows, needed & np.isnan(part), name)
        np.add(sizes, part, out=sizes, where=needed)
        rows.refuse(sizes > 1e15, [name], "which makes the size too large; correct it")
    return sizes


def _durations(rows: Rows, name: str, factor: float | None, step: int) -> Floats:
    """A number is in the unit of its factor, or else of its name, or else of the scenario."""
    column = rows.columns[name]
    if column.kind == DURATIONS:
        if factor not in (None, 1):
            raise rows.table.error(f"{name} holds durations, which have a unit; give it no factor")
        factor = SECOND / step
    elif factor is None:
        factor = UNITS[unit] / step if (unit := column.named_unit()) else 1
    return rows.amounts(name) * factor


def _since(rows: Rows, key: str, arrived: Ints, used: Bools) -> Floats:
    """The nanoseconds from each arrival to its `start` or `end`, or NaN."""
    times = clocks.later(rows, key, arrived, used)
    known, names = times != MISSING, [getattr(rows.trace, key)]
    spans = np.where(known, times, arrived) - arrived
    fix = f"{_STAMP_FIX}, or say which rows gave up with `abandoned`"
    # A column in whole seconds may be a little behind one with fractions.
    behind = arrived % SECOND * (times % SECOND == 0)
    rows.refuse(spans < -behind, names, f"which is before its arrival; {fix}")
    if clocks.has_dates(rows):  # 2099-12-31 stands for a job that has not left
        rows.refuse(spans > YEAR * SECOND, names, "which is a year after its arrival; correct it")
    return np.where(known, np.maximum(spans, 0), np.nan)


def _rest(rows: Rows, stays: Floats, part: Floats, step: int) -> Floats:
    """What is left of each stay, after its wait or its size."""
    end, rest = str(rows.trace.end), stays - part
    _refuse_empty(rows, ~rows.abandoned & np.isnan(stays), end)
    cause = "service began" if rows.trace.start or rows.trace.wait else "its size allows"
    cause, short = f"which is earlier than {cause}", np.where(rows.abandoned, 0, -rest).clip(0)
    # Rounding can leave a stay a little shorter than a duration that is part of it.
    in_minutes = not (np.round(stays[~rows.abandoned] * step) % UNITS["min"]).any()
    rounding = 0 if rows.trace.start else UNITS["min" if in_minutes else "s"] / step
    rows.refuse(short > rounding, [end], f"{cause}; {_STAMP_FIX}")
    if short.sum() > NOISE * np.nansum(stays):
        fix = "the stamps are too coarse to take a duration from, so leave out `end`"
        rows.refuse(short > 0, [end], f"{cause}; {fix}")
    return np.maximum(rest, 0)


def _refuse_empty(rows: Rows, empty: Bools, name: str) -> None:
    if empty.any():
        first = rows.lines[empty.argmax()]
        cell = rows.table.cell(first, [name])  # which may be a word such as NULL
        mark = _mark(rows, empty) or f'`abandoned = {{ "{name}" = "{cell}" }}`'
        fix = f"fill it in, or if the job gave up, mark such rows with {mark}{_also(rows)}"
        raise rows.table.error(f"{name} is empty; {fix}", first)


def _refuse_unmarked(rows: Rows, sizes: Floats) -> None:
    """Jobs of no size are served at no cost, which is wrong if they never were served."""
    zero = (sizes == 0) & ~rows.abandoned
    if (
        rows.trace.abandoned is None
        and not rows.trace.counts
        and zero.any()
        and (mark := _mark(rows, zero))
    ):
        raise rows.table.error(
            f"the size is 0, in a row that seems to have given up; mark such rows with {mark}"
            f"{_also(rows)}, or set `abandoned = false` if they were served",
            rows.lines[zero.argmax()],
        )


def _also(rows: Rows) -> str:
    """What else a log needs, for jobs to be marked as abandoned."""
    told = rows.trace.end or rows.trace.wait
    return "" if told else " and say how long they waited with `wait`, `end` or `patience`"


def _mark(rows: Rows, suspects: Bools) -> str | None:
    """The `abandoned` that an unused column suggests for these rows."""
    for name, text in rows.unused():
        found = set(np.array(text, object)[suspects[: len(text)]])
        if values := sorted(cell for cell in found if _says_gave_up(name, cell)):
            quoted = ", ".join(f'"{value}"' for value in values)
            return f'`abandoned = {{ "{name}" = {f"[{quoted}]" if values[1:] else quoted} }}`'
    return None


def _says_gave_up(name: str, cell: str) -> bool:
    """As `Hung up` does under any name, `Y` under `abandoned`, and `N` under `answered`."""
    words, said = (_SERVED, name) if cell.lower() in _NO else (_GAVE_UP, cell)
    said = name if cell.lower() in _YES else said
    return len(cell) < 40 and bool(words.search(said.replace("_", " ")))
