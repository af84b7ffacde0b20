"""Whether the warm-up was enough: for queues that fill from empty, and for loaded starts."""

import numpy as np

from queuesim.analysis.measurement.status.course import (
    DOUBT,
    EARLY,
    EARLY_END,
    END,
    LAST,
    LATE,
    PLAINLY,
    Course,
)
from queuesim.model.types import Bools, Floats


def rising(run: Course, doubt: float = DOUBT) -> Bools:
    """Which queues had not levelled off by the end of the warm-up."""
    # A resampled log starts empty as the log did, and is as long: that is no transient.
    if run.schedule.marks.early == 0 or run.system.recordings:
        return np.zeros(len(run.servers), np.bool_)
    early, late = run.backlog(EARLY, EARLY_END)[:-1], run.backlog(LATE, END)[:-1]
    last, measured, usual = run.backlog(LAST, END)[:-1], run.measured, early.mean(axis=1)
    found = run.surely(late - 1.25 * early - 0.5, doubt)
    found |= (late.mean(axis=1) > 3 * usual + 100) & (_lowest(run) > usual)
    # Unless it rose only in the warm-up.
    found &= ~run.surely(1.05 * measured + 0.1 - last)
    found &= abs(last - measured).max(axis=1) >= 0.02 * last.mean(axis=1)
    if len(run.schedule.batches):
        found |= run.surely(last - 1.02 * measured - 0.5, _rarely(run))
    return found


def draining(run: Course) -> Bools:
    """Which queues still show the jobs that the run started with, after the warm-up."""
    system, sample, timeline = run.system, run.sample, run.sample.timeline
    if not system.initial.any():
        return np.zeros(len(run.servers), np.bool_)
    many = run.servers + PLAINLY
    # Unless it loses jobs or they go round for ever, a queue that settles must come down.
    must_fall = ~run.lost & (system.initial > many) & system.has_exit
    if run.schedule.one_off:  # where a start that is soon worked off is part of the story
        first = timeline.backlog[:, : len(timeline.widths) // 10 + 1]
        return np.asarray(must_fall & (first.min(axis=1) > many + 0.05 * system.initial))
    found: Bools = must_fall & (_lowest(run) > run.servers + system.initial / 2)
    measured, last = run.measured, run.backlog(LAST, END)[:-1]
    if len(run.schedule.batches):
        found |= run.surely(measured - 1.02 * last - 0.02, _rarely(run))
    elif system.initial.sum() > PLAINLY:  # the user's own warm-up gets the benefit of some doubt
        found |= run.surely(measured - 1.1 * last - 0.5, _rarely(run))
    # This needs no replications: the warm-up ends far above anything in the last quarter.
    at_warmup = timeline.backlog[:, timeline.edges.searchsorted(sample.warmup, "right") - 1]
    tail = timeline.backlog[:, timeline.edges[1:] > run.schedule.marks.last].max(axis=1)
    far_above = (at_warmup > 1.1 * tail + PLAINLY) & (at_warmup < 2 * system.initial.sum())
    found |= far_above & (measured.mean(axis=1) > 1.1 * last.mean(axis=1) + 0.5)
    return found


def _lowest(run: Course) -> Floats:
    """Each queue's least length in the late window, in a typical replication."""
    return np.asarray(np.median(run.sample.course["lowest"][:-1], axis=1))


def _rarely(run: Course) -> float:
    """The doubt for a test that a small change passes, so that false alarms stay rare."""
    return DOUBT / 10 / len(run.servers)
