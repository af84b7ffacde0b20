"""The numbers of the rules that are tuned, and coordinates to search them in."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from queuesim.model.system import System
from queuesim.model.types import Bools, Floats
from queuesim.policies import index_rule
from queuesim.policies.hooks import IDLE, Rule
from queuesim.policies.index_rule import CONSTANT, HERE, LOGS, QUEUE

if TYPE_CHECKING:
    from scipy.sparse import csr_array

REACH = 30  # without `ranges`, a param may at first grow or shrink by this factor
_ROOM = 30  # a coefficient of an index may move this far
_TYPICAL = np.array([0.9, 0.6])  # of log(1 + backlog) and of non-empty, at a busy station
# From the best numbers so far to rows of others that are worth a try.
Guesses = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Tunable:
    """A point in the coordinates stands for the numbers `start + point @ basis`."""

    rule: Rule
    start: Floats
    bounds: Floats  # [number, low or high]
    basis: "csr_array"  # [coordinate, number]
    # Whether a step of 1 in each coordinate is known to change a few decisions. Of a user's param
    # nothing is known: the cost may depend on it in steps, and on any scale.
    scaled: Bools
    guessed: Bools  # whether each number's bounds are only a guess from its start
    budget: int  # by default
    guesses: Sequence[Guesses] = ()
    general: bool = False  # whether it stands for any rule, and so must beat all that are listed

    def within(self, numbers: Floats) -> Floats:
        return numbers.clip(*self.bounds.T)

    def numbers(self, points: Floats) -> Floats:
        return self.within(self.start + points @ self.basis)

    def limits(self) -> tuple[Floats, Floats]:
        """Of each coordinate. One that is not scaled is a number's distance from its start."""
        low, high = (self.basis @ (self.bounds - self.start[:, None])).T
        return np.where(self.scaled, -np.inf, low), np.where(self.scaled, np.inf, high)

    def widened(self, numbers: Floats) -> Self | None:
        """Started at these numbers, with more room for any that is near a guessed bound."""
        gaps = np.abs(numbers[:, None] - self.bounds)
        near = self.guessed[:, None] & (gaps <= np.abs(self.bounds) / 2)
        if not near.any():
            return None
        inner = np.abs(self.bounds) < np.abs(self.bounds[:, ::-1])
        bounds = self.bounds * np.where(near, np.where(inner, 1 / REACH, REACH), 1)
        return replace(self, start=numbers, bounds=bounds)


def of_params(rule: Rule, ranges: Floats | None, slow: bool) -> Tunable:
    """A user's params. `slow` says that only SimPy can run the rule."""
    from scipy.sparse import csr_array

    start, bounds = np.array(rule.params, np.float64), ranges
    if bounds is None:
        bounds = np.sort([start / REACH, start * REACH], axis=0).T
        bounds[start == 0] = -REACH, REACH
    free = np.flatnonzero(bounds[:, 0] < bounds[:, 1])
    basis = csr_array((np.ones(len(free)), (np.arange(len(free)), free)), (len(free), len(start)))
    budget = round(40 * math.sqrt(min(max(len(free), 1), 25))) * (10**4 if slow else 10**6)
    scaled = np.zeros(len(free), np.bool_)
    return Tunable(rule, start, bounds, basis, scaled, np.full(len(start), ranges is None), budget)


def of_index(rule: Rule, system: System, listed: Sequence[Rule]) -> Tunable:
    """The index rule's coefficients. `listed` are built-in schedulers that it may start as."""
    from scipy.sparse import csr_array

    queues, idlers = len(system.queues), _may_idle(system)
    start = index_rule.with_idling(np.array(rule.params), queues, idlers)
    pools, rows = index_rule.rows_of(start, queues)
    scales = np.zeros(rows.shape)
    scales[:, CONSTANT] = 1
    scales[:, HERE] = [system.moves[pool] is not None for pool in pools] * (rows[:, QUEUE] != IDLE)
    scales[:, LOGS:] = _nearness(system)[pools].repeat(2, axis=1)
    # Only differences count, so a pool's only queue keeps its index, whether or not it may idle.
    scales[((system.speeds > 0).sum(axis=1) == 1)[pools] & (rows[:, QUEUE] != IDLE)] = 0
    row, column = scales.nonzero()
    free, choosers = len(row), len(set(pools[row]))
    sizes = scales[row, column] * np.sqrt(choosers * free / ((scales**2).sum() or 1))
    # Measured from their typical values, the features do not all just act as the constant.
    centres = np.where(column >= LOGS, _TYPICAL[(column - LOGS) % 2], 0)
    firsts = len(start) - rows.size + row * rows.shape[1]
    places = np.tile(np.arange(free), 2), np.concatenate([firsts + column, firsts + CONSTANT])
    basis = csr_array((np.concatenate([sizes, -sizes * centres]), places), (free, len(start)))
    bounds = start[:, None].repeat(2, axis=1)
    bounds[firsts + column] += -_ROOM, _ROOM
    guesses: list[Guesses] = [partial(_as_schedulers, system, listed)]
    guesses += [partial(_idling, system, int(pool)) for pool in np.flatnonzero(idlers)]
    budget = min(max(round(6 * math.sqrt(free)), 40), 200) * 10**6
    scaled, guessed = np.ones(free, np.bool_), np.zeros(len(start), np.bool_)
    return Tunable(rule, start, bounds, basis, scaled, guessed, budget, guesses, general=True)


def _may_idle(system: System) -> Bools:
    """The pools that could gain by holding a job back. The others need not search for that.

    A move costs time; or the job is worse off at its next queue; or a faster server could take it.
    """
    onward, serves = system.routing > 0, system.speeds > 0
    losing = ~system.unbuffered | [patience is not None for patience in system.patiences]
    worse = (onward & ((system.costs > system.costs[:, None]) | losing)).any(axis=1)
    slower = serves & (system.speeds < system.speeds.max(axis=0))
    moving = np.array([move is not None for move in system.moves]) & (serves.sum(axis=1) > 1)
    closed = serves @ ~system.has_exit  # jobs that circulate for ever cost least if never served
    return np.asarray((moving | serves @ worse | slower.any(axis=1)) & ~closed)


def _as_schedulers(system: System, listed: Sequence[Rule], best: Floats) -> Floats:
    """The rule as it stands, as each listed scheduler, and more and more loath to move."""
    found = [best, *(index_rule.like(each, system, best) for each in listed)]
    if system.switches:
        found += [index_rule.staying(best, system, lead) for lead in (1, 4, 8, index_rule.ALWAYS)]
    return np.array([params for params in found if params is not None])


def _idling(system: System, pool: int, best: Floats) -> Floats:
    """The rule as it stands, and with ways for this pool to hold back the jobs of one queue."""
    pools, rows = index_rule.rows_of(best, len(system.queues))
    *serving, idle = np.flatnonzero(pools == pool)
    found = [best]
    for row in serving:
        for change in _holding_back(system, int(rows[row, QUEUE])):
            found.append(params := best.copy())
            own = index_rule.rows_of(params, len(system.queues))[1][idle]
            own[:] = rows[row] + change
            own[QUEUE], own[HERE] = IDLE, 0
    return np.array(found)


def _holding_back(system: System, queue: int) -> Iterator[Floats]:
    """By how much idling leads a queue's index: while it is short, or while the next is long."""
    onward = system.routing[queue] / (system.routing[queue].sum() or 1)
    for jobs in 1, 2, 4, 8, 16:
        change = np.zeros(LOGS + 2 * len(system.queues))
        change[CONSTANT], change[LOGS + 2 * queue] = math.log(1.5 + jobs), -1
        yield change.copy()
        if onward.any():
            change[CONSTANT] = math.log(2) - 3 * math.log(0.5 + jobs)
            change[LOGS::2] += 3 * onward
            yield change


def _nearness(system: System) -> Floats:
    """[pool, queue]: how much a queue's backlog is likely to matter to a pool's choice.

    Most for its own queues and for those that share a server with where its jobs go next.
    """
    serves = system.speeds > 0
    together = serves.T @ serves
    for group in system.conflicts:
        together[np.ix_(group, group)] = True
    onward = (system.routing > 0) @ together
    near = serves @ (together | onward)
    return np.where(near, 1, np.where(near @ onward, 0.5, 0.25))
