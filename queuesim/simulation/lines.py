"""Where jobs wait, and the counts that follow them."""

import math

from queuesim.policies.hooks import FREE, SERVING, WASTING
from queuesim.simulation.accounts import change_backlog, change_used, real_time, settle_server
from queuesim.simulation.entities import FIFO, LIFO, Job, Line, Queue, Server
from queuesim.simulation.events import COMPLETION, IMPATIENCE
from queuesim.simulation.sim import Sim


def count_backlog(sim: Sim, job: Job, change: int) -> None:
    queue = sim.queues[job.queue]
    change_backlog(sim, queue, change)
    queue.gone += change * job.gone
    sim.backlog[job.queue] = queue.backlog


def enter_line(sim: Sim, job: Job) -> None:
    """The job waits for the server that it was sent to, or else in its queue's shared line."""
    queue = sim.queues[job.queue]
    order = queue.discipline
    rank = job.order if order == FIFO else -job.order if order == LIFO else job.left
    if job.sent_to is None:
        queue.line.push(job, rank)
        return
    server = sim.servers[job.sent_to]
    server.lines.setdefault(job.queue, Line()).push(job, rank)
    server.waiting += 1
    server.work += job.left
    refresh(sim, server)


def leave_line(sim: Sim, job: Job) -> None:
    if job.sent_to is None:
        sim.queues[job.queue].line.remove(job)
        return
    server = sim.servers[job.sent_to]
    server.lines[job.queue].remove(job)
    if not server.lines[job.queue].length:
        del server.lines[job.queue]
    server.waiting -= 1
    server.work -= job.left
    refresh(sim, server)


def available(sim: Sim, server: Server, queue: Queue) -> int:
    """How many of a queue's jobs this server could take now."""
    rivals, own = sim.system.rivals[queue.number], server.lines.get(queue.number)
    if rivals and any(sim.queues[other].serving for other in rivals):
        return 0
    return queue.line.length + (own.length if own else 0)


def is_free(sim: Sim, server: Server) -> bool:
    has_room = server.running < sim.pools[server.pool].concurrency
    return has_room and server.on_duty and server.activity < WASTING


def next_job(server: Server, queue: Queue) -> Job:
    """The one that this server would take."""
    return server.lines.get(queue.number, queue.line).first()


def refresh(sim: Sim, server: Server) -> None:
    """After any change to a server: its sums, and when its next service ends."""
    settle_server(sim, sim.pools[server.pool], server)
    if server.activity < WASTING:
        server.activity = SERVING if server.running else FREE
        due = real_time(server, server.jobs.first().end) if server.running else math.inf
        if sim.continuous and due != server.due:
            set_due(sim, server, due)


def refresh_simple(sim: Sim, server: Server, job: Job, change: int) -> None:
    """What `refresh` comes to where every server is on duty, and runs one job from shared lines."""
    change_used(sim, sim.pools[server.pool], server, change)
    server.activity, due = (SERVING, job.end) if change > 0 else (FREE, math.inf)
    if sim.continuous and due != server.due:
        set_due(sim, server, due)


def set_due(sim: Sim, server: Server, time: float) -> None:
    server.due = time
    sim.calendar.set(COMPLETION, server, time)


def watch(sim: Sim, job: Job, present: bool = True) -> None:
    """Set a job's timer, for when its patience runs out or its client times out."""
    queue = sim.queues[job.queue]
    if queue.timeout < math.inf or job.queue in sim.draws.patiences:
        patience = job.patience if job.server is None else math.inf
        timeout = math.inf if job.gone else queue.timeout
        due = job.joined + min(patience, timeout) if present else math.inf
        sim.calendar.set(IMPATIENCE, job, due)
