"""The rates that a sweep varies: one for each queue that has arrivals from outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queuesim.model import capacity
from queuesim.model.system import System
from queuesim.model.types import Floats


@dataclass(frozen=True)
class Inflow:
    system: System

    @cached_property
    def names(self) -> list[str]:
        return [self.system.names[q] for q in self.system.open_queues]

    @cached_property
    def columns(self) -> list[str]:
        return [f"rate_{name}" for name in self.names]

    @cached_property
    def own(self) -> Floats:
        """The scenario's rates."""
        return self.system.rates[self.system.open_queues]

    @cached_property
    def spans(self) -> Floats:
        """About the most that each could be by itself, by which rays are spread evenly."""
        if self.system.single_server:
            return self.system.service_rates[self.system.open_queues]
        return np.array([1 / (self.load(axis) or 1) for axis in np.eye(len(self.names))])

    @cached_property
    def capped(self) -> bool:
        """Whether capacity is the load to measure against. Where jobs abandon, it is no limit."""
        return all(patience is None for patience in self.system.patiences)

    def load(self, rates: Sequence[float] | Floats) -> float:
        every = np.zeros(len(self.system.queues))
        every[self.system.open_queues] = rates
        return capacity.load(self.system, every)
