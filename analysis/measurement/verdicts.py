"""Whether a target is met, and how near a policy came to its targets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement.estimates import Estimates
from queuesim.analysis.measurement.intervals import Stretches
from queuesim.analysis.measurement.statistics import Distribution, Estimate, share
from queuesim.model.metrics import COST
from queuesim.model.targets import Target
from queuesim.model.types import Floats
from queuesim.simulation.tally import SLACK
from queuesim.storage.records.run import PolicyRecord, TargetRecord, Verdict

FEWEST = 30  # jobs, for a mean to meet a target


class _Standing(NamedTuple):
    """A target is met if `used` is at most `allowed`."""

    value: Estimate  # of its metric
    used: Estimate  # the same, or for a percentile the share of jobs over the limit
    allowed: float
    best: float = 0  # how far the unfinished jobs could lower `used`
    worst: float = 0  # and raise it


def judge_target(found: Estimates, target: Target) -> TargetRecord:
    metric, row, diagnosis = target.metric, target.row, found.diagnosis
    standing = _standing(found, target)
    discounted = metric is COST and found.discounted is not None
    value = standing.value if discounted else found.reported(standing.value, metric, row)
    record = TargetRecord(
        queue=None if target.queue is None else found.system.names[row],
        metric=metric.name,
        limit=target.limit,
        mean=value.mean,
        low=value.low,
        high=value.high,
        verdict="unclear",
    )
    if target.implied:
        record["implied"] = True
    if target.of_all_jobs:
        steady = not diagnosis.has_no_steady(metric, row)
        mean, high, low = (None if end is None else 1 - end for end in standing.used)
        record["within"], record["needed"] = mean, round(1 - standing.allowed, 12)
        record["within_low"], record["within_high"] = (low, high) if steady else (None, None)
    if discounted:
        record["verdict"] = _verdict(standing.used, standing.allowed, found.replay)
    elif cause := diagnosis.against(metric, row):
        record["verdict"], record["cause"] = "missed", cause
    elif found.heavy_tail(metric, row) == "infinite":
        record["verdict"], record["cause"] = "missed", "infinite"
    elif metric.name == "loss" and not _can_lose(found, row):
        record.update({"mean": 0.0, "low": 0.0, "high": 0.0, "verdict": "met"})
    else:
        _decide(record, found, target, standing)
        _add_intervals(record, found, target)
    return record


def stretches_of(found: Estimates, target: Target) -> Stretches | None:
    if not (counts := found.sample.by_interval):
        return None
    return Stretches.of(counts, target, found.replay, found.sample.schedule.steady)


def _add_intervals(record: TargetRecord, found: Estimates, target: Target) -> None:
    """Name the worst. With `every`, each has its say in the verdict, beside the whole run."""
    counts, stretches = found.sample.by_interval, stretches_of(found, target)
    if not (counts and stretches and (worst := stretches.worst(counts))):
        return
    if not counts.intervals.binding:
        if len(stretches.firsts) > 1 and (stretches.tops.any()):
            record["worst"] = worst
        return
    record["worst"], record["intervals"] = worst, len(stretches.firsts)
    record["missed"] = int(stretches.missed().sum())
    judged = found.sample.replications > 1 or found.replay
    if not (judged and stretches.allowed) or record["verdict"] == "missed":
        return  # a limit of 0 is met in each only if it is met in the whole
    verdict = stretches.verdict(found.confidence)
    if verdict == "missed" and not (found.system.initial.any() and record.get("doubt") == "short"):
        record["verdict"] = "missed"
        record.pop("doubt", None)
    elif verdict != "met" and record["verdict"] == "met":
        record["verdict"] = "unclear"
        if not stretches.unmet(found.confidence).any():
            record["doubt"] = "unfinished"


def _decide(record: TargetRecord, found: Estimates, target: Target, standing: _Standing) -> None:
    """By the interval, unless the run flatters or wrongs the policy."""
    metric, row, (value, used, allowed, best, worst) = target.metric, target.row, standing
    if used is value and record["high"] is not None:
        used = used._replace(high=record["high"])  # which allows for the sizes not yet seen
    if not allowed and used.low is not None:
        # One such job misses a limit of 0. That there never is one, only clockwork can show.
        if used.mean or found.diagnosis.clockwork:
            used = Estimate(used.mean, used.mean, used.mean)
        else:
            record["doubt"] = "never"
            return
    verdict = _verdict(used, allowed, found.replay)
    # Steady traffic that starts from empty can only look too good.
    understates = found.sample.schedule.steady and not found.system.initial.any()
    if verdict == "missed" and (understates or not found.diagnosis.is_short(row)):
        record["verdict"] = _verdict(used, allowed + best, found.replay, otherwise="missed")
    elif found.heavy_tail(metric, row):
        record["doubt"] = "heavy_tail"
    elif found.diagnosis.is_short(row) or (verdict == "met" and _too_few(found, target)):
        record["doubt"] = "short"
    elif verdict == "met":
        record["verdict"] = _verdict(used, allowed - worst, found.replay, otherwise="met")
    if record["verdict"] == "unclear" and verdict != "unclear":
        record.setdefault("doubt", "unfinished")


def _too_few(found: Estimates, target: Target) -> bool:
    """Whether a mean rests on so few jobs, as a rare class's may, that all could be lucky ones."""
    sample, metric, row = found.sample, target.metric, target.row
    is_mean = metric.unbounded and not metric.rank
    by_chance = sample.schedule.steady and not found.diagnosis.clockwork
    return bool(is_mean and by_chance and 0 < sample.jobs["served"][row].sum() < FEWEST)


def _verdict(
    used: Estimate, allowed: float, replay: bool, otherwise: Verdict | None = None
) -> Verdict:
    """By the whole interval, or by the value of a replay that has none."""
    mean, low, high = used
    if low is None or high is None:
        if mean is None or not replay:
            return "unclear"
        low = high = mean
    found: Verdict = (
        "met" if high <= allowed * SLACK else "missed" if low > allowed * SLACK else "unclear"
    )
    return found if otherwise in (None, found) else "unclear"


def _standing(found: Estimates, target: Target) -> _Standing:
    metric, row = target.metric, target.row
    if target.of_all_jobs:
        return _of_all_jobs(found, target)
    if metric is COST and found.discounted is not None:
        value = found.of(metric, row)
        return _Standing(value, value, target.limit)
    if metric.unit == "share" and not metric.whole_only:  # of jobs, and not of time
        some, jobs = (each[row] for each in found.sample.parts(metric))
        cluster = found.late_cluster(row) if metric.name == "late" else found.pile(row)
        value, pending = share(some, jobs, found.confidence, cluster), _pending(found, row)
        if metric.name == "late":
            return _Standing(value, value, target.limit, *_sway(value, jobs, pending))
        # A job that is in a queue can still be lost only if it gives up or goes on to another.
        may_be_lost = found.system.routed or any(found.system.patiences)
        waiting = _pending(found, row, "wait") * may_be_lost
        if found.system.clients or found.system.dropping.any():  # even one that is in service
            waiting = pending
        return _Standing(value, value, target.limit, 0, waiting / max(jobs.sum(), 1))
    value = found.measured(metric, row)
    worst = _delay_to_come(found, metric.name, row) if metric.of_served else 0.0
    return _Standing(value, value, target.limit, 0, worst)


def _of_all_jobs(found: Estimates, target: Target) -> _Standing:
    """A lost job is over any limit, and so is one that is unfinished but already past it."""
    metric, row, sample = target.metric, target.row, found.sample
    name, limit = (metric.top[0], target.limit) if metric.rank else ("wait", 0.0)
    served, unfinished = sample.served[name], sample.unfinished[name].row(row)
    edge = served.rounded(limit)
    past = unfinished[1] > edge
    replications, times, counts = (
        np.append(own, more[past]) for own, more in zip(served.row(row), unfinished, strict=True)
    )
    lost = sample.jobs["lost"][row]
    places = np.arange(len(lost)) % served.shape[1]  # by which the histograms are added up
    lost = np.bincount(places, lost).astype(np.float64)
    bins = replications, times, counts
    jobs = Distribution(bins, lost, edge, found.confidence, found.pile(row) ** 2)
    used = jobs.over(edge)
    pending = min(_pending(found, row, name), float(unfinished[2][~past].sum()))
    sway = _sway(used, jobs.jobs, pending)
    if not metric.rank:
        return _Standing(used, used, target.limit, *sway)
    # A time that is binned with its limit is not over it, though the bin's middle may be.
    exact = jobs.percentile(metric.rank)
    ends = zip(exact, found.unbinned(exact), strict=True)
    value = Estimate(
        *(min(end, limit) if end and own and own <= edge else end for own, end in ends)
    )
    return _Standing(value, used, round(1 - metric.rank / 100, 12), *sway)


def _pending(found: Estimates, row: int, time: str = "delay") -> float:
    """The jobs whose wait or delay is not yet known.

    In steady traffic, those that were there after the warm-up stand in for as many of them.
    """
    jobs = found.sample.jobs
    left = (
        jobs["present"][row].sum()
        - jobs["present_before"][row].sum() * found.sample.schedule.steady
    )
    return float(np.clip(left, 0, jobs["waiting" if time == "wait" else "present"][row].sum()))


def _sway(used: Estimate, jobs: Floats, pending: float) -> tuple[float, float]:
    """How far a share would fall if none of the pending jobs joined it, and rise if all did."""
    weight = pending / max(jobs.sum() + pending, 1)
    return weight * (used.mean or 0), weight * (1 - (used.mean or 0))


def _delay_to_come(found: Estimates, name: str, row: int) -> float:
    """How far a mean would rise if the pending jobs stayed until all were worked off."""
    sample, pending = found.sample, _pending(found, row, name)
    served = sample.jobs["served"][row].sum()
    if not pending or not served:
        return 0.0
    _, times, counts = sample.unfinished[name].row(row)
    stay = times @ counts / counts.sum() + pending / served * sample.span
    mean = sample.jobs[name][row].sum() / served
    return float(max(stay - mean, 0) * pending / (served + pending))


def _can_lose(found: Estimates, row: int) -> bool:
    system = found.system
    queues = range(len(system.queues)) if row < 0 else [row]
    lost = found.sample.jobs["lost"][row].any()
    drops = ~system.unbuffered | system.dropping
    gives_up = (system.patiences[q] or system.queues[q].timeout for q in queues)
    return bool(lost or drops[queues].any() or any(gives_up))


def overall(targets: Sequence[TargetRecord]) -> Verdict:
    found = {target["verdict"] for target in targets}
    return "missed" if "missed" in found else "unclear" if "unclear" in found else "met"


def excess(target: TargetRecord) -> float:
    """The value as a multiple of its limit. Without end if it is missed whatever its value."""
    mean, limit = target["mean"], target["limit"]
    if "intervals" in target:  # and then it goes by the worst of those
        mean = target["worst"]["mean"] or 0
        if "needed" in target:
            mean, limit = 1 - mean, 1 - target["needed"]
    if target["verdict"] == "missed" and mean is None and "cause" not in target:
        # Its percentile lies among the lost jobs: beyond any that has a value, but still ranked.
        return 1e15 * (2 - (target.get("within") or 0))
    if target["verdict"] == "missed" and (mean is None or mean <= limit or "cause" in target):
        return math.inf
    # A limit of 0 still has to rank those that miss it.
    return (mean or 0) / max(limit, 1e-12)


def furthest(policy: PolicyRecord) -> TargetRecord:
    """The target that a policy is furthest from meeting, or meets most narrowly."""
    targets = [t for t in policy["verdicts"] if t["verdict"] == policy["targets"]]
    return max(targets, key=excess)


def shortfall(policy: PolicyRecord) -> tuple[int, float]:
    """What ranks policies before their cost does: the less the better, and 0 if all are met."""
    if policy.get("targets", "met") == "met":
        return 0, 0.0
    return 1 + (policy["targets"] == "missed"), excess(furthest(policy))


def ties_with_best(policy: PolicyRecord) -> bool:
    """Whether its paired difference from the best policy may be 0."""
    servers = policy.get("extra_servers")
    mean, low, high = Estimate(**(servers if servers and servers["mean"] else policy["difference"]))
    return mean == 0 if low is None or high is None else low <= 0 <= high
