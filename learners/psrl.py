"""Posterior sampling: draw one model from the posterior, and follow its best policy for a while.

For a pair with N visits, rewards that sum to R and K possible successors, the draw is

    p ~ Dirichlet(counts + 1/K),  r ~ Beta(1 + R, 1 + N − R).

The method is from Strens (2000) and Osband, Russo and Van Roy (2013). As in Ouyang, Gagrani, Nayyar
and Jain (2017), an episode is also at most one step longer than the one before. Without that rule
an unlucky draw can be followed for most of the run.
"""

import math

import numpy as np

from queuesim.learners import scopt
from queuesim.learners.online import Episodic
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.model.types import Bools, Floats


class Psrl(Episodic):
    """Posterior sampling, from one trajectory."""

    title = "psrl"

    def replan(
        self, run: Trajectory, support: Bools, start: Floats | None, rng: np.random.Generator
    ) -> scopt.Plan:
        p = rng.standard_gamma(run.moves + support / support.sum(axis=2, keepdims=True))
        p /= p.sum(axis=2, keepdims=True)
        rewards = rng.beta(1 + run.reward_sums, 1 + run.visits - run.reward_sums)
        tolerance = 1 / math.sqrt(run.steps + 1)
        return scopt.plan(
            scopt.only(p, rewards, run.allowed), tolerance, start=start, visits=run.visits
        )

    def longest(self, previous: int) -> int:
        return previous + 1
