"""A finite Markov decision process: written in a scenario, or built from queues."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from queuesim import limits
from queuesim.model.types import Bools, Count, Floats, Name, Number, Settings, Shares

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Tabular:
    """A policy for it is an array of probabilities, [state, action]."""

    transitions: "tuple[csr_array, ...]"  # for each action, [state, next state]
    rewards: Floats  # [state, action] means; for queues, minus the cost
    allowed: Bools  # [state, action]; the others have no transitions
    start: Floats  # the first state's distribution
    bounds: tuple[float, float]  # rewards are scaled to [0, 1] between these
    noise: bool = False  # whether a reward is drawn as 0 or 1

    @property
    def reward_range(self) -> float:
        return self.bounds[1] - self.bounds[0] or 1.0

    @property
    def scaled_rewards(self) -> Floats:
        return np.where(self.allowed, (self.rewards - self.bounds[0]) / self.reward_range, 0)

    def chain(self, policy: Floats) -> "tuple[csr_array, Floats]":
        """The transitions and rewards that a policy leaves."""
        from scipy.sparse import csr_array, diags_array

        chain = csr_array(self.transitions[0].shape)
        for action in np.flatnonzero(policy.any(axis=0)):
            chain = chain + diags_array(policy[:, action]) @ self.transitions[action]
        chain.eliminate_zeros()
        return chain, (policy * self.rewards).sum(axis=1)

    def over(self, controllers: Floats) -> "Tabular":
        """The process whose actions are these policies, given as [controller, state, action]."""
        transitions, rewards = zip(*map(self.chain, controllers), strict=True)
        allowed = np.ones((len(self.start), len(controllers)), np.bool_)
        return Tabular(
            transitions, np.stack(rewards, axis=1), allowed, self.start, self.bounds, self.noise
        )


class Mdp(Settings):
    """The `[mdp]` table of a scenario."""

    transitions: Annotated[tuple[tuple[Shares, ...], ...], Field(min_length=1)]
    rewards: tuple[tuple[Number, ...], ...]
    noise: Literal["none", "bernoulli"] = "none"
    start: Count = 0
    controllers: Annotated[dict[Name, tuple[Shares, ...]], Field(max_length=limits.SCHEDULERS)] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        states, actions = len(self.transitions), [len(state) for state in self.transitions]
        for s, state in enumerate(self.transitions):
            if {len(row) for row in state} != {states}:
                raise ValueError(f"transitions[{s}] needs a row of {states} numbers an action")
        tables = {f"controllers.{name}": table for name, table in self.controllers.items()}
        for key, table in {"rewards": self.rewards, **tables}.items():
            if (found := [len(row) for row in table]) != actions:
                raise ValueError(
                    f"{key} needs a row a state and a number an action: "
                    f"rows of {actions!s:.80}, not {found!s:.80}"
                )
        if self.start >= states:
            raise ValueError(f"start must be a state, 0 to {states - 1}")
        if self.noise == "bernoulli" and not all(0 <= r <= 1 for row in self.rewards for r in row):
            raise ValueError('rewards must lie in [0, 1] with noise = "bernoulli"')
        return self

    def tabular(self) -> Tabular:
        from scipy.sparse import csr_array

        allowed = self.padded(tuple((1.0,) * len(row) for row in self.rewards)) > 0
        nowhere = (0.0,) * len(allowed)
        transitions = tuple(
            csr_array(np.array([s[a] if a < len(s) else nowhere for s in self.transitions]))
            for a in range(allowed.shape[1])
        )
        rewards = self.padded(self.rewards)
        bounds = min(0.0, float(rewards.min())), max(1.0, float(rewards.max()))
        start = np.eye(1, len(allowed), self.start)[0]
        return Tabular(transitions, rewards, allowed, start, bounds, self.noise == "bernoulli")

    def padded(self, rows: tuple[tuple[float, ...], ...]) -> Floats:
        """A [state, action] table, with zeros for the actions that a state lacks."""
        width = max(map(len, self.rewards))
        return np.array([[*row, *[0.0] * (width - len(row))] for row in rows], np.float64)
