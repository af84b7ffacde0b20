"""Ask the free servers what to do, and start them on it."""

from typing import Any

import numpy as np

from queuesim.compiled.general.queues import draw_duration, put_back, set_pending, take
from queuesim.compiled.general.records import Lane, Plan, has_extras
from queuesim.compiled.intrinsics import call, lowest_bit
from queuesim.compiled.tree import (
    ADDRESS,
    DEPTH,
    DWELL,
    FIRST,
    IDLES,
    KIND,
    LEAF,
    PARTS,
    Tree,
    part_by_state,
)
from queuesim.jit import helper, subroutine
from queuesim.model.streams import uniform
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.hook import FREE, IDLE, MOVING, WASTING
from queuesim.policies.policy import FIXED


@helper
def assign(lane: Lane, plan: Plan, tree: Tree, number: int, pointer: Any, draw: bool) -> None:
    """Ask each free server in turn, until one of its pool idles. `number` is the lane's."""
    clock, sight = lane.clock, lane.sight
    for n in range(len(lane.pools) * plan.preempts):
        pool = lane.pools[n]
        if pool["preemptive"] > pool["solo"] and lane.pending[n >> 6] >> (n & 63) & 1:
            for s in range(np.int64(pool["servers_end"]) - 1, np.int64(pool["servers"]) - 1, -1):
                if lane.servers[s]["job"]:
                    _pause(lane, plan, s)
                    set_free(lane, s)
    if clock["free"] == 0:
        return
    if draw and len(tree.nodes) > 1:
        first = 0
        while lane.pools[first]["free"] == 0:
            first += 1
        seen = sight.backlog, sight.connected, sight.positions[_first_free(lane, lane.pools[first])]
        clock["node"] = _draw(tree, number, clock["draws_made"], *seen)
        clock["draws_made"] += 1
    sight.question[0]["step"] = clock["rounds"]
    clock["rounds"] += 1
    for word in range(len(lane.pending)):
        later = -1  # the bits of the pools whose turn has not passed
        while lane.pending[word] & later:
            bit = lowest_bit(lane.pending[word] & later)
            p, later = np.uint32(64 * word + bit), -2 << bit
            _ask_pool(lane, plan, tree.nodes[clock["node"]], pointer, p)
            pool = lane.pools[p]
            working = pool["preemptive"] * pool["serving"]
            # Otherwise its answers stand until one of its queues or servers changes.
            again = (pool["free"] + working > 0) & (
                (pool["available"] + working > 0) | (not plan.idles)
            )
            lane.pending[word] &= ~(np.int64(plan.local | (not again)) << bit)


@helper
def _ask_pool(lane: Lane, plan: Plan, about: Ints, pointer: Any, p: Any) -> None:
    pool, asked = lane.pools[p], lane.sight.question[0]
    while (pool["free"] > 0) & ((pool["available"] > 0) | (about[IDLES] == 0)):
        s = _first_free(lane, pool)
        asked["server"], asked["pool"], asked["free"] = s, p, pool["free"]
        if plan.shows_jobs:
            _show_jobs(lane, plan, p)
        asked["node"] = lane.clock["node"]  # for the message, if the scheduler fails
        call(about[ADDRESS], pointer, asked["node"])
        asked["node"] = -1
        if pool["solo"] and lane.servers[s]["job"]:
            if asked["choice"] == lane.sight.positions[s]:
                return
            _pause(lane, plan, s)
        if not _begin(lane, plan, s, p, asked["choice"]):
            break
        if pool["solo"] and lane.servers[s]["job"]:
            return
        lane.free[pool["first_free"]] &= lane.free[pool["first_free"]] - 1
        pool["free"] -= 1
        lane.clock["free"] -= 1
    if pool["preemptive"] and pool["free"]:
        for idle in range(pool["servers"], pool["servers_end"]):
            if lane.servers[idle]["paused"]:
                start_timer(lane, idle, np.inf)


@helper
def _pause(lane: Lane, plan: Plan, s: Any) -> None:
    lane.servers[s]["paused"] = lane.servers[s]["job"]
    put_back(lane, plan, s)


@helper
def set_free(lane: Lane, s: Any) -> None:
    pool = lane.pools[lane.servers[s]["pool"]]
    place = np.int64(s) - np.int64(pool["servers"])
    word = np.uint32(pool["word"] + (place >> 6))
    newly = ~lane.free[word] >> (place & 63) & 1
    lane.free[word] |= 1 << (place & 63)
    pool["first_free"] = min(pool["first_free"], word)
    pool["free"] += newly
    lane.clock["free"] += newly
    lane.sight.activities[s] = FREE
    set_pending(lane, lane.servers[s]["pool"])


@helper
def start_timer(lane: Lane, s: Any, time: float) -> None:
    lane.servers[s]["due"], lane.servers[s]["paused"] = time, 0
    set_timer(lane.timers, s, time)


@helper
def set_timer(timers: Floats, timer: Any, time: float) -> None:
    """Timers are the leaves of a tournament, in which each place holds the earliest under it."""
    one = np.uint64(1)
    place = np.uint64(len(timers) >> 1) + np.uint64(timer)
    timers[place] = time
    while place > one:
        time = min(timers[place ^ one], time)
        place >>= one
        timers[place] = time


@helper
def earliest(timers: Floats) -> Any:
    place, leaves = np.uint64(1), np.uint64(len(timers) >> 1)
    while place < leaves:
        place += place
        place += np.uint64(timers[place] > timers[1])
    return np.uint32(place - leaves)


@helper
def _first_free(lane: Lane, pool: Any) -> Any:
    while lane.free[pool["first_free"]] == 0:
        pool["first_free"] += 1
    words = np.int64(pool["first_free"]) - np.int64(pool["word"])
    return np.uint32(pool["servers"] + 64 * words + lowest_bit(lane.free[pool["first_free"]]))


@helper
def _begin(lane: Lane, plan: Plan, s: Any, p: int, choice: int) -> bool:
    """Act on a server's choice, and tell whether it now does anything."""
    q, pool, server, sight = np.uint32(choice), lane.pools[p], lane.servers[s], lane.sight
    if choice == IDLE or plan.speeds[p, q] == 0:
        return False
    origin, sight.positions[s] = sight.positions[s], choice
    queue, time = lane.queues[q], 0.0
    if has_extras(plan) and pool["move"] and choice != origin:
        sight.activities[s] = MOVING if plan.continuous else MOVING + pool["slots"] - 1
        time = draw_duration(plan.durations, pool["move"], pool["move_key"], pool["moves_made"])
        pool["moves_made"] += 1
    elif queue["shown"] and sight.connected[q]:
        j = take(lane, plan, s, q)
        if j == server["paused"]:  # it goes on as if it had never stopped
            server["paused"] = 0
            return True
        time = lane.jobs[j]["left"] / plan.speeds[p, q]
    elif pool["preemptive"]:
        return False
    else:
        sight.activities[s] = WASTING
        if plan.continuous:
            size = draw_duration(plan.durations, q, queue["waste_key"], queue["wasted"])
            time, queue["wasted"] = size / plan.speeds[p, q], queue["wasted"] + 1
    if plan.continuous:
        start_timer(lane, s, lane.clock["time"] + time)
    return True


@helper
def _show_jobs(lane: Lane, plan: Plan, p: int) -> None:
    end = lane.clock["time"] + (not plan.continuous)  # in slots, an age counts the present one
    for i in range(lane.pools[p]["queues"], lane.pools[p]["queues_end"]):
        q = plan.lists[i]
        job, any_job = lane.jobs[lane.queues[q]["head"]], lane.queues[q]["shown"] > 0
        lane.sight.ages[p, q] = end - job["joined"] if any_job else 0.0
        lane.sight.sizes[p, q] = job["left"] if any_job else 0.0


@subroutine
def _draw(tree: Tree, lane: int, step: int, backlog: Ints, connected: Bools, position: int) -> int:
    """The node of the scheduler that decides now."""
    node = 0
    while tree.nodes[node, KIND] != LEAF:
        about = tree.nodes[node]
        if tree.left[node, lane] == 0:
            part, random = 0, uniform(tree.keys[about[DEPTH], lane], step)
            if about[KIND] == FIXED:
                for other in range(about[FIRST], about[FIRST] + about[PARTS] - 1):
                    part += random >= tree.bounds[other, lane]
            else:
                part = part_by_state(tree, node, lane, random, backlog, connected, position)
            tree.held[node, lane], tree.left[node, lane] = part, about[DWELL]
        tree.left[node, lane] -= 1
        node = about[FIRST] + tree.held[node, lane]
    return node
