"""The load: the least factor on all speeds with which the servers could carry the traffic.

No policy is stable above a load of 1. In general it is a linear programme. Time is shared among
modes, each a set of queues that are connected and free of conflict. With x_m the share of mode m,
and y_mpq the servers of pool p that work on queue q during it, it finds the least ρ such that

    Σ_mp y_mpq·speed_pq ≥ work_q,      Σ_q y_mpq ≤ count_p·x_m,
    Σ_p y_mpq ≤ x_m for a queue in a conflict,      Σ_m x_m ≤ ρ·P(those channels).
"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.durations import mean_in_service
from queuesim.model.types import Bools, Floats

if TYPE_CHECKING:
    from queuesim.model.system import System


_NEGLIGIBLE = 1e8  # a way to serve a queue that is this many times too slow is left out


class Loads(NamedTuple):
    whole: float
    pools: Floats  # the share of each pool's time that the traffic needs


def load(system: "System", rates: Floats | None = None) -> float:
    """At the system's own rates from outside, or at these, one for every queue."""
    return _loads(system, system.rates if rates is None else rates, False).whole


def load_behind(system: "System") -> float:
    """The most that the load can be behind a long backlog. Over 1, that backlog sustains itself.

    Every attempt then times out and is served for nothing, and shared servers are full.
    """
    attempts = [q.retry.attempts if q.retry and q.timeout else 1 for q in system.queues]
    thrashing = max(pool.throughput / pool.full_throughput for pool in system.pools)
    factors = np.minimum(max(attempts) if system.routed else attempts, limits.RETRIES)
    return load(system, system.rates * factors * thrashing)


def with_overtime(system: "System") -> float:
    """A load over which no policy keeps up. It is 1, unless servers go off duty by a roster.

    Those finish their jobs, in which less is left on average than `mean_in_service` (Lorden).
    """
    found = 1.0
    for pool, speeds in zip(system.pools, system.speeds, strict=True):
        if (roster := pool.roster) and roster.period:
            own = np.flatnonzero(speeds)
            left = max(mean_in_service(system.services[q]) / speeds[q] for q in own) * pool.places
            leaving = np.diff([*roster.counts, roster.counts[0]]).clip(0).sum() / roster.period
            found = max(found, min(1 + leaving * left / roster.mean, pool.most / roster.mean))
    return float(found)


def pool_loads(system: "System") -> Floats:
    """Where pools share queues, with the least work in all that keeps to the system's load."""
    return _loads(system, system.rates, True).pools


def bottleneck(system: "System") -> str:
    whole, pools = _loads(system, system.rates, True)
    tight = [p.name for p, own in zip(system.pools, pools, strict=True) if own >= whole - 1e-7]
    if tight:
        return f"pool{'s' * (len(tight) > 1)} {', '.join(tight[:8])}{', …' * (len(tight) > 8)}"
    return "the conflicts" if system.conflicts else "the channels"


def stranded(system: "System") -> str | None:
    """Why the load is infinite, if it is."""
    for queue, flow in zip(system.queues, system.flows, strict=True):
        if flow and not (queue.success and queue.connected):
            return f"queue {queue.name} gets jobs but can never be served"
    return None


def check(system: "System") -> None:
    """Refuse a system whose programme is past the limit."""
    if system.conflicts or (system.speeds > 0).sum(axis=0).max() > 1:
        fading = sum(queue.connected < 1 for queue in system.queues)
        if len(system.compatible_sets) * 2**fading > limits.CONFLICT_SETS:
            raise InputError(
                f"queues.connected: with conflicts or shared queues, {fading} channels give over "
                f"{limits.CONFLICT_SETS:,} sets of queues to serve, which is the limit"
            )


def flows(system: "System", rates: Floats) -> Floats:
    """The traffic equations, solved on the queues that these arrivals reach."""
    if not system.routed:
        return rates
    found, reached = np.zeros(len(rates)), system.downstream(rates > 0)
    among = system.routing[np.ix_(reached, reached)]
    found[reached] = np.linalg.solve(np.eye(len(among)) - among.T, rates[reached])
    return found


def reachable(links: Bools, start: Bools) -> Bools:
    reached, new = start.copy(), start
    while new.any():
        new = links[new].any(axis=0) & ~reached
        reached |= new
    return reached


def compatible_sets(rivals: list[list[int]]) -> list[tuple[int, ...]]:
    """The maximal sets of queues in conflicts that may be served together (Bron and Kerbosch)."""
    excludes = {q: set(others) for q, others in enumerate(rivals) if others}
    found: list[tuple[int, ...]] = []
    stack: list[tuple[tuple[int, ...], set[int], set[int]]] = [((), set(excludes), set())]
    while stack:
        chosen, candidates, tried = stack.pop()
        if not candidates | tried:
            found.append(tuple(sorted(chosen)))
        elif candidates:
            branches = [sorted(excludes[pivot] & candidates) for pivot in candidates | tried]
            for q in min(branches, key=len):
                stack.append(((*chosen, q), candidates - excludes[q], tried - excludes[q]))
                candidates, tried = candidates - {q}, tried | {q}
        if len(found) > limits.CONFLICT_SETS:
            raise InputError(
                f"conflicts: they allow over {limits.CONFLICT_SETS:,} different sets of queues to "
                "be served together, which is the limit; split the system, or join some groups"
            )
    return sorted(found)


def _loads(system: "System", rates: Floats, by_pool: bool) -> Loads:
    through = flows(system, rates)
    work = through * [service.mean for service in system.services]
    for q, mean in system.logged_sizes.items():
        work[q] += rates[q] * (mean - system.services[q].mean)
    speeds = system.speeds * [queue.success for queue in system.queues] * (work > 0)
    chances = np.array([queue.connected for queue in system.queues])
    if ((work > 0) & ~(speeds * chances).any(axis=0)).any():
        return Loads(np.inf, np.full(len(speeds), np.inf))
    if system.conflicts or (speeds > 0).sum(axis=0).max() > 1:
        return _programme(system, work, speeds, chances, by_pool)
    pools = np.array([_one_pool(work[own > 0] / own[own > 0], chances[own > 0]) for own in speeds])
    return Loads(float((pools / system.capacities).max()), pools / system.capacities)


def _one_pool(needs: Floats, chances: Floats) -> float:
    """Every set of queues must need a server for less time than one of them is connected.

    That is from Tassiulas and Ephremides (1993). The tightest set is a head of the order below.
    """
    with np.errstate(divide="ignore"):
        order = np.argsort(needs / np.log1p(-chances))
        some_connected = -np.expm1(np.log1p(-chances[order]).cumsum())
    return float((needs[order].cumsum() / some_connected).max(initial=0))


def _channel_states(chances: Floats) -> Iterator[tuple[float, Bools]]:
    fading = np.flatnonzero(chances < 1)
    for ups in itertools.product([True, False], repeat=len(fading)):
        connected = np.ones(len(chances), np.bool_)
        connected[fading] = ups
        yield float(np.where(connected, chances, 1 - chances).prod()), connected


def _programme(
    system: "System", work: Floats, speeds: Floats, chances: Floats, by_pool: bool
) -> Loads:
    """The programme above, in variables that are near 1 however unequal the queues are.

    They are ρ ÷ `scale`, each x likewise and as a share of its channels' time, and in place of each
    y the share of its queue's work that it does.
    """
    from scipy.sparse import coo_array

    if not (busy := np.flatnonzero(work).tolist()):
        return Loads(0.0, np.zeros(len(speeds)))
    together = np.where(system.in_conflict, 1, system.capacities[:, None])  # [pool, queue], at most
    scale = float((work[busy] / ((together * speeds).sum(axis=0) * chances)[busy]).max())
    rivals = set().union(*system.conflicts)
    rows: dict[object, int] = {("work", q): n for n, q in enumerate(busy)}
    entries: list[tuple[float, int, int]] = []
    # For each variable, the pool that it occupies and the servers that it takes there.
    owners, servers = [0], [0.0]

    def add(row: object, value: float) -> None:
        entries.append((value, rows.setdefault(row, len(rows)), len(owners) - 1))

    states = list(_channel_states(np.where(work > 0, chances, 1)))
    for state in range(len(states)):
        add(state, -1)
    for state, (chance, connected) in enumerate(states):
        for members in system.compatible_sets:
            mode, barred = len(owners), rivals.difference(members)
            owners.append(0)
            servers.append(0)
            add(state, 1)
            for p in range(len(speeds)):
                add((mode, "pool", p), -1)
            for q in members:
                add((mode, "queue", q), -1)
            for p, q in np.argwhere(speeds * connected).tolist():
                need = work[q] / speeds[p, q] / scale
                if q not in barred and need < _NEGLIGIBLE * together[p, q] * chance:
                    owners.append(p)
                    servers.append(need)
                    add(("work", q), -1)
                    add((mode, "pool", p), need / system.capacities[p] / chance)
                    if q in rivals:
                        add((mode, "queue", q), need / chance)
    values, at_row, at_column = zip(*entries, strict=True)
    matrix = coo_array((values, (at_row, at_column)), (len(rows), len(owners)))
    bounds = np.where(np.arange(len(rows)) < len(busy), -1.0, 0.0)
    shares = _minimise(np.eye(1, len(owners))[0], matrix, bounds, np.inf)
    whole = float(f"{shares[0] * scale:.12g}")
    if by_pool:
        shares = _minimise(np.array(servers), matrix, bounds, shares[0] * (1 + 1e-9))
    used = np.bincount(owners, shares * servers, len(speeds)) * scale / system.capacities
    return Loads(whole, np.minimum(used, whole).round(8))


def _minimise(costs: Floats, matrix: Any, bounds: Floats, highest_load: float) -> Floats:
    from scipy.optimize import linprog

    ranges = [(0, highest_load)] + [(0, np.inf)] * (len(costs) - 1)
    found = linprog(costs, matrix, bounds, bounds=ranges)
    if not found.success or found.x is None:
        raise InputError(
            "the load cannot be found, most likely as the speeds or the chances of a connection "
            f"differ too widely: {found.message}"
        )
    return found.x
