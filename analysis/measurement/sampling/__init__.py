"""Simulate one policy, and keep each replication's totals after the warm-up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from queuesim.analysis.measurement.sampling.schedule import Schedule, plan
from queuesim.analysis.measurement.sampling.timeline import Timeline
from queuesim.analysis.measurement.statistics import mser
from queuesim.model.metrics import Metric, reported
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Keys
from queuesim.simulation.tally import Mark, Tally
from queuesim.simulation.totals import Engine, Simulation

COUNTS = ("arrived", "served", "dropped", "remaining", "abandoned")
Arrays = dict[str, Floats]


@dataclass
class Sample:
    """Arrays end with [queue, replication]. "Rows" add a last one for the whole system."""

    schedule: Schedule
    warmup: float
    metrics: list[Metric]  # those that were measured
    timeline: Timeline
    sums: Arrays  # rows, after the warm-up; but "pools" is each pool's busy time
    whole: Arrays  # COUNTS, over the whole horizon
    percentiles: Arrays  # rows
    targeted: Arrays  # the same, with the unfinished jobs that are past a target's limit
    # "area", "busy" and "lengths" at each of the schedule's marks; and in rows, the "lowest" length
    # seen in the late window.
    course: Arrays

    @property
    def span(self) -> float:
        """The time that the statistics cover."""
        return self.schedule.end - self.warmup

    @property
    def after(self) -> Arrays:
        """Each queue's sums."""
        return {name: rows[:-1] for name, rows in self.sums.items() if name != "pools"}

    @property
    def costs(self) -> Floats:
        """Each replication's cost in a unit of time."""
        return np.asarray(self.sums["cost"][-1] / self.span)


def measure(
    engine: Engine,
    system: System,
    key: Keys,
    horizon: float,
    replications: int,
    warmup: float | None,
    detail: bool = True,
    progress: Callable[[float], None] = lambda done: None,
    targets: Sequence[Target] = (),
) -> Sample:
    """With no `warmup`, the first group of replications chooses one for all.

    MSER is applied to the backlog, averaged over that group, in up to 128 batches: of at least 5
    slots, or of whole periods. Its answer is rounded up to a power of two of batches: totals are
    kept only there, so that one pass is enough and memory does not grow with the horizon.
    """
    schedule = plan(system, horizon, replications, warmup, detail)
    metrics = reported(system.continuous, (t.metric for t in targets)) if detail else []
    reader = _Reader(system, schedule, metrics, targets)
    groups = []
    for first in range(0, replications, system.lanes):
        lanes = np.arange(first, min(first + system.lanes, replications))

        def report(done: float, first: int = first, lanes: int = len(lanes)) -> None:
            progress((first + lanes * done) / replications)

        keys = children(key, lanes)
        groups.append(reader.read(engine.start(keys, detail=horizon if detail else 0), report))
    joined = (_joined(parts) for parts in zip(*groups, strict=True))
    return Sample(schedule, reader.warmups[0], metrics, reader.timeline, *joined)


def discounted_rollouts(discount: float, horizon: float, replications: int) -> tuple[float, int]:
    """The length and the number of the rollouts that estimate a discounted total.

    It is settled early on, so many short rollouts measure it better than a few long ones.
    """
    length = min(horizon, math.ceil(math.log(1e-9) / math.log(discount)))
    more = min(int(replications * horizon / length), 10_000)
    return length, max(replications, more) if replications > 1 else 1


def discounted_costs(
    engine: Engine, system: System, key: Keys, discount: float, horizon: float, replications: int
) -> Floats:
    length, rollouts = discounted_rollouts(discount, horizon, replications)
    costs = []
    for first in range(0, rollouts, system.lanes):
        lanes = np.arange(first, min(first + system.lanes, rollouts))
        simulation = engine.start(children(key, lanes), discount)
        simulation.advance(length)
        costs.append(simulation.totals.cost(system))
    return np.concatenate(costs)


class _Reader:
    """Runs one group of replications after another, pausing each wherever the schedule says."""

    def __init__(
        self, system: System, schedule: Schedule, metrics: list[Metric], targets: Sequence[Target]
    ) -> None:
        self.schedule, self.warmups = schedule, schedule.warmups
        # A loaded start can move through a network while its total stays the same.
        self.moving = system.routed and bool(system.initial.any())
        self.ranked = [metric for metric in metrics if metric.rank]
        self.timeline = Timeline(schedule.stretches, len(system.queues))
        self.limits: Arrays = {}
        for target in (target for target in targets if target.metric in self.ranked):
            unlimited = np.full(len(system.queues) + 1, np.inf)
            self.limits.setdefault(target.metric.name, unlimited)[target.row] = target.limit

    def read(self, simulation: Simulation, progress: Callable[[float], None]) -> list[Arrays]:
        """The arrays of a `Sample`, for these replications."""
        schedule, marks, totals = self.schedule, self.schedule.marks, simulation.totals
        batches = {*schedule.batches.tolist()} if len(self.warmups) > 1 else set()
        stretches = {edge: n for n, edge in enumerate(schedule.stretches.tolist())}
        kept: dict[float, Mark] = {}
        series, readings = [], {}
        areas = np.zeros((len(stretches), *totals.area.shape))
        arrived = np.zeros(areas.shape[:2])
        late = []
        for stop in sorted({*batches, *stretches, *marks, *self.warmups, schedule.horizon}):
            simulation.advance(stop)
            if stop in batches:
                series.append(totals.area.sum(axis=1) if self.moving else totals.area.sum())
            if stop in stretches:
                areas[stretches[stop]] = totals.area
                totals.arrived.sum(axis=1, out=arrived[stretches[stop]])
            if stop in marks:
                readings[stop] = np.array([totals.area, totals.busy, totals.lengths])
            if stop >= marks.late:
                late.append(totals.lengths.astype(np.int32))
            if stop in self.warmups:
                kept[stop] = Mark(simulation)
            if stop == schedule.end:
                if batches:
                    enough = self._enough(np.array(series))
                    self.warmups = [min(time for time in kept if time >= enough)]
                sums, *ranks = self._after(Tally(simulation, kept[self.warmups[0]]))
            progress(stop / schedule.horizon)
        self.timeline.add(areas, arrived)
        whole = {n: getattr(totals, "lengths" if n == "remaining" else n) for n in COUNTS}
        at_marks = np.stack([readings[mark] for mark in marks], axis=1)
        course = dict(zip(("area", "busy", "lengths"), at_marks, strict=True))
        course["lowest"] = np.vstack([np.min(late, axis=0), np.sum(late, axis=1).min(axis=0)])
        return [sums, whole, *ranks, course]

    def _enough(self, areas: Floats) -> float:
        """MSER's warm-up, from the area at the edge of each batch."""
        batches = self.schedule.batches
        backlog = np.diff(areas.T) / np.diff(batches)
        if self.moving:  # so take how far the queues are from where they end up
            final = backlog[:, len(batches) // 2 :].mean(axis=1, keepdims=True)
            backlog = abs(backlog - final).sum(axis=0)
        return float(batches[mser(backlog)])

    def _after(self, tally: Tally) -> list[Arrays]:
        limited = [metric for metric in self.ranked if metric.name in self.limits]
        return [
            tally.sums | {"pools": tally.pools},
            {metric.name: tally.percentile(metric) for metric in self.ranked},
            {metric.name: tally.percentile(metric, self.limits[metric.name]) for metric in limited},
        ]


def _joined(groups: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([group[name] for group in groups], axis=-1) for name in groups[0]}
