"""How the test for growth is set up for a system: where its runs start, and how long they are."""

import math
from dataclasses import replace

import numpy as np

from queuesim import limits
from queuesim.analysis.stability.bounds import always_stable
from queuesim.errors import InputError
from queuesim.model.queues import Queue
from queuesim.model.system import System, as_duration
from queuesim.model.types import Floats
from queuesim.policies.built_in import record_of
from queuesim.policies.dispatchers import admit
from queuesim.policies.policy import Policy, rules_in

SHORTEST = 2**14  # slots
BURSTS = 50  # the least T, in units of the system's slowest rhythm
RETRIES = 4  # of a request, at most, whose times count towards that rhythm
CROWD = 100  # jobs on one server, by which its throughput is close to its limit


def lengths(system: System, policy: Policy, longest: int) -> list[int]:
    """The values of T, in slots."""
    cause, slots = max(rhythms(system, policy).items(), key=lambda item: item[1])
    if (least := int(BURSTS * slots)) > longest:
        raise InputError(
            f"sweep.longest: {cause} here last about {slots:,.0f} slots, "
            f"so a verdict needs at least {least:,}"
        )
    # Until jobs start to abandon, they may hold up the other queues more and more.
    patience = max(each.mean if each else 0 for each in system.patiences) / system.tick
    shorter = (longest // 2**k for k in range(40, 0, -1))
    return [*(n for n in shorter if n >= max(least, SHORTEST, BURSTS * patience)), longest]


def rhythms(system: System, policy: Policy) -> dict[str, float]:
    """How many slots each kind of change takes. Over less than that, growth may be passing."""
    pools, unbounded = system.pools, ~always_stable(system)
    startup = max(pool.startup for pool in pools)
    patiences = [each for each, may in zip(system.patiences, unbounded, strict=True) if may]
    times = {
        "a roster's periods": [pool.roster.period or 0 for pool in pools if pool.roster],
        "a server's uptime and repair": [sum(pool.mean_times) for pool in pools if pool.uptime],
        "a scaler's interval and startup": [policy.interval + startup] * (policy.interval < np.inf),
        "a request's retries": list(map(_retrying, system.queues)),
        "jobs' patiences": [each.mean for each in patiences if each],
    }
    slots = {cause: max(each, default=0) / system.tick for cause, each in times.items()}
    return {"bursts or tours": system.time_scale} | slots


def shocked(system: System, policy: Policy) -> System:
    """With a backlog at the start, wherever a long one changes how the system behaves.

    From empty, a run could miss that a backlog feeds itself, or stop before a limit holds it.
    """
    limit = max(
        (r.params[0] for r in rules_in(policy.dispatcher) if record_of(r) and r.function is admit),
        default=0,
    )
    queues = []
    for q, (queue, crowd) in enumerate(zip(system.queues, _crowds(system), strict=True)):
        jobs = max(limit, crowd, queue.buffer or 0)
        if queue.timeout and queue.retry:  # enough that clients time out until their last attempt
            rate = min(system.service_rates[q], system.widths @ system.pool_rates[:, q])
            jobs = max(jobs, 2 * (_retrying(queue) * rate + system.servers_at[q]))
        most = limits.INITIAL // 100 if queue.buffer is None else queue.buffer
        initial = math.ceil(min(jobs, most, limits.INITIAL // 100)) if system.flows[q] else 0
        queues.append(queue.model_copy(update={"initial": initial}))
    return replace(system, queues=tuple(queues)) if any(q.initial for q in queues) else system


def _retrying(queue: Queue) -> float:
    """About how long a client goes on trying, if every attempt is lost."""
    if not queue.retry or not (backoff := as_duration(queue.retry.backoff)):
        return 0.0
    retries = range(int(min(queue.retry.attempts - 1, RETRIES)))
    return sum((queue.timeout or 0) + backoff.mean * queue.retry.factor**n for n in retries)


def _crowds(system: System) -> Floats:
    """For each queue, twice the jobs that would fill those of its servers that slow when full."""
    places = np.zeros(len(system.pools))
    for p, pool in enumerate(system.pools):
        jobs, slowdown = CROWD if pool.concurrency == np.inf else pool.concurrency, pool.slowdown
        if isinstance(slowdown, tuple):
            slows = jobs / slowdown[-1] < pool.throughput
        else:
            slows = pool.shares_time and (slowdown or 0) > 1
        places[p] = slows * jobs * pool.most
    return np.asarray(2 * places @ (system.speeds > 0))
