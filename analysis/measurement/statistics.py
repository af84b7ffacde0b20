"""Means, shares and percentiles with their intervals over replications, and the warm-up rule."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from queuesim.model.types import Bools, Floats, Ints
from queuesim.storage.records.run import Interval

USUAL = 0.975  # the confidence of each end of a 95% interval


class Estimate(NamedTuple):
    """A mean and its 95% interval. What is undefined is None."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None

    def record(self) -> Interval:
        return Interval(mean=self.mean, low=self.low, high=self.high)

    def within(self, low: float = 0, high: float = math.inf) -> "Estimate":
        """With the interval cut to what is possible."""
        if self.mean is None or self.low is None or self.high is None:
            return self
        low, high = min(low, self.mean), max(high, self.mean)
        return Estimate(self.mean, max(self.low, low), min(self.high, high))


def estimate(values: Floats, confidence: float = USUAL) -> Estimate:
    """Student's interval, over the replications in which the value is defined."""
    values = values[~np.isnan(values)]
    return ratio(values, np.ones(len(values)), confidence)


def ratio(tops: Floats, bottoms: Floats, confidence: float = USUAL) -> Estimate:
    """Σtops ÷ Σbottoms, with the delta method's interval. A mean of ratios would be biased."""
    return ratios(tops[None], bottoms[None], confidence)[0]


def ratios(tops: Floats, bottoms: Floats, confidence: float = USUAL) -> list[Estimate]:
    """`ratio` for each row."""
    means, errors = _ratios(tops, bottoms)
    halves = errors * stdtrit((bottoms > 0).sum(axis=-1) - 1, confidence)
    return list(
        map(_estimate, means.tolist(), (means - halves).tolist(), (means + halves).tolist())
    )


def share(some: Floats, jobs: Floats, confidence: float = USUAL, cluster: float = 1) -> Estimate:
    """Σsome ÷ Σjobs, with an interval that holds even where they are few, and come in clusters.

    Where most replications have none, they cannot show how large those are, and `cluster` does.
    """
    means, spreads = _shares(some[None], jobs, confidence)
    if (some > 0).mean() < 0.5:
        spreads = np.maximum(spreads, cluster * _independent(jobs, confidence))
    return _estimate(*(float(end[0]) for end in (means, *_wilson(means, spreads))))


def means_by_row(tops: Floats, bottoms: Floats, confidence: float, of_jobs: bool) -> Floats:
    """[mean, low or high, row] for many rows of one kind, with NaN for what is undefined.

    Shares `of_jobs` are as in `share`. How large their clusters are is taken from all the rows.
    """
    means, errors = _ratios(tops, bottoms)
    student, jobs = stdtrit(tops.shape[1] - 1, confidence), bottoms.sum(axis=1)
    if not of_jobs:
        return np.array([means, np.maximum(means - student * errors, 0), means + student * errors])
    with np.errstate(divide="ignore", invalid="ignore"):
        binomial = means * (1 - means)
        cluster = np.nansum(errors**2 * jobs**2) / max(np.nansum(binomial * jobs), 1e-300)
        inverse = np.where(binomial > 0, errors**2 / binomial, 0)
        rare = ((tops > 0).mean(axis=1) < 0.5) | (binomial == 0)
        inverse = np.where(rare, np.maximum(inverse, max(cluster, 1) / jobs), inverse)
    return np.array([means, *_wilson(means, student**2 * inverse)])


class Distribution:
    """The times of the jobs of all replications together.

    For each time it has the share of jobs that are over it, with an interval from how the
    replications differ. A percentile's interval holds the times at which that interval holds the
    percentile's share (after Woodruff, 1952), so that the two never disagree.
    """

    def __init__(
        self,
        bins: tuple[Ints, Floats, Ints],
        endless: Floats,
        limit: float = 0,
        confidence: float = USUAL,
        cluster: float = 1,
    ) -> None:
        """`bins` has a replication, a time and a count for each, and `endless` each replication's
        jobs that are over any time. `limit` is a time that must be among those known. `cluster` is
        as in `share`, for where most replications have no job over even the least time."""
        replications, times, counts = bins
        further = times.max(initial=0) * np.array([1.25, 1.5, 2, 4, 8, 16])
        self.times, places = np.unique(np.r_[times, limit, further], return_inverse=True)
        cells = places[: len(times)] * len(endless) + replications
        held = np.bincount(cells, counts, len(self.times) * len(endless)).reshape(-1, len(endless))
        self.jobs = held.sum(axis=0) + endless
        over = self.jobs - held.cumsum(axis=0)
        self.shares, spreads = _shares(over, self.jobs, confidence)
        # Few replications reach far into the tail, and they understate how long jobs cluster there.
        # So the spread is taken from the last time that half of them pass, and fades only slowly.
        last = int((((over > endless).mean(axis=1)) >= 0.5).sum()) - 1
        if last >= 0:
            fading = spreads[last] * self.times[last] / self.times[last + 1 :]
            spreads[last + 1 :] = np.maximum(spreads[last + 1 :], fading)
        elif cluster > 1:
            spreads = np.maximum(spreads, cluster * _independent(self.jobs, confidence))
        self.lows, self.highs = _wilson(self.shares, spreads)
        self._clusters = spreads / _independent(self.jobs, confidence)

    def cluster(self, limit: float) -> float:
        """How many jobs pass it together, as far as the interval allows for that."""
        return float(np.nan_to_num(self._clusters[self.times.searchsorted(limit)], nan=1))

    def over(self, limit: float) -> Estimate:
        """The share of jobs that are over it."""
        at = self.times.searchsorted(limit)
        return _estimate(*(float(end[at]) for end in (self.shares, self.lows, self.highs)))

    def percentile(self, rank: float) -> Estimate:
        """The least time that `rank` percent of the jobs do not pass, if there is one."""
        allowed = 1 - rank / 100 + 1e-7 / max(self.jobs.sum(), 1)
        ends = (shares <= allowed for shares in (self.shares, self.lows, self.highs))
        mean, low, high = (float(self.times[e.argmax()]) if e.any() else math.nan for e in ends)
        return _estimate(mean, low, high)


def surely_positive(values: Floats, confidence: float) -> Bools:
    """For each row, whether a one-sided t-test finds its mean above 0."""
    n = values.shape[-1]
    error = values.std(axis=-1, ddof=1) / math.sqrt(n)
    found: Bools = values.mean(axis=-1) > stdtrit(n - 1, confidence) * error
    return found


def mser(batches: Floats) -> int:
    """How many batches to drop: the marginal standard error rule (White, 1997), up to half."""
    batches = batches - batches[-1]  # which keeps the sums of squares from cancelling
    left = np.arange(len(batches), 0, -1)
    sums, squares = batches[::-1].cumsum()[::-1], (batches[::-1] ** 2).cumsum()[::-1]
    errors = (squares - sums**2 / left) / left**2
    return int(errors[: len(batches) // 2 + 1].argmin())


def _ratios(tops: Floats, bottoms: Floats) -> tuple[Floats, Floats]:
    """Each row's ratio of sums, and its standard error. What is undefined is NaN."""
    n, totals = tops.shape[1], bottoms.sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.where(totals > 0, tops.sum(axis=1) / totals, np.nan)
        squares = ((tops - means[:, None] * bottoms) ** 2).sum(axis=1)
        return means, np.sqrt(squares * n / (n - 1)) / totals


def _shares(some: Floats, jobs: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Each row's share, and its spread: t² over the number of independent jobs that would vary
    as the replications do. That is Kish's effective sample size."""
    means, errors = _ratios(some, jobs)
    with np.errstate(divide="ignore", invalid="ignore"):
        binomial = means * (1 - means)
        inverse = np.where(binomial > 0, errors**2 / binomial, 1 / jobs.sum())
    return means, stdtrit(len(jobs) - 1, confidence) ** 2 * inverse


def _independent(jobs: Floats, confidence: float) -> float:
    """The spread of a share, were no job's fate like its neighbours'."""
    return float(stdtrit(len(jobs) - 1, confidence) ** 2 / max(jobs.sum(), 1))


def _wilson(shares: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval, which is longer on the side where a rare share may lie."""
    with np.errstate(invalid="ignore"):
        half = np.sqrt(spreads * shares * (1 - shares) + spreads**2 / 4)
        low, high = ((shares + spreads / 2 + side * half) / (1 + spreads) for side in (-1, 1))
    return np.clip(low, 0, shares), np.clip(high, shares, 1)


def _estimate(mean: float, low: float, high: float) -> Estimate:
    if math.isnan(mean):
        return Estimate()
    return Estimate(mean) if math.isnan(low + high) else Estimate(mean, low, high)
