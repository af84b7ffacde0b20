"""How long a log's jobs would wait, estimated from how long they did.

A job that abandoned shows its patience. One that was served shows only that its patience was
longer than its wait, so the distribution is Kaplan and Meier's estimate from censored data.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from queuesim.model.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class Patience:
    """A share `survival[k]` of the jobs would wait for longer than `times[k]`.

    The log says nothing of waits past its longest, so there the tail is exponential.
    """

    times: Floats
    survival: Floats
    tail: float  # the mean of that exponential: all the waiting ÷ the jobs that abandoned

    @classmethod
    def estimate(cls, waits: Floats, abandoned: Bools) -> Self:
        from scipy import stats  # slow to import, and few logs need it

        # A job that was served at once was never at risk, even of leaving at once.
        censored = waits[~abandoned & (waits > 0)]
        curve = stats.ecdf(stats.CensoredData(waits[abandoned], right=censored)).sf
        return cls(curve.quantiles, curve.probabilities, float(waits.sum() / abandoned.sum()))

    def beyond(self, waits: Floats, uniforms: Floats) -> Floats:
        """A patience for each job, given that it outlasted its wait, by inversion."""
        passed = np.where(waits > 0, self.times.searchsorted(waits, side="right"), 0)
        shares = np.append(1.0, self.survival)[passed] * (1 - uniforms)
        step = (-self.survival).searchsorted(-shares, side="right")
        in_tail = self.tail * np.log(np.maximum(self.survival[-1] / shares, 1))
        return np.asarray(self.times[np.minimum(step, len(self.times) - 1)] + in_tail)

    def sample(self, count: int = 1024) -> Floats:
        """Evenly spaced quantiles."""
        return self.beyond(np.zeros(count), (np.arange(count) + 0.5) / count)
