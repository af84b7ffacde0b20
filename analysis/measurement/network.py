"""A system's queues, routes and pools, as a run's document gives them."""

import math

from queuesim.model import capacity
from queuesim.model.system import System
from queuesim.storage.records.run import Network, NetworkPool, NetworkQueue


def describe(system: System) -> Network:
    names, loads = system.names, capacity.pool_loads(system).tolist()
    return Network(
        queues=[
            NetworkQueue(name=queue.name, rate=rate, next=dict(queue.routes))
            for queue, rate in zip(system.queues, system.rates.tolist(), strict=True)
        ],
        pools=[
            NetworkPool(name=p.name, count=p.most, load=finite(load), serves=dict(p.speeds(names)))
            for p, load in zip(system.pools, loads, strict=True)
        ],
        conflicts=[[names[q] for q in group] for group in system.conflicts],
    )


def finite(load: float) -> float | None:
    return load if math.isfinite(load) else None
