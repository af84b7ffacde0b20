"""The cost that every engine reports and every learner lowers."""

import numpy as np

from queuesim.model.system import System
from queuesim.model.types import Floats, Ints


def cost(system: System, area: Floats | Ints, lost: Floats) -> Floats:
    """From the area under each queue's backlog, and the jobs that it dropped or that abandoned it.

    The first axis of both runs over the queues.
    """
    return np.asarray(system.costs @ area + system.drop_costs @ lost)
