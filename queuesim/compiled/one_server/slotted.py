"""Slotted time: every lane takes each slot together, in loops across lanes that vectorise.

Delays are worked out afterwards, a lane at a time: each slot's arrivals in the block are replaced
by 2 × those admitted + 1 if a packet left.
"""

from typing import Any, NamedTuple

import numpy as np

from queuesim.compiled.intrinsics import address_of
from queuesim.compiled.one_server.decisions import decide
from queuesim.compiled.one_server.packets import Rings, ring_of, show_age
from queuesim.compiled.tree import Tree
from queuesim.compiled.views import View
from queuesim.jit import helper, kernel, lean_kernel
from queuesim.model.arrivals.traffic import Block
from queuesim.model.dynamics import admit, steer
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import Totals, bin_of


class Servers(NamedTuple):
    buffers: Ints  # [queue]
    switchover: int
    discount: float
    aged: bool  # whether a scheduler reads ages
    moving: Ints  # [lane]: slots of a move left
    working: Ints  # [lane]: the queue that is being served, or -1
    departures: Floats  # scratch, longer than a block


@kernel
def count(arrivals: Any, arrived: Floats) -> Ints:
    """Add a block's arrivals to the totals, and give the most that a lane of each queue gets."""
    queues, slots, lanes = arrivals.shape
    most, sums = np.zeros(queues, np.int64), np.zeros((queues, lanes), np.int64)
    for q in range(queues):
        for k in range(slots):
            for lane in range(lanes):
                sums[q, lane] += arrivals[q, k, lane]
        for lane in range(lanes):
            arrived[q, lane] += sums[q, lane]
            most[q] = max(most[q], sums[q, lane])
    return most


@lean_kernel
def play(
    start: int, block: Block, servers: Servers, tree: Tree, view: View, rings: Rings, totals: Totals
) -> None:
    pointer = address_of(view)
    queues, slots, lanes = block.arrivals.shape
    weight, tracked = servers.discount**start, 0
    for lane in range(lanes):
        view.members[0, lane] = lane
    view.sizes[0] = lanes
    for k in range(slots):
        _observe(start + k, k, block, servers, view, rings)
        decide(tree, view, pointer)
        _steer(servers, view)
        for q in range(queues):
            _fail(q, k, block, servers, totals)
            _serve_and_admit(q, weight, block.arrivals[q, k], servers, totals)
        weight = weight * servers.discount if weight > 1e-300 else 0.0  # subnormals are slow
        if len(rings.sizes) and (servers.aged or k == slots - 1):
            for q in range(queues):
                for lane in range(lanes):
                    _track(q, lane, start, tracked, k + 1, block, servers, rings, totals)
            tracked = k + 1


@helper
def _observe(slot: int, k: int, block: Block, servers: Servers, view: View, rings: Rings) -> None:
    queues, lanes = view.lengths.shape
    for lane in range(lanes):
        view.time[lane] = slot
    for q in range(len(block.connected)):
        for lane in range(lanes):
            view.connected[q, lane] = block.connected[q, k, lane]
    if servers.aged:
        for q in range(queues):
            for lane in range(lanes):
                show_age(rings, view, q, lane, 0, slot + 1.0)
    if servers.switchover > 1:
        free = 0
        for lane in range(lanes):
            view.members[0, free] = lane
            free += servers.moving[lane] == 0
        view.sizes[0] = free


@helper
def _steer(servers: Servers, view: View) -> None:
    choice, position, moving, working = view.choice, view.position, servers.moving, servers.working
    if servers.switchover:
        for lane in range(len(choice)):
            position[lane], moving[lane], working[lane] = steer(
                choice[lane], position[lane], moving[lane], servers.switchover
            )
    else:  # the same, with constants that the compiler can fold away
        for lane in range(len(choice)):
            position[lane], _, working[lane] = steer(choice[lane], position[lane], 0, 0)


@helper
def _fail(q: int, k: int, block: Block, servers: Servers, totals: Totals) -> None:
    """Stop the servers whose queue is cut off, or whose attempt fails."""
    working = servers.working
    if len(block.connected):
        for lane in range(len(working)):
            cut_off = (working[lane] == q) & ~block.connected[q, k, lane]
            working[lane] = -1 if cut_off else working[lane]
    if len(block.succeeds):
        for lane in range(len(working)):
            fails = (working[lane] == q) & ~block.succeeds[q, k, lane]
            totals.busy[q, lane] += fails & (totals.lengths[q, lane] > 0)
            working[lane] = -1 if fails else working[lane]


@helper
def _serve_and_admit(q: int, weight: float, slot: Any, servers: Servers, totals: Totals) -> None:
    lengths, area, dropped = totals.lengths[q], totals.area[q], totals.dropped[q]
    working, buffer = servers.working, servers.buffers[q]
    for lane in range(len(working)):
        length, arrivals = lengths[lane], slot[lane]
        leaves = (working[lane] == q) & (length > 0)
        lengths[lane], lost = admit(length - leaves, arrivals, buffer)
        slot[lane] = 2 * (arrivals - lost) + leaves
        area[lane] += weight * length
        dropped[lane] += weight * lost


@helper
def _track(
    q: int,
    lane: int,
    start: int,
    first: int,
    last: int,
    block: Block,
    servers: Servers,
    rings: Rings,
    totals: Totals,
) -> None:
    """Stamp the arrivals of some slots of the block, and then time their departures."""
    ring, mask = ring_of(rings, q, lane)
    head, tail, one = np.uint64(rings.heads[q, lane]), np.uint64(rings.tails[q, lane]), np.uint64(1)
    departures, left, end = servers.departures, np.uint64(0), float(start + first)
    for code in block.arrivals[q, first:last, lane]:
        # Written whether or not anything happened, so that there is no branch to miss.
        end += 1
        ring[tail & mask] = departures[left] = end
        admitted = np.uint64(code) >> one
        if admitted > one:
            for i in range(admitted):
                ring[(tail + i) & mask] = end
        tail += admitted
        left += np.uint64(code) & one
    histogram, delays = totals.histogram[q, lane], 0.0
    for i in range(left):
        delay = departures[i] - ring[(head + i) & mask]
        delays += delay
        if len(histogram):
            histogram[np.uint64(min(bin_of(delay) - totals.first_bin, len(histogram) - 1))] += 1
    rings.heads[q, lane], rings.tails[q, lane] = head + left, tail
    totals.delay[q, lane] += delays
    totals.served[q, lane] += left
    totals.busy[q, lane] += left
