"""The size of a system's exact model, and the reasons why it may have none. Nothing is built."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.exact.asking import refuse_dwell, tabulate
from queuesim.exact.laws import RUN, laws_of
from queuesim.exact.one_server.sight import Sight
from queuesim.fingerprint import mentions
from queuesim.model.arrivals.sources import Law
from queuesim.model.system import System
from queuesim.policies.policy import Mixture, Policy, schedulers_in


@dataclass(frozen=True)
class Space:
    """A state is the server's position and move, then each queue's length, phase and channel."""

    system: System
    laws: tuple[Law, ...]
    buffers: tuple[int, ...]
    positions: int

    @classmethod
    def of(cls, system: System, policies: Sequence[Policy]) -> Self:
        """The space, with no regard to its size. An unlimited buffer counts as a huge one."""
        assert system.plain
        assert not system.continuous
        laws = cast(list[Law], laws_of(system).arrivals)
        placed = _reads_position(system, policies) or system.switchover > 0
        positions = len(system.queues) if placed else 1
        return cls(system, tuple(laws), tuple(system.buffers.tolist()), positions)

    @property
    def moves(self) -> int:
        return max(self.system.switchover, 1) if self.positions > 1 else 1

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """For each queue, how many lengths, phases and channel states it has."""
        return [
            (buffer + 1, len(law.start), 1 + (queue.connected < 1))
            for buffer, law, queue in zip(self.buffers, self.laws, self.system.queues, strict=True)
        ]

    @property
    def states(self) -> int:
        return self.positions * self.moves * math.prod(map(math.prod, self.shapes))

    @property
    def transitions(self) -> int:
        """About how many numbers the matrices of all the actions take to build."""
        counts, serving, building = [], 1.0, 0
        for (lengths, _, channel), law, queue in zip(
            self.shapes, self.laws, self.system.queues, strict=True
        ):
            sizes = (law.chances > 0).sum(axis=1)
            phases = (law.transitions > 0).sum(axis=1)
            counts.append(lengths * int(np.minimum(sizes, lengths) @ phases) * channel**2)
            building += lengths * int(sizes.sum())
            serving = max(serving, 1 + (queue.success < 1) / sizes.mean())
        each = self.positions * self.moves * math.prod(counts)
        return max(building, each * (len(counts) + 1) * round(100 * serving) // 100)

    def fitting_buffer(self, states: int) -> int:
        """The largest common buffer within `states` and the limits; 0 also where none is."""
        low, high = 0, states
        while low < high:
            middle = (low + high + 1) // 2
            trial = replace(self, buffers=(middle,) * len(self.buffers))
            fits = trial.states <= states and trial.transitions <= limits.EXACT_TRANSITIONS
            low, high = (middle, high) if fits else (low, middle - 1)
        return low

    def bounded(self) -> Self:
        """Itself, unless it is too large to build."""
        if self.states > limits.EXACT_STATES:
            cause = _too_many("states", self.states, limits.EXACT_STATES)
        elif self.transitions > limits.EXACT_TRANSITIONS:
            cause = _too_many("transitions", self.transitions, limits.EXACT_TRANSITIONS)
        else:
            return self
        buffer = self.fitting_buffer(limits.EXACT_STATES)
        advice = f"set every buffer to {buffer} or less" if buffer else "use fewer queues"
        raise InputError(f"{cause}; {advice}, or {RUN}")


def count_states(system: System, policies: Sequence[Policy]) -> int:
    """The states of `QueueChain(system, policies)`, or the InputError that it would raise."""
    return Space.of(system, policies).bounded().states


def fitting_buffer(system: System, policies: Sequence[Policy], states: int) -> int:
    """The largest buffer, common to all queues, that gives at most this many states; else 0."""
    return Space.of(system, policies).fitting_buffer(states)


def solvable(system: System, policies: Iterable[Policy]) -> list[Policy]:
    """Those that the chain can hold, as far as can be told without building it."""
    kept = []
    for policy in policies:
        with suppress(InputError):
            count_states(system, [policy])
            kept.append(policy)
    return kept


def _too_many(things: str, count: int, limit: int) -> str:
    shown = f"{count:,}" if count < 10**15 else f"about 1e{len(str(count)) - 1}"
    return f"the exact model would have {shown} {things}, and the limit is {limit:,}"


def _mixtures_in(policy: Policy) -> Iterator[Mixture]:
    if isinstance(policy, Mixture):
        yield policy
        for part in policy.parts:
            yield from _mixtures_in(part)


def _reads_position(system: System, policies: Sequence[Policy]) -> bool:
    """Try each scheduler on a few states, which also brings most refusals forward."""
    found = False
    for mixture in (each for policy in policies for each in _mixtures_in(policy)):
        refuse_dwell(mixture)
        found |= mixture.kind != "fixed" and len(mixture.numbers) > 1
    rng, queues = np.random.default_rng(0), len(system.queues)
    tops = np.minimum(system.buffers, np.repeat([0, 1, 3, 1000], 8)[:, None])
    sample = Sight(
        system,
        rng.integers(tops + 1),
        rng.random(tops.shape) < [queue.connected for queue in system.queues],
        rng.integers(queues, size=len(tops)),
    )
    for scheduler in dict.fromkeys(each for policy in policies for each in schedulers_in(policy)):
        found |= "position" in tabulate(scheduler, sample)[1]
        found |= mentions(scheduler.rule, "position")
    return found
