"""The stability regions that theorems give. docs/stability.md lists them, with sources.

A region is given by its gauge, which is proportional to the rates, and under 1 inside.
"""

from collections.abc import Callable, Sequence

import numpy as np

from queuesim.analysis.stability.bounds import always_stable, is_network, serves_all
from queuesim.analysis.stability.inflow import Inflow
from queuesim.errors import InputError
from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.policies.built_in import record_of
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Decider, Policy, rules_in

Gauge = Callable[[Floats], float]

_NON_IDLING = {name for name, record in built_ins().items() if record.non_idling}
_BLIND_TO_CHANNELS = {name for name in _NON_IDLING if "connected" not in built_ins()[name].reads}


def of_policy(policy: Policy, inflow: Inflow) -> Gauge | None:
    """None where theory is silent, as it is on users' own schedulers."""
    system = inflow.system
    if not is_network(system, policy):
        return None
    kinds = {_kind(rule, system) for rule in rules_in(policy.scheduler)}
    if not system.single_server:
        return inflow.load if inflow.capped and _keeps_capacity(kinds, system) else None
    if (served := _service(policy.scheduler, system)) is not None:
        return lambda rates: float(_ratios(rates, served[system.open_queues]).max())
    if system.switches and kinds != {"exhaustive"}:
        return None
    if not system.channels:
        return inflow.load if kinds <= _NON_IDLING else None
    if kinds <= _BLIND_TO_CHANNELS:  # a slot is wasted only on a queue that is cut off
        return lambda rates: float(_ratios(rates, _alone(system)[system.open_queues]).sum())
    return inflow.load if kinds == {"lcq"} or kinds == {"max_weight"} else None


def of_best_mixture(parts: Sequence[Policy], inflow: Inflow) -> Gauge | None:
    """The rates that some fixed mixture sustains, which is all that a learner could reach."""
    system = inflow.system
    if not all(is_network(system, part) for part in parts):
        return None
    if any(of_policy(part, inflow) == inflow.load for part in parts):
        return inflow.load
    blind = (_service(part.scheduler, system) for part in parts)
    services = [service[system.open_queues] for service in blind if service is not None]
    if not services or len(services) < len(parts):
        return None
    from scipy.optimize import LinearConstraint, milp  # with less overhead than linprog

    def least_time(rates: Floats) -> float:
        enough = LinearConstraint(np.array(services).T, lb=rates)
        found = milp(np.ones(len(parts)), constraints=enough)
        if found.status not in (0, 2):  # neither solved nor infeasible
            raise InputError(f"the best mixture's region cannot be found: {found.message}")
        return float(found.fun or 0) if found.success else np.inf

    return least_time


def of_any_policy(policies: Sequence[Policy], system: System, overloaded: bool) -> str:
    """What theory says of all these policies at a point, where it knows nothing of their rules."""
    if always_stable(system).all():
        return "stable"
    overloaded = overloaded and all(serves_all(system, policy) for policy in policies)
    return "unstable" if overloaded and not system.single_server else "unknown"


def ignores_state(policy: Policy, system: System) -> bool:
    """Whether it offers each queue the same service however long the queues are."""
    return is_network(system, policy) and _service(policy.scheduler, system) is not None


def _keeps_capacity(kinds: set[str | None], system: System) -> bool:
    """Whether these rules are stable at every load under 1, beyond a plain server."""
    if system.switches or system.channels or (system.routed and system.logged_sizes):
        return False
    in_order = all(queue.discipline == "fifo" for queue in system.queues)
    prompt = not system.continuous or all(pool.preemptive for pool in system.pools)
    weighed = in_order and prompt and bool(system.costs.all())
    if system.conflicts:  # Tassiulas and Ephremides (1992)
        one_hop = len(system.pools) == 1 and not system.routed
        return kinds == {"max_weight"} and weighed and one_hop and bool(system.in_conflict.all())
    if weighed and kinds == {"max_pressure" if system.routed else "max_weight"}:
        return True  # Dai and Lin (2005)
    return kinds <= _NON_IDLING and _conserves_work(system, in_order)


def _conserves_work(system: System, in_order: bool) -> bool:
    """Whether not to idle is enough (Dai, 1995).

    It is if no two stations share a queue, and work comes back to a station from others only
    among stations of one queue each. Pools whose speeds are in proportion are one station.
    """
    from scipy.sparse.csgraph import connected_components

    speeds = system.speeds[system.speeds.any(axis=1)]
    stations = np.unique((speeds / speeds.max(axis=1, keepdims=True)).round(12), axis=0) > 0
    if (stations.sum(axis=0) > 1).any() or (system.routed and len(stations) > 1 and not in_order):
        return False
    links = stations @ (system.routing > 0) @ stations.T
    _, loops = connected_components(links, connection="strong")
    in_a_loop = np.bincount(loops)[loops] > 1
    return bool((stations[in_a_loop].sum(axis=1) == 1).all())


def _kind(scheduler: Rule, system: System) -> str | None:
    """What a built-in amounts to, unless its numbers leave a queue out."""
    kind, params, queues = scheduler.kind, scheduler.params, len(system.queues)
    if record_of(scheduler) is None:
        return None
    if kind == "random_ties":
        kind, params = "max_weight" if params[-1] else "lqf", params[:-1]
    if kind == "heaviest_set" or (
        kind == "max_pressure" and not (system.routed or system.conflicts)
    ):
        kind = "max_weight"
    if kind == "priority" and len(params) < queues:
        return None
    lopsided = kind in ("max_weight", "max_pressure") and min(params[:queues]) == 0
    return None if lopsided and (system.channels or kind == "max_pressure") else kind


def _alone(system: System) -> Floats:
    """Each queue's rate of service if it had the server to itself."""
    return np.asarray(system.service_rates * [queue.connected for queue in system.queues])


def _service(policy: Decider, system: System) -> Floats | None:
    """Each queue's rate of service, under a policy that never looks at the state."""
    shares = (
        _shares(policy, len(system.queues))
        if system.single_server and not system.switches
        else None
    )
    if shares is None:
        return None
    times = shares * np.array([service.mean for service in system.services])
    return np.asarray(times / times.sum() * _alone(system))


def _shares(policy: Decider, queues: int) -> Floats | None:
    if isinstance(policy, Rule):
        kind = policy.kind if record_of(policy) else None
        if kind == "serve" and 0 <= policy.params[0] < queues:
            return np.eye(1, queues, int(policy.params[0])).ravel()
        return np.array(policy.params) if kind == "random" else None
    parts = [shares for part in policy.parts if (shares := _shares(part, queues)) is not None]
    known = policy.kind == "fixed" and len(parts) == len(policy.parts)
    return np.array(policy.numbers @ np.array(parts), float) if known else None


def _ratios(rates: Floats, served: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.divide(rates, served, out=np.zeros(len(rates)), where=rates > 0)
