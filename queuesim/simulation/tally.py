"""What a simulation did between two moments.

Arrays are [row, replication]: a row for each queue, and a last one for the whole system.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from queuesim.model import objective
from queuesim.model.metrics import Metric
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import (
    QUEUE_SUMS,
    PoolTotals,
    Simulation,
    delay_of,
    is_late,
    place_of,
)

# A limit is met by a value that passes it only by rounding.
SLACK = 1 + 1e-9
_NOTHING = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Histogram:
    """Jobs' times as [row, replication, bin]. It keeps only the bins that hold any."""

    shape: tuple[int, int, int]
    first_bin: int
    slotted: bool
    places: Ints  # in the flattened array, rising
    counts: Ints

    def plus(self, other: "Histogram") -> Self:
        """With the jobs of another, which may have fewer replications."""
        rows, rest = np.divmod(other.places, max(other.shape[1] * other.shape[2], 1))
        places = np.append(self.places, rows * self.shape[1] * self.shape[2] + rest)
        return self._gathered(places, np.append(self.counts, other.counts))

    def since(self, earlier: "Histogram") -> Self:
        counts = self.counts.copy()
        counts[self.places.searchsorted(earlier.places)] -= earlier.counts
        return replace(self, places=self.places[counts > 0], counts=counts[counts > 0])

    def with_total(self) -> Self:
        """With the last row, which is empty, as the sum of the others."""
        if not len(self.places):
            return self
        row = self.shape[1] * self.shape[2]
        total = np.bincount(self.places % row, self.counts).astype(np.int64)
        held = np.flatnonzero(total)
        places = np.append(self.places, held + (self.shape[0] - 1) * row)
        return replace(self, places=places, counts=np.append(self.counts, total[held]))

    def row(self, row: int) -> tuple[Ints, Floats, Ints]:
        """The replication, the time and the count of each of a row's bins."""
        size = self.shape[1] * self.shape[2]
        first = row % self.shape[0] * size
        own = slice(*self.places.searchsorted([first, first + size]))
        replications, bins = np.divmod(self.places[own] - first, self.shape[2])
        return replications, self._times(bins), self.counts[own]

    def rounded(self, limit: float) -> float:
        """The time of the last bin that is within a limit. Times in its own bin count as within."""
        return float(self._times(self._last_within(np.array([limit])))[0])

    def over(self, limits: Floats | float) -> Floats:
        """How many jobs are over their row's limit."""
        cells, bins = np.divmod(self.places, self.shape[2])
        last = self._last_within(np.broadcast_to(limits, self.shape[:1]))
        past = self.counts * (bins > last[cells // self.shape[1]])
        found = np.bincount(cells, past, self.shape[0] * self.shape[1])
        return found.reshape(self.shape[:2]).astype(float)

    def _gathered(self, places: Ints, counts: Ints) -> Self:
        places, where = np.unique(places, return_inverse=True)
        return replace(self, places=places, counts=np.bincount(where, counts).astype(np.int64))

    def _last_within(self, limits: Floats) -> Ints:
        limits = np.floor(limits * SLACK) if self.slotted else limits * SLACK
        return np.asarray(place_of(limits, self.first_bin, self.shape[2]))

    def _times(self, bins: Ints) -> Floats:
        return np.where(bins > 0, delay_of(bins + self.first_bin), 0.0)


class Mark:
    """A simulation's totals at one moment, to count from."""

    def __init__(self, simulation: Simulation) -> None:
        totals, self.time = simulation.totals, simulation.time
        self.sums = {
            n: np.concatenate([getattr(totals, n), totals.whole(n)[None]]) for n in QUEUE_SUMS
        }
        self.present = with_total(totals.lengths - totals.gone)  # whose clients still wait
        self.present[-1] += totals.retrying.sum(axis=0)
        self.cost = totals.cost(simulation.system)
        self.pools = np.array(totals.pools)
        self.times = {}
        for name, counts in ("delay", totals.histogram), ("wait", totals.waits):
            # Comparing first is several times as fast as searching the integers.
            places = np.flatnonzero(counts != 0) if self.time else _NOTHING
            self.times[name] = _histogram(simulation, places, counts.ravel()[places])


class Tally:
    """From `since`, or the start, until now. Times need a simulation with `detail`.

    Make it while the simulation is paused, and use it before that goes on.
    """

    def __init__(self, simulation: Simulation, since: Mark | None = None) -> None:
        system, now = simulation.system, Mark(simulation)
        self._simulation = simulation
        sums, pools, times, span = now.sums, now.pools, now.times, now.time
        shape = now.present.shape
        before = np.broadcast_to(with_total(system.initial[:, None]), shape)
        if since and since.time:
            sums = {name: values - since.sums[name] for name, values in sums.items()}
            times = {name: each.since(since.times[name]) for name, each in times.items()}
            pools, span, before = pools - since.pools, span - since.time, since.present
        self.sums, self.pools = sums, PoolTotals(*pools)
        # Where requests make several visits, the whole system has a row of its own.
        self.served = {
            name: h if system.end_to_end else h.with_total() for name, h in times.items()
        }
        sums["present_before"], sums["present"] = before * 1.0, now.present * 1.0
        sums["time"] = np.broadcast_to(float(span), shape)
        sums["server_time"] = np.broadcast_to(self.pools.duty.sum(axis=0), shape)
        sums["paid"] = np.broadcast_to(self.pools.paid.sum(axis=0), shape)
        sums["used"] = sums["busy"]
        if any(pool.varies or pool.shares_time or pool.max_count for pool in system.pools):
            # Places in use on duty, shared among the queues by the time that their jobs ran.
            ran = np.maximum(sums["busy"][-1], 1e-300)
            sums["used"] = sums["busy"] / ran * self.pools.busy.sum(axis=0)
        sums["lost"] = lost = sums["dropped"] + sums["abandoned"]
        # Later on, the jobs that are there at first only stand in for those that are left over.
        sums["offered"] = np.maximum(sums["arrived"] + before * (span == now.time), lost)
        # A request is in the system between its attempts too, or rejecting it would seem to help.
        costs = objective.cost(system, (sums["area"] + sums["retry_area"])[:-1], lost[:-1])
        sums["area"] = np.vstack([sums["area"][:-1], sums["area"][-1] + sums["retry_area"][-1]])
        costs = costs + system.server_costs @ self.pools.paid
        sums["cost"] = np.broadcast_to(costs, shape)  # the whole's, in every row
        timed = np.isfinite(system.deadlines)[:, None]
        overdue = self.unfinished.overdue if timed.any() else 0
        for name, jobs in ("missed", sums["late"]), ("due", sums["served"]):
            sums[name] = with_total((jobs[:-1] + lost[:-1] + overdue) * timed)

    def over(self, metric: Metric, limits: Floats | float) -> tuple[Floats, Floats]:
        """How many jobs are over their row's limit on a wait or a delay, and of how many.

        Lost jobs are over it, and so are unfinished ones that are already past it. A percentile
        meets its limit when that share is at most 1 − rank ÷ 100. For `waited`, give a limit of 0.
        """
        name = metric.top[0] if metric.rank else "wait"
        others = self.sums["lost"] + self.unfinished.times[name].over(limits)
        return self.served[name].over(limits) + others, self.sums["served"] + others

    @cached_property
    def unfinished(self) -> "Unfinished":
        return Unfinished(self._simulation)


class Unfinished:
    """The jobs that are now in a simulation, with their times so far."""

    def __init__(self, simulation: Simulation) -> None:
        system, totals = simulation.system, simulation.totals
        (queues, replications), bins = totals.lengths.shape, totals.histogram.shape[-1]
        self.overdue = np.zeros((queues, replications))
        waiting = np.zeros((queues, replications))
        places = {"delay": [_NOTHING], "wait": [_NOTHING]}
        for q, replication, *times in simulation.present() if bins else ():
            delays, waits, total_delays, total_waits = times
            late = is_late(delays, system.deadlines[q], simulation.time, system.rounding)
            self.overdue[q, replication] = late.sum()
            unbegun = waits >= delays - 1e-12 * simulation.time
            waiting[q, replication] = (unbegun | system.preempted[q]).sum()
            rows = [(q, "delay", delays), (q, "wait", waits)]
            rows += [(queues, "delay", total_delays), (queues, "wait", total_waits)]
            for row, name, each in rows if system.end_to_end else rows[:2]:
                first = (row * replications + replication) * bins
                places[name].append(first + place_of(each, totals.first_bin, bins))
        self.waiting = with_total(waiting)  # those whose wait may yet grow
        if system.end_to_end:
            self.waiting[-1] = (totals.lengths - totals.gone + totals.retrying).sum(axis=0)
        self.times = {}
        for name, parts in places.items():
            found = _histogram(simulation, *np.unique(np.concatenate(parts), return_counts=True))
            self.times[name] = found if system.end_to_end else found.with_total()


def with_total(rows: Floats | Ints) -> Floats:
    """The queues' rows, and a last one for their sum."""
    return np.concatenate([rows, rows.sum(axis=0, keepdims=True)], dtype=np.float64)


def _histogram(simulation: Simulation, places: Ints, counts: Ints) -> Histogram:
    system, totals = simulation.system, simulation.totals
    shape = len(system.queues) + 1, totals.lengths.shape[1], totals.histogram.shape[-1]
    return Histogram(shape, totals.first_bin, not system.continuous, places, counts)
