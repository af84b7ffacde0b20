"""From a policy's totals to its statistics, the state of each queue, and its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import pandas as pd

from queuesim.analysis.measurement import intervals as by_interval
from queuesim.analysis.measurement.estimates import Estimates
from queuesim.analysis.measurement.sampling import COUNTS
from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.timeline import Timeline
from queuesim.analysis.measurement.verdicts import judge_target, overall
from queuesim.model.metrics import COST, METRICS, reported
from queuesim.model.targets import Target
from queuesim.model.types import Floats
from queuesim.storage.records.run import PolicyRecord, PoolRecord, QueueRecord


@dataclass
class Judged:
    """How one policy did."""

    document: PolicyRecord  # its part of `--json`
    scores: Floats  # its cost, or its reward, in each replication
    timeline: Timeline | None = None
    overloaded: bool = False  # no policy could have kept up
    spent: dict[float, Floats] = field(default_factory=dict)  # its cost up to some times
    intervals: pd.DataFrame | None = None  # its rows of that table
    server_counts: Floats | None = None  # in each replication
    servers: Floats | None = None  # as in `Sample`


def summarise(found: Estimates, targets: Sequence[Target] = ()) -> Judged:
    system, sample, diagnosis = found.system, found.sample, found.diagnosis
    metrics = reported(system.continuous, (target.metric for target in targets), system.clients)

    def measures(row: int) -> dict[str, object]:
        heavy = found.heavy_tail(METRICS["delay"], row)
        own = [metric for metric in metrics if row < 0 or not metric.whole_only]
        intervals = {metric.name: found.of(metric, row).record() for metric in own}
        return {**intervals, **({"heavy_tail": heavy} if heavy else {})}

    counts = {name: sample.counts[name].sum(axis=1).astype(np.int64).tolist() for name in COUNTS}
    queues = [
        {"name": queue, "status": diagnosis.status(q), **measures(q)}
        | {name: each[q] for name, each in counts.items()}
        | ({"starved": True} if diagnosis.starved[q] else {})
        for q, queue in enumerate(system.names)
    ]
    run = {"status": diagnosis.status(-1), "warmup": sample.warmup}
    run |= {"horizon": sample.schedule.horizon, "replications": sample.replications}
    document = cast(PolicyRecord, run | {"cost": found.of(COST, -1).record()} | measures(-1))
    document["queues"] = cast(list[QueueRecord], queues)
    document["servers"] = _pools(found)
    if system.clients:
        document["requests"] = {name: each[-1] for name, each in counts.items()}
    if system.scales:
        document["scales"] = True
    if diagnosis.recovery:
        document["recovery"] = diagnosis.recovery.record
    if sample.servers.size:
        busy, duty, _ = sample.servers[:, sample.servers[1] > 0]
        shares = np.minimum(busy / duty, 1).tolist() or [0.0]
        document["balance"] = {"least": min(shares), "most": max(shares)}
    if sample.schedule.end < sample.schedule.horizon:
        document["until"] = sample.schedule.end
    if unfinished := _unfinished(found):
        document["unfinished"] = unfinished
    if targets:
        document["verdicts"] = [judge_target(found, target) for target in targets]
        document["targets"] = overall(document["verdicts"])
    judged = Judged(document, sample.costs, sample.timeline, diagnosis.overloaded, sample.spent)
    judged.server_counts = sample.sums["paid"][-1] / sample.span
    judged.servers = sample.servers if sample.servers.size else None
    if (each := sample.by_interval) and each.intervals.binding:
        visits = each.intervals.visits(sample.warmup, sample.schedule.end)
        judged.intervals = by_interval.table(each, targets, system.names, visits)
    if found.discounted is not None:
        judged.scores, judged.spent = found.discounted, {}
    return judged


def _unfinished(found: Estimates) -> int:
    """The jobs left at the end, if there are enough to flatter the delays; otherwise 0."""
    sample, diagnosis = found.sample, found.diagnosis
    left, served = sample.counts["remaining"].mean(axis=1), sample.jobs["served"].mean(axis=1)
    retrying = (left[-1] - left[:-1].sum()) * np.array([bool(q.retry) for q in found.system.queues])
    left, served = left[:-1] + retrying, served[:-1]
    if found.replay:  # which is meant to account for every job of the log
        matters = left[list(found.system.recordings)].any()
    else:
        waiting = left - found.system.places_at
        matters = ((waiting > 0.01 * served + 5) | (left > 0.1 * served + 5)).any()
    troubled = (diagnosis.unstable | diagnosis.starved).any()
    return int(sample.counts["remaining"][-1].sum()) if matters or troubled else 0


def _pools(found: Estimates) -> list[PoolRecord]:
    system, sample = found.system, found.sample
    shares = np.minimum(sample.sums["pools"] / np.maximum(sample.sums["duty"], 1e-300), 1)
    metric = METRICS["utilisation"]
    return [
        PoolRecord(name=pool.name, utilisation=found.reported(estimate(busy), metric, -1).record())
        for pool, busy in zip(system.pools, shares, strict=True)
    ]
