"""The index rule: each queue's index is a weighted sum of features of the whole backlog.

Its `params` begin with where each pool's rows start, and where the last ends. A pool has a row for
each queue that it serves: the queue's number, and then a coefficient for each of `features`. It may
have a last row for idling, whose number is IDLE.
"""

import math
from collections.abc import Sequence

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import Table, built_in
from queuesim.policies.hooks import IDLE, Rule, State

QUEUE, CONSTANT, HERE, LOGS = range(4)  # columns; from LOGS on, two for each queue
ALWAYS = 20.0  # a lead that no backlog makes up for
_LOGS = np.log1p(np.arange(1024))
_ANY = np.array([0.0, 1.0])  # looked up, as a branch would often be mispredicted


def features(queues: list[str]) -> list[str]:
    """The names of a row's coefficients."""
    forms = "log(1 + {})", "{} non-empty"
    return ["constant", "server is here", *(form.format(q) for q in queues for form in forms)]


def rows_of(params: Floats, queues: int) -> tuple[Ints, Floats]:
    """Each row's pool, and a view of the rows."""
    first, width = int(params[0]), LOGS + 2 * queues
    counts = np.diff(params[:first]).astype(np.int64) // width
    return np.arange(first - 1).repeat(counts), params[first:].reshape(-1, width)


def untrained(system: System) -> Floats:
    """The cμ rule on a logarithmic scale, leaning to long queues so that none is starved."""
    pools, queues = system.speeds.nonzero()
    width = LOGS + 2 * len(system.queues)
    if len(queues) * width > limits.INDEX_COEFFICIENTS:
        raise InputError(
            f"the index rule would have {len(queues) * width:,} coefficients here, "
            f"and the limit is {limits.INDEX_COEFFICIENTS:,}"
        )
    worth = system.costs[queues] * system.pool_rates[pools, queues]
    rows = np.zeros((len(queues), width))
    rows[:, QUEUE] = queues
    rows[:, CONSTANT] = np.log(np.maximum(worth / (worth.max() or 1), 1e-3))
    rows[:, HERE] = [2.0 * bool(system.moves[pool]) for pool in pools]
    rows[np.arange(len(queues)), LOGS + 2 * queues] = 1
    return _packed(pools, rows, len(system.pools))


def with_idling(params: Floats, queues: int, idlers: Bools) -> Floats:
    """With a row for idling in each of these pools. One that is new is never the highest."""
    pools, rows = rows_of(params, queues)
    for pool in np.flatnonzero(idlers):
        if IDLE not in (own := rows[pools == pool])[:, QUEUE]:
            row, end = own.min(axis=0), pools.searchsorted(pool, "right")
            row[CONSTANT] += min(row[HERE], 0) - 3
            row[QUEUE], row[HERE] = IDLE, 0
            pools, rows = np.insert(pools, end, pool), np.insert(rows, end, row, axis=0)
    return _packed(pools, rows, len(idlers))


def like(scheduler: Rule, system: System, params: Floats) -> Floats | None:
    """Params in the shape of these that do as a built-in scheduler does, or nearly, or None."""
    params = params.copy()
    pools, rows = rows_of(params, len(system.queues))
    queues = rows[:, QUEUE].astype(np.int64)
    worth = system.costs[queues] * system.pool_rates[pools, queues]
    rows[:, CONSTANT:] = 0
    if scheduler.kind == "c_mu":
        rows[:, CONSTANT] = worth
    elif scheduler.kind == "priority" and len(scheduler.params) == len(system.queues):
        rows[:, CONSTANT] = -np.argsort(scheduler.params)[queues]
    elif scheduler.kind in ("lqf", "lcq", "max_weight"):
        rows[np.arange(len(rows)), LOGS + 2 * queues] = queues != IDLE
        if scheduler.kind == "max_weight":
            rows[:, CONSTANT] = np.log(np.maximum(worth / (worth.max() or 1), 1e-3))
    elif scheduler.kind == "exhaustive" and system.switches:
        rows[:, HERE] = ALWAYS * (queues != IDLE)
    else:
        return None
    for pool in set(pools):
        own = (pools == pool) & (queues != IDLE)
        if scheduler.kind in ("c_mu", "priority"):  # small steps, which learning can bridge
            rows[own, CONSTANT] = np.unique(rows[own, CONSTANT], return_inverse=True)[1] / 2
        rows[own, CONSTANT] -= rows[own, CONSTANT].max()
        rows[(pools == pool) & ~own, CONSTANT] = rows[own, CONSTANT].min() - 3
    return params


def staying(params: Floats, system: System, lead: float) -> Floats:
    """With this lead for the queue that the server is at, wherever a move takes time."""
    params = params.copy()
    pools, rows = rows_of(params, len(system.queues))
    moving = np.array([move is not None for move in system.moves])[pools]
    rows[moving & (rows[:, QUEUE] != IDLE), HERE] = lead
    return params


def check_covers(params: Floats, system: System) -> None:
    """Refuse params that were learned for other pools, and would leave a queue unserved."""
    pools, rows = rows_of(params, len(system.queues))
    for pool, queue in zip(*system.speeds.nonzero(), strict=True):
        if queue not in rows[pools == min(pool, params[0] - 2), QUEUE]:
            name = system.pools[pool].name
            raise InputError(f"its index rule has no index for {system.names[queue]} at {name}")


def _packed(pools: Ints, rows: Floats, count: int) -> Floats:
    starts = pools.searchsorted(np.arange(count + 1))
    return np.concatenate([len(starts) + rows.shape[1] * starts, rows.ravel()])


def _params(table: Table, system: System) -> Sequence[float]:
    start = untrained(system)
    if table.params is None:
        return list(start)
    given, queues = np.array(table.params), len(system.queues)
    if not _fits(table.params, queues) or not all(
        np.array_equal(mine, theirs)
        for mine, theirs in zip(_served(start, queues), _served(given, queues), strict=True)
    ):
        raise InputError("params must be those of an index rule for these queues and servers")
    return list(table.params)


def _served(params: Floats, queues: int) -> tuple[Ints, Floats]:
    pools, rows = rows_of(params, queues)
    serving = rows[:, QUEUE] != IDLE
    return pools[serving], rows[serving, QUEUE]


def _fits(params: Sequence[float], queues: int) -> bool:
    if not params or params[0] not in range(2, len(params)):
        return False
    first, width = int(params[0]), LOGS + 2 * queues
    starts, places = list(params[:first]), range(first, len(params) + 1, width)
    ordered = starts == sorted(starts) and set(starts) <= set(places) and starts[-1] == len(params)
    return ordered and set(params[first::width]) <= set(range(IDLE, queues))


@built_in(
    *("lengths", "connected", "backlog", "pool", "position"),
    takes=("params",),
    params=_params,
    fits=_fits,
)
def index(state: State) -> int:
    """The queue with the highest index, a function of the whole backlog that `tune` learns."""
    params, width = state.params, np.uint64(LOGS + 2 * len(state.lengths))
    pool = np.uint64(min(state.pool, int(params[0]) - 2))
    row, end = np.uint64(params[pool]), np.uint64(params[pool + np.uint64(1)])
    choice, best = IDLE, row
    while row < end:
        if params[row] == IDLE:
            return IDLE if choice == IDLE or _lead(state, row, best) > 0 else choice
        queue = np.uint32(params[row])
        takes = state.lengths[queue] > 0 and state.connected[queue]
        if takes and (choice == IDLE or _lead(state, row, best) > 0):
            choice, best = int(queue), row
        row += width
    return choice


@helper
def _lead(state: State, row: np.uint64, other: np.uint64) -> float:
    """One row's index less another's. Unsigned places spare the checks for negative ones."""
    params, one, two = state.params, np.uint64(1), np.uint64(2)
    lead = params[row + one] - params[other + one]
    if params[row + two] != 0 and state.position == params[row]:
        lead += params[row + two]
    if params[other + two] != 0 and state.position == params[other]:
        lead -= params[other + two]
    row, other = row + np.uint64(LOGS), other + np.uint64(LOGS)
    for jobs in state.backlog:
        size = _LOGS[np.uint64(jobs)] if jobs < len(_LOGS) else math.log1p(jobs)
        lead += (params[row] - params[other]) * size + (
            params[row + one] - params[other + one]
        ) * _ANY[np.uint64(min(jobs, 1))]
        row, other = row + two, other + two
    return float(lead)
