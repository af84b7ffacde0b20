"""A policy run in plain Python, for one replication."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import numpy as np

from queuesim.model.scheduling.hook import Scheduler, State, frozen
from queuesim.model.scheduling.policy import Policy
from queuesim.model.streams import MIXTURE, SCHEDULER, stream, uniforms
from queuesim.model.types import Bools, Floats, Ints, Keys

_AHEAD = 256


class Chooser:
    """Holds what a policy keeps between decisions: memory, and a drawn part during its dwell."""

    def __init__(self, policy: Policy, key: Keys, depth: int = 0) -> None:
        self.policy = policy
        self.block, self.numbers = -1, [0.0]
        if isinstance(policy, Scheduler):
            self.stream = stream(key, SCHEDULER, 0)
            self.params = frozen(np.array(policy.params, np.float64))
            self.memory = np.zeros(policy.memory)
        else:
            self.stream = stream(key, MIXTURE, depth)
            self.parts = [Chooser(part, key, depth + 1) for part in policy.parts]
            self.held, self.left = self.parts[0], 0
            self.remix(policy.numbers)

    def remix(self, numbers: Floats) -> None:
        assert not isinstance(self.policy, Scheduler)
        self.policy = self.policy.with_numbers(numbers)
        self.bounds = list(accumulate(numbers[:-1].tolist())) if numbers.ndim == 1 else None

    def __call__(
        self, step: int, time: Any, lengths: Ints, connected: Bools, position: int, ages: Floats
    ) -> int:
        """Make a decision with the random numbers at `step`."""
        block, offset = divmod(step, _AHEAD)
        if block != self.block:
            self.block = block
            self.numbers = uniforms(self.stream, block * _AHEAD, _AHEAD)[:, 0].tolist()
        random, policy = self.numbers[offset], self.policy
        if isinstance(policy, Scheduler):
            state = State(
                lengths, connected, position, time, random, self.params, self.memory, ages
            )
            return policy.ask(state, len(lengths))
        if self.left == 0:
            bounds = self.bounds
            if bounds is None:
                weights = policy.weights(lengths[None], connected[None], np.array([position]))
                bounds = list(accumulate(weights[0, :-1].tolist()))
            self.held, self.left = self.parts[bisect_right(bounds, random)], policy.dwell
        self.left -= 1
        return self.held(step, time, lengths, connected, position, ages)
