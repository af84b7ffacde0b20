"""Where many states lead, as a sparse matrix that is built one step at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from queuesim import limits
from queuesim.exact.network.layout import TooLarge
from queuesim.model.types import Ints

# Every state's next key, and its chance or rate of going there; either may be 0.
Branch = tuple[Ints, Any]


class Spread(NamedTuple):
    matrix: csr_array  # [origin, key]
    keys: Ints  # in order

    @classmethod
    def of(cls, branches: Iterable[Branch]) -> "Spread":
        rows, keys, chances, count = [], [], [], 0
        for after, chance in branches:
            chance = np.broadcast_to(chance, after.shape)
            rows.append(np.flatnonzero(chance).astype(np.int32))
            keys.append(after[rows[-1]])
            chances.append(chance[rows[-1]])
            check_transitions(count := count + len(rows[-1]))
        found, columns = np.unique(np.concatenate(keys), return_inverse=True)
        entries = (
            np.concatenate(chances, dtype=float),
            (np.concatenate(rows), columns.astype(np.int32)),
        )
        return cls(csr_array(entries, (len(after), len(found))), found)

    def then(self, branches: Iterable[Branch]) -> "Spread":
        """One more step, given for each of `keys`."""
        step = Spread.of(branches)
        check_transitions(int(np.diff(step.matrix.indptr)[self.matrix.indices].sum()) // 4)
        return Spread(csr_array(self.matrix @ step.matrix), step.keys)

    def to(self, keys: Ints) -> "Spread":
        return self if np.array_equal(keys, self.keys) else self.then([(keys, 1.0)])

    def among(self, keys: Ints) -> csr_array:
        """The matrix, with a column for each of these keys."""
        columns = keys.searchsorted(self.keys).astype(np.int32)[self.matrix.indices]
        shape = self.matrix.shape[0], len(keys)
        return csr_array((self.matrix.data, columns, self.matrix.indptr), shape)


def summed(spreads: Sequence[Spread]) -> Spread:
    if len(spreads) == 1:
        return spreads[0]
    keys = union([spread.keys for spread in spreads])
    first, *others = (spread.among(keys) for spread in spreads)
    return Spread(sum(others, first), keys)


def stacked(origins: Sequence[Ints], spreads: Sequence[Spread], keys: Ints) -> csr_array:
    """One matrix from those of several sets of origins, with its rows in their keys' order."""
    matrix = csr_array(vstack([spread.among(keys) for spread in spreads], format="csr"))
    rows = np.concatenate(origins)
    return matrix if (np.diff(rows) > 0).all() else matrix[np.argsort(rows, kind="stable")]


def union(parts: Sequence[Ints]) -> Ints:
    keys = np.sort(np.concatenate(parts), kind="stable")  # which merges sorted runs
    return keys[np.diff(keys, prepend=-1) > 0]


def outside(keys: Ints, known: Ints) -> Ints:
    if not len(known):
        return keys
    nearest = known[np.minimum(known.searchsorted(keys), len(known) - 1)]
    return keys[np.not_equal(nearest, keys)]


def check_transitions(count: int) -> None:
    if count > limits.EXACT_TRANSITIONS:
        raise TooLarge(f"over {limits.EXACT_TRANSITIONS:,} transitions, which is the limit")
