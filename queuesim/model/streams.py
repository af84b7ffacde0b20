"""Random numbers that are addressed, not consumed.

The generator is SplitMix64 (Steele, Lea and Flood, 2014) used by counter: `word(key, n)` is its
n-th output from the seed `key`, computed directly. Any word serves as the key of a further
stream, so a number's address is a path: seed, phase, replication, purpose, queue, position.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.types import Floats, Ints, Keys


class Phase(IntEnum):
    """Parts of an experiment that must not see each other's numbers."""

    EVALUATE = 0
    LEARN = 1
    VERDICT = 2


# A new purpose goes at the end, so that released seeds keep their numbers.
ARRIVAL, MODULATION, CHANNEL, SUCCESS, SERVICE, WASTE, SWITCH, MIXTURE, SCHEDULER = range(9)
RESAMPLE, ROUTE, PATIENCE = range(9, 12)
UPTIME, REPAIR, BACKOFF, DISPATCHER, DISPATCHER_MIXTURE, SCALER, SCALER_MIXTURE = range(32, 39)
RULES, MIXTURES = (SCHEDULER, DISPATCHER, SCALER), (MIXTURE, DISPATCHER_MIXTURE, SCALER_MIXTURE)


@helper
def word(key: Any, position: Any) -> Any:
    z = key + (np.uint64(position) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def uniform(key: Any, position: Any) -> Any:
    """A number in [0, 1)."""
    return np.int64(word(key, position) >> np.uint64(11)) * 2.0**-53


@helper
def repeated(position: int, repeat: int) -> int:
    """The position of a draw that is made again, as for a job's later attempts."""
    return position + (repeat % 2**20 << 42)


def root(seed: int, *path: int) -> Keys:
    """The key, as an array of one, at a path from a scenario's seed."""
    key = np.array([seed], np.uint64)
    for step in 0, *path:  # in plain NumPy, so that checking a scenario does not load Numba
        key = word(key, np.array([step], np.int64))
    return key


@kernel
def children(key: Keys, labels: Ints) -> Keys:
    """One key a label, such as one a replication."""
    keys = np.empty(len(labels), np.uint64)
    for i in range(len(labels)):
        keys[i] = word(key[0], labels[i])
    return keys


@kernel
def stream(keys: Keys, purpose: int, index: int) -> Keys:
    """Each replication's key for one purpose and one queue."""
    streams = np.empty(len(keys), np.uint64)
    for replication in range(len(keys)):
        streams[replication] = word(word(keys[replication], purpose), index)
    return streams


@kernel
def uniforms(keys: Keys, start: int, count: int) -> Floats:
    """Numbers `start` onwards of each stream, as [position, stream]."""
    numbers = np.empty((count, len(keys)))
    for k in range(count):
        for replication in range(len(keys)):
            numbers[k, replication] = uniform(keys[replication], start + k)
    return numbers


@kernel
def flip(out: Any, start: int, keys: Keys, chance: float) -> None:
    """Fill `out[position, stream]` with coins that show 1 with this chance."""
    for k in range(len(out)):
        for replication in range(len(keys)):
            out[k, replication] = uniform(keys[replication], start + k) < chance


class Lookahead:
    """One stream in plain Python. `numbers(start, count)` is called for a block at a time."""

    def __init__(self, numbers: Callable[[int, int], Floats]) -> None:
        self.numbers, self.block, self.known = numbers, -1, [0.0]

    @classmethod
    def uniform(cls, key: Keys, purpose: int, index: int) -> "Lookahead":
        return cls(partial(uniforms, stream(key, purpose, index)))

    def __getitem__(self, position: int) -> float:
        block, offset = divmod(position, 256)
        if block != self.block:
            self.block, self.known = block, self.numbers(256 * block, 256).ravel().tolist()
        return self.known[offset]
