"""A scheduler's params as coordinates to search in. The origin is where they start."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.policies import index_rule
from queuesim.policies.hook import Scheduler
from queuesim.policies.index_rule import CONSTANT, HERE, LOGS

REACH = 30  # without `ranges`, a param may grow or shrink by this factor
_TYPICAL = np.array([0.9, 0.6])  # of log(1 + backlog) and of non-empty, at a busy station


@dataclass(frozen=True)
class Tunable:
    general: ClassVar[bool] = False  # whether it stands for any rule, and so must beat them all
    scheduler: Scheduler
    low: Floats  # of each coordinate
    high: Floats
    slow: bool  # whether only SimPy can run it

    def params(self, points: Floats) -> Floats:
        """From [point, coordinate] to [point, param]."""
        raise NotImplementedError

    def default_budget(self) -> int:
        raise NotImplementedError

    def zero(self) -> Floats:
        """The point at which the params are 0."""
        raise NotImplementedError

    def remark(self, point: Floats) -> str | None:
        """What the user should know of this answer."""
        return None


@dataclass(frozen=True)
class Ranged(Tunable):
    """A user's params. Nothing is known of their scales, or of how the cost depends on them."""

    ranges: Floats  # [param, low or high]
    given: bool  # whether the user gave them

    @classmethod
    def of(cls, scheduler: Scheduler, ranges: Floats | None, slow: bool) -> "Ranged":
        start, given = np.array(scheduler.params, np.float64), ranges is not None
        if ranges is None:
            ranges = np.sort([start / REACH, start * REACH], axis=0).T
            ranges[start == 0] = -REACH, REACH
        low, high = (ranges.T - start)[:, ranges[:, 0] < ranges[:, 1]]
        return cls(scheduler, low, high, slow, ranges, given)

    def params(self, points: Floats) -> Floats:
        params = np.tile(np.array(self.scheduler.params, np.float64), (len(points), 1))
        params[:, self.ranges[:, 0] < self.ranges[:, 1]] += points
        return params.clip(*self.ranges.T)

    def default_budget(self) -> int:
        return round(40 * math.sqrt(min(len(self.low), 25))) * (10**4 if self.slow else 10**6)

    def zero(self) -> Floats:
        return -np.array(self.scheduler.params)[self.ranges[:, 0] < self.ranges[:, 1]]

    def remark(self, point: Floats) -> str | None:
        params = self.params(point[None])[0]
        edges = np.isclose(params[:, None], self.ranges, rtol=0.05, atol=0).any(axis=1)
        if self.given or not edges.any():
            return None
        low, high = self.ranges[at := edges.argmax()]
        return (
            f"params[{at}] ended at the edge of its default range, {low:.4g} to {high:.4g}; "
            "give the scheduler ranges to look further"
        )


@dataclass(frozen=True)
class Indices(Tunable):
    """The index rule's coefficients, scaled so that a step of length 1 changes a few decisions."""

    general = True
    scales: Floats  # shaped as the rule's rows, with 0 for what stays fixed
    choosers: int  # the pools that have a choice

    @classmethod
    def of(cls, scheduler: Scheduler, system: System) -> "Indices":
        pools, rows = index_rule.rows_of(np.array(scheduler.params), len(system.queues))
        scales = np.zeros(rows.shape)
        scales[:, CONSTANT] = 1
        scales[:, HERE] = [system.moves[pool] is not None for pool in pools]
        scales[:, LOGS:] = _nearness(system)[pools].repeat(2, axis=1)
        choosing = (system.speeds > 0).sum(axis=1) > 1
        scales *= choosing[pools, None]
        free, choosers = np.count_nonzero(scales), int(choosing.sum())
        scales *= np.sqrt(choosers * free / ((scales**2).sum() or 1))
        return cls(
            scheduler, np.full(free, -np.inf), np.full(free, np.inf), False, scales, choosers
        )

    def params(self, points: Floats) -> Floats:
        changes = np.zeros((len(points), *self.scales.shape))
        changes[:, self.scales > 0] = points * self.scales[self.scales > 0]
        # Measured from their typical values, the features do not all just act as the constant.
        by_queue = changes[..., LOGS:].reshape(*changes.shape[:2], -1, 2)
        changes[..., CONSTANT] -= (by_queue * _TYPICAL).sum(axis=(2, 3))
        params = np.tile(self.scheduler.params, (len(points), 1))
        params[:, -self.scales.size :] += changes.reshape(len(points), -1)
        return params

    def default_budget(self) -> int:
        return min(max(round(6 * math.sqrt(len(self.low))), 40), 200) * 10**6


def _nearness(system: System) -> Floats:
    """[pool, queue]: how much a queue's backlog is likely to matter to a pool's choice.

    Most for its own queues and for those that share a server with where its jobs go next.
    """
    serves = system.speeds > 0
    together = serves.T @ serves
    for group in system.conflicts:
        together[np.ix_(group, group)] = True
    onward = (system.routing > 0) @ together
    near = serves @ (together | onward)
    return np.where(near, 1, np.where(near @ onward, 0.5, 0.25))
