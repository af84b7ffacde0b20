"""Tune rules' numbers by two-sided SPSA, on rollouts that go on from each other.

A user's params may matter in steps, over a small part of their range, and on any scale. So before
the ascent a survey finds the best region, and a ladder of changes finds each param's scale there.
After it, nearby points are compared unperturbed, since the best may lie at the edge of a step.
An index's scales are known. It starts from the best of a few guesses.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from queuesim.learners.ascent import RecentSize, averaged, two_sided
from queuesim.learners.primal_dual import PrimalDual
from queuesim.learners.problems.problem import Problem
from queuesim.learners.problems.tunable import Tunable
from queuesim.learners.protocol import Record
from queuesim.model.types import Floats

PAIRS = 16
_WIDENINGS = 4  # of bounds that were guessed, if the best lies near one
_MANY = 75  # coordinates
# The first and the last width of a perturbation, and then of a step, in the coordinates' scales.
_SCALED = np.array([[3.0, 1.2], [0.8, 0.12]])
_SURVEYED = np.array([[1.0, 0.4], [0.6, 0.05]])


def tune(problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
    tunable = problem.tuned()
    given = tunable.start
    usual = tunable.budget // 100 if tunable.slow else problem.timing.budget(tunable.budget)
    budget = problem.budget = problem.budget or usual
    if tunable.scaled.any() and not tunable.scaled.all():
        # An index's many coefficients drown a rule's few keys, so those are then tuned alone.
        for record in _search(problem, tunable, rng, budget // 2, None):
            yield record
        tunable = problem.tuned().unscaled_from(np.asarray(record.params))
    yield from _search(problem, tunable, rng, budget - problem.slots, given)


def _search(
    problem: Problem, tunable: Tunable, rng: np.random.Generator, budget: int, given: Floats | None
) -> Iterator[Record]:
    """`given` are the numbers that learning began with. Without them, it stops after the ascent."""
    end = problem.slots + budget
    rollouts = problem.simulator(tunable.start.shape, limit_loss=True)
    point, scales = np.zeros(len(tunable.scaled)), np.ones(len(tunable.scaled))

    def record(point: Floats, value: float | None = None) -> Record:
        return Record(params=tunable.numbers(point[None])[0], value=value)

    yield record(point)
    if not len(point):
        return
    for guesses in tunable.guesses:
        rows = np.unique(tunable.within(guesses(tunable.start)), axis=0)
        if len(rows) > 1:
            length = max(int(0.15 * budget / len(tunable.guesses) / len(rows) / 4), 1)
            best = rollouts.goal.best(rollouts.compared(rows, 4, length))
            tunable = replace(tunable, start=rows[best])
            yield record(point)
    surveying, limited = not tunable.scaled.all(), bool(rollouts.goal.targets)
    last = int(budget * (0.35 if problem.goal.targets else 0.2 * (surveying or limited)))
    prices = PrimalDual(rollouts, lambda points: tunable.numbers(points), last)
    if surveying:
        for point in _survey(prices, tunable, rng, 0.25 * budget):
            yield record(point)
        for _ in range(_WIDENINGS):
            if (wider := tunable.widened(tunable.numbers(point[None])[0])) is None:
                break
            tunable = problem.tunable = wider
            for point in _survey(prices, tunable, rng, 0.05 * budget):
                yield record(point)
        scales[~tunable.scaled] = _scales(prices, tunable, point, 0.1 * budget)
    surveyed = point
    lengths = _lengths(problem, tunable, end - last * (given is not None) - problem.slots)
    for point, value in _climb(prices, tunable, rng, surveyed, scales, lengths):
        yield record(point, value)
    if given is None:
        return
    if problem.goal.targets or prices.binds:
        # A user's own numbers are likely to be safe, if wasteful.
        refuge = tunable.basis @ (given - tunable.start) if surveying else None
        point = prices.settled(point, end - problem.slots, refuge)
    elif surveying:
        point = _polished(prices, tunable, rng, point, surveyed, scales, end - problem.slots)
    yield record(point)


def _lengths(problem: Problem, tunable: Tunable, slots: int) -> list[int]:
    """Each round's rollout length. More dimensions need more rounds, and so get shorter ones."""
    each = slots // (2 * PAIRS)
    shortest = max(1500, 8 * problem.system.time_scale)
    # Rollouts that are charged what they owe can be short, and a dispatcher has far to go.
    wanted = 500 if tunable.commits else 16 * len(tunable.scaled) ** 0.5
    rounds = max(int(min(wanted, each / shortest)), 30)
    growth = np.geomspace(1, 3, max(min(rounds, each), 1))
    return [max(int(length), 1) for length in growth / growth.sum() * each]


def _climb(
    prices: PrimalDual,
    tunable: Tunable,
    rng: np.random.Generator,
    start: Floats,
    scales: Floats,
    lengths: list[int],
) -> Iterator[tuple[Floats, float]]:
    # Wide perturbations blur the optimum. Only many coordinates need them, to be felt in the noise.
    narrowed = _SCALED * min(tunable.scaled.sum() / _MANY, 1) ** np.array([0.25, 0.5])
    ends = np.where(tunable.scaled, narrowed[..., None], _SURVEYED[..., None])
    widths, steps = (np.geomspace(first, last, len(lengths)) for first, last in ends)
    low, high = tunable.limits()
    size, widening = RecentSize(), 1.0
    peers = np.where(tunable.scaled, tunable.scaled.sum(), (~tunable.scaled).sum())

    def estimate(point: Floats, k: int) -> tuple[Floats, float]:
        nonlocal widening
        directions = rng.standard_normal((PAIRS, len(point)))
        directions /= np.sqrt(peers)  # their lengths vary, which smooths a step
        width = scales * widths[k] * widening
        change, value = two_sided(prices.values(lengths[k]), point, directions, width)
        # On a flat stretch both sides do exactly alike, so look further.
        widening = max(widening / 1.2, 1) if change.any() else min(2 * widening, 2.0**20)
        return change / widths[k].max(), value

    def step(point: Floats, gradient: Floats, k: int) -> Floats:
        move = scales * steps[k] * gradient / size(gradient, k)
        return np.asarray((point + move).clip(low, high) - point)

    return averaged(start, len(lengths), estimate, step)


def _survey(
    prices: PrimalDual, tunable: Tunable, rng: np.random.Generator, slots: float
) -> Iterator[Floats]:
    """Yield the best of each generation of points, which are drawn from the last best.

    Along the edge of a target, a saving may need two params to change together. So every other
    point is drawn from a cheaper one that narrowly missed, if there was one.
    """
    free = ~tunable.scaled
    low, high = (limit[free] for limit in tunable.limits())
    best = bold = np.zeros(len(low))
    axes = _axes(tunable)
    generations, shape = 3 + min(2 * len(best), 13), (31, len(best))
    zero = -(tunable.basis @ tunable.start)[free].clip(-high, -low)
    for generation in range(generations):
        # Anywhere; or at any order of magnitude from a bound, from 0 or from the best so far.
        near = (high - low) * 10 ** -rng.uniform(0, 6 if generation % 2 else 3, shape)
        sign = rng.choice([-1, 1], shape)
        anywhere = low + (high - low) * rng.permuted(np.indices(shape)[0] + 0.5, axis=0) / shape[0]
        parents = np.resize([best, bold], shape)
        scaled = zero + (parents - zero) * np.exp(rng.normal(0, 0.7, shape))
        ways = [anywhere, anywhere, low + near, high - near, zero + sign * near]
        ways += [parents + sign * near, scaled, scaled, scaled] * (generation > 1)
        drawn = np.choose(rng.integers(len(ways), size=shape), ways)
        changed = rng.random(shape) < (1 if generation < 2 else 0.5 / len(best))
        changed[np.arange(shape[0]), rng.integers(len(best), size=shape[0])] = True
        points = np.vstack([best, np.where(changed, drawn, parents).clip(low, high)])
        if (bold != best).any():
            points[-1] = bold
        found = prices.compared(points @ axes, 2, slots / generations)
        best, bold = points[prices.goal.best(found)], points[prices.goal.near_miss(found)]
        yield best @ axes


def _axes(tunable: Tunable) -> Floats:
    """A unit step along each coordinate whose scale is not known."""
    return np.asarray(np.flatnonzero(~tunable.scaled)[:, None] == range(len(tunable.scaled)), float)


def _scales(prices: PrimalDual, tunable: Tunable, point: Floats, slots: float) -> Floats:
    """Along each of `_axes`, the largest change either way that does only a little harm."""
    low, high = (limit[~tunable.scaled] for limit in tunable.limits())
    rungs = np.multiply.outer((high - low) / 4, 3.0 ** np.arange(-12, 1))
    shifts = (rungs[..., None] * _axes(tunable)[:, None]).reshape(-1, len(point))
    found = prices.compared(np.vstack([point + shifts, point - shifts, point]), 1, slots)
    costs = np.log([each.cost.mean() + 1e-300 for each in found])
    sides = (costs[:-1] - costs[-1]).reshape(2, *rungs.shape)
    # Under targets the best point is on a slope, so any large change in their metrics is harm.
    excess = np.array([prices.goal.excess(each.ratios()) for each in found])
    moves = np.abs(excess[:-1] - excess[-1]).max(axis=1, initial=0).reshape(sides.shape)
    harm = np.maximum(sides.mean(axis=0), moves.mean(axis=0) / 2)
    little = np.clip(harm.max(axis=1, keepdims=True) / 4, 0.005, 0.05)
    harmless = (harm <= little)[:, ::-1]
    largest = np.where(harmless.any(axis=1), rungs.shape[1] - 1 - harmless.argmax(axis=1), 0)
    felt = ((sides != 0) | (moves != 0)).any(axis=0).argmax(axis=1)
    return np.asarray(rungs[np.arange(len(rungs)), np.maximum(largest, felt)])


def _polished(
    prices: PrimalDual,
    tunable: Tunable,
    rng: np.random.Generator,
    point: Floats,
    surveyed: Floats,
    scales: Floats,
    slots: int,
) -> Floats:
    """Move only to a point that is better beyond noise."""
    for reaches in (0.5, 1), (0.1, 0.25):
        axes = rng.permutation(_axes(tunable) * scales)[:6]
        shifts = np.vstack([sign * reach * axes for reach in reaches for sign in (-1, 1)])
        points = np.vstack([point, surveyed, (point + shifts).clip(*tunable.limits())])
        found = prices.compared(points, 12, slots / 2)
        costs = np.array([each.cost for each in found])
        changes = costs - costs[0]
        bounds = changes.mean(axis=1) + 2 * changes.std(axis=1, ddof=1) / costs.shape[1] ** 0.5
        point = points[np.lexsort([bounds, [prices.goal.missed(each) for each in found]])[0]]
    return point
