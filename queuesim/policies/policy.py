"""A policy is a scheduler, or a mixture that draws one of its own policies at each decision."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.hook import IDLE, Scheduler
from queuesim.policies.rules import serve

Kind = Literal["fixed", "gated", "table"]
FIXED, GATED, TABLE = range(3)
CODES = {"fixed": FIXED, "gated": GATED, "table": TABLE}
_LOGS = np.log1p(np.arange(256))


@dataclass(frozen=True, eq=False)
class Mixture:
    """How likely each part is, and for how many decisions (`dwell`) a drawn one is kept.

    The last axis of `numbers` runs over the parts. By kind, it holds:

    - fixed: the weights.
    - gated: `[position, feature, part]`, whose sum over `features` gives the weights' logits.
    - table: weights, as `[position, length of each queue..., connected of each queue..., part]`.

    Lengths are whole backlogs, and the position is that of the first server that is asked.
    An index past the end of its axis reads the last entry, so an axis of 1 ignores that input.
    """

    name: str
    parts: tuple["Policy", ...]
    numbers: Floats
    kind: Kind = "fixed"
    dwell: int = 1

    def with_numbers(self, numbers: Floats) -> "Mixture":
        return replace(self, numbers=numbers)

    def weights(self, lengths: Ints, connected: Bools, positions: Ints) -> Floats:
        """The weights as [state, part], from [state, queue] arrays and each state's position."""
        return _weigh_all(
            CODES[self.kind],
            np.array(self.numbers.shape),
            self.numbers.ravel(),
            np.array(lengths, np.int64, order="C"),
            np.array(connected, np.bool_, order="C"),
            np.array(positions, np.int64),
        )


Policy: TypeAlias = Scheduler | Mixture


def schedulers_in(policy: Policy) -> Iterator[Scheduler]:
    if isinstance(policy, Scheduler):
        yield policy
    else:
        for part in policy.parts:
            yield from schedulers_in(part)


def depth(policy: Policy) -> int:
    return 0 if isinstance(policy, Scheduler) else 1 + max(map(depth, policy.parts))


def actions(queues: list[str]) -> tuple[Scheduler, ...]:
    """Everything that a server can do, as schedulers: serve each queue, and then idle."""
    serving = [Scheduler(f"serve_{name}", "serve", serve, (i,)) for i, name in enumerate(queues)]
    return (*serving, Scheduler("idle", "serve", serve, (IDLE,)))


def features(queues: list[str], channels: bool) -> list[str]:
    """The names of a gate's features, in the order that `weigh` reads them."""
    forms = ["log(1 + {})", "{} non-empty", "{} connected"][: 3 if channels else 2]
    return ["constant", *(form.format(queue) for form in forms for queue in queues)]


@helper
def weigh(
    kind: int,
    shape: Ints,
    numbers: Floats,
    lengths: Ints,
    connected: Bools,
    position: int,
    out: Floats,
) -> None:
    """Write one state's weights to `out`, from a mixture's `numbers` laid flat."""
    parts, queues = shape[-1], len(lengths)
    row = 0 if kind == FIXED else min(position, shape[0] - 1)
    if kind == GATED:
        _gate(numbers[row * shape[1] * parts :], shape[1], lengths, connected, out[:parts])
        return
    if kind == TABLE:
        for q in range(queues):
            row = row * shape[1 + q] + min(lengths[q], shape[1 + q] - 1)
        for q in range(queues):
            row = row * shape[1 + queues + q] + min(int(connected[q]), shape[1 + queues + q] - 1)
    for m in range(parts):
        out[m] = numbers[row * parts + m]


@helper
def _gate(numbers: Floats, features: int, lengths: Ints, connected: Bools, out: Floats) -> None:
    parts, queues = len(out), len(lengths)
    largest = -np.inf
    for m in range(parts):
        logit = numbers[m]
        for q in range(queues):
            size = _LOGS[lengths[q]] if lengths[q] < len(_LOGS) else math.log1p(lengths[q])
            logit += numbers[(1 + q) * parts + m] * size
            logit += numbers[(1 + queues + q) * parts + m] * (lengths[q] > 0)
            if features > 1 + 2 * queues:
                logit += numbers[(1 + 2 * queues + q) * parts + m] * connected[q]
        out[m] = logit
        largest = max(largest, logit)
    total = 0.0
    for m in range(parts):
        out[m] = math.exp(out[m] - largest)
        total += out[m]
    for m in range(parts):
        out[m] /= total


@kernel
def _weigh_all(
    kind: int, shape: Ints, numbers: Floats, lengths: Ints, connected: Bools, positions: Ints
) -> Floats:
    weights = np.empty((len(positions), shape[-1]))
    for s in range(len(positions)):
        weigh(kind, shape, numbers, lengths[s], connected[s], positions[s], weights[s])
    return weights
