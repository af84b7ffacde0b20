"""The traffic that a plan is for: a log's rates without its accidents, and each interval's jobs."""

import math
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise

import numpy as np

from queuesim.model.arrivals.modulated import timetable_feed
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.sources import Arrived, Feed, Source
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.intervals import Intervals
from queuesim.model.streams import SERVICE, stream, uniform
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys

CHANCE = 5  # jobs; a silence in which fewer were due may be chance, and no closing time


@dataclass(frozen=True, eq=False)
class Redrawn(Recording):
    """Poisson arrivals at `rates[k]` until `ends[k]`, with sizes and patience like the log's."""

    rates: Floats = field(default_factory=lambda: np.zeros(0))
    ends: Floats = field(default_factory=lambda: np.zeros(0))

    def times(self, keys: Keys, queue: int) -> Feed:
        arrivals = timetable_feed(self.rates, self.ends, np.zeros(len(keys)), keys, queue)
        sizes, key = self.job_sizes(), stream(keys[:1], SERVICE, queue)

        def feed(until: float) -> Arrived:
            jobs = arrivals(until)
            # A job's time is its address, since no two are the same.
            drawn = uniform(key, jobs.times.view(np.uint64)) * len(sizes)
            return jobs._replace(sizes=sizes[drawn.astype(np.int64)]) if len(sizes) else jobs

        return feed


def redrawn(system: System, intervals: Intervals) -> System:
    """With each log turned into a rate for each interval of each day."""
    if not system.recordings:
        return system
    edges, sources = intervals.edges, list(system.sources)
    jobs = {q: np.diff(arrived_by(log, edges)) for q, log in system.recordings.items()}
    total, places = sum(jobs.values(), np.zeros(1)), intervals.places[:-1]
    # Half a job for each silence that may be chance, so that nobody is sent home for it.
    silent = _silent_by_chance(np.bincount(places, total, len(intervals)))
    extra = (silent / 2)[places] / np.bincount(places)[places]
    for q, log in system.recordings.items():
        rates = (jobs[q] + extra * jobs[q].sum() / max(total.sum(), 1e-300)) / np.diff(edges)
        kept = {each.name: getattr(log, each.name) for each in fields(log)}
        sources[q] = Redrawn(**kept, rates=np.append(rates, 0), ends=np.append(edges[1:], math.inf))
    return replace(system, sources=tuple(sources))


def rates_by_interval(system: System, intervals: Intervals) -> Floats:
    """[queue, interval]: the mean rate from outside, over the periods that have any traffic."""
    repeats = intervals.repeat < math.inf
    edges = np.append(intervals.edges, intervals.repeat) if repeats else intervals.edges
    places = intervals.places[: len(edges) - 1]
    jobs = np.diff([arrived_by(source, edges) for source in system.sources])
    cycles = np.cumsum(np.diff(places, prepend=0) < 0)
    open_then = np.bincount(cycles, jobs.sum(axis=0))[cycles] > 0
    # A horizon may cut an interval short, but a log's first and last had no more jobs.
    spans = intervals.every if system.recordings else np.diff(edges)
    times = np.bincount(places, open_then * spans, len(intervals)).clip(1e-300)
    return np.array([np.bincount(places, each, len(intervals)) / times for each in jobs])


def arrived_by(source: Source, times: Floats) -> Floats:
    """The mean number of jobs before each time."""
    if isinstance(source, Recording):
        return source.scale * source.before(times)
    if not isinstance(source, Timetable):
        return source.mean_rate() * times
    period = source.period or times[-1] + source.starts[-1] + 1
    edges = np.array([*source.starts, period])
    totals = np.append(0, np.cumsum(np.diff(edges) * source.rates))
    cycles, rest = np.divmod(times, period)
    return np.asarray(cycles * totals[-1] + np.interp(rest, edges, totals))


def _silent_by_chance(jobs: Floats | Ints) -> Floats:
    found, busy = np.zeros(len(jobs)), np.flatnonzero(jobs > 1e-9)
    for before, after in pairwise(busy):
        if (after - before - 1) * min(jobs[before], jobs[after]) < CHANCE:
            found[before + 1 : after] = 1
    return found
