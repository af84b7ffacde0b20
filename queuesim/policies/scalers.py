"""The built-in scalers. Each is written as a user's would be."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.policies.built_in import Key, Table, built_in
from queuesim.policies.hooks import SCALER, ScalerState

_TOLERANCE: Final = 0.1 + 1e-12  # Kubernetes' own, and rounding


@helper
def rounded_up(servers: float) -> float:
    """An excess that is only rounding does not count."""
    return float(np.ceil(servers - 1e-9))


@built_in(
    "pool",
    hook=SCALER,
    params=lambda table, system: system.first_counts,
    fits=lambda params, queues: len(params) > 0,
)
def fixed(state: ScalerState) -> float:
    """The scenario's `count`."""
    return float(state.params[state.pool])


def _windows(table: Table, system: System) -> tuple[float, float]:
    return 0, 1800


@built_in(
    *("pool", "load", "time", "memory"),
    hook=SCALER,
    keys={"beta": Key(1, lambda table, system: (-1, 6)), "window": Key(60, _windows, seconds=True)},
    takes=("interval",),
    params=lambda table, system: system.throughputs,
    fits=lambda params, queues: len(params) > 2 and min(params[2:]) > 0,
    memory=lambda system: 2 * len(system.pools),
)
def square_root(state: ScalerState) -> float:
    """R + `beta` × √R, where R is the servers' worth of the load, smoothed over `window`."""
    beta, window, memory = state.params[0], state.params[1], state.memory
    smoothed, last_asked = 2 * state.pool, 2 * state.pool + 1
    interval = state.time - memory[last_asked]
    # The mean of all the loads until they fill the window, and then an exponential average.
    weight = interval / max(min(window, state.time), interval) if memory[last_asked] else 1.0
    memory[smoothed] += weight * (state.load - memory[smoothed])
    memory[last_asked] = state.time
    servers = max(memory[smoothed], 0.0) / state.params[2 + state.pool]
    return float(servers + beta * math.sqrt(servers))


def _targets(table: Table, system: System) -> tuple[float, float]:
    """Of a utilisation, or of the jobs for each server, which may run many at once."""
    at_once = max(min(pool.concurrency, 100) for pool in system.pools)
    return 0.1, 10 * at_once if table.metric == "backlog" else 1


def _histories(table: Table, system: System) -> list[float]:
    """Where each pool's part of the memory starts, and where the last ends."""
    return [0, *(system.counts + 2).cumsum()]


def _histories_fit(params: Sequence[float], queues: int) -> bool:
    return len(params) > 4 and params[0] > 0 and params[3] == 0 and min(np.diff(params[3:])) > 2


@built_in(
    *("pool", "count", "ready", "backlog", "utilisation", "time", "memory"),
    hook=SCALER,
    keys={
        "target": Key(0.8, _targets),
        "window": Key(300, _windows, seconds=True),
        "metric": Key(0),  # 1 for the backlog
    },
    takes=("interval",),
    params=_histories,
    fits=_histories_fit,
    memory=lambda system: int((system.counts + 2).sum()),
)
def hpa(state: ScalerState) -> float:
    """What Kubernetes' Horizontal Pod Autoscaler would ask for."""
    params, memory, count = state.params, state.memory, state.count
    # After a flag, a pool's memory holds for each count 1 + the time when it was last recommended.
    begun, most = int(params[3 + state.pool]), int(params[4 + state.pool]) - 1
    zero = begun + 1
    if not memory[begun]:
        memory[begun] = memory[min(zero + count, most)] = 1
    recommended = _recommendation(state)
    memory[int(min(zero + recommended, most))] = 1 + state.time
    if recommended >= count:
        return min(recommended, max(2 * count, count + 4))
    window = params[1] - 1e-12 * (1 + state.time)  # one made exactly a window ago has lapsed
    for kept in range(min(count, most - zero), int(recommended), -1):
        if memory[zero + kept] and 1 + state.time - memory[zero + kept] < window:
            return kept
    return recommended


@helper
def _recommendation(state: ScalerState) -> float:
    count, ready = state.count, state.ready
    if ready == 0:  # there is nothing to measure; from no server at all, a job wakes one
        return float(max(count, min(state.backlog, 1)))
    measure = state.backlog / ready if state.params[2] else state.utilisation
    ratio = measure / state.params[0]
    enough_are_starting = ratio > 1 and ratio * ready / count <= 1 + _TOLERANCE
    if abs(ratio - 1) <= _TOLERANCE or enough_are_starting:
        return float(count)
    return rounded_up(ratio * ready)
