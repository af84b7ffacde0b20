"""The model, compiled: when things happen. It follows simulation/model.py.

A kernel runs each replication in turn, and gives back to Python now and then, which lets Ctrl-C
through. It goes on from wherever it stopped when it is called again.
"""

from typing import Any

import numpy as np

from queuesim.compiled.calendar import next_time, pop_instant, set_timer
from queuesim.compiled.heaps import has_room
from queuesim.compiled.intrinsics import call, sim_at
from queuesim.compiled.jobs import (
    arrive,
    bin_tallies,
    on_arrival,
    on_impatience,
    on_retry,
    on_start,
    send_on,
)
from queuesim.compiled.servers import end_slot, on_completion, start_free_servers
from queuesim.jit import event_kernel, helper
from queuesim.model.arrivals.traffic import Block
from queuesim.model.types import Ints
from queuesim.simulation.accounts import set_clock, settle_pool, settle_queue
from queuesim.simulation.events import ARRIVAL, COMPLETION, IMPATIENCE, RETRY, START

# Slotted time


@event_kernel
def slots(sims: Ints, start: int, block: Block) -> bool:
    """Tell whether every replication has reached the end of the block."""
    queues, length, _ = block.arrivals.shape
    for address in sims:
        sim = sim_at(address)
        if not sim.started:
            on_start(sim)
        for slot in range(int(sim.now), start + length):
            batches = block.arrivals[:, slot - start, sim.replication]
            sim.reserve = batches.sum()
            if sim.in_use + sim.reserve >= sim.enough or not sim.started:
                return False
            for q in range(len(block.connected)):
                sim.connected[q] = block.connected[q, slot - start, sim.replication]
            sim.rounds = sim.draws_made = slot
            start_free_servers(sim, True)
            set_clock(sim, slot + 1)
            end_slot(sim, slot)
            send_on(sim)
            for q in range(queues):
                for _ in range(batches[q]):
                    arrive(sim, sim.queues[q], np.nan, np.nan)
        settle(sim, sim.now)
    return True


# Continuous time


@event_kernel
def instants(sims: Ints, until: float, through: float, most: int) -> bool:
    """Run at most this many instants, and tell whether every replication has reached `until`."""
    for address in sims:
        sim = sim_at(address)
        for source in range(sim.sources_end - sim.sources):
            cursor = sim.queues[sim.lists[sim.sources + source]].cursor
            set_timer(sim, ARRIVAL, source, sim.arrival_times[cursor])
        while sim.to_decide or next_time(sim) <= through:
            if not sim.to_decide:
                happen(sim)
            most -= 1
            if most < 0 or not has_room(sim):
                return False
            if sim.to_decide and sim.now * (1 + 8 * sim.rounding) >= through:
                break  # a run that is paused at this instant stops before the decision
            if sim.to_decide:
                decide(sim)
        settle(sim, until)
    return True


@helper
def happen(sim: Any) -> None:
    """Services end, servers come and go, and jobs join queues."""
    count, orders, changes = pop_instant(sim), sim.orders, False
    sim.to_decide = True
    for i in range(count):
        event = sim.events[sim.instant[i]]
        if event.kind == COMPLETION:
            on_completion(sim, sim.servers[event.owner])
        changes |= (event.kind > COMPLETION) & (event.kind < START)
    if changes:
        call(sim.change_servers, sim, count)
    if sim.end_to_end:
        send_on(sim)
    for i in range(count):
        event = sim.events[sim.instant[i]]
        if event.kind == ARRIVAL:
            on_arrival(sim, event.owner)
        elif event.kind == START:
            on_start(sim)
        elif event.kind == RETRY:
            on_retry(sim, orders)


@helper
def decide(sim: Any) -> None:
    """The servers are asked. If any jobs then give up, they are asked again."""
    draws = True
    while sim.to_decide:
        start_free_servers(sim, draws)
        sim.to_decide = draws = False
        while sim.impatient and sim.jobs[sim.impatient].due <= sim.last:
            on_impatience(sim, sim.jobs[sim.impatient])
            sim.to_decide = True
    due = sim.jobs[sim.impatient].due  # job 0 is never due
    if due != sim.impatience_timer:
        sim.impatience_timer = due
        set_timer(sim, IMPATIENCE, 0, due)


@helper
def settle(sim: Any, time: float) -> None:
    bin_tallies(sim)
    for queue in sim.queues:
        settle_queue(sim, queue, time)
    for pool in sim.pools:
        settle_pool(sim, pool, time)
