"""The built-in schedulers that go by jobs' sizes, deadlines and shares of the work."""

from collections.abc import Sequence

import numpy as np

from queuesim.errors import InputError
from queuesim.model.system import System
from queuesim.policies.built_in import Options, built_in, one_each
from queuesim.policies.hook import IDLE, State, own_queues
from queuesim.policies.network_rules import can_take


@built_in("lengths", "connected", "sizes", slotted=False, non_idling=True)
def shortest_first(state: State) -> int:
    """The queue whose next job has the least still to do."""
    choice, least = IDLE, np.inf
    for queue in own_queues(state):
        if can_take(state, queue) and state.sizes[queue] < least:
            choice, least = queue, state.sizes[queue]
    return choice


@built_in(
    *("lengths", "connected", "ages"),
    params=lambda options, system: [queue.deadline or 0 for queue in system.queues],
    fits=one_each,
    non_idling=True,
)
def earliest_deadline(state: State) -> int:
    """The queue whose next job is due first. Those with no deadline come last, oldest first."""
    choice, least, due = IDLE, np.inf, False
    for queue in own_queues(state):
        slack, has_one = state.params[queue] - state.ages[queue], state.params[queue] > 0
        if can_take(state, queue) and (has_one > due or (has_one == due and slack < least)):
            choice, least, due = queue, slack, has_one
    return choice


def _shares(options: Options, system: System) -> Sequence[float]:
    if options.shares and min(options.shares) == 0:
        raise InputError("fair needs shares above 0; to serve a queue last, use priority")
    return options.shares or [1.0] * len(system.queues)


@built_in(
    *("lengths", "connected", "rates", "memory", "pool", "_work"),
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
        tag = memory[raised + queue] + state._work[queue] / state.params[queue]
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
