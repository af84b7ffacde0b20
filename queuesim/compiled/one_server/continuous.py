"""Continuous time: each lane runs to its own next decision, and then all decide together.

Delays are worked out afterwards, a lane at a time, from when each job's service began and ended.
"""

import math
from typing import NamedTuple

import numpy as np

from queuesim.compiled.intrinsics import address_of
from queuesim.compiled.one_server.decisions import decide
from queuesim.compiled.one_server.packets import Rings, place, show_age
from queuesim.compiled.tree import Tree
from queuesim.compiled.views import View
from queuesim.jit import helper, lean_kernel
from queuesim.model.durations import Durations, duration
from queuesim.model.dynamics import admit
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.hook import IDLE
from queuesim.simulation.totals import Totals, discounted, place_of

_AHEAD = 3


class Clocks(NamedTuple):
    buffers: Ints  # [queue]
    durations: Durations  # each queue's service, and then the switch-over if there is one
    log_discount: float
    rounding: float
    aged: bool  # whether a scheduler reads ages
    keys: Keys  # [stream, lane]: each queue's services, its wasted services, and then the moves
    drawn: Ints  # [stream, lane]: how many have been taken
    free: Floats  # [lane]: when the server is next free; infinite while it waits for an arrival
    working: Ints  # [lane]: the queue whose job is in service, or -1
    began: Floats  # [lane]: when that service did
    untimed: Ints  # [queue, lane]: jobs that have left, but are still in the ring
    services: Floats  # [queue, lane, n]: when the nth of those began and ended


@lean_kernel
def play(
    until: float,
    arrivals: Floats,
    cursors: Ints,
    clocks: Clocks,
    tree: Tree,
    view: View,
    rings: Rings,
    totals: Totals,
) -> None:
    """`arrivals[cursors[queue, lane]]` is the time of the next arrival there.

    `clocks.services[queue, lane, n]` is scratch, for when a service began and ended.
    """
    pointer = address_of(view)
    queues, lanes = view.lengths.shape
    deciding = view.members[0]
    for lane in range(lanes):
        deciding[lane] = lane
    count = lanes
    while count:
        running, count = count, 0
        for i in range(running):
            lane = int(deciding[i])
            free = clocks.free[lane]
            if free == np.inf:
                for q in range(queues):
                    free = min(free, arrivals[cursors[q, lane]])
            if clocks.rounding and free <= until:
                free = _instant(free, clocks.rounding, arrivals, cursors[:, lane])
            clocks.free[lane], stop = free, min(free, until)
            _run(lane, stop, arrivals, cursors, clocks, view, rings, totals)
            deciding[count] = lane
            count += free * (1 + 8 * clocks.rounding) < until
        view.sizes[0] = count
        decide(tree, view, pointer)
        for i in range(count):
            _begin(int(deciding[i]), clocks, view)
    for q in range(len(rings.sizes)):
        for lane in range(lanes):
            _time_departures(q, lane, clocks, rings, totals)


@helper
def _instant(time: float, rounding: float, arrivals: Floats, cursors: Ints) -> float:
    """The last arrival that differs from this time only by rounding, or else the time itself."""
    found = -1.0
    for cursor in cursors:
        while arrivals[cursor] <= time * (1 + rounding):
            found, cursor = max(found, arrivals[cursor]), cursor + 1
    return found if found * (1 + rounding) >= time else time


@helper
def _run(
    lane: int,
    stop: float,
    arrivals: Floats,
    cursors: Ints,
    clocks: Clocks,
    view: View,
    rings: Rings,
    totals: Totals,
) -> None:
    """Bring a lane's queues up to `stop`, before which its server makes no decision."""
    start, rate, tracked = view.time[lane], clocks.log_discount, len(rings.sizes) > 0
    quick = rate == 0 and clocks.rounding == 0 and len(view.lengths) <= 4
    for q in range(len(view.lengths)):
        length, cursor = view.lengths[q, lane], np.uint64(cursors[q, lane])
        area = length * discounted(start, stop, rate)
        working, untimed = clocks.working[lane] == q, clocks.untimed[q, lane]
        leaving = working & (clocks.free[lane] == stop)
        if quick and length + _AHEAD <= clocks.buffers[q]:
            for _ in range(_AHEAD):  # the loop below, without the branches that would be missed
                time = arrivals[cursor]
                if tracked:
                    rings.stamps[place(rings, q, lane, untimed + length)] = time
                area += max(stop - time, 0.0)
                length, cursor = length + (time <= stop), cursor + np.uint64(time <= stop)
        while arrivals[cursor] <= stop:
            time = stop if arrivals[cursor] * (1 + clocks.rounding) >= stop else arrivals[cursor]
            cursor += np.uint64(1)
            gone = leaving & (time == stop)  # a departure makes room for an arrival at its instant
            _, lost = admit(length - gone, 1, clocks.buffers[q])
            if lost:
                totals.dropped[q, lane] += math.exp(rate * time)
                continue
            if tracked:
                rings.stamps[place(rings, q, lane, untimed + length)] = time
            area += discounted(time, stop, rate)
            length += 1
        totals.arrived[q, lane] += np.int64(cursor) - cursors[q, lane]
        totals.area[q, lane] += area
        totals.busy[q, lane] += working * (stop - start)
        view.lengths[q, lane], cursors[q, lane] = length - leaving, cursor
        if tracked:  # written whether or not a job left, so that there is no branch to miss
            service = clocks.services[q, lane, np.uint64(untimed)]
            service[0], service[1] = clocks.began[lane], stop
            clocks.untimed[q, lane] = untimed + leaving
            if untimed + 1 == clocks.services.shape[2]:
                _time_departures(q, lane, clocks, rings, totals)
        if clocks.aged:
            show_age(rings, view, q, lane, clocks.untimed[q, lane], stop)
    view.time[lane] = stop
    clocks.working[lane] = -1 if clocks.free[lane] == stop else clocks.working[lane]


@helper
def _time_departures(q: int, lane: int, clocks: Clocks, rings: Rings, totals: Totals) -> None:
    histogram, waits, count = (
        totals.histogram[q, lane],
        totals.waits[q, lane],
        clocks.untimed[q, lane],
    )
    delays, wait_sum, waited, bins = totals.delay[q, lane], totals.wait[q, lane], 0, len(histogram)
    for i in range(count):
        came = rings.stamps[place(rings, q, lane, i)]
        wait, delay = clocks.services[q, lane, i, 0] - came, clocks.services[q, lane, i, 1] - came
        delays, wait_sum, waited = delays + delay, wait_sum + wait, waited + (wait > 0)
        if bins:
            histogram[np.uint64(place_of(delay, totals.first_bin, bins))] += 1
            waits[np.uint64(place_of(wait, totals.first_bin, bins))] += 1
    totals.delay[q, lane], totals.wait[q, lane], clocks.untimed[q, lane] = delays, wait_sum, 0
    totals.waited[q, lane] += waited
    totals.served[q, lane] += count
    rings.heads[q, lane] += count


@helper
def _begin(lane: int, clocks: Clocks, view: View) -> None:
    """Act on a lane's decision."""
    q, queues = view.choice[lane], len(view.lengths)
    view.step[lane] += 1
    if q == IDLE:
        clocks.free[lane] = np.inf
        return
    which, stream = q, q
    if q != view.position[lane] and len(clocks.keys) > 2 * queues:
        which, stream = queues, 2 * queues
    elif view.lengths[q, lane] == 0:
        stream = queues + q
    else:
        clocks.working[lane], clocks.began[lane] = q, clocks.free[lane]
    view.position[lane] = q
    drawn = clocks.drawn[stream, lane]
    clocks.free[lane] += duration(clocks.durations, which, clocks.keys[stream, lane], drawn)
    clocks.drawn[stream, lane] = drawn + 1
