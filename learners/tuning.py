"""Tune one scheduler's params by two-sided SPSA, on rollouts that go on from each other.

A user's params may matter in steps, over a small part of their range, and on any scale. So before
the ascent a survey finds the best region, and a ladder of changes finds each param's scale there.
After it, nearby points are compared unperturbed, since the best may lie at the edge of a step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from queuesim.learners.ascent import RecentSize, averaged, two_sided
from queuesim.learners.problems.problem import Problem
from queuesim.learners.problems.tunable import Tunable
from queuesim.learners.protocol import Record
from queuesim.learners.steering import Steering
from queuesim.model.types import Floats

PAIRS = 16


class Schedule(NamedTuple):
    """The first and the last of each, in units of the coordinates' scales."""

    widths: tuple[float, float]
    steps: tuple[float, float]


SMOOTH = Schedule((3.0, 1.2), (0.8, 0.12))
SURVEYED = Schedule((1.0, 0.4), (0.6, 0.05))


def tune(problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
    tunable, rollouts = problem.tuning()
    budget = problem.budget = problem.budget or tunable.default_budget()
    point = np.zeros(len(tunable.low))

    def record(point: Floats, value: float | None = None, note: str | None = None) -> Record:
        return Record(params=tunable.params(point[None])[0], value=value, note=note)

    yield record(point)
    if not len(point):
        return
    bounded = bool(np.isfinite(tunable.low).all())
    last = int(budget * (0.35 if problem.goal.targets else 0.2 * bounded))
    steering = Steering(rollouts, tunable.params, last)
    scales, schedule = np.ones(len(point)), SMOOTH
    if bounded:
        for point in _survey(steering, tunable, rng, 0.25 * budget):
            yield record(point)
        scales, schedule = _scales(steering, tunable, point, 0.1 * budget), SURVEYED
    surveyed = point
    lengths = _lengths(problem, budget - last - problem.slots, len(point))
    for point, value in _climb(steering, tunable, rng, surveyed, scales, lengths, schedule):
        yield record(point, value)
    if problem.goal.targets:
        point = steering.settled(point, budget - problem.slots)
    elif bounded:
        point = _polished(steering, tunable, rng, point, surveyed, scales, budget - problem.slots)
    yield record(point, note=tunable.remark(point))


def _lengths(problem: Problem, slots: int, dimensions: int) -> list[int]:
    """Each round's rollout length. More dimensions need more rounds, and so get shorter ones."""
    each = slots // (2 * PAIRS)
    shortest = max(1500, 8 * problem.time_scale)
    rounds = max(int(min(16 * dimensions**0.5, each / shortest)), 30)
    growth = np.geomspace(1, 3, max(min(rounds, each), 1))
    return [max(int(length), 1) for length in growth / growth.sum() * each]


def _climb(
    steering: Steering,
    tunable: Tunable,
    rng: np.random.Generator,
    start: Floats,
    scales: Floats,
    lengths: list[int],
    schedule: Schedule,
) -> Iterator[tuple[Floats, float]]:
    widths, steps = (np.geomspace(*ends, len(lengths)) for ends in schedule)
    size, widening = RecentSize(), 1.0

    def estimate(point: Floats, k: int) -> tuple[Floats, float]:
        nonlocal widening
        directions = rng.standard_normal((PAIRS, len(point)))
        directions /= np.sqrt(len(point))  # their lengths vary, which smooths a step
        width = scales * widths[k] * widening
        change, value = two_sided(steering.values(lengths[k]), point, directions, width)
        # On a flat stretch both sides do exactly alike, so look further.
        widening = max(widening / 1.2, 1) if change.any() else min(2 * widening, 2.0**20)
        return change / widths[k], value

    def step(point: Floats, gradient: Floats, k: int) -> Floats:
        move = scales * steps[k] * gradient / size(gradient, k)
        return np.asarray((point + move).clip(tunable.low, tunable.high) - point)

    return averaged(start, len(lengths), estimate, step)


def _survey(
    steering: Steering, tunable: Tunable, rng: np.random.Generator, slots: float
) -> Iterator[Floats]:
    """Yield the best of each generation of points, which are drawn from the last best."""
    low, high, best = tunable.low, tunable.high, np.zeros(len(tunable.low))
    generations, shape = 3 + min(2 * len(best), 13), (31, len(best))
    zero = tunable.zero().clip(low, high)
    for generation in range(generations):
        # Anywhere; or at any order of magnitude from a bound, from 0 or from the best so far.
        near = (high - low) * 10 ** -rng.uniform(0, 6 if generation % 2 else 3, shape)
        sign = rng.choice([-1, 1], shape)
        anywhere = low + (high - low) * rng.permuted(np.indices(shape)[0] + 0.5, axis=0) / shape[0]
        scaled = zero + (best - zero) * np.exp(rng.normal(0, 0.7, shape))
        ways = [anywhere, anywhere, low + near, high - near, zero + sign * near]
        ways += [best + sign * near, scaled, scaled, scaled] * (generation > 1)
        drawn = np.choose(rng.integers(len(ways), size=shape), ways)
        changed = rng.random(shape) < (1 if generation < 2 else 0.5 / len(best))
        changed[np.arange(shape[0]), rng.integers(len(best), size=shape[0])] = True
        points = np.vstack([best, np.where(changed, drawn, best).clip(low, high)])
        found = steering.compared(points, 2, slots / generations)
        best = points[np.argmin([steering.merit(each) for each in found])]
        yield best


def _scales(steering: Steering, tunable: Tunable, point: Floats, slots: float) -> Floats:
    """For each coordinate, the largest change either way that does only a little harm."""
    rungs = np.multiply.outer((tunable.high - tunable.low) / 4, 3.0 ** np.arange(-12, 1))
    shifts = (rungs[..., None] * np.eye(len(point))[:, None]).reshape(-1, len(point))
    found = steering.compared(np.vstack([point + shifts, point - shifts, point]), 1, slots)
    costs = np.log([each.cost.mean() + 1e-300 for each in found])
    sides = (costs[:-1] - costs[-1]).reshape(2, *rungs.shape)
    # Under targets the best point is on a slope, so any large change in their metrics is harm.
    excess = np.array([steering.goal.excess(each.ratios()) for each in found])
    moves = np.abs(excess[:-1] - excess[-1]).max(axis=1, initial=0).reshape(sides.shape)
    harm = np.maximum(sides.mean(axis=0), moves.mean(axis=0) / 2)
    little = np.clip(harm.max(axis=1, keepdims=True) / 4, 0.005, 0.05)
    harmless = (harm <= little)[:, ::-1]
    largest = np.where(harmless.any(axis=1), rungs.shape[1] - 1 - harmless.argmax(axis=1), 0)
    felt = ((sides != 0) | (moves != 0)).any(axis=0).argmax(axis=1)
    return np.asarray(rungs[np.arange(len(point)), np.maximum(largest, felt)])


def _polished(
    steering: Steering,
    tunable: Tunable,
    rng: np.random.Generator,
    point: Floats,
    surveyed: Floats,
    scales: Floats,
    slots: int,
) -> Floats:
    """Move only to a point that is better beyond noise."""
    for reaches in (0.5, 1), (0.1, 0.25):
        axes = np.diag(scales)[rng.permutation(len(point))[:6]]
        shifts = np.vstack([sign * reach * axes for reach in reaches for sign in (-1, 1)])
        points = np.vstack([point, surveyed, (point + shifts).clip(tunable.low, tunable.high)])
        costs = np.array([each.cost for each in steering.compared(points, 12, slots / 2)])
        changes = costs - costs[0]
        bounds = changes.mean(axis=1) + 2 * changes.std(axis=1, ddof=1) / 12**0.5
        point = points[bounds.argmin()]
    return point
