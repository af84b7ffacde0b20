"""Does each queue have a steady state, and has the run reached it?

Growth is judged between windows of like traffic, on the jobs that wait, so that servers filling
up are not taken for it. In the arrays here a last row is the total, since in a network growth can
swing from queue to queue.
"""

from typing import NamedTuple

import numpy as np

from queuesim.measurement.sampling import Sample
from queuesim.measurement.schedule import from_a_log
from queuesim.measurement.statistics import surely_positive
from queuesim.model import capacity
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.metrics import Metric
from queuesim.model.system import UNLIMITED, System
from queuesim.model.types import Bools, Floats
from queuesim.storage.records.run import Cause, Status

ORIGIN, EARLY, EARLY_END, LATE, LAST, END = range(6)  # the schedule's marks
SURE = 0.999  # the confidence of each test for growth
PLAINLY = 20  # jobs; enough of a change to go by without replications


class Diagnosis(NamedTuple):
    """One entry a queue."""

    unstable: Bools
    filling: Bools  # still rising, though not shown to do so for ever
    draining: Bools  # still working off its start
    saturated: Bools
    starved: Bools  # it has jobs, and next to none is served
    overloaded: bool  # no policy could keep up

    def status(self, row: int) -> Status:
        """Of one queue, or with -1 the worst of any."""
        queues = _queues(row)
        if self.unstable[queues].any():
            return "unstable"
        if (self.filling[queues] | self.draining[queues])[~self.saturated[queues]].any():
            return "unsettled"
        return "saturated" if self.saturated[queues].any() else "stable"

    def has_no_steady(self, metric: Metric, row: int) -> bool:
        """An unstable queue still has a steady loss or throughput. An unsettled one shows none."""
        queues = _queues(row)
        unsettled = self.filling[queues].any() or self.draining[queues].any()
        return bool(unsettled or (metric.unbounded and self.unstable[queues].any()))

    def against(self, metric: Metric, row: int) -> Cause | None:
        """Why no limit on this metric can be met, if none can."""
        starved, unstable = self.starved[_queues(row)], self.unstable[_queues(row)]
        # The whole system's backlog and loss do count a starved queue, if it turns jobs away.
        if starved.any() and (row >= 0 or metric.of_served or (starved & unstable).any()):
            return "starved"
        return "unstable" if unstable.any() and (metric.unbounded or metric.of_served) else None


def diagnose(system: System, sample: Sample) -> Diagnosis:
    run = _Run(system, sample)
    draining, overloaded = run.draining(), run.overloaded()
    growing, rising = run.growing(), run.rising()
    # A start that is still being worked off, or a burst, holds up other queues only for a while.
    passing = not overloaded and (draining.any() or (growing.any() and run.in_a_burst()))
    unstable = growing & run.unbounded & (not passing)
    if overloaded and not unstable.any():
        longest = np.where(run.unlimited, run.waiting(LATE, END).mean(axis=1)[:-1], -1).argmax()
        unstable = run.unlimited & (rising | (np.arange(len(rising)) == longest))
    filling = (growing | rising) & ~unstable & (draining.any() or not sample.schedule.one_off)
    after, jobs = sample.after, sample.course["lengths"][LATE].sum(axis=1)
    served, arrived = after["served"].sum(axis=1), after["arrived"].sum(axis=1)
    starved = (served <= 0.01 * arrived * unstable) & (arrived + jobs > 0)
    return Diagnosis(unstable, filling, draining & ~unstable, run.saturated(), starved, overloaded)


class _Run:
    def __init__(self, system: System, sample: Sample) -> None:
        self.system, self.sample, self.schedule = system, sample, sample.schedule
        self.servers = system.counts @ (system.speeds > 0)  # that each queue can have at once
        self.replications = sample.sums["area"].shape[1]
        self.loaded = bool(system.initial.any())
        self.lost = (sample.whole["dropped"] + sample.whole["abandoned"]).any(axis=1)
        patience = np.array([np.inf if p is None else p.mean for p in system.patiences])
        patient = np.isinf(patience)
        # A job that was pre-empted never abandons, so patience need not bound its queue.
        preempted = np.array([pool.preemptive for pool in system.pools]) @ (system.speeds > 0)
        outlasted = preempted & (self.schedule.horizon > 50 * patience)
        fed = capacity.reachable(system.routing > 0, sample.timeline.arrivals.sum(axis=1) > 0)
        fed &= capacity.reachable(system.routing > 0, self._open())
        self.unbounded = fed & (patient | outlasted) & ~sample.whole["dropped"].any(axis=1)
        self.unlimited = fed & patient & (system.buffers == UNLIMITED)

    def backlog(self, start: int, stop: int) -> Floats:
        """Each replication's mean between two marks; NaN if there is no time between them."""
        return self._mean(self.sample.course["area"], start, stop)

    def waiting(self, start: int, stop: int) -> Floats:
        return self.backlog(start, stop) - self._mean(self.sample.course["busy"], start, stop)

    def growing(self) -> Bools:
        """Which queues grow as an unstable one does: steadily, and without ever draining."""
        rows = self._growing_between_marks()
        if self.schedule.one_off:
            rows |= self._growing_throughout()
        found: Bools = rows[:-1]
        if rows[-1]:
            early, late = (self.waiting(*w).mean(axis=1)[:-1] for w in ((0, 2), (LATE, END)))
            gain = late - np.nan_to_num(early)
            found |= (gain > 0.02 * gain.max()) & (gain > late / 2)
        return found

    def rising(self) -> Bools:
        """Which queues had not levelled off by the end of the warm-up."""
        if self.schedule.marks.early == 0 or from_a_log(self.system):
            # A resampled log starts empty as the log did, and is as long: that is no transient.
            return np.zeros(len(self.servers), np.bool_)
        early, late = self.backlog(EARLY, EARLY_END)[:-1], self.backlog(LATE, END)[:-1]
        last, measured = self.backlog(LAST, END)[:-1], self.sample.after["area"] / self.sample.span
        found = self._surely(late - 1.25 * early - 0.5)
        found |= late.mean(axis=1) > 3 * early.mean(axis=1) + 100
        level = self._surely(1.05 * measured + 0.1 - last) | (
            abs(last - measured).max(axis=1) < 0.02 * last.mean(axis=1)
        )
        found &= ~level
        if len(self.schedule.batches):
            found |= self._surely(last - 1.02 * measured - 0.5, len(last))
        return found

    def draining(self) -> Bools:
        """Which queues still show the jobs that the run started with, after the warm-up."""
        system, sample, timeline = self.system, self.sample, self.sample.timeline
        if not self.loaded:
            return np.zeros(len(self.servers), np.bool_)
        many = self.servers + PLAINLY
        # Unless it loses jobs or they go round for ever, a queue that settles must come down.
        stays = ~self.lost & (system.initial > many) & self._leaky()
        if self.schedule.one_off:  # where a start that is soon worked off is part of the story
            first = timeline.backlog[:, : len(timeline.widths) // 10 + 1]
            return np.asarray(stays & (first.min(axis=1) > many + 0.05 * system.initial))
        lowest = np.median(sample.course["lowest"][:-1], axis=1)
        found: Bools = stays & (lowest > self.servers + system.initial / 2)
        measured, last = sample.after["area"] / sample.span, self.backlog(LAST, END)[:-1]
        if len(self.schedule.batches):
            found |= self._surely(measured - 1.02 * last - 0.02, len(last))
        elif system.initial.sum() > PLAINLY:  # the user's own warm-up gets more benefit of doubt
            found |= self._surely(measured - 1.1 * last - 0.5, len(last))
        # This needs no replications: the warm-up ends far above anything in the last quarter.
        at_warmup = timeline.backlog[:, timeline.edges.searchsorted(sample.warmup, "right") - 1]
        tail = timeline.backlog[:, timeline.edges[1:] > self.schedule.marks.last].max(axis=1)
        far_above = (at_warmup > 1.1 * tail + PLAINLY) & (at_warmup < 2 * system.initial.sum())
        found |= far_above & (measured.mean(axis=1) > 1.1 * last.mean(axis=1) + 0.5)
        return found

    def saturated(self) -> Bools:
        """Which queues drop jobs, and have their waiting room at least half full."""
        buffers, after = self.system.buffers, self.sample.after
        late, dropped = self.backlog(LATE, END)[:-1].mean(axis=1), after["dropped"].sum(axis=1)
        heavy = dropped > 0.25 * after["arrived"].sum(axis=1)
        in_service = np.where(heavy, 0, np.maximum(np.minimum(self.servers, buffers) - 1, 0))
        return np.asarray((dropped > 0) & (late >= (buffers + in_service) / 2))

    def overloaded(self) -> bool:
        """Whether no policy can keep up, however short the run that fails to show it."""
        sources, horizon = self.system.sources, self.schedule.horizon
        unplayed = (
            isinstance(s, Timetable) and not s.period and s.starts[-1] >= horizon for s in sources
        )
        replayed = (isinstance(source, Recording) and not source.stationary() for source in sources)
        if any(unplayed) or any(replayed):  # then only the traffic that came counts
            left = (self.sample.whole["remaining"].mean(axis=1) - self.system.initial)[
                self.unlimited
            ]
            return bool(left.sum() > self.system.servers + 2) and self._load(self._came(0)) > 1
        at_random = self.backlog(LATE, END).std(axis=1).any()  # clockwork can run at full load
        return self._load(self.system.rates) > 1 + (-1e-9 if at_random else 1e-9)

    def in_a_burst(self) -> bool:
        """Whether the later traffic was over capacity, though the traffic as a whole is not."""
        if self.schedule.one_off:
            return not self._never_served().any() and any(
                self._load(self._came(share * self.schedule.horizon)) > 1
                for share in (1 / 4, 1 / 2)
            )
        load = self._load(self._came(self.schedule.marks.early))
        return load > max(1, 1.1 * self._load(self.system.rates)) and not self.schedule.period

    def _growing_between_marks(self) -> Bools:
        marks, course = self.schedule.marks, self.sample.course
        early, late = self.waiting(EARLY, EARLY_END), self.waiting(LATE, END)
        start = _with_total(course["lengths"][ORIGIN]).mean(axis=1)
        base = np.minimum(start, early.mean(axis=1))
        gain, height = (late - early).mean(axis=1), early.mean(axis=1) - base
        # Steady growth makes the late window 4 times the early one, and a load of just 1, twice.
        # With periods both also hold a rush hour's backlog, which says nothing.
        periodic = self.schedule.period is not None and not self.schedule.one_off
        height = height * (not periodic)
        sure = self._surely(late - early - 0.25 * height[:, None] - 0.5) & (gain > 1.5 * height)
        sure |= gain > 2 * height + 100
        # A short run needs no replications either, if a tenth of all that came is still there.
        kept = _with_total(course["lengths"][END]).mean(axis=1) - start
        piled_up = kept > 0.1 * self.sample.sums["arrived"].mean(axis=1) + PLAINLY
        sure |= piled_up & (gain > 1.5 * height) & (gain > PLAINLY / 4)
        in_service = (self.backlog(LATE, END) - late).mean(axis=1)
        undrained = course["lowest"] > (base + in_service + 0.3 * gain)[:, None]
        pace = (self.waiting(LAST, END) - self.waiting(LATE, LAST)).mean(axis=1)
        between = marks.late + marks.end - marks.early - marks.early_end
        levelled = pace * between < 0.25 * gain * (marks.end - marks.late)
        levelled[-1] &= not (self.system.routed and self.replications < 5)  # it may be mid-swing
        return np.asarray(sure & (undrained.mean(axis=1) >= 0.8) & ~levelled)

    def _growing_throughout(self) -> Bools:
        """With no two windows alike: does the floor rise with each quarter of the arrivals?"""
        timeline = self.sample.timeline
        below = np.append(self.system.initial + self.servers, 0)
        below[-1] = self.system.initial.sum() + self.system.servers
        backlogs = _with_total(timeline.backlog) - below[:, None]
        arrived = _with_total(timeline.arrivals * timeline.widths).cumsum(axis=1)
        found = np.append(self._never_served(), False)
        for row in np.flatnonzero(backlogs[:, -1] > 0.01 * arrived[:, -1] + PLAINLY):
            backlog, final = backlogs[row], backlogs[row, -1]
            quarters = arrived[row].searchsorted(arrived[row, -1] * np.array([0.25, 0.5, 0.75]))
            if np.diff(quarters).all() and quarters[0] < 0.75 * len(backlog):
                second, third, fourth = np.minimum.reduceat(backlog, quarters)
                rises = (
                    0.05 * final < second < third / 1.3 and max(1.15 * third, 0.4 * final) < fourth
                )
                found[row] |= rises and final > 0.75 * backlog.max()
        return found

    def _never_served(self) -> Bools:
        """Queues that had jobs for most of the run, and never a server."""
        timeline = self.sample.timeline
        half = timeline.edges[:-1] < self.schedule.horizon / 2
        came = (timeline.arrivals * timeline.widths)[:, half].sum(axis=1)
        return np.asarray((came >= 3) & ~self.sample.course["busy"][END].any(axis=1))

    def _came(self, since: float) -> Floats:
        """The rates from outside that were seen."""
        system, timeline = self.system, self.sample.timeline
        widths = timeline.widths * (timeline.edges[1:] > since)
        outside = np.divide(
            system.rates, system.flows, out=self._open() * 1.0, where=system.flows > 0
        )
        return np.asarray(timeline.arrivals @ widths / widths.sum() * outside)

    def _load(self, rates: Floats) -> float:
        """Of the traffic that no buffer or patience can thin."""
        thinned = capacity.reachable(self.system.routing.T > 0, self._limited())
        return capacity.load(self.system, rates * ~thinned)

    def _limited(self) -> Bools:
        return np.array(
            [q.buffer is not None or q.patience is not None for q in self.system.queues]
        )

    def _open(self) -> Bools:
        return np.isin(np.arange(len(self.servers)), self.system.open_queues)

    def _leaky(self) -> Bools:
        """The queues from which a job can leave the system."""
        routing = self.system.routing
        return capacity.reachable(routing.T > 0, routing.sum(axis=1) < 1 - 1e-9)

    def _mean(self, sums: Floats, start: int, stop: int) -> Floats:
        marks = self.schedule.marks
        return _with_total(sums[stop] - sums[start]) / (marks[stop] - marks[start] or np.nan)

    def _surely(self, values: Floats, tests: int = 0) -> Bools:
        """Whether each row's mean is above 0. With `tests`, false alarms are rarer still."""
        if self.replications < 2:
            return np.zeros(len(values), np.bool_)
        return surely_positive(values, 1 - (1 - SURE) / (10 * tests or 1))


def _queues(row: int) -> slice:
    return slice(None) if row < 0 else slice(row, row + 1)


def _with_total(rows: Floats) -> Floats:
    return np.vstack([rows, rows.sum(axis=0)])
