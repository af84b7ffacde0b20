"""The built-in dispatchers. Each is written as a user's would be, and ties go to the first."""

from typing import Final

import numpy as np

from queuesim.policies.built_in import Key, built_in, one_each
from queuesim.policies.hooks import DISPATCHER, REJECT, SHARED, DispatcherState

# A multiplicative congruential generator whose successive numbers are spread most evenly
# (Fishman and Moore, 1986).
_MODULUS: Final = 2**31 - 1
_MULTIPLIER: Final = 950_706_376


@built_in(hook=DISPATCHER, shares_lines=True)
def shared(state: DispatcherState) -> int:
    """The queue's shared line, from which any free server takes it."""
    return SHARED


@built_in("servers", "random", hook=DISPATCHER)
def random(state: DispatcherState) -> int:
    """Any server."""
    return int(state.random * len(state.servers))


@built_in(
    *("queue", "servers", "memory"),
    hook=DISPATCHER,
    params=lambda table, system: system.team_of,
    fits=lambda params, queues: len(params) == queues and set(params) <= set(range(queues)),
    memory=lambda system: len(system.queues),
)
def round_robin(state: DispatcherState) -> int:
    """The next server after the last one used, in a cycle."""
    team, servers = int(state.params[state.queue]), state.servers  # each team has its own cycle
    low, high = 0, len(servers)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if servers[middle] < state.memory[team] else (low, middle)
    place = low if low < len(servers) else 0
    state.memory[team] = servers[place] + 1
    return place


@built_in("fewest", hook=DISPATCHER)
def fewest_jobs(state: DispatcherState) -> int:
    """The server that has the fewest jobs: join the shortest queue."""
    return int(state.fewest)


@built_in(
    *("jobs", "servers", "random"),
    hook=DISPATCHER,
    keys={"choices": Key(2)},
    fits=lambda params, queues: len(params) == 1 and 1 <= params[0] <= 1000,
)
def power_of(state: DispatcherState) -> int:
    """The server that has the fewest jobs, of `choices` that are drawn with replacement."""
    jobs, number = state.jobs, 1 + int(state.random * (_MODULUS - 1))
    best = int(state.random * len(state.servers))
    for _ in range(int(state.params[0]) - 1):
        number = number * _MULTIPLIER % _MODULUS
        other = number * len(jobs) // _MODULUS
        best = other if jobs[other] < jobs[best] else best
    return best


@built_in("size", "work", "speeds", hook=DISPATCHER)
def least_work(state: DispatcherState) -> int:
    """The server that would be done soonest: the least (work + size) ÷ speed."""
    best, least = 0, np.inf
    for place in range(len(state.work)):
        time = (state.work[place] + state.size) / state.speeds[place]
        if time < least:
            best, least = place, time
    return best


@built_in(
    *("queue", "backlog"),
    hook=DISPATCHER,
    keys={
        "below": Key(tunable=lambda table, system: (1, 100 + 4 * system.widths.sum()), whole=True)
    },
    fits=lambda params, queues: one_each(params, 1),
    shares_lines=True,
    rejects=True,
)
def admit(state: DispatcherState) -> int:
    """The shared line, while its queue's backlog is under `below`. Otherwise it is rejected."""
    return SHARED if state.backlog[state.queue] < state.params[0] else REJECT
