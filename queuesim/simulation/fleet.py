"""Servers that come and go: by a roster, by a scaler, and by failing."""

import math

from queuesim.model.streams import repeated
from queuesim.policies.hooks import FREE, WASTING
from queuesim.policies.scalers import rounded_up
from queuesim.simulation.accounts import settle_counts
from queuesim.simulation.calendar import Event
from queuesim.simulation.entities import Outage, Pool, Server
from queuesim.simulation.events import FAILURE, OUTAGE, RECOVERY, REPAIR, ROSTER, SCALING, STARTUP
from queuesim.simulation.jobs import dispatch, lose
from queuesim.simulation.lines import count_backlog, leave_line, refresh
from queuesim.simulation.servers import release
from queuesim.simulation.sim import Sim
from queuesim.simulation.states import ask_scaler


def plan_changes(sim: Sim) -> None:
    """Set the first timers."""
    for pool, keys in zip(sim.pools, sim.system.pools, strict=True):
        if keys.roster:
            _plan_roster(sim, pool)
        if keys.max_count and sim.scales:
            sim.calendar.set(SCALING, pool, sim.interval)
        for server in pool.servers if keys.uptime else ():
            _plan_failure(sim, server)
    for number, (p, outage) in enumerate(sim.system.outages):
        sim.calendar.set(OUTAGE, Outage(number, p, outage.servers, outage.lasts), outage.at)


def change_servers(sim: Sim, events: list[Event]) -> None:
    for kind, owner, _ in events:
        if kind == RECOVERY:
            on_recovery(sim, owner)
        elif kind == REPAIR:
            on_repair(sim, owner)
        elif kind == STARTUP:
            on_startup(sim, owner)
        elif kind == ROSTER:
            on_roster(sim, owner)
        elif kind == FAILURE:
            on_failure(sim, owner)
        elif kind == OUTAGE:
            on_outage(sim, owner)
        elif kind == SCALING:
            on_scaling(sim, owner)
    for job in sorted(sim.displaced, key=lambda job: job.order):
        count_backlog(sim, job, -1)
        dispatch(sim, job)
    sim.displaced.clear()


def on_recovery(sim: Sim, server: Server) -> None:
    server.out = False
    update_duty(sim, server)


def on_repair(sim: Sim, server: Server) -> None:
    server.broken = False
    server.failures += 1
    update_duty(sim, server)
    _plan_failure(sim, server)


def on_startup(sim: Sim, server: Server) -> None:
    server.started = True
    update_duty(sim, server)


def on_roster(sim: Sim, pool: Pool) -> None:
    roster = sim.system.pools[pool.number].roster
    assert roster is not None
    set_count(sim, pool, roster.counts[pool.changes % len(roster.counts)])
    _plan_roster(sim, pool)


def on_failure(sim: Sim, server: Server) -> None:
    server.broken = True
    fail(sim, server)
    repair = sim.draws.repairs[server.pool][_failure(sim, server)]
    sim.calendar.set(REPAIR, server, sim.now + repair)


def on_outage(sim: Sim, outage: Outage) -> None:
    on_duty = [server for server in sim.pools[outage.pool].servers if server.on_duty]
    for server in on_duty[: outage.servers]:
        server.out = True
        fail(sim, server)
        sim.calendar.set(RECOVERY, server, sim.now + outage.lasts)


def on_scaling(sim: Sim, pool: Pool) -> None:
    settle_counts(sim, pool, sim.now)
    asked = max(ask_scaler(sim, pool), sim.system.pools[pool.number].min_count)
    set_count(sim, pool, int(rounded_up(min(asked, len(pool.servers)))))
    pool.recent_busy = pool.recent_duty = pool.recent_size = 0
    pool.changes += 1
    sim.calendar.set(SCALING, pool, (pool.changes + 1) * sim.interval)


def set_count(sim: Sim, pool: Pool, count: int) -> None:
    settle_counts(sim, pool, sim.now)
    before, pool.count = pool.count, count
    startup = sim.system.pools[pool.number].startup
    for server in pool.servers[min(before, count) : max(before, count)]:
        server.wanted = count > before
        server.started = server.wanted and (startup == 0 or server.running > 0)
        starting = server.wanted and not server.started
        sim.calendar.set(STARTUP, server, sim.now + startup if starting else math.inf)
        update_duty(sim, server)


def fail(sim: Sim, server: Server) -> None:
    while server.running:
        job = release(sim, server)
        if sim.system.pools[server.pool].on_failure == "resume":
            sim.displaced.append(job)
        else:
            count_backlog(sim, job, -1)
            lose(sim, job, abandoned=False)
    update_duty(sim, server)


def update_duty(sim: Sim, server: Server) -> None:
    """A server that is off duty gives up its lines, and any wasted service or move."""
    server.on_duty = server.wanted and server.started and not (server.broken or server.out)
    if not server.on_duty:
        while server.lines:
            job = next(iter(server.lines.values())).first()
            leave_line(sim, job)
            sim.displaced.append(job)
        server.activity = FREE if server.activity >= WASTING else server.activity
    refresh(sim, server)


def _plan_roster(sim: Sim, pool: Pool) -> None:
    roster = sim.system.pools[pool.number].roster
    assert roster is not None
    pool.changes += 1
    periods, place = divmod(pool.changes, len(roster.starts))
    origin = periods * (roster.period or math.inf) if periods else 0
    sim.calendar.set(ROSTER, pool, origin + roster.starts[place])


def _plan_failure(sim: Sim, server: Server) -> None:
    uptime = sim.draws.uptimes[server.pool][_failure(sim, server)]
    sim.calendar.set(FAILURE, server, sim.now + uptime)


def _failure(sim: Sim, server: Server) -> int:
    """The address of a server's present uptime and repair."""
    return repeated(server.failures, server.number - sim.pools[server.pool].servers[0].number)
