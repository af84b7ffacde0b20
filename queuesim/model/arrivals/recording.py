"""Arrivals from a recorded trace: replayed as they were, or resampled in blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from queuesim.errors import InputError
from queuesim.jit import helper, kernel
from queuesim.model.arrivals.sources import Arrived, Feed, Fill, Law, Source, doubled
from queuesim.model.streams import ARRIVAL, RESAMPLE, stream, uniform, word
from queuesim.model.types import File, Floats, Ints, Keys, Name, Settings


class Trace(Settings):
    """Where a queue's arrivals are in a CSV file."""

    clocks: ClassVar[tuple[str, ...]] = ("slotted", "continuous")
    kind: Literal["trace"] = "trace"
    file: File
    time: Name | None = None
    counts: Name | None = None
    where: dict[Name, str | int] = Field(default_factory=dict)
    unit: Literal["s", "ms", "us", "ns"] = "s"
    dates: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None

    @model_validator(mode="after")
    def _one_column(self) -> Self:
        if (self.time is None) == (self.counts is None):
            raise ValueError(
                "name one column: time for a row an arrival, or counts for a row a slot"
            )
        return self


@dataclass(frozen=True, eq=False)
class Recording(Source):
    """`sizes[k]` arrivals at `stamps[k]`, in order, on the clock of the scenario.

    A resampled replication joins blocks that start at random places and wrap around the end (the
    circular block bootstrap). All queues take the same blocks, so they still burst together.
    """

    stamps: Floats
    sizes: Ints
    length: float
    block: float | None = None
    replay: bool = False  # play the trace once, as is also done with no block
    scale: float = 1.0  # arrivals are thinned or repeated by this factor
    slotted: bool = True

    def part(self, start: float, stop: float) -> Self:
        first, last = np.searchsorted(self.stamps, [start, stop])
        return replace(
            self,
            stamps=self.stamps[first:last] - start,
            sizes=self.sizes[first:last],
            length=stop - start,
            block=self.block and min(self.block, stop - start),
        )

    def mean_rate(self) -> float:
        return self.scale * float(self.sizes.sum()) / self.length

    def scaled(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    def stationary(self) -> bool:
        return not self.replay

    def endless(self) -> Self:
        return replace(self, replay=False)

    def time_scale(self) -> float:
        return self.block or self.length

    def law(self) -> Law:
        raise InputError("trace arrivals have no exact model")

    def counts(self, keys: Keys, queue: int) -> Fill:
        window = self._window(keys, queue)
        return lambda out, start: _tally(out, start, *window(start, start + len(out)))

    def times(self, keys: Keys, queue: int) -> Feed:
        window, reached = self._window(keys, queue), [0.0]

        def feed(until: float) -> Arrived:
            start, reached[0] = reached[0], math.nextafter(until, math.inf)
            return Arrived(*_repeat(*window(start, reached[0])))

        return feed

    def _window(self, keys: Keys, queue: int) -> Callable[[float, float], Any]:
        block = 0 if self.replay else self.block or 0
        shape = (float(self.length), float(block), float(self.scale), self.slotted)
        streams = stream(keys, RESAMPLE, 0), stream(keys, ARRIVAL, queue)
        return lambda start, stop: _between(
            float(start), float(stop), self.stamps, self.sizes, *shape, *streams
        )


@kernel
def _between(
    start: float,
    stop: float,
    stamps: Floats,
    sizes: Ints,
    length: float,
    block: float,
    scale: float,
    slotted: bool,
    places: Keys,
    thinning: Keys,
) -> tuple[Floats, Floats, Ints]:
    """The times and sizes of the batches in [start, stop), and where each lane's end."""
    times, batches, ends, n = np.empty(256), np.empty(256), np.empty(len(places), np.int64), 0
    rows = len(stamps)
    for lane in range(len(places)):
        # One block early and late, so that rounding at their edges loses nothing.
        first, last = (max(int(start / block) - 1, 0), int(stop / block) + 1) if block else (0, 0)
        for b in range(first, last + 1):
            place = uniform(places[lane], b) * length if block else 0.0
            place = math.floor(place) if slotted else place
            shift = b * block - place
            row = _first_row(stamps, length, max(place, start - shift - 1e-9 * stop))
            while row < (2 * rows if block else rows):
                stamp = stamps[row] if row < rows else stamps[row - rows] + length
                if stamp + shift >= stop or (block and stamp >= place + block):
                    break
                if stamp + shift >= start:
                    if n == len(times):
                        times, batches = doubled(times), doubled(batches)
                    size = sizes[row if row < rows else row - rows] * scale
                    times[n] = stamp + shift
                    batches[n] = math.floor(size) + (
                        uniform(word(thinning[lane], b), row) < size % 1
                    )
                    n += 1
                row += 1
        ends[lane] = n
    return times[:n], batches[:n], ends


@helper
def _first_row(stamps: Floats, length: float, place: float) -> Any:
    """The first row at or after a place in the trace played twice."""
    if place < length:
        return np.searchsorted(stamps, place)
    return len(stamps) + np.searchsorted(stamps, place - length)


@kernel
def _tally(out: Any, start: int, times: Floats, batches: Floats, ends: Ints) -> None:
    out[:] = 0
    for lane in range(len(ends)):
        for i in range(ends[lane - 1] if lane else 0, ends[lane]):
            out[int(times[i]) - start, lane] += int(batches[i])


def _repeat(times: Floats, batches: Floats, ends: Ints) -> tuple[Floats, Ints]:
    each = np.repeat(np.insert(times, ends, np.inf), np.insert(batches, ends, 1).astype(np.int64))
    return each, np.concatenate([[0], np.flatnonzero(each == np.inf) + 1])
