"""The `[mdp]` table of a scenario, as a learner meets it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from queuesim.compiled.tabular import Walker
from queuesim.errors import InputError
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.outcome import Outcome
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.model.streams import children
from queuesim.model.tabular import Mdp, Tabular
from queuesim.model.types import Floats, Ints, Keys


class MdpProblem(Problem):
    about = "an [mdp] scenario"

    def __init__(
        self, mdp: Mdp, discount: float | None, key: Keys, horizon: float = Goal.span
    ) -> None:
        super().__init__(list(mdp.controllers), discount)
        self._mdp, self._tabular, self._key = mdp, mdp.tabular(), key
        self.goal = Goal(discount, span=horizon)

    def rollouts(
        self,
        mixtures: Floats,
        length: int,
        seeds: Ints,
        discount: float | None = None,
        dwell: int = 1,
    ) -> Floats:
        walker = self._walker
        mixtures, seeds = self.checked(mixtures, length, seeds, dwell)
        keys = children(self._key, seeds)
        return walker.rollouts(mixtures, keys, int(length), discount, int(dwell))

    def play(self, weights: Floats) -> float:
        return self._live(self.checked_play(weights))

    def assess(self, answer: Answer, lanes: int, length: int) -> Outcome:
        if answer.table is None:
            walker, weights = self._walker, np.asarray(answer.weights)
        else:
            walker, weights = Walker(self._tabular, answer.table[None]), np.ones(1)
        whole = min(self.natural_length() or length, length)
        keys = children(self._key, np.arange(lanes * (length // whole)))
        self.spend(len(keys) * whole)
        mixtures = np.tile(weights, (len(keys), 1))
        rewards = walker.rollouts(mixtures, keys, whole, self.discount, answer.dwell, whole // 5)
        return Outcome.of_costs(-rewards.reshape(lanes, -1).mean(axis=1))

    def model(self) -> Tabular:
        return self._tabular.over(self._controllers)

    def trajectory(self, controllers: bool = False) -> Trajectory:
        tables = self._controllers if controllers else None
        return Trajectory(self._tabular, self._run_key, tables, self.spend)

    @cached_property
    def _controllers(self) -> Floats:
        if not self.names:
            raise InputError(
                "this method mixes controllers, and [mdp] has none: add some under "
                '[mdp.controllers], or learn over the actions with method = "psrl"'
            )
        return np.stack([self._mdp.padded(table) for table in self._mdp.controllers.values()])

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._tabular, self._controllers)

    @cached_property
    def _live(self) -> Callable[[Floats], float]:
        return self._walker.live(self._run_key)

    @property
    def _run_key(self) -> Keys:
        return children(self._key, np.array([-1]))  # apart from the rollouts' seeds, 0 and up
