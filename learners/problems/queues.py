"""Queues as a problem for a learner."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from queuesim.errors import InputError
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.outcome import Outcome
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.learners.problems.rollouts import EngineFactory, Rollouts
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.learners.problems.tunable import Tunable
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.policy import Kind, Mixture, Policy, features
from queuesim.simulation.totals import Engine, Simulation

if TYPE_CHECKING:  # the solver is slow to import, and most learners do without it
    from queuesim.learners.problems.modelled import ExactModel


class QueueProblem(Problem):
    """In continuous time, a slot is the queues' average service time ÷ the servers."""

    about, score = "a system of queues", ("cost", 1)

    def __init__(
        self,
        system: System,
        schedulers: Sequence[Policy],
        goal: Goal,
        key: Keys,
        engine: EngineFactory,
        tunable: Tunable | None = None,
    ) -> None:
        discount = goal.discount
        a_slot = discount and float(np.clip(discount**system.tick, 1e-300, 1 - 1e-15))
        super().__init__([scheduler.name for scheduler in schedulers], a_slot)
        self.time_scale = system.time_scale
        self._system, self._schedulers, self._key = system, tuple(schedulers), key
        self.goal, self._open, self._tunable = goal, engine, tunable
        self._engines: dict[tuple[tuple[int, ...], int, bool], Engine] = {}
        self._played, self._cost = 0, 0.0

    def rollouts(
        self,
        mixtures: Floats,
        length: int,
        seeds: Ints,
        discount: float | None = None,
        dwell: int = 1,
    ) -> Floats:
        mixtures, seeds = self.checked(mixtures, length, seeds, dwell)
        system, rewards = self._system, np.empty(len(seeds))
        engine = self._engine(mixtures.shape[1:], dwell, empty=discount is None)
        width = system.lanes * (8 if length < 100 else 1)  # short ones are mostly setting up
        for first in range(0, len(seeds), width):
            lanes = slice(first, first + width)
            keys = children(self._key, seeds[lanes])
            simulation = engine.start(keys, (discount or 1) ** (1 / system.tick) or 1e-300)
            simulation.remix(mixtures[lanes])
            simulation.advance(length * system.tick)
            rewards[lanes] = -simulation.totals.cost(system)
        return rewards if discount else rewards / (length * system.tick)

    def play(self, weights: Floats) -> float:
        self._live.remix(np.atleast_2d(self.checked_play(weights)))
        self._played += 1
        self._live.advance(self._played * self._system.tick)
        before, self._cost = self._cost, float(self._live.totals.cost(self._system)[0])
        return before - self._cost

    def mixing(self, shape: tuple[int, ...], dwell: int) -> Rollouts:
        return self._rollouts(self._mixture(shape, dwell))

    def tuning(self) -> tuple[Tunable, Rollouts]:
        if self._tunable is None:
            return super().tuning()
        return self._tunable, self._rollouts(self._tunable.scheduler)

    def assess(self, answer: Answer, lanes: int, length: int) -> Outcome:
        return self._rollouts(self.policy("learned", answer)).compared(None, lanes, length)[0]

    def starts(self) -> dict[str, Answer]:
        if self._tunable is None:
            return super().starts()
        own = {"the starting point": Answer(params=np.array(self._tunable.scheduler.params))}
        return own | (super().starts() if self._tunable.general else {})

    def policy(self, name: str, answer: Answer) -> Policy:
        if answer.params is not None:
            params = tuple(answer.params.tolist())
            return replace(self.tuning()[0].scheduler, name=name, params=params)
        if answer.weights is not None:
            return Mixture(name, self._schedulers, answer.weights, "fixed", answer.dwell)
        if answer.gate is not None:
            return Mixture(name, self._schedulers, answer.gate, "gated", answer.dwell)
        assert answer.table is not None
        return Mixture(name, self._schedulers, self._exact.chain.table(answer.table), "table")

    def gate_shape(self) -> tuple[int, int, int]:
        system = self._system
        positions = len(system.queues) if system.switches else 1
        return positions, len(features(system.names, system.channels)), len(self.names)

    def model(self) -> Tabular:
        return self._exact.tabular

    def model_discount(self) -> float | None:
        return self._exact.discount

    def trajectory(self, controllers: bool = False) -> Trajectory:
        from queuesim.learners.problems.modelled import check_online

        check_online(self._system, self._schedulers)
        if (hidden := self._exact.chain.hidden) and not controllers:
            raise InputError(f"an online learner cannot see {hidden}")
        return Trajectory(self.model(), self._key, spend=self.spend)

    @cached_property
    def _exact(self) -> "ExactModel":
        from queuesim.learners.problems.modelled import model_of

        return model_of(self._system, self._schedulers, self.goal.discount)

    @cached_property
    def _live(self) -> Simulation:
        engine = self._engine((len(self.names),), 1, empty=False)
        return engine.start(children(self._key, -1 - np.arange(math.prod(self.parallel_trials))))

    def _engine(self, shape: tuple[int, ...], dwell: int, empty: bool) -> Engine:
        if (shape, dwell, empty) not in self._engines:
            system = self._emptied if empty else self._system
            self._engines[shape, dwell, empty] = self._open(system, self._mixture(shape, dwell))
        return self._engines[shape, dwell, empty]

    def _mixture(self, shape: tuple[int, ...], dwell: int) -> Mixture:
        kind: Kind = "fixed" if len(shape) == 1 else "gated"
        return Mixture("learned", self._schedulers, np.zeros(shape), kind, dwell)

    def _rollouts(self, policy: Policy) -> Rollouts:
        systems = self._system, self._emptied
        return Rollouts(
            *systems, policy, self._open, self.goal, self._key, self.spend, self.threads
        )

    @cached_property
    def _emptied(self) -> System:
        """A long-run average forgets its start, which a rollout is too short to do.

        Jobs that circulate for ever are never forgotten, so they stay.
        """
        system = self._system
        queues = (
            queue if stays else queue.model_copy(update={"initial": 0})
            for queue, stays in zip(system.queues, system.upstream(~system.has_exit), strict=True)
        )
        return replace(system, queues=tuple(queues))
