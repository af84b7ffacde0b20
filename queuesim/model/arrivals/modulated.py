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


class _Parameters(NamedTuple):
    rates: Floats  # of batches, in each phase
    sizes: Ints
    chances: Floats  # [1, size], cumulative
    ends: Floats  # of a timetable's stretches; empty for a Markov chain
    leaving: Floats  # the rate at which the chain leaves each phase
    jumps: Floats  # [phase, next phase], cumulative


class _Progress(NamedTuple):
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
    params = _Parameters(
        rates, sizes, chances.cumsum()[None], np.zeros(0), leaving, jumps.cumsum(axis=1)
    )
    first, stay = uniforms(stream(keys, MODULATION, queue), 0, 2)
    phase = start.cumsum()[:-1].searchsorted(first, side="right")
    end = -np.log1p(-stay) / leaving[phase] if leaving.all() else np.full(len(keys), np.inf)
    return _feed(
        params, keys, queue, np.zeros(len(keys)), phase, end, np.zeros(len(keys), np.int64)
    )


def timetable_feed(rates: Floats, ends: Floats, offsets: Floats, keys: Keys, queue: int) -> Feed:
    """`rates[k]` holds until `ends[k]`; the last end is the period, or infinity."""
    params = _Parameters(
        rates, np.ones(1, np.int64), np.ones((1, 1)), ends, np.zeros(0), np.ones((1, 1))
    )
    phase = ends.searchsorted(offsets, side="right")
    return _feed(params, keys, queue, offsets, phase, ends[phase] - offsets, phase.copy())


def _feed(
    params: _Parameters,
    keys: Keys,
    queue: int,
    offsets: Floats,
    phase: Ints,
    end: Floats,
    changes: Ints,
) -> Feed:
    arrivals, moves = stream(keys, ARRIVAL, queue), stream(keys, MODULATION, queue)
    needed = -np.log1p(-uniforms(arrivals, 0, 1)[0])
    time, drawn = np.zeros(len(keys)), np.zeros(len(keys), np.int64)
    progress = _Progress(arrivals, moves, offsets, time, needed, phase, end, drawn, changes)
    return lambda until: jobs_of(*_arrive(params, progress, float(until)))


@kernel
def _arrive(params: _Parameters, progress: _Progress, until: float) -> tuple[Floats, Floats, Ints]:
    """The times and sizes of the batches up to `until`, and where each replication's end."""
    times, batches, ends, n = (
        np.empty(1024),
        np.empty(1024),
        np.empty(len(progress.time), np.int64),
        0,
    )
    for r in range(len(ends)):
        while True:
            n = _arrive_in_one(params, progress, until, r, times, batches, n)
            if n < len(times):
                break
            times, batches = doubled(times), doubled(batches)
        ends[r] = n
    return times[:n], batches[:n], ends


@helper
def _arrive_in_one(
    params: _Parameters,
    progress: _Progress,
    until: float,
    r: int,
    times: Floats,
    batches: Floats,
    n: int,
) -> int:
    key, time, needed = progress.arrivals[r], progress.time[r], progress.needed[r]
    while n < len(times):
        rate, end = params.rates[progress.phase[r]], progress.end[r]
        upcoming = time + needed / rate if rate > 0 else np.inf
        if min(upcoming, end) > until:
            break
        if upcoming < end:
            progress.drawn[r] += 1
            size = choose(params.chances, 0, uniform(key, 2 * progress.drawn[r] - 1))
            times[n], batches[n] = upcoming, params.sizes[size]
            time, needed, n = upcoming, _exponential(key, 2 * progress.drawn[r]), n + 1
        else:
            time, needed = end, max(needed - (end - time) * rate, 0.0)
            _change(params, progress, r)
    progress.time[r], progress.needed[r] = time, needed
    return n


@helper
def _change(params: _Parameters, progress: _Progress, r: int) -> None:
    progress.changes[r] += 1
    key, count = progress.moves[r], progress.changes[r]
    if len(params.ends):
        periods, phase = divmod(count, len(params.ends))
        began = periods * params.ends[-1] if periods else 0.0
        progress.end[r] = began + params.ends[phase] - progress.offset[r]
    else:
        phase = choose(params.jumps, progress.phase[r], uniform(key, 2 * count))
        progress.end[r] += _exponential(key, 2 * count + 1) / params.leaving[phase]
    progress.phase[r] = phase


@helper
def _exponential(key: Any, position: int) -> float:
    return -math.log(1.0 - uniform(key, position))
