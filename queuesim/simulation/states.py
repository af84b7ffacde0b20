"""What each hook is shown. Of the fields that take time, a built-in rule gets those it reads."""

from typing import Any

import numpy as np

from queuesim.model.streams import repeated
from queuesim.policies.hooks import DispatcherState, ScalerState, State
from queuesim.simulation.accounts import work_left
from queuesim.simulation.entities import Job, Pool, Server
from queuesim.simulation.lines import available, is_free, next_job
from queuesim.simulation.sim import Sim


def lengths_for(sim: Sim, server: Server) -> list[int]:
    speeds = sim.pools[server.pool].speeds
    if not (server.lines or sim.system.conflicts):  # the usual case
        return [queue.line.length if speeds[queue.number] else 0 for queue in sim.queues]
    return [available(sim, server, queue) if speeds[queue.number] else 0 for queue in sim.queues]


def ask_scheduler(sim: Sim, server: Server) -> int:
    asker, reads, (backlog, connected, rates) = sim.asker, sim.asker.reads, sim.shown
    lengths, step = lengths_for(sim, server), repeated(sim.rounds - 1, server.running)
    ages = sizes = free = work = positions = activities = None
    if "ages" in reads or "sizes" in reads:
        end = sim.now + (not sim.continuous)  # in slots, an age counts the present one
        jobs = [next_job(server, q) if lengths[q.number] else None for q in sim.queues]
        ages = _array([end - job.joined if job else 0 for job in jobs], float)
        sizes = _array([job.left if job else 0 for job in jobs], float)
    if "free" in reads:
        free = sum(is_free(sim, each) for each in sim.pools[server.pool].servers)
    if "work" in reads:
        work = [queue.work for queue in sim.queues]
    if "positions" in reads:
        positions = [each.position for each in sim.servers]
        activities = [each.activity for each in sim.servers]
    fields = (
        lengths if asker.built_in else _array(lengths, np.int64),
        connected,
        server.position,
        sim.now,
        asker.random(server.number, step) if "random" in reads else 0.0,
        asker.params,
        asker.memory,
        ages,
        backlog,
        sizes,
        rates[server.pool],
        server.number,
        server.pool,
        range(len(lengths)),
        free,
        work,
        positions,
        activities,
    )
    return int(asker.ask(State._make(fields), len(lengths)))


def team(sim: Sim, q: int) -> list[Server]:
    """The servers on duty that serve a queue."""
    return [each for each in sim.servers if each.on_duty and sim.pools[each.pool].speeds[q]]


def ask_dispatcher(sim: Sim, job: Job, servers: list[Server]) -> int:
    step = repeated(job.number * len(sim.queues) + job.queue, job.dispatches)
    asker = sim.dispatcher.draw(step, sim.backlog, sim.connected, 0, sim.now)
    job.dispatches += 1
    jobs = _array([each.running + each.waiting for each in servers], np.int64)
    state = DispatcherState(
        job.queue,
        job.left,
        jobs,
        _array([work_left(each, sim.now) for each in servers], float),
        _array([sim.pools[each.pool].speeds[job.queue] for each in servers], float),
        _array([each.number for each in servers], np.int64),
        sim.shown[0],
        sim.now,
        asker.random(0, step),
        asker.params,
        asker.memory,
        int(jobs.argmin()) if asker.built_in else None,
    )
    return int(asker.ask(state, len(servers)))


def ask_scaler(sim: Sim, pool: Pool) -> float:
    step = repeated(pool.changes, pool.number)
    asker = sim.scaler.draw(step, sim.backlog, sim.connected, 0, sim.now)
    state = ScalerState(
        pool.number,
        pool.count,
        pool.ready,
        sum(queue.backlog for queue in sim.queues if pool.speeds[queue.number]),
        pool.recent_busy / pool.recent_duty if pool.recent_duty > 0 else 0.0,
        pool.recent_size / sim.interval,
        sim.now,
        asker.random(0, step),
        asker.params,
        asker.memory,
    )
    return float(asker.ask(state))


def _array(values: list[Any], kind: Any) -> Any:
    array = np.array(values, kind)
    array.flags.writeable = False
    return array
