"""Which way does a queue move while it is long?

Near the boundary, a long queue is a random walk, and the sign of its drift is the verdict. Every
step measures that drift, so it shows in about a tenth of the time that the test for growth needs.
"""

import numpy as np
from scipy.special import ndtri

from queuesim.analysis.measurement.growth import SIGNIFICANCE
from queuesim.model.types import Bools, Floats

STEPS = 64  # between the readings of a window
LONG = 2.5  # typical steps; a queue that is shorter may run empty in one, and so be pushed up
SURE = -ndtri(SIGNIFICANCE / 10)  # standard errors, allowing for a look at each length


class Drift:
    """For each row, the sums of the steps that began while it was long, and of their squares."""

    def __init__(self, rows: int) -> None:
        self.sums, self.squares = np.zeros((2, rows))

    def add(self, waiting: Floats) -> None:
        """`waiting` is [reading, row, replication], at even times."""
        steps = np.diff(waiting, axis=0)
        counted = steps * (waiting[:-1] > LONG * steps.std(axis=(0, 2))[:, None])
        self.sums += counted.sum(axis=(0, 2))
        self.squares += (counted**2).sum(axis=(0, 2))

    @property
    def falls(self) -> Bools:
        return np.asarray(self.sums < -SURE * np.sqrt(self.squares))

    @property
    def rises(self) -> Bools:
        return np.asarray(self.sums > SURE * np.sqrt(self.squares))
