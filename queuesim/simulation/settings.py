"""The first values of the fields that both engines' queues, pools and replications have."""

import math
from typing import Any

from queuesim.model.system import System
from queuesim.policies.policy import Policy


def switches(system: System, policy: Policy) -> dict[str, bool]:
    """What a replication has to do, beyond what every one does."""
    scales = policy.interval < math.inf
    changing = any(pool.varies or pool.shares_time for pool in system.pools)
    return {
        "continuous": system.continuous,
        "end_to_end": system.end_to_end,
        "clients": any(queue.timeout or queue.retry for queue in system.queues),
        "dispatches": policy.dispatches,
        "own_lines": policy.own_lines,
        "scales": scales,
        "fleet": changing or scales or policy.dispatches,
    }


def queue_settings(system: System) -> list[dict[str, Any]]:
    return [
        {
            "number": q,
            "buffer": int(system.buffers[q]),
            "deadline": queue.deadline or math.inf,
            "timeout": queue.timeout or math.inf,
            "attempts": queue.retry.attempts if queue.retry else 1,
            "discipline": ("fifo", "lifo", "shortest").index(queue.discipline),
        }
        for q, queue in enumerate(system.queues)
    ]


def pool_settings(system: System) -> list[dict[str, Any]]:
    found, factors = [], 1
    for p, pool in enumerate(system.pools):
        measured = pool.slowdown if isinstance(pool.slowdown, tuple) else ()
        places = int(pool.concurrency) if pool.concurrency < math.inf else 1
        settings = {
            "number": p,
            "preemptive": pool.preemptive,
            "shares_time": pool.shares_time,
            "concurrency": pool.concurrency,
            "places": places,
            "share": 1 / places,
            "slowdown": 0 if measured else pool.slowdown or 0,
            "factors": factors if measured else 0,
        }
        found.append(settings | dict.fromkeys(("count", "ready", "paying"), pool.first_count))
        factors += len(measured)
    return found


def factors_of(system: System) -> list[float]:
    """The measured slowdowns of all pools, after a place that stands for none."""
    lists = (pool.slowdown for pool in system.pools if isinstance(pool.slowdown, tuple))
    return [1.0, *(factor for factors in lists for factor in factors)]
