"""Queues as a problem for a learner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from queuesim.model.scheduling.policy import Kind, Mixture, Policy, features
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.totals import Engine, Simulation
from queuesim.model.types import Floats, Ints, Keys
from queuesim.problems.modelled import Modelled

EngineFactory = Callable[[System, Policy], Engine]


class QueueProblem(Modelled):
    """In continuous time, a slot is the queues' average service time."""

    about = "a system of queues"

    def __init__(
        self,
        system: System,
        schedulers: Sequence[Policy],
        discount: float | None,
        key: Keys,
        engine: EngineFactory,
    ) -> None:
        a_slot = discount and float(np.clip(discount**system.tick, 1e-300, 1 - 1e-15))
        super().__init__([scheduler.name for scheduler in schedulers], a_slot)
        self.time_scale = system.time_scale
        self._system, self._schedulers, self._key = system, tuple(schedulers), key
        self._open = engine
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

    def gate_shape(self) -> tuple[int, int, int]:
        system = self._system
        positions = len(system.queues) if system.switches else 1
        return positions, len(features(system.names, system.channels)), len(self.names)

    @cached_property
    def _live(self) -> Simulation:
        engine = self._engine((len(self.names),), 1, empty=False)
        return engine.start(children(self._key, -1 - np.arange(math.prod(self.parallel_trials))))

    def _engine(self, shape: tuple[int, ...], dwell: int, empty: bool) -> Engine:
        if (shape, dwell, empty) not in self._engines:
            system = self._system
            if empty:  # a long-run average forgets its start, which a rollout is too short to do
                queues = (queue.model_copy(update={"initial": 0}) for queue in system.queues)
                system = replace(system, queues=tuple(queues))
            kind: Kind = "fixed" if len(shape) == 1 else "gated"
            mixture = Mixture("learned", self._schedulers, np.zeros(shape), kind, dwell)
            self._engines[shape, dwell, empty] = self._open(system, mixture)
        return self._engines[shape, dwell, empty]
