"""The three questions, for any system: a policy's cost, the best mixture and the optimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from queuesim import limits as bounds
from queuesim.exact.evaluation import Evaluation
from queuesim.exact.mdp.linear import Progress
from queuesim.exact.mdp.staged import Answers, Staged, best_answers
from queuesim.exact.mdp.values import best_mixture
from queuesim.exact.network import truncation
from queuesim.exact.network.chain import NetworkChain, explore
from queuesim.exact.network.optimum import Choices, scheduler_of
from queuesim.exact.network.states import Encoding
from queuesim.exact.scope import TooLarge, Unsettled, distributions_of
from queuesim.exact.single_server import Space, solvable
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Decider, Mixture

_ALONE: Final = np.ones(1)
_SEARCHED: Final = 1e7  # the most states × their number across, at which mixtures are searched
CHEAP_STATES: Final = 20_000  # the most that any one policy may take, where the guess was wrong


class Best(NamedTuple):
    found: Evaluation
    scheduler: Rule | None  # None if none can see all that the optimum does
    phases: bool  # whether it sees the phase of the arrivals
    started: bool  # whether it sees which waiting jobs have been started, as its scheduler cannot


@dataclass(frozen=True)
class Network:
    """`most` bounds the states of a policy's chain. Refuses a system that has no finite state."""

    system: System
    discount: float | None
    progress: Progress = None
    most: int | None = None

    def __post_init__(self) -> None:
        distributions_of(self.system)

    def evaluate(self, policy: Decider) -> Evaluation:
        return self._settle(partial(self._evaluate, policy))

    def search(self, parts: Sequence[Decider]) -> tuple[Floats, NetworkChain]:
        """The best weights found, at the largest truncation that is cheap to search."""
        searched: list[tuple[Floats, NetworkChain]] = []

        def solve(limits: Ints, usual: Floats | None) -> Evaluation:
            for _, chain in searched:
                states = chain.states * np.prod((limits + 1) / (chain.encoding.limits + 1))
                if states**2 / (limits.max() + 1) > _SEARCHED:
                    raise TooLarge("too many states to search")
            chain = explore(self.system, limits, parts, self._states)
            tabular = chain.tabular(self.discount, self.tolls(limits))
            weights, _ = best_mixture(tabular, chain.discount(self.discount), self.progress)
            searched[:] = [(weights, chain)]
            return chain.evaluate(weights, self.discount, usual)

        try:
            self._settle(solve, rough=True)
        except Unsettled:
            if not searched:
                raise
        return searched[0]

    def chain(self, parts: Sequence[Decider]) -> NetworkChain:
        """With these as its actions, and any truncation chosen for their best mixture."""
        limits, growing = truncation.first_limits(self.system), truncation.open_ended(self.system)
        if growing.any():
            best = Mixture("best_mixture", tuple(parts), self.search(parts)[0])
            cut = self._settle(partial(self._evaluate, best), rough=True).truncation
            assert cut is not None
            limits[growing] = list(cut.limits.values())
        return explore(self.system, limits, parts, self._states)

    def optimum(self) -> Best:
        solved: list[tuple[Choices, Staged, Answers]] = []  # at the last truncation

        def solve(limits: Ints, usual: Floats | None) -> Evaluation:
            most = self._states * bounds.EXACT_CHOICES // bounds.EXACT_STATES
            choices = Choices(self.system, limits, self.tolls(limits), most, self._states)
            staged = choices.staged(self.discount, usual)
            guess = choices.carried(solved[-1][0], solved[-1][2].bias) if solved else None
            enough = truncation.aim_at(limits) / 2 if solved else 1e-10
            answers = best_answers(staged, guess, enough, self.progress)
            found = choices.chain(answers.ends).evaluate(_ALONE, self.discount, usual)
            solved[:] = [(choices, staged, answers)]
            return found

        found = self._settle(solve)
        choices, staged, answers = solved[0]
        phases, started = choices.encoding.phased, choices.encoding.counts_started
        shares = np.zeros(len(choices.asked))
        if started:
            shares = found.visits.shares @ choices.steps[np.unique(answers.ends)]
        scheduler = None if phases else scheduler_of(choices, staged, answers.choice, shares)
        return Best(replace(found, states=len(choices.asked)), scheduler, phases, started)

    @property
    def _states(self) -> int:
        return self.most or bounds.EXACT_STATES

    def _evaluate(self, policy: Decider, limits: Ints, usual: Floats | None) -> Evaluation:
        chain = explore(self.system, limits, [policy], self._states)
        return chain.evaluate(_ALONE, self.discount, usual)

    def tolls(self, limits: Ints) -> Floats:
        if not truncation.open_ended(self.system).any():
            return np.zeros(len(limits))
        return truncation.tolls(self.system, limits, self.discount)

    def _settle(self, solve: truncation.Solve, rough: bool = False) -> Evaluation:
        def told(limits: Ints, usual: Floats | None) -> Evaluation:
            if self.progress:
                self.progress()
            return solve(limits, usual)

        return truncation.settle(self.system, self.discount, told, self._states, rough)


def is_one_server(system: System) -> bool:
    """Whether `QueueChain` takes it. `Network` takes these too, but is slower to optimise."""
    return system.single_server and not (system.continuous or system.unbuffered.any())


def is_cheap(system: System, policies: Sequence[Decider]) -> bool:
    """Whether every policy, the best mixture and the optimum take a few seconds in all.

    Refuses a system that has no exact model.
    """
    solves = 50 + 8 * len(policies)
    if is_one_server(system):
        space = Space.of(system, solvable(system, policies)).bounded()
        states, longest = float(space.states), max(space.buffers) + 1.0
        entries = space.transitions / (len(system.queues) + 1)
    else:
        try:
            encoding = Encoding(system, truncation.first_limits(system))
        except TooLarge:
            return False
        lengths = truncation.likely_lengths(system)
        states, longest = float(lengths.prod()), float(lengths.max())
        states *= math.prod(digit.size for digit in (*encoding.phases, *encoding.down))
        for team in encoding.teams:
            busy = min(team.servers, int(lengths.sum()))
            ways = math.comb(busy + len(team.serving), busy) * team.position.size * team.moving.size
            states *= math.sqrt(min(ways, 10**30))
        queues = len(system.queues)
        entries = states * (2 * queues + 1 if system.continuous else 2.5**queues)
        solves *= 2 if truncation.open_ended(system).any() else 1
    across = states / longest  # the states that cut the chain in two
    return bool(solves * (3e-3 + 8e-7 * entries + 1e-8 * states * across) < 3)
