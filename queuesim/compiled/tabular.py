"""Compiled simulation of a `Tabular`, under mixtures of controllers.

Each step draws a controller from the mixture, an action from that controller, and then the reward
and the next state. Every draw has its own stream, read at the step's number.
"""

from collections.abc import Callable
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
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints, Keys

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
    """Each lane's keys, as [lane, column]."""
    purposes = ARRIVAL, SUCCESS, SCHEDULER, MIXTURE
    return np.stack([stream(keys, purpose, 0) for purpose in purposes], axis=1)


def first_states(tabular: Tabular, keys: Keys) -> Ints:
    draws = uniforms(stream(keys, MODULATION, 0), 0, 1)[0]
    return np.asarray(cumulative(tabular.start).searchsorted(draws, side="right"), np.int64)


class Walker:
    """Runs mixtures of `controllers`, which are given as [controller, state, action]."""

    def __init__(self, tabular: Tabular, controllers: Floats) -> None:
        self.tabular = tabular
        self._sampler = sampler(tabular, tabular.rewards, controllers)

    def rollouts(
        self,
        weights: Floats,
        keys: Keys,
        length: int,
        discount: float | None = None,
        dwell: int = 1,
        skip: int = 0,
    ) -> Floats:
        """Each lane's discounted total, or with no discount its average from step `skip` on.

        `weights` is [lane, controller]. Lanes with equal keys meet equal random numbers.
        """
        shape = len(keys), len(self._sampler.controllers) // len(self.tabular.start)
        if weights.shape != shape:
            raise ValueError(f"weights must have the shape {shape}, not {weights.shape}")
        if dwell < 1 or not 0 <= skip < length:
            raise ValueError("a rollout needs dwell ≥ 1 and 0 ≤ skip < length")
        lanes = cumulative(weights), streams(keys), first_states(self.tabular, keys)
        totals, stride = np.zeros(len(keys)), max(1, STEPS_A_CALL // max(1, len(keys)))
        factor, skip = (1.0, skip) if discount is None else (float(discount), 0)
        for start in range(0, length, stride):
            stop = min(start + stride, length)
            _walk(self._sampler, *lanes, totals, start, stop, factor, dwell, skip)
        return totals / (length - skip) if discount is None else totals

    def live(self, key: Keys) -> Callable[[Floats], float]:
        """A function from weights to the reward of the next step of one endless run."""
        keys, state, step = streams(key), first_states(self.tabular, key), 0
        count = len(self._sampler.controllers) // len(self.tabular.start)

        def play(weights: Floats) -> float:
            nonlocal step
            mixture, total = cumulative(np.reshape(weights, (1, count))), np.zeros(1)
            _walk(self._sampler, mixture, keys, state, total, step, step + 1, 1.0, 1, 0)
            step += 1
            return float(total[0])

        return play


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
    totals: Floats,
    start: int,
    stop: int,
    discount: float,
    dwell: int,
    skip: int,
) -> None:
    for lane in range(len(states)):
        state, total, worth = states[lane], totals[lane], discount ** float(start)
        for step in range(start, stop):
            # Reading the same number again keeps a controller for `dwell` steps.
            drawn = choose(mixtures, lane, uniform(keys[lane, CONTROLLER], step - step % dwell))
            action = act(model, state, drawn, keys[lane, ACTION], step)
            if step >= skip:
                total += worth * earn(model, state, action, keys[lane, NOISE], step)
            state = move(model, state, action, keys[lane, MOVE], step)
            worth *= discount
        states[lane], totals[lane] = state, total
