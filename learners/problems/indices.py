"""The coefficients of the two index rules: their scales, and guesses to start them from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from queuesim.learners.problems.tunable import Guesses, Tunable
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats
from queuesim.policies import dispatch_index as dispatch
from queuesim.policies import index_rule
from queuesim.policies.hooks import IDLE, Rule
from queuesim.policies.index_rule import CONSTANT, HERE, LOGS, QUEUE

_ROOM = 30  # a coefficient of an index may move this far
_TYPICAL = np.array([0.9, 0.6])  # of log(1 + backlog) and of non-empty, at a busy station


def of_dispatch_index(rule: Rule, system: System) -> Tunable:
    """Queues that have the same servers move together. A coordinate is a wave along the servers."""
    from scipy.sparse import csr_array

    start, queues, teams = np.array(rule.params), len(system.queues), np.array(system.team_of)
    knots = dispatch.coefficients(start, queues).shape[1]
    features = np.diag([1, 1, 1, 1, 0.2, 0.3, 1])
    # Measured from their typical values, the logarithms do not all just act as the constants.
    features[[dispatch.OWN_BY_WAIT, dispatch.OWN_BY_OWN], dispatch.OWN] = -1
    features[dispatch.LOG_WAIT, dispatch.CONSTANT] = -1
    places = dispatch.coefficients(np.arange(len(start), dtype=float), queues).astype(np.int64)
    columns, sizes = [], []
    for team in np.unique(teams[system.servers_at > 1]):
        for wave in range(min(system.servers_at[teams == team][0], knots)):
            shape = np.cos(np.pi * wave * (np.arange(knots) + 0.5) / knots) * (
                2**0.5 if wave else 1
            )
            for feature in features:
                used = places[teams == team][..., feature != 0]
                columns.append(used.ravel())
                sizes.append(np.resize(np.outer(shape, feature[feature != 0]), used.size))
    ends = np.cumsum([0, *map(len, columns)])
    entries = np.concatenate([[], *sizes]), np.concatenate([ends[:0], *columns]), ends
    basis = csr_array(entries, (len(columns), len(start)))
    bounds = start[:, None].repeat(2, axis=1)
    bounds[places.ravel()] += -10 * _ROOM, 10 * _ROOM
    # A line that grows must in the end repel jobs, even at lengths that no rollout reached.
    for column, least in (dispatch.WAIT, -0.9), (dispatch.JOBS, 0):
        own = places[..., column]
        bounds[own, 0] = np.minimum(start[own], least)
    guesses = [partial(_sorting, queues)]
    return replace(Tunable.known(rule, start, bounds, basis, 5 * 10**7, guesses), commits=True)


def _sorting(queues: int, best: Floats) -> Floats:
    """The rule as it stands; going by jobs and not work; and keeping one end for short jobs.

    Between equal servers the start is a saddle, which a gradient is slow to leave.
    """
    found = [best]
    for jobs in 1, 30:
        found.append(params := best.copy())
        dispatch.coefficients(params, queues)[..., dispatch.JOBS] += jobs
    for slope, parting in product((-3, -1, 1, 3), (0.5, 2)):
        found.append(params := best.copy())
        own = dispatch.coefficients(params, queues)
        ramp = slope * np.linspace(1, -1, own.shape[1])
        own[..., dispatch.OWN] += ramp
        own[..., dispatch.CONSTANT] -= parting * ramp
    return np.array(found)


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
    return replace(Tunable.known(rule, start, bounds, basis, budget, guesses), general=True)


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
