"""Where jobs wait, and the counts that follow them.

Where SimPy looks through all the servers, this keeps lists that save looking: which pools are
`dirty` and may have to be asked, whose turn is next in each, and each team's jobs.
"""

from typing import Any

import numpy as np

from queuesim.compiled.calendar import set_leaf, set_timer
from queuesim.compiled.heaps import BY_DUE, add, drop, push, remove
from queuesim.compiled.records import NOBODY, SHARED_LINES, WAITING
from queuesim.jit import helper, subroutine
from queuesim.policies.hooks import FREE, SERVING, WASTING
from queuesim.simulation.accounts import change_backlog, change_used, real_time, settle_server
from queuesim.simulation.entities import FIFO, LIFO
from queuesim.simulation.events import COMPLETION


@helper
def count_backlog(sim: Any, job: Any, change: int) -> None:
    queue = sim.queues[job.queue]
    change_backlog(sim, queue, change)
    queue.gone += change * job.gone
    sim.backlog[job.queue] = queue.backlog


@helper
def enter_line(sim: Any, job: Any) -> None:
    """The job waits for the server that it was sent to, or else in its queue's shared line."""
    queue, job.status = sim.queues[job.queue], WAITING
    if queue.ranked:
        order = queue.discipline
        job.rank = job.order if order == FIFO else -job.order if order == LIFO else job.left
    if job.sent_to:
        _change_own_line(sim, job, 1)
    else:
        add(sim, shared_line(sim, queue), job)
        show(sim, queue)


@helper
def leave_line(sim: Any, job: Any) -> None:
    if job.sent_to:
        _change_own_line(sim, job, -1)
    else:
        drop(sim, shared_line(sim, sim.queues[job.queue]), job)


@subroutine
def _change_own_line(sim: Any, job: Any, change: int) -> None:
    """A server's own line has a record only while it holds a job."""
    server = sim.servers[job.sent_to - 1]
    before, line = sim.lines[0], sim.lines[server.lines]
    while line.index and line.queue != job.queue:
        before, line = line, sim.lines[line.next]
    if line.index == 0:
        index = sim.spare_line or sim.lines_made + 1
        line, sim.lines_made = sim.lines[index], max(index, sim.lines_made)
        sim.spare_line, line.next, server.lines = line.next, server.lines, index
        line.index, line.queue, line.ranked = index, job.queue, sim.queues[job.queue].ranked
    if change > 0:
        add(sim, line, job)
    else:
        drop(sim, line, job)
    if line.length == 0:
        before.next, server.lines = line.next, server.lines if before.index else line.next
        line.next, sim.spare_line = sim.spare_line, line.index
    server.waiting += change
    server.work += change * job.left
    refresh(sim, server)


@helper
def shared_line(sim: Any, queue: Any) -> Any:
    return sim.lines[np.uint32(SHARED_LINES + queue.number)]


@helper
def next_line(sim: Any, server: Any, queue: Any) -> Any:
    """The one from which this server would take a job."""
    own = server.lines
    while own and sim.lines[own].queue != queue.number:
        own = sim.lines[own].next
    return sim.lines[own] if own else shared_line(sim, queue)


@helper
def show(sim: Any, queue: Any) -> None:
    """Tell a queue's pools how many of its jobs any of their servers could take."""
    length = shared_line(sim, queue).length + queue.in_place * queue.serving
    length = 0 if queue.blocked else length
    change, queue.shown = length - queue.shown, length
    for i in range(queue.pools, queue.pools_end):
        pool = sim.pools[sim.lists[i]]
        sim.lengths[np.uint64(pool.number * len(sim.queues) + queue.number)] = length
        pool.available += change
        mark_dirty(sim, pool, (pool.free > 0) | pool.preemptive)


@helper
def mark_dirty(sim: Any, pool: Any, dirty: Any) -> None:
    sim.dirty[np.uint64(pool.number >> 6)] |= np.int64(dirty) << (pool.number & 63)


@helper
def mark_clean(sim: Any, pool: Any) -> None:
    sim.dirty[np.uint64(pool.number >> 6)] &= ~(1 << (pool.number & 63))


@subroutine
def refresh(sim: Any, server: Any) -> None:
    """After any change to a server: its sums, when its next service ends, and its turn."""
    pool = sim.pools[server.pool]
    settle_server(sim, pool, server)
    if server.activity < WASTING:
        server.activity, due = FREE, np.inf
        if server.running:
            server.activity, due = SERVING, sim.jobs[server.jobs].end
            due = real_time(server, due) if sim.fleet else due
        if sim.continuous and due != server.due:
            set_due(sim, server, due)
    set_turn(sim, pool, server)


@helper
def refresh_simple(sim: Any, server: Any, job: Any, change: int) -> None:
    """What `refresh` comes to where every server is on duty, and runs one job from shared lines."""
    pool, due = sim.pools[server.pool], job.end if change > 0 else np.inf
    change_used(sim, pool, server, change)
    server.activity = SERVING if change > 0 else FREE
    if sim.continuous and due != server.due:
        set_due(sim, server, due)
    _set_free(sim, pool, server, (change < 0) | pool.in_place, np.int64(server.number))


@helper
def set_turn(sim: Any, pool: Any, server: Any) -> None:
    """Free servers are asked in the order of their turns: the jobs that they run, and number."""
    running = server.running * pool.shares_time
    has_room = (server.running < pool.concurrency) | pool.in_place
    free = has_room & server.on_duty & (server.activity < WASTING) & (not server.passed)
    turn = running << 32 | server.number
    _set_free(sim, pool, server, free, turn)
    if sim.dispatches:
        _show_own_jobs(sim, pool, server, turn if free else NOBODY)


@helper
def _set_free(sim: Any, pool: Any, server: Any, free: Any, turn: Any) -> None:
    leaf, change, server.free = server.number - pool.servers, free - server.free, free
    pool.free += change
    sim.free += change
    set_leaf(sim.turns, pool.free_turns, pool.leaves, leaf, turn if free else NOBODY)
    mark_dirty(sim, pool, free | pool.preemptive)


@helper
def _show_own_jobs(sim: Any, pool: Any, server: Any, turn: int) -> None:
    leaf, jobs = server.number - pool.servers, server.running + server.waiting
    set_leaf(sim.turns, pool.own_turns, pool.leaves, leaf, turn if server.waiting else NOBODY)
    following = server.member
    while following:
        member = sim.members[following - 1]
        team, following = sim.teams[member.team], member.next
        if member.place >= 0 and sim.team_jobs[team.start + member.place] != jobs:
            sim.team_jobs[team.start + member.place] = jobs
            if sim.finds_fewest:
                set_leaf(
                    sim.turns, team.fewest, team.leaves, member.place, jobs << 32 | member.place
                )


@subroutine
def muster(sim: Any, team: Any) -> None:
    """List afresh a team's servers that are on duty."""
    team.size, team.stale, tree = 0, False, np.int64(team.fewest)
    sim.turns[tree : tree + 2 * team.leaves] = NOBODY
    for i in range(team.start, team.end):
        member = sim.members[i]
        server = sim.servers[member.server]
        member.place = place = team.size if server.on_duty else -1
        if server.on_duty:
            jobs, team.size = server.running + server.waiting, place + 1
            sim.team_servers[team.start + place] = server.number
            sim.team_jobs[team.start + place] = jobs
            sim.turns[tree + team.leaves + place] = jobs << 32 | place
    for above in range(team.leaves - 1, 0, -1):
        sim.turns[tree + above] = min(sim.turns[tree + 2 * above], sim.turns[tree + 2 * above + 1])


@helper
def set_due(sim: Any, server: Any, time: float) -> None:
    server.due = time
    set_timer(sim, COMPLETION, server.number, time)


@helper
def watch(sim: Any, job: Any, present: bool) -> None:
    """Set a job's timer, for when its patience runs out or its client times out."""
    if sim.queues[job.queue].watched:
        _watch(sim, job, present)


@subroutine
def _watch(sim: Any, job: Any, present: bool) -> None:
    patience = np.inf if job.server else job.patience
    timeout = np.inf if job.gone else sim.queues[job.queue].timeout
    due = job.joined + min(patience, timeout) if present else np.inf
    if due == job.due:
        return
    if job.due < np.inf:
        sim.impatient = remove(sim, BY_DUE, sim.impatient, job)
    job.due = due
    if due < np.inf:
        sim.impatient = push(sim, BY_DUE, sim.impatient, job)
