"""The default learner: two-sided SPSA on common random numbers, with nothing to tune.

    ∇V(θ) ≈ mean over unit directions u of  (V̂(θ + cu) − V̂(θ − cu)) · u · d / 2c

- Both rollouts of a pair meet the same traffic, which removes most of the noise.
- A step is the gradient divided by its recent size, so the scale of the costs does not matter.
- A logit is perturbed and moved in proportion to 1/√weight, as in the natural gradient. Otherwise
  a quiet queue's small share would be lost in the noise of the busy ones.
- Steps and perturbations shrink, and the answer is the mean of the last quarter's logits.
- For the long-run average, rollouts start short, where even an unstable mixture has a useful
  slope, and grow long, where a queue that is barely stable shows its true cost.

`tuning.py` applies it to a scheduler's params, and `steering.py` keeps it within targets.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from queuesim.learners.ascent import RecentSize, averaged, softmax, two_sided
from queuesim.learners.problems.problem import Problem
from queuesim.learners.protocol import Budget, Form, Learner, Record
from queuesim.learners.steering import Steering
from queuesim.learners.tuning import tune
from queuesim.model.types import Dwell, Floats, Ints, Name

DWELLS = (1, 2, 4, 8, 16, 32, 64)


class Spsa(Learner):
    """Two-sided SPSA that needs no tuning, for the average and the discounted objective."""

    budget: Annotated[Budget, Field(ge=100)] | None = 10**7
    mixture: Literal["fixed", "gated"] = "fixed"
    dwell: Annotated[
        Annotated[Dwell, Tag("<number>")] | Annotated[Literal["auto"], Tag("<word>")],
        Discriminator(lambda value: "<word>" if isinstance(value, str) else "<number>"),
    ] = 1
    tune: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_budget(cls, keys: Any) -> Any:
        """With `tune` it is left open, to grow with the problem."""
        if isinstance(keys, dict) and keys.get("budget") is None:
            return keys | {"budget": None if keys.get("tune") else 10**7}
        return keys

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        for key, given in ("mixture", self.mixture != "fixed"), ("dwell", self.dwell != 1):
            if self.tune and given:
                raise ValueError(
                    f"{key} is for a mixture, and tune learns one scheduler's params in place of "
                    "that; leave one of them out"
                )
        return self

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        if self.tune:
            yield from tune(problem, rng)
            return
        assert self.budget is not None
        theta = np.zeros(problem.gate_shape() if self.mixture == "gated" else len(problem.names))
        if len(problem.names) == 1:
            yield _record(theta, 1)
            return
        dwell = self.dwell
        if dwell == "auto":
            dwell = yield from _search_dwell(problem, rng, theta, self.budget // 2)
        climb = _climb_within_targets if problem.goal.targets else _climb
        for logits, value in climb(problem, rng, theta, self.budget - problem.slots, dwell):
            yield _record(logits, dwell, value)

    def _form(self) -> Form:
        return "params" if self.tune else "gate" if self.mixture == "gated" else "weights"

    def _tuned(self) -> str | None:
        return self.tune

    def _heeds_targets(self) -> bool:
        return True

    def _shows_own_weights(self) -> bool:
        return False

    def _brief(self, budget: int) -> Self | None:
        plain = self._form() == "weights" and self.dwell != "auto"
        worth = plain and 100 <= budget < (self.budget or 0)
        return self.model_copy(update={"budget": budget}) if worth else None


def draw_directions(rng: np.random.Generator, pairs: int, theta: Floats) -> Floats:
    """Unit directions, clear of the one that adds the same to every logit and so does nothing."""
    idle = np.sqrt(softmax(theta if theta.ndim == 1 else np.zeros(theta.shape[-1])))
    directions = rng.standard_normal((pairs, *theta.shape))
    directions -= (directions @ idle)[..., None] * idle
    directions /= np.sqrt((directions**2).sum(axis=tuple(range(1, theta.ndim + 1)), keepdims=True))
    return directions


def _climb(
    problem: Problem, rng: np.random.Generator, theta: Floats, budget: int, dwell: int
) -> Iterator[tuple[Floats, float]]:
    pairs, lengths = _plan(problem, budget, theta.ndim > 1, dwell, problem.natural_length())

    def values(length: int) -> Callable[[Floats], Floats]:
        seeds = np.tile(rng.integers(2**62, size=pairs), 2)
        return lambda thetas: _values(problem, thetas, length, seeds, dwell)

    return _ascent(rng, theta, pairs, lengths, values)


def _climb_within_targets(
    problem: Problem, rng: np.random.Generator, theta: Floats, budget: int, dwell: int
) -> Iterator[tuple[Floats, float | None]]:
    """Part of the budget climbs, and the rest finds the point that is just inside the targets."""
    end, climbing = problem.slots + budget, budget // (3 if theta.ndim == 1 else 2)
    steering = Steering(problem.mixing(theta.shape, dwell), _numbers, budget - climbing)
    pairs, lengths = _plan(problem, climbing, True, dwell, None)
    for latest, value in _ascent(rng, theta, pairs, lengths, steering.values):
        yield latest, value
    yield steering.settled(latest, end - problem.slots), None


def _ascent(
    rng: np.random.Generator,
    theta: Floats,
    pairs: int,
    lengths: Ints,
    values: Callable[[int], Callable[[Floats], Floats]],
) -> Iterator[tuple[Floats, float]]:
    """`values(length)` gives a round's measure of its perturbed logits."""
    gated, rounds = theta.ndim > 1, len(lengths)
    # A gate has far to go, over gentle slopes. Fixed shares may have to be right to the last
    # 1/√length, which is the smallest drift that a rollout can feel.
    steps = np.geomspace(*((1.0, 0.15) if gated else (0.5, 0.01)), rounds)
    widths = np.geomspace(
        *((1.0, 0.5) if gated else (0.4, min(0.4, 1.5 / lengths[-1] ** 0.5))), rounds
    )
    size = RecentSize()

    def scaled(amount: float, theta: Floats) -> Floats | float:
        if gated:
            return amount
        return np.asarray(1 / np.maximum(np.sqrt(len(theta) * softmax(theta)) / amount, 1))

    def estimate(theta: Floats, k: int) -> tuple[Floats, float]:
        return two_sided(
            values(int(lengths[k])),
            theta,
            draw_directions(rng, pairs, theta),
            scaled(widths[k], theta),
        )

    def step(theta: Floats, change: Floats, k: int) -> Floats:
        gradient = change / widths[k]
        return np.asarray(scaled(steps[k], theta) * gradient / size(gradient, k))

    return averaged(theta, rounds, estimate, step)


def _plan(
    problem: Problem, budget: int, gated: bool, dwell: int, length: int | None
) -> tuple[int, Ints]:
    """Share out a budget: the pairs of rollouts in a round, and each round's rollout length."""
    rounds = max(int((2.0 if gated else 0.8) * budget ** (1 / 3)), 1)
    if length:
        length = min(length, max(budget // 20, 1))
        pairs = min(max(budget // (4 * rounds * length), 4), 4096, budget // (2 * length))
        return pairs, np.full(budget // (2 * pairs * length), length)
    pairs = 16 if budget > 3e6 else 8 if budget > 1e4 else 1
    slots, shortest = budget // (2 * pairs), 4 * max(problem.time_scale, dwell)
    rounds = min(rounds, max(int(slots / shortest / 2), 30), slots)
    growth = np.geomspace(1, 4 if gated else 50, rounds)
    lengths = np.maximum(growth / growth.sum() * slots, shortest)
    return pairs, 1 + (lengths / lengths.sum() * (slots - rounds)).astype(np.int64)


def _search_dwell(
    problem: Problem, rng: np.random.Generator, start: Floats, budget: int
) -> Generator[Record, None, int]:
    """Learn briefly at each of `DWELLS`, compare them, and then try the best one's neighbours."""
    learned = {}
    for dwell in DWELLS:
        *_, (learned[dwell], value) = _climb(problem, rng, start, budget // 10, dwell)
        yield _record(learned[dwell], dwell, value)

    def best(thetas: dict[int, Floats]) -> int:
        slots = max(3 * budget // 20 // len(thetas), 1)
        length = min(problem.natural_length() or max(slots // 16, 1), slots)
        seeds = rng.integers(2**62, size=min(slots // length, 2**16))
        copies = {d: np.stack([theta] * len(seeds)) for d, theta in thetas.items()}
        return max(copies, key=lambda d: _values(problem, copies[d], length, seeds, d).mean())

    coarse = best(learned)
    nearby = sorted({max(round(coarse * factor), 1) for factor in (0.62, 0.75, 1, 1.25, 1.5)})
    return best(dict.fromkeys(nearby, learned[coarse]))


def _values(problem: Problem, thetas: Floats, length: int, seeds: Ints, dwell: int) -> Floats:
    return problem.rollouts(_numbers(thetas), length, seeds, problem.discount, dwell)


def _numbers(thetas: Floats) -> Floats:
    return softmax(thetas) if thetas.ndim == 2 else thetas


def _record(theta: Floats, dwell: int, value: float | None = None) -> Record:
    if theta.ndim == 1:
        return Record(weights=softmax(theta), dwell=dwell, value=value)
    return Record(gate=theta, dwell=dwell, value=value)
