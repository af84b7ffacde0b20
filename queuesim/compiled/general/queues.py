"""What happens to jobs: they join, are taken, put back and finished, move on or are lost."""

import math
from typing import Any

import numpy as np

from queuesim.compiled.general.jobs import (
    IMPATIENT,
    dequeue,
    discard,
    enqueue,
    new_job,
    push,
    remove,
)
from queuesim.compiled.general.records import FIFO, Lane, Plan, has_extras
from queuesim.jit import helper, subroutine
from queuesim.model.durations import duration
from queuesim.model.streams import uniform
from queuesim.model.types import Ints
from queuesim.policies.hook import FREE, SERVING
from queuesim.simulation.totals import discounted, is_late, place_of


@helper
def join(lane: Lane, plan: Plan, q: Any, entered: float, waited: float, size: float) -> None:
    """`size` is NaN unless the job brings one."""
    clock, queue = lane.clock, lane.queues[q]
    queue["arrived"] += 1
    if queue["waiting"] + queue["serving"] >= queue["buffer"]:
        queue["dropped"] += _weight(lane, plan)
        return
    if not plan.counting:
        j = _make(lane, plan, q, queue["admitted"], size)
        job = lane.jobs[j]
        job["entered"], job["waited_before"] = entered, waited
        if has_extras(plan) and queue["patience"]:
            key, number = queue["patience_key"], queue["admitted"]
            job["due"] = clock["time"] + draw_duration(
                plan.durations, queue["patience"], key, number
            )
            clock["impatient"] = push(lane.jobs, IMPATIENT, clock["impatient"], j)
    queue["admitted"] += 1
    settle(plan, queue, clock["time"])
    queue["waiting"] += 1
    lane.sight.backlog[q] += 1
    _show(lane, plan, q)


@helper
def take(lane: Lane, plan: Plan, s: Any, q: Any) -> Any:
    """The server takes the queue's first job, which is returned."""
    queue, now = lane.queues[q], lane.clock["time"]
    if queue["head"] == 0:
        _make(lane, plan, q, queue["made"], np.nan)
        queue["made"] += 1
    j = lane.servers[s]["job"] = queue["head"]
    job = lane.jobs[j]
    _unlist(lane, plan, queue, j)
    job["wait"], job["since"] = job["wait"] + (now - job["since"]), now
    lane.sight.work[q] += job["left"]
    queue["waiting"] -= 1
    _count_service(lane, plan, s, q, 1)
    lane.sight.activities[s] = SERVING
    return j


@helper
def put_back(lane: Lane, plan: Plan, s: Any) -> None:
    server, now = lane.servers[s], lane.clock["time"]
    job = lane.jobs[server["job"]]
    q, job["since"] = job["queue"], now
    if plan.continuous:
        job["left"] = (server["due"] - now) * plan.speeds[server["pool"], q]
    lane.sight.work[q] -= job["left"]
    enqueue(lane.queues[q], _order(plan, lane.queues[q]), lane.jobs, server["job"], False)
    lane.queues[q]["waiting"] += 1
    _count_service(lane, plan, s, q, -1)
    server["job"], lane.sight.activities[s] = 0, FREE


@helper
def finish(lane: Lane, plan: Plan, s: Any, out: Any) -> None:
    """End a server's job, and write to `out` what `send_on` needs."""
    server, now = lane.servers[s], lane.clock["time"]
    job = lane.jobs[server["job"]]
    q, delay, wait = job["queue"], now - job["joined"], job["wait"] * plan.continuous
    queue = lane.queues[q]
    settle(plan, queue, now)
    lane.sight.backlog[q] -= 1
    _count_service(lane, plan, s, q, -1)
    _tally(lane, plan, queue, q, delay, wait)
    queue["late"] += is_late(delay, queue["deadline"], now, plan.rounding)
    out["queue"], out["number"], out["entered"] = q, job["number"], job["entered"]
    out["waited"] = job["waited_before"] + wait
    discard(lane.clock, lane.jobs, server["job"])
    server["job"] = 0


@helper
def send_on(lane: Lane, plan: Plan, job: Any) -> int:
    """The job's next queue, or -1 after counting it as having left."""
    queue = lane.queues[job["queue"]]
    route = np.int64(queue["routes"])
    if route < queue["routes_end"] and plan.bounds[route] < 1:
        u = uniform(queue["route_key"], job["number"])
        while route < queue["routes_end"] and u >= plan.bounds[route]:
            route += 1
    if route < queue["routes_end"]:
        return np.int64(plan.lists[route])  # type: ignore[return-value]
    delay = lane.clock["time"] - job["entered"]
    _tally(lane, plan, lane.clock, len(lane.queues), delay, job["waited"])
    return -1


@helper
def abandon(lane: Lane, plan: Plan, j: Any) -> None:
    q = lane.jobs[j]["queue"]
    queue = lane.queues[q]
    settle(plan, queue, lane.clock["time"])
    _unlist(lane, plan, queue, j)
    discard(lane.clock, lane.jobs, j)
    queue["abandoned"] += _weight(lane, plan)
    queue["waiting"] -= 1
    lane.sight.backlog[q] -= 1
    _show(lane, plan, q)


@helper
def settle(plan: Plan, queue: Any, time: float) -> None:
    """Bring a queue's area up to date, before its backlog changes."""
    span = max(time - queue["since"], 0.0)
    if has_extras(plan) and plan.log_discount:
        span = _discounted(queue["since"], span, plan.log_discount, plan.continuous)
    queue["area"] += (queue["waiting"] + queue["serving"]) * span
    queue["since"] = max(time, queue["since"])


@helper
def add_busy(record: Any, time: float) -> None:
    """Bring a queue's or a pool's busy time up to date."""
    record["busy"] += record["serving"] * (time - record["busy_since"])
    record["busy_since"] = time


@helper
def _make(lane: Lane, plan: Plan, q: Any, number: int, size: float) -> Any:
    queue, j = lane.queues[q], new_job(lane.clock, lane.jobs)
    job = lane.jobs[j]
    if not plan.continuous:
        size = 1.0
    elif size != size:
        size = duration(plan.durations, q, queue["size_key"], number)
    job["joined"] = job["since"] = lane.clock["time"]
    job["queue"], job["number"], job["left"], job["wait"], job["due"] = q, number, size, 0, np.inf
    enqueue(queue, _order(plan, queue), lane.jobs, j, True)
    return j


@helper
def _order(plan: Plan, queue: Any) -> Any:
    return queue["discipline"] if has_extras(plan) else FIFO


@helper
def _unlist(lane: Lane, plan: Plan, queue: Any, j: Any) -> None:
    clock = lane.clock
    dequeue(queue, _order(plan, queue), lane.jobs, j)
    if has_extras(plan) and lane.jobs[j]["due"] < np.inf:
        clock["impatient"] = remove(lane.jobs, IMPATIENT, clock["impatient"], j)
        lane.jobs[j]["due"] = np.inf


@helper
def _count_service(lane: Lane, plan: Plan, s: Any, q: Any, change: int) -> None:
    queue, pool = lane.queues[q], lane.pools[lane.servers[s]["pool"]]
    add_busy(queue, lane.clock["time"])
    add_busy(pool, lane.clock["time"])
    queue["serving"] += change
    pool["serving"] += change
    for i in range(queue["rivals"], queue["rivals_end"] * has_extras(plan)):
        lane.queues[plan.lists[i]]["blocked"] += change
        _show(lane, plan, plan.lists[i])
    _show(lane, plan, q)


@helper
def _show(lane: Lane, plan: Plan, q: Any) -> None:
    """Tell a queue's pools how many of its jobs they could take."""
    queue = lane.queues[q]
    length = queue["waiting"] + queue["solo"] * queue["serving"]
    length = 0 if has_extras(plan) and queue["blocked"] else length
    change, queue["shown"] = length - queue["shown"], length
    for i in range(np.int64(queue["pools_end"] - queue["pools"]) if has_extras(plan) else 1):
        p = plan.lists[queue["pools"] + i] if has_extras(plan) else queue["pool"]
        lane.sight.lengths[p, q] = length
        lane.pools[p]["available"] += change
        set_pending(lane, p)


@helper
def set_pending(lane: Lane, p: Any) -> None:
    lane.pending[np.uint64(p >> 6)] |= 1 << (p & 63)


@helper
def _tally(lane: Lane, plan: Plan, sums: Any, row: Any, delay: float, wait: float) -> None:
    sums["served"] += 1
    sums["delay"] += delay
    sums["wait"] += wait
    sums["waited"] += wait > 0
    if lane.histogram.shape[1]:
        tally = lane.tallies[lane.clock["tallied"]]
        tally["delay"], tally["wait"], tally["row"] = delay, wait, row
        lane.clock["tallied"] += 1
        if lane.clock["tallied"] == len(lane.tallies):
            bin_tallies(lane.clock, lane.tallies, lane.histogram, lane.waits, plan.first_bin)


@subroutine
def bin_tallies(clock: Any, tallies: Any, histogram: Ints, waits: Ints, first_bin: int) -> None:
    """Many at once, so that their misses in the cache overlap."""
    bins = histogram.shape[1]
    for i in range(clock["tallied"]):
        tally = tallies[i]
        histogram[tally["row"], np.uint64(place_of(tally["delay"], first_bin, bins))] += 1
        if waits.shape[1]:
            waits[tally["row"], np.uint64(place_of(tally["wait"], first_bin, bins))] += 1
    clock["tallied"] = 0


@helper
def _weight(lane: Lane, plan: Plan) -> float:
    """The discount on a job that is lost now. In slots, it counts in the one that has ended."""
    return math.exp(plan.log_discount * (lane.clock["time"] - (not plan.continuous)))


@subroutine
def _discounted(start: float, span: float, log_discount: float, continuous: bool) -> float:
    per_slot = 1.0 if continuous else log_discount / math.expm1(log_discount)
    return discounted(start, start + span, log_discount) * per_slot


@subroutine
def draw_duration(durations: Any, which: Any, key: Any, position: int) -> Any:
    return duration(durations, which, key, position)
