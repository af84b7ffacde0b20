"""What servers do: they are asked in turn, and take, put back and finish jobs."""

import heapq
import math
from collections.abc import Iterator

from queuesim.policies.hooks import FREE, IDLE, MOVING, SERVING, WASTING
from queuesim.simulation.accounts import change_serving, change_serving_gone, virtual_time
from queuesim.simulation.entities import Job, Queue, Server
from queuesim.simulation.lines import (
    available,
    count_backlog,
    enter_line,
    is_free,
    leave_line,
    next_job,
    refresh,
    refresh_simple,
    set_due,
    watch,
)
from queuesim.simulation.sim import Sim
from queuesim.simulation.totals import is_late


def on_completion(sim: Sim, server: Server) -> None:
    server.due = math.inf
    if not server.running:  # a wasted service or a move has ended
        server.activity = FREE
        return
    finish(sim, server)
    while server.due <= sim.last:
        finish(sim, server)


def end_slot(sim: Sim, slot: int) -> None:
    """Every service and wasted service lasts one slot, and a service may fail."""
    succeeding, failures = [], False
    for server in sim.servers:
        if server.activity != SERVING:
            server.activity = server.activity - 1 if server.activity > MOVING else FREE
        elif _succeeds(sim, server, slot):
            succeeding.append(server)
        else:
            failures = True
    if failures:  # whichever servers succeed, the oldest jobs leave
        for server in sim.servers:
            if server.running:
                put_back(sim, server)
        for server in succeeding:
            take(sim, server, sim.queues[server.position])
    for server in succeeding:
        finish(sim, server)


def _succeeds(sim: Sim, server: Server, slot: int) -> bool:
    chance = sim.system.pool_rates.item(server.pool, server.position)
    return bool(chance >= 1 or sim.draws.coin(server.number, server.position, slot) < chance)


def free_servers(sim: Sim, draw: bool) -> Iterator[Server]:
    """Those to ask, one job at a time: first the one that runs fewest, and then by number."""
    free = []
    for server in sim.servers:
        if server.running and server.on_duty and sim.pools[server.pool].preemptive:
            put_back(sim, server)
        if is_free(sim, server):
            free.append((server.running, server.number))
    if not free:
        return
    heapq.heapify(free)
    if draw:
        position = sim.servers[free[0][1]].position
        sim.asker = sim.scheduler.draw(
            sim.draws_made, sim.backlog, sim.connected, position, sim.now
        )
        sim.draws_made += 1
    sim.rounds += 1
    while free:
        running, number = heapq.heappop(free)
        if _is_asked(sim, server := sim.servers[number]):
            yield server
            if server.running > running and is_free(sim, server):
                heapq.heappush(free, (server.running, number))


def _is_asked(sim: Sim, server: Server) -> bool:
    """One that idles silences the rest of its pool, but for those that have jobs of their own."""
    pool = sim.pools[server.pool]
    if server.waiting:
        return True
    if pool.silenced == sim.rounds:
        return False
    return not sim.own_lines or any(q.line.length and pool.speeds[q.number] for q in sim.queues)


def begin(sim: Sim, server: Server, q: int) -> None:
    """Act on a server's choice of a queue."""
    pool, move = sim.pools[server.pool], sim.system.moves[server.pool]
    if q == IDLE or not pool.speeds[q]:
        pool.silenced = sim.rounds
        return
    queue, origin, server.position = sim.queues[q], server.position, q
    if move and q != origin:
        server.activity = MOVING if sim.continuous else MOVING + int(move.mean) - 1
        if sim.continuous:
            set_due(sim, server, sim.now + sim.draws.moves[pool.number][pool.moves])
            pool.moves += 1
    elif available(sim, server, queue) and sim.connected[q]:
        take(sim, server, queue)
    elif pool.preemptive or pool.shares_time:
        pool.silenced = sim.rounds
    else:
        server.activity = WASTING
        if sim.continuous:
            set_due(sim, server, sim.now + sim.draws.wasted[q][queue.wastes] / pool.speeds[q])
            queue.wastes += 1


def take(sim: Sim, server: Server, queue: Queue) -> None:
    job, pool = next_job(server, queue), sim.pools[server.pool]
    leave_line(sim, job)
    # A job that is put back and taken again at once goes on as if it had never stopped.
    if not (pool.preemptive and job.server == server.number and job.since == sim.now):
        start = virtual_time(server, sim.now) if sim.fleet else sim.now
        job.end = start + job.left / pool.speeds[queue.number]
    job.started = sim.now if job.server is None else job.started
    job.server, job.wait, job.since = server.number, job.wait + (sim.now - job.since), sim.now
    queue.work += job.left
    server.jobs.push(job, job.end)
    server.work += job.left
    _count_running(sim, server, job, 1)
    watch(sim, job)


def release(sim: Sim, server: Server) -> Job:
    """Stop the first job that a server runs, short of its end."""
    job = server.jobs.pop()
    if sim.continuous:
        speed = sim.pools[server.pool].speeds[job.queue]
        job.left = max(job.end - virtual_time(server, sim.now), 0.0) * speed
    job.since = sim.now
    sim.queues[job.queue].work -= job.left
    server.work -= job.left
    _count_running(sim, server, job, -1)
    return job


def put_back(sim: Sim, server: Server) -> None:
    enter_line(sim, release(sim, server))


def finish(sim: Sim, server: Server) -> None:
    job = server.jobs.pop()
    queue = sim.queues[job.queue]
    server.served += 1
    _count_running(sim, server, job, -1)
    count_backlog(sim, job, -1)
    watch(sim, job, present=False)
    if job.gone:
        return
    job.wait *= sim.continuous  # slots have no waits, only delays
    delay = sim.now - job.joined
    queue.served += 1
    queue.delay += delay
    queue.wait += job.wait
    queue.waited += job.wait > 0
    queue.late += is_late(delay, queue.deadline, sim.now, sim.system.rounding)
    sim.ended(job, "served")
    if sim.end_to_end:
        sim.finished.append(job)


def _count_running(sim: Sim, server: Server, job: Job, change: int) -> None:
    queue = sim.queues[job.queue]
    job.running = change > 0
    change_serving(sim, queue, change)
    if job.gone:
        change_serving_gone(sim, queue, change)
    server.running += change
    if sim.fleet:
        server.speed += change * sim.pools[server.pool].speeds[job.queue]
        refresh(sim, server)
    else:
        refresh_simple(sim, server, job, change)
