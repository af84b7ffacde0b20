"""The numbers of the rules that are tuned, and coordinates to search them in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import HOOKS, Rule
from queuesim.policies.policy import Policy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

REACH = 30  # without `ranges`, a param may at first grow or shrink by this factor
# From the best numbers so far to rows of others that are worth a try.
Guesses = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Tunable:
    """A point in the coordinates stands for the numbers `start + point @ basis`."""

    rules: tuple[tuple[Rule, int], ...]  # each with how many of its first params are tuned
    start: Floats
    bounds: Floats  # [number, low or high]
    basis: "csr_array"  # [coordinate, number]
    # Whether a step of 1 in each coordinate is known to change a few decisions. Of a user's param
    # nothing is known: the cost may depend on it in steps, and on any scale.
    scaled: Bools
    guessed: Bools  # whether each number's bounds are only a guess from its start
    whole: Bools  # whether each number is rounded up
    budget: int  # by default
    guesses: Sequence[Guesses] = ()
    general: bool = False  # whether it stands for any rule, and so must beat all that are listed
    commits: bool = False  # whether it sends every job to a server
    slow: bool = False  # whether only SimPy can run the policy

    @classmethod
    def known(
        cls,
        rule: Rule,
        start: Floats,
        bounds: Floats,
        basis: "csr_array",
        budget: int,
        guesses: Sequence[Guesses],
    ) -> Self:
        """Of all a rule's params, in coordinates whose scales are known."""
        scaled, none = np.ones(basis.shape[0], np.bool_), np.zeros(len(start), np.bool_)
        rules = ((replace(rule, params=tuple(start.tolist())), len(start)),)
        return cls(rules, start, bounds, basis, scaled, none, none, budget, guesses)

    def rules_with(self, numbers: Floats) -> list[Rule]:
        parts = np.split(numbers, np.cumsum([count for _, count in self.rules]))
        return [
            replace(rule, params=(*own.tolist(), *rule.params[count:]))
            for (rule, count), own in zip(self.rules, parts, strict=False)
        ]

    def places(self, policy: Policy) -> Ints:
        """Of the numbers, in the `params` of a policy that has these rules."""
        firsts = [policy.spans[HOOKS.index(rule.hook)].start for rule, _ in self.rules]
        return np.concatenate(
            [first + np.arange(count) for first, (_, count) in zip(firsts, self.rules, strict=True)]
        )

    def within(self, numbers: Floats) -> Floats:
        if self.whole.any():
            numbers = np.where(self.whole, np.ceil(numbers), numbers)
        return numbers.clip(*self.bounds.T)

    def numbers(self, points: Floats) -> Floats:
        return self.within(self.start + points @ self.basis)

    def limits(self) -> tuple[Floats, Floats]:
        """Of each coordinate. One that is not scaled is a number's distance from its start."""
        low, high = (self.basis @ (self.bounds - self.start[:, None])).T
        return np.where(self.scaled, -np.inf, low), np.where(self.scaled, np.inf, high)

    def unscaled_from(self, numbers: Floats) -> Self:
        """Started at these numbers, with only the coordinates whose scales are not known."""
        kept = np.flatnonzero(~self.scaled)
        rest: dict[str, Any] = {"basis": self.basis[kept], "scaled": self.scaled[kept]}
        return replace(self, start=numbers, guesses=(), commits=False, **rest)

    def keys(self, numbers: Floats) -> dict[str, dict[str, float]]:
        """By rule, those of the numbers that are keys of a built-in one."""
        return {
            rule.name: dict(zip(record.tunable, rule.params, strict=False))
            for rule in self.rules_with(numbers)
            if (record := record_of(rule)) and record.tunable
        }

    def widened(self, numbers: Floats) -> Self | None:
        """Started at these numbers, with more room for any that is near a guessed bound."""
        gaps = np.abs(numbers[:, None] - self.bounds)
        near = self.guessed[:, None] & (gaps <= np.abs(self.bounds) / 2)
        if not near.any():
            return None
        inner = np.abs(self.bounds) < np.abs(self.bounds[:, ::-1])
        bounds = self.bounds * np.where(near, np.where(inner, 1 / REACH, REACH), 1)
        return replace(self, start=numbers, bounds=bounds)


def of_params(rule: Rule, ranges: Floats | None) -> Tunable:
    """A rule's first params, with a range each; or all of them, with no ranges."""
    from scipy.sparse import csr_array

    start, bounds = np.array(rule.params[: None if ranges is None else len(ranges)], float), ranges
    if bounds is None:
        bounds = np.sort([start / REACH, start * REACH], axis=0).T
        bounds[start == 0] = -REACH, REACH
    free = np.flatnonzero(bounds[:, 0] < bounds[:, 1])
    basis = csr_array((np.ones(len(free)), (np.arange(len(free)), free)), (len(free), len(start)))
    budget = round(40 * math.sqrt(min(max(len(free), 1), 25))) * 10**6
    scaled, guessed = np.zeros(len(free), np.bool_), np.full(len(start), ranges is None)
    whole, rules = np.zeros(len(start), np.bool_), ((rule, len(start)),)
    return Tunable(rules, start, bounds, basis, scaled, guessed, whole, budget)


def joined(parts: Sequence[Tunable]) -> Tunable:
    """The numbers of several rules, end to end."""
    from scipy.sparse import block_diag, csr_array

    def arrays(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    firsts = accumulate((len(part.start) for part in parts), initial=0)
    return Tunable(
        rules=tuple(rule for part in parts for rule in part.rules),
        basis=csr_array(block_diag([part.basis for part in parts])),
        budget=round(math.hypot(*(part.budget for part in parts))),
        guesses=[
            partial(_of_part, guesses, slice(first, first + len(part.start)))
            for part, first in zip(parts, firsts, strict=False)
            for guesses in part.guesses
        ],
        general=any(part.general for part in parts),
        commits=any(part.commits for part in parts),
        **{name: arrays(name) for name in ("start", "bounds", "scaled", "guessed", "whole")},
    )


def _of_part(guesses: Guesses, part: slice, best: Floats) -> Floats:
    own = guesses(best[part])
    rows = np.tile(best, (len(own), 1))
    rows[:, part] = own
    return rows
