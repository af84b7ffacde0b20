"""How a target fares in each interval, and the table `intervals`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.counting import Counts, is_over_time
from queuesim.analysis.measurement.statistics import USUAL, Estimate, means_by_row
from queuesim.model.metrics import METRICS
from queuesim.model.targets import Target
from queuesim.model.types import Bools, Floats, Ints
from queuesim.simulation.tally import SLACK
from queuesim.storage.records.run import Verdict, Worst

FEWEST = 10  # jobs, by which an interval of a log can be judged
# Where traffic is drawn, all replications bring new jobs, and more can be had. An interval then
# needs enough of them for this many to pass a limit, and for a mean as many as a p80 would.
ALLOWED = 50
MOST_UNFINISHED = 0.1  # of an interval's jobs, for the mean of the others to stand
# For a metric, the jobs that have yet to count in it.
_UNFINISHED = {"late": "present", "delay": "present", "wait": "waiting"}
_UNFINISHED |= {"loss": "at_risk", "abandonment": "at_risk"}


@dataclass(frozen=True)
class Stretches:
    """A target in each interval that has jobs, with thin ones joined to their neighbours.

    It is met in one if `tops` ÷ `bottoms` is at most `allowed`. Those are [stretch, replication].
    """

    target: Target
    firsts: Ints  # each one's first interval
    lasts: Ints
    has_jobs: Bools  # by interval
    tops: Floats
    bottoms: Floats
    pending: Floats  # unfinished jobs, which could yet join both

    @classmethod
    def of(cls, counts: Counts, target: Target, replay: bool, steady: bool = False) -> Self:
        """A `replay` meets the same jobs again and again. In `steady` traffic, the jobs that were
        there after the warm-up stand in for those that are unfinished."""
        tops, bottoms, pending = _parts(counts, target)
        if is_over_time(target.metric):
            jobs, least = bottoms.sum(axis=1), 0.0
        else:
            share = allowed_by(target) if _is_share_of_jobs(target) else 0
            one_miss = 1 / (share or 0.2)  # with fewer jobs, a single one would miss the target
            least = (
                max(FEWEST, one_miss) * counts.replications.sum() if replay else ALLOWED * one_miss
            )
            jobs = counts.sums["offered"][target.row].sum(axis=1)
        firsts, lasts = joined(jobs, least / SLACK)
        sums = (each * (jobs > 0)[:, None] for each in (tops, bottoms, pending * (not steady)))
        return cls(
            target, firsts, lasts, jobs > 0, *(np.add.reduceat(each, firsts) for each in sums)
        )

    @property
    def allowed(self) -> float:
        return allowed_by(self.target)

    def used(self, confidence: float = USUAL) -> Floats:
        """[mean, low or high, stretch]. A single replication's interval is its value."""
        found = means_by_row(self.tops, self.bottoms, confidence, _is_share_of_jobs(self.target))
        return found if self.tops.shape[1] > 1 else found[[0, 0, 0]]

    def unmet(self, confidence: float = USUAL) -> Bools:
        """Those that are not shown to meet it."""
        return np.asarray(~(self.used(confidence)[2] <= self.allowed * SLACK))

    def missed(self) -> Bools:
        """Those whose value is past the limit."""
        return np.asarray(self.used()[0] > self.allowed * SLACK)

    def intervals_of(self, chosen: Bools) -> Bools:
        """Which intervals have jobs in these stretches."""
        return self.spread(chosen.astype(np.float64)) > 0

    def spread(self, values: Floats) -> Floats:
        """Each stretch's value for each of its intervals, and NaN for one with no jobs."""
        found = np.full(len(self.has_jobs), np.nan)
        found[self.has_jobs] = values[self.lasts.searchsorted(np.flatnonzero(self.has_jobs))]
        return found

    def verdict(self, confidence: float) -> Verdict:
        """It takes every stretch to meet a target, so luck can hardly do that. But any one could
        miss it by bad luck, so they share the chance of that error, as Bonferroni has it."""
        shared = 1 - (1 - confidence) / max(len(self.firsts), 1)
        at_best = replace(self, bottoms=self.bottoms + self.pending)
        if (at_best.used(shared)[1] > self.allowed * SLACK).any():
            return "missed"
        if _is_share_of_jobs(self.target):
            unmet = replace(at_best, tops=self.tops + self.pending).unmet(confidence)
        else:
            unfinished = self.pending.sum(axis=1) > MOST_UNFINISHED * self.bottoms.sum(axis=1)
            unmet = self.unmet(confidence) | unfinished
        return "unclear" if unmet.any() else "met"

    def worst(self, counts: Counts) -> Worst | None:
        used, intervals = self.used(), counts.intervals
        if np.isnan(used[0]).all():
            return None
        # Where no value is past the limit, it is the one that is most in doubt.
        doubtful = not self.missed().any() and self.unmet().any()
        at = int(np.nanargmax(used[2 if doubtful else 0]))
        mean, low, high = (
            1 - used[[0, 2, 1], at] if self.target.of_all_jobs else used[:, at]
        ).tolist()
        value = Estimate(mean, low, high) if self.tops.shape[1] > 1 else Estimate(mean)
        start, end = float(intervals.starts[self.firsts[at]]), intervals.end_of(self.lasts[at])
        return {**value.record(), "start": start, "end": end, "when": intervals.when(start, end)}


def allowed_by(target: Target) -> float:
    """Its limit, or for a percentile the share of jobs that may be over that."""
    return round(1 - target.metric.rank / 100, 12) if target.metric.rank else target.limit


def joined(jobs: Floats, least: float) -> tuple[Ints, Ints]:
    """The first and last intervals of stretches that have at least so many jobs, if all have.

    A thin one joins its nearer neighbour, so an evening's last jobs stay with that evening.
    """
    stretches: list[tuple[int, int, float]] = []

    def join_the_last_two() -> None:
        (first, _, before), (_, last, held) = stretches[-2:]
        stretches[-2:] = [(first, last, before + held)]

    for place in np.flatnonzero(jobs > 0).tolist():
        thin = bool(stretches) and stretches[-1][2] < least
        if (
            thin
            and stretches[1:]
            and stretches[-1][0] - stretches[-2][1] < place - stretches[-1][1]
        ):
            join_the_last_two()
            thin = False
        stretches.append((place, place, jobs[place]))
        if thin:
            join_the_last_two()
    if stretches[1:] and stretches[-1][2] < least:
        join_the_last_two()
    firsts, lasts = np.array([each[:2] for each in stretches], np.int64).reshape(-1, 2).T
    return firsts, lasts


def table(
    counts: Counts, targets: Sequence[Target], queues: Sequence[str], visits: Floats
) -> pd.DataFrame:
    """Without the column `policy`. `visits` is how often each interval came in a replication."""
    found: dict[tuple[int, str], Floats] = {}
    for row in -1, *range(len(queues)):
        jobs, each = counts.sums["offered"][row], visits[:, None] * counts.replications
        found[row, "arrivals"] = means_by_row(jobs, each, USUAL, of_jobs=False)
        names = ["server_count"] * (row < 0) + ["wait", "loss"]
        own = [target for target in targets if target.row == row]
        for target in [Target(None if row < 0 else row, METRICS[name], 0) for name in names] + own:
            tops, bottoms, _ = _parts(counts, target)
            used = means_by_row(tops, bottoms, USUAL, _is_share_of_jobs(target))
            name = target.metric.name
            found[row, name] = _percentiles(counts, target, used) if target.metric.rank else used
            if target.of_all_jobs:
                found[row, f"within_{name}"] = 1 - used[[0, 2, 1]]
    parts = [
        pd.DataFrame(
            {"queue": queues[row] if row >= 0 else "", "start": counts.intervals.starts}
            | {"metric": name, **dict(zip(Estimate._fields, values, strict=True))}
        )[(visits > 0) | bool(counts.intervals.period)]
        for (row, name), values in found.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _is_share_of_jobs(target: Target) -> bool:
    metric = target.metric
    return target.of_all_jobs or (metric.unit == "share" and not is_over_time(metric))


def _parts(counts: Counts, target: Target) -> tuple[Floats, Floats, Floats]:
    """What a target allows, over what; and the jobs that are in neither yet."""
    if not target.of_all_jobs:
        tops, bottoms = counts.parts(target.metric, target.row)
        tops = np.minimum(tops, bottoms) if target.metric.unit == "share" else tops
        left = _UNFINISHED.get(target.metric.name)
        return tops, bottoms, np.maximum(counts.sums[left][target.row], 0) if left else 0 * tops
    t = counts.targets.index(target)
    jobs = np.maximum(counts.sums["offered"][target.row] - counts.pending[t], 0)
    return np.clip(counts.over[t], 0, jobs), jobs, np.maximum(counts.pending[t], 0)


def _percentiles(counts: Counts, target: Target, over: Floats) -> Floats:
    """Of all jobs, so NaN among the lost. The share over it is taken to be as uncertain as the
    share `over` the limit is, in proportion to their binomial errors."""
    t, allowed = counts.targets.index(target), allowed_by(target)
    times, edges = counts.times[t], counts.bins[t]
    total = times.sum(axis=1) + counts.sums["lost"][target.row].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        middle = (over[1] + over[2]) / 2
        half = (over[2] - middle) * np.sqrt(allowed * (1 - allowed) / (middle * (1 - middle)))
        half = np.where(over[2] == over[1], 0, half)
        needed = (1 - allowed + np.array([0 * half, -half, half])) * total / SLACK
    reached = times.cumsum(axis=1) >= np.maximum(needed, 1e-9)[..., None]
    at = reached.argmax(axis=2)
    found = np.array([np.sqrt(edges[at[0] - 1] * edges[at[0]]), edges[at[1] - 1], edges[at[2]]])
    found = np.where(reached.any(axis=2), found * (at > 0), math.nan)
    # A time that is binned with the limit must fall on the side that the jobs' shares show.
    beyond = np.maximum(found, math.nextafter(target.limit, math.inf))
    return np.asarray(np.where(over <= allowed * SLACK, np.minimum(found, target.limit), beyond))
