"""The default learner: two-sided SPSA on common random numbers, with nothing to tune.

    ∇V(θ) ≈ mean over unit directions u of  (V̂(θ + cu) − V̂(θ − cu)) · u · d / 2c

- Both rollouts of a pair meet the same traffic, which removes most of the noise.
- A step is the gradient divided by its recent size, so the scale of the costs does not matter.
- A logit is perturbed and moved in proportion to 1/√weight, as in the natural gradient. Otherwise
  a quiet queue's small share would be lost in the noise of the busy ones.
- Steps and perturbations shrink, and the answer is the mean of the last quarter's logits.
- For the long-run average, rollouts start short, where even an unstable mixture has a useful
  slope, and grow long, where a queue that is barely stable shows its true cost.
- Short rollouts from empty never see a buffer fill. So under overload, under targets or a limit on
  the loss, and where servers come and go, each pair goes on from where its last rollout ended.

`tuning.py` applies it to the numbers in rules, and `primal_dual.py` keeps it within targets.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from queuesim.learners.ascent import RecentSize, averaged, softmax, two_sided
from queuesim.learners.primal_dual import PrimalDual
from queuesim.learners.problems.problem import Problem
from queuesim.learners.protocol import Budget, Form, Learner, Record
from queuesim.learners.tuning import tune
from queuesim.model import capacity
from queuesim.model.objective import LOSS_MARGIN
from queuesim.model.types import Dwell, Floats, Ints

BUDGET = 10**7  # for a mixture
DWELLS = (2, 4, 8, 16, 32, 64)  # that are tried beside 1; more where moves are long


class Spsa(Learner):
    """Two-sided SPSA that needs no tuning, for the average and the discounted objective."""

    budget: Annotated[Budget, Field(ge=100)] | None = None  # by default it grows with the problem
    mixture: Literal["fixed", "gated"] = "fixed"
    dwell: (
        Annotated[
            Annotated[Dwell, Tag("<number>")] | Annotated[Literal["auto"], Tag("<word>")],
            Discriminator(lambda value: "<word>" if isinstance(value, str) else "<number>"),
        ]
        | None
    ) = None  # "auto" for fixed weights where moves take time, and otherwise 1

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        mixing = {"mixture": self.mixture != "fixed", "dwell": self.dwell not in (None, 1)}
        for key, given in mixing.items():
            if self.tune and given:
                raise ValueError(
                    f"{key} is for a mixture, and tune learns a rule's params in place of "
                    "that; leave one of them out"
                )
        return self

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        if self.tune:
            yield from tune(problem, rng)
            return
        budget = problem.budget = self.budget or problem.timing.budget(BUDGET)
        theta = np.zeros(problem.gate_shape() if self.mixture == "gated" else len(problem.names))
        if len(problem.names) == 1:
            yield _record(theta, 1)
            return
        dwell = self.dwell or ("auto" if problem.system.switches and theta.ndim == 1 else 1)
        if dwell == "auto":
            dwell = yield from _search_dwell(problem, rng, theta, budget // 2)
        if not (problem.goal.targets or problem.timing.cycle or _overloaded(problem)):
            start, left = theta, budget - problem.slots
            # An even gate may overload the server. Rollouts from empty lead out of that, where
            # those that go on with full buffers can settle for starving a queue.
            grace = problem.slots + left // 10 * (theta.ndim > 1)
            for theta, value, loss in _climb(problem, rng, start, left, dwell):
                yield _record(theta, dwell, value)
                limited = problem.goal.loss_limit is not None and problem.slots > grace
                if limited and loss > LOSS_MARGIN / 4:
                    break  # the limit may bind
            else:
                return
        for logits, value in _climb_loaded(problem, rng, theta, budget - problem.slots, dwell):
            yield _record(logits, dwell, value)

    def _form(self) -> Form:
        return "params" if self.tune else "gate" if self.mixture == "gated" else "weights"

    def _shows_own_weights(self) -> bool:
        return False

    def _brief(self, budget: int) -> Self | None:
        plain = self._form() == "weights" and self.dwell != "auto"
        worth = plain and 100 <= budget < (self.budget or BUDGET)
        return self.model_copy(update={"budget": budget}) if worth else None


def draw_directions(rng: np.random.Generator, pairs: int, theta: Floats) -> Floats:
    """Unit directions, clear of the one that adds the same to every logit and so does nothing."""
    idle = np.sqrt(softmax(theta if theta.ndim == 1 else np.zeros(theta.shape[-1])))
    directions = rng.standard_normal((pairs, *theta.shape))
    directions -= (directions @ idle)[..., None] * idle
    directions /= np.sqrt((directions**2).sum(axis=tuple(range(1, theta.ndim + 1)), keepdims=True))
    return directions


def _overloaded(problem: Problem) -> bool:
    """Whether only the buffers keep the queues finite, so that the long run is spent near them."""
    system = problem.system
    buffered = system.rates.any() and not system.unbuffered.all()
    return bool(buffered and problem.discount is None and capacity.load(system) > 1 - 1e-9)


def _climb(
    problem: Problem, rng: np.random.Generator, theta: Floats, budget: int, dwell: int
) -> Iterator[tuple[Floats, float, float]]:
    """On rollouts from the start. Yields the logits, their value and the share of jobs lost."""
    pairs, lengths = _plan(problem, budget, theta.ndim > 1, dwell, problem.natural_length())
    loss = 0.0

    def values(length: int) -> Callable[[Floats], Floats]:
        seeds = np.tile(rng.integers(2**62, size=pairs), 2)

        def measure(thetas: Floats) -> Floats:
            nonlocal loss
            found = problem.outcomes(_numbers(thetas), length, seeds, problem.discount, dwell)
            loss = found.loss()
            return -found.cost

        return measure

    for logits, value in _ascent(rng, theta, pairs, lengths, values):
        yield logits, value, loss


def _climb_loaded(
    problem: Problem, rng: np.random.Generator, theta: Floats, budget: int, dwell: int
) -> Iterator[tuple[Floats, float]]:
    """On rollouts that go on. Part of the budget then finds the point just inside any targets."""
    if budget < 100:
        return
    rollouts, end = problem.simulator(theta.shape, dwell, limit_loss=True), problem.slots + budget
    climbing = budget // (1 if not rollouts.goal.targets else 3 if theta.ndim == 1 else 2)
    prices = PrimalDual(rollouts, _numbers, budget - climbing)
    # A gate can heed a queue as it grows. Fixed weights feel it only if a rollout lasts that long.
    filling = climbing if theta.ndim == 1 and _overloaded(problem) else 0
    pairs, lengths = _plan(problem, climbing, True, max(dwell, filling), None)
    for latest, value in _ascent(rng, theta, pairs, lengths, prices.values):
        yield latest, value
    if rollouts.goal.targets:
        yield prices.settled(latest, end - problem.slots), value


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
    problem: Problem, budget: int, gated: bool, slowest: int, length: int | None
) -> tuple[int, Ints]:
    """Share out a budget: the pairs of rollouts in a round, and each round's rollout length.

    Rollouts last several times `slowest`, if 30 rounds of those fit. `length` fixes theirs.
    """
    rounds = max(int((2.0 if gated else 0.8) * budget ** (1 / 3)), 1)
    if length:
        length = min(length, max(budget // 20, 1))
        pairs = min(max(budget // (4 * rounds * length), 4), 4096, budget // (2 * length))
        return pairs, np.full(budget // (2 * pairs * length), length)
    pairs = 16 if budget > 3e6 else 8 if budget > 1e4 else 1
    slots, shortest = budget // (2 * pairs), 4 * max(problem.system.time_scale, slowest)
    rounds = min(rounds, max(int(slots / shortest / 2), 30), slots)
    growth = np.geomspace(1, 4 if gated else 50, rounds)
    lengths = np.maximum(growth / growth.sum() * slots, shortest)
    return pairs, 1 + (lengths / lengths.sum() * (slots - rounds)).astype(np.int64)


def _search_dwell(
    problem: Problem, rng: np.random.Generator, start: Floats, budget: int
) -> Generator[Record, None, int]:
    """Learn briefly at each of some dwells, compare them, and try the best one's neighbours."""
    system, learned = problem.system, {}
    unit = 1.0
    if system.switches:  # the dwell at which moves would take a good part of the spare time
        move = max(each.mean for each in system.moves if each) / system.tick / system.servers
        load = min(capacity.load(system), 0.98)
        unit = max(move * load / (1 - load) / 4, 1)
    for dwell in 1, *(min(round(unit * each), 10**6) for each in DWELLS):
        *_, (learned[dwell], value, _) = _climb(problem, rng, start, budget // 10, dwell)
        yield _record(learned[dwell], dwell, value)

    def best(thetas: dict[int, Floats]) -> int:
        slots = max(3 * budget // 20 // len(thetas), 1)
        length = min(problem.natural_length() or max(slots // 4, 1), slots)
        seeds = rng.integers(2**62, size=min(slots // length, 2**16))
        costs = {}
        for dwell, theta in thetas.items():
            rows = _numbers(np.stack([theta] * len(seeds)))
            costs[dwell] = problem.outcomes(rows, length, seeds, problem.discount, dwell).cost
        least = min(costs, key=lambda dwell: costs[dwell].mean())
        if 1 not in costs or len(seeds) == 1:
            return least
        # A dwell of 1 is simpler, and can be solved exactly, so another must be clearly better.
        gain = costs[1] - costs[least]
        clear = 0.005 * abs(costs[1].mean()) + 2 * gain.std(ddof=1) / len(seeds) ** 0.5
        return least if gain.mean() > clear else 1

    coarse = best(learned)
    nearby = sorted({max(round(coarse * factor), 1) for factor in (0.62, 0.75, 1, 1.25, 1.5)})
    return 1 if coarse == 1 else best(dict.fromkeys(nearby, learned[coarse]))


def _numbers(thetas: Floats) -> Floats:
    return softmax(thetas) if thetas.ndim == 2 else thetas


def _record(theta: Floats, dwell: int, value: float | None = None) -> Record:
    if theta.ndim == 1:
        return Record(weights=softmax(theta), dwell=dwell, value=value)
    return Record(gate=theta, dwell=dwell, value=value)
