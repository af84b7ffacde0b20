"""Poisson arrivals in continuous time whose rate changes, by a Markov chain or by a timetable.

The next batch comes when the integral of the rate has grown by an exponential amount. That amount
is carried over each change of rate, so nothing depends on where a feed is paused.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.arrivals.sources import Feed, Modulation, choose, doubled, jobs_of
from queuesim.model.streams import ARRIVAL, MODULATION, stream, uniform, uniforms
from queuesim.model.types import Floats, Ints, Keys


class _Plan(NamedTuple):
    rates: Floats  # of batches, in each phase
    sizes: Ints
    chances: Floats  # [1, size], cumulative
    ends: Floats  # of a timetable's stretches; empty for a Markov chain
    leaving: Floats  # the rate at which the chain leaves each phase
    jumps: Floats  # [phase, next phase], cumulative


class _Lanes(NamedTuple):
    arrivals: Keys
    moves: Keys
    offset: Floats  # the timetable's time at time 0
    time: Floats  # of the last arrival or change
    needed: Floats  # what the rate must add up to from then
    phase: Ints
    end: Floats  # of the phase
    drawn: Ints  # batches so far
    changes: Ints


def markov_feed(modulation: Modulation, keys: Keys, queue: int) -> Feed:
    rates, generator, start, sizes, chances = modulation
    leaving = -generator.diagonal()
    jumps = (generator + np.diag(leaving)) / np.where(leaving, leaving, 1)[:, None]
    plan = _Plan(rates, sizes, chances.cumsum()[None], np.zeros(0), leaving, jumps.cumsum(axis=1))
    first, stay = uniforms(stream(keys, MODULATION, queue), 0, 2)
    phase = start.cumsum()[:-1].searchsorted(first, side="right")
    end = -np.log1p(-stay) / leaving[phase] if leaving.all() else np.full(len(keys), np.inf)
    return _feed(plan, keys, queue, np.zeros(len(keys)), phase, end, np.zeros(len(keys), np.int64))


def timetable_feed(rates: Floats, ends: Floats, offsets: Floats, keys: Keys, queue: int) -> Feed:
    """`rates[k]` holds until `ends[k]`; the last end is the period, or infinity."""
    plan = _Plan(rates, np.ones(1, np.int64), np.ones((1, 1)), ends, np.zeros(0), np.ones((1, 1)))
    phase = ends.searchsorted(offsets, side="right")
    return _feed(plan, keys, queue, offsets, phase, ends[phase] - offsets, phase.copy())


def _feed(
    plan: _Plan, keys: Keys, queue: int, offsets: Floats, phase: Ints, end: Floats, changes: Ints
) -> Feed:
    arrivals, moves = stream(keys, ARRIVAL, queue), stream(keys, MODULATION, queue)
    needed = -np.log1p(-uniforms(arrivals, 0, 1)[0])
    time, drawn = np.zeros(len(keys)), np.zeros(len(keys), np.int64)
    lanes = _Lanes(arrivals, moves, offsets, time, needed, phase, end, drawn, changes)
    return lambda until: jobs_of(*_arrive(plan, lanes, float(until)))


@kernel
def _arrive(plan: _Plan, lanes: _Lanes, until: float) -> tuple[Floats, Floats, Ints]:
    """The times and sizes of the batches up to `until`, and where each lane's end."""
    times, batches, ends, n = np.empty(1024), np.empty(1024), np.empty(len(lanes.time), np.int64), 0
    for lane in range(len(ends)):
        while True:
            n = _arrive_in_lane(plan, lanes, until, lane, times, batches, n)
            if n < len(times):
                break
            times, batches = doubled(times), doubled(batches)
        ends[lane] = n
    return times[:n], batches[:n], ends


@helper
def _arrive_in_lane(
    plan: _Plan, lanes: _Lanes, until: float, lane: int, times: Floats, batches: Floats, n: int
) -> int:
    key, time, needed = lanes.arrivals[lane], lanes.time[lane], lanes.needed[lane]
    while n < len(times):
        rate, end = plan.rates[lanes.phase[lane]], lanes.end[lane]
        upcoming = time + needed / rate if rate > 0 else np.inf
        if min(upcoming, end) > until:
            break
        if upcoming < end:
            lanes.drawn[lane] += 1
            size = choose(plan.chances, 0, uniform(key, 2 * lanes.drawn[lane] - 1))
            times[n], batches[n] = upcoming, plan.sizes[size]
            time, needed, n = upcoming, _exponential(key, 2 * lanes.drawn[lane]), n + 1
        else:
            time, needed = end, max(needed - (end - time) * rate, 0.0)
            _change(plan, lanes, lane)
    lanes.time[lane], lanes.needed[lane] = time, needed
    return n


@helper
def _change(plan: _Plan, lanes: _Lanes, lane: int) -> None:
    lanes.changes[lane] += 1
    key, count = lanes.moves[lane], lanes.changes[lane]
    if len(plan.ends):
        periods, phase = divmod(count, len(plan.ends))
        began = periods * plan.ends[-1] if periods else 0.0
        lanes.end[lane] = began + plan.ends[phase] - lanes.offset[lane]
    else:
        phase = choose(plan.jumps, lanes.phase[lane], uniform(key, 2 * count))
        lanes.end[lane] += _exponential(key, 2 * count + 1) / plan.leaving[phase]
    lanes.phase[lane] = phase


@helper
def _exponential(key: Any, position: int) -> float:
    return -math.log(1.0 - uniform(key, position))
