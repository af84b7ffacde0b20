"""The value of a Markov chain P with rewards r.

With a discount γ, the values solve v = r + γPv. In the long run, the gain g and the bias h solve

    g = Pg,    g + h = r + Ph,    P*h = 0,

where P* is the limit of the averaged powers of P. Pinning one state of each recurrent class makes
I − P invertible on the others, so one factorisation gives all three, whatever the period.
"""

from typing import Final, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components

from queuesim.exact.mdp.grid import Grid
from queuesim.exact.mdp.linear import Linear, Unsolved
from queuesim.model.types import Floats, Ints

_ATTEMPTS: Final = 16
_JUMPS: Final = 1e9
_RAREST: Final = 1e-280


class Solution(NamedTuple):
    gain: Floats  # zero with a discount
    bias: Floats  # with a discount, the values
    error: float  # the most by which an equation fails
    residual: float  # the same, relative to the equations' largest term


class Discounted:
    def __init__(self, chain: csr_array, discount: float, grid: Grid | None) -> None:
        if not 0 <= discount <= 1 - 1e-9:
            raise Unsolved(f"a discount of {discount} is not between 0 and 1 − 1e-9")
        matrix = csr_array(eye_array(chain.shape[0]) - discount * chain)
        self.linear = Linear(matrix, grid, horizon=1 / (1 - discount))

    def solve(self, rewards: Floats) -> Solution:
        values = self.linear.solve(rewards)
        errors = rewards - self.linear.matrix @ values
        return _checked(np.zeros(len(values)), values, rewards, errors, self.linear)

    def occupancy(self, start: Floats) -> Floats:
        """The discounted number of visits to each state."""
        return self.linear.solve(start, transposed=True)


class LongRun:
    """`likely` is a guess at where the chain is found, above 0 in every state."""

    def __init__(self, chain: csr_array, grid: Grid | None, likely: Floats | None) -> None:
        self.chain, self.likely = chain, likely
        self.moves = csr_array(chain - diags_array(chain.diagonal()))
        self.recurrent, self.classes = _recurrent_classes(self.moves)
        mass = np.maximum(self._pin(grid)[self.recurrent], 0)
        if self.passage.underflow or (len(self.passage.wells) and not self.passage.linear.direct):
            raise Unsolved("the chain has parts that it moves between too rarely to measure")
        self.stationary = mass / np.bincount(self.classes, mass)[self.classes]

    @property
    def pins(self) -> Ints:
        return self.passage.pins

    def solve(self, rewards: Floats) -> Solution:
        gain = self._average(rewards)
        bias = self.passage.ahead(rewards - gain)
        bias -= self._average(bias)
        errors = np.append(rewards - gain + self.chain @ bias - bias, self.chain @ gain - gain)
        return _checked(gain, bias, rewards, errors, self.passage.linear)

    def occupancy(self, start: Floats) -> Floats:
        """The long-run share of time in each state."""
        ends = np.ones(1)
        if len(self.pins) > 1:
            ends = (start + self.passage.visits(start) @ self.moves)[self.pins]
        shares = np.zeros(len(start))
        shares[self.recurrent] = ends[self.classes] * self.stationary
        return shares

    def _average(self, values: Floats) -> Floats:
        """P* times the values."""
        means = np.bincount(self.classes, self.stationary * values[self.recurrent])
        if len(means) == 1:
            return np.full(len(values), means[0])
        averages = self.passage.ahead(self.moves @ self._at_pins(np.asarray(means, float)))
        averages[self.recurrent] = means[self.classes]
        return averages

    def _at_pins(self, values: Floats | float) -> Floats:
        spread = np.zeros(self.chain.shape[0])
        spread[self.pins] = values
        return spread

    def _pin(self, grid: Grid | None) -> Floats:
        """Pin each class where it is often found. Gives each state's mass relative to its pin's."""
        size, wells = len(self.recurrent), np.zeros(0, np.int64)
        self.passage = Passage(
            self.moves,
            self._drifted(min(size, 150 if self.likely is None else 40)),
            wells,
            grid,
        )
        # Iteration would only stall on a bad guess.
        if not self.passage.linear.direct and self.likely is None:
            pins = self._drifted(round(20 * size ** (1 / 3)))
            self.passage = Passage(self.moves, pins, wells, grid)
        for attempt in range(_ATTEMPTS):
            pins = self.pins
            if self.passage.prepare():
                mass = self.passage.visits(self._at_pins(1.0) @ self.moves) + self._at_pins(1.0)
                heaviest = self._heaviest(mass)
                # An error in the gain grows in the bias by the time between visits to the pin.
                light = mass[heaviest] > (1e3 if self.passage.linear.direct else 10)
                if not light.any():
                    return mass
                if len(wells):
                    wells = np.setdiff1d(np.append(wells, pins[light]), heaviest[light])
                pins = np.where(light, heaviest, pins)
            elif attempt == 0:  # most likely a pin lies where the chain hardly goes
                pins = self._heaviest(self.passage.crowding())
            else:
                wells = np.append(wells, self.passage.crowding().argmax())
            self.passage = Passage(self.moves, pins, wells, grid)
        raise Unsolved("the chain falls into many parts that it hardly ever moves between")

    def _drifted(self, steps: int) -> Ints:
        """Where an even spread piles up in each class: a cheap guess at its heaviest state."""
        mass, back = np.zeros(self.chain.shape[0]), self.chain.T
        mass[self.recurrent] = 1 if self.likely is None else self.likely[self.recurrent]
        earlier = mass
        for step in range(steps):
            mass = (mass + back @ mass) / 2 if step % 8 == 0 else back @ mass  # damps cycles
            earlier = mass if step == steps // 2 else earlier
        # A pile that is draining away counts for less than one that still grows.
        return self._heaviest(mass * np.minimum(mass / (earlier + 1e-300), 1.2) ** 8)

    def _heaviest(self, mass: Floats) -> Ints:
        """The state of each class that has the most mass."""
        order = np.lexsort((-mass[self.recurrent], self.classes))
        return self.recurrent[order[np.flatnonzero(np.diff(self.classes[order], prepend=-1))]]


def analyse(
    chain: csr_array, discount: float | None, grid: Grid | None, likely: Floats | None = None
) -> Discounted | LongRun:
    return LongRun(chain, grid, likely) if discount is None else Discounted(chain, discount, grid)


def _recurrent_classes(moves: csr_array) -> tuple[Ints, Ints]:
    """The recurrent states, and the number of each one's class."""
    count, labels = connected_components(moves, connection="strong")
    origins = np.repeat(labels, np.diff(moves.indptr))
    closed = np.ones(count, np.bool_)
    closed[origins[origins != labels[moves.indices]]] = False
    recurrent = np.flatnonzero(closed[labels])
    return recurrent, (closed.cumsum() - 1)[labels[recurrent]]


def _checked(gain: Floats, bias: Floats, rewards: Floats, errors: Floats, by: Linear) -> Solution:
    error, scale = float(np.abs(errors).max()), float(np.abs(rewards).max()) or 1.0
    residual = error / (scale + float(np.abs(bias).max()))
    # The error bounds that of the reward a slot. Iteration has no other claim to accuracy.
    if not residual < 1e-8 or (not by.direct and error > 1e-7 * scale):
        raise Unsolved(f"its equations hold only to {error:.1e}")
    return Solution(gain, bias, error, residual)


class Passage:
    """What a chain collects before it first reaches one of a few pinned states.

    It solves with I − P on the states that are not pinned. `moves` is P less its diagonal.

    Rounding errors grow with the number of jumps to a pin, which is astronomical from a well: a
    region that the chain all but never leaves. So one state of each well is eliminated last, in the
    manner of Grassmann, Taksar and Heyman, who sum each pivot from what leaves and never subtract.
    """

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
