"""What rollouts cost, and how they stand against the targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuesim.model.system import System
from queuesim.model.tally import Tally
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints

_LEAST = 1e-9  # stands for a limit of 0, so that misses can still be ranked
_FURTHEST = 1e12


class Outcome(NamedTuple):
    """The last axis runs over rollouts. A target holds if `used` sums to no more than `allowed`."""

    cost: Floats  # [rollout]; on an MDP or an environment, minus the reward
    used: Floats  # [target, rollout]
    allowed: Floats
    growth: Floats  # [queue, rollout]: the change in the backlog

    @classmethod
    def of_costs(cls, cost: Floats) -> "Outcome":
        nothing = np.zeros((0, len(cost)))
        return cls(cost, nothing, nothing, nothing)

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        return cls._make(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))

    def of(self, rollouts: slice | Ints) -> "Outcome":
        return Outcome._make(array[..., rollouts] for array in self)

    def ratios(self) -> Floats:
        """Each target's measure, as a multiple of what is allowed."""
        used, allowed = self.used.mean(axis=-1), self.allowed.mean(axis=-1)
        return np.asarray(used / np.maximum(allowed, used / _FURTHEST + 1e-300))

    def deviations(self) -> Floats:
        """[target, rollout]: each rollout's part in the ratio's error, as a share of the ratio."""
        used, allowed = (x / (x.mean(axis=-1, keepdims=True) + 1e-300) for x in self[1:3])
        return np.asarray(used - allowed * used.any(axis=-1, keepdims=True))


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
    used, allowed = np.zeros((2, len(targets), tally.sums["area"].shape[1]))
    for i, target in enumerate(targets):
        top, bottom = (each[target.row] for each in _parts(system, tally, target))
        if target.metric.of_served and not target.metric.rank:  # starving a queue meets no target
            top = np.where(bottom > 0, top, np.maximum(top, tally.sums["area"][target.row]))
        used[i], allowed[i] = top, np.maximum(bottom, 0) * allowance(target)
    return used, allowed


def _parts(system: System, tally: Tally, target: Target) -> tuple[Floats, Floats]:
    metric = target.metric
    if metric.rank:
        return tally.over(metric, target.limit)
    if metric.name in ("delay", "wait") and _by_little(system, target):
        sums = tally.sums
        time = sums["area"] - sums["busy"] * (metric.name == "wait")
        return np.maximum(time, 0), sums["arrived"] - sums["dropped"]
    return tally.parts(metric)


def _by_little(system: System, target: Target) -> bool:
    """Little's law counts unfinished jobs' time too. It holds if every job let in gets served."""
    queues = system.queues if target.queue is None else [system.queues[target.queue]]
    if target.queue is None and system.routed and any(q.buffer is not None for q in queues):
        return False
    return all(queue.patience is None for queue in queues)


def allowance(target: Target) -> float:
    """The limit; for a percentile, the share of jobs that may be over it."""
    return max(1 - target.metric.rank / 100 if target.metric.rank else target.limit, _LEAST)
