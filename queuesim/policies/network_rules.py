"""The built-in schedulers that go by rates, routes and conflicts."""

from collections.abc import Sequence

import numpy as np

from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.policies.built_in import Table, built_in, one_each
from queuesim.policies.hooks import IDLE, State
from queuesim.policies.schedulers import can_take


@built_in(
    *("lengths", "connected", "rates"),
    params=lambda table, system: system.costs,
    fits=one_each,
    non_idling=True,
    greedy=True,
)
def c_mu(state: State) -> int:
    """The connected non-empty queue with the largest cost × service rate."""
    choice, largest = IDLE, -1.0
    for queue in state.queues:
        weight = state.params[queue] * state.rates[queue] if can_take(state, queue) else -1.0
        choice, largest = queue if weight > largest else choice, max(weight, largest)
    return choice


def _routes(table: Table, system: System) -> list[float]:
    """Each queue's cost; where its routes start, and the last end; then (next, chance) pairs."""
    queues, routes = len(system.queues), np.argwhere(system.routing)
    starts = 2 * queues + 1 + 2 * np.searchsorted(routes[:, 0], np.arange(queues + 1))
    pairs = np.column_stack([routes[:, 1], system.routing[system.routing > 0]])
    return [*system.costs, *starts, *pairs.ravel()]


def _routes_fit(params: Sequence[float], queues: int) -> bool:
    starts, pairs = params[queues : 2 * queues + 1], params[2 * queues + 1 :]
    places = range(2 * queues + 1, len(params) + 1, 2)
    inside = len(starts) == queues + 1 and set(starts) <= set(places)
    return inside and set(pairs[::2]) <= set(range(queues))


@built_in("lengths", "connected", "rates", "backlog", params=_routes, fits=_routes_fit)
def max_pressure(state: State) -> int:
    """The largest rate × (cost × backlog, less the same for where the job goes next)."""
    params, queues = state.params, len(state.lengths)
    choice, largest = IDLE, 0.0
    for queue in state.queues:
        if can_take(state, queue):
            difference = params[queue] * state.backlog[queue]
            for at in range(int(params[queues + queue]), int(params[queues + queue + 1]), 2):
                onward = int(params[at])
                difference -= params[at + 1] * params[onward] * state.backlog[onward]
            pressure = state.rates[queue] * difference
            if pressure > largest or (choice == IDLE and pressure == 0):
                choice, largest = queue, pressure
    return choice


def _sets(table: Table, system: System) -> list[float]:
    """Each queue's cost, and then for each set how many of each queue's jobs it may hold."""
    if table.ties == "random":
        raise InputError('max_weight takes ties = "random" only with one pool and no conflicts')
    room = np.full((len(system.compatible_sets), len(system.queues)), system.servers)
    room[:, system.in_conflict] = 0
    for row, members in zip(room, system.compatible_sets, strict=True):
        row[list(members)] = 1
    return [*system.costs, *room.ravel()]


@built_in(
    *("lengths", "connected", "rates", "free"),
    listed=False,
    params=_sets,
    fits=lambda params, queues: len(params) % queues == 0 and len(params) > queues,
)
def heaviest_set(state: State) -> int:
    """max_weight in general: the first of the heaviest set that the free servers could serve."""
    queues = len(state.lengths)
    choice, heaviest = IDLE, -1.0
    for at in range(queues, len(state.params), queues):
        # With no conflict in the way, the heaviest queue comes first.
        total, first = _fill(state, at, state.free if len(state.params) > 2 * queues else 1)
        if first != IDLE and (total > heaviest or (total == heaviest and first < choice)):
            choice, heaviest = first, total
    return choice


@helper
def _fill(state: State, at: int, servers: int) -> tuple[float, int]:
    """Give servers to one set's queues, heaviest first: their weight, and the first of them."""
    total, first, above, last = 0.0, IDLE, np.inf, IDLE
    while servers > 0:
        choice, largest = IDLE, -1.0
        for queue in state.queues:
            weight = state.params[queue] * state.rates[queue] * state.lengths[queue]
            untried = weight < above or (weight == above and queue > last)
            allowed = state.params[at + queue] >= 1 and can_take(state, queue)
            if untried and allowed and weight > largest:
                choice, largest = queue, weight
        if choice == IDLE:
            break
        taken = min(servers, int(state.params[at + choice]), state.lengths[choice])
        total, servers, above, last = total + taken * largest, servers - taken, largest, choice
        first = choice if first == IDLE else min(first, choice)
    return total, first
