"""Several SimPy models, read as one simulation."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np
import simpy

from queuesim import limits
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.policy import Policy
from queuesim.simulation.accounts import settle_pool, settle_queue, work_left
from queuesim.simulation.entities import Job
from queuesim.simulation.events import RETRY
from queuesim.simulation.intervals import SERVED, SUMS, count_ending
from queuesim.simulation.model import Model
from queuesim.simulation.totals import (
    QUEUE_SUMS,
    PoolTotals,
    Present,
    Requests,
    ServerTotals,
    Simulation,
    Totals,
    check_waiting,
)

# What two models that meet the same arrivals may differ in, apart from their timers and backlog.
_STATE = (
    *("queues", "servers", "pools", "requests", "scheduler", "dispatcher", "scaler"),
    *("now", "discounted_now", "last", "to_decide", "orders", "retries", "rounds", "draws_made"),
)


class SimpyEngine:
    def __init__(self, system: System, policy: Policy) -> None:
        self.system, self.policy = system, policy

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> "Models":
        models = [
            Timed(simpy.Environment(), self.system, self.policy, key, discount)
            for key in keys[:, None]
        ]
        return Models(self.policy, models, Totals.start(self.system, len(keys), detail))


class Timed(Model):
    """A model that keeps its delays and waits until they are read."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.times: dict[int, list[tuple[float, float]]] = defaultdict(list)  # by histogram row
        self.intervals: SimpleNamespace | None = None  # its tables, if it counts by interval

    def ended(self, job: Job, outcome: str) -> None:
        if outcome == "served":
            self.times[job.queue].append((self.now - job.joined, job.wait))
        if tables := self.intervals:
            how, queue = SUMS.index(outcome), self.queues[job.queue]
            count_ending(tables, self, job.queue, how, self.now - job.joined, job.wait)
            if how != SERVED and self.end_to_end and job.retries + 1 >= queue.attempts:
                count_ending(tables, self, len(self.queues), how, self.now - job.entered, 0.0)

    def left(self, job: Job) -> None:
        self.times[-1].append((self.now - job.entered, job.waited + job.wait))
        if self.intervals:
            count_ending(self.intervals, self, len(self.queues), SERVED, *self.times[-1][-1])

    def become(self, other: "Timed") -> None:
        """Take over the state of a model that has met the same arrivals."""
        for kind, owner, _ in self.calendar.pending():
            self.calendar.set(kind, owner, math.inf)
        theirs = {name: getattr(other, name) for name in _STATE}
        state, timers = deepcopy((theirs, other.calendar.pending()))
        vars(self).update(state)
        self.backlog[:] = other.backlog
        for timer in timers:
            self.calendar.set(*timer)
        self.calendar.wake(self.now)


class Models(Simulation):
    def __init__(self, policy: Policy, models: list[Timed], totals: Totals) -> None:
        self.system, self.policy, self.time = models[0].system, policy, 0
        self.models, self.totals = models, totals
        self.params = np.broadcast_to(policy.params, (len(models), len(policy.params)))

    def advance(self, until: float) -> None:
        while self.time < until:  # in strides, so that unread delays stay few
            self.time = min(until, self.time + self.system.stride(2**16))
            for replication, model in enumerate(self.models):
                if (stop := self.system.through(self.time)) > model.env.now:
                    model.env.run(until=stop)
                self._read(replication, model)
            jobs = (self.totals.lengths + self.totals.retrying).sum(axis=1)
            check_waiting(jobs.sum(), self.system.names[jobs.argmax()], self.time, limits.RECORDS)

    def set_params(self, params: Floats) -> None:
        self.params = self.policy.rows(params)
        for model, row in zip(self.models, self.params, strict=True):
            choosers = model.scheduler, model.dispatcher, model.scaler
            for chooser, span in zip(choosers, self.policy.spans, strict=True):
                chooser.set_params(row[span])

    def copy(self, sources: Ints, targets: Ints) -> None:
        for source, target in zip(sources, targets, strict=True):
            self.models[target].become(self.models[source])
            self._read(target, self.models[target])
        self.set_params(self.params)
        for histogram in self.totals.histogram, self.totals.waits:
            histogram[:, targets] = histogram[:, sources]

    def count_by_interval(self, tables: dict[str, Any]) -> None:
        for replication, model in enumerate(self.models):
            own = {name: t[replication] if t.ndim > 1 else t for name, t in tables.items()}
            model.intervals = SimpleNamespace(**own)

    def positions(self) -> Ints:
        return np.array([[server.position for server in model.servers] for model in self.models]).T

    def memory(self, decision: int) -> Floats:
        choosers = ((each.scheduler, each.dispatcher, each.scaler) for each in self.models)
        return np.array([own[decision].memory for own in choosers])

    def by_server(self) -> ServerTotals:
        def sums(model: Model) -> Iterator[tuple[float, float, float]]:
            for server in model.servers:
                share = model.pools[server.pool].share
                busy = (server.used * self.time - server.busy_offset) * share
                duty = server.duty + server.ready * (self.time - server.since)
                yield busy, duty, server.served

        return ServerTotals(*np.array([list(sums(model)) for model in self.models], float).T)

    def own_jobs(self) -> tuple[Floats, Floats]:
        rows = [
            [(each.running + each.waiting, work_left(each, self.time)) for each in model.servers]
            for model in self.models
        ]
        jobs, work = np.array(rows, float).T
        return jobs, work

    def present(self) -> Iterator[Present]:
        for replication, model in enumerate(self.models):
            times = defaultdict[int, list[tuple[float, ...]]](list)
            for job in model.jobs():
                wait = job.wait + (not job.running) * (self.time - job.since)
                if not job.gone:
                    times[job.queue].append((job.joined, wait, job.entered, job.waited + wait))
            for kind, job, _ in model.calendar.pending():
                if kind == RETRY:
                    waited = job.waited + (self.time - job.joined)
                    times[job.queue].append((math.nan, math.nan, job.entered, waited))
            for q, rows in times.items():
                joined, waits, entered, waited = np.array(rows, float).T
                here = ~np.isnan(joined)
                attempts = self.time - joined[here], waits[here]
                yield Present(q, replication, *attempts, self.time - entered, waited)

    def _read(self, replication: int, model: Timed) -> None:
        totals = self.totals
        totals.lengths[:, replication] = model.backlog
        for queue in model.queues:
            settle_queue(model, queue, self.time)
            for name in *QUEUE_SUMS, "gone", "retrying":
                getattr(totals, name)[queue.number, replication] = getattr(queue, name)
        for pool in model.pools:
            settle_pool(model, pool, self.time)
            for name, sums in zip(PoolTotals._fields, totals.pools, strict=True):
                sums[pool.number, replication] = getattr(pool, name)
        if model.end_to_end:
            for name, sums in zip(Requests._fields, totals.requests, strict=True):
                sums[replication] = getattr(model.requests, name)
        for row, times in model.times.items():
            delays, waits = np.array(times, float).T
            totals.tally(totals.histogram[row, replication], delays)
            totals.tally(totals.waits[row, replication], waits)
        model.times.clear()
