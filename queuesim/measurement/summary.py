"""From a policy's totals to its statistics and the state of each queue."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from queuesim.measurement.findings import number
from queuesim.measurement.sampling import Sample
from queuesim.measurement.statistics import Estimate, estimate, ratio, surely_positive
from queuesim.model.system import UNLIMITED, System
from queuesim.model.types import Bools, Floats
from queuesim.storage.records.run import PolicyRecord

STATES = ("stable", "saturated", "unstable")  # from best to worst
COUNTS = ("arrived", "served", "dropped", "remaining")


@dataclass
class Judged:
    """How one policy did."""

    document: PolicyRecord  # its part of `--json`
    scores: Floats  # its cost, or its reward, in each replication
    notes: list[str]


def summarise(
    name: str, system: System, sample: Sample, replay: bool, discounted: Floats | None
) -> Judged:
    after = sample.after
    growing = np.zeros(len(system.queues), np.bool_) if replay else _growing(system, sample)
    saturated = (sample.late.mean(axis=1) >= system.buffers / 2) & after["dropped"].any(axis=1)
    saturated &= system.buffers < UNLIMITED
    states = np.where(saturated, 1, 2 * growing)
    queues, notes = [], []
    for q, queue in enumerate(system.queues):
        found = _statistics(sample, slice(q, q + 1), q, bool(growing[q]))
        counts = {count: int(sample.whole[count][q].sum()) for count in COUNTS}
        queues.append({"name": queue.name, "status": STATES[states[q]], **found, **counts})
        if saturated[q]:
            notes.append(
                f"Under {name}, queue {queue.name} is saturated: it stays near its buffer of "
                f"{queue.buffer:,} and loses {found['loss']['mean']:.1%} of its arrivals."
            )
        elif growing[q]:
            notes.append(
                f"Under {name}, queue {queue.name} is unstable, or too slow to settle: it is still "
                f"growing at the horizon, at {number(sample.whole['remaining'][q].mean())} packets."
            )
    costs = (system.costs @ after["area"] + system.drop_costs @ after["dropped"]) / sample.span
    cost = estimate(costs if discounted is None else discounted).within()
    if growing.any() and discounted is None:
        cost = Estimate(cost.mean)
    document: Any = {
        "status": STATES[states.max()],
        "warmup": sample.warmup,
        "cost": cost._asdict(),
        **_statistics(sample, slice(None), -1, bool(growing.any())),
        "queues": queues,
    }
    return Judged(document, costs if discounted is None else discounted, notes)


def _statistics(sample: Sample, queues: slice, row: int, growing: bool) -> dict[str, Any]:
    total = {name: values[queues].sum(axis=0) for name, values in sample.after.items()}
    waiting = {
        "backlog": estimate(total["area"] / sample.span),
        "delay": ratio(total["delay"], total["served"]),
        **{name: estimate(values[row]) for name, values in sample.quantiles.items()},
    }
    # A growing queue has no steady state for an interval to be about.
    found = {name: Estimate(e.mean) if growing else e.within() for name, e in waiting.items()}
    found["loss"] = ratio(total["dropped"], total["arrived"]).within(0, 1)
    found["throughput"] = estimate(total["served"] / sample.span).within()
    found["utilisation"] = estimate(np.minimum(total["busy"] / sample.span, 1)).within(0, 1)
    return {name: each._asdict() for name, each in found.items()}


def _growing(system: System, sample: Sample) -> Bools:
    """Which queues are clearly longer late in the run than early on."""
    base = np.minimum(system.initial, sample.early.mean(axis=1))[:, None]
    early, late = sample.early - base, sample.late - base
    # Steady growth gives 4 times the early length. This rule needs no replications.
    growing: Bools = late.mean(axis=1) > 3 * early.mean(axis=1) + 100
    # Nor does this one, for a short run: a tenth of all that came is still there.
    kept = sample.whole["remaining"].mean(axis=1) - system.initial
    piled_up = kept > 0.1 * sample.whole["arrived"].mean(axis=1) + 20
    growing |= piled_up & (late.mean(axis=1) > 2.5 * early.mean(axis=1))
    if late.shape[1] > 1:
        growing |= surely_positive(late - 1.25 * early - 0.5, 0.999)
    # No policy can keep up with an overload, however short the run that fails to show it.
    unlimited = (system.buffers == UNLIMITED) & (system.rates > 0)
    with np.errstate(divide="ignore"):
        load = (system.rates[unlimited] / system.service_rates[unlimited]).sum()
    at_random = late.std(axis=1).any()  # clockwork can run at exactly full load
    if load > 1 + (-1e-9 if at_random else 1e-9) and not growing.any():
        growing[np.where(unlimited, sample.late.mean(axis=1), -1).argmax()] = True
    return growing
