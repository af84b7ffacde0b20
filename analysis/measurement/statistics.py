"""Intervals over replications, the choice of a warm-up, and the test for growth."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from queuesim.model.types import Bools, Floats
from queuesim.storage.records.run import Interval


class Estimate(NamedTuple):
    """A mean and its 95% interval. What is undefined is None."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None

    def record(self) -> Interval:
        return Interval(mean=self.mean, low=self.low, high=self.high)

    def widened(self, share: float) -> "Estimate":
        """With at least this share of the mean on each side."""
        if self.mean is None or self.low is None or self.high is None:
            return self
        least = share * self.mean
        return Estimate(
            self.mean, min(self.low, self.mean - least), max(self.high, self.mean + least)
        )

    def within(self, low: float = 0, high: float = math.inf) -> "Estimate":
        """With the interval cut to what is possible."""
        if self.mean is None or self.low is None or self.high is None:
            return self
        low, high = min(low, self.mean), max(high, self.mean)
        return Estimate(self.mean, max(self.low, low), min(self.high, high))


def estimate(values: Floats) -> Estimate:
    """Student's interval, over the replications in which the value is defined."""
    return means(values[None])[0]


def ratio(tops: Floats, bottoms: Floats) -> Estimate:
    """Σtops ÷ Σbottoms, with the delta method's interval. A mean of ratios would be biased."""
    return ratios(tops[None], bottoms[None])[0]


def means(values: Floats) -> list[Estimate]:
    """`estimate` for each row."""
    defined = ~np.isnan(values)
    return ratios(np.where(defined, values, 0), defined * 1.0, defined)


def ratios(tops: Floats, bottoms: Floats, defined: Bools | None = None) -> list[Estimate]:
    """`ratio` for each row, over the replications that are `defined`."""
    defined = np.ones(tops.shape, np.bool_) if defined is None else defined
    totals, n = bottoms.sum(axis=1), defined.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = tops.sum(axis=1) / totals
        errors = tops - mean[:, None] * bottoms
        errors = (errors - (errors.sum(axis=1) / n)[:, None]) * defined
        half = stdtrit(n - 1, 0.975) * np.sqrt((errors**2).sum(axis=1) / (n - 1)) * n**0.5 / totals
    return [
        Estimate() if total == 0 else Estimate(m) if count < 2 else Estimate(m, m - h, m + h)
        for m, h, total, count in zip(mean.tolist(), half.tolist(), totals, n, strict=True)
    ]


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
