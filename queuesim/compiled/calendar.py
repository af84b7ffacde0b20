"""What is about to happen in continuous time.

Timers are the leaves of a tournament, in which each place holds the least of the two under it.
They are numbered by kind and then by owner, which is the order of an instant's events. The same
structure finds the next server to ask, and the one with the fewest jobs.
"""

from typing import Any

import numpy as np

from queuesim.jit import helper
from queuesim.simulation.accounts import set_clock
from queuesim.simulation.events import ARRIVAL


@helper
def set_leaf(table: Any, start: Any, leaves: Any, leaf: Any, value: Any) -> None:
    """A tournament with this many leaves begins at `start`, and has its least at `start + 1`."""
    one, first, place = np.uint64(1), np.uint64(start), np.uint64(leaves) + np.uint64(leaf)
    table[first + place] = value
    while place > one:
        value = min(table[first + (place ^ one)], value)
        place >>= one
        table[first + place] = value


@helper
def set_timer(sim: Any, kind: int, owner: Any, time: float) -> None:
    set_leaf(sim.timers, 0, len(sim.timers) >> 1, sim.first_timers[kind] + owner, time)


@helper
def next_time(sim: Any) -> Any:
    return sim.timers[1]


@helper
def pop_instant(sim: Any) -> int:
    """Move the clock to the next instant, list its timers in `sim.instant`, and count them."""
    timers, instant, now, count = sim.timers, sim.instant, next_time(sim), 0
    leaves, last = np.uint64(len(timers) >> 1), now * (1 + sim.rounding)
    while timers[1] <= last:
        time, place = timers[1], np.uint64(1)
        while place < leaves:
            place += place
            place += np.uint64(timers[place] > time)
        timer, at = np.uint32(place - leaves), count
        while at and instant[at - 1] > timer:
            instant[at], at = instant[at - 1], at - 1
        instant[at], count = timer, count + 1
        # The clock takes an arrival's exact time, so that rounding does not pile up.
        now = time if sim.events[timer].kind == ARRIVAL else now
        set_leaf(timers, 0, leaves, timer, np.inf)
    sim.last = last
    set_clock(sim, now)
    return count
