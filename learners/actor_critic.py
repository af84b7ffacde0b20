"""A mixture that learns its weights while it runs, from nothing but the backlogs that it meets.

    logit[m] −= step × mean of (1[m was drawn] ÷ weight[m] − 1) × δ,   δ = cost + γV(s′) − V(s)

- The critic V is a quadratic in the backlogs. It is fitted by least-squares temporal differences,
  on sums that fade, so that it follows a load that changes.
- It is blind to a backlog that takes longer to drain than it looks ahead, and to a full buffer,
  where one more job costs nothing. There the drift of Σ backlog² takes over from δ.
- Both are divided by their recent size, so the scale of the costs does not matter.
- A part whose advantage keeps its sign takes longer steps, so that a new load is soon met, while
  weights that have settled move little.
- A backlog sums the weights' errors, and the logits sum the backlog's, so the two would swing. The
  weights are therefore set a little ahead of the logits, along their trend, which damps that.

It follows the idea of Zaki, Mohan, Gopalan and Mannor, "Actor-Critic based Improper Reinforcement
Learning" (2022), as far as the abstract gives it, and is no reproduction of that paper.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from queuesim.errors import InputError
from queuesim.jit import helper, subroutine
from queuesim.learners.problems.problem import NO_QUEUES, Problem
from queuesim.learners.protocol import Learner, Record
from queuesim.model.system import System
from queuesim.model.types import Dwell, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import DISPATCHER, SCALER
from queuesim.policies.policy import Decider, Mixture, Selector, hook_of, rules_in

BATCH: Final = 100  # between steps, at least this many draws, and the time for this many jobs
HORIZON: Final = 1000  # jobs that the servers could finish, over which the critic looks ahead
STEP: Final = 0.003  # of a logit, for an advantage of the usual size
HASTE: Final = 20.0  # how many times longer a step is, where advantages never change their sign
LEAD: Final = 0.25  # of the weights over the logits, for a trend of that size
FLOOR: Final = 7.0  # no logit falls further below the highest, so that every part is still tried
CLIP: Final = 3.0
# The batches that are remembered: for the critic and an advantage's mean, its size, and its trend.
SPAN, SIZE_SPAN, TREND_SPAN = 200, 50, 20
GROUPS: Final = 12  # of queues, each with three features; further queues join them in turn
_QUEUES_ONLY = "actor_critic learns from backlogs, and needs a scenario of queues"


class ActorCritic(Learner):
    """A mixture that keeps learning while it runs, with no resets and no knowledge of the rates."""

    dwell: Dwell | None = None  # 1, or where moves take time, enough to spend a tenth on them

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        raise InputError(_QUEUES_ONLY)  # on queues, `_online` is asked instead

    def _check(self, problem: Problem) -> None:
        self._online(problem, "learned")

    def _trains(self) -> bool:
        return False

    def _heeds_targets(self) -> bool:
        return False

    def _online(self, problem: Problem, name: str) -> Mixture:
        system, parts = problem.system, problem.parts
        if system is NO_QUEUES:
            raise InputError(_QUEUES_ONLY)
        if self.tune or self.budget:
            key = "tune" if self.tune else "budget"
            raise InputError(
                f"learn.{key}: actor_critic learns a mixture's weights for as long as it runs; "
                f"leave {key} out, or use spsa"
            )
        if hook_of(parts[0]) == SCALER:
            raise InputError(
                "learn.over: actor_critic sees only backlogs, and not what servers cost, so it "
                "cannot mix scalers; use spsa"
            )
        for part in parts:
            if any((record := record_of(rule)) and record.rejects for rule in rules_in(part)):
                raise InputError(
                    "learn.over: actor_critic sees only backlogs, so it would learn to turn every "
                    f"job away with {part.name}; leave that out, or use spsa"
                )
        move = max(move.mean if move else 0 for move in system.moves)
        dwell = self.dwell or max(math.ceil(10 * move / system.tick), 1)
        return on_system(system, name, parts, dwell)


def on_system(system: System, name: str, parts: Sequence[Decider], dwell: int) -> Mixture:
    return mixture(name, parts, _constants(system, hook_of(parts[0]) == DISPATCHER, dwell), dwell)


def _constants(system: System, dispatches: bool, dwell: int) -> Floats:
    """`Constants`, laid flat. They follow from the servers and the costs, and not the traffic."""
    served = system.service_rates > 0
    jobs = np.divide(1, system.service_rates, out=np.zeros(len(served)), where=served)
    job = max(float(jobs.mean()), system.tick)  # the time between departures, at full stretch
    gap = dwell * system.tick
    # Where servers keep their jobs, others are asked before a choice has shown in the backlog.
    # A job that is dispatched has to wait as well.
    holds = system.continuous and not all(pool.preemptive for pool in system.pools)
    services = 10 if dispatches else holds and system.widths.sum() > 1
    rates = system.pool_rates[system.pool_rates > 0]
    lag = float(services / rates.mean()) if len(rates) else 0.0
    horizon = max(HORIZON * job, 50 * (lag + gap))
    batch = BATCH * job
    # The backlog that a queue near capacity takes about that long to drain.
    reach = system.servers_at + math.sqrt(horizon / job)
    # With these, equal drifts give the backlogs of the best shares, by the square-root rule.
    pressures = np.sqrt(system.costs * jobs)
    by_queue = system.costs, pressures, reach, system.buffers
    return np.concatenate([[gap, lag, horizon, batch], *by_queue])


def fits(numbers: Floats, queues: int) -> bool:
    """Whether stored numbers are sound. Compiled code checks no bounds."""
    if numbers.shape != (4 + 4 * queues,) or not ((numbers >= 0) & (numbers < 1e100)).all():
        return False
    constants = _unpacked(numbers, queues)
    return bool(constants.gap and constants.horizon and constants.reach.all())


def mixture(name: str, parts: Sequence[Decider], numbers: Floats, dwell: int) -> Mixture:
    features = _feature_count(len(numbers) // 4 - 1)
    memory = 9 * len(parts) + _SCALARS + features * (4 + 2 * features)
    return Mixture(name, tuple(parts), numbers, "online", dwell, Selector(select, memory))


class Constants(NamedTuple):
    gap: float  # the time between draws, for a caller that gives none
    lag: float  # for which a draw shares in the credit for what follows
    horizon: float
    batch: float  # the least time between steps
    costs: Floats  # this and the rest are by queue
    pressures: Floats  # the weights in Σ backlog²
    reach: Floats  # the backlog at which the critic and the drift count alike
    buffers: Floats


class Memory(NamedTuple):
    """Views of one replication's memory. Pairs are the critic's numbers, and then the drift's."""

    weights: Floats  # this and the next six are by part
    logits: Floats
    mean: Floats  # of its advantages, over long
    trend: Floats  # and of late
    credit: Floats  # for the coming changes
    sums: Floats  # a pair: of credit × change, in this batch
    sizes: Floats  # a pair: the mean squares of those
    last: Floats  # the scalars that are named below
    before: Floats  # the features at the last draw
    now: Floats
    critic: Floats  # their coefficients, which solve `matrix` × critic = `target`
    target: Floats
    matrix: Floats  # row by row
    scratch: Floats


# At the last draw; then the draws and the time that this batch has had, and the batches so far.
TIME, COST, SQUARES, DRAWS, SPENT, BATCHES, _SCALARS = range(7)


@helper
def select(
    backlog: Ints, time: float, random: float, parts: int, numbers: Floats, raw: Floats
) -> int:
    """Learn from what has happened since the last draw, and draw again."""
    constants = _unpacked(numbers, len(backlog))
    memory = _viewed(raw, parts, _feature_count(len(backlog)))
    last, weights, credit = memory.last, memory.weights, memory.credit
    cost, squares = _observe(backlog, constants, memory.now)
    elapsed = max(time - last[TIME], 0.0) if time else constants.gap
    if memory.before[0]:
        change = _criticise(memory, last[COST] * elapsed, math.exp(-elapsed / constants.horizon))
        for m in range(parts):
            memory.sums[m] += credit[m] * change
            memory.sums[parts + m] += credit[m] * (squares - last[SQUARES])
        last[DRAWS], last[SPENT] = last[DRAWS] + 1, last[SPENT] + elapsed
    else:  # the first draw
        weights[:] = 1 / parts
    if last[DRAWS] >= BATCH and last[SPENT] >= constants.batch:
        last[DRAWS], last[SPENT], last[BATCHES] = 0, 0, last[BATCHES] + 1
        _fit(memory)
        _act(memory, _blindness(backlog, constants))
    last[TIME], last[COST], last[SQUARES] = time, cost, squares
    for i in range(len(memory.now)):
        memory.before[i] = memory.now[i]

    drawn, total = 0, 0.0
    for m in range(parts - 1):
        total += weights[m]
        drawn += random >= total
    kept = math.exp(-elapsed / constants.lag) if constants.lag else 0.0
    for m in range(parts):
        credit[m] = kept * credit[m] - 1
    credit[drawn] += 1 / weights[drawn]
    return drawn


@helper
def _observe(backlog: Ints, constants: Constants, features: Floats) -> tuple[float, float]:
    """Write 1, and each backlog, its square and its product with the rest. Give cost and Σ x²."""
    total, cost, squares = float(backlog.sum()), 0.0, 0.0
    features[:] = 0
    features[0] = 1
    for q in range(len(backlog)):
        jobs, at = float(backlog[q]), 1 + 3 * (q % GROUPS)
        features[at] += jobs
        features[at + 1] += jobs * jobs
        features[at + 2] += jobs * (total - jobs)
        cost += constants.costs[q] * jobs
        squares += constants.pressures[q] * jobs * jobs
    return cost, squares


@helper
def _criticise(memory: Memory, paid: float, discount: float) -> float:
    """Add one transition to the critic's sums, and give its δ."""
    before, fall, size, change = memory.before, memory.scratch, len(memory.now), paid
    for j in range(size):
        fall[j] = before[j] - discount * memory.now[j]
        change -= memory.critic[j] * fall[j]
    for i in range(size):
        memory.target[i] += before[i] * paid
        row = memory.matrix[i * size : (i + 1) * size]
        for j in range(size):
            row[j] += before[i] * fall[j]
    return change


@subroutine
def _fit(memory: Memory) -> None:
    """Solve for the critic, by elimination in place, as the engines' code may allocate nothing."""
    left, right, size = memory.scratch, memory.critic, len(memory.critic)
    for i in range(size * size):
        left[i] = memory.matrix[i]
        memory.matrix[i] *= 1 - 1 / SPAN
    for i in range(size):
        left[i * size + i] += 1e-6 * abs(left[i * size + i]) + 1e-3  # features can repeat, or be 0
        right[i] = memory.target[i]
        memory.target[i] *= 1 - 1 / SPAN
    for i in range(size):
        for row in range(i + 1, size):
            factor = left[row * size + i] / left[i * size + i]
            right[row] -= factor * right[i]
            for j in range(i, size):
                left[row * size + j] -= factor * left[i * size + j]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            right[i] -= left[i * size + j] * right[j]
        right[i] /= left[i * size + i]


@helper
def _blindness(backlog: Ints, constants: Constants) -> float:
    """The drift's share of the advantage, by the queue that the critic sees least well."""
    share = 0.0
    for q in range(len(backlog)):
        square, full = float(backlog[q]) ** 2, backlog[q] / max(constants.buffers[q], 1.0)
        share = max(share, square / (square + constants.reach[q] ** 2), min(full, 1.0) ** 2)
    return share


@subroutine
def _act(memory: Memory, blindness: float) -> None:
    """Step the logits against the batch's advantages, and set the weights."""
    logits, trend, weights, parts = memory.logits, memory.trend, memory.weights, len(memory.logits)
    sums, sizes, highest = memory.sums, memory.sizes, -math.inf
    for i in range(2 * parts):
        sizes[i] += (sums[i] ** 2 - sizes[i]) / min(memory.last[BATCHES], SIZE_SPAN)
        sums[i] = min(max(sums[i] / math.sqrt(sizes[i]), -CLIP), CLIP) if sizes[i] > 0 else 0.0
    for m in range(parts):
        harm = (1 - blindness) * sums[m] + blindness * sums[parts + m]
        memory.mean[m] += (harm - memory.mean[m]) / SPAN
        logits[m] -= STEP * harm * (1 + HASTE * abs(memory.mean[m]))
        trend[m] += (harm - trend[m]) / TREND_SPAN
        highest = max(highest, logits[m])
    sums[:], total = 0, 0.0
    for m in range(parts):
        logits[m] = max(logits[m] - highest, -FLOOR)
        weights[m] = math.exp(logits[m] - LEAD * trend[m])
        total += weights[m]
    for m in range(parts):
        weights[m] /= total


@helper
def _feature_count(queues: int) -> int:
    return 1 + 3 * min(queues, GROUPS)


@helper
def _unpacked(numbers: Floats, queues: int) -> Constants:
    each, q = numbers[4:], queues
    by_queue = each[:q], each[q : 2 * q], each[2 * q : 3 * q], each[3 * q :]
    return Constants(numbers[0], numbers[1], numbers[2], numbers[3], *by_queue)


@helper
def _viewed(raw: Floats, m: int, f: int) -> Memory:
    """For m parts and f features."""
    scalars, rest = raw[9 * m :], raw[9 * m + _SCALARS :]
    by_part = raw[:m], raw[m : 2 * m], raw[2 * m : 3 * m], raw[3 * m : 4 * m], raw[4 * m : 5 * m]
    pairs = raw[5 * m : 7 * m], raw[7 * m : 9 * m]
    by_feature = rest[:f], rest[f : 2 * f], rest[2 * f : 3 * f], rest[3 * f : 4 * f]
    matrices = rest[4 * f : (4 + f) * f], rest[(4 + f) * f :]
    return Memory(*(by_part + pairs + (scalars,) + by_feature + matrices))
