"""Time divided into intervals, of which like ones may be pooled."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from queuesim.model.system import ROUNDING
from queuesim.model.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Intervals:
    """From each of `edges` on, time belongs to the interval at the same index of `places`.

    The edges come round again after `repeat`. The place after the last takes all that is in none.
    """

    every: float
    starts: Floats  # of the intervals: within the period if there is one, or else on the run's time
    period: float | None  # whose like intervals are pooled
    edges: Floats  # the first is 0
    places: Ints
    repeat: float = math.inf
    binding: bool = True  # whether the targets must be met in each

    @classmethod
    def repeating(cls, every: float, period: float) -> Self:
        starts = multiples(every, period)
        return cls(every, starts, period, starts, np.arange(len(starts)), period)

    def __len__(self) -> int:
        return len(self.starts)

    def place_of(self, times: Floats, now: float) -> Ints:
        """Of times that were reckoned back from `now`, and so may have been rounded down."""
        within = (times + ROUNDING * now) % self.repeat
        return self.places[self.edges.searchsorted(within, "right") - 1]


def multiples(step: float, end: float) -> Floats:
    """0, step and so on, short of the end. The third multiple of 0.1 is 0.3."""
    exact = step * np.arange(max(math.ceil(end / step * (1 - 1e-9)), 1))
    return np.array([float(f"{each:.15g}") for each in exact])


def divides(step: float, length: float) -> bool:
    return math.isclose(length / step, round(length / step), rel_tol=1e-9)
