"""What a learner is to lower, and how far inside its targets it must aim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queuesim.learners.problems.outcome import LEVELS, Outcome, allowance
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints

_WIDEST = 0.15  # margin; a run so short that it needs more would not show a target met anyway


@dataclass(frozen=True)
class Goal:
    discount: float | None = None  # for a unit of time
    targets: Sequence[Target] = ()
    span: float = 100_000  # the slots in each replication of the run that will judge the policy
    replications: int = 20
    slotted: bool = True

    def excess(self, ratios: Floats) -> Floats:
        """About how far each metric is over its limit, as the logarithm of their ratio."""
        logs, passed = np.log(np.maximum(ratios, 1e-3)), self.levels(ratios)
        rows, ranked = np.arange(len(logs)), [bool(each.metric.rank) for each in self.targets]
        at, after = logs[rows, passed], logs[rows, np.minimum(passed + 1, LEVELS - 1)]
        # A percentile lies between the last level that too many jobs pass and the next.
        between = np.array(ranked, np.bool_) & (at > 0) & (after <= 0)
        beyond = np.where(
            between, math.log(2) * at / np.maximum(at - after, 1e-300), at / self.steepness
        )
        return np.asarray(math.log(2) * passed + beyond)

    def levels(self, ratios: Floats) -> Ints:
        """For each target, the last level at which too much is used, or else the first."""
        return np.asarray(np.maximum((ratios > 1).cumprod(axis=1).sum(axis=1) - 1, 0))

    def variances(self, outcome: Outcome, length: float) -> Floats:
        """Of each excess, times the slots over which it is measured."""
        return np.asarray(
            (outcome.deviations()[:, 0] ** 2).mean(axis=1) * length / self.steepness**2
        )

    def margins(self, variances: Floats, known_from: float) -> Floats:
        """How far under 0 an excess, measured over so many slots, must be to be judged as met.

        The judge's interval takes about two of its standard errors, and luck may take two more.
        """
        each, own = np.sqrt(variances / self.span), np.sqrt(variances / known_from)
        if self.replications == 1:
            return np.minimum(np.hypot(each, own), _WIDEST)
        judge = each / math.sqrt(self.replications)
        luck = 2 * np.hypot(judge, own)
        margins = (1.96 + 2.5 / (self.replications - 1)) * judge + luck
        # A percentile in slots is whole, so one replication past the limit spoils the interval.
        whole = [self.slotted and target.metric.rank is not None for target in self.targets]
        return np.asarray(np.maximum(margins, (3 * each + 2 * own) * whole).clip(max=_WIDEST))

    @cached_property
    def steepness(self) -> Floats:
        """About how many percent each target's ratio moves, when times move by one percent.

        A share of jobs is the tail of a distribution, which is taken to be exponential.
        """
        tails = [bool(t.metric.rank) or t.metric.unit == "share" for t in self.targets]
        depths = -np.log([allowance(target) for target in self.targets])
        return np.where(tails, depths.clip(1, 7), 1.0)
