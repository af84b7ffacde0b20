"""What each hook is shown. The fields that take time are filled only for rules that read them."""

from typing import Any

import numpy as np

from queuesim.compiled.draws import params_at
from queuesim.compiled.intrinsics import stretch, writeable_stretch
from queuesim.compiled.lines import next_line
from queuesim.jit import helper
from queuesim.model.streams import uniform, word
from queuesim.policies.hooks import DispatcherState, ScalerState, SchedulerState
from queuesim.simulation.accounts import work_left


@helper
def scheduler_state(sim: Any, node: Any, time: Any) -> SchedulerState:
    server, queues, servers = sim.servers[np.uint32(sim.subject)], len(sim.queues), len(sim.servers)
    pool, row = sim.pools[server.pool], server.pool * queues
    return SchedulerState(
        stretch(sim.lengths, row, queues),
        stretch(sim.connected, 0, queues),
        server.position,
        time,
        uniform(word(node.key, server.number), sim.step),
        stretch(sim.numbers, params_at(sim, node), node.params_count),
        writeable_stretch(sim.memory, node.memory, node.memory_count),
        stretch(sim.ages, row, queues),
        stretch(sim.backlog, 0, queues),
        stretch(sim.sizes, row, queues),
        stretch(sim.rates, row, queues),
        sim.subject,
        int(np.int64(server.pool)),
        range(np.int64(pool.first_queue), np.int64(pool.last_queue) + 1),
        pool.free,
        stretch(sim.work, 0, queues),
        stretch(sim.positions, 0, servers),
        stretch(sim.activities, 0, servers),
    )


@helper
def add_own_lines(sim: Any, sign: int) -> None:
    """Add to its pool's lengths those of the server that is asked, or take them off again."""
    server = sim.servers[np.uint32(sim.subject)]
    own = server.lines
    while own:
        line = sim.lines[own]
        sim.lengths[server.pool * len(sim.queues) + line.queue] += sign * line.length
        own = line.next


@helper
def show_next_jobs(sim: Any) -> None:
    server = sim.servers[np.uint32(sim.subject)]
    pool, end = sim.pools[server.pool], sim.now + (not sim.continuous)  # a slot counts in an age
    for i in range(pool.queues, pool.queues_end):
        queue = sim.queues[sim.lists[i]]
        at = np.uint64(server.pool * len(sim.queues) + queue.number)
        job, any_job = sim.jobs[next_line(sim, server, queue).head], sim.lengths[at] > 0
        sim.ages[at] = end - job.joined if any_job else 0.0
        sim.sizes[at] = job.left if any_job else 0.0


@helper
def show_work_taken(sim: Any) -> None:
    for queue in sim.queues:
        sim.work[queue.number] = queue.work


@helper
def show_servers(sim: Any) -> None:
    for server in sim.servers:
        sim.positions[server.number] = server.position
        sim.activities[server.number] = server.activity


@helper
def dispatcher_state(sim: Any, node: Any, time: Any) -> DispatcherState:
    job = sim.jobs[np.uint32(sim.subject)]
    team = sim.teams[sim.queues[job.queue].team]
    return DispatcherState(
        int(np.int64(job.queue)),
        job.left,
        stretch(sim.team_jobs, team.start, team.size),
        stretch(sim.work, 0, team.size),
        stretch(sim.team_speeds, 0, team.size),
        stretch(sim.team_servers, team.start, team.size),
        stretch(sim.backlog, 0, len(sim.queues)),
        time,
        uniform(word(node.key, 0), sim.step),
        stretch(sim.numbers, params_at(sim, node), node.params_count),
        writeable_stretch(sim.memory, node.memory, node.memory_count),
        sim.turns[team.fewest + 1] & 0xFFFFFFFF,
    )


@helper
def show_team(sim: Any) -> None:
    q = sim.jobs[np.uint32(sim.subject)].queue
    team = sim.teams[sim.queues[q].team]
    servers, work, speeds, now = sim.servers, sim.work, sim.team_speeds, sim.now
    for place, number in enumerate(stretch(sim.team_servers, team.start, team.size)):
        server = servers[np.uint32(number)]
        work[np.uint32(place)] = work_left(server, now)
        speeds[np.uint32(place)] = sim.speeds[np.uint64(server.pool * len(sim.queues) + q)]


@helper
def selector_arguments(sim: Any, node: Any) -> Any:
    return (
        stretch(sim.backlog, 0, len(sim.queues)),
        sim.now,
        uniform(node.key, sim.step),
        node.parts,
        stretch(sim.numbers, params_at(sim, node), node.params_count),
        writeable_stretch(sim.memory, node.memory, node.memory_count),
    )


@helper
def scaler_state(sim: Any, node: Any, time: Any) -> ScalerState:
    pool, backlog = sim.pools[sim.subject], 0
    for i in range(pool.queues, pool.queues_end):
        backlog += sim.backlog[sim.lists[i]]
    return ScalerState(
        sim.subject,
        pool.count,
        pool.ready,
        backlog,
        pool.recent_busy / pool.recent_duty if pool.recent_duty > 0 else 0.0,
        pool.recent_size / sim.interval,
        time,
        uniform(word(node.key, 0), sim.step),
        stretch(sim.numbers, params_at(sim, node), node.params_count),
        writeable_stretch(sim.memory, node.memory, node.memory_count),
    )
