"""Check a user's function, compiled, against the same function in plain Python.

They can differ: compiled whole numbers have 64 bits, and a negative power of one is 0.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from queuesim.compiled import hooks
from queuesim.compiled.engine import CompiledEngine
from queuesim.compiled.hooks import CannotCompile
from queuesim.model.system import System
from queuesim.policies.hooks import (
    DISPATCHER,
    SCHEDULER,
    DispatcherState,
    Rule,
    ScalerState,
    SchedulerState,
    frozen,
    strict_division,
)
from queuesim.policies.policy import Policy, actions

__all__ = ["CannotCompile", "check_compiled"]

_STATES = 300
_LONGEST = 1000  # backlog


def check_compiled(rule: Rule, system: System, horizon: float) -> None:
    """Raise `CannotCompile` unless it compiles, and answers alike in states like the system's."""
    policy = Policy.of(actions(system.names)[-1]).with_decider(rule)
    for _ in range(2):  # what was compiled earlier may have frozen a value that has since changed
        function = CompiledEngine(system, policy).functions[rule]
        if not (difference := _difference(rule, function, system, horizon)):
            return
        hooks.forget(rule)
    raise CannotCompile(
        f"{rule.hook.name} '{rule.name}' chooses differently when it is compiled: {difference}. "
        "Compiled whole numbers have 64 bits and no negative powers, and random numbers must come "
        "from state.random"
    )


def _difference(rule: Rule, compiled: Any, system: System, horizon: float) -> str | None:
    memories = np.zeros((2, rule.memory))
    for state in _states(rule, system, horizon):
        fast = _outcome(compiled, state._replace(memory=memories[0]))
        plain = _outcome(rule.function, state._replace(memory=memories[1]))
        if isinstance(fast, str) and isinstance(plain, str):
            memories[0] = memories[1]  # a state that the run may never meet
        elif not (_same(fast, plain) and _same(*memories)):
            return f"it gave {fast}, where plain Python gave {plain}" + (
                ", and wrote something else to its memory" * _same(fast, plain)
            )
    return None


def _outcome(function: Callable[[Any], Any], state: Any) -> float | str:
    try:
        with warnings.catch_warnings(action="ignore"), strict_division():
            return float(function(state))
    except (Exception, SystemExit) as error:
        return f"a {type(error).__name__}"


def _same(fast: Any, plain: Any) -> bool:
    if isinstance(fast, str) or isinstance(plain, str):
        return False
    return bool(np.allclose(fast, plain, rtol=1e-9, atol=0, equal_nan=True))


def _states(rule: Rule, system: System, horizon: float) -> Iterator[Any]:
    """Of all magnitudes, from the start to the horizon."""
    rng, queues = np.random.default_rng(0), len(system.queues)
    params = frozen(np.array(rule.params, np.float64))
    connected = np.array([queue.connected for queue in system.queues])

    def jobs(count: int) -> Any:
        return rng.integers(0, int(_LONGEST ** rng.random()) + 1, count)

    for time in np.geomspace(system.tick, max(horizon, system.tick), _STATES).tolist():
        time = time if system.continuous else int(time)
        backlog, shared = np.minimum(jobs(queues), system.buffers), (rng.random(), params, params)
        server = int(rng.integers(system.servers))
        pool = int(system.counts.cumsum().searchsorted(server, "right"))
        q = int(rng.choice(np.flatnonzero(system.speeds[pool])))
        sizes = rng.exponential(system.mean_sizes) if system.continuous else np.ones(queues)
        if rule.hook == SCHEDULER:
            lengths = backlog * (system.speeds[pool] > 0)
            ages = (lengths > 0) * np.ceil(rng.random(queues) * (backlog + 1)) * sizes
            up = frozen(rng.random(queues) < connected)
            arrays: Any = ages, backlog, sizes * (lengths > 0), system.pool_rates[pool]
            fields: Any = frozen(lengths), up, q, time, *shared, *map(frozen, arrays), server, pool
            yield SchedulerState(*fields)
        elif rule.hook == DISPATCHER:
            speeds = system.speeds[:, q].repeat(system.counts)
            own = jobs(len(servers := np.flatnonzero(speeds)))
            work = own * rng.exponential(system.mean_sizes[q], len(own))
            arrays = own, work, speeds[servers], servers, backlog
            fields = q, float(sizes[q]), *map(frozen, arrays), time, *shared
            yield DispatcherState(*fields)
        else:
            count = int(rng.integers(1, system.counts[pool] + 1))
            ready, load = int(rng.integers(1, count + 1)), rng.exponential(count)
            yield ScalerState(
                pool, count, ready, int(backlog.sum()), rng.random(), load, time, *shared
            )
