"""The jobs that a log gives in any window of time, whichever windows were asked for before.

A resampled replication joins blocks that start at random places and wrap around the end: the
circular block bootstrap. A replay is one block that starts at 0.

More traffic adds copies of each block from other places, the last of them thinned. Places are
shared by all queues, so that they still burst together.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.durations import gamma
from queuesim.model.streams import ARRIVAL, RESAMPLE, stream, uniform, word
from queuesim.model.types import Floats, Ints, Keys

_FEW = 32  # jobs of an interval that are placed without halving it again


class Log(NamedTuple):
    """The fields of a `Recording`. A replay has a block of 0."""

    stamps: Floats
    batches: Ints
    length: float
    interval: float
    block: float
    scale: float
    reach: float
    slotted: bool


class _Cut(NamedTuple):
    """A stretch of the log played twice, and where it lands."""

    first: float
    last: float
    shift: float
    start: float  # of the window
    stop: float
    share: float  # of its jobs that stay


class Window:
    def __init__(self, log: Log, keys: Keys, queue: int) -> None:
        self.log, self.found = log, np.empty((1024, 3))
        self.streams = [stream(keys, *use) for use in ((RESAMPLE, 0), (RESAMPLE, 2))]
        self.streams.append(stream(keys, ARRIVAL, queue))

    def between(self, start: float, stop: float) -> tuple[Floats, Floats, Ints, Floats]:
        """The batches in [start, stop): times, jobs, where each replication's end, and rows."""
        places, shifts, own = self.streams
        while True:
            ends = _between(self.log, float(start), float(stop), places, shifts, own, self.found)
            if ends[-1] <= len(self.found):
                times, batches, rows = self.found[: ends[-1]].T
                return times.copy(), batches.copy(), ends, rows
            self.found = np.empty((ends[-1] * 3 // 2, 3))

    def in_order(self, start: float, stop: float) -> tuple[Floats, Floats, Ints, Ints]:
        times, batches, ends, rows = self.between(start, stop)
        if self.log.scale > 1 or self.log.interval:
            spans = zip([0, *ends[:-1]], ends, strict=True)
            order = np.concatenate([a + times[a:b].argsort(kind="stable") for a, b in spans])
            times, batches, rows = times[order], batches[order], rows[order]
        return times, batches, ends, rows.astype(np.int64)


@kernel
def tally(out: Any, start: int, times: Floats, batches: Floats, ends: Ints) -> None:
    out[:] = 0
    for r in range(len(ends)):
        for i in range(ends[r - 1] if r else 0, ends[r]):
            out[int(times[i]) - start, r] += int(batches[i])


@kernel
def _between(
    log: Log, start: float, stop: float, places: Keys, shifts: Keys, own: Keys, found: Floats
) -> Ints:
    """Counts on when `found` is full, so that the caller can make room."""
    ends, n = np.empty(len(places), np.int64), 0
    halves, slack = np.empty((64, 4)), 1e-9 * (stop + log.length)  # so that rounding loses nothing
    for r in range(len(places)):
        for b in range(_block_at(log, max(start - slack, 0)), _block_at(log, stop + slack) + 1):
            time, base, length = _block(log, b, uniform(places[r], b))
            for copy in range(math.ceil(log.scale)):
                place = _moved(log, base, uniform(word(shifts[r], b), copy)) if copy else base
                share = min(log.scale - copy, 1.0)
                cut = _Cut(place, place + length, time - place, start, stop, share)
                key = word(word(own[r], b), copy)
                for lap in range(2):
                    n = _take(log, cut, lap * log.length, slack, word(key, lap), halves, found, n)
        ends[r] = n
    return ends


@helper
def _block_at(log: Log, time: float) -> int:
    return int(time / log.block) if log.block else 0


@helper
def _block(log: Log, number: int, u: float) -> tuple[float, float, float]:
    """When a block begins, the place in the log that it is from, and its length."""
    if not log.block:
        return 0.0, 0.0, log.length
    place = np.floor(u * log.length) if log.slotted else u * log.length
    return number * log.block, place, log.block


@helper
def _moved(log: Log, place: float, u: float) -> float:
    """Where a copy starts: anywhere else, or from a quarter of `reach` to all of it away."""
    if log.reach:
        distance = math.copysign(log.reach * (0.25 + 0.75 * abs(2 * u - 1)), u - 0.5)
    else:
        distance = 1 + u * (log.length - 1) if log.slotted else u * log.length
    return (place + (math.floor(distance) if log.slotted else distance)) % log.length


@helper
def _take(
    log: Log, cut: _Cut, lap: float, slack: float, key: Any, halves: Floats, found: Floats, n: int
) -> int:
    low = max(cut.first, cut.start - cut.shift) - lap - slack
    high = min(cut.last, cut.stop - cut.shift) - lap + slack
    if high < 0 or low > log.length:
        return n
    row = int(np.searchsorted(log.stamps, low - log.interval))
    while row < len(log.stamps) and log.stamps[row] < high:
        if log.interval:
            n = _spread(log, cut, lap, row, low, high, word(key, row), halves, found, n)
        else:
            jobs = _thinned(log.batches[row], cut.share, word(key, row))
            n = _put(cut, log.stamps[row] + lap, jobs, row, found, n)
        row += 1
    return n


@helper
def _put(cut: _Cut, stamp: float, jobs: int, row: int, found: Floats, n: int) -> int:
    if not (jobs and cut.first <= stamp < cut.last and cut.start <= stamp + cut.shift < cut.stop):
        return n
    if n < len(found):
        found[n, 0], found[n, 1], found[n, 2] = stamp + cut.shift, jobs, row
    return n + 1


@helper
def _thinned(jobs: int, share: float, key: Any) -> int:
    """How many are kept, each by its own chance. The gaps between those are geometric."""
    if share == 1:
        return jobs
    kept, passed = 0, 0.0
    while True:
        passed += np.floor(math.log1p(-uniform(key, kept)) / math.log1p(-share)) + 1
        if passed > jobs:
            return kept
        kept += 1


@helper
def _spread(
    log: Log,
    cut: _Cut,
    lap: float,
    row: int,
    low: float,
    high: float,
    key: Any,
    halves: Floats,
    found: Floats,
    n: int,
) -> int:
    """Place a row's jobs uniformly over its interval, making few that are outside [low, high).

    The middle one of many uniform points has a beta distribution, and those on each side of it
    are uniform again. So a half that is outside the window is never looked at.
    """
    depth = _push(halves, 0, log.stamps[row], log.stamps[row] + log.interval, log.batches[row], 1)
    while depth:
        depth -= 1
        begin, end = halves[depth, 0], halves[depth, 1]
        jobs, number = int(halves[depth, 2]), int(halves[depth, 3])
        if end < low or begin > high:
            continue
        own = word(key, number)
        if jobs > _FEW:
            left, right = jobs // 2, jobs - jobs // 2 - 1
            below, above = gamma(left + 1.0, word(own, 2)), gamma(right + 1.0, word(own, 3))
            middle = begin + (end - begin) * below / (below + above)
            depth = _push(halves, depth, middle, end, right, 2 * number + 1)
            depth = _push(halves, depth, begin, middle, left, 2 * number)
            begin, end, jobs = middle, middle, 1
        for job in range(jobs):
            stamp = begin + (end - begin) * uniform(own, 2 * job)
            if 0 <= stamp < log.length and uniform(own, 2 * job + 1) < cut.share:
                n = _put(cut, (np.floor(stamp) if log.slotted else stamp) + lap, 1, row, found, n)
    return n


@helper
def _push(halves: Floats, depth: int, begin: float, end: float, jobs: int, number: int) -> int:
    halves[depth, 0], halves[depth, 1], halves[depth, 2], halves[depth, 3] = (
        begin,
        end,
        jobs,
        number,
    )
    return depth + 1
