"""The optimal policy, by policy iteration for any number of recurrent classes.

A state first takes the actions with the best next gain, P_a·g, and among those the best
r_a + P_a·h. It keeps its action unless another is better by more than rounding. With a discount,
g is 0 and γv stands for h.

News travels only one step in such a round, and a round costs a factorisation. So on large models
the early rounds run value iteration on from h before they choose.

Two overloaded queues that are alike give two equally good ways to live: starve one, or the other.
The rounds then only shift the border between the two, a row at a time. Value iteration ends that:
any h with g + h = max_a (r_a + P_a·h) proves g optimal, and is given as the bias.
"""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from queuesim import limits
from queuesim.exact.mdp.chains import Solution, analyse
from queuesim.exact.mdp.grid import QueueTabular, grid_of
from queuesim.exact.mdp.linear import Progress, Unsolved
from queuesim.model.tabular import Tabular
from queuesim.model.types import Bools, Floats, Ints

_ROUNDS: Final = 300
_EARLY: Final = 40
_RELAXING: Final = (8, 32, 128)  # the rounds in which value iteration may finish the search
# Relative differences that end the search, and that change an action. Were they equal, each round
# would nudge a few more near-ties over the line, for hundreds of rounds.
_SETTLED: Final = 2e-12
_BETTER: Final = 4e-14
_LONGEST: Final = 1e9  # beyond this, rounding spoils the times
_KEPT: Final = 1 - 1e-13  # so that a policy which never arrives has a finite, huge time


@dataclass(frozen=True, eq=False)
class Optimum:
    policy: Floats  # [state, action], one action a state
    value: float  # from the start
    residual: float  # of the optimality equations, relative to their largest term
    # For the long-run average only, in the units of `Tabular.rewards`:
    gain: Floats | None = None  # [state]
    bias: Floats | None = None  # [state]
    gaps: Floats | None = None  # [state, action]: g + h − r − P·h, and 0 where there is no action
    span: float | None = None  # of the bias


def optimum(tabular: Tabular, discount: float | None, progress: Progress = None) -> Optimum:
    """The best policy from every state."""
    bellman = _Actions(tabular, discount)
    choice = bellman.preferred(bellman.foresee(np.zeros(len(tabular.start)), 0))
    choice, solution = improve(bellman, choice, progress)
    return bellman.result(np.eye(len(tabular.transitions))[choice], solution)


def improve(bellman: "Bellman", choice: Ints, progress: Progress) -> tuple[Ints, Solution]:
    """Policy iteration from these choices: the best ones, and their values."""
    states, earlier = np.arange(len(choice)), np.inf
    for k in range(_ROUNDS):
        solution = bellman.evaluate(choice)
        if progress:
            progress()
        if (tied := bellman.best(solution, _SETTLED))[choice, states].all():
            return bellman.preferred(tied), solution
        gain, best = float(solution.gain.max()), bellman.best(solution, _BETTER)
        level = bellman.sweeps > 0 and np.ptp(solution.gain) <= bellman.noise
        stalled, earlier = abs(gain - earlier) <= bellman.noise, gain
        if level and stalled and k in _RELAXING and (done := bellman.relax(solution, progress)):
            return bellman.preferred(bellman.best(done, _SETTLED)), done
        if level and k < _EARLY:
            foreseen = bellman.foresee(solution.bias, gain, solution.error)
            best = best if foreseen[choice, states].all() else foreseen
        elif not (gainful := bellman.gainful(solution))[choice, states].all():
            best[choice, states] |= gainful[choice, states]  # the bias waits for the gain to settle
        choice = np.where(best[choice, states], choice, bellman.preferred(best))
    raise Unsolved(f"policy iteration has not settled in {_ROUNDS} rounds")


class Bellman:
    """Looks one step ahead. Its arrays are [action, state]."""

    def __init__(self, allowed: Bools, scale: float, states: int, discount: float | None) -> None:
        self.allowed, self.scale, self.discount = allowed, scale or 1.0, discount
        self.noise = 1e-11 * self.scale  # gains closer than this are equal
        self.ranks: Ints = np.arange(len(allowed))[:, None]
        reach = states**0.5 / 2 if discount is None else min(states**0.5 / 2, 10 / (1 - discount))
        self.sweeps = round(reach) if states > 100 else 0

    def evaluate(self, choice: Ints) -> Solution:
        raise NotImplementedError

    def expected(self, gain: Floats) -> Floats:
        """The gain that each action leads to."""
        raise NotImplementedError

    def worth(self, bias: Floats, among: Bools | None = None) -> Floats:
        """Of each action, or −∞ where it is not allowed, or not among these."""
        raise NotImplementedError

    def backup(self, bias: Floats) -> Floats:
        """One step of value iteration."""
        raise NotImplementedError

    def gainful(self, solution: Solution) -> Bools:
        gains = np.where(self.allowed, self.expected(solution.gain), -np.inf)
        return np.asarray(gains >= gains.max(axis=0) - self.noise)

    def best(self, solution: Solution, tolerance: float) -> Bools:
        worth = self.worth(solution.bias, self.gainful(solution))
        return self._ties(worth, solution.error, tolerance)

    def foresee(self, bias: Floats, gain: float, error: float = 0) -> Bools:
        """The best actions after some value iteration."""
        return self._ties(self.worth(self._swept(bias, gain)), error, _BETTER)

    def relax(self, solution: Solution, progress: Progress) -> Solution | None:
        """Value iteration until the optimality equations hold, unless that takes too long."""
        bias, gain = solution.bias, solution.gain
        for _ in range(50):
            bias = self._swept(bias, float(gain.max()))
            errors = np.abs(self.backup(bias) - gain - bias)
            if (errors <= 2 * self.noise + _SETTLED * np.abs(bias)).all():
                return solution._replace(bias=bias, error=float(errors.max()))
            if progress:
                progress()
        return None

    def preferred(self, among: Bools) -> Ints:
        return np.asarray(np.where(among, self.ranks, np.inf).argmin(axis=0))

    def _swept(self, bias: Floats, gain: float) -> Floats:
        for _ in range(self.sweeps):
            bias = self.backup(bias) - gain
        return bias

    def _ties(self, worth: Floats, error: float, tolerance: float) -> Bools:
        top = worth.max(axis=0)
        slack = tolerance * (np.abs(top) + self.scale) + min(4 * error, 1e-9 * self.scale)
        return np.asarray(worth >= top - slack)


class _Actions(Bellman):
    def __init__(self, tabular: Tabular, discount: float | None) -> None:
        scale = float(np.abs(tabular.rewards[tabular.allowed]).max())
        super().__init__(
            np.ascontiguousarray(tabular.allowed.T), scale, len(tabular.start), discount
        )
        self.tabular, self.steps = tabular, csr_array(vstack(tabular.transitions))
        self.rewards = np.where(self.allowed, np.ascontiguousarray(tabular.rewards.T), -np.inf)
        if isinstance(tabular, QueueTabular) and tabular.ranks is not None:
            self.ranks = tabular.ranks.T

    def evaluate(self, choice: Ints) -> Solution:
        chain, rewards = self.tabular.chain(np.eye(len(self.allowed))[choice])
        return analyse(chain, self.discount, grid_of(self.tabular)).solve(rewards)

    def expected(self, gain: Floats) -> Floats:
        return np.asarray(self.steps @ gain).reshape(self.allowed.shape)

    def worth(self, bias: Floats, among: Bools | None = None) -> Floats:
        worth = self.expected(bias if self.discount is None else self.discount * bias)
        worth += self.rewards
        return worth if among is None else np.where(among, worth, -np.inf)

    def backup(self, bias: Floats) -> Floats:
        return np.asarray(self.worth(bias).max(axis=0))

    def result(self, policy: Floats, solution: Solution) -> Optimum:
        gain, bias, start = solution.gain, solution.bias, self.tabular.start
        gaps = np.where(self.allowed, gain + bias - self.worth(bias), 0)
        missed = max(solution.error, -float(gaps[self.gainful(solution)].min()))
        size = float(np.abs(bias).max())
        # A huge bias would hide a better action in its rounding.
        if max(missed, 1e-15 * size) > 1e-5 * self.scale:
            raise Unsolved("some states are left so rarely that their actions cannot be compared")
        residual = missed / (self.scale + size)
        if self.discount is not None:
            return Optimum(policy, float(start @ bias), residual)
        gaps = np.where(self.gainful(solution), np.maximum(gaps, 0), gaps)
        span = float(np.ptp(bias))
        return Optimum(policy, float(start @ gain), residual, gain, bias, gaps.T.copy(), span)


def diameter(tabular: Tabular) -> float | None:
    """The longest expected journey between two states, each made as fast as possible.

    It is infinite if some state cannot reach another, and None if too large or too long to compute.
    For one target, the times solve t = 1 + min_a P_a·t with t(target) = 0: policy iteration again.
    """
    links = sum(tabular.transitions[1:], tabular.transitions[0]) > 0
    if connected_components(links, connection="strong")[0] > 1:
        return math.inf
    states, actions = tabular.allowed.shape
    if states > limits.DIAMETER_STATES or actions * states**2 > limits.EXACT_TRANSITIONS // 10:
        return None
    steps = np.stack([step.toarray() for step in tabular.transitions])
    longest = 0.0
    for target in reversed(range(states)):  # full queues first: they are the hardest to reach
        longest = max(longest, _journey(steps, tabular.allowed.T, target, longest))
        if longest > _LONGEST:
            return None
    return longest


def _journey(steps: Floats, allowed: Bools, target: int, enough: float) -> float:
    """The longest of the best times to the target, or any bound on it that is within `enough`."""
    states = np.arange(steps.shape[1])
    away = (states != target).astype(np.float64)
    choice = _towards(steps, target)
    for _ in range(200):
        chain = steps[choice, states] * away[:, None]
        times = np.linalg.solve(np.eye(len(states)) - _KEPT * chain, away)
        if times.max() <= enough:
            return enough
        later = np.where(allowed, steps @ times, np.inf)
        better = (later.min(axis=0) < later[choice, states] * (1 - 1e-13)) & (states != target)
        if not better.any():
            if times.max() > _LONGEST:
                break
            return float(np.linalg.solve(np.eye(len(states)) - chain, away).max())
        choice = np.where(better, later.argmin(axis=0), choice)
    return math.inf


def _towards(steps: Floats, target: int) -> Ints:
    """A policy that is sure to arrive: each state takes its best chance of getting nearer."""
    choice = np.zeros(steps.shape[1], np.int64)
    near = np.arange(len(choice)) == target
    while not near.all():
        chances = steps @ near.astype(np.float64)
        new = ~near & chances.any(axis=0)
        choice[new] = chances.argmax(axis=0)[new]
        near |= new
    return choice
