"""A policy has a rule for each decision, or a mixture that draws one of its parts each time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.dispatchers import shared
from queuesim.policies.hooks import DISPATCHER, IDLE, SCALER, Hook, Rule
from queuesim.policies.scalers import fixed
from queuesim.policies.schedulers import serve

Kind = Literal["fixed", "gated", "table", "online"]
FIXED, GATED, TABLE, ONLINE = range(4)
CODES = {"fixed": FIXED, "gated": GATED, "table": TABLE, "online": ONLINE}
SHARED_LINE = Rule("shared", "shared", shared, (), 0, DISPATCHER)
FIXED_COUNT = Rule("fixed", "fixed", fixed, (), 0, SCALER)  # which is never asked
_LOGS = np.log1p(np.arange(256))


class Selector(NamedTuple):
    """What draws the parts of a mixture that learns while it runs.

    `function(backlog, time, random, parts, numbers, memory)` is a `helper` that gives a part's
    index. The time is 0 if it is not known. Each replication's memory starts as zeros, and from
    the first draw on it begins with the weights.
    """

    function: Callable[..., int]
    memory: int  # its size


@dataclass(frozen=True, eq=False)
class Mixture:
    """How likely each part is, and for how many decisions (`dwell`) a drawn one is kept.

    The last axis of `numbers` runs over the parts. By kind, it holds:

    - fixed: the weights.
    - gated: `[position, feature, part]`, whose sum over `features` gives the weights' logits.
    - table: weights, as `[position, length of each queue..., connected of each queue..., part]`.

    An online mixture has a `selector` instead, and `numbers` are the constants of that.

    Lengths are whole backlogs, and the position is that of the first server that is asked, or 0.
    An index past the end of its axis reads the last entry, so an axis of 1 ignores that input.
    """

    name: str
    parts: tuple["Decider", ...]
    numbers: Floats
    kind: Kind = "fixed"
    dwell: int = 1
    selector: Selector | None = None

    def weights_in(self, memory: Floats) -> Floats:
        """Of an online mixture, from its selector's memory. Until its first draw they are even."""
        weights = memory[..., : len(self.parts)]
        return np.where(weights.any(axis=-1, keepdims=True), weights, 1 / len(self.parts))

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


Decider: TypeAlias = Rule | Mixture  # what makes one of the three decisions


@dataclass(frozen=True, eq=False)
class Policy:
    """Which job next, which server, and how many servers."""

    name: str
    scheduler: Decider
    dispatcher: Decider = SHARED_LINE
    scaler: Decider = FIXED_COUNT

    @classmethod
    def of(cls, scheduler: Decider) -> "Policy":
        """The smallest case, in which only the next job is to be decided."""
        return cls(scheduler.name, scheduler)

    @property
    def deciders(self) -> tuple[Decider, Decider, Decider]:
        """In the order of `HOOKS`."""
        return self.scheduler, self.dispatcher, self.scaler

    @property
    def rules(self) -> list[Rule]:
        return [rule for decider in self.deciders for rule in rules_in(decider)]

    @property
    def learns(self) -> bool:
        """Whether it goes on learning while it runs."""
        return any(map(learns, self.deciders))

    @property
    def dispatches(self) -> bool:
        return any(rule.function is not shared for rule in rules_in(self.dispatcher))

    @property
    def own_lines(self) -> bool:
        """Whether jobs may wait for a particular server."""
        records = map(record_of, rules_in(self.dispatcher))
        return not all(record and record.shares_lines for record in records)

    @property
    def interval(self) -> float:
        """Between the askings of its scaler, which is infinite if that never changes a count."""
        return min(rule.interval for rule in rules_in(self.scaler))

    @property
    def params(self) -> Floats:
        """One vector: for each decision in turn, its rule's params or its mixture's numbers."""
        return np.concatenate([params_of(decider) for decider in self.deciders])

    @property
    def spans(self) -> list[slice]:
        """Where each decision's numbers are in `params`."""
        edges = accumulate((len(params_of(decider)) for decider in self.deciders), initial=0)
        return [slice(*pair) for pair in pairwise(edges)]

    def rows(self, firsts: Floats) -> Floats:
        """Copies of `params`, whose first numbers are replaced by each of these."""
        rows = np.tile(self.params, (len(firsts), 1))
        rows[:, : firsts[0].size] = firsts.reshape(len(firsts), -1)
        return rows

    def with_params(self, params: Floats) -> "Policy":
        parts = zip(self.deciders, self.spans, strict=True)
        return Policy(self.name, *(with_params(decider, params[span]) for decider, span in parts))

    def with_decider(self, decider: Decider, name: str | None = None) -> "Policy":
        """With another rule or mixture for the decision that this one makes."""
        changes: dict[str, Any] = {hook_of(decider).name: decider, "name": name or self.name}
        return replace(self, **changes)


def params_of(decider: Decider) -> Floats:
    return np.array(decider.params, float) if isinstance(decider, Rule) else decider.numbers.ravel()


def with_params(decider: Decider, params: Floats) -> Decider:
    if isinstance(decider, Rule):
        return replace(decider, params=tuple(params.tolist()))
    return replace(decider, numbers=params.reshape(decider.numbers.shape))


def rules_in(decider: Decider) -> Iterator[Rule]:
    if isinstance(decider, Rule):
        yield decider
    else:
        for part in decider.parts:
            yield from rules_in(part)


def learns(decider: Decider) -> bool:
    return isinstance(decider, Mixture) and any([decider.selector, *map(learns, decider.parts)])


def hook_of(decider: Decider) -> Hook:
    return next(rules_in(decider)).hook


def depth(decider: Decider) -> int:
    return 0 if isinstance(decider, Rule) else 1 + max(map(depth, decider.parts))


def actions(queues: list[str]) -> tuple[Rule, ...]:
    """Everything that a server can do, as schedulers: serve each queue, and then idle."""
    serving = [Rule(f"serve_{name}", "serve", serve, (i,)) for i, name in enumerate(queues)]
    return (*serving, Rule("idle", "serve", serve, (IDLE,)))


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
