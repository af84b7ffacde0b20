"""Sums over time, and the clock of a server that shares its time.

Both engines use these: on objects in SimPy, and on records with the same fields when compiled.

The sum of a count over time is the count × the time now, less an offset: each change × the time at
which it was made. So a change costs one product, and `settle_...` works out the sums when they are
read.

A server's jobs advance together on its virtual clock. With a `factor` of slowdown, that clock runs
at 1 ÷ factor, and is `lag` behind the real one. Each job has a fixed `end` on it.
"""

import math
from typing import Any

from queuesim.jit import helper


@helper
def discounted(start: float, span: float, log_discount: float, continuous: bool) -> float:
    """The integral of the discount factor over a stretch of time, or its sum over those slots."""
    if log_discount == 0:
        return span
    unit = log_discount if continuous else math.expm1(log_discount)
    return math.exp(log_discount * start) * math.expm1(log_discount * span) / unit


@helper
def loss_weight(sim: Any) -> float:
    """The discount on a job that is lost now. In slots, it counts in the one that has ended."""
    return math.exp(sim.log_discount * (sim.now - (not sim.continuous)))


@helper
def set_clock(sim: Any, now: float) -> None:
    sim.now, sim.discounted_now = now, discounted(0, now, sim.log_discount, sim.continuous)


@helper
def change_backlog(sim: Any, queue: Any, change: int) -> None:
    queue.backlog += change
    queue.area_offset += change * sim.discounted_now


@helper
def change_serving(sim: Any, queue: Any, change: int) -> None:
    queue.serving += change
    queue.busy_offset += change * sim.now


@helper
def change_serving_gone(sim: Any, queue: Any, change: int) -> None:
    queue.serving_gone += change
    queue.wasted_offset += change * sim.now


@helper
def change_retrying(sim: Any, queue: Any, change: int) -> None:
    queue.retrying += change
    queue.retry_offset += change * sim.now


@helper
def settle_queue(sim: Any, queue: Any, time: float) -> None:
    span = discounted(0, time, sim.log_discount, sim.continuous)
    queue.area = _summed(queue.backlog, span, queue.area_offset)
    queue.busy = _summed(queue.serving, time, queue.busy_offset)
    queue.wasted = _summed(queue.serving_gone, time, queue.wasted_offset)
    queue.retry_area = _summed(queue.retrying, time, queue.retry_offset)


@helper
def settle_pool(sim: Any, pool: Any, time: float) -> None:
    pool.busy = _summed(pool.used, time, pool.busy_offset) * pool.share
    settle_counts(sim, pool, time)


@helper
def _summed(count: int, time: float, offset: float) -> float:
    return max(count * time - offset, 0.0)  # rounding must not make it negative


@helper
def settle_counts(sim: Any, pool: Any, time: float) -> None:
    """Bring up to date the sums that change only where servers come and go."""
    since, span = pool.counted_since, time - pool.counted_since
    pool.duty += pool.ready * span
    pool.asked += pool.count * span
    pool.paid += pool.paying * discounted(since, span, sim.log_discount, sim.continuous)
    pool.recent_busy += pool.used * pool.share * span
    pool.recent_duty += pool.ready * span
    pool.counted_since = time


@helper
def settle_server(sim: Any, pool: Any, server: Any) -> None:
    """After a server has changed: close the time since its last change, and note its new rates."""
    if sim.fleet:
        _settle_fleet_server(sim, pool, server)
    change_used(sim, pool, server, min(server.running, pool.places) * server.on_duty - server.used)


@helper
def change_used(sim: Any, pool: Any, server: Any, change: int) -> None:
    server.used += change
    pool.used += change
    server.busy_offset += change * sim.now
    pool.busy_offset += change * sim.now


@helper
def _settle_fleet_server(sim: Any, pool: Any, server: Any) -> None:
    span, server.since = sim.now - server.since, sim.now
    settle_counts(sim, pool, sim.now)
    server.duty += server.ready * span
    paid = server.wanted or server.running > 0
    pool.paying, server.paid = pool.paying + paid - server.paid, paid
    pool.ready, server.ready = pool.ready + server.on_duty - server.ready, server.on_duty
    # Each returns to exactly 0 when it can, so that rounding neither piles up nor breaks a tie.
    server.lag = server.lag + (span - span / server.factor) if server.running else 0.0
    server.work = server.work - span * server.rate if server.running + server.waiting else 0.0
    server.speed = server.speed if server.running else 0.0
    server.factor = _factor(sim, pool, server.running)
    server.rate = server.speed / server.factor


@helper
def _factor(sim: Any, pool: Any, running: int) -> Any:
    if running == 0:
        return 1.0
    if pool.factors:
        return sim.factors[pool.factors + running - 1]
    return 1 + pool.slowdown * (running - 1)


@helper
def virtual_time(server: Any, now: float) -> Any:
    span = now - server.since
    return now - (server.lag + (span - span / server.factor))


@helper
def real_time(server: Any, end: float) -> Any:
    """When a server that has just been settled reaches this time on its virtual clock."""
    left = max(end - (server.since - server.lag), 0.0)
    return max(end + server.lag + left * (server.factor - 1), server.since)


@helper
def work_left(server: Any, now: float) -> Any:
    """The size left of a server's own jobs, waiting and in service."""
    return max(server.work - (now - server.since) * server.rate, 0.0)
