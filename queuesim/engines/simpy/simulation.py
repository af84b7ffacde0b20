"""Several SimPy models, read as one simulation."""

from typing import Any

import numpy as np
import simpy

from queuesim.engines.simpy.model import Model
from queuesim.model.scheduling.policy import Policy
from queuesim.model.system import System
from queuesim.model.totals import Totals, bin_of, check_waiting
from queuesim.model.types import Floats, Keys


class SimpyEngine:
    def __init__(self, system: System, policy: Policy) -> None:
        self.system, self.policy = system, policy

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> "Models":
        models = [
            Timed(simpy.Environment(), self.system, self.policy, key, discount)
            for key in keys[:, None]
        ]
        return Models(self.system, models, Totals.start(self.system, len(keys), detail))


class Timed(Model):
    """A model that keeps its delays until they are read."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.delays: list[list[float]] = [[] for _ in self.lines]

    def served(self, q: int, came: float, time: float) -> None:
        self.delays[q].append(time - came)


class Models:
    def __init__(self, system: System, models: list[Timed], totals: Totals) -> None:
        self.system, self.models, self.totals = system, models, totals
        self.time: float = 0

    def remix(self, mixtures: Floats) -> None:
        for model, numbers in zip(self.models, mixtures, strict=True):
            model.choose.remix(numbers)

    def advance(self, until: float) -> None:
        while self.time < until:  # in strides, so that unread delays stay few
            self.time = min(until, self.time + self.system.stride(2**16))
            for lane, model in enumerate(self.models):
                model.env.run(until=self.time)
                self._read(lane, model)
            lengths = self.totals.lengths.sum(axis=1)
            check_waiting(lengths.sum(), self.system.names[lengths.argmax()], self.time)

    def _read(self, lane: int, model: Timed) -> None:
        totals = self.totals
        model.settle_service(self.time)
        totals.lengths[:, lane] = model.lengths
        for q, line in enumerate(model.lines):
            model.settle(line, self.time)
            for name in "area", "dropped", "arrived", "served", "busy", "delay":
                getattr(totals, name)[q, lane] = getattr(line, name)
            if totals.histogram.size:
                bins = bin_of(np.array(model.delays[q], float)) - totals.first_bin
                np.add.at(totals.histogram[q, lane], np.maximum(bins, 0), 1)
            model.delays[q].clear()
