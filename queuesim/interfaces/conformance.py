"""A check for the authors of schedulers."""

from collections.abc import Sequence

import numpy as np

from queuesim import limits
from queuesim.arguments import checked
from queuesim.compiled import CompiledEngine
from queuesim.config.scenario import Scenario
from queuesim.config.tables.schedulers import Entry
from queuesim.errors import InputError, SchedulerError
from queuesim.model.streams import children, root
from queuesim.policies.hook import Rule
from queuesim.setup import prepare_queues
from queuesim.setup.policies import policy_of
from queuesim.simulation import SimpyEngine

SLOTS = 1000


@checked
def check_scheduler(
    function: Rule,
    scenario: Scenario | None = None,
    *,
    queues: int = 2,
    params: Sequence[float] = (),
) -> None:
    """Raise a `SchedulerError` unless the function is a sound scheduler.

    It must answer validly, compile, and choose alike on both engines. It is tried on the
    scenario's queues, or else on `queues` queues that are idle, busy and overloaded in turn.
    """
    if not 1 <= queues <= limits.QUEUES:
        raise InputError(f"queues must be from 1 to {limits.QUEUES:,}, not {queues}")
    loads = [[{"arrivals": min(load / queues, 1), "buffer": 50}] * queues for load in (0, 0.8, 2)]
    for each in [scenario] if scenario else [Scenario(queues=q, schedulers=["lqf"]) for q in loads]:
        system = prepare_queues(each, use="check_scheduler").system
        entry = Entry.model_validate({"kind": function, "params": params})
        policy, keys = policy_of(entry, system, each.folder), children(root(0), np.arange(4))
        areas = []
        for engine in SimpyEngine, CompiledEngine:
            simulation = engine(system, policy).start(keys)
            simulation.advance(SLOTS * system.tick)
            areas.append(simulation.totals.area)
        if not np.allclose(areas[0], areas[1], rtol=1e-9):
            raise SchedulerError(
                f"scheduler '{policy.name}' chooses differently on the two engines; take random "
                "numbers only from state.random, and keep what it remembers in state.memory"
            )
