"""Does each queue have a steady state, and has the run reached it?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queuesim.analysis.measurement import growth
from queuesim.analysis.measurement.growth import PLAINLY
from queuesim.analysis.measurement.recovery import Recovery
from queuesim.analysis.measurement.sampling import Sample
from queuesim.analysis.measurement.statistics import surely_positive
from queuesim.model import capacity
from queuesim.model.metrics import Metric
from queuesim.model.system import System
from queuesim.model.time_scales import least_horizon, periods, traffic_ends
from queuesim.model.types import Bools, Floats
from queuesim.simulation.tally import with_total
from queuesim.storage.records.run import Cause, Status

FEW = 5  # replications, under which a t-test can show nothing
MEMORY = 0.25  # the most correlation over a twentieth of a run that is long enough
LONG_MEMORY = 0.45  # and over an eighth of one that has settled


@dataclass(frozen=True)
class Diagnosis:
    """Each array has an entry for each queue. A row is a queue's number, or -1 for any of them."""

    system: System
    sample: Sample
    default: bool = False  # whether the horizon is ours, and not one that the user chose
    recovery: Recovery | None = None  # if there are outages

    def status(self, row: int) -> Status:
        queues = _queues(row)
        if self.unstable[queues].any():
            return "unstable"
        if (self.unsettled & ~self.saturated)[queues].any() or self._part_of_a_period:
            return "unsettled"
        if self.saturated[queues].any():
            return "saturated"
        return "unsettled" if self.recovery and self.recovery.pending else "stable"

    def has_no_steady(self, metric: Metric, row: int) -> bool:
        """An unstable queue still has a steady loss or throughput. An unsettled one shows none."""
        queues = _queues(row)
        endless = metric.unbounded and self.unstable[queues].any()
        return bool(endless or self.unsettled[queues].any())

    def against(self, metric: Metric, row: int) -> Cause | None:
        """Why no limit on this metric can be met, if none can."""
        starved, unstable = self.starved[_queues(row)], self.unstable[_queues(row)]
        # The whole system's backlog and loss do count a starved queue, if it turns jobs away.
        if starved.any() and (row >= 0 or metric.of_served or (starved & unstable).any()):
            return "starved"
        if (self.unstable & self._outwaited)[_queues(row)].any():
            return "unstable"
        return "unstable" if (metric.unbounded or metric.of_served) and unstable.any() else None

    def is_short(self, row: int) -> bool:
        """Whether the run is too short for its verdicts to hold in the long run."""
        return bool(self.short[_queues(row)].any())

    # Growth

    @cached_property
    def unstable(self) -> Bools:
        system, counts = self.system, self.sample.counts
        # A job that was pre-empted never abandons, so patience need not bound its queue.
        outlasted = system.preempted & (self.sample.schedule.horizon > 50 * self._patience)
        # Nor does a buffer or patience bound the jobs that wait to retry, if they never give up.
        filled = counts["dropped"][:-1].any(axis=1) & ~system.unbuffered
        unbounded = (np.isinf(self._patience) | outlasted) & ~filled
        unbounded = self._fed & (unbounded | system.persistent)
        ignored = (counts["served"][:-1].sum(axis=1) == 0) & self._kept_waiting
        found = ((self._growing & (not traffic_ends(system))) | ignored) & unbounded
        if not self.overloaded:
            # A start that is still being worked off holds up the other queues only for a while.
            lengths = self.sample.path.lengths.mean(axis=2)
            falling = lengths[-1] < 0.999 * lengths[len(lengths) // 2] - PLAINLY
            return np.asarray(found & ~(falling & (system.initial > PLAINLY)).any())
        late = np.where(self._unlimited, self._waiting(0.5, 1)[:-1].mean(axis=1), -1)
        return np.asarray(found if found.any() else self._unlimited & (late >= late.max() / 10))

    @cached_property
    def overloaded(self) -> bool:
        """Whether no policy can keep up, however short the run that fails to show it."""
        system, path = self.system, self.sample.path
        rates, most = system.rates, 1 + 1e-9
        if traffic_ends(system):
            return False
        if self._one_off:  # so only the traffic that came can count
            outside = np.isin(np.arange(len(rates)), system.open_queues) * 1.0
            np.divide(system.rates, system.flows, out=outside, where=system.flows > 0)
            rates = path.arrived[-1].mean(axis=1) / path.times[-1] * outside
            left = path.lengths[-1].mean(axis=1) - system.initial
            if left[self._unlimited].sum() <= self._places + 2:
                return False
        elif not self.clockwork:  # which alone can run at full load
            most = 1 - 1e-9
        most *= capacity.with_overtime(system)
        return capacity.load(system, rates * ~system.upstream(self._limited | system.leaky)) > most

    @cached_property
    def starved(self) -> Bools:
        """Next to none of its jobs is served, and not just because they came late."""
        served, arrived, lost = (self._total(name) for name in ("served", "arrived", "lost"))
        ignored = (served == 0) & (self._kept_waiting | (lost >= 3))
        too_late = self.unstable & self._outwaited & (self._total("wasted") > 0)
        return np.asarray((ignored | (self.unstable & (served <= 0.01 * arrived))) & ~too_late)

    @cached_property
    def saturated(self) -> Bools:
        """It drops jobs, and has its waiting room at least half full."""
        buffers, dropped = self.system.buffers, self._total("dropped")
        heavy = dropped > 0.25 * self._total("arrived")  # which shows with no room to wait in
        in_service = np.where(heavy, 0, np.maximum(np.minimum(self.places, buffers) - 1, 0))
        path = self.sample.path
        late = self._mean(path.area - path.retry_area, 0.5, 1).mean(axis=1)
        full = (dropped > 0) & (late >= (buffers + in_service) / 2)
        return np.asarray(full & ~self.system.persistent)  # which lose no request

    # The warm-up

    @cached_property
    def unsettled(self) -> Bools:
        """Its start still shows in the statistics."""
        found = self._remembers_its_start | self.drifts
        if self._has_long_run:
            # A horizon that the user chose keeps its intervals unless it is far too short.
            least = least_horizon(self.system) / (1 if self.default else 16)
            found |= self._growing | (self.sample.schedule.horizon < least)
        return found & ~self.unstable

    @cached_property
    def drifts(self) -> Bools:
        """Its backlog is still rising or falling after the warm-up, or wanders very slowly."""
        if not self._has_long_run:
            return np.zeros(len(self._servers), np.bool_)
        return self._differs(self.sample.warmup) | (self.memory(1 / 8) > LONG_MEMORY)

    @cached_property
    def short(self) -> Bools:
        """Its warm-up is not a small part of the run, or the run holds too little to go by."""
        if not self._has_long_run:
            # After a timetable's last change, the default horizon stands for the long run.
            goes_on = self.default and not (self.system.recordings or traffic_ends(self.system))
            slow = (self.memory(since=self.sample.schedule.end / 2) > MEMORY) & goes_on
            return np.asarray(self.unsettled | slow | self._part_of_a_period)
        schedule, brief = self.sample.schedule, self._too_brief or self._part_of_a_period
        slow = self._differs(schedule.end / 4, schedule.end / 2) | (self.memory() > MEMORY)
        return np.asarray(self.unsettled | slow | brief)

    def memory(self, lag: float = 1 / 20, since: float = 0) -> Floats:
        """The correlation of the waiting jobs across this share of the run, less its own noise.

        It is that of their logarithm, so that one great excursion cannot rule it.
        """
        path = self.sample.path
        first = int(path.times.searchsorted(max(since, self.sample.warmup)))
        lengths = path.lengths[max(first, 1) :]
        steps = max(round(lag * (len(path.times) - 1)), 1)
        if len(lengths) <= steps or (lengths.shape[2] > 1 and not np.ptp(lengths, axis=2).any()):
            return np.zeros(len(self._servers))  # clockwork repeats itself, which is no memory
        logs = np.log1p(np.maximum(lengths - self.places[:, None], 0))
        logs -= logs.mean(axis=(0, 2), keepdims=True)
        products = logs[steps:] * logs[:-steps]
        variance = (logs**2).mean(axis=(0, 2)) + 0.01  # a wander of a tenth hardly matters
        noise = 2 / np.sqrt(products[:, 0].size)
        return np.asarray(products.mean(axis=(0, 2)) / variance - noise)

    @cached_property
    def _growing(self) -> Bools:
        """Judged on the jobs that wait, and on their total too, as growth can swing about."""
        system, path, schedule = self.system, self.sample.path, self.sample.schedule
        initial, batches = with_total(system.initial), len(path.times) - 1
        if schedule.steady and path.area.shape[2] >= FEW:
            if batches < (2 if schedule.period else 8) or self._too_brief:
                return np.zeros(len(self._servers), np.bool_)
            early, late = self._waiting(1 / 8, 1 / 4), self._waiting(1 / 2, 1)
            start = initial[:, None]
            if schedule.period and batches > 2:  # every period has a rush hour's backlog
                start = self._waiting(0, 1 / batches).mean(axis=1, keepdims=True)
                early = self._waiting(max(1 / 8, 1 / batches), 1 / 4)
            start = np.minimum(start, early.mean(axis=1, keepdims=True))
            rows = growth.grows(system, np.maximum(early - start, 0), np.maximum(late - start, 0))
            gains = (late - early).mean(axis=1)
        else:
            lengths, arrived = (
                with_total(each.mean(axis=2).T) for each in (path.lengths, path.arrived)
            )
            waiting = lengths - (initial + np.append(self._servers, self._places))[:, None]
            gains, rows = waiting[:, -1], np.zeros(len(waiting), np.bool_)
            for row in np.flatnonzero(gains > PLAINLY):
                rows[row] = growth.falls_behind(waiting[row], arrived[row])
            rows &= not (schedule.steady and self._too_brief)
        rows &= gains > PLAINLY
        found: Bools = np.asarray(rows[:-1] | (rows[-1] & (gains[:-1] > max(0.02 * gains[-1], 1))))
        if self.recovery and self.recovery.pending:  # what an outage piles up is no growth
            found = self.recovery.grows
        return found | self._collapsed

    @cached_property
    def _collapsed(self) -> Bools:
        """A replication has fallen into an overload that sustains itself, as all will in time."""
        system, path = self.system, self.sample.path
        lengths, backlog = path.lengths, path.area - path.retry_area
        usual_peak = lengths.max(axis=0).min(axis=1, keepdims=True)
        alone = lengths[-1] > 10 * usual_peak + growth.PLAINLY_LONG
        # Or its backlog is rising, and already so long that every attempt will time out.
        timeouts = np.where(self._outwaited, [q.timeout or 0 for q in system.queues], 1e100)
        hopeless = 2 * timeouts * system.service_rates + self._servers + PLAINLY
        earlier, last = self._mean(backlog, 3 / 4, 7 / 8), self._mean(backlog, 63 / 64, 1)
        behind = (alone | (last > np.maximum(hopeless[:, None], 1.05 * earlier))).any(axis=1)
        trap = behind.any() and capacity.load_behind(system) > max(capacity.load(system), 1)
        return np.asarray(behind & trap)

    def _differs(self, start: float, stop: float | None = None) -> Bools:
        """Whether the backlog between these times is surely unlike that of the last quarter."""
        path, end = self.sample.path, self.sample.path.times[-1]
        if path.area.shape[2] < 2 or len(path.times) < 5:
            return np.zeros(len(self._servers), np.bool_)
        own = self._mean(path.area, start / end, (stop or end) / end)
        last = self._mean(path.area, 3 / 4, 1)
        apart = np.array([last - own, own - last]) - 0.02 * own - 0.02
        return np.asarray(surely_positive(apart, 1 - growth.SIGNIFICANCE / len(own)).any(axis=0))

    @cached_property
    def _remembers_its_start(self) -> Bools:
        """Fewer jobs than it started with had left it by the middle of the run."""
        system, path = self.system, self.sample.path
        middle = len(path.times) // 2
        unworked = (path.lengths[middle] - path.arrived[middle]).mean(axis=1) > PLAINLY
        loaded = (system.initial > self._servers + PLAINLY) & (self._total("served") > 0)
        meant = system.recordings or traffic_ends(system)  # as part of a day that is run whole
        return np.asarray(loaded & unworked & (not meant))

    # What the system allows

    @cached_property
    def _one_off(self) -> bool:
        """Whether the traffic has no long-run rate: a log, or a timetable that has not ended.

        Nor has the capacity, under a roster that does not repeat.
        """
        changes = [each.time_scale() for each in self.system.sources if not each.stationary()]
        replayed = bool(changes and self.system.recordings)
        once = not all(roster.period for roster in self.system.rosters)
        return replayed or once or max(changes, default=0) >= self.sample.schedule.horizon

    @cached_property
    def _has_long_run(self) -> bool:
        """A resampled log starts empty as the log did, and is as long: that is no transient."""
        return self.sample.schedule.steady and not self.system.recordings

    @cached_property
    def _part_of_a_period(self) -> bool:
        longest = max(periods(self.system), default=0)
        repeats = self.system.stationary and not self.system.outages
        return repeats and self.sample.span < longest * (1 - 1e-9)

    @cached_property
    def _too_brief(self) -> bool:
        return self._has_long_run and self.sample.schedule.horizon < least_horizon(self.system)

    @cached_property
    def _servers(self) -> Floats:
        """The most jobs that can be in service."""
        return self.system.places_at

    @cached_property
    def _places(self) -> float:
        """The same, in all."""
        return float(sum(pool.most * pool.places for pool in self.system.pools))

    @cached_property
    def places(self) -> Floats:
        """The same at the usual count, which under a scaler may be far from the most."""
        system, sample = self.system, self.sample
        on_duty = sample.sums["duty"].mean(axis=1) / sample.span
        counts = np.where([bool(pool.max_count) for pool in system.pools], on_duty, system.counts)
        return np.asarray(counts * [pool.places for pool in system.pools] @ (system.speeds > 0))

    @cached_property
    def _patience(self) -> Floats:
        return np.array([np.inf if each is None else each.mean for each in self.system.patiences])

    @cached_property
    def _outwaited(self) -> Bools:
        """The queues in which a growing backlog leaves every client to time out, in the end."""
        return np.array([bool(q.timeout) and q.discipline == "fifo" for q in self.system.queues])

    @cached_property
    def _limited(self) -> Bools:
        system = self.system
        return np.asarray((~system.unbuffered | np.isfinite(self._patience)) & ~system.persistent)

    @cached_property
    def _fed(self) -> Bools:
        system = self.system
        outside = (system.rates > 0) | self.sample.path.arrived[-1].any(axis=1)
        return system.downstream(outside & np.isin(np.arange(len(outside)), system.open_queues))

    @cached_property
    def _unlimited(self) -> Bools:
        return self._fed & ~self._limited

    # The sample

    @cached_property
    def clockwork(self) -> bool:
        """Whether all its replications are the same, so that chance plays no part."""
        return not np.ptp(self.sample.path.area[-1], axis=1).any()

    @cached_property
    def _kept_waiting(self) -> Bools:
        """It had three jobs at the middle of the run, and no server on any since."""
        path = self.sample.path
        middle = (len(path.times) - 1) // 2
        attended = (path.busy[-1] - path.busy[middle]).any(axis=1)
        return np.asarray((path.lengths[middle].sum(axis=1) >= 3) & ~attended)

    def _total(self, name: str) -> Floats:
        return np.asarray(self.sample.jobs[name][:-1].sum(axis=1))

    def _waiting(self, start: float, stop: float) -> Floats:
        """As `_mean`, with a last row for the total. Servers that fill up are no growth."""
        path = self.sample.path
        running = np.minimum(self._mean(path.busy, start, stop), self._servers[:, None])
        waiting = self._mean(path.area, start, stop) - running
        return with_total(np.maximum(waiting, 0))

    def _mean(self, sums: Floats, start: float, stop: float) -> Floats:
        """Between these shares of the run, in whole batches, as [queue, replication]."""
        times = self.sample.path.times
        first, last = (
            times.searchsorted(times[-1] * np.array([start, stop]) * (1 + 1e-9), "right") - 1
        )
        first = min(first, len(times) - 2)
        last = max(last, first + 1)
        return np.asarray((sums[last] - sums[first]) / (times[last] - times[first]))


def _queues(row: int) -> slice:
    return slice(None) if row < 0 else slice(row, row + 1)
