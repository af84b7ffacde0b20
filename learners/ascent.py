"""Gradient ascent on a mixture's logits or a scheduler's params, which the learners share."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from queuesim.model.types import Floats

# From the logits and the round's number, counted from 0: the gradient and the value there.
Estimator = Callable[[Floats, int], tuple[Floats, float]]
# From the logits, their gradient and the round's number: what to add to the logits.
Step = Callable[[Floats, Floats, int], Floats]


def ascend(
    theta: Floats, rounds: int, estimate: Estimator, step: Step
) -> Iterator[tuple[Floats, float]]:
    """Yield the logits after each round, and the value that was estimated before its step."""
    for k in range(rounds):
        gradient, value = estimate(theta, k)
        theta = theta + step(theta, gradient, k)
        yield theta, value


def two_sided(
    values: Callable[[Floats], Floats], theta: Floats, directions: Floats, width: Floats | float
) -> tuple[Floats, float]:
    """The mean change in value along each unit direction, and the mean value around θ.

    That is the gradient times `2·width ÷ d`, where the directions span d dimensions.
    """
    shifts, pairs = width * directions, len(directions)
    found = values(np.concatenate([theta + shifts, theta - shifts]))
    changes = (found[:pairs] - found[pairs:]) @ directions.reshape(pairs, -1)
    return changes.reshape(theta.shape) / pairs, float(found.sum()) / len(found)


class RecentSize:
    """A gradient's recent length. Steps that are divided by it ignore the scale of the costs."""

    def __init__(self) -> None:
        self._power = 0.0

    def __call__(self, gradient: Floats, k: int) -> float:
        self._power += (float((gradient**2).sum()) - self._power) * max(1 / (k + 1), 0.1)
        return math.sqrt(self._power) or 1


def averaged(
    theta: Floats, rounds: int, estimate: Estimator, step: Step
) -> Iterator[tuple[Floats, float]]:
    """As `ascend`, but in the last quarter of the rounds it yields their mean so far."""
    mean = theta
    for k, (latest, value) in enumerate(ascend(theta, rounds, estimate, step)):
        mean = mean + (latest - mean) / max(k + 1 - 3 * rounds // 4, 1)
        yield mean, value


def softmax(theta: Floats) -> Floats:
    weights: Floats = np.exp(theta - theta.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
