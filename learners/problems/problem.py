"""What a learner may ask of a system: rollouts, one continuing trajectory, or the model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from queuesim.errors import InputError
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.outcome import Outcome
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints

if TYPE_CHECKING:
    from queuesim.learners.problems.rollouts import Rollouts
    from queuesim.learners.problems.trajectory import Trajectory
    from queuesim.learners.problems.tunable import Tunable


class BudgetSpent(Exception):
    """Ends a trial: the learner's last record stands as its answer."""


@dataclass(frozen=True)
class Answer:
    """A policy in a learner's terms: one of the four arrays."""

    weights: Floats | None = None  # [controller]
    gate: Floats | None = None  # shaped as `problem.gate_shape()`
    table: Floats | None = None  # [state, action] probabilities, for `problem.trajectory()`
    dwell: int = 1
    params: Floats | None = field(default=None, kw_only=True)  # of the scheduler that is tuned

    def equals(self, other: "Answer") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


def check_weights(weights: Floats) -> None:
    if not (weights.min(initial=0) >= 0 and np.abs(weights.sum(axis=-1) - 1).max(initial=0) < 1e-6):
        raise InputError("weights must be probabilities that sum to 1")


class Problem:
    """A system and its controllers, for one trial. Values are rewards: on queues, minus the cost.

    Every slot that a learner has simulated is counted in `slots`.
    """

    about: ClassVar[str] = "this problem"
    score: ClassVar[tuple[str, int]] = "reward", -1  # what users see, and its sign as a cost

    def __init__(self, names: list[str], discount: float | None) -> None:
        self.names = names  # of the controllers
        self.discount = discount  # None for the long-run average
        self.goal, self.threads = Goal(), 1
        self.slots = 0
        self.budget: int | None = None
        self.time_scale = 1.0  # a rollout shorter than this many slots misleads
        self.episode: int | None = None  # where the system has episodes, their longest length
        # Empty, unless a learner runs trials side by side: then the first axis of its weights.
        self.parallel_trials: tuple[int, ...] = ()

    def spend(self, slots: int) -> None:
        """Count slots that are about to be simulated."""
        slots //= math.prod(self.parallel_trials)
        if self.budget is not None and self.slots + slots > self.budget:
            raise BudgetSpent
        self.slots += slots

    def checked(
        self, mixtures: Floats, length: int, seeds: Ints, dwell: int
    ) -> tuple[Floats, Ints]:
        """A call for rollouts, checked and paid for."""
        mixtures, seeds = np.asarray(mixtures, np.float64), np.array(seeds, np.int64)
        each = self.gate_shape() if mixtures.ndim == 4 else (len(self.names),)
        if mixtures.shape != (*seeds.shape, *each) or seeds.ndim != 1 or min(length, dwell) < 1:
            raise InputError(
                f"rollouts need a length and a dwell of at least 1, and a seed for each mixture "
                f"of shape {each}; "
                f"got {length}, {dwell}, mixtures {mixtures.shape} and seeds {seeds.shape}"
            )
        if mixtures.ndim == 2:
            check_weights(mixtures)
        self.spend(len(seeds) * length)
        return mixtures, seeds

    def checked_play(self, weights: Floats) -> Floats:
        """Likewise for a slot of the live system."""
        weights, shape = np.asarray(weights, np.float64), (*self.parallel_trials, len(self.names))
        if weights.shape != shape:
            raise InputError(f"weights must have the shape {shape}, not {weights.shape}")
        check_weights(weights)
        self.spend(math.prod(self.parallel_trials))
        return weights

    def rollouts(
        self,
        mixtures: Floats,
        length: int,
        seeds: Ints,
        discount: float | None = None,
        dwell: int = 1,
    ) -> Floats:
        """The reward of each mixture over `length` slots from the start: one number a rollout.

        `mixtures` holds weights as [rollout, controller], or gates as [rollout, *gate_shape()].
        Rollouts with equal `seeds` meet equal random numbers. The reward is the discounted total,
        or with no discount the average a slot.
        """
        raise InputError(f"{self.about} offers no rollouts")

    def play(self, weights: Floats) -> float:
        """Play the next slot of a live system that is never reset, and give its reward."""
        raise InputError(f"{self.about} offers no live system")

    def mixing(self, shape: tuple[int, ...], dwell: int) -> "Rollouts":
        """Rollouts that also measure the targets, of weights or gates of this shape."""
        raise InputError(f"targets need queues, not {self.about}")

    def tuning(self) -> tuple["Tunable", "Rollouts"]:
        """The scheduler that `tune` names, and rollouts of its params."""
        raise InputError(f"tune needs queues, not {self.about}")

    def assess(self, answer: Answer, lanes: int, length: int) -> Outcome:
        """How a policy does. Every call meets the same random numbers."""
        assert answer.weights is not None
        whole = min(self.natural_length() or length, length)
        seeds = np.arange(lanes * (length // whole))
        mixtures = np.tile(answer.weights, (len(seeds), 1))
        discount = self.discount or (1.0 if self.episode else None)
        rewards = self.rollouts(mixtures, whole, seeds, discount, answer.dwell)
        return Outcome.of_costs(-rewards.reshape(lanes, -1).mean(axis=1))

    def starts(self) -> dict[str, Answer]:
        """The policies that learning starts from, and must not be worse than."""
        alone = np.eye(len(self.names))
        return {name: Answer(weights=row) for name, row in zip(self.names, alone, strict=True)}

    def shape_of(self, form: str) -> tuple[int, ...]:
        """Of one of the arrays of an `Answer`."""
        if form == "params":
            return (len(self.tuning()[0].scheduler.params),)
        if form == "table":
            return self._table_shape
        return self.gate_shape() if form == "gate" else (len(self.names),)

    @cached_property
    def _table_shape(self) -> tuple[int, ...]:
        return self.trajectory().allowed.shape

    def natural_length(self) -> int | None:
        """The length of a rollout, where the objective itself sets one."""
        if self.discount is None:
            return self.episode
        return min(math.ceil(math.log(1e-3) / math.log(self.discount)), self.episode or 2**62)

    def gate_shape(self) -> tuple[int, int, int]:
        """How many positions, features and controllers a gated mixture has."""
        raise InputError(f'mixture = "gated" needs queues, not {self.about}')

    def model(self) -> Tabular:
        """The exact model, whose actions are the controllers."""
        raise InputError(f"{self.about} has no exact model")

    def model_discount(self) -> float | None:
        """For one step of `model()`, which in continuous time is shorter than a slot."""
        return self.discount

    def trajectory(self, controllers: bool = False) -> "Trajectory":
        """One run that is never reset.

        On queues its actions are the schedulers. On an MDP they are its own actions, or with
        `controllers` its controllers.
        """
        raise InputError(f"{self.about} offers no trajectory of numbered states")
