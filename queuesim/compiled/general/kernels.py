"""The order of events on each clock."""

from typing import Any

import numpy as np

from queuesim.compiled.general.queues import (
    abandon,
    add_busy,
    bin_tallies,
    finish,
    join,
    put_back,
    send_on,
    settle,
    take,
)
from queuesim.compiled.general.records import Lane, Plan, has_extras
from queuesim.compiled.general.servers import assign, earliest, set_free, set_timer
from queuesim.compiled.intrinsics import address_of
from queuesim.compiled.tree import Tree
from queuesim.compiled.views import Sight
from queuesim.jit import helper, lean_kernel
from queuesim.model.arrivals.traffic import Block
from queuesim.model.streams import uniform, word
from queuesim.model.types import Floats, Ints
from queuesim.policies.hook import FREE, MOVING, SERVING


@lean_kernel
def play_instants(
    until: float,
    through: float,
    events: int,
    arrivals: tuple[Floats, Floats, Ints],
    lanes: Lane,
    plan: Plan,
    tree: Tree,
) -> bool:
    """Run for at most this many events, and tell whether every lane has reached `until`.

    `arrivals` holds times, sizes beside them, and the next place in both as [source, lane].
    """
    times, _, cursors = arrivals
    for number in range(len(lanes.clock)):
        lane = Lane(lanes.clock[number], *_arrays(lanes, number))
        clock, pointer, servers = lane.clock, address_of(lane.sight), len(lane.servers)
        patience = servers + len(plan.sources)
        for source in range(len(plan.sources)):
            set_timer(lane.timers, servers + source, times[cursors[source, number]])
        while True:
            if clock["decided"]:
                if lane.timers[1] > through:
                    break
                if events == 0:
                    return False
                events -= 1
                _happen(lane, plan, arrivals, number)
            if clock["time"] * (1 + 8 * plan.rounding) >= through:
                break
            lane.sight.time[0], draw = clock["time"], True
            while not clock["decided"]:
                assign(lane, plan, tree, number, pointer, draw)
                clock["decided"], draw = 1, False
                while (
                    has_extras(plan)
                    and clock["impatient"]
                    and lane.jobs[clock["impatient"]]["due"] <= clock["last"]
                ):
                    abandon(lane, plan, clock["impatient"])
                    clock["decided"] = 0
            due = lane.jobs[clock["impatient"]]["due"] if clock["impatient"] else np.inf
            if has_extras(plan) and due != lane.timers[(len(lane.timers) >> 1) + patience]:
                set_timer(lane.timers, patience, due)
        _settle_all(lane, plan, until)
    return True


@helper
def _happen(lane: Lane, plan: Plan, arrivals: tuple[Floats, Floats, Ints], number: int) -> None:
    """The next instant: services end, those jobs move on, and jobs arrive."""
    (times, sizes, cursors), clock, ending = arrivals, lane.clock, lane.ending
    now, count, servers = lane.timers[1], 0, len(lane.servers)
    last = now * (1 + plan.rounding)
    while lane.timers[1] <= last:
        timer, place, later = earliest(lane.timers), count, np.inf
        while place and ending[place - 1] > timer:
            ending[place], place = ending[place - 1], place - 1
        ending[place], count = timer, count + 1
        if servers <= timer < servers + len(plan.sources):
            cursor = cursors[timer - servers, number]
            while times[cursor] <= last:
                now, cursor = max(now, times[cursor]), cursor + 1
            later = times[cursor]
        set_timer(lane.timers, timer, later)
    clock["time"], clock["last"], clock["decided"] = now, last, 0
    place = finished = 0
    while place < count and ending[place] < servers:
        if lane.servers[ending[place]]["job"]:
            finish(lane, plan, ending[place], lane.finished[finished])
            finished += 1
        set_free(lane, ending[place])
        place += 1
    _send_all_on(lane, plan, finished)
    while place < count and ending[place] < servers + len(plan.sources):
        source, place = ending[place] - servers, place + 1
        while times[cursors[source, number]] <= last:
            size = sizes[cursors[source, number]] if len(sizes) else np.nan
            join(lane, plan, np.uint32(plan.sources[source]), now, 0.0, size)
            cursors[source, number] += 1
            clock["arrived"] += 1


@lean_kernel
def play_slots(start: int, block: Block, lanes: Lane, plan: Plan, tree: Tree) -> None:
    queues, slots, _ = block.arrivals.shape
    for number in range(len(lanes.clock)):
        lane = Lane(lanes.clock[number], *_arrays(lanes, number))
        clock, pointer = lane.clock, address_of(lane.sight)
        for k in range(slots):
            for q in range(len(block.connected)):
                lane.sight.connected[q] = block.connected[q, k, number]
            lane.sight.time[0] = clock["rounds"] = clock["draws_made"] = start + k
            assign(lane, plan, tree, number, pointer, True)
            clock["time"] = start + k + 1
            _send_all_on(lane, plan, _end_slot(lane, plan, start + k))
            for q in range(queues):
                clock["arrived"] += block.arrivals[q, k, number]
                for _ in range(block.arrivals[q, k, number]):
                    join(lane, plan, np.uint32(q), clock["time"], 0.0, np.nan)
        _settle_all(lane, plan, start + slots)


@helper
def _end_slot(lane: Lane, plan: Plan, slot: int) -> int:
    """Free the servers, and give the number of jobs that they finished."""
    sight, count, failures = lane.sight, 0, False
    for s in range(len(lane.servers)):
        if sight.activities[s] == SERVING:
            q = sight.positions[s]
            chance = sight.rates[lane.servers[s]["pool"], q]
            key = word(lane.clock["success_key"], s * len(lane.queues) + q)
            if chance >= 1 or uniform(key, slot) < chance:
                lane.ending[count], count = s, count + 1
            else:
                failures = True
    for s in range(len(lane.servers) - 1, -1, -1):
        if sight.activities[s] > MOVING:
            sight.activities[s] -= 1
        elif sight.activities[s] != FREE:
            if failures and lane.servers[s]["job"]:  # whichever succeed, the oldest jobs leave
                put_back(lane, plan, s)
            set_free(lane, s)
    for i in range(count):
        s = lane.ending[i]
        if failures:
            take(lane, plan, s, np.uint32(sight.positions[s]))
            sight.activities[s] = FREE
        finish(lane, plan, s, lane.finished[i])
    return count


@lean_kernel
def load(initial: Ints, lanes: Lane, plan: Plan) -> None:
    """Put in the jobs that are there at the start."""
    for number in range(len(lanes.clock)):
        lane = Lane(lanes.clock[number], *_arrays(lanes, number))
        for q in range(len(initial)):
            for _ in range(initial[q]):
                join(lane, plan, np.uint32(q), 0.0, 0.0, np.nan)
            lane.queues[q]["arrived"] = 0


@helper
def _send_all_on(lane: Lane, plan: Plan, count: int) -> None:
    for i in range(count * plan.routed):
        job = lane.finished[i]
        q = send_on(lane, plan, job)
        if q >= 0:
            join(lane, plan, np.uint32(q), job["entered"], job["waited"], np.nan)


@helper
def _settle_all(lane: Lane, plan: Plan, time: float) -> None:
    bin_tallies(lane.clock, lane.tallies, lane.histogram, lane.waits, plan.first_bin)
    for queue in lane.queues:
        settle(plan, queue, time)
        add_busy(queue, time)
    for pool in lane.pools:
        add_busy(pool, time)


@helper
def _arrays(lanes: Lane, i: int) -> Any:
    """One lane but for its clock, since a function cannot return a tuple that holds a record."""
    return (
        lanes.queues[i],
        lanes.pools[i],
        lanes.servers[i],
        lanes.jobs[i],
        lanes.free[i],
        lanes.pending[i],
        lanes.timers[i],
        lanes.ending,
        lanes.finished,
        lanes.tallies,
        lanes.histogram[:, i],
        lanes.waits[:, i],
        sight_of(lanes.sight, i),
    )


@helper
def sight_of(every: Sight, i: int) -> Sight:
    return Sight(
        every.question[i],
        every.time[i],
        every.lengths[i],
        every.ages,
        every.sizes,
        every.rates,
        every.spans,
        every.backlog[i],
        every.connected,
        every.work[i],
        every.positions[i],
        every.activities[i],
        every.params[i if len(every.params) > 1 else 0],
        every.memory[i],
        every.rows,
    )
