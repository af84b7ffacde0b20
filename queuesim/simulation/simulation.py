"""Several SimPy models, read as one simulation."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import simpy

from queuesim import limits
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.chooser import Asker, Mixer
from queuesim.policies.hook import frozen
from queuesim.policies.policy import Policy
from queuesim.simulation.model import Model
from queuesim.simulation.parts import Job, Server
from queuesim.simulation.totals import QUEUE_SUMS, Present, Simulation, Totals, check_waiting

# What two models that meet the same arrivals may differ in, apart from `lengths`.
_STATE = (
    *("lines", "servers", "pool_busy", "journeys", "time", "instant_end", "decided"),
    *("chooser", "rounds", "draws_made", "moves_made"),
)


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
    """A model that keeps its delays and waits until they are read."""

    def __init__(self, *arguments: Any) -> None:
        self.times: dict[int, list[tuple[float, float]]] = defaultdict(list)  # by histogram row
        super().__init__(*arguments)

    def ended(self, job: Job, outcome: str) -> None:
        if outcome == "served":
            self.times[job.queue].append((self.time - job.joined, job.wait))

    def left(self, job: Job) -> None:
        self.times[-1].append((self.time - job.entered, job.waited_before + job.wait))

    def become(self, other: "Timed") -> None:
        """Take over the state of a model that has met the same arrivals."""
        for owner in self.timed():
            owner.due = math.inf
        vars(self).update(deepcopy({name: getattr(other, name) for name in _STATE}))
        self.lengths[:] = other.lengths
        for owner in self.timed():
            self.timers.set(owner, owner.due)
        self.timers.wake()

    def timed(self) -> list[Job | Server]:
        owners: list[Job | Server] = [*self.servers, *self.present()]
        return [owner for owner in owners if owner.due < math.inf]


class Models(Simulation):
    def __init__(self, system: System, models: list[Timed], totals: Totals) -> None:
        self.system, self.models, self.totals, self.time = system, models, totals, 0

    def advance(self, until: float) -> None:
        while self.time < until:  # in strides, so that unread delays stay few
            self.time = min(until, self.time + self.system.stride(2**16))
            for lane, model in enumerate(self.models):
                if (stop := self.system.through(self.time)) > model.env.now:
                    model.env.run(until=stop)
                self._read(lane, model)
            lengths = self.totals.lengths.sum(axis=1)
            name = self.system.names[lengths.argmax()]
            check_waiting(lengths.sum(), name, self.time, limits.RECORDS)

    def remix(self, mixtures: Floats) -> None:
        for model, numbers in zip(self.models, mixtures, strict=True):
            assert isinstance(model.chooser, Mixer)
            model.chooser.remix(numbers)

    def retune(self, params: Floats) -> None:
        for model, own in zip(self.models, params, strict=True):
            assert isinstance(model.chooser, Asker)
            model.chooser.params = frozen(np.array(own, np.float64))

    def copy_lanes(self, sources: Ints, targets: Ints) -> None:
        for source, target in zip(sources, targets, strict=True):
            self.models[target].become(self.models[source])
            self._read(target, self.models[target])
        for histogram in self.totals.histogram, self.totals.waits:
            histogram[:, targets] = histogram[:, sources]

    def positions(self) -> Ints:
        return np.array([[server.position for server in model.servers] for model in self.models]).T

    def present(self) -> Iterator[Present]:
        for lane, model in enumerate(self.models):
            serving, times = {server.job for server in model.servers}, defaultdict(list)
            for job in model.present():
                wait = job.wait + (job not in serving) * (self.time - job.since)
                journey = self.time - job.entered, job.waited_before + wait
                times[job.queue].append((self.time - job.joined, wait, *journey))
            for q, rows in times.items():
                yield Present(q, lane, *np.array(rows, float).T)

    def _read(self, lane: int, model: Timed) -> None:
        totals = self.totals
        totals.lengths[:, lane] = model.lengths
        for q, line in enumerate(model.lines):
            model.settle(line, self.time)
            for name in QUEUE_SUMS:
                getattr(totals, name)[q, lane] = getattr(line, name)
        if totals.pools.size:
            totals.pools[:, lane] = model.pool_busy
            for server in model.servers:
                totals.pools[server.pool, lane] += self.time - server.job.since if server.job else 0
        if self.system.routed:
            for name, value in model.journeys.items():
                getattr(totals.journeys, name)[lane] = value
        for row, times in model.times.items():
            delays, waits = np.array(times, float).T
            totals.tally(totals.histogram[row, lane], delays)
            totals.tally(totals.waits[row, lane], waits)
        model.times.clear()
