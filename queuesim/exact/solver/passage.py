"""What a chain collects before it first reaches one of a few pinned states.

Rounding errors grow with the number of jumps that this takes, which is astronomical from a well:
a region that the chain all but never leaves. So one state of each well is eliminated last, in
the manner of Grassmann, Taksar and Heyman, who sum each pivot from what leaves and never subtract.
"""

from typing import Final

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, diags_array

from queuesim.exact.solver.hints import Grid
from queuesim.exact.solver.linear import Linear
from queuesim.model.types import Floats, Ints

_JUMPS: Final = 1e9
_RAREST: Final = 1e-280


class Passage:
    """Solves with I − P on the states that are not pinned. `moves` is P less its diagonal."""

    def __init__(self, moves: csr_array, pins: Ints, wells: Ints, grid: Grid | None) -> None:
        self.moves, self.pins, self.wells = moves, pins, wells
        self.free = np.ones(moves.shape[0])
        self.free[pins] = self.free[wells] = 0
        self.leaving = np.where(self.free, moves.sum(axis=1), 1)
        kept = moves.copy()
        kept.data *= np.repeat(self.free, np.diff(moves.indptr)) * self.free[moves.indices]
        self.linear = Linear(csr_array(diags_array(self.leaving) - kept), grid)
        self.underflow = False

    def prepare(self) -> bool:
        """Get ready to solve, or return False if a well has been missed."""
        if not np.abs(self._inner(self.leaving)).max() < _JUMPS:
            return False
        if len(self.wells):
            self._eliminate()
        return True

    def crowding(self) -> Floats:
        """How often each state is left on the way to a pin or a well: largest in a missed well."""
        return np.abs(self._inner(self.free, transposed=True)) * self.leaving

    def ahead(self, b: Floats) -> Floats:
        """From each state, the expected sum of `b` until a pin."""
        x = self._inner(b)
        if len(self.wells):
            x += self.falls @ (self.returns @ (b[self.wells] + self.moves[self.wells] @ x))
        return x

    def visits(self, start: Floats) -> Floats:
        """From a distribution, the expected visits to each state until a pin."""
        if not len(self.wells):
            return self._inner(start, transposed=True)
        inside = start @ self.falls @ self.returns
        x = self._inner(start + inside @ self.moves[self.wells], transposed=True)
        x[self.wells] = inside
        return x

    def _inner(self, b: Floats, transposed: bool = False) -> Floats:
        return self.linear.solve(b * self.free, transposed) * self.free

    def _eliminate(self) -> None:
        """Find `falls`, the chance of meeting each well first, and `returns`, visits among them."""
        count = len(self.wells)
        ends = np.zeros((len(self.free), count + 1))
        ends[self.wells, np.arange(count)] = ends[self.pins, count] = 1
        ends += np.stack([self._inner(self.moves @ end) for end in ends.T], axis=1)
        self.falls = ends[:, :count]
        among = self.moves[self.wells] @ ends  # the last column leads to the pins
        lower, upper = np.eye(count), np.zeros((count, count))
        for k in range(count):
            pivot = among[k, k + 1 :].sum()
            self.underflow |= bool(pivot < _RAREST)
            upper[k, k], upper[k, k + 1 :] = max(pivot, _RAREST), -among[k, k + 1 : count]
            lower[k + 1 :, k] = -among[k + 1 :, k] / upper[k, k]
            among[k + 1 :] -= np.outer(lower[k + 1 :, k], among[k])
        undone = solve_triangular(lower, np.eye(count), lower=True, check_finite=False)
        self.returns = solve_triangular(upper, undone, check_finite=False)
