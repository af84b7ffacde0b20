"""What a learner may ask of a system: rollouts, one continuing trajectory, or the model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from queuesim.errors import InputError
from queuesim.learners.problems.goal import PRICE, Goal, Outcome
from queuesim.learners.problems.rollouts import Rollouts
from queuesim.learners.problems.timing import Timing
from queuesim.learners.problems.tunable import Tunable
from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.queues import Queue
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.tabular import Mdp, Tabular
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.hooks import HOOKS, SCHEDULER
from queuesim.policies.policy import Decider, Kind, Mixture, Policy, features, hook_of
from queuesim.simulation.totals import Engine, Simulation

if TYPE_CHECKING:  # these are slow to import, and most learners do without them
    from queuesim.learners.problems.models import ExactModel
    from queuesim.learners.problems.trajectory import Trajectory

# Stands in for the queues of an MDP or an environment. Its one queue's cost is minus the reward.
NO_QUEUES = System((Queue(name="reward", buffer=0),), (Bernoulli(rate=0),))


class BudgetSpent(Exception):
    """Ends a trial: the learner's last record stands as its answer."""


@dataclass(frozen=True)
class Answer:
    """A policy in a learner's terms: one of the four arrays."""

    weights: Floats | None = None  # [controller]
    gate: Floats | None = None  # shaped as `problem.gate_shape()`
    table: Floats | None = None  # [state, action] probabilities, for `problem.trajectory()`
    dwell: int = 1
    params: Floats | None = field(default=None, kw_only=True)  # of the rules that are tuned

    def equals(self, other: "Answer") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))


@dataclass(eq=False)
class Problem:
    """A system and its controllers, for one trial. Values are rewards: on queues, minus the cost.

    Every slot that a learner has simulated is counted in `slots`. In continuous time, a slot is the
    queues' average service time ÷ the servers.
    """

    key: Keys
    goal: Goal = field(default_factory=Goal)
    system: System = NO_QUEUES
    parts: Sequence[Decider] = ()  # what a mixture draws from, on queues
    engine: Callable[[System, Policy], Engine] | None = None
    # A whole policy around one rule or mixture, with the decisions that are not learned.
    policy_with: Callable[[Decider], Policy] = Policy.of
    tunable: Tunable | None = None
    live_system: System | None = None  # for `play`, where rollouts start at a random time
    mdp: Mdp | None = None
    timing: Timing = field(default_factory=Timing)
    threads: int = 1
    budget: int | None = None
    slots: int = 0
    episode: int | None = None  # where the system has episodes, their longest length
    # Empty, unless a learner runs trials side by side: then the first axis of its weights.
    parallel_trials: tuple[int, ...] = ()
    _rollouts: dict[Any, Rollouts] = field(default_factory=dict)

    # What every learner may use

    @cached_property
    def names(self) -> list[str]:
        """Of the rules or controllers that are mixed."""
        return list(self.mdp.controllers) if self.mdp else [part.name for part in self.parts]

    @cached_property
    def discount(self) -> float | None:
        """For a slot. None for the long-run average."""
        a_unit = self.goal.discount
        return a_unit and float(np.clip(a_unit**self.system.tick, 1e-300, 1 - 1e-15))

    @property
    def start(self) -> Floats:
        """The numbers that are tuned, as they stand before learning."""
        return self.tuned().start.copy()

    @property
    def bounds(self) -> Floats:
        """The lowest and the highest value of each of them, as [number, 2]."""
        return self.tuned().bounds.copy()

    @property
    def length(self) -> int:
        """That of a rollout which is long enough to show how a policy does here."""
        steady = max(2000, math.ceil(20 * self.system.time_scale))
        return self.natural_length() or self.timing.cycle + self.timing.settling or steady

    def rollouts(
        self,
        mixtures: Floats,
        length: int,
        seeds: Ints,
        discount: float | None = None,
        dwell: int = 1,
    ) -> Floats:
        """The reward of each row over `length` slots from the start, less the price of its misses.

        A row is weights, a gate, or with `tune` the numbers that are tuned, which are held within
        their bounds. Rollouts with equal `seeds` meet equal random numbers. The reward is the
        discounted total, or with no discount the average, once any scaler has settled.
        """
        rows, seeds = self.checked(mixtures, length, seeds, dwell)
        rollouts = self.simulator(rows.shape[1:], dwell, limit_loss=bool(self.tunable))
        found = rollouts.seeded(rows, seeds, int(length), discount)
        if not rollouts.goal.targets:
            return -found.cost
        price = PRICE * self._typical_cost(rollouts, int(length), discount)
        long_run = rollouts.seeded(rows, seeds, int(length), None) if discount else found
        missed = [rollouts.goal.missed(long_run.of(slice(i, i + 1))) for i in range(len(rows))]
        return np.asarray(-found.cost - price * np.array(missed))

    def play(self, weights: Floats) -> float:
        """Play the next slot of a live system that is never reset, and give its reward."""
        rows, live = np.atleast_2d(self.checked_play(weights)), self._live
        before = float(self.goal.spent(live)[0])
        live.set_params(self._live_params(rows))
        live.advance((round(live.time / self.system.tick) + 1) * self.system.tick)
        return before - float(self.goal.spent(live)[0])

    def gate_shape(self) -> tuple[int, int, int]:
        """How many positions, features and controllers a gated mixture has."""
        if (system := self.system) is NO_QUEUES:
            raise InputError('mixture = "gated" needs a scenario of queues')
        moves = system.switches and all(hook_of(part) == SCHEDULER for part in self.parts)
        positions = len(system.queues) if moves else 1
        return positions, len(features(system.names, system.channels)), len(self.names)

    def model(self) -> Tabular:
        """The exact model, whose actions are the controllers."""
        return self.mdp.tabular().over(self._controllers) if self.mdp else self._exact.tabular

    def model_discount(self) -> float | None:
        """For one step of `model()`, which in continuous time is shorter than a slot."""
        return self.discount if self.mdp else self._exact.discount

    def trajectory(self, controllers: bool = False) -> "Trajectory":
        """One run that is never reset.

        On queues its actions are the schedulers. On an MDP they are its own actions, or with
        `controllers` its controllers.
        """
        from queuesim.learners.problems.models import check_online
        from queuesim.learners.problems.trajectory import Trajectory

        if self.mdp:
            tables = self._controllers if controllers else None
            return Trajectory(self.mdp.tabular(), self._live_keys, tables, self.spend)
        check_online(self.system, self.parts)
        if (hidden := self._exact.chain.hidden) and not controllers:
            raise InputError(f"an online learner cannot see {hidden}")
        return Trajectory(self.model(), self.key, spend=self.spend)

    # What the built-in learners and the checks of an answer use

    def spend(self, slots: int) -> None:
        """Count slots that are about to be simulated."""
        slots //= math.prod(self.parallel_trials)
        if self.budget is not None and self.slots + slots > self.budget:
            raise BudgetSpent
        self.slots += slots

    def simulator(
        self, shape: tuple[int, ...], dwell: int = 1, limit_loss: bool = False
    ) -> Rollouts:
        """Rollouts that measure the targets too, for rows of this shape."""
        if (kind := (shape, dwell, limit_loss)) not in self._rollouts:
            goal = self.goal.limiting_loss() if limit_loss else self.goal
            self._rollouts[kind] = self._rollouts_of(self._any_answer(shape, dwell), goal)
        return self._rollouts[kind]

    def outcomes(
        self, rows: Floats, length: int, seeds: Ints, discount: float | None, dwell: int
    ) -> Outcome:
        """As `rollouts`, but unchecked and with no prices."""
        return self.simulator(rows.shape[1:], dwell).seeded(rows, seeds, length, discount)

    def assess(self, answer: Answer, replications: int, length: int) -> Outcome:
        """How a policy does in the long run. Every call meets the same random numbers."""
        return self._rollouts_of(answer, self.goal).compared(None, replications, length)[0]

    def starts(self) -> dict[str, Answer]:
        """The policies that learning starts from, and must not be worse than."""
        alone = zip(self.names, np.eye(len(self.names)), strict=True)
        listed = {name: Answer(weights=row) for name, row in alone}
        if self.tunable is None:
            return listed
        own = {"the starting point": Answer(params=self.tunable.start)}
        return own | (listed if self.tunable.general else {})

    def policy(self, name: str, answer: Answer) -> Policy:
        """An answer as a whole policy for queues."""
        deciders: Sequence[Decider]
        if answer.params is not None:
            deciders = self.tuned().rules_with(answer.params)
        elif answer.table is not None:
            table = self._exact.chain.table(answer.table)
            deciders = [Mixture(name, tuple(self.parts), table, "table")]
        else:
            kind: Kind = "fixed" if answer.gate is None else "gated"
            numbers = np.asarray(answer.weights if answer.gate is None else answer.gate)
            deciders = [Mixture(name, tuple(self.parts), numbers, kind, answer.dwell)]
        policy = reduce(Policy.with_decider, deciders, self.policy_with(deciders[0]))
        return replace(policy, name=name)

    def tuned(self) -> Tunable:
        if self.tunable is None:
            raise InputError("there are no params to learn; name a rule in learn.tune")
        return self.tunable

    def shape_of(self, form: str) -> tuple[int, ...]:
        """Of one of the arrays of an `Answer`."""
        if form == "params":
            return self.tuned().start.shape
        if form == "table":
            return self._table_shape
        if self.mdp:
            _ = self._controllers  # which says so if there are none
        return self.gate_shape() if form == "gate" else (len(self.names),)

    def natural_length(self) -> int | None:
        """The length of a rollout, where the objective itself sets one."""
        if self.discount is None:
            return self.episode
        return min(math.ceil(math.log(1e-3) / math.log(self.discount)), self.episode or 2**62)

    def checked(self, rows: Floats, length: int, seeds: Ints, dwell: int) -> tuple[Floats, Ints]:
        """The arguments of a call for rollouts."""
        rows, seeds = np.asarray(rows, np.float64), np.array(seeds, np.int64)
        form = "params" if self.tunable else "gate" if rows.ndim == 4 else "weights"
        each = self.shape_of(form)
        if rows.shape != (*seeds.shape, *each) or seeds.ndim != 1 or min(length, dwell) < 1:
            raise InputError(
                f"rollouts need a length and a dwell of at least 1, and a seed for each row "
                f"of shape {each}; got {length}, {dwell}, rows {rows.shape} and seeds {seeds.shape}"
            )
        if not len(rows):
            raise InputError("rollouts need at least one row")
        if form == "weights":
            _check_weights(rows)
        elif not np.isfinite(rows).all():
            raise InputError(f"the {form} of a rollout must be finite numbers")
        return self.tunable.within(rows) if self.tunable else rows, seeds

    def checked_play(self, weights: Floats) -> Floats:
        """Likewise for a slot of the live system, which is also paid for."""
        weights = np.asarray(weights, np.float64)
        shape = (*self.parallel_trials, *self.shape_of("params" if self.tunable else "weights"))
        if weights.shape != shape:
            raise InputError(f"weights must have the shape {shape}, not {weights.shape}")
        if not self.tunable:
            _check_weights(weights)
        self.spend(math.prod(self.parallel_trials))
        return self.tunable.within(weights) if self.tunable else weights

    # The engines

    def _open(self, system: System, answer: Answer) -> Engine:
        if self.mdp is None:
            assert self.engine is not None
            return self.engine(system, self.policy("learned", answer))
        from queuesim.compiled.tabular import TabularEngine

        if answer.table is not None:
            return TabularEngine(system, self.mdp.tabular(), answer.table[None], np.ones(1))
        weights = np.asarray(answer.weights)
        return TabularEngine(system, self.mdp.tabular(), self._controllers, weights, answer.dwell)

    def _rollouts_of(self, answer: Answer, goal: Goal) -> Rollouts:
        def engine(system: System) -> Engine:
            return self._open(system, answer)

        commits = bool(self.tunable and self.tunable.commits)
        fixed = self.key, self.spend, self.threads, self.timing, commits
        return Rollouts(self.system, engine, self._as_params(answer), goal, *fixed)

    def _as_params(self, answer: Answer) -> Callable[[Floats], Floats]:
        """From rows of numbers like the answer's to the first `params` of its whole policy."""
        if self.mdp:
            return np.asarray
        policy = self.policy("learned", answer)
        if answer.params is None:
            span = policy.spans[HOOKS.index(hook_of(self.parts[0]))]
            places = np.arange(span.start, span.stop)
        else:
            places = self.tuned().places(policy)
        if (places == np.arange(len(places))).all():
            return np.asarray
        others = policy.params[: places.max() + 1]

        def params(rows: Floats) -> Floats:
            found = np.tile(others, (len(rows), 1))
            found[:, places] = rows.reshape(len(rows), -1)
            return found

        return params

    def _any_answer(self, shape: tuple[int, ...], dwell: int = 1) -> Answer:
        """One whose numbers have this shape, for an engine in which rollouts will replace them."""
        if self.tunable:
            return Answer(params=self.tunable.start)
        if len(shape) == 1:
            return Answer(weights=np.full(shape, 1 / shape[0]), dwell=int(dwell))
        return Answer(gate=np.zeros(shape), dwell=int(dwell))

    def _typical_cost(self, rollouts: Rollouts, length: int, discount: float | None) -> float:
        """The size of the start's cost, which sets the price of a miss whatever the units."""
        if discount not in self._typical_costs:
            answer = self._any_answer((len(self.names),))
            free = replace(self._rollouts_of(answer, rollouts.goal), spend=lambda slots: None)
            rows = np.tile(self.start if self.tunable else np.asarray(answer.weights), (4, 1))
            cost = free.seeded(rows, np.arange(4), length, discount).cost.mean()
            self._typical_costs[discount] = abs(float(cost)) or 1.0
        return self._typical_costs[discount]

    @cached_property
    def _typical_costs(self) -> dict[float | None, float]:
        return {}

    @cached_property
    def _live(self) -> Simulation:
        engine = self._open(self.live_system or self.system, self._any_answer((len(self.names),)))
        return engine.start(self._live_keys)

    @cached_property
    def _live_params(self) -> Callable[[Floats], Floats]:
        return self._as_params(self._any_answer((len(self.names),)))

    @property
    def _live_keys(self) -> Keys:
        """Apart from those of the rollouts' seeds, which are 0 and up."""
        return children(self.key, -1 - np.arange(math.prod(self.parallel_trials)))

    @cached_property
    def _controllers(self) -> Floats:
        """An MDP's, as [controller, state, action]."""
        if not (self.mdp and self.names):
            raise InputError(
                "this method mixes controllers, and [mdp] has none: add some under "
                '[mdp.controllers], or learn over the actions with method = "psrl"'
            )
        return np.stack([self.mdp.padded(table) for table in self.mdp.controllers.values()])

    @cached_property
    def _exact(self) -> "ExactModel":
        from queuesim.learners.problems.models import model_of

        for policy in map(self.policy_with, self.parts):
            if policy.dispatches or policy.interval < math.inf:
                key = "dispatchers" if policy.dispatches else "scalers"
                raise InputError(f'{key} have no exact model; learn with method = "spsa"')
        return model_of(self.system, self.parts, self.goal.discount)

    @cached_property
    def _table_shape(self) -> tuple[int, ...]:
        return self.trajectory().allowed.shape


def _check_weights(weights: Floats) -> None:
    if not (weights.min(initial=0) >= 0 and np.abs(weights.sum(axis=-1) - 1).max(initial=0) < 1e-6):
        raise InputError("weights must be probabilities that sum to 1")
