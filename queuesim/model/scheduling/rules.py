"""The built-in schedulers. Each is written just as a user's own would be.

The exact solver follows `state.random` through comparisons only, so these do nothing else with it.
"""

from queuesim.jit import helper
from queuesim.model.scheduling.hook import IDLE, Rule, Scheduler, State


@helper
def serve(state: State) -> int:
    """One queue, even when it is empty."""
    return int(state.params[0])


@helper
def lqf(state: State) -> int:
    """The longest non-empty queue."""
    choice, longest = IDLE, 0
    for queue in range(len(state.lengths)):
        if state.lengths[queue] > longest:
            choice, longest = queue, state.lengths[queue]
    return choice


@helper
def lcq(state: State) -> int:
    """The longest connected non-empty queue."""
    choice, longest = IDLE, 0
    for queue in range(len(state.lengths)):
        length = state.lengths[queue] * state.connected[queue]
        if length > longest:
            choice, longest = queue, length
    return choice


@helper
def max_weight(state: State) -> int:
    """The connected non-empty queue with the largest cost × service rate × length."""
    choice, largest = IDLE, -1.0
    for queue in range(len(state.lengths)):
        weight = state.params[queue] * state.lengths[queue]
        if state.connected[queue] and state.lengths[queue] > 0 and weight > largest:
            choice, largest = queue, weight
    return choice


@helper
def random_ties(state: State) -> int:
    """The three rules above, with ties drawn evenly. `params`: weights, then 1 to mind channels."""
    largest, ties = -1.0, 0
    for queue in range(len(state.lengths)):
        weight = _weight(state, queue)
        if weight > largest:
            largest, ties = weight, 0
        ties += weight == largest
    passed = 0
    for queue in range(len(state.lengths)):
        if largest >= 0 and _weight(state, queue) == largest:
            passed += 1
            if state.random < passed / ties:
                return queue
    return IDLE


@helper
def _weight(state: State, queue: int) -> float:
    if state.lengths[queue] == 0 or (state.params[-1] > 0 and not state.connected[queue]):
        return -1.0
    return float(state.params[queue] * state.lengths[queue])


@helper
def random(state: State) -> int:
    """Each queue with the probability in `shares`, even when it is empty."""
    choice, total = 0, 0.0
    for queue in range(len(state.params) - 1):
        total += state.params[queue]
        choice += state.random >= total
    return choice


@helper
def priority(state: State) -> int:
    """The first non-empty queue in `order`."""
    for rank in range(len(state.params)):
        queue = int(state.params[rank])
        if state.lengths[queue] > 0:
            return queue
    return IDLE


@helper
def exhaustive(state: State) -> int:
    """Stay until the queue is empty, then take the next non-empty one in cyclic order."""
    return _next_waiting(state, state.position)


@helper
def round_robin(state: State) -> int:
    """One turn at each non-empty queue, in cyclic order."""
    if state.params[0] == 0:  # no switch-over
        return _next_waiting(state, state.position + 1)
    just_moved = state.memory[0] == state.position + 1  # and so has not had its turn here yet
    choice = _next_waiting(state, state.position if just_moved else state.position + 1)
    state.memory[0] = 0 if choice == state.position else choice + 1
    return choice


@helper
def _next_waiting(state: State, first: int) -> int:
    queues = len(state.lengths)
    for step in range(first, first + queues):
        queue = step - queues if step >= queues else step
        if state.lengths[queue] > 0:
            return queue
    return IDLE


@helper
def oldest_first(state: State) -> int:
    """The connected queue whose oldest packet has waited longest."""
    choice, oldest = IDLE, -1.0
    for queue in range(len(state.lengths)):
        if state.connected[queue] and state.lengths[queue] > 0 and state.ages[queue] > oldest:
            choice, oldest = queue, state.ages[queue]
    return choice


RULES: dict[str, Rule] = {
    rule.__name__: rule
    for rule in (
        serve,
        lqf,
        lcq,
        max_weight,
        random_ties,
        random,
        priority,
        exhaustive,
        round_robin,
        oldest_first,
    )
}


def is_built_in(scheduler: Scheduler) -> bool:
    return scheduler.rule in RULES.values()
