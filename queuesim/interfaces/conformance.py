"""Checks for the authors of schedulers, dispatchers and scalers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from queuesim import limits
from queuesim.arguments import checked
from queuesim.compiled.checking import check_compiled
from queuesim.compiled.engine import CompiledEngine
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError, SchedulerError
from queuesim.model.streams import children, root
from queuesim.policies.hooks import DISPATCHER, SCALER, SCHEDULER, Function, Hook
from queuesim.policies.policy import rules_in
from queuesim.setup import prepare_queues
from queuesim.simulation.engine import SimpyEngine

_SLOTS = 1000
_LOADS = (0, 0.8, 2)  # idle, busy and overloaded


@checked
def check_scheduler(
    function: Function,
    scenario: Scenario | None = None,
    *,
    queues: int = 2,
    params: Sequence[float] = (),
) -> None:
    """Raise a `SchedulerError` unless the function is a sound scheduler.

    It must answer validly, compile, and choose alike on both engines. It is tried on the
    scenario's queues, or else on `queues` queues that are idle, busy and overloaded in turn.
    """
    _check_count("queues", queues, limits.QUEUES)
    loads = [[{"arrivals": min(load / queues, 1), "buffer": 50}] * queues for load in _LOADS]
    _check(
        SCHEDULER, function, params, [scenario] if scenario else [Scenario(queues=q) for q in loads]
    )


@checked
def check_dispatcher(
    function: Function,
    scenario: Scenario | None = None,
    *,
    servers: int = 4,
    params: Sequence[float] = (),
) -> None:
    """The same for a dispatcher: on the scenario, or else on a pool of this many servers."""
    _check_count("servers", servers, limits.SERVERS)
    _check(
        DISPATCHER, function, params, [scenario] if scenario else _fleets(servers, count=servers)
    )


@checked
def check_scaler(
    function: Function,
    scenario: Scenario | None = None,
    *,
    servers: int = 10,
    params: Sequence[float] = (),
) -> None:
    """The same for a scaler: on the scenario, or else on a pool of up to this many servers."""
    _check_count("servers", servers, limits.SERVERS)
    pool = {"max_count": servers, "startup": 5, "cost": 1}
    _check(SCALER, function, params, [scenario] if scenario else _fleets(servers, **pool))


def _check_count(name: str, count: int, most: int) -> None:
    if not 1 <= count <= most:
        raise InputError(f"{name} must be from 1 to {most:,}, not {count}")


def _fleets(servers: int, **pool: Any) -> list[Scenario]:
    queues = [[{"arrivals": load * servers, "buffer": 50 * servers}] for load in _LOADS]
    return [Scenario(time="continuous", server=pool, queues=each) for each in queues]


def _check(hook: Hook, function: Function, params: Sequence[float], on: list[Scenario]) -> None:
    rules = [{"kind": function, "params": params}]
    changes: dict[str, Any] = {hook.key: rules, "mixtures": {}, "learn": None}
    for scenario in on:
        setup = prepare_queues(scenario.replace(changes), use=f"check_{hook.name}")
        system, (decider,) = setup.system, setup.listed[hook]
        policy, keys, areas = setup.policy_with(decider), children(root(0), np.arange(4)), []
        for engine in SimpyEngine, CompiledEngine:
            simulation = engine(system, policy).start(keys)
            simulation.advance(
                max(_SLOTS * system.tick, 10 * policy.interval if hook == SCALER else 0)
            )
            areas.append(np.append(simulation.totals.area, simulation.totals.pools.paid))
        if not np.allclose(areas[0], areas[1], rtol=1e-9):
            raise SchedulerError(
                f"{hook.name} '{policy.name}' chooses differently on the two engines; take random "
                "numbers only from state.random, and keep what it remembers in state.memory"
            )
        for rule in rules_in(decider):
            check_compiled(rule, system, setup.horizon)
