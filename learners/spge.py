"""Softmax policy gradient with gradient estimation: Algorithms 3 and 4 of Zaki et al. (2021).

Each round plays one slot of the live system, and then steps along the one-sided estimate

    ∇V(θ) ≈ mean over `runs` directions u of  V̂(θ + αu) · u · M / α,

where u is uniform on the unit sphere, and V̂ averages independent, discounted rollouts.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from queuesim.learners.ascent import ascend, softmax
from queuesim.learners.problems.problem import Problem
from queuesim.learners.protocol import Budget, Learner, Record
from queuesim.model.types import Count, Floats, Positive

DISCOUNT = 0.9  # the paper's, for a scenario that gives none
NOTE = (
    f"the objective was discounted by {DISCOUNT}, as in the paper, but the policy is judged on the "
    "long-run average; set discount to use one objective for both"
)
Several = Annotated[Count, Field(ge=1, le=1000)]


class Spge(Learner):
    """The paper's method, with the paper's settings."""

    rounds: Budget = 10_000
    step: Positive = 1e-4
    runs: Several = 10
    rollouts: Several = 10
    rollout_length: Annotated[Count, Field(le=10**7)] = 30  # the last term, so 31 slots
    perturbation: Positive | None = None  # 1/√runs

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        alpha = self.perturbation or self.runs**-0.5
        discount, used = problem.discount or DISCOUNT, 0

        def values(thetas: Floats) -> Floats:
            nonlocal used
            weights = softmax(thetas).reshape(-1, len(problem.names)).repeat(self.rollouts, axis=0)
            seeds, used = used + np.arange(len(weights)), used + len(weights)
            costs = problem.outcomes(weights, self.rollout_length + 1, seeds, discount, 1).cost
            return np.asarray(-costs.reshape(*thetas.shape[:-1], -1).mean(axis=-1))

        def estimate(theta: Floats, _: int) -> tuple[Floats, Any]:
            problem.play(softmax(theta))
            return one_sided(values, theta, alpha, self.runs, rng)

        note = None if problem.discount else NOTE
        start = np.ones((*problem.parallel_trials, len(problem.names)))
        for theta, value in ascend(start, self.rounds, estimate, lambda _, g, __: self.step * g):
            yield Record(weights=softmax(theta), value=value, note=note)

    def _heeds_targets(self) -> bool:
        return False

    def _rounds(self) -> int | None:
        return self.rounds

    def _parallel_trials(self) -> int:
        """A round is so short that most of its time is Python's, which trials can share."""
        return max(3200 // (self.runs * self.rollouts), 1)


def one_sided(
    values: Callable[[Floats], Floats],
    theta: Floats,
    alpha: float,
    runs: int,
    rng: np.random.Generator,
) -> tuple[Floats, Any]:
    """Algorithm 4: the gradient, and the mean value around θ. `values` takes one θ a row."""
    directions = rng.standard_normal((runs, *theta.shape))
    directions /= np.sqrt((directions**2).sum(axis=-1, keepdims=True))
    found = values(theta + alpha * directions)
    gradient = (found[..., None] * directions).sum(axis=0) * (theta.shape[-1] / alpha / runs)
    return gradient, found.sum(axis=0) / runs
