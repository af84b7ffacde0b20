"""The built-in schedulers that go by queues and their jobs. Each is written as a user's would be.

The exact solver follows `state.random` through comparisons only, so these do nothing else with it.
"""

from collections.abc import Sequence

import numpy as np

from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.policies.built_in import Table, built_in, one_each
from queuesim.policies.hooks import IDLE, State


@helper
def can_take(state: State, queue: int) -> bool:
    return bool((state.lengths[queue] > 0) & state.connected[queue])


def _tied(table: Table, system: System) -> str | None:
    return "random_ties" if table.ties == "random" else None


def _weighing(table: Table, system: System) -> str | None:
    """With one pool and no conflicts, each queue's weight is a constant times its length."""
    simple = len(system.pools) == 1 and not system.conflicts
    return _tied(table, system) if simple else "heaviest_set"


def _weights(table: Table, system: System) -> list[float]:
    weighed = table.kind == "max_weight"
    return list(system.costs * system.pool_rates[0]) if weighed else [1] * len(system.queues)


@built_in(
    listed=False,
    wastes=True,
    memory=lambda system: 0,
    fits=lambda params, queues: len(params) == 1 and params[0] in range(IDLE, queues),
)
def serve(state: State) -> int:
    """One queue, even when it is empty."""
    return int(state.params[0])


@built_in("lengths", takes=("ties",), variant=_tied, non_idling=True, greedy=True)
def lqf(state: State) -> int:
    """The longest non-empty queue."""
    choice, longest = IDLE, 0
    for queue in state.queues:
        if state.lengths[queue] > longest:
            choice, longest = queue, state.lengths[queue]
    return choice


@built_in("lengths", "connected", takes=("ties",), variant=_tied, non_idling=True, greedy=True)
def lcq(state: State) -> int:
    """The longest connected non-empty queue."""
    choice, longest = IDLE, 0
    for queue in state.queues:
        length = state.lengths[queue] * state.connected[queue]
        if length > longest:
            choice, longest = queue, length
    return choice


@built_in(
    *("lengths", "connected"),
    takes=("ties",),
    params=_weights,
    fits=one_each,
    variant=_weighing,
    non_idling=True,
    greedy=True,
)
def max_weight(state: State) -> int:
    """The connected non-empty queue with the largest cost × service rate × length."""
    choice, largest = IDLE, -1.0
    for queue in state.queues:
        weight = state.params[queue] * state.lengths[queue]
        if state.connected[queue] and state.lengths[queue] > 0 and weight > largest:
            choice, largest = queue, weight
    return choice


@built_in(
    *("lengths", "connected", "random"),
    listed=False,
    params=lambda table, system: [*_weights(table, system), table.kind != "lqf"],
    fits=lambda params, queues: len(params) == queues + 1,
)
def random_ties(state: State) -> int:
    """The three rules above, with ties drawn evenly. `params`: weights, then 1 to mind channels."""
    largest, ties = -1.0, 0
    for queue in state.queues:
        weight = _weight(state, queue)
        if weight > largest:
            largest, ties = weight, 0
        ties += weight == largest
    passed = 0
    for queue in state.queues:
        if largest >= 0 and _weight(state, queue) == largest:
            passed += 1
            if state.random < passed / ties:
                return int(queue)
    return IDLE


@helper
def _weight(state: State, queue: int) -> float:
    if state.lengths[queue] == 0 or (state.params[-1] > 0 and not state.connected[queue]):
        return -1.0
    return float(state.params[queue] * state.lengths[queue])


@built_in(
    "random",
    needs=("shares",),
    params=lambda table, system: table.shares,
    fits=one_each,
    wastes=True,
)
def random(state: State) -> int:
    """Each queue with the probability in `shares`, even when it is empty."""
    choice, total = 0, 0.0
    for queue in range(len(state.params) - 1):
        total += state.params[queue]
        choice += state.random >= total
    return choice


@built_in(
    "lengths",
    needs=("order",),
    params=lambda table, system: map(system.names.index, table.order),
    fits=lambda params, queues: set(params) <= set(range(queues)),
    non_idling=True,
)
def priority(state: State) -> int:
    """The first non-empty queue in `order`."""
    for rank in range(len(state.params)):
        queue = int(state.params[rank])
        if state.lengths[queue] > 0:
            return queue
    return IDLE


@built_in("lengths", "position", non_idling=True, greedy=True)
def exhaustive(state: State) -> int:
    """Stay until the queue is empty, then take the next non-empty one in cyclic order."""
    return _next_waiting(state, state.position)


@built_in(
    *("lengths", "position", "memory", "server"),
    params=lambda table, system: [system.switches],
    fits=lambda params, queues: len(params) == 1,
    memory=lambda system: system.servers,
    non_idling=True,
)
def round_robin(state: State) -> int:
    """One turn at each non-empty queue, in cyclic order."""
    if state.params[0] == 0:  # no switch-over
        return _next_waiting(state, state.position + 1)
    own = state.server
    just_moved = state.memory[own] == state.position + 1  # and so has not had its turn here yet
    choice = _next_waiting(state, state.position if just_moved else state.position + 1)
    state.memory[own] = 0 if choice == state.position else choice + 1
    return choice


@helper
def _next_waiting(state: State, first: int) -> int:
    queues = len(state.lengths)
    for step in range(first, first + queues):
        queue = step - queues if step >= queues else step
        if state.lengths[queue] > 0:
            return queue
    return IDLE


@built_in("lengths", "connected", "ages", non_idling=True, greedy=True)
def oldest_first(state: State) -> int:
    """The connected queue whose next job has waited longest."""
    choice, oldest = IDLE, -1.0
    for queue in state.queues:
        if state.connected[queue] and state.lengths[queue] > 0 and state.ages[queue] > oldest:
            choice, oldest = queue, state.ages[queue]
    return choice


@built_in("lengths", "connected", "sizes", slotted=False, non_idling=True, greedy=True)
def shortest_first(state: State) -> int:
    """The queue whose next job has the least still to do."""
    choice, least = IDLE, np.inf
    for queue in state.queues:
        if can_take(state, queue) and state.sizes[queue] < least:
            choice, least = queue, state.sizes[queue]
    return choice


@built_in(
    *("lengths", "connected", "ages"),
    params=lambda table, system: [queue.deadline or 0 for queue in system.queues],
    fits=one_each,
    non_idling=True,
    greedy=True,
)
def earliest_deadline(state: State) -> int:
    """The queue whose next job is due first. Those with no deadline come last, oldest first."""
    choice, least, due = IDLE, np.inf, False
    for queue in state.queues:
        slack, has_one = state.params[queue] - state.ages[queue], state.params[queue] > 0
        if can_take(state, queue) and (has_one > due or (has_one == due and slack < least)):
            choice, least, due = queue, slack, has_one
    return choice


def _shares(table: Table, system: System) -> Sequence[float]:
    if table.shares and min(table.shares) == 0:
        raise InputError("fair needs shares above 0; to serve a queue last, use priority")
    return table.shares or [1.0] * len(system.queues)


@built_in(
    *("lengths", "connected", "rates", "memory", "pool", "work"),
    takes=("shares",),
    params=_shares,
    fits=lambda params, queues: len(params) == queues and min(params) > 0,
    memory=lambda system: len(system.pools) * (2 * len(system.queues) + 1),
    non_idling=True,
)
def fair(state: State) -> int:
    """So that busy queues get work in proportion to `shares`, with no credit saved while empty.

    This is start-time fair queueing (Goyal, Vin and Cheng, 1996). A queue's tag is the work that it
    has had ÷ its share, and the least tag goes next. A queue that comes back from being empty has
    its tag raised to the last one served.
    """
    queues, memory = len(state.lengths), state.memory
    # Each pool keeps that last tag, then what each tag was raised by, then which queues are busy.
    last = state.pool * (2 * queues + 1)
    raised, busy = last + 1, last + 1 + queues
    choice, least, most = IDLE, np.inf, memory[last]
    for queue in range(queues):
        tag = memory[raised + queue] + state.work[queue] / state.params[queue]
        if memory[busy + queue] == 0 and state.lengths[queue] > 0 and tag < memory[last]:
            memory[raised + queue] += memory[last] - tag
            tag = memory[last]
        memory[busy + queue] = state.lengths[queue] > 0
        most = max(most, tag) if state.rates[queue] > 0 else most
        if can_take(state, queue) and tag < least:
            choice, least = queue, tag
    if choice != IDLE:
        memory[last] = least
    elif memory[busy : busy + queues].sum() == 0:  # all start afresh
        memory[last] = most
    return choice
