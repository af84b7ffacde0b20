"""Policy gradient for a bandit over bandits: Algorithm 2 of Zaki, Mohan, Gopalan and Mannor (2021).

It moves the weights π themselves. Let ℓ be the heaviest controller. Each round draws a controller
from π and sees a reward R in [0, 1]; then every m ≠ ℓ gets

    π_m ← π_m + α·π_m²·(R·[m drawn]/π_m − R·[ℓ drawn]/π_ℓ)

and ℓ takes the rest. For α < 1 the weights stay positive. Regret grows as log T when
α < Δ/(r* − Δ), where r* is the best mean and Δ its lead over the second best.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from queuesim.errors import InputError
from queuesim.jit import lean_kernel
from queuesim.learners.online import checkpoints
from queuesim.learners.problems.problem import Problem
from queuesim.learners.problems.trajectory import World, draw, take
from queuesim.learners.protocol import Budget, Learner, Record
from queuesim.model.types import Floats, Positive


class BanditPg(Learner):
    """Policy gradient from sampled rewards, on a problem with one state."""

    needs = "trajectory"
    rounds: Budget | None = None  # by default the budget, or with no budget 100,000
    step: Annotated[Positive, Field(lt=1)] = 0.1  # α

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        self._check(problem)
        run = problem.trajectory(controllers=True)
        rounds = min(filter(None, (self.rounds, self.budget)), default=100_000)
        weights = np.full(run.actions, 1 / run.actions)
        for mark in checkpoints(rounds):
            run.drive(_rounds, mark - run.steps, weights, self.step, cost=1 + run.actions // 16)
            yield Record(
                weights=weights.copy(), regret=run.regret, gap_regret=run.gap_regret, round=mark
            )

    def _check(self, problem: Problem) -> None:
        if (states := problem.trajectory(controllers=True).states) > 1:
            raise InputError(
                f"bandit_pg judges a controller by its next reward alone, so it needs an [mdp] "
                f'with one state, not {states:,}: choose method = "spsa" or "psrl"'
            )

    def _rounds(self) -> int | None:
        return self.rounds


@lean_kernel
def _rounds(world: World, count: int, weights: Floats, step: float) -> None:
    for _ in range(count):
        leader, drawn, left = 0, 0, draw(world)
        for m in range(1, len(weights)):
            left -= weights[m - 1]
            if left >= 0:
                drawn = m
            if weights[m] > weights[leader]:
                leader = m
        push, rest = step * take(world, drawn), 1.0
        for m in range(len(weights)):
            if m != leader:
                if drawn == m:
                    weights[m] += push * weights[m]
                elif drawn == leader:
                    weights[m] -= push * weights[m] ** 2 / weights[leader]
                rest -= weights[m]
        weights[leader] = rest
