"""Solve A·x = b, where A = D − M, M holds a chain's moves and D what leaves each state.

Such a matrix needs no pivoting, so its LU factors keep a symmetric ordering and little fill.
Where the fill would still be large, as with three long queues, BiCGSTAB takes over.

On large chains it is preconditioned by multigrid. Gauss-Seidel sweeps remove the part of an error
that is rough. What is smooth is found on a coarser chain, whose states are boxes of backlogs, two
jobs long in each queue.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final

import numpy as np
from scipy.sparse import csr_array, diags_array, tril, triu
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, gmres, splu

from queuesim import limits
from queuesim.errors import InputError
from queuesim.exact.mdp.grid import Grid
from queuesim.jit import kernel
from queuesim.model.types import Floats, Ints

Progress = Callable[[], object] | None
_SMALL: Final = 1_500  # states whose factors are cheap even when dense
_LAYERED: Final = 40_000  # states from which multigrid is tried first
_ITERATIONS: Final = 300
_COARSEST: Final = 1_000


class Unsolved(InputError):
    """No answer was found that can be trusted."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the exact solver has no reliable answer: {cause}; "
            "use smaller buffers, or simulate with `queuesim run`"
        )


class Linear:
    """`horizon` is how far back a discount lets the chain see."""

    def __init__(self, matrix: csr_array, grid: Grid | None, horizon: float = math.inf) -> None:
        self.matrix, self.grid = matrix, grid
        self.direct = self.affordable = True
        if (states := matrix.shape[0]) > _SMALL:
            # Fitted to grids in two and three dimensions, where separators set the cost.
            width = _width(matrix)
            fill = max(matrix.nnz * math.log2(states), 110 * width**2)
            self.affordable = min(fill, 2 * states * (width + 1)) <= limits.EXACT_FILL
            sweeps = min(states / width, horizon)
            self.direct = self.affordable and width**3 < 2 * matrix.nnz * sweeps

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        if not self.direct:
            layered = self.grid is not None and len(b) > _LAYERED
            if layered and (x := self._cycle(b, transposed)) is not None:
                return x
            if (x := self._iterate(b, transposed)) is not None:
                return x
            if not self.affordable:
                raise Unsolved("the chain is too large to factorise, and iteration stalls on it")
            self.direct = True
        order, factors = self._factors
        x = np.empty(len(b))
        x[order] = factors.solve(b[order], "T" if transposed else "N")
        return x

    @cached_property
    def _factors(self) -> tuple[Ints | slice, Any]:
        order: Ints | slice = slice(None)
        matrix, method = self.matrix, "MMD_AT_PLUS_A"
        if self.grid is not None and matrix.shape[0] > _SMALL:
            order = np.argsort(self.grid.pivot_order, kind="stable")
            matrix, method = matrix[order][:, order], "NATURAL"
        try:
            return order, _factorise(matrix, method)
        except RuntimeError:  # singular by rounding: the huge solutions then show the caller where
            return order, _factorise(matrix + diags_array(1e-13 * matrix.diagonal()), method)

    @cached_property
    def _triangles(self) -> tuple[Any, Any]:
        return _factorise(tril(self.matrix), "NATURAL"), _factorise(triu(self.matrix), "NATURAL")

    def _cycle(self, b: Floats, transposed: bool) -> Floats | None:
        """Krylov steps with multigrid, which need far fewer where they work at all."""
        assert self.grid is not None
        try:
            grids = Multigrid(
                csr_array(self.matrix.T) if transposed else self.matrix, self.grid.lengths
            )
        except RuntimeError:  # the coarsest chain is singular by rounding
            return None
        return self._refine(b, transposed, grids.solve, grids.solve(b))

    def _iterate(self, b: Floats, transposed: bool) -> Floats | None:
        """Krylov steps with symmetric Gauss-Seidel."""
        first, second = self._triangles[::-1] if transposed else self._triangles
        side, diagonal = "T" if transposed else "N", self.matrix.diagonal()

        def sweep(v: Floats) -> Any:
            return second.solve(diagonal * first.solve(v, side), side)

        return self._refine(b, transposed, sweep, np.zeros(len(b)))

    def _refine(
        self, b: Floats, transposed: bool, guess: Callable[[Floats], Any], x: Floats
    ) -> Floats | None:
        """Restart from the true residual until it is rounding, or has stalled twice."""
        matrix, diagonal = self.matrix.T if transposed else self.matrix, self.matrix.diagonal()
        sweep: Any = LinearOperator(matrix.shape, guess, dtype=float)
        rest, stalls = b - matrix @ x, 0
        for _ in range(8):
            size = np.abs(rest).max()
            if size <= (goal := 1e-14 * (np.abs(b).max() + np.abs(diagonal * x).max())):
                return x
            rtol = max(1e-8, 0.05 * goal / size)
            with np.errstate(all="ignore"):
                if stalls:  # slower, but it cannot break down
                    step = gmres(matrix, rest / size, rtol=1e-8, restart=30, maxiter=10, M=sweep)
                else:
                    step = bicgstab(matrix, rest / size, rtol=rtol, maxiter=_ITERATIONS, M=sweep)
                trial = x + size * step[0]
                left = b - matrix @ trial
            if np.abs(left).max() < size / 2:
                x, rest = trial, left
            elif (stalls := stalls + 1) == 2:
                break
        return None


def _factorise(matrix: Any, order: Any) -> Any:
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), order, diag_pivot_thresh=0, relax=4, panel_size=4, options=options)


def _width(matrix: csr_array) -> float:
    """The mean bandwidth after reordering: about how many states cut the chain in two."""
    links = csr_array(matrix + matrix.T)
    place = np.empty(links.shape[0], np.int64)
    place[reverse_cuthill_mckee(links, symmetric_mode=True)] = np.arange(len(place))
    first = np.minimum.reduceat(place[links.indices], links.indptr[:-1])
    return max(1.0, float((place - first).mean()))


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
