"""Is a policy stable? Judged from how its queues grow, from empty and with no buffers.

Let E be a queue's mean length over (T/8, T/4] and L over (T/2, T]. For large T,

    L ÷ E → 1 if the queue is stable,  2 on the boundary (growth as √t),  4 if it is unstable.

So a policy is stable when every queue's ratio is surely under 1.75, and unstable when one's is
surely over 2.5. Until either holds, T is quadrupled, up to a cap.

In a network, growth can swing from queue to queue, and be far faster in one replication than in the
next. There the total is judged too, and the logarithm of the ratio is tested as well.
"""

import math
from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement.sampling.schedule import common_period
from queuesim.analysis.measurement.statistics import surely_positive
from queuesim.analysis.stability.inflow import always_stable
from queuesim.errors import InputError
from queuesim.model.durations import Pareto
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats, Keys
from queuesim.simulation.totals import Engine

VERDICTS = ("stable", "undecided", "unstable")
REPLICATIONS = 32
DOUBT = 1e-4  # of each one-sided t-test
SETTLED, GROWING = 1.75, 2.5  # the ratios under and over which a verdict is given
SHORTEST = 2**14  # slots
BURSTS = 50  # the least T, in units of the system's slowest rhythm
PLAINLY_LONG = 1000  # jobs; a shorter queue may be waiting for a threshold, so it gets more time
READINGS = 32  # of a window, where their median is taken


class Verdict(NamedTuple):
    verdict: str
    slots: int  # in each replication


def lengths(system: System, longest: int) -> list[int]:
    """The values of T, in slots."""
    least = int(BURSTS * system.time_scale)
    if least > longest:
        raise InputError(
            f"sweep.longest: bursts or tours here last about {system.time_scale:,.0f} slots, "
            f"so a verdict needs at least {least:,}"
        )
    # Until jobs start to abandon, they may hold up the other queues more and more.
    patience = max(each.mean if each else 0 for each in system.patiences) / system.tick
    shorter = (longest // 4**k for k in range(20, 0, -1))
    return [*(n for n in shorter if n >= max(least, SHORTEST, BURSTS * patience)), longest]


def judge(
    engine: Engine, system: System, key: Keys, lengths: list[int], overloaded: bool = False
) -> Verdict:
    """`engine` runs `system`, which has no buffers. If `overloaded`, it is never called stable."""
    if always_stable(system).all():
        return Verdict("stable", 0)
    run = _Run(engine, system, key, lengths[-1])
    for length in lengths:
        early, late = run.level(length // 8, length // 4), run.level(length // 2, length)
        if not overloaded and run.settled(early, late).all():
            return Verdict("stable", length)
        plain = (late.mean(axis=1) >= PLAINLY_LONG * run.sizes) | (length == lengths[-1])
        if (run.growing(early, late) & plain).any():
            return Verdict("unstable", length)
    return Verdict("undecided", lengths[-1])


class _Run:
    """Its rows are the queues that could grow and, for more than a plain server, their total."""

    def __init__(self, engine: Engine, system: System, key: Keys, longest: int) -> None:
        self.system, self.queues = system, ~always_stable(system)
        count = int(self.queues.sum())
        self.sizes = np.array([1] * count + [count] * (not system.plain and count > 1))
        # With an infinite variance, the mean length grows for ever even in a stable queue.
        self.heavy = any(isinstance(s, Pareto) and s.shape <= 2 for s in system.services)
        self.period = common_period(system, longest * system.tick / BURSTS)
        # The jobs in a large pool's service would hide the growth of those that wait.
        self.pooled = system.servers > 1
        keys = children(key, np.arange(REPLICATIONS))
        self.simulation = engine.start(keys, detail=system.tick * self.pooled)
        self.areas: dict[float, Floats] = {}

    def level(self, start: int, stop: int) -> Floats:
        """Each row's mean length between two slots, or its median where the mean is no guide."""
        slots = np.linspace(start, stop, READINGS + 1 if self.heavy else 2).round()
        times = slots * self.system.tick
        if self.period:  # whole periods, so that both windows hold the same share of rush hours
            times = np.unique(np.floor(times / self.period) * self.period)
            times = times if len(times) > 1 else slots * self.system.tick
        means = (
            np.diff([self._area(time) for time in times], axis=0) / np.diff(times)[:, None, None]
        )
        if len(self.sizes) > means.shape[1]:
            means = np.concatenate([means, means.sum(axis=1, keepdims=True)], axis=1)
        return np.asarray(np.median(np.maximum(means, 0), axis=0))

    def settled(self, early: Floats, late: Floats) -> Bools:
        # The hundredth of a job lets a queue that is nearly always empty pass.
        in_sum = surely_positive(SETTLED * early + 0.01 - late, 1 - DOUBT)
        typically = surely_positive(math.log(SETTLED) - _log_ratio(early, late), 1 - DOUBT)
        if self.heavy:
            return typically
        # The logarithm alone would overlook a few replications that run away.
        typically &= late.mean(axis=1) < 1.25 * early.mean(axis=1)
        return in_sum if self.system.plain else in_sum | typically

    def growing(self, early: Floats, late: Floats) -> Bools:
        confidence = 1 - DOUBT / len(late)
        in_sum = surely_positive(late - GROWING * early, confidence)
        typically = surely_positive(_log_ratio(early, late) - math.log(GROWING), confidence)
        return typically if self.heavy else in_sum if self.system.plain else in_sum | typically

    def _area(self, time: float) -> Floats:
        if time not in self.areas:
            self.simulation.advance(time)
            totals = self.simulation.totals
            self.areas[time] = (totals.area - totals.busy * self.pooled)[self.queues]
        return self.areas[time]


def _log_ratio(early: Floats, late: Floats) -> Floats:
    return np.asarray(np.log1p(late) - np.log1p(early))
