"""The dispatch index: a job goes to the server with the least index, which `tune` learns.

With `own` = size ÷ speed and `wait` = work ÷ speed, both in units of a typical job's time, it is

    wait + own + own × (a × log(1 + wait) + b × log(1 + own) + c)
         + d × log(1 + wait) + e × wait + f × jobs + g.

With all coefficients at 0, that is `least_work`. The first three price what this job will cost
those that come after it, and so let some servers be kept free for short jobs.

Its `params` are the number of knots, and then a row for each queue: the unit of time, and a to g at
each knot. Knots are spread evenly over the servers on duty, and a server between two takes a blend.
"""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.policies.built_in import Table, built_in
from queuesim.policies.hooks import DISPATCHER, DispatcherState

FEATURES: Final = (
    *("own × log(1 + wait)", "own × log(1 + own)", "own"),
    *("log(1 + wait)", "wait", "jobs", "constant"),
)
WIDTH: Final = len(FEATURES)
OWN_BY_WAIT, OWN_BY_OWN, OWN, LOG_WAIT, WAIT, JOBS, CONSTANT = range(WIDTH)
KNOTS: Final = 10  # at the most; up to this many servers each have their own


def coefficients(params: Floats, queues: int) -> Floats:
    """A view of them, as [queue, knot, feature]."""
    return params[1:].reshape(queues, -1)[:, 1:].reshape(queues, -1, WIDTH)


def _params(table: Table, system: System) -> Sequence[float]:
    queues = len(system.queues)
    if table.params is not None:
        if not _fits(table.params, queues):
            raise InputError(f"params must be those of a dispatch index for {queues} queues")
        return list(table.params)
    knots = min(system.servers_at.max(), KNOTS)
    rows = np.zeros((queues, 1 + WIDTH * knots))
    speeds = system.counts @ system.speeds / system.servers_at
    teams, flows = np.array(system.team_of), system.flows + 1e-300
    times = np.bincount(teams, flows * system.mean_sizes / speeds) / np.bincount(teams, flows)
    rows[:, 0] = times[teams]
    return [knots, *rows.ravel()]


def _fits(params: Sequence[float], queues: int) -> bool:
    if not params or params[0] not in range(1, len(params)):
        return False
    row = 1 + WIDTH * int(params[0])
    return len(params) == 1 + queues * row and min(params[1::row]) > 0


@built_in(
    *("queue", "size", "jobs", "work", "speeds"),
    hook=DISPATCHER,
    takes=("params",),
    params=_params,
    fits=_fits,
    times=lambda params, queues: range(1, len(params), len(params[1:]) // queues),
)
def dispatch_index(state: DispatcherState) -> int:
    """The server with the least index, a function of its work and the job that `tune` learns."""
    params, servers = state.params, len(state.work)
    first, last_knot = 2 + state.queue * (1 + WIDTH * int(params[0])), int(params[0]) - 1
    spacing, best, least = last_knot / max(servers - 1, 1), 0, np.inf
    speed = own = log_own = per_size = 0.0
    for place in range(servers):
        if state.speeds[place] != speed:  # the servers of a pool share a logarithm
            speed = state.speeds[place]
            per_size = 1 / (speed * params[first - 1])
            own = state.size * per_size
            log_own = math.log(1 + own)
        wait = state.work[place] * per_size
        features = own, log_own, wait, math.log(1 + wait) if wait > 0 else 0.0, state.jobs[place]
        knot = int(place * spacing)
        index = _index(params, first + knot * WIDTH, features)
        share = place * spacing - knot
        if share > 0 and knot < last_knot:
            index += share * (_index(params, first + (knot + 1) * WIDTH, features) - index)
        if index < least:
            best, least = place, index
    return best


@helper
def _index(params: Floats, at: int, features: tuple[float, float, float, float, int]) -> float:
    own, log_own, wait, log_wait, jobs = features
    terms = own * log_wait, own * log_own, own, log_wait, wait, float(jobs), 1.0
    index = wait + own
    for feature in range(WIDTH):
        index += params[np.uint64(at + feature)] * terms[feature]
    return float(index)
