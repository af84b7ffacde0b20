"""What happens to jobs outside service: they join, are dispatched, move on, give up and retry."""

from typing import Any, Final

import numpy as np

from queuesim.compiled.calendar import set_timer
from queuesim.compiled.draws import ask, draw, draw_rule, draw_size
from queuesim.compiled.heaps import add, discard, drop, has_room, new_job
from queuesim.compiled.lines import (
    count_backlog,
    enter_line,
    leave_line,
    muster,
    shared_line,
    show,
    watch,
)
from queuesim.compiled.records import BACKING_OFF, FINISHED, RETRYING, RUNNING
from queuesim.jit import helper, subroutine
from queuesim.model.streams import repeated, uniform
from queuesim.policies.hooks import REJECT, SHARED
from queuesim.simulation.accounts import change_retrying, change_serving_gone, loss_weight
from queuesim.simulation.events import ARRIVAL, RETRY, START
from queuesim.simulation.intervals import ABANDONED, DROPPED, SERVED, count_ending
from queuesim.simulation.totals import place_of

RECORDED: Final = 256  # jobs in the line of a countable queue, past which they are only counted


@subroutine
def on_start(sim: Any) -> None:
    for queue in sim.queues:
        sim.backlog[queue.number] = queue.backlog
    for queue in sim.queues:
        while queue.initial and has_room(sim):
            arrive(sim, queue, np.nan, np.nan)
            queue.initial -= 1
        queue.arrived = sim.requests[0].arrived = 0  # they were there already
    for pool in sim.pools:
        pool.recent_size = 0
    sim.started = has_room(sim)
    if not sim.started:
        _go_on_later(sim, START, 0, 0.0)


@helper
def on_arrival(sim: Any, source: Any) -> None:
    queue = sim.queues[sim.lists[sim.sources + source]]
    while sim.arrival_times[np.uint64(queue.cursor)] <= sim.last:
        if not has_room(sim):
            _go_on_later(sim, ARRIVAL, source, sim.arrival_times[queue.cursor])
            return
        size = sim.arrival_sizes[queue.cursor] if len(sim.arrival_sizes) else np.nan
        patience = sim.arrival_patiences[queue.cursor] if len(sim.arrival_patiences) else np.nan
        queue.cursor += 1
        arrive(sim, queue, size, patience)
    set_timer(sim, ARRIVAL, source, sim.arrival_times[np.uint64(queue.cursor)])


@subroutine
def _go_on_later(sim: Any, kind: int, owner: int, time: float) -> None:
    """Records have run out. The rest of this event comes before any server is asked."""
    set_timer(sim, kind, owner, time)
    sim.to_decide = False


@subroutine
def on_retry(sim: Any, orders: int) -> None:
    """Those that were lost at this very instant, and so are after `orders`, wait for another."""
    line = sim.lines[BACKING_OFF]
    while line.length:
        job = sim.jobs[line.head]
        if job.rank > sim.last or job.order > orders:
            break
        queue = sim.queues[job.queue]
        drop(sim, line, job)
        change_retrying(sim, queue, -1)
        queue.retries += 1
        sim.retries += 1
        job.waited += sim.now - job.joined
        job.retries, job.patience = job.retries + 1, np.nan
        join(sim, job)
    set_timer(sim, RETRY, 0, sim.jobs[line.head].rank if line.length else np.inf)


@subroutine
def on_impatience(sim: Any, job: Any) -> None:
    queue = sim.queues[job.queue]
    if not job.server and job.joined + job.patience <= sim.last:
        leave_line(sim, job)
        show(sim, queue)
        count_backlog(sim, job, -1)
        lose(sim, job, True)
        return
    # The client has timed out. The server does not know, so the job stays.
    attempt = new_job(sim)
    index = attempt.index
    sim.jobs[index] = job
    attempt.index, attempt.due = index, np.inf
    lose(sim, attempt, True)
    job.gone = True
    queue.gone += 1
    change_serving_gone(sim, queue, int(job.status == RUNNING))
    watch(sim, job, True)


@helper
def arrive(sim: Any, queue: Any, size: float, patience: float) -> None:
    """A job from outside. Its size and patience are NaN unless it brings its own."""
    sim.requests[0].arrived += 1
    job = new_job(sim)
    job.entered, job.waited, job.size, job.patience = sim.now, 0, size, patience
    offer(sim, job, queue)


@helper
def offer(sim: Any, job: Any, queue: Any) -> None:
    """A job's first attempt at a queue."""
    job.queue, job.number, job.retries, job.dispatches = queue.number, queue.offered, 0, 0
    queue.offered += 1
    if np.isnan(job.size):
        job.size = draw_size(sim, queue, job.number)
    join(sim, job)


@helper
def join(sim: Any, job: Any) -> None:
    queue = sim.queues[job.queue]
    queue.arrived += 1
    sim.orders += 1
    job.joined = job.since = sim.now
    job.order, job.left, job.wait, job.server, job.gone = sim.orders, job.size, 0, 0, False
    if sim.scales:
        for i in range(queue.pools, queue.pools_end):
            sim.pools[sim.lists[i]].recent_size += job.size
    if queue.backlog >= queue.buffer:
        queue.offered -= not sim.continuous  # in slots, only the jobs admitted are numbered
        lose(sim, job, False)
        return
    if np.isnan(job.patience):
        at = repeated(job.number, job.retries)
        job.patience = (
            draw(sim, queue.patience, queue.patience_key, at) if queue.patience else np.inf
        )
    dispatch(sim, job)


@helper
def dispatch(sim: Any, job: Any) -> None:
    """Ask the dispatcher where a job that is not in the backlog is to wait."""
    queue, job.sent_to = sim.queues[job.queue], 0
    if sim.dispatches and ask_dispatcher(sim, job) == REJECT:
        lose(sim, job, False)
        return
    count_backlog(sim, job, 1)
    line = shared_line(sim, queue)
    if queue.countable and (queue.unrecorded or line.length >= RECORDED):
        queue.unrecorded, line.length = queue.unrecorded + 1, line.length + 1
        show(sim, queue)
        discard(sim, job)
        return
    enter_line(sim, job)
    watch(sim, job, True)


@subroutine
def ask_dispatcher(sim: Any, job: Any) -> int:
    team = sim.teams[sim.queues[job.queue].team]
    if team.stale:
        muster(sim, team)
    if team.size == 0:
        return SHARED
    step = repeated(job.number * len(sim.queues) + job.queue, job.dispatches)
    job.dispatches += 1
    place = int(ask(sim, draw_rule(sim, sim.dispatcher, step, 0), job.index, step, team.size))
    job.sent_to = 1 + sim.team_servers[team.start + place] if place >= 0 else 0
    return place


@subroutine
def record_next(sim: Any, queue: Any) -> None:
    """Give a record to the first of the jobs that were only counted. Its times are not known."""
    job, line = new_job(sim), shared_line(sim, queue)
    sim.orders += 1
    job.queue, job.number, job.order = queue.number, queue.offered - queue.unrecorded, sim.orders
    job.left = draw_size(sim, queue, job.number)
    job.sent_to = job.server = job.gone = 0
    queue.unrecorded, line.length = queue.unrecorded - 1, line.length - 1
    add(sim, line, job)


@helper
def send_on(sim: Any) -> None:
    """The jobs that have just been served join their next queues, or leave."""
    finished = sim.lines[FINISHED]
    while finished.length:
        job = sim.jobs[finished.head]
        drop(sim, finished, job)
        queue, job.waited = sim.queues[job.queue], job.waited + job.wait
        route = queue.routes
        if route < queue.routes_end and sim.bounds[route] < 1:
            random = uniform(queue.route_key, job.number)
            while route < queue.routes_end and random >= sim.bounds[route]:
                route = np.uint32(route + 1)
        if route < queue.routes_end:
            job.size = job.patience = np.nan
            offer(sim, job, sim.queues[sim.lists[route]])
            continue
        requests, delay = sim.requests[0], sim.now - job.entered
        requests.served += 1
        requests.delay += delay
        requests.wait += job.waited
        requests.waited += job.waited > 0
        tally(sim, len(sim.queues), delay, job.waited)
        discard(sim, job)


@subroutine
def lose(sim: Any, job: Any, abandoned: bool) -> None:
    """An attempt is dropped or abandoned. Its client, unless it had gone, may try again."""
    watch(sim, job, False)
    if job.gone:
        discard(sim, job)
        return
    queue, requests, weight = sim.queues[job.queue], sim.requests[0], loss_weight(sim)
    queue.abandoned += weight * abandoned
    queue.dropped += weight * (not abandoned)
    if sim.by_interval:
        outcome = ABANDONED if abandoned else DROPPED
        count_ending(sim, sim, np.int64(job.queue), outcome, sim.now - job.joined, 0.0)
        if sim.end_to_end and job.retries + 1 >= queue.attempts:
            count_ending(sim, sim, len(sim.queues), outcome, sim.now - job.entered, 0.0)
    if job.retries + 1 < queue.attempts:
        back_off(sim, job)
        return
    requests.abandoned += weight * abandoned
    requests.dropped += weight * (not abandoned)
    discard(sim, job)


@helper
def back_off(sim: Any, job: Any) -> None:
    queue, line = sim.queues[job.queue], sim.lines[BACKING_OFF]
    change_retrying(sim, queue, 1)
    backoff = draw(sim, queue.backoff, queue.backoff_key, repeated(job.number, job.retries))
    job.rank = sim.now + (backoff and backoff * queue.factor ** float(job.retries))
    sim.orders += 1
    job.status, job.order = RETRYING, sim.orders
    add(sim, line, job)
    set_timer(sim, RETRY, 0, sim.jobs[line.head].rank)


@helper
def tally(sim: Any, row: Any, delay: float, wait: float) -> None:
    if sim.by_interval:
        count_ending(sim, sim, np.int64(row), np.int64(SERVED), delay, wait)
    if sim.bins:
        places, first = (
            sim.tallies[np.uint64(sim.tallied)],
            row * sim.row_size + sim.replication * sim.bins,
        )
        places.delay = first + place_of(delay, sim.first_bin, sim.bins)
        places.wait = first + place_of(wait, sim.first_bin, sim.bins)
        sim.tallied += 1
        if sim.tallied == len(sim.tallies):
            bin_tallies(sim)


@subroutine
def bin_tallies(sim: Any) -> None:
    """Many at once, so that their misses in the cache overlap."""
    histogram, waits = sim.histogram, sim.waits
    for places in sim.tallies[: sim.tallied]:
        delay, wait = places.delay, places.wait
        histogram[delay] += 1
        if len(waits):
            waits[wait] += 1
    sim.tallied = 0
