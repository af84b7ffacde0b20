"""Which queues grow as an unstable one does: steadily, and without ever draining.

It is judged on the jobs that wait, so that servers filling up are not taken for it. The total is
judged as well, since in a network growth can swing from queue to queue.
"""

import numpy as np

from queuesim.analysis.measurement.status.course import (
    EARLY,
    EARLY_END,
    END,
    LAST,
    LATE,
    ORIGIN,
    PLAINLY,
    Course,
    with_total,
)
from queuesim.model.types import Bools


def growing(run: Course) -> Bools:
    rows = _between_windows(run)
    if run.schedule.one_off:
        rows |= _throughout(run)
    found: Bools = rows[:-1]
    if rows[-1]:  # then every queue that has a share in it
        late = run.waiting(LATE, END).mean(axis=1)[:-1]
        gain = late - np.nan_to_num(run.waiting(ORIGIN, EARLY_END).mean(axis=1)[:-1])
        found |= (gain > 0.02 * gain.max()) & (gain > late / 2)
    return found


def unbounded(run: Course) -> Bools:
    """The queues whose growth nothing has been seen to stop."""
    # A job that was pre-empted never abandons, so patience need not bound its queue.
    outlasted = run.system.preempted & (run.schedule.horizon > 50 * run.patience)
    full = run.sample.whole["dropped"].any(axis=1)
    return np.asarray(run.fed & (np.isinf(run.patience) | outlasted) & ~full)


def _between_windows(run: Course) -> Bools:
    """Steady growth makes the late window 4 times the early one; a load of just 1, only twice."""
    marks, course = run.schedule.marks, run.sample.course
    early, late = run.waiting(EARLY, EARLY_END), run.waiting(LATE, END)
    start, end = (with_total(course["lengths"][mark]).mean(axis=1) for mark in (ORIGIN, END))
    base = np.minimum(start, early.mean(axis=1))
    gain, height = (late - early).mean(axis=1), early.mean(axis=1) - base
    if run.schedule.period and not run.schedule.one_off:
        height[:] = 0  # both windows also hold a rush hour's backlog, which says nothing
    in_service = (run.backlog(LATE, END) - late).mean(axis=1)
    undrained = (course["lowest"] > (base + in_service + 0.3 * gain)[:, None]).mean(axis=1) >= 0.8
    # Where replications are too few for a t-test, size decides: of the gain, or of what is left.
    sure = run.surely(late - early - 0.25 * height[:, None] - 0.5)
    sure |= gain > (2 * height + 100) / run.replications**0.5 + PLAINLY * (run.replications > 1)
    piled_up = end - start > 0.1 * run.sample.sums["arrived"].mean(axis=1) + PLAINLY
    sure |= piled_up & (gain > PLAINLY / 4)
    pace = (run.waiting(LAST, END) - run.waiting(LATE, LAST)).mean(axis=1)
    between = marks.late + marks.end - marks.early - marks.early_end
    levelled = pace * between < 0.25 * gain * (marks.end - marks.late)
    levelled[-1] &= not (run.system.routed and run.replications < 5)  # it may be in mid-swing
    return np.asarray(sure & (gain > 1.5 * height) & undrained & ~levelled)


def _throughout(run: Course) -> Bools:
    """With no two windows alike: does the floor rise with each quarter of the arrivals?"""
    timeline, system = run.sample.timeline, run.system
    below = np.append(system.initial + run.servers, system.initial.sum() + system.servers)
    backlogs = with_total(timeline.backlog) - below[:, None]
    arrived = with_total(timeline.arrivals * timeline.widths).cumsum(axis=1)
    found = np.append(run.never_served(), False)
    finals, totals = backlogs[:, -1:], arrived[:, -1:]
    # Growth that is under a hundredth of the arrivals counts only if it keeps in step with them.
    steady = abs(backlogs * totals - finals * arrived) <= 0.2 * finals * totals
    large = finals[:, 0] > 0.01 * totals[:, 0] * ~steady.all(axis=1) + PLAINLY
    for row in np.flatnonzero(large):
        backlog, final = backlogs[row], backlogs[row, -1]
        quarters = arrived[row].searchsorted(arrived[row, -1] * np.array([0.25, 0.5, 0.75]))
        if np.diff(quarters).all() and quarters[0] < 0.75 * len(backlog):
            second, third, fourth = np.minimum.reduceat(backlog, quarters)
            rises = 0.05 * final < second < third / 1.3 and max(1.15 * third, 0.4 * final) < fourth
            found[row] |= rises and final > 0.75 * backlog.max()
    return found
