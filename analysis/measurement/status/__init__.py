"""Does each queue have a steady state, and has the run reached it?"""

from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement.sampling import Sample
from queuesim.analysis.measurement.status import growth, overload, settling
from queuesim.analysis.measurement.status.course import END, LAST, LATE, Course
from queuesim.model.metrics import Metric
from queuesim.model.system import System
from queuesim.model.types import Bools
from queuesim.storage.records.run import Cause, Status

__all__ = ["END", "LAST", "Diagnosis", "diagnose"]

_SUSPICION = 0.05  # the doubt at which a rise gets a note


class Diagnosis(NamedTuple):
    """One entry a queue."""

    unstable: Bools
    filling: Bools  # still rising, though not shown to do so for ever
    draining: Bools  # still working off its start
    saturated: Bools
    unserved: Bools  # it had jobs, and none was served
    starved: Bools  # next to none was, and not just because they came late
    overloaded: bool  # no policy could keep up
    suspect: Bools  # it seems to be rising, on too little evidence to change its status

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
        if not (metric.unbounded or metric.of_served):
            return None
        if row >= 0 and self.unserved[row]:
            return "starved"
        return "unstable" if unstable.any() else None


def diagnose(system: System, sample: Sample) -> Diagnosis:
    run = Course(system, sample)
    growing, rising = growth.growing(run), settling.rising(run)
    overloaded = overload.overloaded(run)
    draining = settling.draining(run) & ~growing
    # A start that is still being worked off, or a burst, holds up other queues only for a while.
    falling = run.backlog(LAST, END)[:-1].sum(axis=1) < 0.999 * run.measured.sum(axis=1)
    held_up = (draining & falling).any() or (growing.any() and overload.in_a_burst(run))
    unstable = growing & growth.unbounded(run) & (overloaded or not held_up)
    if overloaded and not unstable.any():
        longest = np.where(run.unlimited, run.waiting(LATE, END).mean(axis=1)[:-1], -1).argmax()
        unstable = run.unlimited & (rising | (np.arange(len(rising)) == longest))
    filling = (growing | rising) & ~unstable & (draining.any() or not sample.schedule.one_off)
    served, arrived = (sample.after[name].sum(axis=1) for name in ("served", "arrived"))
    waiting = sample.course["lengths"][[LATE, LAST]].sum(axis=2).min(axis=0)
    lost = (sample.after["dropped"] + sample.after["abandoned"]).sum(axis=1)
    unserved = (served == 0) & (arrived + waiting > 0)
    starved = (unserved & (waiting + lost >= 3)) | (unstable & (served <= 0.01 * arrived))
    suspect = settling.rising(run, _SUSPICION) & run.unlimited & (not sample.schedule.one_off)
    draining &= ~unstable
    return Diagnosis(
        unstable, filling, draining, _saturated(run), unserved, starved, overloaded, suspect
    )


def _saturated(run: Course) -> Bools:
    """Which queues drop jobs, and have their waiting room at least half full."""
    buffers, after = run.system.buffers, run.sample.after
    late, dropped = run.backlog(LATE, END)[:-1].mean(axis=1), after["dropped"].sum(axis=1)
    heavy = dropped > 0.25 * after["arrived"].sum(axis=1)  # which shows with no room to wait in
    in_service = np.where(heavy, 0, np.maximum(np.minimum(run.servers, buffers) - 1, 0))
    return np.asarray((dropped > 0) & (late >= (buffers + in_service) / 2))


def _queues(row: int) -> slice:
    return slice(None) if row < 0 else slice(row, row + 1)
