"""Compiled simulation of a `Tabular`, under mixtures of controllers.

Each step draws a controller from the mixture, an action from that controller, and then the reward
and the next state. Every draw has its own stream, read at the step's number.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuesim.jit import helper, lean_kernel
from queuesim.model.arrivals.sources import choose
from queuesim.model.streams import (
    ARRIVAL,
    MIXTURE,
    MODULATION,
    SCHEDULER,
    SUCCESS,
    stream,
    uniform,
    uniforms,
)
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints, Keys
from queuesim.simulation.totals import Simulation, Totals

STEPS_A_CALL = 2**17  # compiled code cannot be interrupted, so it returns this often

# The columns of `streams`.
MOVE, NOISE, ACTION, CONTROLLER = range(4)


class Sampler(NamedTuple):
    """A `Tabular` and its controllers, laid out for drawing from."""

    starts: Ints  # where the successors of row `action × states + state` begin
    successors: Ints
    cumulative: Floats  # their probabilities, summed within each row
    rewards: Floats  # [state, action]
    noise: bool
    controllers: Floats  # [controller × states + state, action], cumulative


def sampler(tabular: Tabular, rewards: Floats, controllers: Floats) -> Sampler:
    from scipy.sparse import vstack

    rows = vstack(tabular.transitions, format="csr")
    rows.eliminate_zeros()
    rows.sort_indices()
    starts, chances = rows.indptr.astype(np.int64), rows.data.astype(np.float64)
    _accumulate(starts, chances)
    return Sampler(
        starts,
        rows.indices.astype(np.int64),
        chances,
        np.array(rewards, np.float64, order="C"),
        tabular.noise,
        cumulative(controllers.reshape(-1, rewards.shape[1])),
    )


def cumulative(chances: Floats) -> Floats:
    """Running sums that end at exactly 1, so that rounding never picks an impossible last entry."""
    sums = np.cumsum(chances, axis=-1, dtype=np.float64)
    return np.ascontiguousarray(sums / sums[..., -1:])


def streams(keys: Keys) -> Keys:
    """Each replication's keys, as [replication, column]."""
    purposes = ARRIVAL, SUCCESS, SCHEDULER, MIXTURE
    return np.stack([stream(keys, purpose, 0) for purpose in purposes], axis=1)


def first_states(tabular: Tabular, keys: Keys) -> Ints:
    draws = uniforms(stream(keys, MODULATION, 0), 0, 1)[0]
    return np.asarray(cumulative(tabular.start).searchsorted(draws, side="right"), np.int64)


class TabularEngine:
    """Runs a mixture of `controllers`, which are given as [controller, state, action].

    It keeps the contract of the engines for queues, with minus the reward as the area under the one
    queue of `system`. So learners need no other code for an MDP.
    """

    def __init__(
        self, system: System, tabular: Tabular, controllers: Floats, weights: Floats, dwell: int = 1
    ) -> None:
        self.system, self.tabular, self.weights, self.dwell = system, tabular, weights, dwell
        self.sampler = sampler(tabular, tabular.rewards, controllers)

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> "Walks":
        return Walks(self, keys, float(discount))


class Walks(Simulation):
    """Replications with equal keys meet equal random numbers."""

    def __init__(self, engine: TabularEngine, keys: Keys, discount: float) -> None:
        self.system, self.time, self._engine, self._discount = engine.system, 0, engine, discount
        self.totals = Totals.start(engine.system, len(keys), 0)
        self._keys, self._states = streams(keys), first_states(engine.tabular, keys)
        self.set_params(np.tile(engine.weights, (len(keys), 1)))

    def set_params(self, mixtures: Floats) -> None:
        if mixtures.shape != (shape := (len(self._states), len(self._engine.weights))):
            raise ValueError(f"weights must have the shape {shape}, not {mixtures.shape}")
        self._mixtures = cumulative(mixtures)

    def advance(self, until: float) -> None:
        engine, stride = self._engine, max(1, STEPS_A_CALL // len(self._states))
        walks = self._mixtures, self._keys, self._states, self.totals.area[0]
        while (start := int(self.time)) < until:
            self.time = stop = min(start + stride, math.ceil(until))
            _walk(engine.sampler, *walks, start, stop, self._discount, engine.dwell)


@helper
def act(model: Sampler, state: int, controller: int, key: Any, step: int) -> int:
    """The action that a controller draws."""
    return choose(model.controllers, controller * len(model.rewards) + state, uniform(key, step))


@helper
def earn(model: Sampler, state: int, action: int, key: Any, step: int) -> float:
    mean: float = model.rewards[state, action]
    return (1.0 if uniform(key, step) < mean else 0.0) if model.noise else mean


@helper
def move(model: Sampler, state: int, action: int, key: Any, step: int) -> int:
    row, u = action * len(model.rewards) + state, uniform(key, step)
    low, high = model.starts[row], model.starts[row + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if u < model.cumulative[middle]:
            high = middle
        else:
            low = middle + 1
    return int(model.successors[low])


@lean_kernel
def _accumulate(starts: Ints, chances: Floats) -> None:
    for row in range(len(starts) - 1):
        for i in range(starts[row] + 1, starts[row + 1]):
            chances[i] += chances[i - 1]


@lean_kernel
def _walk(
    model: Sampler,
    mixtures: Floats,
    keys: Keys,
    states: Ints,
    costs: Floats,
    start: int,
    stop: int,
    discount: float,
    dwell: int,
) -> None:
    for r in range(len(states)):
        state, cost, worth = states[r], costs[r], discount ** float(start)
        for step in range(start, stop):
            # Reading the same number again keeps a controller for `dwell` steps.
            drawn = choose(mixtures, r, uniform(keys[r, CONTROLLER], step - step % dwell))
            action = act(model, state, drawn, keys[r, ACTION], step)
            cost -= worth * earn(model, state, action, keys[r, NOISE], step)
            state = move(model, state, action, keys[r, MOVE], step)
            worth *= discount
        states[r], costs[r] = state, cost
