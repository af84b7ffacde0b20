"""What is known of a system's stability without simulating it.

Each fact lists the keys that it accepts, so it says nothing of a key that nobody has thought about.
"""

import math
from typing import Final

import numpy as np

from queuesim.model.keys import unaccepted
from queuesim.model.system import SINGLE_SERVER, System
from queuesim.model.types import Bools
from queuesim.policies.built_in import record_of
from queuesim.policies.policy import Policy, rules_in

# Servers that are always there and run one job at a time, for clients that wait.
NETWORK: Final = {
    *SINGLE_SERVER,
    *("queues.next", "queues.discipline", "queues.deadline", "conflicts"),
    *("server.count", "server.preemptive", "server.cost"),
}
_SCALING: Final = {"server.min_count", "server.max_count", "server.startup"}
_FLEET: Final = {
    *(f"server.{key}" for key in ("concurrency", "slowdown", "uptime", "repair", "on_failure")),
    *("queues.patience", "queues.timeout", "queues.retry", *_SCALING),
}


def is_network(system: System, policy: Policy) -> bool:
    """Whether the scheduler is all that decides, on servers that never change."""
    rostered = any(pool.roster for pool in system.pools)
    decides = policy.dispatches or policy.interval < math.inf
    return not (rostered or decides or unaccepted(system, {*NETWORK, "queues.patience"}))


def always_stable(system: System) -> Bools:
    """The queues that patience bounds at any load.

    A job that was once taken never abandons. Such jobs can pile up under a pre-emptive server
    unless the oldest goes first, and so they can on a server that fails or shares its time.
    """
    if unaccepted(system, {*NETWORK, *_SCALING, "queues.patience", "queues.timeout"}):
        return np.zeros(len(system.queues), np.bool_)
    return np.array(
        [
            queue.patience is not None and (queue.discipline == "fifo" or not system.preempted[q])
            for q, queue in enumerate(system.queues)
        ]
    )


def serves_all(system: System, policy: Policy) -> bool:
    """Whether every job stays until it has been served, so that a load over 1 is unstable."""
    if unaccepted(system, NETWORK | _FLEET):
        return False
    records = map(record_of, rules_in(policy.dispatcher))
    rejects = not all(record and not record.rejects for record in records)
    drops = any(pool.on_failure == "drop" for pool in system.pools)
    for queue, patience in zip(system.queues, system.patiences, strict=True):
        buffered = queue.retry and queue.buffer is not None  # the test removes all other buffers
        cut_off = queue.timeout and queue.routes  # a job that times out goes no further
        loses = rejects or drops or patience or buffered or cut_off
        if loses and not (queue.retry and queue.retry.attempts == math.inf):
            return False
    return True
