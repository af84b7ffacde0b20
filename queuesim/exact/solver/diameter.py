"""The diameter: the longest expected journey between two states, each made as fast as possible.

For one target, the times solve t = 1 + min_a P_a·t with t(target) = 0: policy iteration again.
"""

import math
from typing import Final

import numpy as np
from scipy.sparse.csgraph import connected_components

from queuesim import limits
from queuesim.model.tabular import Tabular
from queuesim.model.types import Bools, Floats, Ints

_LONGEST: Final = 1e9  # beyond this, rounding spoils the times
_KEPT: Final = 1 - 1e-13  # so that a policy which never arrives has a finite, huge time


def diameter(tabular: Tabular) -> float | None:
    """Infinite if some state cannot reach another. None if too large or too long to compute."""
    links = sum(tabular.transitions[1:], tabular.transitions[0]) > 0
    if connected_components(links, connection="strong")[0] > 1:
        return math.inf
    states, actions = tabular.allowed.shape
    if states > limits.DIAMETER_STATES or actions * states**2 > limits.EXACT_TRANSITIONS // 10:
        return None
    steps = np.stack([step.toarray() for step in tabular.transitions])
    longest = 0.0
    for target in reversed(range(states)):  # full queues first: they are the hardest to reach
        longest = max(longest, _journey(steps, tabular.allowed.T, target, longest))
        if longest > _LONGEST:
            return None
    return longest


def _journey(steps: Floats, allowed: Bools, target: int, enough: float) -> float:
    """The longest of the best times to the target, or any bound on it that is within `enough`."""
    states = np.arange(steps.shape[1])
    away = (states != target).astype(np.float64)
    choice = _towards(steps, target)
    for _ in range(200):
        chain = steps[choice, states] * away[:, None]
        times = np.linalg.solve(np.eye(len(states)) - _KEPT * chain, away)
        if times.max() <= enough:
            return enough
        later = np.where(allowed, steps @ times, np.inf)
        better = (later.min(axis=0) < later[choice, states] * (1 - 1e-13)) & (states != target)
        if not better.any():
            if times.max() > _LONGEST:
                break
            return float(np.linalg.solve(np.eye(len(states)) - chain, away).max())
        choice = np.where(better, later.argmin(axis=0), choice)
    return math.inf


def _towards(steps: Floats, target: int) -> Ints:
    """A policy that is sure to arrive: each state takes its best chance of getting nearer."""
    choice = np.zeros(steps.shape[1], np.int64)
    near = np.arange(len(choice)) == target
    while not near.all():
        chances = steps @ near.astype(np.float64)
        new = ~near & chances.any(axis=0)
        choice[new] = chances.argmax(axis=0)[new]
        near |= new
    return choice
