"""Everything random in a slot that no policy can change, for many replications at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuesim.model.streams import CHANNEL, SUCCESS, flip, stream
from queuesim.model.system import System
from queuesim.model.types import Bools, Keys

_NEVER_READ = np.ones((0, 0, 0), np.bool_)


class Block(NamedTuple):
    """Some slots' random events, as [queue, slot, replication], or empty where they are certain."""

    arrivals: NDArray[np.int32]
    connected: Bools
    succeeds: Bools


class Traffic:
    def __init__(self, system: System, keys: Keys) -> None:
        self.system, self.keys = system, keys
        self.fills = [source.counts(keys, q) for q, source in enumerate(system.sources)]
        self.channels = self._coins(CHANNEL, [queue.connected for queue in system.queues])
        self.successes = self._coins(SUCCESS, [queue.success for queue in system.queues])

    def block(self, start: int, slots: int) -> Block:
        """The next slots. Each block must start where the last one ended."""
        arrivals = np.empty((len(self.fills), slots, len(self.keys)), np.int32)
        for q, fill in enumerate(self.fills):
            fill(arrivals[q], start)
        flipped = []
        for coins in self.channels, self.successes:
            flipped.append(np.empty(arrivals.shape, np.bool_) if coins else _NEVER_READ)
            for q, (keys, chance) in enumerate(coins):
                flip(flipped[-1][q], start, keys, chance)
        return Block(arrivals, *flipped)

    def _coins(self, purpose: int, chances: list[float]) -> list[tuple[Keys, float]]:
        if min(chances) == 1:
            return []
        return [(stream(self.keys, purpose, q), chance) for q, chance in enumerate(chances)]
