"""The cost that every engine reports and every learner lowers."""

import math
from collections.abc import Iterable

import numpy as np

from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints

LOSS_MARGIN = 0.01  # the share of jobs that a policy may lose beyond the least, and still be best


def cost(system: System, area: Floats | Ints, lost: Floats) -> Floats:
    """From the area under each queue's backlog, and the jobs that it dropped or that abandoned it.

    The first axis of both runs over the queues.
    """
    return np.asarray(system.costs @ area + system.drop_costs @ lost)


def counts_servers(system: System) -> bool:
    """Whether scalers run and servers have no price, so that the fewest of them is best."""
    return system.scales and all(pool.cost is None for pool in system.pools)


def loss_is_free(system: System, targets: Iterable[Target]) -> bool:
    """Whether the user has neither priced nor limited lost jobs, so that losing them saves cost."""
    priced = any(queue.drop_cost is not None for queue in system.queues)
    return not priced and not any(t.metric.name == "loss" and not t.implied for t in targets)


def loss_limit(losses: Iterable[float]) -> float:
    """Where loss is free, the most that the best of some policies with these losses may lose."""
    return min(losses, default=math.inf) + LOSS_MARGIN
