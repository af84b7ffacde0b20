"""Refuse at once a run that would pass the limits on time or memory."""

from collections.abc import Collection

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model import capacity
from queuesim.model.system import System
from queuesim.policies.built_in import record_of
from queuesim.policies.effects import system_under
from queuesim.policies.policy import Policy, rules_in


def check_size(
    system: System, policies: Collection[Policy], horizon: float, replications: int
) -> None:
    capacity.check(system)
    _check_fleet(system, policies, horizon)
    fast = system.single_server and not system.continuous
    early = 2 * sum(source.early_jobs(horizon) for source in system.sources)
    if (events := early + event_rate(system, policies) * horizon) > 2 * limits.HORIZON and not fast:
        raise InputError(
            f"simulate.horizon: at these rates and service times it holds about "
            f"{events:.1e} events; the limit is {2 * limits.HORIZON:.0e}"
        )
    changes = sum(source.change_rate() for source in system.sources) * horizon
    if system.continuous and changes > 2 * limits.HORIZON:
        raise InputError(
            f"simulate.horizon: the rates would change about {changes:.1e} times in it; "
            f"the limit is {2 * limits.HORIZON:.0e}"
        )
    limit = limits.WAITING if fast else limits.RECORDS
    most = limit / min(replications, system.side_by_side)
    # What they do with a queue's jobs depends only on these two.
    distinct = {(id(policy.dispatcher), id(policy.scaler)): policy for policy in policies}
    met = [system_under(system, policy) for policy in distinct.values()] or [system]
    if any(_least_backlog(each, horizon, most) > most for each in met):
        raise InputError(
            f"queues: more than {limit:,} jobs would be waiting at once; "
            "set a buffer, or lower the horizon or the replications"
        )


def event_rate(system: System, policies: Collection[Policy]) -> float:
    """Servers that never waste a service or move are only as busy as the traffic makes them."""
    records = [record_of(each) for policy in policies for each in rules_in(policy.scheduler)]
    never_wastes = all(record and not record.wastes for record in records) and not system.switches
    return (system.job_event_rate if never_wastes else system.event_rate) + _scaling_rate(
        system, policies
    )


def _scaling_rate(system: System, policies: Collection[Policy]) -> float:
    interval = min((policy.interval for policy in policies), default=np.inf)
    return sum(bool(pool.max_count) for pool in system.pools) / interval


def _check_fleet(system: System, policies: Collection[Policy], horizon: float) -> None:
    rates = {
        "scalers: with so short an interval, they would be asked": _scaling_rate(system, policies)
    }
    rates["server: its servers would come and go"] = sum(pool.change_rate for pool in system.pools)
    for what, rate in rates.items():
        if rate * horizon > limits.CHANGES:
            raise InputError(
                f"{what} about {rate * horizon:.1e} times in a run of {horizon:,.6g}; "
                f"the limit is {limits.CHANGES:,}"
            )
    teams = np.unique(system.team_of, return_index=True)[1]
    places = int(system.servers_at[teams].sum())
    if places > limits.TEAM_PLACES and any(policy.dispatches for policy in policies):
        raise InputError(
            f"dispatchers: the queues have {len(teams):,} different sets of servers, which hold "
            f"{places:,} in all; the limit is {limits.TEAM_PLACES:,}"
        )


def check_endless_retries(system: System, horizon: float) -> None:
    """Requests that an overload leaves over retry once in each cycle, for the rest of the run."""
    for q in np.flatnonzero(system.persistent & (system.rates > system.service_rates)):
        queue, backoff, patience = system.queues[q], system.backoffs[q], system.patiences[q]
        gives_up = min(queue.timeout or np.inf, patience.mean if patience else np.inf)
        if not (queue.retry and backoff and queue.retry.factor == 1):
            continue
        cycle = backoff.mean + (gives_up if system.unbuffered[q] else 0)
        left_over = (system.rates[q] - system.service_rates[q]) * horizon / 2 - (queue.buffer or 0)
        retries = left_over / cycle / system.rates[q]
        if retries > limits.RETRIES:
            raise InputError(
                f"queues[{q}].retry: the servers cannot keep up, so its clients would retry about "
                f"{retries:,.0f} times for each request, and the limit is {limits.RETRIES:,}; "
                "give fewer attempts, or leave out simulate.horizon"
            )


def _least_backlog(system: System, horizon: float, most: float) -> float:
    """What overload alone must leave waiting, whatever the scheduler."""
    patient = np.array([patience is None for patience in system.patiences]) & ~system.leaky
    excess = np.maximum(system.rates - system.service_rates, 0) * horizon * patient
    alone = float(np.minimum(system.initial + excess, system.buffers).sum())
    keeping = patient & (system.buffers > most)  # the queues that lose no job before that
    if system.flows.sum() * horizon <= most or (system.routed and not keeping.all()):
        return alone
    if not 1 < (load := capacity.load(system, system.rates * keeping)) < np.inf:
        return alone
    slowest = system.pool_rates.min(where=keeping & (system.pool_rates > 0), initial=np.inf)
    servers = 1 if system.conflicts else system.counts.min()
    return max(alone, float((load - 1) * horizon * slowest * servers))
