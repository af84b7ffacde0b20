"""The fast path for a single server in slots. It gains no features: see `System.single_server`.

Every replication, `r`, takes each slot together, in loops across them that vectorise. Delays are
worked out afterwards, one replication at a time: each slot's arrivals in the block are replaced by
2 × those admitted + 1 if a job left.
"""

from typing import Any, NamedTuple

import numpy as np

from queuesim.compiled.intrinsics import address_of, call, column, stretch, writeable_column
from queuesim.compiled.rings import Rings, place, ring_of
from queuesim.compiled.tree import RULE, VARIES, part_drawn
from queuesim.jit import helper, kernel, lean_kernel
from queuesim.model.arrivals.traffic import Block
from queuesim.model.dynamics import admit, steer
from queuesim.model.streams import uniform
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.hooks import SchedulerState
from queuesim.policies.policy import FIXED
from queuesim.simulation.totals import bin_of

# The fields of the state that it can give. For any other, a system takes the general kernel.
FIELDS = frozenset(SchedulerState._fields) - {"sizes", "work", "positions", "activities"}


class View(NamedTuple):
    """What the schedulers are shown, in every replication."""

    lengths: Ints  # [queue, replication]
    connected: Bools
    ages: Floats
    position: Ints  # [replication]
    time: Ints
    keys: Keys
    choice: Ints
    members: Keys  # [node, i]: the replications whose decision is now with that node
    sizes: Ints  # [node]: how many those are
    rates: Floats  # [queue]
    nodes: Any
    numbers: Floats
    memory: Floats  # [row, replication]
    asking: Ints  # the node and the replication, for the message if the scheduler fails


class Mixtures(NamedTuple):
    shapes: Ints
    bounds: Floats  # [node, replication]: in a fixed mixture, the weight up to this part's end
    keys: Keys
    held: Ints  # the part that a mixture has drawn
    left: Ints  # and for how many more decisions
    drawn: Ints  # [replication], scratch
    random: Floats  # likewise
    weights: Floats  # [part], scratch


class Sums(NamedTuple):
    """The part of `Totals` that changes here."""

    lengths: Ints
    area: Floats
    dropped: Floats
    served: Floats
    busy: Floats
    delay: Floats
    histogram: Ints
    first_bin: int


class Servers(NamedTuple):
    buffers: Ints  # [queue]
    switchover: int
    discount: float
    aged: bool  # whether a scheduler reads ages
    moving: Ints  # [replication]: slots of a move left
    working: Ints  # [replication]: the queue that is being served, or -1
    departures: Floats  # scratch, longer than a block


@kernel
def count(arrivals: Any, arrived: Floats) -> Ints:
    """Add a block's arrivals to the totals, and give each queue's most in a replication."""
    queues, slots, replications = arrivals.shape
    most, sums = np.zeros(queues, np.int64), np.zeros((queues, replications), np.int64)
    for q in range(queues):
        for k in range(slots):
            for r in range(replications):
                sums[q, r] += arrivals[q, k, r]
        for r in range(replications):
            arrived[q, r] += sums[q, r]
            most[q] = max(most[q], sums[q, r])
    return most


@lean_kernel
def play(
    start: int,
    block: Block,
    servers: Servers,
    mixtures: Mixtures,
    view: View,
    rings: Rings,
    totals: Sums,
) -> None:
    pointer = address_of(view)
    queues, slots, replications = block.arrivals.shape
    weight, tracked = servers.discount**start, 0
    for r in range(replications):
        view.members[0, r] = r
    view.sizes[0] = replications
    for k in range(slots):
        _observe(start + k, k, block, servers, view, rings)
        _decide(mixtures, view, pointer)
        _steer(servers, view)
        for q in range(queues):
            _fail(q, k, block, servers, totals)
            _serve_and_admit(q, weight, block.arrivals[q, k], servers, totals)
        weight = weight * servers.discount if weight > 1e-300 else 0.0  # subnormals are slow
        if len(rings.sizes) and (servers.aged or k == slots - 1):
            for q in range(queues):
                for r in range(replications):
                    _track(q, r, start, tracked, k + 1, block, servers, rings, totals)
            tracked = k + 1


@helper
def _observe(slot: int, k: int, block: Block, servers: Servers, view: View, rings: Rings) -> None:
    queues, replications = view.lengths.shape
    for r in range(replications):
        view.time[r] = slot
    for q in range(len(block.connected)):
        for r in range(replications):
            view.connected[q, r] = block.connected[q, k, r]
    if servers.aged:
        for q in range(queues):
            for r in range(replications):
                age = slot + 1 - rings.stamps[place(rings, q, r, 0)]
                view.ages[q, r] = age if view.lengths[q, r] else 0.0
    if servers.switchover > 1:
        free = 0
        for r in range(replications):
            view.members[0, free] = r
            free += servers.moving[r] == 0
        view.sizes[0] = free


@helper
def _steer(servers: Servers, view: View) -> None:
    choice, position, moving, working = view.choice, view.position, servers.moving, servers.working
    if servers.switchover:
        for r in range(len(choice)):
            position[r], moving[r], working[r] = steer(
                choice[r], position[r], moving[r], servers.switchover
            )
    else:  # the same, with constants that the compiler can fold away
        for r in range(len(choice)):
            position[r], _, working[r] = steer(choice[r], position[r], 0, 0)


@helper
def _fail(q: int, k: int, block: Block, servers: Servers, totals: Sums) -> None:
    """Stop the servers whose queue is cut off, or whose attempt fails."""
    working = servers.working
    if len(block.connected):
        for r in range(len(working)):
            cut_off = (working[r] == q) & ~block.connected[q, k, r]
            working[r] = -1 if cut_off else working[r]
    if len(block.succeeds):
        for r in range(len(working)):
            fails = (working[r] == q) & ~block.succeeds[q, k, r]
            totals.busy[q, r] += fails & (totals.lengths[q, r] > 0)
            working[r] = -1 if fails else working[r]


@helper
def _serve_and_admit(q: int, weight: float, slot: Any, servers: Servers, totals: Sums) -> None:
    lengths, area, dropped = totals.lengths[q], totals.area[q], totals.dropped[q]
    working, buffer = servers.working, servers.buffers[q]
    for r in range(len(working)):
        length, arrivals = lengths[r], slot[r]
        leaves = (working[r] == q) & (length > 0)
        lengths[r], lost = admit(length - leaves, arrivals, buffer)
        slot[r] = 2 * (arrivals - lost) + leaves
        area[r] += weight * length
        dropped[r] += weight * lost


@helper
def _track(
    q: int,
    r: int,
    start: int,
    first: int,
    last: int,
    block: Block,
    servers: Servers,
    rings: Rings,
    totals: Sums,
) -> None:
    """Stamp the arrivals of some slots of the block, and then time their departures."""
    ring, mask = ring_of(rings, q, r)
    head, tail, one = np.uint64(rings.heads[q, r]), np.uint64(rings.tails[q, r]), np.uint64(1)
    departures, left, end = servers.departures, np.uint64(0), float(start + first)
    for code in block.arrivals[q, first:last, r]:
        # Written whether or not anything happened, so that there is no branch to miss.
        end += 1
        ring[tail & mask] = departures[left] = end
        admitted = np.uint64(code) >> one
        if admitted > one:
            for i in range(admitted):
                ring[(tail + i) & mask] = end
        tail += admitted
        left += np.uint64(code) & one
    histogram, delays = totals.histogram[q, r], 0.0
    for i in range(left):
        delay = departures[i] - ring[(head + i) & mask]
        delays += delay
        if len(histogram):
            histogram[np.uint64(min(bin_of(delay) - totals.first_bin, len(histogram) - 1))] += 1
    rings.heads[q, r], rings.tails[q, r] = head + left, tail
    totals.delay[q, r] += delays
    totals.served[q, r] += left
    totals.busy[q, r] += left


@helper
def state_of(view: View, node: Any, r: int) -> SchedulerState:
    queues = len(view.lengths)
    lengths, rates = column(view.lengths, 0, queues, r), stretch(view.rates, 0, queues)
    return SchedulerState(
        lengths,
        column(view.connected, 0, queues, r),
        view.position[r],
        view.time[r],
        uniform(view.keys[r], view.time[r]),
        stretch(view.numbers, node.params + r * node.stride, node.params_count),
        writeable_column(view.memory, node.memory, node.memory_count, r),
        column(view.ages, 0, queues, r),
        lengths,  # the backlog
        None,
        rates,
        0,  # the server
        0,  # and its pool
        range(queues),
        1,
        None,
        None,
        None,
    )


@helper
def _decide(mixtures: Mixtures, view: View, pointer: Any) -> None:
    """Set `view.choice` for the replications that are members of node 0."""
    for node in range(len(mixtures.held)):
        if view.nodes[node].kind != RULE:
            _draw(mixtures, view, node)
        elif view.sizes[node]:
            call(view.nodes[node].address, pointer, node)


@helper
def _draw(mixtures: Mixtures, view: View, node: int) -> None:
    about, drawn, random = view.nodes[node], mixtures.drawn, mixtures.random
    first, parts, dwell, count = about.first, about.parts, about.dwell, view.sizes[node]
    keys, members = mixtures.keys[node], view.members[node]
    # Across all replications, members or not, because such loops vectorise.
    for r in range(len(drawn)):
        random[r] = uniform(keys[r], view.time[r])
        drawn[r] = 0
    if about.kind == FIXED:
        for part in range(first, first + parts - 1):
            bounds = mixtures.bounds[part]
            for r in range(len(drawn)):
                drawn[r] += random[r] >= bounds[r]
    else:
        shape = stretch(mixtures.shapes, about.shape, about.axes)
        for i in range(count):
            own: Any = np.int64(members[i])
            seen = view.lengths[:, own], view.connected[:, own], view.position[own]
            numbers = stretch(view.numbers, about.params + own * about.stride, about.params_count)
            drawn[own] = part_drawn(
                about.kind, shape, numbers, random[own], *seen, mixtures.weights
            )
    if dwell > 1:
        for i in range(count):
            member = members[i]
            fresh = mixtures.left[node, member] == 0
            drawn[member] = drawn[member] if fresh else mixtures.held[node, member]
            mixtures.held[node, member] = drawn[member]
            mixtures.left[node, member] += dwell * fresh - 1
    for part in range(parts):
        always = view.nodes[first + part].always
        if always != VARIES:  # no need to ask it
            for r in range(len(drawn)):
                view.choice[r] = always if drawn[r] == part else view.choice[r]
            continue
        size, chosen = np.uint64(0), view.members[first + part]
        for i in range(count):
            chosen[size] = members[i]  # overwritten unless it drew this part: no branch to miss
            size += np.uint64(drawn[members[i]] == part)
        view.sizes[first + part] = size
