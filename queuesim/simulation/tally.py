"""What a simulation did between two moments, and each metric of that.

Arrays are [row, lane]: a row for each queue, and a last one for the whole system.
"""

from typing import NamedTuple

import numpy as np

from queuesim.model import objective
from queuesim.model.metrics import Metric
from queuesim.model.types import Bools, Floats, Ints
from queuesim.simulation.totals import QUEUE_SUMS, Simulation, is_late, place_of

# A limit is met by a value that passes it only by rounding.
SLACK = 1 + 1e-9


class Binned(NamedTuple):
    """The bins of a histogram that hold anything, which are few of them."""

    places: Ints  # in the flattened [row, lane, bin], rising
    counts: Ints


_NONE = Binned(np.zeros(0, np.int64), np.zeros(0, np.int64))


class Mark:
    """A simulation's totals at one moment, to count from."""

    def __init__(self, simulation: Simulation) -> None:
        totals, self.time = simulation.totals, simulation.time
        self.sums = {
            n: np.concatenate([getattr(totals, n), totals.whole(n)[None]]) for n in QUEUE_SUMS
        }
        self.pools = totals.busy_by_pool()
        histograms = {"delay": totals.histogram, "wait": totals.waits}
        self.times = {n: _binned(h) if self.time else _NONE for n, h in histograms.items()}


class Tally:
    """From `since`, or the start, until now. Times need a simulation with `detail`.

    Make it while the simulation is paused, and use it before that goes on.
    """

    def __init__(self, simulation: Simulation, since: Mark | None = None) -> None:
        system, now = simulation.system, Mark(simulation)
        self._simulation, self._totals = simulation, simulation.totals
        self.sums, self.pools, self._times, span = now.sums, now.pools, now.times, now.time
        if since:
            self.sums = {name: values - since.sums[name] for name, values in self.sums.items()}
            self.pools, span = self.pools - since.pools, span - since.time
            for name, (places, counts) in since.times.items():
                self._times[name].counts[self._times[name].places.searchsorted(places)] -= counts
        self._shape, self._bins = self.sums["area"].shape, self._totals.histogram.shape[-1]
        self._times = {name: self._with_whole(times) for name, times in self._times.items()}
        self._present: dict[str, Binned] = {}
        self._overdue = np.zeros(self._totals.lengths.shape)
        self.sums["time"] = np.broadcast_to(float(span), self._shape)
        self.sums["server_time"] = np.broadcast_to(float(span) * system.servers, self._shape)
        lost = (self.sums["dropped"] + self.sums["abandoned"])[:-1]
        costs = objective.cost(system, self.sums["area"][:-1], lost)
        self.sums["cost"] = np.broadcast_to(costs, self._shape)  # the whole's, in every row
        timed = np.isfinite(system.deadlines)[:, None]
        if timed.any():
            self._look_at_those_present()
        for name, jobs in ("missed", self.sums["late"]), ("due", self.sums["served"]):
            each = (jobs[:-1] + lost + self._overdue) * timed
            self.sums[name] = np.vstack([each, each.sum(axis=0)])

    def parts(self, metric: Metric) -> tuple[Floats, Floats]:
        """The numerator and the denominator of a metric that is no percentile."""
        return metric.parts(self.sums)

    def percentile(self, metric: Metric, limits: Floats | None = None) -> Floats:
        """The least time that `metric.rank` percent of the jobs do not pass; NaN with no jobs.

        With a limit for each row, unfinished jobs that are already past it count as well.
        """
        assert metric.rank is not None
        places, counts = self._counted(metric, limits)
        below = np.concatenate([[0], counts.cumsum()])
        edges = below[places.searchsorted(np.arange(np.prod(self._shape) + 1) * self._bins)]
        jobs, found = np.diff(edges), np.full(len(edges) - 1, np.nan)
        rank = np.maximum(np.ceil(metric.rank / 100 * jobs - 1e-7), 1).astype(np.int64)
        at = below[1:].searchsorted((edges[:-1] + rank)[jobs > 0])
        found[jobs > 0] = self._totals.times(places[at] % max(self._bins, 1))
        times = found.reshape(self._shape)
        if limits is None:
            return times
        # A time that is binned with its limit is not over it, though the bin's middle may be.
        within = times <= self._totals.times(self._last_within(limits))[:, None]
        return np.where(within, np.minimum(times, limits[:, None]), times)

    def over(self, metric: Metric, limits: Floats | float) -> tuple[Floats, Floats]:
        """How many jobs are over their row's limit, unfinished ones too, and of how many.

        A percentile meets its limit when that share is at most 1 − rank ÷ 100.
        """
        each = np.broadcast_to(limits, self._shape[:1])
        places, counts = self._counted(metric, each)
        over, jobs = (
            np.bincount(places // self._bins, weights, int(np.prod(self._shape)))
            for weights in (counts * self._past(places, each), counts)
        )
        return over.reshape(self._shape).astype(float), jobs.reshape(self._shape).astype(float)

    def _place(self, times: Floats) -> Ints:
        return np.asarray(place_of(times, self._totals.first_bin, self._bins))

    def _last_within(self, limits: Floats) -> Ints:
        limits = limits * SLACK
        return self._place(limits if self._simulation.system.continuous else np.floor(limits))

    def _past(self, places: Ints, limits: Floats) -> Bools:
        last = self._last_within(limits)[places // (self._shape[1] * self._bins)]
        return np.asarray(places % self._bins > last)

    def _counted(self, metric: Metric, limits: Floats | None) -> Binned:
        served = self._times[metric.top[0]]
        if limits is None:
            return served
        self._look_at_those_present()
        places, counts = self._present[metric.top[0]]
        at = served.places.searchsorted(places)
        counts = counts * self._past(places, limits)
        return Binned(np.insert(served.places, at, places), np.insert(served.counts, at, counts))

    def _look_at_those_present(self) -> None:
        if self._present or not self._bins:
            return
        simulation, system = self._simulation, self._simulation.system
        places = {"delay": [_NONE.places], "wait": [_NONE.places]}
        for jobs in simulation.present():
            q, lane = jobs.queue, jobs.lane
            late = is_late(jobs.delays, system.deadlines[q], simulation.time, system.rounding)
            self._overdue[q, lane] = late.sum()
            rows = [(q, "delay", jobs.delays), (q, "wait", jobs.waits)]
            if system.routed:
                last = len(system.queues)
                rows += [(last, "delay", jobs.journey_delays), (last, "wait", jobs.journey_waits)]
            for row, name, times in rows:
                places[name].append((row * self._shape[1] + lane) * self._bins + self._place(times))
        self._present = {
            name: self._with_whole(Binned(*np.unique(np.concatenate(each), return_counts=True)))
            for name, each in places.items()
        }

    def _with_whole(self, times: Binned) -> Binned:
        """Add the whole system's row, which only a network's histograms already have."""
        if self._simulation.system.routed or not len(times.places):
            return times
        row = self._shape[1] * self._bins
        whole = _binned(np.bincount(times.places % row, times.counts).astype(np.int64))
        places = np.concatenate([times.places, whole.places + (self._shape[0] - 1) * row])
        return Binned(places, np.concatenate([times.counts, whole.counts]))


def _binned(histogram: Ints) -> Binned:
    places = np.flatnonzero(histogram != 0)  # several times as fast as on the integers
    return Binned(places, histogram.ravel()[places])
