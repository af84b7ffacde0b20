"""Is a policy stable? Judged from how its queues grow, from empty and with no buffers.

Let E be a queue's mean length over (T/8, T/4] and L over (T/2, T]. For large T,

    L ÷ E → 1 if the queue is stable,  2 on the boundary (growth as √t),  4 if it is unstable.

So a policy is stable when every queue's ratio is surely under 1.75, and unstable when one's is
surely over 2.5. Until either holds, T is quadrupled, up to a cap.
"""

from typing import NamedTuple

import numpy as np

from queuesim.errors import InputError
from queuesim.measurement.statistics import surely_positive
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.totals import Engine
from queuesim.model.types import Floats, Keys

VERDICTS = ("stable", "undecided", "unstable")
REPLICATIONS = 32
DOUBT = 1e-4  # of each one-sided t-test
SHORTEST = 2**14  # slots
BURSTS = 50  # the least T, in units of the system's slowest rhythm
PLAINLY_LONG = 1000  # packets; a shorter queue may be waiting for a threshold, so it gets more time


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
    shorter = (longest // 4**k for k in range(20, 0, -1))
    return [*(length for length in shorter if length >= max(least, SHORTEST)), longest]


def judge(engine: Engine, system: System, key: Keys, lengths: list[int]) -> Verdict:
    """`engine` runs `system`, which has no buffers."""
    simulation = engine.start(children(key, np.arange(REPLICATIONS)))
    areas = {}

    def mean(start: int, stop: int) -> Floats:
        for slot in start, stop:
            if slot not in areas:
                simulation.advance(slot * system.tick)
                areas[slot] = simulation.totals.area.copy()
        return np.asarray((areas[stop] - areas[start]) / ((stop - start) * system.tick))

    for length in lengths:
        early, late = mean(length // 8, length // 4), mean(length // 2, length)
        # The hundredth of a packet lets a queue that is nearly always empty pass.
        if surely_positive(1.75 * early + 0.01 - late, 1 - DOUBT).all():
            return Verdict("stable", length)
        growing = surely_positive(late - 2.5 * early, 1 - DOUBT / len(late))
        if (growing & ((late.mean(axis=1) >= PLAINLY_LONG) | (length == lengths[-1]))).any():
            return Verdict("unstable", length)
    return Verdict("undecided", lengths[-1])
