"""One run of a finite decision process that is never reset, for learners that act as they learn.

Rewards are scaled to [0, 1]. With g* the optimal gain from the first state and h* the optimal bias,

    regret     = T·g* − Σ r_t
    gap regret = Σ [g* + h*(s_t) − r(s_t, a_t) − p(·|s_t, a_t)·h*]

Their means differ by at most the span of h*, and the second is far less noisy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from queuesim import limits
from queuesim.compiled import tabular as engine
from queuesim.compiled.tabular import ACTION, CONTROLLER, MOVE, NOISE, Sampler, act, earn, move
from queuesim.errors import InputError
from queuesim.jit import helper, lean_kernel
from queuesim.model.arrivals.sources import choose
from queuesim.model.streams import uniform
from queuesim.model.tabular import Tabular
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.hooks import frozen

_STATE, _STEPS, _DRAWS = range(3)


class World(NamedTuple):
    """A run as compiled code holds it. Learners only hand it to `draw` and `take`."""

    model: Sampler
    keys: Keys
    clock: Ints
    visits: Ints
    moves: Ints
    sums: Floats
    squares: Floats


class Trajectory:
    """What an online learner sees and does. It shows no true probability or mean.

    ```python
    run = problem.trajectory()
    policy = run.allowed / run.allowed.sum(axis=1, keepdims=True)
    run.play(policy, 1000)
    means = run.reward_sums / np.maximum(run.visits, 1)
    ```

    The actions are those of `tabular`, or else `controllers`, given as [controller, state, action].
    `spend` is told of every step. The arrays are read-only, and change as the run goes on.
    """

    def __init__(
        self,
        tabular: Tabular,
        key: Keys,
        controllers: Floats | None = None,
        spend: Callable[[int], None] | None = None,
    ) -> None:
        from queuesim.exact import optimum

        self.states: int = len(tabular.start)
        self.actions: int = tabular.allowed.shape[1] if controllers is None else len(controllers)
        _check_size(self.states, self.actions)
        seen = tabular if controllers is None else tabular.over(controllers)
        shape, first = seen.allowed.shape, engine.first_states(tabular, key)[0]
        tables = np.zeros((0, *tabular.allowed.shape)) if controllers is None else controllers
        self._spend = spend
        self._world = world = World(
            engine.sampler(tabular, tabular.scaled_rewards, tables),
            engine.streams(key)[0],
            np.array([first, 0, 0]),
            np.zeros(shape, np.int64),
            np.zeros((*shape, self.states), np.int64),
            np.zeros(shape),
            np.zeros(shape),
        )
        # [state, action]: which exist, how often each was taken, its rewards and their squares.
        self.allowed: Bools = frozen(seen.allowed)
        self.visits: Ints = frozen(world.visits)
        self.reward_sums: Floats = frozen(world.sums)
        self.reward_squares: Floats = frozen(world.squares)
        # [state, action, next state]: how often each move was seen, and which are possible.
        # The second is prior knowledge, for learners that the user has told to use it.
        self.moves: Ints = frozen(world.moves)
        self.support: Bools = frozen(np.stack([p.toarray() > 0 for p in seen.transitions], 1))

        best = optimum(seen, None)
        assert best.gain is not None
        assert best.gaps is not None
        lost = best.gain[first] - best.gain[:, None]  # in states that cannot regain the optimum
        self._gain = float(best.gain[first] - seen.bounds[0]) / seen.reward_range
        self._gaps = (best.gaps + lost) / seen.reward_range

    @property
    def state(self) -> int:
        return int(self._world.clock[_STATE])

    @property
    def steps(self) -> int:
        return int(self._world.clock[_STEPS])

    @property
    def regret(self) -> float:
        """For records only: it depends on the true model, as `gap_regret` does."""
        return self.steps * self._gain - float(self.reward_sums.sum())

    @property
    def gap_regret(self) -> float:
        return float((self.visits * self._gaps).sum())

    def play(self, policy: Floats, steps: int, until: Ints | None = None) -> int:
        """Follow [state, action] probabilities for `steps` steps, and say how many were taken.

        It stops early, without acting, on drawing a pair whose `visits` have reached `until`.
        """
        policy, shape = np.asarray(policy, np.float64), self.allowed.shape
        if policy.shape != shape or (until is not None and np.shape(until) != shape):
            raise InputError(f"policy and until must have the shape [state, action], {shape}")
        if not (policy.min() >= 0 and np.abs(policy.sum(axis=1) - 1).max() < 1e-6):
            raise InputError("each row of a policy must be probabilities that sum to 1")
        if policy[~self.allowed].any():
            raise InputError("a policy may only take the actions that are allowed in each state")
        stops = np.full(shape, 2**62) if until is None else np.array(until, np.int64, order="C")
        return self.drive(_follow, steps, engine.cumulative(policy), stops)

    def drive(self, loop: Callable[..., None], steps: int, *arguments: Any, cost: int = 1) -> int:
        """As `play`, for a learner that changes at every step and so needs a kernel of its own.

        `loop(world, count, *arguments)` calls `take` `count` times, or fewer to end early. It is
        called repeatedly, for fewer steps at a time the larger the relative `cost` of one.
        """
        start, stride = self.steps, max(1, engine.STEPS_A_CALL // cost)
        while (count := min(stride, int(steps) - (self.steps - start))) > 0:
            before = self.steps
            loop(self._world, count, *arguments)
            if self._spend:  # afterwards, because only now is the number known
                self._spend(self.steps - before)
            if self.steps - before < count:
                break
        return self.steps - start


@helper
def draw(world: World) -> float:
    """The next number in [0, 1) of the stream that learners choose actions with."""
    world.clock[_DRAWS] += 1
    return float(uniform(world.keys[CONTROLLER], world.clock[_DRAWS] - 1))


@helper
def take(world: World, choice: int) -> float:
    """Take an allowed action, record what follows, and give the reward."""
    model, state, step = world.model, world.clock[_STATE], world.clock[_STEPS]
    action = choice
    if len(model.controllers):
        action = act(model, state, choice, world.keys[ACTION], step)
    reward = earn(model, state, action, world.keys[NOISE], step)
    following = move(model, state, action, world.keys[MOVE], step)
    world.visits[state, choice] += 1
    world.moves[state, choice, following] += 1
    world.sums[state, choice] += reward
    world.squares[state, choice] += reward * reward
    world.clock[_STATE], world.clock[_STEPS] = following, step + 1
    return reward


@lean_kernel
def _follow(world: World, count: int, policy: Floats, until: Ints) -> None:
    for _ in range(count):
        state = world.clock[_STATE]
        action = choose(policy, state, draw(world))
        if world.visits[state, action] >= until[state, action]:
            return
        take(world, action)


def _check_size(states: int, actions: int) -> None:
    if states > limits.ONLINE_STATES or states * actions > limits.ONLINE_PAIRS:
        raise InputError(
            f"{states:,} states with {actions:,} actions are too many to learn online: the most is "
            f"{limits.ONLINE_STATES:,} states and {limits.ONLINE_PAIRS:,} state-action pairs. "
            'Shrink the model, or learn a mixture with method = "spsa"'
        )
