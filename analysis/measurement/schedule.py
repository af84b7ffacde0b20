"""When a run is read: its batches, its whole periods, and the stretches of its timeline."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from queuesim.model.system import System
from queuesim.model.time_scales import common_period, periods, whole_periods
from queuesim.model.types import Floats

BATCHES, BRIEF_BATCHES = 128, 16
STRETCHES = 512
TIMELINE_ROWS = 2**15  # for one policy, so that many queues get fewer stretches
EVENTS_A_STRETCH = 2**18  # enough that pausing to read costs next to nothing


@dataclass(frozen=True)
class Schedule:
    """Doubling it adds no time before the old horizon, so a run can go on from where it is."""

    horizon: float
    warmup: float | None  # None where the data are to choose it
    period: float | None  # of the traffic, if it repeats and the horizon holds a whole one
    steady: bool  # the traffic stays of one kind, or repeats within the horizon
    slotted: bool
    batch_count: int  # or fewer, to hold whole periods
    stretch_count: int  # 0 for no timeline

    def doubled(self) -> Self:
        return replace(self, horizon=2 * self.horizon)

    @cached_property
    def end(self) -> float:
        """Of the statistics: the horizon, or that of the last whole period after the warm-up."""
        start, period = self.warmup or 0, self.period
        if not period or not (cycles := whole_periods(self.horizon - start, period)):
            return self.horizon
        end = start + cycles * period
        return self.horizon if math.isclose(end, self.horizon) else end

    @cached_property
    def batches(self) -> Floats:
        """The edges at which the sample path is read."""
        if not (self.period and self.steady):
            return self._edges(self.batch_count)
        cycles = whole_periods(self.horizon, self.period)
        count = min(cycles, self.batch_count)
        edges = np.arange(count + 1) * cycles // count * self.period
        return np.asarray(np.minimum(edges, self.horizon))

    @cached_property
    def stretches(self) -> Floats:
        return self._edges(self.stretch_count) if self.stretch_count else np.zeros(0)

    @cached_property
    def warmups(self) -> list[float]:
        """To choose from. They are few, since all the totals must be kept at each."""
        count = len(self.batches) - 1
        if self.warmup is not None or not self.steady or (count < 8 and not self.period):
            return [self.warmup or 0.0]
        most = count // 2 if count >= 16 else max(count // 4, 1)  # few batches choose poorly
        return sorted({*self.batches[[0, most, *2 ** np.arange(most.bit_length())]].tolist()})

    def _edges(self, count: int) -> Floats:
        times = np.linspace(0, self.horizon, count + 1)
        return times.round() if self.slotted else times


def plan(
    system: System,
    horizon: float,
    replications: int,
    warmup: float | None,
    detail: bool = True,
    extensible: bool = False,
) -> Schedule:
    """An `extensible` horizon is rounded up to whole periods."""
    stationary = system.stationary and not system.outages
    period = common_period(system, horizon / (1 + extensible)) if stationary else None
    cycles = whole_periods(horizon, period) if period else 0
    if period and extensible:
        horizon = math.ceil(horizon / period * (1 - 1e-9)) * period
    steady = stationary and (cycles >= 2 or not periods(system))
    batches = BATCHES if detail else BRIEF_BATCHES
    if not (period and steady):
        batches = 2 ** int(math.log2(np.clip(horizon / system.tick / 5, 1, batches)))
    stretches = _stretches(system, horizon, replications) if detail else 0
    return Schedule(horizon, warmup, period, steady, not system.continuous, batches, stretches)


def _stretches(system: System, horizon: float, replications: int) -> int:
    """As many as there is something to show in, while pausing for them stays cheap."""
    varies = periods(system) or system.outages or not system.stationary
    fewest = 64 if varies or system.initial.any() else 8
    groups = math.ceil(replications / system.side_by_side)
    events = system.event_rate * horizon * min(replications, system.side_by_side)
    most = max((4 * STRETCHES if varies else BATCHES) // groups, events / EVENTS_A_STRETCH, fewest)
    most = int(min(most, STRETCHES if varies else BATCHES, TIMELINE_ROWS / len(system.queues)))
    count: int = 2 ** int(math.log2(most))  # whose edges are those of batches too
    if system.continuous or not (varies or horizon < 256 * count):
        return count
    # Where one slot more would show, the stretches divide the horizon if they can.
    most = min(most if varies else min(most, 64), int(horizon))
    return next((n for n in range(most, most // 4, -1) if horizon % n == 0), most)
