"""How a policy does at one point of a sweep, at the scenario's own buffers and horizon."""

from queuesim.analysis.measurement.estimates import Estimates
from queuesim.analysis.measurement.sampling import Sampler
from queuesim.analysis.measurement.schedule import plan
from queuesim.analysis.measurement.statistics import Estimate, ratio
from queuesim.analysis.measurement.status import Diagnosis
from queuesim.analysis.stability.inflow import always_stable
from queuesim.model.metrics import COST, METRICS
from queuesim.model.types import Keys
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.storage.journal import Row

MEANS = ("backlog", "loss", "delay", "cost")
ENDS = [f"{name}_{end}" for name in MEANS for end in ("low", "high")]
LONGEST = 32  # times the first horizon


def at(setup: Setup, policy: Policy, key: Keys, verdict: str) -> Row:
    """Each mean, with its 95% interval wherever there is a steady state for one to be about.

    At a stable point the default horizon doubles until they settle, or else they are left out.
    """
    system, simulate = setup.system, setup.scenario.simulate
    extensible = verdict == "stable" and simulate.horizon is None
    size = setup.horizon, simulate.replications, setup.warmup
    schedule = plan(system, *size, detail=not system.single_server, extensible=extensible)
    longest = extensible * LONGEST * schedule.horizon
    sampler = Sampler(setup.open(system, policy), system, key, simulate.replications, longest)
    for sample in sampler.samples(schedule):
        found = Estimates(Diagnosis(system, sample), longer=LONGEST)
        if not (drifts := found.diagnosis.drifts.any()):
            break
    if drifts and extensible:
        return dict.fromkeys(MEANS)
    grows = verdict == "unstable" and (system.unbuffered | always_stable(system)).all()
    means, ends = Row(), Row()
    for name in MEANS:
        metric = COST if name == "cost" else METRICS[name]
        by_little = name == "delay" and system.single_server
        measured = _delay(found) if by_little else found.measured(metric, -1)
        means[name], low, high = found.with_tails(measured, metric, -1)
        ends |= {f"{name}_low": low, f"{name}_high": high}
    return means if grows or drifts else means | ends


def _delay(found: Estimates) -> Estimate:
    """By Little's law, which spares the timing of every job."""
    area, arrived, dropped = (
        found.sample.sums[name][-1] for name in ("area", "arrived", "dropped")
    )
    least = 0.0 if found.system.continuous else 1.0  # which the horizon's edge could undercut
    return Estimate(
        *(end if end is None else max(end, least) for end in ratio(area, arrived - dropped))
    )
