"""Where a chain's states lie on the grid of queue lengths, which makes it faster to solve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class QueueTabular(Tabular):
    lengths: Ints  # [state, queue]
    pivot_order: Ints  # [state]; eliminating the lowest first keeps factors sparse
    ranks: Ints | None = None  # [state, action]; of equally good actions, the lowest is shown
    likely: Floats | None = None  # [state]: a guess at where the chain is found

    def over(self, controllers: Floats) -> "QueueTabular":
        return QueueTabular(
            **vars(super().over(controllers)), lengths=self.lengths, pivot_order=self.pivot_order
        )

    def drifts(self) -> Floats:
        """[queue, action]: the mean growth a slot, where a queue is neither empty nor full."""
        inside = (self.lengths > 0) & (self.lengths < self.lengths.max(axis=0))
        growth = [
            (inside * (p @ self.lengths - self.lengths)).sum(axis=0) for p in self.transitions
        ]
        counts = inside.sum(axis=0)
        return np.asarray(np.transpose(growth)[counts > 0] / counts[counts > 0, None])


class Grid(NamedTuple):
    """Where the states of a chain lie."""

    lengths: Ints  # [state, queue]
    pivot_order: Ints


def grid_of(tabular: Tabular, states: Ints | slice = slice(None)) -> Grid | None:
    if not isinstance(tabular, QueueTabular):
        return None
    return Grid(tabular.lengths[states], tabular.pivot_order[states])


def likely_of(tabular: Tabular, states: Ints) -> Floats | None:
    likely = tabular.likely if isinstance(tabular, QueueTabular) else None
    return None if likely is None else likely[states]


def around(lengths: Ints, usual: Floats | None) -> Floats | None:
    """A guess at where a chain is found, if its backlogs are usually these."""
    return None if usual is None else (1 + np.abs(lengths - usual).sum(axis=1)) ** -8.0


def dissect(lengths: Ints, jumps: Ints) -> Ints:
    """Nested dissection: each half of the grid gets its turn before the band between them.

    A band is as thick as the most by which that queue can change in a slot.
    """
    sizes = lengths.max(axis=0) + 1
    boxes = [(np.zeros(size, np.int64), np.full(size, size)) for size in sizes]
    pivot_order, undecided = np.zeros(len(lengths), np.int64), np.ones(len(lengths), np.bool_)
    while (sizes / jumps).max() > 2:
        q = int((sizes / jumps).argmax())
        low, high = boxes[q]  # for each length, the stretch that it lies in
        band, at = (low + high - jumps[q]) // 2, np.arange(len(low))
        side = np.select([at < band, at >= band + jumps[q]], [0, 1], 2)
        boxes[q] = np.where(side == 1, band + jumps[q], low), np.where(side == 0, band, high)
        sides = side[lengths[:, q]]
        pivot_order = 3 * pivot_order + undecided * sides
        undecided &= sides < 2
        sizes[q] = (sizes[q] - jumps[q] + 1) // 2
    return pivot_order
