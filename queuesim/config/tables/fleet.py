"""The checks on sharing, scaling, failures and retries that span several keys."""

import math
from collections.abc import Sequence

from queuesim import limits
from queuesim.model.keys import changed_keys
from queuesim.model.pools import Pool
from queuesim.model.queues import Queue

_IN_SLOTS = {"name", "serves", "count", "switchover", "preemptive"}  # the keys that a pool may have
_OF_SCALERS = ("min_count", "startup")


def check_fleet(queues: Sequence[Queue], pools: dict[str, Pool], time: str, scales: bool) -> None:
    """`pools` go by the key that holds each. `scales` is whether any scaler is not `fixed`."""
    if time == "slotted":
        keys = [
            f"{at}.{k}" for at, p in pools.items() for k in changed_keys(p) if k not in _IN_SLOTS
        ]
        keys += [f"{at}.count" for at, pool in pools.items() if not isinstance(pool.count, int)]
        for i, queue in enumerate(queues):
            keys += [f"queues[{i}].{key}" for key in ("timeout", "retry") if getattr(queue, key)]
        for key in keys:
            raise ValueError(f'{key}: needs time = "continuous"')
    if scales and not any(pool.max_count for pool in pools.values()):
        raise ValueError(f"{next(iter(pools))}.max_count: is missing, and a scaler needs it")
    for at, pool in pools.items():
        for check in _check_sharing, _check_scaling, _check_failures:
            try:
                check(pool)
            except ValueError as error:
                raise ValueError(f"{at}.{error}") from None


def _check_sharing(pool: Pool) -> None:
    most, slowdown = pool.concurrency, pool.slowdown
    if limits.CONCURRENCY < most < math.inf:
        raise ValueError(f"concurrency: is over the limit of {limits.CONCURRENCY:,}; use inf")
    if most > 1 and slowdown is None:
        raise ValueError(
            "slowdown: is missing, and a concurrency over 1 needs it: 0 if jobs do not slow "
            "each other, 1 if they share the server's time, or what you have measured"
        )
    if isinstance(slowdown, tuple) and len(slowdown) != most:
        raise ValueError(
            f"slowdown: a list needs a factor for each number of jobs from 1 to concurrency, "
            f"which is {most:g}, and has {len(slowdown)}"
        )
    for key in "preemptive", "switchover":
        if pool.shares_time and getattr(pool, key):
            raise ValueError(f"{key}: cannot be combined with concurrency and slowdown")


def _check_scaling(pool: Pool) -> None:
    given = [key for key in (*_OF_SCALERS, "max_count") if key in changed_keys(pool)]
    if given and not isinstance(pool.count, int):
        raise ValueError(f"{given[0]}: is for scalers, and a roster sets this pool's count")
    if given and not pool.max_count:
        raise ValueError(f"{given[0]}: has no effect without max_count, as it is for scalers")
    if pool.max_count and not pool.min_count <= pool.first_count <= pool.max_count:
        bounds = f"min_count ({pool.min_count}) and max_count ({pool.max_count})"
        raise ValueError(f"count: is {pool.first_count}, and must be between {bounds}")


def _check_failures(pool: Pool) -> None:
    if (pool.uptime is None) != (pool.repair is None):
        given, missing = ("repair", "uptime") if pool.uptime is None else ("uptime", "repair")
        raise ValueError(f"{missing}: is missing, and {given} needs it")
    for key in "uptime", "repair":
        if getattr(pool, key) == 0:
            raise ValueError(f"{key}: must be above 0")
    fails = bool(pool.uptime or pool.outages)
    if fails and not pool.on_failure:
        raise ValueError(
            'on_failure: is missing; set it to "resume" if a failed server\'s running jobs wait '
            'again, or "drop" if they are lost'
        )
    if pool.on_failure and not fails:
        raise ValueError("on_failure: has no effect without uptime or outages; remove it")
    for i, outage in enumerate(pool.outages):
        if outage.servers > pool.most:
            raise ValueError(
                f"outages[{i}].servers: is {outage.servers}, and the pool has at most {pool.most}"
            )
