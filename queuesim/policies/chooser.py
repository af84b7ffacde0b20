"""A rule or a mixture run in plain Python, for one replication."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from queuesim.jit import kernel
from queuesim.model.streams import MIXTURES, RULES, Lookahead
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import HOOKS, Rule, frozen
from queuesim.policies.policy import Decider, Mixture, hook_of, params_of


class Asker:
    """A rule, with what it keeps between decisions."""

    def __init__(self, rule: Rule, key: Keys) -> None:
        self.rule, self.key, record = rule, key, record_of(rule)
        self.built_in = record is not None
        self.reads = frozenset(record.reads if record else rule.hook.fields)
        self.memory, self.streams = np.zeros(rule.memory), dict[int, Lookahead]()
        self.set_params(params_of(rule))

    def set_params(self, params: Floats) -> None:
        self.params = frozen(np.array(params, np.float64))

    def draw(
        self, step: int, backlog: Ints, connected: Bools, position: int, time: float = 0
    ) -> "Asker":
        return self

    def random(self, index: int, step: int) -> float:
        """From the stream of a server, a queue or a pool."""
        if index not in self.streams:
            purpose = RULES[HOOKS.index(self.rule.hook)]
            self.streams[index] = Lookahead.uniform(self.key, purpose, index)
        return self.streams[index][step]

    def ask(self, state: Any, options: int = 0) -> Any:
        return self.rule.ask(state, options, self.built_in)


class Mixer:
    """A mixture, which keeps the part that it has drawn for its dwell."""

    def __init__(self, mixture: Mixture, key: Keys, depth: int) -> None:
        self.mixture = mixture
        self.stream = Lookahead.uniform(key, MIXTURES[HOOKS.index(hook_of(mixture))], depth)
        self.parts = [chooser(part, key, depth + 1) for part in mixture.parts]
        self.held, self.left = self.parts[0], 0
        self.memory = np.zeros(mixture.selector.memory if mixture.selector else 0)
        self.set_params(params_of(mixture))

    def set_params(self, params: Floats) -> None:
        self.mixture = self.mixture.with_numbers(params.reshape(self.mixture.numbers.shape))
        fixed = self.mixture.kind == "fixed"
        self.bounds = list(accumulate(params[:-1].tolist())) if fixed else None

    def draw(
        self, step: int, backlog: Ints, connected: Bools, position: int, time: float = 0
    ) -> Asker:
        """The rule that decides now, with the random numbers at `step`."""
        if self.left == 0:
            self.held = self.parts[
                self._part(self.stream[step], backlog, connected, position, time)
            ]
            self.left = self.mixture.dwell
        self.left -= 1
        return self.held.draw(step, backlog, connected, position, time)

    def _part(
        self, random: float, backlog: Ints, connected: Bools, position: int, time: float
    ) -> int:
        mixture, bounds = self.mixture, self.bounds
        if mixture.selector:
            seen = np.array(backlog, np.int64), float(time), random, len(self.parts)
            return _compiled(mixture.selector.function)(*seen, mixture.numbers.copy(), self.memory)
        if bounds is None:
            weights = mixture.weights(backlog[None], connected[None], np.array([position]))
            bounds = list(accumulate(weights[0, :-1].tolist()))
        return bisect_right(bounds, random)


@cache
def _compiled(select: Callable[..., int]) -> Callable[..., int]:
    """A selector fits a model at each draw, which plain Python would take too long over."""

    def selected(
        backlog: Ints, time: float, random: float, parts: int, numbers: Floats, memory: Floats
    ) -> int:
        return select(backlog, time, random, parts, numbers, memory)

    return kernel(selected)


def chooser(decider: Decider, key: Keys, depth: int = 0) -> Asker | Mixer:
    return Asker(decider, key) if isinstance(decider, Rule) else Mixer(decider, key, depth)
