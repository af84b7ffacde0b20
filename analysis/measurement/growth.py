"""The test for growth, which a run's status and a sweep's verdicts share.

Let E be a queue's mean length over (T/8, T/4] and L over (T/2, T]. From empty, and for large T,

    L ÷ E → 1 if the queue is stable,  2 on the boundary (growth as √t),  4 if it is unstable.

So a queue levels off if its ratio is surely under 1.75, and grows if that is surely over 2.5.
Arrays are [row, replication].
"""

import math

import numpy as np

from queuesim.analysis.measurement.statistics import surely_positive
from queuesim.model.durations import Pareto
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats

SIGNIFICANCE = 1e-4  # of each one-sided t-test
LEVEL, GROWING = 1.75, 2.5  # the ratios under and over which a verdict is given
PLAINLY = 20  # jobs; less of a change than this is never taken for growth
PLAINLY_LONG = 1000  # jobs; a shorter queue may be waiting for a threshold, so it gets more time


def grows(system: System, early: Floats, late: Floats) -> Bools:
    """In a network, one replication can grow far faster than the next, so logarithms count too."""
    confidence = 1 - SIGNIFICANCE / len(late)
    in_sum = surely_positive(late - GROWING * early, confidence)
    typically = surely_positive(_log_ratio(early, late) - math.log(GROWING), confidence)
    return (
        typically if has_no_mean(system) else in_sum if system.single_server else in_sum | typically
    )


def levels_off(system: System, early: Floats, late: Floats) -> Bools:
    # The hundredth of a job lets a queue that is nearly always empty pass.
    in_sum = surely_positive(LEVEL * early + 0.01 - late, 1 - SIGNIFICANCE)
    typically = surely_positive(math.log(LEVEL) - _log_ratio(early, late), 1 - SIGNIFICANCE)
    if has_no_mean(system):
        return typically
    # The logarithm alone would overlook a few replications that run away.
    typically &= late.mean(axis=1) < 1.25 * early.mean(axis=1)
    return in_sum if system.single_server else in_sum | typically


def falls_behind(waiting: Floats, arrived: Floats) -> bool:
    """For one path, where there is no sample to test: does its floor rise with its arrivals?

    Both are totals at the same times. Arrivals serve as the clock, so the traffic may vary.
    """
    quarters = arrived.searchsorted(arrived[-1] * np.array([0.25, 0.5, 0.75]))
    if not np.diff(quarters).all():
        return False
    second, third, fourth = np.minimum.reduceat(waiting, quarters) / waiting[-1]
    rises = 0.05 < second < third / 1.3 and max(1.15 * third, 0.4) < fourth
    return bool(rises and waiting[-1] > 0.75 * waiting.max())


def has_no_mean(system: System) -> bool:
    """With sizes of infinite variance, the mean length grows for ever even in a stable queue."""
    return any(isinstance(size, Pareto) and size.shape <= 2 for size in system.services)


def _log_ratio(early: Floats, late: Floats) -> Floats:
    return np.asarray(np.log1p(late) - np.log1p(early))
