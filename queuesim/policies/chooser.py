"""A policy run in plain Python, for one replication."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from queuesim.model.streams import MIXTURE, SCHEDULER, Lookahead
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import ATTRIBUTES, PUBLIC_ATTRIBUTES, Scheduler, frozen
from queuesim.policies.policy import Mixture, Policy


class Asker:
    """A scheduler, with what it keeps between decisions."""

    def __init__(self, scheduler: Scheduler, key: Keys) -> None:
        self.scheduler, self.key = scheduler, key
        self.params = frozen(np.array(scheduler.params, np.float64))
        self.memory, record = np.zeros(scheduler.memory), record_of(scheduler)
        self.built_in = record is not None
        self.reads = record.reads if record else ("random", "ages", *PUBLIC_ATTRIBUTES)
        self.attributes = [name for name in self.reads if name in ATTRIBUTES]
        self.streams: dict[int, Lookahead] = {}

    def draw(self, step: int, backlog: Ints, connected: Bools, position: int) -> "Asker":
        return self

    def random(self, server: int, step: int) -> float:
        if server not in self.streams:
            self.streams[server] = Lookahead.uniform(self.key, SCHEDULER, server)
        return self.streams[server][step]


class Mixer:
    """A mixture, which keeps the part that it has drawn for its dwell."""

    def __init__(self, mixture: Mixture, key: Keys, depth: int) -> None:
        self.mixture, self.stream = mixture, Lookahead.uniform(key, MIXTURE, depth)
        self.parts = [chooser(part, key, depth + 1) for part in mixture.parts]
        self.held, self.left = self.parts[0], 0
        self.remix(mixture.numbers)

    def remix(self, numbers: Floats) -> None:
        self.mixture = self.mixture.with_numbers(numbers)
        self.bounds = list(accumulate(numbers[:-1].tolist())) if numbers.ndim == 1 else None

    def draw(self, step: int, backlog: Ints, connected: Bools, position: int) -> Asker:
        """The scheduler that decides now, with the random numbers at `step`."""
        if self.left == 0:
            bounds = self.bounds
            if bounds is None:
                weights = self.mixture.weights(backlog[None], connected[None], np.array([position]))
                bounds = list(accumulate(weights[0, :-1].tolist()))
            self.held = self.parts[bisect_right(bounds, self.stream[step])]
            self.left = self.mixture.dwell
        self.left -= 1
        return self.held.draw(step, backlog, connected, position)


def chooser(policy: Policy, key: Keys, depth: int = 0) -> Asker | Mixer:
    return Asker(policy, key) if isinstance(policy, Scheduler) else Mixer(policy, key, depth)
