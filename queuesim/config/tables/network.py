"""The checks on queues, servers, routes and conflicts that span several keys."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from queuesim import limits
from queuesim.errors import InputError, at, suggest
from queuesim.model.arrivals.processes import Poisson
from queuesim.model.arrivals.trace import Trace
from queuesim.model.capacity import reachable
from queuesim.model.pools import Pool, RosterFile
from queuesim.model.queues import Queue


def check_network(
    queues: Sequence[Queue],
    pools: dict[str, Pool],
    conflicts: Sequence[Sequence[str]],
    time: str,
) -> None:
    """`pools` go by the key that holds each."""
    names = [queue.name for queue in queues]
    _once(names, "queues")
    _once([pool.name for pool in pools.values()], "servers")
    fed = {name for queue in queues for name, chance in queue.routes.items() if chance}
    for i, queue in enumerate(queues):
        _check_clock(queue, f"queues[{i}]", time)
        _known(queue.routes, names, f"queues[{i}].next")
        if (total := sum(queue.routes.values())) > 1 + 1e-9:
            raise ValueError(f"queues[{i}].next: the chances sum to {total:.6g}, which is over 1")
        sized = isinstance(queue.arrivals, Trace) and queue.arrivals.sized
        if sized and queue.service and not (queue.initial or queue.name in fed):
            raise ValueError(
                f"queues[{i}].service: no job would use it, as each takes its size from the log; "
                "remove service or size"
            )
    for key, pool in pools.items():
        _check_pool(pool, key, queues, time)
    check_total(pools.values())
    for i, group in enumerate(conflicts):
        _known(group, names, f"conflicts[{i}]")
        _once(group, f"conflicts[{i}]")
    _check_routes(queues, {name for pool in pools.values() for name in pool.speeds(names)})


def check_total(pools: Iterable[Pool]) -> None:
    """A roster in a file counts once it has been read."""
    if sum(pool.most for pool in pools if not isinstance(pool.count, RosterFile)) > limits.SERVERS:
        raise InputError(f"servers: there are over {limits.SERVERS:,} in all, which is the limit")


def _once(names: Iterable[str], key: str) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{key}: the name '{twice[0]}' is used twice")


def _known(given: Iterable[str], names: list[str], key: str) -> None:
    for name in sorted(set(given).difference(names)):
        raise ValueError(f"{key}: unknown queue '{name}'; {suggest(name, names)}")


def _check_pool(pool: Pool, key: str, queues: Sequence[Queue], time: str) -> None:
    names = [queue.name for queue in queues]
    if not (speeds := pool.speeds(names)):
        raise ValueError(f"{key}.serves: is empty; name a queue, or leave it out to serve all")
    _known(speeds, names, f"{key}.serves")
    _once(list(pool.serves or ()), f"{key}.serves")
    if time == "continuous":
        return
    if pool.preemptive:
        raise ValueError(
            f'{key}.preemptive: needs time = "continuous"; in slots, every server chooses afresh'
        )
    if not isinstance(pool.switchover, int | float) or pool.switchover % 1:
        raise ValueError(f"{key}.switchover: must be a whole number of slots")
    for queue in queues:
        if (chance := speeds.get(queue.name, 0) * queue.success) > 1 + 1e-12:
            raise ValueError(
                f"{key}.serves: the speed at {queue.name} times its success is {chance:g}, "
                "but a slot's chance of finishing a job is at most 1"
            )


def _check_routes(queues: Sequence[Queue], served: set[str]) -> None:
    numbers = {queue.name: q for q, queue in enumerate(queues)}
    links = np.zeros((len(queues), len(queues)), np.bool_)
    for q, queue in enumerate(queues):
        links[q, [numbers[name] for name, chance in queue.routes.items() if chance]] = True
    outside = np.array([queue.arrivals is not None for queue in queues])
    fed = reachable(links, outside | [queue.initial > 0 for queue in queues])
    exits = np.array([sum(queue.routes.values()) < 1 - 1e-9 for queue in queues])
    trapped = reachable(links, outside & [q.arrivals != 0 for q in queues]) & ~reachable(
        links.T, exits
    )
    getting = reachable(
        links, np.array([q.arrivals not in (None, 0) or q.initial > 0 for q in queues])
    )
    for q, queue in enumerate(queues):
        if not fed[q] and not links[:, q].any():
            raise ValueError(f"queues[{q}].arrivals: is missing, and no queue sends it jobs")
        if getting[q] and queue.name not in served:
            raise ValueError(
                f"servers.serves: queue {queue.name} gets jobs, but no server serves it"
            )
        if trapped[q]:
            raise ValueError(
                f"queues[{q}].next: jobs that come to {queue.name} can never leave; let some "
                "chances sum to under 1, or for a closed network give initial jobs and no arrivals"
            )
    if not fed.any():
        raise ValueError("queues: none has arrivals or initial jobs")


def _check_clock(queue: Queue, key: str, time: str) -> None:
    """Refuse what has no meaning on the scenario's clock."""
    if isinstance(queue.arrivals, int | float):
        if time == "slotted" and queue.arrivals > 1:
            raise ValueError(
                f"{key}.arrivals: a probability must be at most 1, not {queue.arrivals:g}; "
                'for more, use { kind = "poisson", rate = ... }'
            )
    elif queue.arrivals and time not in queue.arrivals.clocks:
        raise ValueError(f"{key}.arrivals: {queue.arrivals.kind} is not supported in {time} time")
    elif time == "slotted" and isinstance(queue.arrivals, Poisson):
        with at(f"{key}.arrivals"):
            queue.arrivals.slot_batches()
    if time == "slotted" and queue.service:
        raise ValueError(f'{key}.service: needs time = "continuous"; in slots, use success')
    for name in "success", "connected":
        if time == "continuous" and getattr(queue, name) < 1:
            raise ValueError(f"{key}.{name}: is not supported in continuous time")
    for name in "patience", "discipline":
        if time == "slotted" and getattr(queue, name) not in (None, "fifo"):
            raise ValueError(f'{key}.{name}: needs time = "continuous"')
