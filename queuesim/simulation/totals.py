"""What a simulation counts, and the contract that both simulation engines keep."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model import objective
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys

# Times are binned by rounding them to 8 significant bits: whole numbers up to 256 stay exact,
# and nothing moves by more than 0.4%.
_DROPPED_BITS = 45
QUEUE_SUMS = (
    *("area", "dropped", "abandoned", "arrived", "served"),
    *("busy", "delay", "wait", "waited", "late", "retries", "retry_area", "wasted"),
)


class Requests(NamedTuple):
    """Of requests, over all their visits and attempts, as [replication].

    They are empty where each request makes only one.
    """

    arrived: Floats  # from outside
    dropped: Floats  # at the last attempt
    abandoned: Floats  # likewise
    served: Floats  # and left
    delay: Floats
    wait: Floats
    waited: Floats


class PoolTotals(NamedTuple):
    """Servers × time, as [pool, replication]."""

    busy: Floats  # on duty and in use; a server that runs several jobs counts by its places
    duty: Floats
    asked: Floats  # by the pool's count
    paid: Floats  # from being asked for until the last job ends; discounted like `area`


class ServerTotals(NamedTuple):
    """As [server, replication]."""

    busy: Floats  # as a pool's
    duty: Floats
    served: Floats  # services that it has completed


class Totals(NamedTuple):
    """Sums since time 0, as [queue, replication]. A queue's jobs are attempts.

    Without `detail`, only the first five and `pools.paid` are sure.
    """

    lengths: Ints  # the backlog, with the jobs in service
    area: Floats  # under the backlog, discounted if the simulation is
    dropped: Floats  # likewise discounted
    abandoned: Floats  # likewise, and with those that timed out
    arrived: Floats  # from outside, from other queues and as retries
    served: Floats
    busy: Floats  # the time for which its jobs have run
    delay: Floats  # this and the next three are of the jobs served
    wait: Floats  # in continuous time only
    waited: Floats  # how many had a wait above 0
    late: Floats  # how many passed their deadline
    retries: Floats  # how many of those that arrived were not first attempts
    retry_area: Floats  # under `retrying`
    wasted: Floats  # the part of `busy` that came after the client had timed out
    gone: Ints  # the jobs now in `lengths` whose clients have timed out
    retrying: Ints  # the jobs now waiting to be sent again, which are not in `lengths`
    pools: PoolTotals
    requests: Requests
    # [queue, replication, bin], with a last row for any requests. The reader may clear them.
    histogram: Ints  # of delays
    waits: Ints  # with no bins in slotted time
    first_bin: int  # which holds only the times of exactly 0

    @classmethod
    def start(cls, system: System, replications: int, detail: float) -> "Totals":
        """`detail` is the longest delay that must be binned, or 0 for none."""
        first = int(bin_of(_shortest(system))) - 1
        bins = max(int(bin_of(detail)) - first, 1) + 2 if detail else 0
        shape, rows = (len(system.queues), replications), len(system.queues) + system.end_to_end
        return cls._make(
            [
                system.initial.repeat(replications).reshape(shape),
                *np.zeros((len(QUEUE_SUMS), *shape)),
                *np.zeros((2, *shape), np.int64),
                PoolTotals(*np.zeros((len(PoolTotals._fields), len(system.pools), replications))),
                Requests(*np.zeros((len(Requests._fields), replications * system.end_to_end))),
                np.zeros((rows, replications, bins), np.int64),
                np.zeros((rows, replications, bins * system.continuous), np.int64),
                first,
            ]
        )

    def cost(self, system: System) -> Floats:
        area = self.area + self.retry_area if system.retries else self.area
        jobs = objective.cost(system, area, self.dropped + self.abandoned)
        return np.asarray(jobs + system.server_costs @ self.pools.paid)

    def whole(self, name: str) -> Floats:
        """One of the sums for the whole system: end to end, where that differs."""
        if name in Requests._fields and self.requests.arrived.size:
            return np.array(getattr(self.requests, name))
        return np.asarray(getattr(self, name).sum(axis=0))

    def times(self, bins: Ints) -> Floats:
        """The time that each of these bins of a histogram stands for."""
        return np.where(bins > 0, delay_of(bins + self.first_bin), 0.0)

    def tally(self, histogram: Ints, times: Floats) -> None:
        """Add times to one row and replication of a histogram."""
        if len(histogram) and len(times):
            bins = place_of(times, self.first_bin, len(histogram))
            histogram += np.bincount(bins, minlength=len(histogram))


class Present(NamedTuple):
    """The jobs that clients still wait for in one queue of one replication, and their times so far.

    The last two also have those that are waiting to retry.
    """

    queue: int
    replication: int
    delays: Floats
    waits: Floats
    request_delays: Floats
    request_waits: Floats


class Simulation:
    """Replications of one policy, which can be paused and read."""

    system: System
    totals: Totals
    time: float

    def advance(self, until: float) -> None:
        raise NotImplementedError

    def set_params(self, params: Floats) -> None:
        """Give each replication its own row of numbers, in place of the first of `params`."""
        raise NotImplementedError

    def copy(self, sources: Ints, targets: Ints) -> None:
        """Make each target replication a copy of a source that has the same key, but for params."""
        raise NotImplementedError

    def count_by_interval(self, tables: dict[str, Any]) -> None:
        """From time 0, in continuous time: fill the tables of an `IntervalTotals` too."""
        raise NotImplementedError

    def positions(self) -> Ints:
        """[server, replication]"""
        raise NotImplementedError

    def memory(self, decision: int) -> Floats:
        """[replication, place]: that of the rule or the selector at this place in `HOOKS`."""
        raise NotImplementedError

    def by_server(self) -> ServerTotals:
        raise NotImplementedError

    def own_jobs(self) -> tuple[Floats, Floats]:
        """Each server's `jobs` and `work`, as a dispatcher sees them: [server, replication]."""
        raise NotImplementedError

    def present(self) -> Iterator[Present]:
        """Only with `detail`, or when counting by interval."""
        raise NotImplementedError


class Engine(Protocol):
    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> Simulation:
        """One replication for each key."""


@helper
def bin_of(delay: Any) -> Any:
    return (np.float64(delay).view(np.int64) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS


@helper
def place_of(time: Any, first_bin: int, bins: int) -> Any:
    """Where a time goes in a histogram."""
    return np.minimum(np.maximum(bin_of(time) - first_bin, 1), bins - 1) * (time > 0)


def delay_of(bins: Ints) -> Floats:
    return (bins << _DROPPED_BITS).view(np.float64)


@helper
def is_late(delay: Any, deadline: float, time: float, rounding: float) -> Any:
    return delay > deadline + rounding * time


def check_retries(retries: int, requests: int, queue: str, time: float) -> None:
    if retries > limits.RETRIES * (requests + 1000):  # with an allowance for the first few
        raise InputError(
            f"by time {time:,.6g}, the clients of queue {queue} have retried over "
            f"{limits.RETRIES:,} times for each request, which is the limit; "
            "give retry fewer attempts or a longer backoff"
        )


def check_waiting(jobs: int, queue: str, time: float, limit: int = limits.WAITING) -> None:
    if jobs > limit:
        raise InputError(
            f"by time {time:,.0f}, queue {queue} holds more jobs than can be tracked "
            f"({limit:,} in all); give it a buffer, or shorten the horizon"
        )


def _shortest(system: System) -> float:
    """The least time that keeps its digits in a histogram."""
    if not system.continuous:
        return 1.0
    scales = [system.mean_sizes.min() / system.speeds.max() / system.servers]
    scales += [patience.mean for patience in system.patiences if patience and patience.mean]
    for q in system.logged_sizes:
        sizes = system.sources[q].job_sizes()
        scales.append(2**10 * float(sizes.min(where=sizes > 0, initial=np.inf)))
    return float(min(scales)) / 2**12
