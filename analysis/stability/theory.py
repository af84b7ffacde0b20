"""The stability regions that are known in closed form.

A region is given by its gauge, which is proportional to the rates, and under 1 inside.
"""

from collections.abc import Callable, Sequence

import numpy as np

from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Policy, schedulers_in
from queuesim.model.scheduling.rules import RULES
from queuesim.model.system import System
from queuesim.model.types import Floats

Gauge = Callable[[Floats], float]

_BLIND_TO_CHANNELS = {"lqf", "priority", "exhaustive", "round_robin"}
_MINDFUL = {"lcq", "max_weight", "oldest_first"}


def of_policy(policy: Policy, system: System) -> Gauge | None:
    """None where theory is silent, as it is on users' own schedulers."""
    if (served := _service(policy, system)) is not None:
        return lambda rates: float(_ratios(rates, served).max())
    kinds = {_kind(scheduler, system) for scheduler in schedulers_in(policy)}
    if system.switches and kinds != {"exhaustive"}:
        return None
    if not system.channels:
        return system.load if kinds <= _BLIND_TO_CHANNELS | _MINDFUL else None
    if kinds <= _BLIND_TO_CHANNELS:  # a slot is wasted only on a queue that is cut off
        return lambda rates: float(_ratios(rates, _alone(system)).sum())
    return system.load if kinds == {"lcq"} or kinds == {"max_weight"} else None


def of_best_mixture(parts: Sequence[Policy], system: System) -> Gauge | None:
    """The rates that some fixed mixture sustains, which is all that a learner could reach."""
    if any(of_policy(part, system) == system.load for part in parts):
        return system.load
    services = [s for part in parts if (s := _service(part, system)) is not None]
    if len(services) < len(parts):
        return None
    from scipy.optimize import LinearConstraint, milp  # with less overhead than linprog

    def least_time(rates: Floats) -> float:
        enough = LinearConstraint(np.array(services).T, lb=rates)
        found = milp(np.ones(len(parts)), constraints=enough)
        return float(found.fun or 0) if found.success else np.inf

    return least_time


def _kind(scheduler: Scheduler, system: System) -> str | None:
    """What a built-in amounts to, unless its numbers leave a queue out."""
    kind, params = scheduler.kind, scheduler.params
    if RULES.get(kind) is not scheduler.rule:
        return None
    if kind == "random_ties":
        kind, params = "max_weight" if params[-1] else "lqf", params[:-1]
    if kind == "priority" and len(params) < len(system.queues):
        return None
    return None if kind == "max_weight" and system.channels and min(params) == 0 else kind


def _alone(system: System) -> Floats:
    """Each queue's rate of service if it had the server to itself."""
    return np.asarray(system.service_rates * [queue.connected for queue in system.queues])


def _service(policy: Policy, system: System) -> Floats | None:
    """Each queue's rate of service, under a policy that never looks at the state."""
    shares = None if system.switches else _shares(policy, len(system.queues))
    if shares is None:
        return None
    times = shares * np.array([service.mean for service in system.services])
    return np.asarray(times / times.sum() * _alone(system))


def _shares(policy: Policy, queues: int) -> Floats | None:
    if isinstance(policy, Scheduler):
        if policy.rule is RULES["serve"] and 0 <= policy.params[0] < queues:
            return np.eye(1, queues, int(policy.params[0])).ravel()
        return np.array(policy.params) if policy.rule is RULES["random"] else None
    parts = [shares for part in policy.parts if (shares := _shares(part, queues)) is not None]
    known = policy.kind == "fixed" and len(parts) == len(policy.parts)
    return np.array(policy.numbers @ np.array(parts), float) if known else None


def _ratios(rates: Floats, served: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.divide(rates, served, out=np.zeros(len(rates)), where=rates > 0)
