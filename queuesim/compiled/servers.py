"""What servers do: they are asked in turn, and take, put back and finish jobs."""

from typing import Any

import numpy as np

from queuesim.compiled.draws import ask, draw, draw_rule
from queuesim.compiled.heaps import BY_RANK, append, discard, push, remove
from queuesim.compiled.intrinsics import lowest_bit
from queuesim.compiled.jobs import record_next, tally
from queuesim.compiled.lines import (
    count_backlog,
    enter_line,
    leave_line,
    mark_clean,
    next_line,
    refresh,
    refresh_simple,
    set_due,
    set_turn,
    show,
    watch,
)
from queuesim.compiled.records import FINISHED, NOBODY, RUNNING
from queuesim.compiled.tree import RULE
from queuesim.jit import helper, subroutine
from queuesim.model.streams import repeated, uniform, word
from queuesim.policies.hooks import FREE, IDLE, MOVING, SERVING, WASTING
from queuesim.simulation.accounts import change_serving, change_serving_gone, virtual_time
from queuesim.simulation.totals import is_late

_NO_ONE = NOBODY >> 32  # as the number of jobs that the next server to ask runs


@helper
def on_completion(sim: Any, server: Any) -> None:
    server.due = np.inf
    if not server.running:  # a wasted service or a move has ended
        _set_activity(sim, server, FREE)
        return
    while True:
        finish(sim, server)
        if server.due > sim.last:
            return


@helper
def end_slot(sim: Any, slot: int) -> None:
    """Every service and wasted service lasts one slot, and a service may fail."""
    succeeding, successes, failures = sim.passed, 0, False
    for server in sim.servers:
        if server.activity == SERVING and _succeeds(sim, server, slot):
            succeeding[successes], successes = server.number, successes + 1
        elif server.activity == SERVING:
            failures = True
        elif server.activity != FREE:
            _set_activity(sim, server, server.activity - 1 if server.activity > MOVING else FREE)
    if failures:  # whichever servers succeed, the oldest jobs leave
        for number in range(len(sim.servers) - 1, -1, -1):
            if sim.servers[number].running:
                put_back(sim, sim.servers[number])
    for number in succeeding[:successes]:
        if failures:
            take(sim, sim.servers[number], sim.queues[sim.servers[number].position])
        finish(sim, sim.servers[number])


@helper
def _succeeds(sim: Any, server: Any, slot: int) -> Any:
    queues = len(sim.queues)
    chance = sim.rates[server.pool * queues + server.position]
    key = word(sim.success_key, server.number * queues + server.position)
    return chance >= 1 or uniform(key, slot) < chance


@helper
def start_free_servers(sim: Any, draws: bool) -> None:
    """Ask them one job at a time: first the one that runs fewest, and then by number."""
    if sim.puts_back:
        _put_all_back(sim)
    if sim.free == 0:
        return
    if draws and sim.nodes[0].kind != RULE:
        first = NOBODY
        for pool in sim.pools:
            first = min(first, sim.turns[pool.free_turns + 1])
        sim.scheduler = draw_rule(sim, 0, sim.draws_made, sim.servers[np.uint32(first)].position)
        sim.draws_made += 1
    sim.rounds += 1
    running = 0
    while running < _NO_ONE:
        following = _NO_ONE
        for at in range(len(sim.dirty)):
            later = -1  # the bits of the pools whose turn has not passed
            while sim.dirty[at] & later:
                bit = lowest_bit(sim.dirty[at] & later)
                pool, later = sim.pools[np.uint32(64 * at + bit)], -2 << bit
                following = min(following, _ask_pool(sim, pool, running))
        running = following
    while sim.passed_count:
        sim.passed_count -= 1
        server = sim.servers[sim.passed[sim.passed_count]]
        server.passed = False
        _set_activity(sim, server, server.activity)


@subroutine
def _put_all_back(sim: Any) -> None:
    for pool in sim.pools:
        dirty = sim.dirty[pool.number >> 6] >> (pool.number & 63) & 1
        if dirty and pool.preemptive and not pool.in_place:
            # The newest jobs go back first, so that each finds its place at the head.
            for number in range(np.int64(pool.servers_end) - 1, np.int64(pool.servers) - 1, -1):
                if sim.servers[number].running and sim.servers[number].on_duty:
                    put_back(sim, sim.servers[number])


@helper
def _ask_pool(sim: Any, pool: Any, running: int) -> int:
    """Ask its servers that run this many jobs, and tell how many its next one runs."""
    while True:
        turn = _next_turn(sim, pool)
        if turn >> 32 > running:
            break
        server = sim.servers[np.uint32(turn)]
        if pool.no_choice & sim.nodes[sim.scheduler].greedy:  # its answer is known
            q = np.int64(pool.first_queue)
        else:
            step = repeated(sim.rounds - 1, server.running * pool.shares_time)
            q = np.int64(ask(sim, sim.scheduler, server.number, step, len(sim.queues)))
        if pool.in_place and server.running:
            if q == server.position:
                break
            put_back(sim, server)
        begin(sim, server, q)
        if pool.in_place:
            break
    if running < turn >> 32 < _NO_ONE:
        return int(turn >> 32)
    working = pool.preemptive * pool.used
    may_change = (pool.free + working > 0) & ((pool.available + working > 0) | (not sim.idles))
    if sim.answers_stand or not may_change:
        mark_clean(sim, pool)
    return _NO_ONE


@helper
def _next_turn(sim: Any, pool: Any) -> Any:
    """One that idles silences the rest of its pool, but for those that have jobs of their own."""
    worth_asking = (pool.available > 0) | (not sim.nodes[sim.scheduler].idles)
    anyone = worth_asking & (pool.silenced != sim.rounds)
    return sim.turns[np.uint32((pool.free_turns if anyone else pool.own_turns) + 1)]


@helper
def begin(sim: Any, server: Any, q: Any) -> None:
    """Act on a server's choice of a queue."""
    pool = sim.pools[server.pool]
    if q == IDLE or not _speed(sim, server, q):
        _idle(sim, pool, server)
        return
    queue, origin, server.position = sim.queues[np.uint32(q)], server.position, q
    if pool.move and q != origin:
        _set_activity(sim, server, MOVING if sim.continuous else MOVING + pool.move_slots - 1)
        if sim.continuous:
            set_due(sim, server, sim.now + draw(sim, pool.move, pool.move_key, pool.moves))
            pool.moves += 1
    elif next_line(sim, server, queue).length and not queue.blocked and sim.connected[queue.number]:
        take(sim, server, queue)
    elif pool.preemptive or pool.shares_time:
        _idle(sim, pool, server)
    else:
        _set_activity(sim, server, WASTING)
        if sim.continuous:
            size = draw(sim, queue.number, queue.waste_key, queue.wastes)
            set_due(sim, server, sim.now + size / _speed(sim, server, q))
            queue.wastes += 1


@helper
def _idle(sim: Any, pool: Any, server: Any) -> None:
    pool.silenced = sim.rounds
    if server.waiting:  # it has had its turn, until the end of this round
        server.passed, sim.passed[sim.passed_count] = True, server.number
        sim.passed_count += 1
        _set_activity(sim, server, server.activity)


@subroutine
def _set_activity(sim: Any, server: Any, activity: int) -> None:
    server.activity = activity
    set_turn(sim, sim.pools[server.pool], server)


@helper
def _speed(sim: Any, server: Any, q: Any) -> Any:
    return sim.speeds[np.uint64(server.pool * len(sim.queues) + q)]


@helper
def take(sim: Any, server: Any, queue: Any) -> None:
    line, pool = next_line(sim, server, queue), sim.pools[server.pool]
    if line.head == 0:
        record_next(sim, queue)
    job = sim.jobs[line.head]
    leave_line(sim, job)
    # A job that is put back and taken again at once goes on as if it had never stopped.
    if not (pool.preemptive and job.server == 1 + server.number and job.since == sim.now):
        start = virtual_time(server, sim.now) if sim.fleet else sim.now
        job.end = start + job.left / _speed(sim, server, queue.number)
    job.server, job.wait, job.since = 1 + server.number, job.wait + (sim.now - job.since), sim.now
    queue.work += job.left
    job.status, job.rank = RUNNING, job.end
    server.jobs = push(sim, BY_RANK, server.jobs, job)
    server.work += job.left
    _count_running(sim, server, job, 1)
    watch(sim, job, True)


@helper
def release(sim: Any, server: Any) -> Any:
    """Stop the first job that a server runs, short of its end."""
    job = sim.jobs[server.jobs]
    if sim.continuous:
        job.left = max(job.end - virtual_time(server, sim.now), 0.0) * _speed(
            sim, server, job.queue
        )
    job.since = sim.now
    sim.queues[job.queue].work -= job.left
    server.jobs = remove(sim, BY_RANK, server.jobs, job)
    server.work -= job.left
    _count_running(sim, server, job, -1)
    return job


@subroutine
def put_back(sim: Any, server: Any) -> None:
    enter_line(sim, release(sim, server))


@helper
def finish(sim: Any, server: Any) -> None:
    job = sim.jobs[server.jobs]
    queue = sim.queues[job.queue]
    server.jobs = remove(sim, BY_RANK, server.jobs, job)
    server.served += 1
    _count_running(sim, server, job, -1)
    count_backlog(sim, job, -1)
    watch(sim, job, False)
    if job.gone:
        discard(sim, job)
        return
    job.wait *= sim.continuous  # slots have no waits, only delays
    delay = sim.now - job.joined
    queue.served += 1
    queue.delay += delay
    queue.wait += job.wait
    queue.waited += job.wait > 0
    queue.late += is_late(delay, queue.deadline, sim.now, sim.rounding)
    tally(sim, queue.number, delay, job.wait)
    if sim.end_to_end:
        append(sim, sim.lines[FINISHED], job)
    else:
        discard(sim, job)


@helper
def _count_running(sim: Any, server: Any, job: Any, change: int) -> None:
    queue = sim.queues[job.queue]
    change_serving(sim, queue, change)
    if job.gone:
        change_serving_gone(sim, queue, change)
    server.running += change
    for i in range(queue.rivals, queue.rivals_end):
        sim.queues[sim.lists[i]].blocked += change
        show(sim, sim.queues[sim.lists[i]])
    if (change > 0) | queue.in_place:
        show(sim, queue)
    if sim.fleet:
        server.speed += change * _speed(sim, server, job.queue)
        refresh(sim, server)
    else:
        refresh_simple(sim, server, job, change)
