"""What rollouts cost, and how they stand against the targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints
from queuesim.simulation.tally import Tally

# A percentile is followed at its limit, at twice that and so on, to tell how far off it is.
LEVELS = 8
_LEAST = 1e-9  # stands for a limit of 0, so that misses can still be ranked
_FURTHEST = 1e12


class Outcome(NamedTuple):
    """The last axis runs over rollouts. A target holds if `used` sums to no more than `allowed`."""

    cost: Floats  # [rollout]; on an MDP or an environment, minus the reward
    used: Floats  # [target, level, rollout]; only a percentile has more than the first level
    allowed: Floats
    growth: Floats  # [queue, rollout]: the change in the backlog

    @classmethod
    def of_costs(cls, cost: Floats) -> "Outcome":
        nothing = np.zeros((0, LEVELS, len(cost)))
        return cls(cost, nothing, nothing, nothing[:, 0])

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        return cls._make(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))

    def of(self, rollouts: slice | Ints) -> "Outcome":
        return Outcome._make(array[..., rollouts] for array in self)

    def ratios(self) -> Floats:
        """[target, level]: what is used, as a multiple of what is allowed."""
        used, allowed = self.used.mean(axis=-1), self.allowed.mean(axis=-1)
        return np.asarray(used / np.maximum(allowed, used / _FURTHEST + 1e-300))

    def deviations(self) -> Floats:
        """Each rollout's part in the ratio's error, as a share of the ratio."""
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
    if metric.of_served:  # starving a queue meets no target
        top = np.where(bottom > 0, top, np.maximum(top, sums["area"]))
    return np.maximum(top, 0), np.maximum(bottom, 0)


def _by_little(system: System, target: Target) -> bool:
    """Little's law counts unfinished jobs' time too. It holds if every job let in gets served."""
    queues = system.queues if target.queue is None else [system.queues[target.queue]]
    if target.queue is None and system.routed and any(q.buffer is not None for q in queues):
        return False
    return all(queue.patience is None for queue in queues)


def allowance(target: Target) -> float:
    """The limit; for a percentile, the share of jobs that may be over it."""
    return max(1 - target.metric.rank / 100 if target.metric.rank else target.limit, _LEAST)
