"""How a policy does at one point of a sweep, at the scenario's own buffers and horizon."""

import math

import numpy as np

from queuesim.analysis.measurement.sampling import Sample, measure
from queuesim.analysis.measurement.statistics import Estimate, estimate, ratio, surely_positive
from queuesim.analysis.measurement.status import END, LAST
from queuesim.analysis.measurement.summary import value
from queuesim.analysis.stability.inflow import always_stable
from queuesim.model.metrics import METRICS
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.storage.journal import Row

MEANS = ("backlog", "loss", "delay", "cost")
ENDS = [f"{name}_{end}" for name in MEANS for end in ("low", "high")]


def at(setup: Setup, policy: Policy, key: Keys, unstable: bool) -> Row:
    """Each mean, with its 95% interval wherever there is a steady state for one to be about."""
    system = setup.system
    size = setup.horizon, setup.scenario.simulate.replications, setup.warmup
    sample = measure(setup.open(system, policy), system, key, *size, detail=not system.plain)
    found = {
        "backlog": value(sample, METRICS["backlog"], -1).within(),
        "loss": value(sample, METRICS["loss"], -1).within(0, 1),
        "delay": _delay(system, sample),
        "cost": estimate(sample.costs).within(),
    }
    grows = unstable and (system.unbuffered | always_stable(system)).all()
    steady = not (grows or _drifts(sample))
    row: Row = {name: each.mean for name, each in found.items()}
    for name, each in found.items() if steady else ():
        row |= {f"{name}_low": each.low, f"{name}_high": each.high}
    return row


def _delay(system: System, sample: Sample) -> Estimate:
    """For a plain server by Little's law, which spares the timing of every job."""
    if not system.plain:
        return value(sample, METRICS["delay"], -1).within()
    area, arrived, dropped = (sample.sums[name][-1] for name in ("area", "arrived", "dropped"))
    least = 0.0 if system.continuous else 1.0  # which the horizon's edge could undercut
    return Estimate(
        *(end if end is None else max(end, least) for end in ratio(area, arrived - dropped))
    )


def _drifts(sample: Sample) -> bool:
    """Whether the backlog in the last quarter is surely unlike the one that was measured."""
    marks, areas = sample.schedule.marks, sample.course["area"].sum(axis=1)
    width = marks.end - marks.last
    if areas.shape[1] < 2 or math.isclose(width, 0) or sample.schedule.one_off:
        return False
    last, measured = (areas[END] - areas[LAST]) / width, sample.sums["area"][-1] / sample.span
    apart = np.array([last - measured, measured - last]) - 0.02 * measured - 0.5
    return bool(surely_positive(apart, 0.9999).any())
