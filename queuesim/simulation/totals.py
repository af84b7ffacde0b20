"""What a simulation counts, and the contract that both simulation engines keep."""

import math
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
    *("busy", "delay", "wait", "waited", "late"),
)


class Journeys(NamedTuple):
    """End to end through a network, as [lane]. They are empty where no job is sent on."""

    arrived: Floats  # from outside
    served: Floats  # and left
    delay: Floats
    wait: Floats
    waited: Floats


class Totals(NamedTuple):
    """Sums since time 0, as [queue, lane]. Without `detail`, only the first five are sure."""

    lengths: Ints  # the backlog, with the jobs in service
    area: Floats  # under the backlog, discounted if the simulation is
    dropped: Floats  # likewise discounted
    abandoned: Floats  # likewise
    arrived: Floats  # from outside and from other queues
    served: Floats
    busy: Floats  # servers' time spent on this queue's jobs
    delay: Floats  # this and the next three are of the jobs served
    wait: Floats  # in continuous time only
    waited: Floats  # how many had a wait above 0
    late: Floats  # how many passed their deadline
    pools: Floats  # [pool, lane]: its servers' busy time; empty for one server
    journeys: Journeys
    # [queue, lane, bin]; a network has a last row for journeys. The reader may clear them.
    histogram: Ints  # of delays
    waits: Ints  # with no bins in slotted time
    first_bin: int  # which holds only the times of exactly 0

    @classmethod
    def start(cls, system: System, lanes: int, detail: float) -> "Totals":
        """`detail` is the longest delay that must be binned, or 0 for none."""
        first = int(bin_of(_shortest(system))) - 1
        bins = max(int(bin_of(detail)) - first, 1) + 2 if detail else 0
        shape, rows = (len(system.queues), lanes), len(system.queues) + system.routed
        return cls._make(
            [
                system.initial.repeat(lanes).reshape(shape),
                *np.zeros((len(QUEUE_SUMS), *shape)),
                np.zeros((len(system.pools) * (system.servers > 1), lanes)),
                Journeys(*np.zeros((len(Journeys._fields), lanes * system.routed))),
                np.zeros((rows, lanes, bins), np.int64),
                np.zeros((rows, lanes, bins * system.continuous), np.int64),
                first,
            ]
        )

    def cost(self, system: System) -> Floats:
        return objective.cost(system, self.area, self.dropped + self.abandoned)

    def whole(self, name: str) -> Floats:
        """One of the sums for the whole system, as [lane]: end to end, where that differs."""
        if name in Journeys._fields and self.journeys.arrived.size:
            return np.array(getattr(self.journeys, name))
        return np.asarray(getattr(self, name).sum(axis=0))

    def busy_by_pool(self) -> Floats:
        return self.pools.copy() if self.pools.size else self.busy.sum(axis=0, keepdims=True)

    def times(self, bins: Ints) -> Floats:
        """The time that each of these bins of a histogram stands for."""
        return np.where(bins > 0, delay_of(bins + self.first_bin), 0.0)

    def tally(self, histogram: Ints, times: Floats) -> None:
        """Add times to one row and lane of a histogram."""
        if len(histogram) and len(times):
            bins = place_of(times, self.first_bin, len(histogram))
            histogram += np.bincount(bins, minlength=len(histogram))


class Present(NamedTuple):
    """The jobs that are now in one queue of one lane, and their times so far."""

    queue: int
    lane: int
    delays: Floats
    waits: Floats
    journey_delays: Floats
    journey_waits: Floats


class Simulation:
    """Replications ("lanes") of one policy, which can be paused and read."""

    system: System
    totals: Totals
    time: float

    def advance(self, until: float) -> None:
        raise NotImplementedError

    def remix(self, mixtures: Floats) -> None:
        """Give each lane its own `numbers` for the outermost mixture, as [lane, ...]."""
        raise NotImplementedError

    def retune(self, params: Floats) -> None:
        """Give each lane its own `params`, as [lane, param], where the policy is one scheduler."""
        raise NotImplementedError

    def copy_lanes(self, sources: Ints, targets: Ints) -> None:
        """Make each target lane, with its totals, a copy of a source lane that has the same key."""
        raise NotImplementedError

    def positions(self) -> Ints:
        """[server, lane]"""
        raise NotImplementedError

    def present(self) -> Iterator[Present]:
        """Only with `detail`."""
        raise NotImplementedError


class Engine(Protocol):
    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> Simulation:
        """One lane a key."""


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


@helper
def discounted(start: float, stop: float, log_discount: float) -> float:
    """The integral of the discount factor over a stretch of continuous time."""
    if log_discount == 0:
        return stop - start
    return math.exp(log_discount * start) * math.expm1(log_discount * (stop - start)) / log_discount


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
