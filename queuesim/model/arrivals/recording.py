"""A log as a source of arrivals, which replays or resamples it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.patience import Patience
from queuesim.model.arrivals.resampling import Log, Window, tally
from queuesim.model.arrivals.sources import (
    Arrived,
    Feed,
    Fill,
    Modulation,
    SlotBatches,
    Source,
    jobs_of,
)
from queuesim.model.streams import RESAMPLE, stream, uniform
from queuesim.model.types import Bools, Floats, Ints, Keys

# A free server is asked before patience runs out. So a job that abandoned in the log leaves this
# share of the clock early: more than the engines' rounding, and less than any figure shows.
EARLY = 2.0**-38


@dataclass(frozen=True, eq=False)
class Recording(Source):
    """`batches[k]` jobs at `stamps[k]`, in order, on the clock of the scenario."""

    stamps: Floats
    batches: Ints
    length: float
    sizes: Floats = field(default_factory=lambda: np.zeros(0))  # one a stamp, or none
    interval: float = 0.0  # after its stamp, over which a batch is spread at random
    slotted: bool = True
    block: float | None = None
    replay: bool = False  # play the log once, as is also done with no block
    scale: float = 1.0  # of the traffic
    reach: float = 0.0  # the furthest that a copy is shifted, or 0 for any distance
    # What the log observed of each row, or nothing. A wait is NaN where the log does not give it.
    waits: Floats = field(default_factory=lambda: np.zeros(0))
    abandoned: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))
    patience: Patience | None = None  # if the jobs are to bring theirs

    def part(self, start: float, stop: float) -> Self:
        first, last = np.searchsorted(self.stamps, [start - self.interval, stop])
        return replace(
            self,
            stamps=self.stamps[first:last] - start,
            batches=self.batches[first:last],
            sizes=self.sizes[first:last],
            waits=self.waits[first:last],
            abandoned=self.abandoned[first:last],
            length=stop - start,
            block=self.block and min(self.block, stop - start),
        )

    def before(self, times: Floats, weights: Floats | float = 1) -> Floats:
        """The mean number of the log's jobs before each time, or the sum of their rows' weights."""
        amounts = self.batches * weights
        total = np.concatenate([[0.0], amounts.cumsum(dtype=np.float64)])
        begun = self.stamps.searchsorted(times)
        if not self.interval:
            return total[begun]
        ended = self.stamps.searchsorted(times - self.interval)
        moment = np.concatenate([[0.0], (amounts * self.stamps).cumsum()])
        under_way = times * (total[begun] - total[ended]) - (moment[begun] - moment[ended])
        return np.asarray(total[ended] + under_way / self.interval)

    @cached_property
    def jobs(self) -> float:
        if not self.interval:
            return float(self.batches.sum())
        inside = np.diff(
            np.clip([self.stamps, self.stamps + self.interval], 0, self.length), axis=0
        )
        return float(inside[0] @ self.batches) / self.interval

    @property
    def random(self) -> bool:
        """Whether replications meet different jobs."""
        return bool(not self.replay or self.interval or self.scale != 1 or self.abandoned.any())

    @cached_property
    def _served_sizes(self) -> Floats:
        if len(self.sizes) and self.abandoned.any() and not self.abandoned.all():
            return self.sizes[~self.abandoned]
        single = not len(self.sizes) or self.batches.max() == 1
        return self.sizes if single else self.sizes.repeat(self.batches)

    def job_sizes(self) -> Floats:
        return self._served_sizes

    def job_patiences(self) -> Floats:
        return self.patience.sample() if self.patience else np.zeros(0)

    def mean_rate(self) -> float:
        return self.scale * self.jobs / self.length

    def scaled(self, factor: float) -> Self:
        if self.scale * factor > limits.TRACE_COPIES:
            raise InputError(
                f"{self.scale * factor:g} times a log's traffic is over the limit of "
                f"{limits.TRACE_COPIES:,} times"
            )
        return replace(self, scale=self.scale * factor)

    def stationary(self) -> bool:
        return not self.replay

    def endless(self) -> Self:
        return replace(self, replay=False)

    def time_scale(self) -> float:
        return self.block or self.length

    def slot_batches(self) -> SlotBatches:
        raise InputError("trace arrivals have no exact model")

    def modulation(self) -> Modulation:
        raise InputError("trace arrivals have no exact model")

    def counts(self, keys: Keys, queue: int) -> Fill:
        window = self._window(keys, queue)
        return lambda out, start: tally(out, start, *window.between(start, start + len(out))[:3])

    def times(self, keys: Keys, queue: int) -> Feed:
        window, reached = self._window(keys, queue), [0.0]
        # Indices 0 to 2 of this purpose place the blocks, the timetables and the copies.
        size_keys, patience_keys = (stream(keys, RESAMPLE, 2 * queue + n) for n in (3, 4))

        def feed(until: float) -> Arrived:
            start, reached[0] = reached[0], math.nextafter(until, math.inf)
            times, batches, ends, rows = window.in_order(start, reached[0])
            brought = {"sizes": self.sizes[rows]} if len(self.sizes) else {}
            if len(self.abandoned):
                each = np.diff(ends, prepend=0)
                if len(self.sizes):
                    brought["sizes"] = self._sizes(rows, uniform(size_keys.repeat(each), rows))
                if self.patience:
                    uniforms = uniform(patience_keys.repeat(each), rows)
                    brought["patiences"] = self._patiences(times, rows, uniforms)
            return jobs_of(times, batches, ends, **brought)

        return feed

    def _sizes(self, rows: Ints, uniforms: Floats) -> Floats:
        """A row that abandoned never showed its size, so it takes that of one that was served."""
        drawn = self._served_sizes[(uniforms * len(self._served_sizes)).astype(np.int64)]
        return np.where(self.abandoned[rows], drawn, self.sizes[rows])

    def _patiences(self, times: Floats, rows: Ints, uniforms: Floats) -> Floats:
        assert self.patience
        waits, abandoned = self.waits[rows], self.abandoned[rows]
        hair, served = EARLY * (times + waits), ~abandoned
        patiences = np.maximum(waits - hair, 0)
        drawn = self.patience.beyond(waits[served], uniforms[served])
        patiences[served] = np.maximum(drawn, hair[served])  # a wait of 0 may come out as a hair
        return patiences

    def _window(self, keys: Keys, queue: int) -> Window:
        log = Log(
            self.stamps,
            self.batches,
            float(self.length),
            float(self.interval),
            float(0 if self.replay else self.block or 0),
            float(self.scale),
            float(self.reach),
            self.slotted,
        )
        return Window(log, keys, queue)
