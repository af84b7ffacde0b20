"""What a learner may ask of a system: rollouts, one continuing trajectory, or the model."""

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from queuesim.errors import InputError
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints

if TYPE_CHECKING:
    from queuesim.problems.trajectory import Trajectory


class BudgetSpent(Exception):
    """Ends a trial: the learner's last record stands as its answer."""


def check_weights(weights: Floats) -> None:
    if not (weights.min(initial=0) >= 0 and np.abs(weights.sum(axis=-1) - 1).max(initial=0) < 1e-6):
        raise InputError("weights must be probabilities that sum to 1")


class Problem:
    """A system and its controllers, for one trial. Values are rewards: on queues, minus the cost.

    Every slot that a learner has simulated is counted in `slots`.
    """

    about: ClassVar[str] = "this problem"

    def __init__(self, names: list[str], discount: float | None) -> None:
        self.names = names  # of the controllers
        self.discount = discount  # None for the long-run average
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

    def gate_shape(self) -> tuple[int, int, int]:
        """How many positions, features and controllers a gated mixture has."""
        raise InputError(f'mixture = "gated" needs queues, not {self.about}')

    def model(self) -> Tabular:
        """The exact model, whose actions are the controllers."""
        raise InputError(f"{self.about} has no exact model")

    def trajectory(self, controllers: bool = False) -> "Trajectory":
        """One run that is never reset.

        On queues its actions are the schedulers. On an MDP they are its own actions, or with
        `controllers` its controllers.
        """
        raise InputError(f"{self.about} offers no trajectory of numbered states")
