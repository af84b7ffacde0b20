"""Simulate one policy, for longer and longer if asked, and keep its totals after the warm-up."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from queuesim import limits
from queuesim.analysis.measurement.counting import Counter, Counts
from queuesim.analysis.measurement.schedule import Schedule, plan
from queuesim.analysis.measurement.statistics import mser
from queuesim.analysis.measurement.timeline import Timeline, fleet_sums
from queuesim.model.durations import tail
from queuesim.model.intervals import Intervals
from queuesim.model.metrics import Metric
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.time_scales import WARMUPS, least_warmup, periods
from queuesim.model.types import Floats, Ints, Keys
from queuesim.simulation.tally import Histogram, Mark, Tally, with_total
from queuesim.simulation.totals import Engine, Simulation, Totals

COUNTS = ("arrived", "served", "dropped", "remaining", "abandoned")
FOLLOWED = 2**16  # the most that jobs are followed, in multiples of the longest lull
STORM_STEP = 2**14  # events, between the looks for a storm
Arrays = dict[str, Floats]


class SamplePath(NamedTuple):
    """Totals at each of `times`, as [time, queue, replication].

    Jobs that wait to retry are in `area` and `lengths`, and `arrived` counts first attempts.
    """

    times: Floats
    area: Floats
    busy: Floats
    lengths: Floats
    arrived: Floats
    retry_area: Floats


@dataclass
class Sample:
    """Arrays are [row, replication], with a row for each queue and a last for the whole system."""

    schedule: Schedule
    warmup: float
    path: SamplePath  # of the first group of replications, at the edges of the batches
    timeline: Timeline
    sums: Arrays  # after the warm-up; "pools" is pools' busy time
    jobs: Arrays  # the same, with any jobs that were followed
    counts: Arrays  # each row's COUNTS, over the whole run
    spent: dict[float, Floats]  # the cost up to some times
    # By "delay" and "wait". Replications that have the same place in their groups are added up.
    served: dict[str, Histogram]
    unfinished: dict[str, Histogram]
    servers: Floats  # if asked for, `ServerTotals` after the warm-up, summed over replications
    by_interval: Counts | None = None  # after the warm-up

    @property
    def span(self) -> float:
        """The time that the statistics cover."""
        return self.schedule.end - self.warmup

    @property
    def replications(self) -> int:
        return int(self.sums["area"].shape[1])

    @property
    def costs(self) -> Floats:
        """Each replication's cost in a unit of time."""
        return np.asarray(self.sums["cost"][-1] / self.span)

    def parts(self, metric: Metric) -> tuple[Floats, Floats]:
        """The numerator and the denominator of a metric that is no percentile."""
        return metric.parts(self.sums if metric.over_time else self.jobs)


@dataclass(frozen=True)
class Sampler:
    """Replications run side by side in groups, of which the first chooses the warm-up for all."""

    engine: Engine
    system: System
    key: Keys
    replications: int
    longest: float = 0  # the horizon may double until it would pass this
    unfinished: bool = False  # whether to time the jobs that are left at the end
    follow: bool = False  # whether to go on past the horizon until its jobs have left
    progress: Callable[[float], None] = lambda done: None
    intervals: Intervals | None = None  # by which to count too
    targets: Sequence[Target] = ()  # for those
    by_server: bool = False  # whether to keep each server's totals

    def samples(self, first: Schedule) -> Iterator[Sample]:
        """At this schedule's horizon, at twice that, and so on; or up to a storm of retries."""
        try:
            yield from self._doubling(first)
            return
        except _Storm as storm:
            horizon = storm.time  # and nothing else, so that the first run's memory is freed
        warmup = first.warmup and min(first.warmup, horizon / WARMUPS)
        shorter = plan(self.system, horizon, self.replications, warmup)
        yield from replace(self, longest=0)._doubling(shorter)

    def _doubling(self, first: Schedule) -> Iterator[Sample]:
        size, warmups, schedule = self.system.side_by_side, first.warmups, first
        numbers = np.split(np.arange(self.replications), range(size, self.replications, size))
        leader, shown = _Group(self, numbers[0], schedule), None
        while True:
            leader.advance(schedule, schedule.end, {*warmups, schedule.end})
            warmup = self._warmup(leader, schedule, warmups) if warmups[1:] else warmups[0]
            timeline = Timeline(schedule.stretches, len(self.system.queues))
            readings = [leader.finish(schedule, warmup, timeline)]
            by_interval = leader.by_interval(warmup)
            for each in numbers[1:]:  # to keep them all would take too much memory
                group = _Group(self, each, schedule)
                group.advance(schedule, schedule.end, {warmup})
                readings.append(group.finish(schedule, warmup, timeline))
                readings[-1].hand_times_to(readings[0])
                if by_interval and (own := group.by_interval(warmup)):
                    by_interval = by_interval.plus(own)
            if not (shown and schedule.period):  # longer stretches would blur the periods
                shown = timeline
            yield Sample(
                schedule,
                warmup,
                leader.path(schedule),
                shown,
                sums=_joined([each.sums for each in readings]),
                jobs=_joined([each.jobs for each in readings]),
                counts=_joined([each.counts for each in readings]),
                spent={} if numbers[1:] else {t: mark.cost for t, mark in leader.marks.items()},
                served=readings[0].served,
                unfinished=readings[0].unfinished,
                servers=np.sum([each.servers for each in readings], axis=0),
                by_interval=by_interval,
            )
            if 2 * schedule.horizon > self.longest:
                return
            if schedule.warmup is None:
                warmups = [*warmups, schedule.end]
            schedule = schedule.doubled()

    def repeats(self, schedule: Schedule, events: float, effort: float) -> Iterator[Sample]:
        """With these replications, four times as many, and so on, up to a share of the limits."""
        most = min(limits.REPLICATIONS, limits.QUEUE_REPLICATIONS / len(self.system.queues))
        count = self.replications
        while True:
            # Each group pauses at every stretch of the timeline, so more groups get fewer.
            schedule = plan(self.system, schedule.horizon, count, schedule.warmup)
            sample = next(replace(self, replications=count).samples(schedule))
            yield sample
            count, jobs = 4 * count, 4 * sample.counts["arrived"][:-1].sum()
            if count > effort * most or 2 * jobs > effort * events:
                return

    def _warmup(self, leader: "_Group", schedule: Schedule, warmups: list[float]) -> float:
        """The first of `warmups` that satisfies MSER, and lets the long jobs come and go."""
        path = leader.path(schedule)
        backlogs = np.diff(path.area.sum(axis=2).T) / np.diff(path.times)
        if self.system.routed and self.system.initial.any():
            # A loaded start can move through a network while its total stays the same.
            final = backlogs[:, len(path.times) // 2 :].mean(axis=1, keepdims=True)
            backlogs = abs(backlogs - final)
        least = min(least_warmup(self.system), path.times[-1] / WARMUPS)
        batches = max(mser(backlogs.sum(axis=0)), int(path.times.searchsorted(least, "right")) - 1)
        if self.system.scales:  # a first count that is too high leaves no trace in the backlog
            asked = [leader.fleet[time]["asked"].sum() for time in path.times.tolist()]
            counts = np.diff(asked) / np.diff(path.times)
            batches = max(batches, mser(counts), int(path.times.searchsorted(least)))
        return next((time for time in warmups if time >= path.times[batches]), warmups[-1])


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
    for first in range(0, rollouts, system.side_by_side):
        numbers = np.arange(first, min(first + system.side_by_side, rollouts))
        simulation = engine.start(children(key, numbers), discount)
        simulation.advance(length)
        costs.append(simulation.totals.cost(system))
    return np.concatenate(costs)


@dataclass
class _Storm(Exception):
    """Retries feed on themselves, so the work of a run can grow as the square of its length."""

    time: float


class _Reading(NamedTuple):
    """One group's part of a `Sample`."""

    sums: Arrays
    jobs: Arrays
    counts: Arrays
    served: dict[str, Histogram]
    unfinished: dict[str, Histogram]
    servers: Floats

    def hand_times_to(self, other: "_Reading") -> None:
        for own, theirs in (self.served, other.served), (self.unfinished, other.unfinished):
            for name in theirs:
                theirs[name] = theirs[name].plus(own.pop(name))


class _Group:
    """Replications that run side by side, and what was read from them on the way."""

    def __init__(self, sampler: Sampler, numbers: Ints, schedule: Schedule) -> None:
        self.sampler, self.numbers = sampler, numbers
        self.lull = _longest_lull(sampler.system, schedule.horizon) if sampler.follow else 0.0
        longest = max(schedule.horizon, sampler.longest, 4 * FOLLOWED * self.lull)
        detail = longest if schedule.stretch_count else 0
        self.simulation = sampler.engine.start(children(sampler.key, numbers), detail=detail)
        self.totals: dict[float, Floats] = {}  # those of a `SamplePath`, by time
        self.fleet: dict[float, Arrays] = {}  # and those that a fleet's timeline adds
        self.marks: dict[float, Mark] = {}
        self.servers: dict[float, Floats] = {}  # at each mark
        self.counter: Counter | None = None
        self.counted: dict[float, Counts] = {}  # at the marks, and under infinity at the finish
        if intervals := sampler.intervals:
            span = schedule.horizon - (schedule.warmup or 0)
            self.counter = Counter(
                self.simulation, intervals, sampler.targets, span, intervals.binding
            )

    def advance(self, schedule: Schedule, until: float, marks: Collection[float] = ()) -> None:
        simulation, sampler = self.simulation, self.sampler
        edges = {*schedule.stretches.tolist()}
        edges |= {*schedule.batches.tolist()} if self.numbers[0] == 0 else set()
        self.totals = {time: each for time, each in self.totals.items() if time in edges}
        self.fleet = {time: each for time, each in self.fleet.items() if time in edges}
        for stop in sorted(t for t in {*edges, *marks, until} if simulation.time <= t <= until):
            self._run_to(stop)
            if stop in edges:
                self.totals[stop] = _step(simulation.totals)
                self.fleet[stop] = fleet_sums(simulation)
            if stop in marks and stop not in self.marks:
                self.marks[stop], self.servers[stop] = Mark(simulation), self._by_server()
                self.counted |= {stop: self.counter.read()} if self.counter else {}
            done = self.numbers[0] + len(self.numbers) * stop / schedule.horizon
            sampler.progress(float(done / sampler.replications))

    def _run_to(self, time: float) -> None:
        """Only a horizon that is ours to extend is also ours to cut short."""
        simulation, system = self.simulation, self.sampler.system
        while self.sampler.longest and system.retries and simulation.time < time:
            step = system.time_for(STORM_STEP / len(self.numbers))
            (self.counter or simulation).advance(min(simulation.time + step, time))
            if _is_storm(simulation):
                raise _Storm(simulation.time)
        (self.counter or simulation).advance(time)

    def path(self, schedule: Schedule) -> SamplePath:
        return self._at(schedule.batches)

    def finish(self, schedule: Schedule, warmup: float, timeline: Timeline) -> _Reading:
        """From the end of the statistics, run to the horizon, and read all."""
        simulation = self.simulation
        tally = Tally(simulation, self.marks[warmup])
        sums = tally.sums | {"pools": tally.pools.busy, "duty": tally.pools.duty}
        servers = self._by_server() - self.servers[warmup]
        if self.sampler.follow:
            self.advance(schedule, schedule.horizon)
            self._follow()
            tally = Tally(simulation, self.marks[warmup])
        self.counted |= {math.inf: self.counter.read()} if self.counter else {}
        jobs, unfinished = dict(tally.sums), {}
        if not schedule.steady:
            jobs["offered"] = jobs["arrived"] + jobs["present_before"]
        if self.sampler.unfinished:
            jobs["waiting"], unfinished = tally.unfinished.waiting, tally.unfinished.times
        self.advance(schedule, schedule.horizon)
        if schedule.stretch_count:
            path = self._at(schedule.stretches)
            fleet = [self.fleet[time] for time in path.times.tolist()]
            timeline.add(path.area - path.retry_area, path.arrived.sum(axis=2), fleet)
        counts = _counts(simulation.totals)
        return _Reading(sums, jobs, counts, tally.served, unfinished, servers)

    def _by_server(self) -> Floats:
        return (
            np.sum(self.simulation.by_server(), axis=2) if self.sampler.by_server else np.zeros(0)
        )

    def by_interval(self, warmup: float) -> Counts | None:
        return self.counted[math.inf].since(self.counted[warmup]) if self.counter else None

    def _at(self, times: Floats) -> SamplePath:
        return SamplePath(times, *np.stack([self.totals[time] for time in times.tolist()], axis=1))

    def _follow(self) -> None:
        """Go on, in steps that double, until the jobs so far have left or have stopped leaving."""
        simulation, end = self.simulation, self.simulation.time
        tick = simulation.system.tick
        step, left = tick * math.ceil(end / tick / 1024), self._from_before(end)
        while left and step <= FOLLOWED * self.lull:
            simulation.advance(simulation.time + step)
            before, left = left, self._from_before(end)
            if left == before and step > self.lull:
                return
            step *= 2

    def _from_before(self, time: float) -> int:
        """How many of the jobs that had come by this time are still there."""
        simulation = self.simulation
        age = simulation.time - simulation.system.through(time)
        return sum(int((jobs.request_delays >= age).sum()) for jobs in simulation.present())


def _is_storm(simulation: Simulation) -> bool:
    system, totals = simulation.system, simulation.totals
    retries = totals.retries.sum()
    waiting = np.maximum(totals.lengths - (system.places_at + system.initial)[:, None], 0).sum()
    past_the_peak = simulation.time >= 2 * max(periods(system), default=0)  # and the quiet after it
    return bool(
        retries > limits.STORM_RETRIES + 10 * (totals.arrived.sum() - retries)
        or (waiting > limits.STORM_BACKLOG and past_the_peak)
    )


def _step(totals: Totals) -> Floats:
    """One time's part of a `SamplePath`."""
    area, lengths = totals.area + totals.retry_area, totals.lengths + totals.retrying
    return np.array(
        [area, totals.busy, lengths, totals.arrived - totals.retries, totals.retry_area]
    )


def _counts(totals: Totals) -> Arrays:
    """Each queue's are of attempts, and the whole system's of requests."""
    remaining = with_total(totals.lengths - totals.gone)
    remaining[-1] += totals.retrying.sum(axis=0)
    return {
        name: remaining
        if name == "remaining"
        else np.vstack([getattr(totals, name), totals.whole(name)])
        for name in COUNTS
    }


def _longest_lull(system: System, span: float) -> float:
    """Once no job has left for this long, none is expected to."""
    sizes = [source.job_sizes().max(initial=0) for source in system.sources]
    longest = max(sizes) / system.speeds[system.speeds > 0].min()
    patience = max((tail(each) for each in system.patiences if each), default=0)
    outage = max((each.lasts for _, each in system.outages), default=0)
    return float(max(span, longest, patience, outage, least_warmup(system), *periods(system)))


def _joined(groups: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([group[name] for group in groups], axis=-1) for name in groups[0]}
