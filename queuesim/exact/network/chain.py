"""The states that some policies reach, as a decision process whose actions are those policies.

In slots, a state is what the servers find when they are asked. In continuous time it is what they
have made of that, and an action says who decides at the next event. So a mixture's draw is held
until then, and the transitions are still linear in its weights.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, TypeVar

import numpy as np
from scipy.sparse import block_array, csr_array, diags_array

from queuesim.exact.evaluation import PHASES, Evaluation, Visits
from queuesim.exact.mdp.grid import QueueTabular, around, dissect
from queuesim.exact.mdp.values import SolvedPolicy
from queuesim.exact.network import events
from queuesim.exact.network.decisions import Decided, decide
from queuesim.exact.network.states import (
    Encoding,
    Spread,
    check_transitions,
    outside,
    stacked,
    union,
)
from queuesim.exact.scope import TooLarge
from queuesim.exact.tracer import Missing
from queuesim.model import objective
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints
from queuesim.policies.policy import Decider

T = TypeVar("T")
_CHUNK: Final = 200_000  # states at a time, which bounds the memory and the wait for Ctrl-C


@dataclass(frozen=True, eq=False)
class NetworkChain:
    encoding: Encoding
    asked: Ints  # the keys at which servers are asked
    decided: Ints  # and those that last until the next step
    steps: csr_array  # [decided, asked]
    dropped: Floats  # [decided, queue], in a unit of time
    decisions: Sequence[csr_array]  # for each action, [asked, decided]
    abandoning: Sequence[Floats]  # for each action, [asked]

    @property
    def states(self) -> int:
        return len(self.decided if self.encoding.system.continuous else self.asked)

    @property
    def hidden(self) -> str:
        """What the states hold, if anything, that a table of weights cannot go by."""
        if self.encoding.phased:
            return PHASES
        placed = any(team.position.size > 1 for team in self.encoding.teams)
        return "the positions of several servers" * (placed and self.encoding.system.servers > 1)

    def discount(self, discount: float | None) -> float | None:
        return step_discount(self.encoding, discount)

    def table(self, probabilities: Floats) -> Floats:
        """In slots, lay out [state, part] probabilities as the `numbers` of a table mixture."""
        encoding, team = self.encoding, self.encoding.teams[0]
        deciding = team.free(self.asked) > 0
        keys, digits = self.asked[deciding], [team.position, *encoding.backlog, *encoding.down]
        index = [digit.of(keys) for digit in digits[: -len(encoding.down)]]
        index += [digit.size - 1 - digit.of(keys) for digit in encoding.down]
        parts = probabilities.shape[1]
        table = np.full((*(digit.size for digit in digits), parts), 1 / parts)
        table[tuple(index)] = probabilities[deciding]
        return table

    def tabular(
        self, discount: float | None, tolls: Floats | float = 0.0, usual: Floats | None = None
    ) -> QueueTabular:
        """Solve it with `discount()`. `tolls` charge for jobs that a truncation turns away."""
        encoding = self.encoding
        running = costs(encoding, self.decided, self.dropped, tolls)
        first = events.first_states(encoding).among(self.asked)
        if not encoding.system.continuous:
            transitions = [csr_array(decision @ self.steps) for decision in self.decisions]
            charges = np.stack([decision @ running for decision in self.decisions], axis=1)
            start, lengths = first.toarray()[0], encoding.backlogs(self.asked)
        else:
            # One more state comes first, and stands for the decision at time 0.
            staying, nothing = diags_array(1 - self.steps.sum(axis=1)), csr_array((1, 1))
            transitions = [
                csr_array(block_array([[nothing, first @ d], [None, self.steps @ d + staying]]))
                for d in self.decisions
            ]
            leaving = [
                self._abandoned(each) @ encoding.system.drop_costs for each in self.abandoning
            ]
            charges = np.pad(running[:, None] + np.transpose(leaving), ((1, 0), (0, 0)))
            charges /= 1 if discount is None else events.event_rate(encoding)
            start = np.eye(1, len(charges))[0]
            lengths = np.vstack([encoding.system.initial, encoding.backlogs(self.decided)])
        return QueueTabular(
            tuple(transitions),
            -charges,
            np.ones(charges.shape, np.bool_),
            start,
            (-float(charges.max()), 0.0),
            lengths=lengths,
            pivot_order=dissect(lengths, jumps(encoding)),
            likely=around(lengths, usual),
        )

    def evaluate(
        self, weights: Floats, discount: float | None, usual: Floats | None = None
    ) -> Evaluation:
        """The fixed mixture of the actions with these weights. `usual` backlogs speed it up."""
        encoding, system = self.encoding, self.encoding.system
        tabular = self.tabular(discount, 0.0, usual)
        policy = np.tile(weights, (len(tabular.start), 1))
        solved = SolvedPolicy(tabular, policy, None)
        near = shares = self._of_decided(solved.occupancy(), weights)
        residual = solved.residual
        if discount is not None:
            del solved  # and its factors, before the next are made
            solved = SolvedPolicy(tabular, policy, step_discount(encoding, discount))
            near = self._of_decided(solved.occupancy(), weights)
        lost = shares @ (self.dropped * ~system.unbuffered)
        lost += shares @ self._abandoned(weights @ np.array(self.abandoning))
        serving, served = np.zeros((len(shares), len(lost))), np.zeros(len(lost))
        for team in encoding.teams:
            for q, digit in team.serving.items():
                serving[:, q] += (busy := digit.of(self.decided))
                served[q] += shares @ busy * system.pool_rates[team.pool, q]
        backlogs = encoding.backlogs(self.decided)
        return Evaluation(
            0.0 - solved.value,
            shares @ backlogs,
            lost,
            system.rates + served @ system.routing,
            max(residual, solved.residual),
            self.states,
            Visits(backlogs, serving, shares, near),
        )

    def _of_decided(self, occupancy: Floats, weights: Floats) -> Floats:
        if self.encoding.system.continuous:
            shares = occupancy[1:]
        else:
            shares = weights @ np.array([occupancy @ decision for decision in self.decisions])
        return np.asarray(np.maximum(shares, 0) / shares.sum())

    def _abandoned(self, chances: Floats) -> Floats:
        """[decided, queue], in a unit of time."""
        if self.encoding.expired.size == 1:
            return np.zeros(self.dropped.shape)
        queues = self._expired[:, None] == np.arange(1, self.encoding.expired.size)
        return np.asarray(
            self.steps @ (chances[:, None] * queues) * events.event_rate(self.encoding)
        )

    @cached_property
    def _expired(self) -> Ints:
        return self.encoding.expired.of(self.asked)


def explore(system: System, limits: Ints, policies: Sequence[Decider], most: int) -> NetworkChain:
    """With the fewest digits that the policies need, and at most so many states."""
    kept: frozenset[str] = frozenset()
    while True:
        try:
            return _explore(Encoding(system, limits, kept), policies, most)
        except Missing as missing:
            kept |= set(missing.args)


def _explore(encoding: Encoding, policies: Sequence[Decider], most: int) -> NetworkChain:
    origins: list[Ints] = []
    answers: list[list[Decided]] = []

    def deciding(keys: Ints) -> Ints:
        origins.append(keys)
        answers.append([decide(encoding, policy, keys) for policy in policies])
        return union([answer.spread.keys for answer in answers[-1]])

    asked, decided, steps, dropped = close(
        encoding, deciding, lambda keys: events.steps(encoding, keys), most
    )
    order, each = np.argsort(np.concatenate(origins)), list(zip(*answers, strict=True))
    decisions = [stacked(origins, [part.spread for part in parts], decided) for parts in each]
    abandoning = [np.concatenate([part.abandoning for part in parts])[order] for parts in each]
    if not encoding.system.continuous:
        across = np.diff(steps.indptr)
        check_transitions(sum(int(across[decision.indices].sum()) for decision in decisions))
    return NetworkChain(encoding, asked, decided, steps, dropped, decisions, abandoning)


def close(
    encoding: Encoding,
    deciding: Callable[[Ints], Ints],
    stepping: Callable[[Ints], tuple[Spread, Floats]],
    most: int,
) -> tuple[Ints, Ints, csr_array, Floats]:
    """Every asked and decided key that is reached, the steps between them, and what each brings."""
    asked = frontier = _seeds(encoding, most)
    decided, transitions = np.zeros(0, np.int64), 0
    origins: list[Ints] = []
    taken: list[tuple[Spread, Floats]] = []
    while len(frontier):
        found = []
        for keys in _chunks(frontier):
            found.append(outside(deciding(keys), decided))
            check_states(len(decided) + sum(map(len, found)) // 2, most)
        new, done = union(found), len(taken)
        decided = union([decided, new])
        check_states(len(decided), most)
        for keys in _chunks(new):
            origins.append(keys)
            taken.append(stepping(keys))
            check_transitions(transitions := transitions + taken[-1][0].matrix.nnz)
        frontier = outside(union([new[:0], *(step[0].keys for step in taken[done:])]), asked)
        asked = union([asked, frontier])
        check_states(len(asked), most * (2 + encoding.expired.size))
    steps = stacked(origins, [step[0] for step in taken], asked)
    order = np.argsort(np.concatenate(origins), kind="stable")
    return asked, decided, steps, np.concatenate([step[1] for step in taken])[order]


def _seeds(encoding: Encoding, most: int) -> Ints:
    """Every backlog with all servers free, from which the rest is reached in few rounds."""
    keys, system = events.first_states(encoding).keys, encoding.system
    if system.routed and not system.rates.any():  # most backlogs hold the wrong number of jobs
        return keys
    check_states(len(keys) * math.prod(digit.size for digit in encoding.backlog), most)
    if not system.continuous:
        check_transitions(_least_transitions(encoding))
    for digit in encoding.backlog[::-1]:
        keys = (np.arange(digit.size)[:, None] * digit.stride + digit.set(keys)).ravel()
    return keys


def _least_transitions(encoding: Encoding) -> int:
    """Over all backlogs, in a slot: each queue with room may or may not get a job from outside."""
    count, fed = 1, encoding.system.routing.sum(axis=0)
    for q, arrivals in enumerate(encoding.arrivals):
        none = arrivals.chances[:, arrivals.sizes == 0].sum(axis=1)
        uncertain = not fed[q] and bool(((none > 0) & (none < 1 - 1e-9)).all())
        count *= int(encoding.limits[q]) * (1 + uncertain) + 1
    return count


def _chunks(keys: Ints) -> Iterator[Ints]:
    return (keys[first : first + _CHUNK] for first in range(0, len(keys), _CHUNK))


def check_states(count: int, most: int) -> None:
    if count > most:
        raise TooLarge(f"over {most:,} states, which is the limit")


def costs(encoding: Encoding, decided: Ints, dropped: Floats, tolls: Floats | float) -> Floats:
    """Of waiting and of drops, in a unit of time."""
    system = encoding.system
    lost = (dropped * ~system.unbuffered).T  # a job that a truncation turns away pays a toll
    charged = dropped @ (tolls * system.unbuffered)
    return np.asarray(objective.cost(system, encoding.backlogs(decided).T, lost) + charged)


def step_discount(encoding: Encoding, discount: float | None) -> float | None:
    if discount is None or not encoding.system.continuous:
        return discount
    return 1 / (1 - math.log(discount) / events.event_rate(encoding))


def jumps(encoding: Encoding) -> Ints:
    """About the most by which each backlog changes in a step."""
    system = encoding.system
    batches = np.array([arrivals.sizes.max(initial=1) for arrivals in encoding.arrivals])
    return batches if system.continuous else np.maximum(batches, system.servers_at)
