"""A state as one whole number, its key, and what a server's choice does to it.

The digits are each queue's backlog, arrival phase and channel, and what the servers are doing.
Alike servers form a team, of which only counts are kept. A pool is one team, unless its servers
differ by their positions or numbers: then each is a team of its own.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from queuesim import limits
from queuesim.exact.scope import TooLarge, distributions_of
from queuesim.exact.tracer import Missing
from queuesim.model.system import System
from queuesim.model.types import Bools, Ints

# Who is still to be asked at this instant: everyone, all but the rest of this pool, or no one.
ASKING, IDLED, HELD = range(3)
LONGEST_KEY: Final = 2**62
# Every state's next key, and its chance or rate of going there; either may be 0.
Branch = tuple[Ints, Any]


class Digit(NamedTuple):
    stride: int
    size: int

    def of(self, keys: Ints) -> Ints:
        return keys // self.stride % self.size if self.size > 1 else np.zeros(len(keys), np.int64)

    def set(self, keys: Ints, values: Any = 0) -> Ints:
        return keys + (values - self.of(keys)) * self.stride if self.size > 1 else keys


class Team(NamedTuple):
    pool: int
    first: int  # the number of its first server
    servers: int
    home: int  # where its servers start
    preemptive: bool
    position: Digit
    moving: Digit  # the slots of a move left; in continuous time, 1 during a move
    serving: dict[int, Digit]  # for each queue that it serves
    wasting: dict[int, Digit]

    def free(self, keys: Ints) -> Ints:
        busy = sum(digit.of(keys) for digit in (*self.serving.values(), *self.wasting.values()))
        return self.servers - busy - (self.moving.of(keys) > 0)

    def at(self, keys: Ints) -> Ints:
        if self.position.size == 1 and len(self.serving) > 1:
            raise Missing("position")
        return self.position.of(keys) if self.position.size > 1 else np.full(len(keys), self.home)


class Encoding:
    """`limits` bound the backlogs. `kept` may name "position", "server" and "waste"."""

    def __init__(self, system: System, limits: Ints, kept: frozenset[str] = frozenset()) -> None:
        self.system, self.limits, self.kept = system, limits, kept
        self.arrivals, self.leaving, self.moves = distributions_of(system)
        self.size, self.queues = 1, range(len(system.queues))
        self.digits: list[Digit] = []
        self.turn = self._digit(3)
        # The queue, counted from 1, in which a job's patience has just run out.
        self.expired = self._digit(1 + len(self.queues) * bool(self.leaving.any()))
        self.teams = [team for p in range(len(system.pools)) for team in self._teams(p)]
        # A job that has once been taken never abandons. Such jobs are their queue's oldest.
        self.started = [
            self._digit(1 + self._most(q, system.servers) * bool(rate and system.preempted[q]))
            for q, rate in enumerate(self.leaving)
        ]
        self.phases = [self._digit(len(arrivals.start)) for arrivals in self.arrivals]
        self.down = [self._digit(1 + (queue.connected < 1)) for queue in system.queues]
        self.backlog = [self._digit(int(limit) + 1) for limit in limits[::-1]][::-1]

    @property
    def phased(self) -> bool:
        return any(digit.size > 1 for digit in self.phases)

    @property
    def counts_started(self) -> bool:
        return any(digit.size > 1 for digit in self.started)

    def backlogs(self, keys: Ints) -> Ints:
        return np.stack([digit.of(keys) for digit in self.backlog], axis=1)

    def connected(self, keys: Ints) -> Bools:
        return np.stack([digit.of(keys) == 0 for digit in self.down], axis=1)

    def serving(self, keys: Ints, q: int) -> Ints:
        digits = (team.serving[q] for team in self.teams if q in team.serving)
        return sum((digit.of(keys) for digit in digits), np.zeros(len(keys), np.int64))

    def available(self, keys: Ints, q: int) -> Ints:
        """How many of a queue's jobs could be taken now."""
        waiting = self.backlog[q].of(keys) - self.serving(keys, q)
        for rival in self.system.rivals[q]:
            waiting *= self.serving(keys, rival) == 0
        return waiting

    def impatient(self, keys: Ints, q: int) -> Ints:
        safe = self.started[q].of(keys) if self.started[q].size > 1 else self.serving(keys, q)
        return self.backlog[q].of(keys) - safe

    def put_back(self, keys: Ints) -> Ints:
        for team in self.teams:
            for digit in team.serving.values() if team.preemptive else ():
                keys = digit.set(keys)
        return keys

    def choose(self, keys: Ints, team: Team, q: int) -> tuple[Ints, Bools, Bools]:
        """The keys once a free server has named a queue, and where it takes a job or moves.

        Elsewhere only its position has changed.
        """
        moves = np.zeros(len(keys), np.bool_)
        if team.moving.size > 1:
            moves = team.position.of(keys) != q
        takes = ~moves & (self.available(keys, q) > 0) & (self.down[q].of(keys) == 0)
        keys = team.position.set(keys, q) + moves * (team.moving.size - 1) * team.moving.stride
        keys += takes * team.serving[q].stride
        if (started := self.started[q]).size > 1:
            keys = started.set(keys, np.maximum(started.of(keys), self.serving(keys, q)))
        return keys, takes, moves

    def _teams(self, p: int) -> list[Team]:
        system, pool = self.system, self.system.pools[p]
        serves, move = np.flatnonzero(system.speeds[p]).tolist(), self.moves[p]
        placed = len(serves) > 1 and (move > 0 or "position" in self.kept)
        # Where all are free whenever one is, a server's number follows from how many are left.
        numbered = "server" in self.kept and system.continuous and not pool.preemptive
        count, first = 1 if placed or numbered else pool.most, int(system.counts[:p].sum())
        wastes = not pool.preemptive and ("waste" in self.kept or not system.continuous)
        return [
            Team(
                p,
                number,
                count,
                serves[0],
                pool.preemptive,
                self._digit(len(self.queues) if placed else 1),
                self._digit(1 + int(move > 0 if system.continuous else move)),
                {q: self._digit(1 + self._most(q, count)) for q in serves},
                # In slots, it makes no odds which queue's turn is wasted.
                {
                    q: self._digit(1 + count)
                    for q in (serves if system.continuous else serves[:1])
                    if wastes
                },
            )
            for number in range(first, first + pool.most, count)
        ]

    def _most(self, q: int, servers: int) -> int:
        return min(int(self.limits[q]), 1 if self.system.rivals[q] else servers)

    def _digit(self, size: int) -> Digit:
        digit = Digit(self.size, size)
        self.size *= size
        self.digits.append(digit)
        if self.size > LONGEST_KEY:
            raise TooLarge("too many states to number, with all that the servers may be doing")
        return digit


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
