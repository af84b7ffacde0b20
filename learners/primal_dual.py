"""Lower the cost within targets: a primal-dual ascent, and then a search along one line.

With e_i the logarithm of target i's metric over its limit, plus a margin, the ascent follows

    −∇ log cost − Σ λ_i ∇e_i,   where λ_i = max(0, μ_i + ρ·e_i)  and  μ_i ← max(0, μ_i + η·e_i).

Logarithms free λ from the units of the cost and of the metrics. Perturbed rollouts misjudge the
levels a little, so the last step measures them unperturbed, and moves to just inside the targets.
"""

from collections.abc import Callable

import numpy as np

from queuesim.learners.problems.goal import Outcome
from queuesim.learners.problems.rollouts import WARM_UP, Rollouts
from queuesim.model.types import Floats

_RHO, _ETA = 4.0, 0.4
_LEVEL = 0.66  # of the slots of a search; the rest compare points on the line
_RUNGS = np.array([-10, -3, -1, -0.3, -0.1, 0, 0.1, 0.3, 1, 3, 10, 30])  # in typical perturbations
_SHARES = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 1])  # of the way to a refuge


class PrimalDual:
    """`numbers` turns points into what rollouts take. `settling` slots will go to `settled`."""

    def __init__(
        self, rollouts: Rollouts, numbers: Callable[[Floats], Floats], settling: int
    ) -> None:
        self.rollouts, self.numbers, self.goal = rollouts, numbers, rollouts.goal
        self._known_from, self._rounds = max((1 - WARM_UP) * _LEVEL * 0.75 * settling, 1), 0
        self._multipliers, self._variances = np.zeros((2, len(self.goal.targets)))
        self._sums = np.zeros((2, 1, 1, 1))  # recent used and allowed
        self._slopes, self._reach = np.zeros(1), 0.0
        self._refuge: Floats | None = None
        self._priced_at = 0  # the last round in which a target had a price

    def values(self, length: int) -> Callable[[Floats], Floats]:
        """For `two_sided`: the reward of each point, less the price of what it uses."""
        return lambda points: self._values(points, length)

    def compared(self, points: Floats, replications: int, slots: float) -> list[Outcome]:
        """On the same fresh numbers, sharing out the slots.

        A rollout that ends before a scaler has settled flatters it, so fewer are made instead.
        """
        affordable = int(slots / len(points) / (4 * self.rollouts.timing.settling or 1))
        replications = min(replications, max(affordable, 2))
        length = max(int(slots / len(points) / replications), 1)
        return self.rollouts.compared(self.numbers(points), replications, length)

    @property
    def binds(self) -> bool:
        """Whether any target has had a price of late."""
        return self._rounds - self._priced_at < self._rounds / 2

    def settled(self, point: Floats, slots: int, refuge: Floats | None = None) -> Floats:
        """The cheapest point on a line that is inside the targets, or else the nearest to that.

        The line follows the slope of the tightest target. That can be lost in noise, so a point
        that misses also looks towards the `refuge`, or the last point that was inside.
        """
        left, self._refuge = 1.0, refuge
        for share in 0.25, 0.15, 0.1:  # far rungs are wide apart, so a long move is looked at again
            before, point, left = point, self._search(point, _RUNGS, share * slots), left - share
            if np.sqrt(((point - before) ** 2).sum()) <= 2 * self._reach:
                break
        return self._search(point, _RUNGS[1:-2] / 3, left * slots)

    def _search(self, point: Floats, rungs: Floats, slots: float) -> Floats:
        """One long run gives the levels at `point`. Short ones, on common numbers, give changes."""
        (level,) = self.compared(point[None], 32, _LEVEL * slots)
        measured = max((1 - WARM_UP) * _LEVEL * slots, 1)
        variances = self.goal.variances(level, measured / len(level.cost))
        margins = self.goal.margins(variances, measured)
        excess = self.goal.excess(level.ratios()) + margins
        slope = self._slopes[excess.argmax()]
        lines = [(-slope * self._reach / (np.sqrt((slope**2).sum()) or 1), rungs)]
        if self._refuge is not None and excess.max() > 0:
            lines.append((self._refuge - point, _SHARES))
        elif self._refuge is not None:
            self._refuge = point

        def best(lines: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats, int]:
            """Its line's direction and rungs, and its place among them."""
            places = [(way, rungs, at) for way, rungs in lines for at in range(len(rungs))]
            points = np.array([*(point + rungs[at] * way for way, rungs, at in places), point])
            *found, anchor = self.compared(points, 8, (1 - _LEVEL) / 2 * slots)
            correction = (level.ratios() + 0.05) / (anchor.ratios() + 0.05)
            ratios = [(each.ratios() + 0.05) * correction - 0.05 for each in found]
            missed = [(self.goal.excess(each) + margins).max(initial=0) for each in ratios]
            costs = [each.cost.mean() for each in found]
            far = [abs(rungs[at]) for _, rungs, at in places]
            return places[int(np.lexsort(np.array([far, costs, missed]))[0])]

        way, rungs, at = best(lines)
        ends = rungs[max(at - 1, 0)], rungs[at], rungs[min(at + 1, len(rungs) - 1)]
        way, rungs, at = best([(way, np.unique(np.interp(np.linspace(0, 2, 9), range(3), ends)))])
        return np.asarray(point + rungs[at] * way)

    def _values(self, points: Floats, length: int) -> Floats:
        found = self.rollouts.paired(self.numbers(points), length)
        if not self.goal.targets:
            return -found.cost
        self._rounds += 1
        pairs, recent = len(points) // 2, max(1 / self._rounds, 0.05)
        sides = found.of(slice(pairs)), found.of(slice(pairs, None))
        middle = Outcome._make((one + other) / 2 for one, other in zip(*sides, strict=True))
        self._variances += recent * (self.goal.variances(middle, length) - self._variances)
        sums = np.array([found.used, found.allowed]).mean(axis=-1, keepdims=True)
        self._sums = self._sums + 0.4 * (sums - self._sums)
        ratios = found._replace(used=self._sums[0], allowed=self._sums[1]).ratios()
        excess = self.goal.excess(ratios) + self.goal.margins(self._variances, self._known_from)
        excess = np.where(excess > 0, np.log1p(np.abs(excess)), np.maximum(excess, -0.5))
        self._multipliers = np.maximum(self._multipliers + _ETA * excess, 0)
        prices = np.maximum(self._multipliers + _RHO * excess, 0)
        if prices.any():
            self._priced_at = self._rounds

        uses = found.deviations()[np.arange(len(ratios)), self.goal.levels(ratios)]
        uses /= self.goal.steepness[:, None]
        shifts = (points[:pairs] - points[pairs:]) / 2
        slopes = np.tensordot(uses[:, :pairs] - uses[:, pairs:], shifts, 1)
        self._slopes = self._slopes + max(recent / 2, 1 / self._rounds) * (slopes - self._slopes)
        self._reach += (float(np.sqrt((shifts**2).sum() / pairs)) - self._reach) / self._rounds
        # The mean stays that of the reward, and prices do not make the steps grow.
        scale = found.cost.mean() or 1.0
        change = (found.cost - found.cost.mean() + scale * prices @ uses) / (1 + prices.sum())
        return np.asarray(-found.cost.mean() - change)
