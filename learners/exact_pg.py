"""Softmax policy gradient with the exact gradient: Algorithm 1 of Zaki et al. (2021).

Each round takes θ ← θ + η·∇V, with rewards scaled to [0, 1]. V is then β-smooth for
β = (7γ² + 4γ + 5) / (2(1 − γ)³), so η = 1/β never lowers it. With one state and η = 2(1 − γ)/5,
the gap to the best of M controllers after t rounds is at most 5M² / ((1 − γ)t). These constants
were restored from a copy of the paper in which they are partly illegible.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from queuesim.errors import InputError
from queuesim.learners.ascent import Step, ascend, softmax
from queuesim.learners.problems.problem import Problem
from queuesim.learners.protocol import Learner, Record
from queuesim.model.types import Count, Floats, Positive

Measure = Callable[[Floats], tuple[Floats, float]]  # from logits to the gradient and the value


class ExactPg(Learner):
    """Gradient ascent on the exact model. It simulates nothing."""

    needs = "model"
    rounds: Annotated[Count, Field(ge=1, le=10**7)] = 100
    step: Positive | Literal["theory", "search"] = "search"

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        from queuesim.exact import best_mixture, gradient

        model, discount = problem.model(), problem.model_discount()
        scale = model.reward_range

        @lru_cache(maxsize=2)  # a round asks about the point that the last one ended on
        def solve(theta: tuple[float, ...]) -> tuple[Floats, float]:
            value, slope = gradient(model, softmax(np.array(theta)), discount)
            return slope / scale, value / scale

        def measure(theta: Floats) -> tuple[Floats, float]:
            return solve(tuple(theta))

        step = self._step(measure, len(model.start), discount)
        best, regret = best_mixture(model, discount)[1] / scale, 0.0
        start = np.zeros(len(model.transitions))
        for theta, before in ascend(start, self.rounds, lambda theta, _: measure(theta), step):
            regret += max(best - before, 0)
            yield Record(weights=softmax(theta), value=measure(theta)[1] * scale, regret=regret)

    def _check(self, problem: Problem) -> None:
        states = len(problem.model().start)
        if self.step == "theory":
            safe_step(states, problem.model_discount())

    def _rounds(self) -> int | None:
        return self.rounds

    def _step(self, measure: Measure, states: int, discount: float | None) -> Step:
        if self.step == "search":
            return _line_search(measure)
        size = safe_step(states, discount) if self.step == "theory" else self.step
        return lambda theta, slope, k: size * slope


def safe_step(states: int, discount: float | None) -> float:
    """The step of the paper's theorems."""
    if states == 1:
        return 2 * (1 - (discount or 0)) / 5
    if discount is None:
        raise InputError('step = "theory" needs a discount; set one, or use step = "search"')
    return 2 * (1 - discount) ** 3 / (7 * discount**2 + 4 * discount + 5)


def _line_search(measure: Measure) -> Step:
    """Armijo's rule on the largest change of a logit, which no scale of the rewards affects."""
    reach = 1.0

    def step(theta: Floats, slope: Floats, k: int) -> Floats:
        nonlocal reach
        value, direction = measure(theta)[1], slope / (np.abs(slope).max() or 1)
        # A rise that rounding could account for is not worth a solve.
        while (rise := reach * float(direction @ slope)) > 1e-12 * abs(value):
            move = reach * direction
            if measure(theta + move)[1] >= value + rise / 4:
                reach = min(2 * reach, 2.0)
                return move
            reach /= 2
        return np.zeros(len(theta))

    return step
