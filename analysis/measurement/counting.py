"""Read a simulation interval by interval: its jobs by when they arrived, and its time averages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from queuesim.model.intervals import Intervals
from queuesim.model.metrics import Metric
from queuesim.model.system import ROUNDING
from queuesim.model.targets import Target
from queuesim.model.types import Floats
from queuesim.simulation.intervals import SUMS, IntervalTotals
from queuesim.simulation.tally import with_total
from queuesim.simulation.totals import Simulation, is_late

_LEVELS = "area", "retry_area", "busy", "wasted", "retries"
_OVER_TIME = {*_LEVELS, "paid", "cost"}
EVENTS_A_PAUSE = 2**14  # enough that pausing to read costs little


@dataclass(frozen=True)
class Counts:
    """Arrays end in [interval, replication]. `targets` are those on all jobs."""

    intervals: Intervals
    targets: Sequence[Target]
    sums: dict[str, Floats]  # a tally's, by row; and "pools", each pool's busy time
    over: Floats  # by target: the jobs that are known to be over its limit
    pending: Floats  # and those that may yet be
    times: Floats  # [target, interval, bin] of the jobs served, in all replications together
    bins: Sequence[Floats]  # each target's longest time in each bin
    replications: Floats  # how many have been added together in each column

    def since(self, earlier: Self) -> Self:
        return replace(self._with(np.subtract, earlier), replications=self.replications)

    def plus(self, other: Self) -> Self:
        """Replications that have the same place in their groups are added up."""
        return self._with(_folded, other)

    def beside(self, *others: Self) -> Self:
        """With each replication of them all kept apart."""
        times = sum((other.times for other in others), self.times)
        return self._with(lambda *each: np.concatenate(each, axis=-1), *others, times=times)

    def parts(self, metric: Metric, row: int) -> tuple[Floats, Floats]:
        top, bottom = metric.parts({n: self.sums[n][row] for n in (*metric.top, *metric.bottom)})
        return np.maximum(top, 0), np.maximum(bottom, 0)

    def _with(self, join: Callable[..., Floats], *others: Self, **given: Any) -> Self:
        every = self, *others
        sums = {name: join(*(each.sums[name] for each in every)) for name in self.sums}
        for name in {"over", "pending", "times", "replications"} - given.keys():
            given[name] = join(*(getattr(each, name) for each in every))
        return replace(self, sums=sums, **given)


def is_over_time(metric: Metric) -> bool:
    """Whether it goes by what happened in an interval, and not by the jobs that arrived in it."""
    return bool(_OVER_TIME.intersection(metric.top))


class Counter:
    """Advance a new simulation through this. For time averages, it pauses at each interval's end.

    Where only a table needs them, and a `span` holds many periods, it does so in some periods only.
    """

    def __init__(
        self,
        simulation: Simulation,
        intervals: Intervals,
        targets: Sequence[Target],
        span: float,
        averages: bool,
    ) -> None:
        system, replications = simulation.system, simulation.totals.lengths.shape[1]
        self.simulation, self.intervals = simulation, intervals
        self.totals = IntervalTotals(system, intervals, targets, replications)
        simulation.count_by_interval(self.totals.tables())
        judged = any(is_over_time(target.metric) for target in targets)
        events = system.job_event_rate * intervals.every * replications
        skip = min(EVENTS_A_PAUSE / max(events, 1), span / intervals.repeat / 4)
        self.pauses, self.skip = judged or averages, 1 if judged else max(int(skip), 1)
        self.cycle = self.edge = 0
        self.levels = np.zeros((len(intervals) + 1, *self._levels().shape))

    def advance(self, until: float) -> None:
        simulation, edges, repeat = self.simulation, self.intervals.edges, self.intervals.repeat
        while self.pauses and simulation.time < until:
            origin = self.cycle and self.cycle * repeat
            simulation.advance(min(origin, until))
            end = origin + (edges[self.edge + 1] if self.edge + 1 < len(edges) else repeat)
            before = self._levels()
            simulation.advance(min(end, until))
            self.levels[self.intervals.places[self.edge]] += self._levels() - before
            if end <= until:
                self.edge = (self.edge + 1) % len(edges)
                self.cycle += self.skip * (self.edge == 0)
        simulation.advance(until)

    def read(self) -> Counts:
        """Since time 0. Unfinished jobs count too, so the difference of two readings is fair."""
        system, totals = self.simulation.system, self.totals
        sums = dict(zip(SUMS, totals.sums[:, :, :-1].transpose(3, 1, 2, 0).copy(), strict=True))
        left, past, pending = self._unfinished()
        sums |= left | self._averages()
        sums["lost"] = lost = sums["dropped"] + sums["abandoned"]
        sums["offered"] = sums["served"] + lost + left["present"]
        timed = np.isfinite(system.deadlines)[:, None, None]
        for name, jobs in ("missed", sums["late"]), ("due", sums["served"]):
            sums[name] = with_total((jobs + lost + left["overdue"])[:-1] * timed)
        rows = [target.row for target in totals.targets]
        return Counts(
            self.intervals,
            totals.targets,
            sums,
            over=totals.over[..., :-1].transpose(1, 2, 0) + lost[rows] + past,
            pending=pending,
            times=totals.times[:, :-1].astype(np.float64),
            bins=[totals.bin_edges(target) for target in range(len(rows))],
            replications=np.ones(len(totals.sums)),
        )

    def has_unfinished(self) -> bool:
        """Whether a job that arrived in one of the intervals is still there."""
        return bool(self.simulation.totals.lengths.any() and self._unfinished()[0]["present"].any())

    def _levels(self) -> Floats:
        """Sums that grow with time, one above another, as [sum, replication]."""
        simulation, totals = self.simulation, self.simulation.totals
        cost = totals.cost(simulation.system)
        whole = [np.full(len(cost), simulation.time), totals.pools.paid.sum(axis=0), cost]
        return np.vstack([*whole, *(getattr(totals, n) for n in _LEVELS), totals.pools.busy])

    def _averages(self) -> dict[str, Floats]:
        levels, queues = self.levels[:-1].swapaxes(0, 1).copy(), len(self.simulation.system.queues)
        shape = (queues + 1, *levels.shape[1:])
        found = {
            n: np.broadcast_to(levels[i], shape) for i, n in enumerate(("time", "paid", "cost"))
        }
        *own, found["pools"] = np.split(levels[3:], queues * np.arange(1, len(_LEVELS) + 1))
        found |= dict(zip(_LEVELS, map(with_total, own), strict=True))
        found["area"][-1] += found["retry_area"][-1]
        return found

    def _unfinished(self) -> tuple[dict[str, Floats], Floats, Floats]:
        """Sums by row; and by target, the jobs that are past its limit and those that may pass."""
        simulation, totals = self.simulation, self.totals
        system, now = simulation.system, simulation.time
        replications, rows, places, _ = totals.sums.shape
        present, waiting, overdue = np.zeros((3, rows, places, replications))
        past, pending = np.zeros((2, len(totals.targets), places, replications))
        own = [
            [t for t, each in enumerate(totals.targets) if each.row % rows == r]
            for r in range(rows)
        ]
        for q, replication, *times in simulation.present():
            for row, (delays, waits) in (q, times[:2]), (rows - 1, times[2:]):
                place = self.intervals.place_of(now - delays, now)
                may_wait = (waits >= delays - ROUNDING * now) | system.preempted[q]
                may_wait |= row != q and system.end_to_end
                late = is_late(delays, system.deadlines[q] if row == q else math.inf, now, ROUNDING)
                found = [(present[row], 1), (waiting[row], may_wait), (overdue[row], late)]
                for t in own[row]:
                    time, grows = (waits, may_wait) if totals.of_wait[t] else (delays, True)
                    over = is_late(time, totals.limits[t], now, ROUNDING)
                    found += [(past[t], over), (pending[t], ~over & grows)]
                for sums, jobs in found:
                    np.add.at(sums[:, replication], place, jobs)
        left = {"present": present, "waiting": waiting, "overdue": overdue}
        left["at_risk"] = waiting * (system.routed or system.clients or any(system.patiences))
        return {name: each[:, :-1] for name, each in left.items()}, past[:, :-1], pending[:, :-1]


def _folded(own: Floats, other: Floats) -> Floats:
    both = np.array(own)
    both[..., : other.shape[-1]] += other
    return both
