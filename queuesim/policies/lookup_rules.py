"""The optimum of a network, as a scheduler that looks its choices up in its `params`.

A state's key is the sum of its numbers, each times a stride. The table lists the keys at which the
choice changes. Past the backlogs that it covers, the scheduler goes by pressure, which is stable
wherever a policy can be if there is no switch-over (Tassiulas and Ephremides, 1992).

`params` holds, in order: the header; five rows of a number a queue; the routing matrix; a row for
each set of queues that may be served together; a row for each team of alike servers; the keys;
and their choices.
"""

from collections.abc import Sequence

from queuesim.jit import helper
from queuesim.policies.built_in import built_in
from queuesim.policies.hooks import IDLE, MOVING, SERVING, WASTING, State
from queuesim.policies.schedulers import can_take

# The header: whether there is switch-over, three counts, and three strides.
SWITCHES, SETS, TEAMS, RUNS, BY_POOL, BY_SERVER, BY_POSITION, HEADER = range(8)
LIMITS, COSTS, BY_BACKLOG, BY_LENGTH, BY_CHANNEL, ROWS = range(6)
# A team's row: its first server and two strides; then strides for serving and wasting each queue.
FIRST, AT, MOVE, TEAM = range(4)
_READS = "lengths", "connected", "position", "backlog", "server", "pool", "rates"


def _fits(params: Sequence[float], queues: int) -> bool:
    if len(params) < HEADER or any(count % 1 or count < 0 for count in params[SETS : RUNS + 1]):
        return False
    sets, teams, runs = map(int, params[SETS : RUNS + 1])
    size = HEADER + (ROWS + queues + sets) * queues + teams * (TEAM + 2 * queues) + 2 * runs
    return runs > 0 and len(params) == size and set(params[-runs:]) <= set(range(IDLE, queues))


@built_in(*_READS, listed=False, wastes=True, fits=_fits)
def lookup(state: State) -> int:
    """By what any scheduler can see. It reads only the fields that have a stride."""
    params, key = state.params, 0.0
    if params[BY_POOL]:
        key += params[BY_POOL] * state.pool
    if params[BY_SERVER]:
        key += params[BY_SERVER] * state.server
    if params[BY_POSITION]:
        key += params[BY_POSITION] * state.position
    return _choose(state, key)


@built_in(*_READS, "positions", "activities", listed=False, wastes=True, fits=_fits)
def lookup_servers(state: State) -> int:
    """Also by what every other server is doing. `BY_SERVER` is the stride of the team asked."""
    params, queues, key = state.params, len(state.backlog), 0.0
    first = HEADER + (ROWS + queues + int(params[SETS])) * queues
    team, row, width = 0, first, TEAM + 2 * queues
    for server in range(len(state.positions) if params[TEAMS] else 0):
        if team + 1 < params[TEAMS] and server >= params[row + width + FIRST]:
            team, row = team + 1, row + width
        position, activity = state.positions[server], state.activities[server]
        key += params[row + AT] * position + params[row + MOVE] * max(activity - MOVING + 1, 0)
        if SERVING <= activity <= WASTING:
            key += params[row + TEAM + queues * (activity == WASTING) + position]
        if server == state.server:
            key += params[BY_SERVER] * team
    return _choose(state, key)


@helper
def _choose(state: State, key: float) -> int:
    params, backlog = state.params, state.backlog
    queues = len(backlog)
    for queue in range(queues):
        at = HEADER + queue
        if backlog[queue] > params[at + LIMITS * queues]:
            return _by_pressure(state)
        key += params[at + BY_BACKLOG * queues] * backlog[queue]
        key += params[at + BY_LENGTH * queues] * state.lengths[queue]
        key += params[at + BY_CHANNEL * queues] * state.connected[queue]
    runs = int(params[RUNS])
    low, high = len(params) - 2 * runs, len(params) - runs
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if params[middle] <= key else (low, middle)
    return int(params[low + runs])


@helper
def _by_pressure(state: State) -> int:
    """The most pressed queue of the most pressed set. With switch-over, empty a queue first."""
    params, queues = state.params, len(state.backlog)
    if params[SWITCHES] and state.lengths[state.position] > 0:
        return state.position
    costs, routing = HEADER + COSTS * queues, HEADER + ROWS * queues
    choice, heaviest = IDLE, 0.0
    for members in range(int(params[SETS])):
        first, largest, total = IDLE, 0.0, 0.0
        for queue in range(queues):
            if params[routing + (queues + members) * queues + queue] and can_take(state, queue):
                pressure = params[costs + queue] * state.backlog[queue]
                for onward in range(queues):
                    weight = params[costs + onward] * state.backlog[onward]
                    pressure -= params[routing + queue * queues + onward] * weight
                pressure *= state.rates[queue]
                total += max(pressure, 0.0)
                if pressure > largest or (first == IDLE and pressure == 0):
                    first, largest = queue, pressure
        if total > heaviest or choice == IDLE:
            choice, heaviest = first, total
    return choice
