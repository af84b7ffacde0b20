"""Servers that come and go: by a roster, by a scaler, and by failing.

This is compiled apart, and only for the systems that need it.
"""

from typing import Any

import numpy as np

from queuesim.compiled.calendar import set_timer
from queuesim.compiled.draws import ask, draw, draw_rule
from queuesim.compiled.heaps import add, drop
from queuesim.compiled.jobs import dispatch, lose
from queuesim.compiled.lines import count_backlog, leave_line, refresh
from queuesim.compiled.records import DISPLACED
from queuesim.compiled.servers import release
from queuesim.jit import helper, subroutine
from queuesim.model.streams import repeated
from queuesim.policies.hooks import FREE, WASTING
from queuesim.policies.scalers import rounded_up
from queuesim.simulation.accounts import settle_counts
from queuesim.simulation.events import (
    FAILURE,
    OUTAGE,
    RECOVERY,
    REPAIR,
    ROSTER,
    SCALING,
    STARTUP,
)


def change_servers(sim: Any, count: int) -> None:
    """Handle those of the instant's events that are of servers."""
    for timer in sim.instant[:count]:
        kind, owner = sim.events[timer].kind, sim.events[timer].owner
        if kind == RECOVERY:
            on_recovery(sim, sim.servers[owner])
        elif kind == REPAIR:
            on_repair(sim, sim.servers[owner])
        elif kind == STARTUP:
            on_startup(sim, sim.servers[owner])
        elif kind == ROSTER:
            on_roster(sim, sim.pools[owner])
        elif kind == FAILURE:
            on_failure(sim, sim.servers[owner])
        elif kind == OUTAGE:
            on_outage(sim, sim.outages[owner])
        elif kind == SCALING:
            on_scaling(sim, sim.pools[owner])
    displaced = sim.lines[DISPLACED]
    while displaced.length:
        job = sim.jobs[displaced.head]
        drop(sim, displaced, job)
        count_backlog(sim, job, -1)
        dispatch(sim, job)


@helper
def on_recovery(sim: Any, server: Any) -> None:
    server.out = False
    update_duty(sim, server)


@helper
def on_repair(sim: Any, server: Any) -> None:
    server.broken = False
    server.failures += 1
    update_duty(sim, server)
    pool = sim.pools[server.pool]
    uptime = draw(sim, pool.uptime, pool.uptime_key, _failure(pool, server))
    set_timer(sim, FAILURE, server.number, sim.now + uptime)


@helper
def on_startup(sim: Any, server: Any) -> None:
    server.started = True
    update_duty(sim, server)


@helper
def on_roster(sim: Any, pool: Any) -> None:
    shifts = sim.shifts[pool.roster : pool.roster_end]
    set_count(sim, pool, shifts[pool.changes % len(shifts)].count)
    pool.changes += 1
    periods, place = divmod(pool.changes, len(shifts))
    origin = periods * pool.period if periods else 0.0
    set_timer(sim, ROSTER, pool.number, origin + shifts[place].start)


@helper
def on_failure(sim: Any, server: Any) -> None:
    server.broken = True
    fail(sim, server)
    pool = sim.pools[server.pool]
    repair = draw(sim, pool.repair, pool.repair_key, _failure(pool, server))
    set_timer(sim, REPAIR, server.number, sim.now + repair)


@helper
def on_outage(sim: Any, outage: Any) -> None:
    pool, left = sim.pools[outage.pool], outage.servers
    for server in sim.servers[pool.servers : pool.servers_end]:
        if left and server.on_duty:
            server.out, left = True, left - 1
            fail(sim, server)
            set_timer(sim, RECOVERY, server.number, sim.now + outage.lasts)


@helper
def on_scaling(sim: Any, pool: Any) -> None:
    settle_counts(sim, pool, sim.now)
    step = repeated(pool.changes, pool.number)
    asked = max(ask(sim, draw_rule(sim, sim.scaler, step, 0), pool.number, step, 0), pool.min_count)
    set_count(sim, pool, int(rounded_up(min(asked, float(pool.servers_end - pool.servers)))))
    pool.recent_busy = pool.recent_duty = pool.recent_size = 0
    pool.changes += 1
    set_timer(sim, SCALING, pool.number, (pool.changes + 1) * sim.interval)


@subroutine
def set_count(sim: Any, pool: Any, count: int) -> None:
    settle_counts(sim, pool, sim.now)
    before, pool.count = pool.count, count
    for server in sim.servers[
        pool.servers + min(before, count) : pool.servers + max(before, count)
    ]:
        server.wanted = count > before
        server.started = server.wanted and (pool.startup == 0 or server.running > 0)
        if pool.startup:
            starting = server.wanted and not server.started
            set_timer(sim, STARTUP, server.number, sim.now + pool.startup if starting else np.inf)
        update_duty(sim, server)


@subroutine
def fail(sim: Any, server: Any) -> None:
    while server.running:
        job = release(sim, server)
        if sim.pools[server.pool].resumes:
            _displace(sim, job)
        else:
            count_backlog(sim, job, -1)
            lose(sim, job, False)
    update_duty(sim, server)


@subroutine
def update_duty(sim: Any, server: Any) -> None:
    """A server that is off duty gives up its lines, and any wasted service or move."""
    server.on_duty = server.wanted and server.started and not (server.broken or server.out)
    if not server.on_duty:
        while server.lines:
            job = sim.jobs[sim.lines[server.lines].head]
            leave_line(sim, job)
            _displace(sim, job)
        server.activity = FREE if server.activity >= WASTING else server.activity
    refresh(sim, server)
    following = server.member
    while following:
        sim.teams[sim.members[following - 1].team].stale = True
        following = sim.members[following - 1].next


@helper
def _displace(sim: Any, job: Any) -> None:
    job.rank = job.order
    add(sim, sim.lines[DISPLACED], job)


@helper
def _failure(pool: Any, server: Any) -> int:
    """The address of a server's present uptime and repair."""
    return repeated(server.failures, np.int64(server.number) - pool.servers)
