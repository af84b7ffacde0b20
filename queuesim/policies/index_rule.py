"""The index rule: each queue's index is a weighted sum of features of the whole backlog.

Its `params` begin with where each pool's rows start, and where the last ends. A pool has a row for
each queue that it serves: the queue's number, and then a coefficient for each of `features`.
"""

import math
from collections.abc import Sequence

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints
from queuesim.policies.built_in import Options, built_in
from queuesim.policies.hook import IDLE, State

QUEUE, CONSTANT, HERE, LOGS = range(4)  # columns; from LOGS on, two for each queue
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
    starts = pools.searchsorted(np.arange(len(system.pools) + 1))
    return np.concatenate([len(starts) + width * starts, rows.ravel()])


def _params(options: Options, system: System) -> Sequence[float]:
    start = untrained(system)
    if options.params is None:
        return list(start)
    given, queues = np.array(options.params), len(system.queues)
    if not _fits(options.params, queues) or not all(
        np.array_equal(mine, theirs)
        for mine, theirs in zip(_served(start, queues), _served(given, queues), strict=True)
    ):
        raise InputError("params must be those of an index rule for these queues and servers")
    return options.params


def _served(params: Floats, queues: int) -> tuple[Ints, Floats]:
    pools, rows = rows_of(params, queues)
    return pools, rows[:, QUEUE]


def _fits(params: Sequence[float], queues: int) -> bool:
    if not params or params[0] not in range(2, len(params)):
        return False
    first, width = int(params[0]), LOGS + 2 * queues
    starts, places = list(params[:first]), range(first, len(params) + 1, width)
    ordered = starts == sorted(starts) and set(starts) <= set(places) and starts[-1] == len(params)
    return ordered and set(params[first::width]) <= set(range(queues))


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
