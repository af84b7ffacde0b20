"""UCRL2 and SCAL: act as if the best model that the observations allow were the true one.

UCRL2 is from Jaksch, Ortner and Auer (2010). SCAL, from Fruit, Pirotta, Lazaric and Ortner (2018),
also knows a bound c on the span of the optimal bias, and is optimistic only within it.

At step t, for a pair with N visits, let n = max(1, N), m = max(1, N − 1), b = ln(2SAt/δ), and let
α be `shrink`. The intervals are:

- Bernstein: √(14αbσ²/n) + 49αb/(3m) around the mean reward and around each probability, with σ²
  that quantity's observed variance.
- Hoeffding: α√(3.5b/n) around the mean reward, and an L1 radius of α√(14K·ln(2At/δ)/n) around the
  distribution over K possible successors.

Every reward may also be as low as 0, which makes ScOpt's policy feasible in every state.
"""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from queuesim.learners import scopt
from queuesim.learners.online import Episodic
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.model.types import Bools, Floats, Positive


class Ucrl2(Episodic):
    """Optimism under uncertainty, from one trajectory."""

    title = "ucrl2"
    intervals: Literal["bernstein", "hoeffding"] = "bernstein"
    shrink: Positive = 1.0  # under 1 it explores less, and the regret bound no longer holds
    delta: Annotated[Positive, Field(lt=1)] = 0.05  # the chance allowed for an interval to miss

    def replan(
        self, run: Trajectory, support: Bools, start: Floats | None, rng: np.random.Generator
    ) -> scopt.Plan:
        tolerance = 1 / math.sqrt(run.steps + 1)
        return scopt.plan(self.plausible(run, support), tolerance, start=start, visits=run.visits)

    def plausible(self, run: Trajectory, support: Bools) -> scopt.Plausible:
        """The confidence set. A pair that was never tried may do anything."""
        n, m, untried = np.maximum(run.visits, 1), np.maximum(run.visits - 1, 1), run.visits == 0
        odds = 2 * run.actions * (run.steps + 1) / self.delta
        b, successors = math.log(run.states * odds), support.sum(axis=2)
        mean, p = run.reward_sums / n, run.moves / n[..., None]
        p[untried] = support[untried] / successors[untried, None]
        if self.intervals == "bernstein":
            scale, least = 14 * self.shrink * b / n, 49 * self.shrink * b / (3 * m)
            variance = np.maximum(run.reward_squares - n * mean**2, 0) / m
            bonus = np.sqrt(scale * variance) + least
            width = np.sqrt(scale[..., None] * p * (1 - p)) + least[..., None]
            width[untried] = 1
            radius = np.full(n.shape, 2.0)
        else:
            bonus, width = self.shrink * np.sqrt(3.5 * b / n), 1.0
            radius = self.shrink * np.sqrt(14 * successors * math.log(odds) / n)
            radius[untried] = 2
        lower, upper = np.maximum(p - width, 0), np.minimum(p + width, support)
        high = np.where(untried, 1, np.minimum(mean + bonus, 1))
        return scopt.Plausible(p, lower, upper, radius, np.zeros(n.shape), high, run.allowed)


class Scal(Ucrl2):
    """UCRL2 with a known bound on the bias span."""

    title = "scal"
    span: Positive  # c, in rewards scaled to [0, 1]
    greedy: bool = False  # never mix in a worse action to meet the bound; not in the paper

    def _span(self) -> float | None:
        return self.span

    def replan(
        self, run: Trajectory, support: Bools, start: Floats | None, rng: np.random.Generator
    ) -> scopt.Plan:
        models, tolerance = self.plausible(run, support), 1 / math.sqrt(run.steps + 1)
        return scopt.plan(
            models, tolerance, self.span, start=start, visits=run.visits, greedy=self.greedy
        )
