"""Each metric of a sample, with as much of an interval as the run can stand behind."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from queuesim.analysis.measurement import tails
from queuesim.analysis.measurement.sampling import Sample
from queuesim.analysis.measurement.statistics import (
    USUAL,
    Distribution,
    Estimate,
    estimate,
    ratios,
)
from queuesim.analysis.measurement.status import Diagnosis
from queuesim.model.metrics import COST, Metric
from queuesim.model.system import System
from queuesim.model.types import Floats

BIN_ERROR = 2**-8  # the most that a histogram moves a time, as a share of it


@dataclass(frozen=True)
class Estimates:
    """A row is a queue's number, or -1 for the whole system."""

    diagnosis: Diagnosis
    replay: bool = False
    discounted: Floats | None = None  # the total cost of each rollout, if there is a discount
    longer: float = 1  # how many times longer the longest run could be
    confidence: float = USUAL
    _means: dict[str, list[Estimate]] = field(default_factory=dict, init=False)
    _times: dict[tuple[str, int], Distribution] = field(default_factory=dict, init=False)

    @property
    def system(self) -> System:
        return self.diagnosis.system

    @property
    def sample(self) -> Sample:
        return self.diagnosis.sample

    def of(self, metric: Metric, row: int) -> Estimate:
        if metric is COST and self.discounted is not None:  # which needs no steady state
            return estimate(self.discounted, self.confidence).within()
        return self.reported(self.measured(metric, row), metric, row)

    def measured(self, metric: Metric, row: int) -> Estimate:
        """Over this run, whether or not it stands for the long run."""
        if metric.rank:
            return self.unbinned(self._served(metric.top[0], row).percentile(metric.rank))
        if metric.name not in self._means:
            tops, bottoms = self.sample.parts(metric)
            tops = np.minimum(tops, bottoms) if metric.unit == "share" else tops  # by rounding
            self._means[metric.name] = ratios(tops, bottoms, self.confidence)
        return self._means[metric.name][row]

    def reported(self, measured: Estimate, metric: Metric, row: int) -> Estimate:
        """Without an interval where there is no steady state for one to be about."""
        if self.diagnosis.has_no_steady(metric, row):
            return Estimate(measured.mean)
        return self.with_tails(measured, metric, row)

    def with_tails(self, measured: Estimate, metric: Metric, row: int) -> Estimate:
        """With room for the long jobs that the run has not met, or with no interval at all."""
        mean, low, high = measured
        if high is None or self.heavy_tail(metric, row):
            return Estimate(mean)
        if _rests_on_tails(metric):
            high /= 1 - min(float(self._unseen[row]), 0.9)
        return Estimate(mean, low, high).within(0, 1 if metric.unit == "share" else np.inf)

    def heavy_tail(self, metric: Metric, row: int) -> Literal["infinite", "inestimable"] | None:
        if not _rests_on_tails(metric) or (share := self._never_seen[row]) <= tails.INESTIMABLE:
            return None
        return "infinite" if share == 1 else "inestimable"

    def unbinned(self, percentile: Estimate) -> Estimate:
        """With its interval stretched to the edges of the histogram's bins."""
        mean, low, high = percentile
        if low is None or high is None or (not self.system.continuous and high <= 256):
            return percentile
        return Estimate(mean, low * (1 - BIN_ERROR), high * (1 + BIN_ERROR))

    def pile(self, row: int) -> float:
        """About how many jobs a rare pile-up adds: 1 ÷ (1 − load), or more if the backlog varies.

        So many are lost together at a full buffer. Its square wait together, as it drains slowly.
        """
        if self.diagnosis.clockwork:
            return 1
        path, queues = self.sample.path, slice(None) if row < 0 else [row]
        servers = self.diagnosis.places[queues]
        waiting = np.maximum(path.lengths[:, queues] - servers[:, None], 0).sum(axis=1)
        dispersion = waiting.var(axis=1).sum() / max(waiting.mean(axis=1).sum(), 1e-9)
        busy = path.busy[-1, queues].mean(axis=1).sum() / path.times[-1]
        most = sum(pool.most * pool.places for pool in self.system.pools)
        load = busy / np.clip(servers.sum(), 1, most)
        return float(max(dispersion, 1 / max(1 - load, 0.01)))

    def late_cluster(self, row: int) -> float:
        """How many jobs pass a deadline together, from the tail of the delays."""
        histogram, deadlines = self.sample.served["delay"], self.system.deadlines
        none, found = np.zeros(histogram.shape[1]), [1.0]
        for q in np.flatnonzero(np.isfinite(deadlines)).tolist() if row < 0 else [row]:
            delays = Distribution(histogram.row(q), none, deadlines[q], self.confidence)
            found.append(delays.cluster(deadlines[q]))
        return max(found)

    def _served(self, name: str, row: int) -> Distribution:
        if (name, row) not in self._times:
            if len(self._times) > 2:  # they are large, and are asked for row by row
                self._times.clear()
            histogram = self.sample.served[name]
            none = np.zeros(histogram.shape[1])
            self._times[name, row] = Distribution(histogram.row(row), none, 0, self.confidence)
        return self._times[name, row]

    @cached_property
    def _unseen(self) -> Floats:
        return tails.unseen_shares(self.system, self.sample)

    @cached_property
    def _never_seen(self) -> Floats:
        return tails.unseen_shares(self.system, self.sample, self.longer)


def _rests_on_tails(metric: Metric) -> bool:
    return metric.unbounded and not metric.rank
