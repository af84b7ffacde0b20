"""From a policy's totals to its statistics, the state of each queue, and its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from queuesim.analysis.measurement import caveats
from queuesim.analysis.measurement.sampling import COUNTS, Sample
from queuesim.analysis.measurement.sampling.timeline import Timeline
from queuesim.analysis.measurement.statistics import Estimate, estimate, means, ratios
from queuesim.analysis.measurement.status import Diagnosis, diagnose
from queuesim.analysis.measurement.verdicts import overall, verdict
from queuesim.model.metrics import COST, METRICS, Metric
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats
from queuesim.storage.records.run import (
    Interval,
    PolicyRecord,
    PoolRecord,
    QueueRecord,
    TargetRecord,
)

BIN_ERROR = 2**-8  # the most that a histogram moves a time, as a share of it


@dataclass
class Judged:
    """How one policy did."""

    document: PolicyRecord  # its part of `--json`
    scores: Floats  # its cost, or its reward, in each replication
    notes: list[str] = field(default_factory=list)
    timeline: Timeline | None = None
    overloaded: bool = False  # no policy could have kept up


def summarise(
    name: str,
    system: System,
    sample: Sample,
    replay: bool,
    discounted: Floats | None,
    targets: Sequence[Target] = (),
) -> Judged:
    found, scores = diagnose(system, sample), sample.costs
    cost = _reported(estimate(scores), COST, found, -1)
    if discounted is not None:  # a total from the start, which needs no steady state
        scores, cost = discounted, estimate(discounted).within()

    values = {metric.name: _values(sample, metric) for metric in sample.metrics}
    logged = bool(system.recordings)

    def interval(metric: Metric, row: int) -> Interval:
        measured = values[metric.name][row]
        # A resampled log's replications can share their worst moment, and so all fall in one bin.
        if metric.rank and logged and (system.continuous or (measured.mean or 0) > 256):
            measured = measured.widened(BIN_ERROR)
        return _reported(measured, metric, found, row).record()

    def intervals(row: int) -> dict[str, Interval]:
        return {metric.name: interval(metric, row) for metric in sample.metrics}

    def judge(target: Target) -> TargetRecord:
        metric, row = target.metric, target.row
        if metric is COST:
            measured = cost
        elif metric.rank:
            each = sample.targeted[metric.name][row]
            measured = _reported(estimate(each), metric, found, row)
            # Whole slots are far from normal: a mix of 5s and 6s says nothing of passing 6.
            if not system.continuous and len(each) >= 10 and np.isfinite(each).all():
                measured = measured.within(each.min(), each.max())
        else:
            measured = _reported(values[metric.name][row], metric, found, row)
        record = TargetRecord(
            queue=None if target.queue is None else system.names[row],
            metric=metric.name,
            limit=target.limit,
            mean=measured.mean,
            low=measured.low,
            high=measured.high,
            verdict=verdict(measured, target.limit, replay),
        )
        if (metric is not COST or discounted is None) and (cause := found.against(metric, row)):
            record["verdict"], record["cause"] = "missed", cause
        return record

    counts = {count: sample.whole[count].sum(axis=1).astype(np.int64).tolist() for count in COUNTS}
    queues = [
        {"name": queue, "status": found.status(q), **intervals(q)}
        | {count: each[q] for count, each in counts.items()}
        for q, queue in enumerate(system.names)
    ]
    whole = {"status": found.status(-1), "warmup": sample.warmup, "cost": cost.record()}
    document = cast(PolicyRecord, whole | intervals(-1))
    document["queues"] = cast(list[QueueRecord], queues)
    document["servers"] = _pools(system, sample, found)
    if sample.schedule.end < sample.schedule.horizon:
        document["until"] = sample.schedule.end
    if unfinished := caveats.unfinished(system, sample, found, replay):
        document["unfinished"] = unfinished
    if targets:
        document["verdicts"] = [judge(target) for target in targets]
        document["targets"] = overall(document["verdicts"])
    notes = caveats.of_policy(name, system, sample, found, document)
    return Judged(document, scores, notes, sample.timeline, found.overloaded)


def value(sample: Sample, metric: Metric, row: int) -> Estimate:
    """A metric of one queue, or with -1 of the whole system, if there is a steady state."""
    return _values(sample, metric)[row]


def _values(sample: Sample, metric: Metric) -> list[Estimate]:
    if metric.rank:
        return means(sample.percentiles[metric.name])
    tops, bottoms = metric.parts(sample.sums)
    if metric.bottom not in (("time",), ("server_time",)):
        return ratios(tops, bottoms)
    return means(np.minimum(tops / bottoms, 1 if metric.unit == "share" else np.inf))


def _reported(measured: Estimate, metric: Metric, found: Diagnosis, row: int) -> Estimate:
    """Without an interval where there is no steady state for one to be about."""
    if found.has_no_steady(metric, row):
        return Estimate(measured.mean)
    return measured.within(0, 1 if metric.unit == "share" else np.inf)


def _pools(system: System, sample: Sample, found: Diagnosis) -> list[PoolRecord]:
    shares = np.minimum(sample.sums["pools"] / (sample.span * system.counts[:, None]), 1)
    metric = METRICS["utilisation"]
    return [
        PoolRecord(
            name=pool.name, utilisation=_reported(estimate(busy), metric, found, -1).record()
        )
        for pool, busy in zip(system.pools, shares, strict=True)
    ]
