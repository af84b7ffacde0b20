"""A preconditioner for large chains: multigrid by pairwise aggregation, after Notay.

Gauss-Seidel sweeps remove the part of an error that is rough. What is smooth is found on a coarser
chain, whose states are groups of about four that are strongly linked.
"""

from typing import Any, Final

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from queuesim.jit import kernel
from queuesim.model.types import Floats, Ints

_COARSEST: Final = 1_000


class Multigrid:
    """`groups` are those of another hierarchy, such as that of the matrix's transpose."""

    def __init__(self, matrix: csr_array, groups: list[Ints] | None = None) -> None:
        self.groups: list[Ints] = []
        self.levels: list[csr_array] = []
        while matrix.shape[0] > _COARSEST and len(self.levels) < (len(groups) if groups else 12):
            matrix.sort_indices()
            self.levels.append(matrix)
            if groups:
                own = groups[len(self.groups)]
                matrix = _merged(matrix, own)
            else:
                half = _merged(matrix, first := _paired(matrix))
                matrix = _merged(half, second := _paired(half))
                own = second[first]
            self.groups.append(own)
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


def roughly(matrix: csr_array, b: Floats) -> Floats | None:
    """A solution that leaves a small share of `b`, or None if a few steps do not find one."""
    guess: Any = LinearOperator(matrix.shape, Multigrid(matrix).solve, dtype=float)
    with np.errstate(all="ignore"):
        x: Floats = bicgstab(matrix, b, rtol=1e-2, maxiter=30, M=guess)[0]
        return x if np.linalg.norm(b - matrix @ x) < 0.3 * np.linalg.norm(b) else None


def _merged(matrix: csr_array, groups: Ints) -> csr_array:
    count = len(groups)
    entries = np.ones(count), groups.astype(np.int32), np.arange(count + 1, dtype=np.int32)
    joining = csr_array(entries, (count, int(groups.max()) + 1))
    return csr_array(csr_array(joining.T) @ (matrix @ joining))


def _paired(matrix: csr_array) -> Ints:
    links = csr_array(matrix + matrix.T)
    return _pairs(links.indptr, links.indices, links.data)


@kernel
def _pairs(starts: Any, columns: Any, values: Floats) -> Ints:
    """Each state joins the single neighbour that it is most linked to, if that link is strong."""
    groups, count = np.full(len(starts) - 1, -1), 0
    for state in range(len(groups)):
        if groups[state] < 0:
            partner, best, strongest = state, 0.0, 0.0
            for k in range(starts[state], starts[state + 1]):
                strongest = max(strongest, -values[k])
                if groups[columns[k]] < 0 and -values[k] > best:
                    partner, best = columns[k], -values[k]
            groups[state] = groups[partner if 4 * best >= strongest else state] = count
            count += 1
    return groups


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
