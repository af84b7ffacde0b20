"""A preconditioner for large chains: multigrid by aggregation.

Gauss-Seidel sweeps remove the part of an error that is rough. What is smooth is found on a coarser
chain, whose states are boxes of backlogs, two jobs long in each queue.
"""

from typing import Any, Final

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from queuesim.jit import kernel
from queuesim.model.types import Floats, Ints

_COARSEST: Final = 1_000


class Multigrid:
    def __init__(self, matrix: csr_array, lengths: Ints) -> None:
        self.groups: list[Ints] = []
        self.levels: list[csr_array] = []
        while matrix.shape[0] > _COARSEST:
            matrix.sort_indices()
            lengths = lengths // 2
            boxes = np.ravel_multi_index(tuple(lengths.T), lengths.max(axis=0) + 1)
            _, firsts, groups = np.unique(boxes, return_index=True, return_inverse=True)
            self.levels.append(matrix)
            self.groups.append(groups)
            matrix, lengths = _merged(matrix, groups), lengths[firsts]
        self.factors = splu(matrix.tocsc())

    def solve(self, b: Floats, level: int = 0) -> Floats:
        """One W-cycle."""
        if level == len(self.levels):
            return np.asarray(self.factors.solve(b))
        matrix, groups = self.levels[level], self.groups[level]
        arrays = matrix.indptr, matrix.indices, matrix.data
        x, rest = _down(*arrays, b, groups)
        coarse = self.solve(rest, level + 1)
        if level + 1 < len(self.levels) and 3 * len(rest) < len(b):
            coarse += self.solve(rest - self.levels[level + 1] @ coarse, level + 1)
        _up(*arrays, b, groups, coarse, x)
        return x


def roughly(matrix: csr_array, lengths: Ints, b: Floats) -> Floats | None:
    """A solution that leaves a small share of `b`, or None if a few steps do not find one."""
    guess: Any = LinearOperator(matrix.shape, Multigrid(matrix, lengths).solve, dtype=float)
    with np.errstate(all="ignore"):
        x: Floats = bicgstab(matrix, b, rtol=1e-2, maxiter=40, M=guess)[0]
        return x if np.linalg.norm(b - matrix @ x) < 0.3 * np.linalg.norm(b) else None


def _merged(matrix: csr_array, groups: Ints) -> csr_array:
    count = len(groups)
    entries = np.ones(count), groups.astype(np.int32), np.arange(count + 1, dtype=np.int32)
    joining = csr_array(entries, (count, int(groups.max()) + 1))
    return csr_array(csr_array(joining.T) @ (matrix @ joining))


@kernel
def _down(
    starts: Any, columns: Any, values: Floats, b: Floats, groups: Ints
) -> tuple[Floats, Floats]:
    """A sweep forward from 0, and each group's sum of the residual that it leaves."""
    x, rest = np.zeros(len(b)), np.zeros(groups.max() + 1)
    for state in range(len(b)):
        total, k = b[state], starts[state]
        while k + 1 < starts[state + 1] and columns[k] < state:
            total -= values[k] * x[columns[k]]
            k += 1
        x[state] = total / values[k]
    for state in range(len(b)):
        total, k = 0.0, starts[state + 1] - 1
        while k >= starts[state] and columns[k] > state:
            total -= values[k] * x[columns[k]]
            k -= 1
        rest[groups[state]] += total
    return x, rest


@kernel
def _up(
    starts: Any, columns: Any, values: Floats, b: Floats, groups: Ints, coarse: Floats, x: Floats
) -> None:
    """Correct `x` by the coarse solution, and sweep back."""
    for state in range(len(b)):
        x[state] += coarse[groups[state]]
    for state in range(len(b) - 1, -1, -1):
        total, own = b[state], 0.0
        for k in range(starts[state], starts[state + 1]):
            if columns[k] == state:
                own = values[k]
            else:
                total -= values[k] * x[columns[k]]
        x[state] = total / own
