"""Is a policy stable? Judged by the test for growth, from empty and with no buffers.

Until every queue levels off or one grows, the run's length T is quadrupled, up to a cap. In a
network, growth can swing from queue to queue, so there the total is judged too.
"""

from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement import growth
from queuesim.analysis.stability.inflow import always_stable
from queuesim.errors import InputError
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.time_scales import common_period
from queuesim.model.types import Floats, Keys
from queuesim.simulation.totals import Engine

VERDICTS = ("stable", "undecided", "unstable")
REPLICATIONS = 32
SHORTEST = 2**14  # slots
BURSTS = 50  # the least T, in units of the system's slowest rhythm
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
        if not overloaded and growth.levels_off(system, early, late).all():
            return Verdict("stable", length)
        plain = (late.mean(axis=1) >= growth.PLAINLY_LONG * run.sizes) | (length == lengths[-1])
        if (growth.grows(system, early, late) & plain).any():
            return Verdict("unstable", length)
    return Verdict("undecided", lengths[-1])


class _Run:
    """Its rows are the queues that could grow and, for more than a plain server, their total."""

    def __init__(self, engine: Engine, system: System, key: Keys, longest: int) -> None:
        self.system, self.queues = system, ~always_stable(system)
        count = int(self.queues.sum())
        self.sizes = np.array([1] * count + [count] * (not system.single_server and count > 1))
        self.heavy = growth.has_no_mean(system)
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

    def _area(self, time: float) -> Floats:
        if time not in self.areas:
            self.simulation.advance(time)
            totals = self.simulation.totals
            self.areas[time] = (totals.area - totals.busy * self.pooled)[self.queues]
        return self.areas[time]
