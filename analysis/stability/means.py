"""How a policy does at one point of a sweep, at the scenario's own buffers and horizon."""

import numpy as np

from queuesim.analysis.measurement.estimates import Estimates
from queuesim.analysis.measurement.sampling import Sampler
from queuesim.analysis.measurement.schedule import plan
from queuesim.analysis.measurement.statistics import Estimate, ratio
from queuesim.analysis.measurement.status import Diagnosis
from queuesim.analysis.stability import trial
from queuesim.analysis.stability.bounds import always_stable
from queuesim.model.metrics import COST, METRICS
from queuesim.model.time_scales import least_horizon, periods
from queuesim.model.types import Keys
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.storage.journal import Row

MEANS = ("backlog", "loss", "delay", "cost")
ENDS = [f"{name}_{end}" for name in MEANS for end in ("low", "high")]
LONGEST = 32  # times the default horizon
FIRST = 8  # the default horizon is so many times the shortest that is tried
PRECISE = 0.01  # half an interval, as a share of its mean, that needs no longer run


def at(setup: Setup, policy: Policy, key: Keys, verdict: str) -> Row:
    """Each mean, with its 95% interval wherever there is a steady state for one to be about.

    At a stable point the default horizon doubles until they settle, or else they are left out.
    Where buffers hold an unstable policy, they are soon settled and precise, and the run stops.
    """
    system, simulate = setup.system, setup.scenario.simulate
    if verdict == "unstable" and any(q.retry and q.retry.attempts == np.inf for q in system.queues):
        return dict.fromkeys(MEANS)  # ever more jobs would retry, and the run would never end
    kept = system.without_buffers().buffers == system.buffers
    grows = verdict == "unstable" and (kept | always_stable(system)).all()
    extensible = verdict == "stable" and simulate.horizon is None
    early = verdict == "unstable" and not grows and _may_stop_early(setup, policy)
    first = setup.horizon / (FIRST if early else 1)
    size = first, simulate.replications, setup.warmup
    schedule = plan(system, *size, detail=not system.single_server, extensible=extensible)
    longest = schedule.horizon * (LONGEST if extensible else FIRST if early else 1)
    sampler = Sampler(setup.open(system, policy), system, key, simulate.replications, longest)
    for sample in sampler.samples(schedule):
        found = Estimates(Diagnosis(system, sample), longer=LONGEST * (FIRST if early else 1))
        estimates = {name: _estimate(found, name) for name in MEANS}
        short = sample.schedule.horizon < setup.horizon
        if short and not all(map(_is_precise, estimates.values())):
            continue
        if not (drifts := found.diagnosis.drifts.any()):
            break
    if drifts and extensible:
        return dict.fromkeys(MEANS)
    means, ends = Row(), Row()
    for name, (mean, low, high) in estimates.items():
        means[name] = mean
        ends |= {f"{name}_low": low, f"{name}_high": high}
    return means if grows or drifts else means | ends


def _may_stop_early(setup: Setup, policy: Policy) -> bool:
    """Only where the run's length is ours, and a part of it has all that the whole would meet."""
    system, simulate, first = setup.system, setup.scenario.simulate, setup.horizon / FIRST
    if simulate.horizon is not None or setup.warmup is not None or system.initial.any():
        return False
    steady = system.stationary and not (system.recordings or periods(system))
    slowest = trial.BURSTS * max(trial.rhythms(system, policy).values()) * system.tick
    whole = system.continuous or first.is_integer()
    return steady and whole and first >= max(least_horizon(system), slowest)


def _is_precise(estimate: Estimate) -> bool:
    mean, low, high = estimate
    if mean is None or low is None or high is None:
        return False
    return high - low <= 2 * PRECISE * mean


def _estimate(found: Estimates, name: str) -> Estimate:
    metric = COST if name == "cost" else METRICS[name]
    by_little = name == "delay" and found.system.single_server
    return found.with_tails(_delay(found) if by_little else found.measured(metric, -1), metric, -1)


def _delay(found: Estimates) -> Estimate:
    """By Little's law, which spares the timing of every job."""
    area, arrived, dropped = (
        found.sample.sums[name][-1] for name in ("area", "arrived", "dropped")
    )
    least = 0.0 if found.system.continuous else 1.0  # which the horizon's edge could undercut
    return Estimate(
        *(end if end is None else max(end, least) for end in ratio(area, arrived - dropped))
    )
