"""From the servers needed in each interval to people paid, and to the shifts that they work."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.intervals import Intervals, divides
from queuesim.model.types import Ints

SECONDS = 20  # for the solver, which seldom needs one


class Shift(NamedTuple):
    first: int  # its first interval
    length: float
    people: int


class Staffing(NamedTuple):
    """Arrays go by interval."""

    need: Ints
    counts: Ints  # on duty
    paid: Ints
    shifts: Sequence[Shift] = ()
    optimal: bool = True  # whether the solver showed that no shifts take fewer hours


def check_shifts(lengths: Sequence[float], intervals: Intervals) -> None:
    for length in lengths:
        if not divides(intervals.every, length):
            raise InputError(
                f"plan.shifts: {length:.10g} is not a multiple of every, {intervals.every:.10g}"
            )
        if length > (intervals.period or np.inf) * (1 + 1e-9):
            raise InputError(
                f"plan.shifts: {length:.10g} is longer than the period of {intervals.period:.10g}; "
                'set a longer one at the top, such as period = "1d"'
            )
    if sum(lengths) / intervals.every * len(intervals) > limits.SHIFT_PLACES:
        raise InputError(
            "plan.shifts: their intervals, times the plan's, are over the limit of "
            f"{limits.SHIFT_PLACES:,}; list fewer, or set a period"
        )


def staffed(
    need: Ints, intervals: Intervals, lengths: Sequence[float], shrinkage: float
) -> Staffing:
    paid = np.ceil(need / (1 - shrinkage) - 1e-9).astype(np.int64)
    if not lengths:
        return Staffing(need, need, paid)
    shifts, paid, optimal = _cover(paid, intervals, sorted(set(lengths), reverse=True))
    counts = np.floor(paid * (1 - shrinkage) + 1e-9).astype(np.int64)
    return Staffing(need, counts, paid, shifts, optimal)


def _cover(
    need: Ints, intervals: Intervals, lengths: list[float]
) -> tuple[list[Shift], Ints, bool]:
    """The fewest paid hours, and of those the fewest shifts and the least time spent while closed.

    In a period, a shift may run past the end into the start. Without one, it ends with the plan.
    """
    from scipy import optimize, sparse  # slow to import

    count, options = len(need), list[tuple[int, float, int]]()
    for length in lengths:
        size = round(length / intervals.every)
        starts = count if intervals.period else max(count - size + 1, 1)
        options += [(first, length, size) for first in range(starts)]
    spans = [(first + np.arange(min(size, count))) % count for first, _, size in options]
    columns = np.repeat(np.arange(len(options)), list(map(len, spans)))
    covers = sparse.csr_array((np.ones(len(columns)), (np.concatenate(spans), columns)))
    hours, rules = (
        np.array([size for *_, size in options]),
        [optimize.LinearConstraint(covers, need)],
    )
    people, optimal = None, True
    for costs, gap in (hours, 0), (1 + (need == 0) @ covers, 0.01):
        solved = optimize.milp(
            costs,
            integrality=np.ones(len(costs), int),
            constraints=rules,
            options={"time_limit": SECONDS, "mip_rel_gap": gap},
        )
        if people is None:
            # The status is 0 at the optimum, and 1 when time is up, with or without an answer.
            if solved.status > 1 or solved.x is None:
                raise InputError(
                    f"plan.shifts: the solver found none that cover the need: {solved.message}"
                )
            optimal = solved.status == 0
        people = people if solved.x is None else solved.x.round().astype(np.int64)
        rules.append(optimize.LinearConstraint(hours, ub=hours @ people))
    assert people is not None
    shifts = [
        Shift(first, length, int(n))
        for (first, length, _), n in zip(options, people, strict=True)
        if n
    ]
    return sorted(shifts), (covers @ people).round().astype(np.int64), optimal
