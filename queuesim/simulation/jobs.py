"""What happens to jobs outside service: they join, are dispatched, move on, give up and retry."""

import math
from dataclasses import replace

from queuesim.model.streams import repeated
from queuesim.policies.hooks import REJECT, SHARED
from queuesim.simulation.accounts import change_retrying, change_serving_gone, loss_weight
from queuesim.simulation.entities import Job, Queue
from queuesim.simulation.events import ARRIVAL, RETRY
from queuesim.simulation.lines import count_backlog, enter_line, leave_line, watch
from queuesim.simulation.sim import Sim
from queuesim.simulation.states import ask_dispatcher, team
from queuesim.simulation.totals import check_retries


def on_start(sim: Sim) -> None:
    sim.backlog[:] = 0
    for queue, keys in zip(sim.queues, sim.system.queues, strict=True):
        for _ in range(keys.initial):
            arrive(sim, queue)
        queue.arrived = sim.requests.arrived = 0  # they were there already
    for pool in sim.pools:
        pool.recent_size = 0


def on_arrival(sim: Sim, queue: Queue) -> None:
    coming = sim.coming[queue.number]
    while coming and coming[0].time <= sim.last:
        _, size, patience = coming.popleft()
        arrive(sim, queue, size, patience)
    if coming:
        sim.calendar.ring(ARRIVAL, queue.number, coming[0].time)


def on_retry(sim: Sim, job: Job) -> None:
    queue = sim.queues[job.queue]
    change_retrying(sim, queue, -1)
    queue.retries += 1
    sim.retries += 1
    check_retries(sim.retries, sim.ids, sim.system.names[job.queue], sim.now)
    job.waited += sim.now - job.joined
    job.retries, job.patience = job.retries + 1, math.nan
    join(sim, job)


def on_impatience(sim: Sim, job: Job) -> None:
    queue = sim.queues[job.queue]
    if job.server is None and job.joined + job.patience <= sim.last:
        leave_line(sim, job)
        count_backlog(sim, job, -1)
        lose(sim, job, abandoned=True)
        return
    # The client has timed out. The server does not know, so the job stays.
    lose(sim, replace(job), abandoned=True)
    job.gone = True
    queue.gone += 1
    change_serving_gone(sim, queue, int(job.running))
    watch(sim, job)


def arrive(sim: Sim, queue: Queue, size: float = math.nan, patience: float = math.nan) -> None:
    """A job from outside, which may bring its own size and patience."""
    sim.requests.arrived += 1
    sim.ids += 1
    offer(sim, Job(sim.ids - 1, sim.now, size=size, patience=patience), queue)


def offer(sim: Sim, job: Job, queue: Queue) -> None:
    """A job's first attempt at a queue."""
    job.queue, job.number = queue.number, queue.offered
    queue.offered += 1
    if math.isnan(job.size):
        job.size = sim.draws.sizes[job.queue][job.number] if sim.continuous else 1.0
    join(sim, job)


def join(sim: Sim, job: Job) -> None:
    queue = sim.queues[job.queue]
    queue.arrived += 1
    sim.orders += 1
    job.joined = job.since = sim.now
    job.order, job.left, job.wait = sim.orders, job.size, 0
    if sim.scales:
        for pool in sim.pools:
            pool.recent_size += job.size * (pool.speeds[job.queue] > 0)
    if queue.backlog >= queue.buffer:
        queue.offered -= not sim.continuous  # in slots, only the jobs admitted are numbered
        lose(sim, job, abandoned=False)
        return
    if math.isnan(job.patience):
        patiences = sim.draws.patiences.get(job.queue)
        job.patience = patiences[repeated(job.number, job.retries)] if patiences else math.inf
    dispatch(sim, job)


def dispatch(sim: Sim, job: Job) -> None:
    """Ask the dispatcher where a job that is not in the backlog is to wait."""
    servers = team(sim, job.queue) if sim.dispatches else []
    place = ask_dispatcher(sim, job, servers) if servers else SHARED
    if place == REJECT:
        lose(sim, job, abandoned=False)
        return
    job.sent_to = None if place == SHARED else servers[place].number
    count_backlog(sim, job, 1)
    enter_line(sim, job)
    watch(sim, job)


def send_on(sim: Sim) -> None:
    """The jobs that have just been served join their next queues, or leave."""
    for job in sim.finished:
        waited = job.waited + job.wait
        if (q := sim.draws.next_queue(job.queue, job.number)) is not None:
            offer(sim, Job(job.id, job.entered, waited), sim.queues[q])
            continue
        sim.requests.served += 1
        sim.requests.delay += sim.now - job.entered
        sim.requests.wait += waited
        sim.requests.waited += waited > 0
        sim.left(job)
    sim.finished.clear()


def lose(sim: Sim, job: Job, abandoned: bool) -> None:
    """An attempt is dropped or abandoned. Its client, unless it had gone, may try again."""
    watch(sim, job, present=False)
    if job.gone:
        return
    queue, weight = sim.queues[job.queue], loss_weight(sim)
    last_attempt = job.retries + 1 >= queue.attempts
    for sums in (queue, sim.requests) if last_attempt else (queue,):
        sums.abandoned += weight * abandoned
        sums.dropped += weight * (not abandoned)
    sim.ended(job, "abandoned" if abandoned else "dropped")
    if not last_attempt:
        back_off(sim, replace(job, server=None, running=False, started=math.nan))


def back_off(sim: Sim, job: Job) -> None:
    queue, retry = sim.queues[job.queue], sim.system.queues[job.queue].retry
    assert retry is not None
    change_retrying(sim, queue, 1)
    sim.orders += 1
    job.order = sim.orders
    backoff = sim.draws.backoffs[job.queue][repeated(job.number, job.retries)]
    sim.calendar.set(RETRY, job, sim.now + (backoff and backoff * retry.factor**job.retries))
