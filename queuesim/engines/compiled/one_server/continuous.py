"""Continuous time: each lane runs to its own next decision, and then all decide together."""

import math
from typing import NamedTuple

import numpy as np

from queuesim.engines.compiled.intrinsics import address_of
from queuesim.engines.compiled.one_server.decisions import decide
from queuesim.engines.compiled.one_server.packets import Rings, place, show_age
from queuesim.engines.compiled.tree import Tree
from queuesim.engines.compiled.views import View
from queuesim.jit import helper, lean_kernel
from queuesim.model.durations import Durations, duration
from queuesim.model.dynamics import admit
from queuesim.model.scheduling.hook import IDLE
from queuesim.model.totals import Totals, discounted, place_of
from queuesim.model.types import Floats, Ints, Keys


class Clocks(NamedTuple):
    buffers: Ints  # [queue]
    durations: Durations  # each queue's service, and then the switch-over if there is one
    log_discount: float
    aged: bool  # whether a scheduler reads ages
    keys: Keys  # [stream, lane]: each queue's services, its wasted services, and then the moves
    drawn: Ints  # [stream, lane]: how many have been taken
    free: Floats  # [lane]: when the server is next free; infinite while it waits for an arrival
    working: Ints  # [lane]: the queue whose job is in service, or -1
    began: Floats  # [lane]: when that service did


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
    """`arrivals[cursors[queue, lane]]` is the time of the next arrival there."""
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
            if clocks.free[lane] == np.inf:
                for q in range(queues):
                    clocks.free[lane] = min(clocks.free[lane], arrivals[cursors[q, lane]])
            _run(
                lane, min(clocks.free[lane], until), arrivals, cursors, clocks, view, rings, totals
            )
            deciding[count] = lane
            count += clocks.free[lane] < until
        view.sizes[0] = count
        decide(tree, view, pointer)
        for i in range(count):
            _begin(int(deciding[i]), clocks, view)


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
    for q in range(len(view.lengths)):
        length, cursor = view.lengths[q, lane], np.uint64(cursors[q, lane])
        area = length * discounted(start, stop, rate)
        working = clocks.working[lane] == q
        leaving = working & (clocks.free[lane] == stop)
        while arrivals[cursor] <= stop:
            time = arrivals[cursor]
            cursor += np.uint64(1)
            gone = leaving & (time == stop)  # a departure makes room for an arrival at its instant
            _, lost = admit(length - gone, 1, clocks.buffers[q])
            if lost:
                totals.dropped[q, lane] += math.exp(rate * time)
                continue
            if tracked:
                rings.stamps[place(rings, q, lane, length)] = time
            area += discounted(time, stop, rate)
            length += 1
        totals.arrived[q, lane] += np.int64(cursor) - cursors[q, lane]
        totals.area[q, lane] += area
        totals.busy[q, lane] += working * (stop - start)
        view.lengths[q, lane], cursors[q, lane] = length - leaving, cursor
        if tracked and leaving:
            _leave(rings, totals, q, lane, clocks.began[lane], stop)
        if clocks.aged:
            show_age(rings, view, q, lane, stop)
    view.time[lane] = stop
    clocks.working[lane] = -1 if clocks.free[lane] == stop else clocks.working[lane]


@helper
def _leave(rings: Rings, totals: Totals, q: int, lane: int, began: float, time: float) -> None:
    came = rings.stamps[place(rings, q, lane, 0)]
    rings.heads[q, lane] += 1
    totals.served[q, lane] += 1
    totals.delay[q, lane] += time - came
    totals.wait[q, lane] += began - came
    totals.waited[q, lane] += began > came
    bins = totals.histogram.shape[2]
    if bins:
        totals.histogram[q, lane, np.uint64(place_of(time - came, totals.first_bin, bins))] += 1
        totals.waits[q, lane, np.uint64(place_of(began - came, totals.first_bin, bins))] += 1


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
