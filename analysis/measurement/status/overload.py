"""Whether the traffic itself is more than any policy could carry."""

import numpy as np

from queuesim.analysis.measurement.status.course import END, LATE, Course
from queuesim.model import capacity
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.sources import Source
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.types import Bools, Floats


def overloaded(run: Course) -> bool:
    """Whether no policy can keep up, however short the run that fails to show it."""
    system = run.system
    if any(_has_no_long_run(source, run.schedule.horizon) for source in system.sources):
        left = run.sample.whole["remaining"].mean(axis=1) - system.initial
        piled_up = bool(left[run.unlimited].sum() > system.servers + 2)
        return piled_up and _load(run, _seen(run, 0), run.limited) > 1
    at_random = run.backlog(LATE, END).std(axis=1).any()  # clockwork can run at full load
    return _load(run, system.rates, run.limited) > 1 + (-1e-9 if at_random else 1e-9)


def in_a_burst(run: Course) -> bool:
    """Whether the later traffic was over capacity, though the traffic as a whole is not."""

    def since(time: float) -> float:
        return _load(run, _seen(run, time), run.lost)

    usual, horizon = _load(run, run.system.rates, run.lost), run.schedule.horizon
    if run.schedule.one_off:
        roomy = min(usual, since(0)) <= 1 and not run.never_served().any()
        return roomy and max(since(horizon / 4), since(horizon / 2)) > 1
    later = since(run.schedule.marks.early)
    return usual < 1 and later > max(1, 1.1 * usual) and not run.schedule.period


def _has_no_long_run(source: Source, horizon: float) -> bool:
    """Whether only the traffic that came can count: a log's, or an unfinished timetable's."""
    if isinstance(source, Timetable):
        return not source.period and source.starts[-1] >= horizon
    return isinstance(source, Recording) and not source.stationary()


def _seen(run: Course, since: float) -> Floats:
    """The rates from outside in the rest of the run."""
    system, timeline = run.system, run.sample.timeline
    widths = timeline.widths * (timeline.edges[1:] > since)
    outside = np.isin(np.arange(len(system.queues)), system.open_queues) * 1.0
    np.divide(system.rates, system.flows, out=outside, where=system.flows > 0)
    return np.asarray(timeline.arrivals @ widths / widths.sum() * outside)


def _load(run: Course, rates: Floats, shedding: Bools) -> float:
    """Of the traffic that reaches none of the queues that can shed it."""
    return capacity.load(run.system, rates * ~run.system.upstream(shedding))
