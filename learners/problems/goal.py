"""What a learner is to lower, how rollouts stand against it, and how far inside targets to aim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from queuesim.model.metrics import METRICS
from queuesim.model.objective import LOSS_MARGIN
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints
from queuesim.simulation.tally import Tally
from queuesim.simulation.totals import Simulation

# A percentile is followed at its limit, at twice that and so on, to tell how far off it is.
LEVELS = 8
PRICE = 20  # missing a target by 1% weighs as much as this many percent of the cost
_WIDEST = 0.15  # margin; a run so short that it needs more would not show a target met anyway
_LEAST = 1e-9  # stands for a limit of 0, so that misses can still be ranked
_FURTHEST = 1e12
_TIE = 1e-6  # servers for a job, so that the cost decides only between equal counts


class Outcome(NamedTuple):
    """The last axis runs over rollouts. A target holds if `used` sums to no more than `allowed`."""

    cost: Floats  # [rollout]; on an MDP or an environment, minus the reward
    used: Floats  # [target, level, rollout]; only a percentile has more than the first level
    allowed: Floats
    growth: Floats  # [queue, rollout]: the change in the backlog
    served: Floats  # [queue, rollout]
    lost: Floats  # [queue, rollout]
    offered: Floats  # [rollout]: the jobs from outside

    @classmethod
    def of_costs(cls, cost: Floats) -> "Outcome":
        targets, queues = np.zeros((0, LEVELS, len(cost))), np.zeros((0, len(cost)))
        return cls(cost, targets, targets, queues, queues, queues, np.zeros(len(cost)))

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        if len(parts) == 1:
            return parts[0]
        return cls._make(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))

    def of(self, rollouts: slice | Ints) -> "Outcome":
        return Outcome._make(array[..., rollouts] for array in self)

    def loss(self) -> float:
        return float(self.lost.sum() / max(self.offered.sum(), self.lost.sum(), 1))

    def starves(self) -> bool:
        """Whether some queue loses jobs and has none served."""
        return bool((self.lost.any(axis=1) & ~self.served.any(axis=1)).any())

    def ratios(self) -> Floats:
        """[target, level]: what is used, as a multiple of what is allowed."""
        used, allowed = self.used.mean(axis=-1), self.allowed.mean(axis=-1)
        return np.asarray(used / np.maximum(allowed, used / _FURTHEST + 1e-300))

    def deviations(self) -> Floats:
        """Each rollout's part in the ratio's error, as a share of the ratio."""
        both = self.used, self.allowed
        used, allowed = (x / (x.mean(axis=-1, keepdims=True) + 1e-300) for x in both)
        return np.asarray(used - allowed * used.any(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Goal:
    discount: float | None = None  # for a unit of time
    targets: Sequence[Target] = ()
    span: float = 100_000  # the slots in each replication of the run that will judge the policy
    replications: int = 20
    slotted: bool = True
    loss_limit: float | None = None  # where losing jobs costs nothing, the most that may be lost
    counts_servers: bool = False  # whether the servers paid for come before the cost

    def spent(self, simulation: Simulation) -> Floats:
        """What is to be lowered, so far, in each replication."""
        system, totals = simulation.system, simulation.totals
        if not self.counts_servers:
            return totals.cost(system)
        return np.asarray(totals.pools.paid.sum(axis=0) + self._tie(system) * totals.cost(system))

    def owed(self, simulation: Simulation) -> Floats:
        """Roughly what the jobs that were sent to servers will yet add to that.

        A short rollout must be charged this, or piling jobs on a slow server would look cheap.
        """
        system, (jobs, work) = simulation.system, simulation.own_jobs()
        drained = work / system.throughputs.repeat(system.counts)[:, None]
        cost = np.average(system.costs, weights=system.flows + 1e-300)
        owed = cost * ((jobs + 1) / 2 * drained).sum(axis=0)
        return np.asarray(owed * (self._tie(system) if self.counts_servers else 1))

    def limiting_loss(self) -> "Goal":
        """With the loss limit as its last target, if it has one."""
        if self.loss_limit is None:
            return self
        return replace(self, targets=[*self.targets, self._loss_target])

    def missed(self, outcome: Outcome) -> float:
        """The excess of the target that is missed by the most, or 0."""
        return float(self.excess(outcome.ratios()).max(initial=0)) if self.targets else 0.0

    def best(self, outcomes: Sequence[Outcome]) -> int:
        """The one that costs least, with a price on misses that outweighs any likely saving."""
        costs = np.array([outcome.cost.mean() for outcome in outcomes])
        missed = np.array([self.missed(outcome) for outcome in outcomes])
        price = PRICE * (abs(costs[missed == missed.min()].min()) or 1)
        return int((costs + price * missed).argmin())

    def near_miss(self, outcomes: Sequence[Outcome]) -> int:
        """Of those that cost 5% less than the best, the one that misses by least; else the best."""
        best = self.best(outcomes)
        costs = np.array([outcome.cost.mean() for outcome in outcomes])
        cheaper = np.flatnonzero(costs < costs[best] - 0.05 * abs(costs[best])).tolist()
        return min(cheaper, key=lambda i: self.missed(outcomes[i]), default=best)

    def excess(self, ratios: Floats) -> Floats:
        """About how far each metric is over its limit, as the logarithm of their ratio."""
        logs, passed = np.log(np.maximum(ratios, 1e-3)), self.levels(ratios)
        rows, ranked = np.arange(len(logs)), [bool(each.metric.rank) for each in self.targets]
        at, after = logs[rows, passed], logs[rows, np.minimum(passed + 1, LEVELS - 1)]
        # A percentile lies between the last level that too many jobs pass and the next.
        between = np.array(ranked, np.bool_) & (at > 0) & (after <= 0)
        beyond = np.where(
            between, math.log(2) * at / np.maximum(at - after, 1e-300), at / self.steepness
        )
        return np.asarray(math.log(2) * passed + beyond)

    def levels(self, ratios: Floats) -> Ints:
        """For each target, the last level at which too much is used, or else the first."""
        return np.asarray(np.maximum((ratios > 1).cumprod(axis=1).sum(axis=1) - 1, 0))

    def variances(self, outcome: Outcome, length: float) -> Floats:
        """Of each excess, times the slots over which it is measured."""
        return np.asarray(
            (outcome.deviations()[:, 0] ** 2).mean(axis=1) * length / self.steepness**2
        )

    def margins(self, variances: Floats, known_from: float) -> Floats:
        """How far under 0 an excess, measured over so many slots, must be to be judged as met.

        The judge's interval takes about two of its standard errors, and luck may take two more.
        """
        each, own = np.sqrt(variances / self.span), np.sqrt(variances / known_from)
        if self.replications == 1:
            return np.minimum(np.hypot(each, own), self._widest)
        judge = each / math.sqrt(self.replications)
        luck = 2 * np.hypot(judge, own)
        margins = (1.96 + 2.5 / (self.replications - 1)) * judge + luck
        # A percentile in slots is whole, so one replication past the limit spoils the interval.
        whole = [self.slotted and target.metric.rank is not None for target in self.targets]
        return np.asarray(np.maximum(margins, (3 * each + 2 * own) * whole).clip(max=self._widest))

    @cached_property
    def steepness(self) -> Floats:
        """About how many percent each target's ratio moves, when times move by one percent.

        A share of jobs is the tail of a distribution, which is taken to be exponential.
        """
        tails = [bool(t.metric.rank) or t.metric.unit == "share" for t in self.targets]
        depths = -np.log([allowance(target) for target in self.targets])
        return np.where(tails, depths.clip(1, 7), 1.0)

    def _tie(self, system: System) -> float:
        return _TIE / float(system.costs.max() or 1)

    @cached_property
    def _loss_target(self) -> Target:
        return Target(None, METRICS["loss"], self.loss_limit or 1.0, implied=True)

    @cached_property
    def _widest(self) -> Floats:
        """The loss limit is only a point above the least loss, so its margin must be less."""
        narrow = np.array([target == self._loss_target for target in self.targets], np.bool_)
        half = LOSS_MARGIN / 2 / self._loss_target.limit / self.steepness
        return np.where(narrow, np.minimum(half, _WIDEST), _WIDEST)


def needs_detail(system: System, targets: Sequence[Target]) -> bool:
    """Whether the simulation must follow each job, which is slower than counting them."""
    counted = "backlog", "cost", "loss", "abandonment"
    return any(
        target.metric.name not in counted
        and not (target.metric.name == "delay" and _by_little(system, target))
        for target in targets
    )


def usage(system: System, tally: Tally, targets: Sequence[Target]) -> tuple[Floats, Floats]:
    """`used` and `allowed`. A percentile is the share of jobs over its limit, which is smooth."""
    used, allowed = np.zeros((2, len(targets), LEVELS, tally.sums["area"].shape[1]))
    for i, target in enumerate(targets):
        if not target.metric.rank:
            used[i, 0], allowed[i, 0] = _parts(system, tally, target)
            continue
        for level in range(LEVELS):
            over, jobs = tally.over(target.metric, target.limit * 2**level)
            used[i, level], allowed[i, level:] = over[target.row], jobs[target.row]
            if not used[i, level].any():
                break
    return used, allowed * np.array([allowance(target) for target in targets])[:, None, None]


def _parts(system: System, tally: Tally, target: Target) -> tuple[Floats, Floats]:
    metric, sums = target.metric, {name: rows[target.row] for name, rows in tally.sums.items()}
    if metric.name in ("delay", "wait") and _by_little(system, target):
        top = sums["area"] - sums["busy"] * (metric.name == "wait")
        bottom = sums["arrived"] - sums["dropped"]
    else:
        top, bottom = metric.parts(sums)
    if metric.name == "waited":  # a lost job was not served at once
        top, bottom = (part + sums["lost"] for part in (top, bottom))
    if metric.of_served:  # starving a queue meets no target
        top = np.where(bottom > 0, top, np.maximum(top, sums["area"]))
    return np.maximum(top, 0), np.maximum(bottom, 0)


def _by_little(system: System, target: Target) -> bool:
    """Little's law counts unfinished jobs' time too. It holds if every job let in gets served."""
    queues = system.queues if target.queue is None else [system.queues[target.queue]]
    if target.queue is None and system.routed and any(q.buffer is not None for q in queues):
        return False
    return not any(system.patiences[system.queues.index(queue)] for queue in queues)


def allowance(target: Target) -> float:
    """The limit; for a percentile, the share of jobs that may be over it."""
    return max(1 - target.metric.rank / 100 if target.metric.rank else target.limit, _LEAST)
