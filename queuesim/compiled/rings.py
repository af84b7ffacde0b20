"""The arrival slot of every job at a single server, kept only where delays or ages are wanted."""

from typing import NamedTuple

import numpy as np

from queuesim.jit import helper, kernel
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import check_waiting


class Rings(NamedTuple):
    """One ring buffer a queue and replication, all in one array."""

    stamps: Floats  # when each job was first counted
    starts: Ints  # [queue]: where its first replication's ring is
    sizes: Ints  # [queue]: a power of two, always more than the ring holds
    heads: Ints  # [queue, replication]: where the oldest job is, before wrapping round
    tails: Ints  # and where the next goes


NO_RINGS = Rings(np.zeros(0), *np.zeros((2, 0), np.int64), *np.zeros((2, 0, 0), np.int64))


def with_room(rings: Rings, system: System, lengths: Ints, coming: Ints, time: float) -> Rings:
    """Rings that cannot overflow while each queue admits up to `coming` more jobs."""
    needed = lengths.max(axis=1) + coming + 1
    if len(rings.sizes) and (needed <= rings.sizes).all():
        return rings
    count = lengths.shape[1]
    check_waiting(int(needed.sum()) * count, system.names[needed.argmax()], time)
    sizes = 2 ** np.ceil(np.log2(needed + 1)).astype(np.int64)
    sizes = np.maximum(sizes, rings.sizes) if len(rings.sizes) else sizes
    ends = np.cumsum(sizes * count)
    larger = Rings(np.zeros(ends[-1]), ends - sizes * count, sizes, 0 * lengths, lengths.copy())
    if len(rings.sizes):
        _move(rings, larger)
    return larger


def by_replication(rings: Rings) -> list[Floats]:
    """Each queue's rings, as [r, place]."""
    count, places = rings.heads.shape[1], zip(rings.starts, rings.sizes, strict=True)
    return [rings.stamps[first:][: count * size].reshape(count, size) for first, size in places]


@helper
def ring_of(rings: Rings, q: int, r: int) -> tuple[Floats, np.uint64]:
    """One ring, and the mask that wraps a place round it."""
    first = rings.starts[q] + r * rings.sizes[q]
    return rings.stamps[np.uint64(first) :], np.uint64(rings.sizes[q] - 1)


@helper
def place(rings: Rings, q: int, r: int, index: int) -> np.uint64:
    """Where a queue's job is, counting from its oldest."""
    size = rings.sizes[q]
    return np.uint64(rings.starts[q] + r * size + ((rings.heads[q, r] + index) & (size - 1)))


@kernel
def _move(old: Rings, new: Rings) -> None:
    for q in range(len(new.tails)):
        for r in range(new.tails.shape[1]):
            for i in range(new.tails[q, r]):
                new.stamps[place(new, q, r, i)] = old.stamps[place(old, q, r, i)]
