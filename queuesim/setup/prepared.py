"""A scenario that is ready to run, as a frozen value. Workers receive this."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Self

import numpy as np

from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import SchedulerEntry
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.learners.problems.tunable import Tunable, of_index, of_params
from queuesim.learners.protocol import Learner
from queuesim.model import capacity
from queuesim.model.arrivals.recording import Recording
from queuesim.model.streams import root
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import SCHEDULER, Function, Hook, Rule
from queuesim.policies.policy import Decider, Policy, rules_in
from queuesim.setup.policies import decider_of
from queuesim.simulation.totals import Engine

if TYPE_CHECKING:
    from queuesim.exact import Best


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """An `[mdp]` has no schedulers, and its `system` only stands in for queues."""

    scenario: Scenario
    engine: str  # as it was asked for
    horizon: float
    warmup: float | None  # None where the data are to choose it
    unit: float | None  # the seconds in a unit of time, if the scenario or a log says
    origin: datetime | None = None  # the date of time 0, if the logs have dates
    learners: Mapping[str, Learner]  # by the name of the policy that each gives
    plugins: Mapping[str, str]  # digests of users' code, for the result's id
    inputs: Mapping[str, str]  # and of logs and stored policies
    system: System  # on which policies are judged
    training: System  # which learners see
    whole: System  # with all of each log, where those two have a part; the load refers to it
    replay: bool = False  # whether the logs are played as they were recorded
    targets: Sequence[Target] = ()
    listed: Mapping[Hook, Sequence[Decider]] = field(default_factory=dict)  # without its mixtures
    policies: Mapping[str, Policy] = field(default_factory=dict)  # every combination, with them
    optimum: "Best | None" = None  # of `system`, if that is a network and the optimum is listed
    notes: tuple[str, ...] = ()
    uncompiled: tuple[Function, ...] = ()  # users' functions that only SimPy can run

    @property
    def engine_used(self) -> str:
        return "simpy" if self.engine == "simpy" or self.uncompiled else "compiled"

    @property
    def schedulers(self) -> Sequence[Decider]:
        return self.listed.get(SCHEDULER, ())

    def policy_with(self, decider: Decider) -> Policy:
        """Named after it, and with the first of its list for each of the other decisions."""
        firsts = (listed[0] if listed else decider for listed in self.listed.values())
        return Policy(decider.name, *firsts).with_decider(decider)

    @property
    def parts(self) -> list[Decider]:
        """The schedulers that learners and the best mixture mix."""
        over = self.scenario.learn and self.scenario.learn.over
        return [policy for policy in self.schedulers if not over or policy.name in over]

    def problem(self, key: Keys, name: str = "", judged: bool = False) -> Problem:
        """For the learner of that name. `judged` is the system that policies are judged on."""
        system, scenario = self.system if judged else self.training, self.scenario
        size = self.horizon / system.tick, scenario.simulate.replications
        goal = Goal(scenario.discount, self.targets, *size, not system.continuous)
        # A live system meets a timetable from its start, and only the learners' part of a log.
        sources = zip(system.sources, self.system.sources, strict=True)
        live = tuple(own if isinstance(own, Recording) else timed for own, timed in sources)
        live_system = replace(system, sources=live)

        def engine(system: System, decider: Decider) -> Engine:
            return self.open(system, self.policy_with(decider))

        tunable = self.tunable(name)
        return Problem(key, goal, system, self.parts, engine, tunable, live_system, scenario.mdp)

    def check_learners(self) -> None:
        """Refuse now a learner that needs more than this system offers."""
        for name, learner in self.learners.items():
            problem = self.problem(root(0), name)
            learner._check(problem)
            if learner.needs == "trajectory" and self.scenario.queues:
                problem.trajectory()
            if learner.needs == "model":
                problem.model()

    def outline(self) -> str:
        if mdp := self.scenario.mdp:
            return f"{len(mdp.rewards)} states and {len(mdp.controllers)} controllers"
        system, queues = self.whole, len(self.whole.queues)
        outline = f"{queues} queue{'s' * (queues > 1)}"
        outline += f" and {system.servers:,} servers" * (system.servers > 1)
        if system.routed and not system.rates.any():
            return f"{outline} in a closed network of {system.initial.sum():,} jobs"
        if cause := capacity.stranded(system):
            return f"{outline}, where {cause}"
        outline += f" at {capacity.load(system):.1%} of capacity"
        if len(system.pools) == 1 and not system.conflicts:
            return outline
        loads = zip(system.pools, capacity.pool_loads(system), strict=True)
        each = ", ".join(f"{pool.name} {load:.1%}" for pool, load in loads)
        return (
            f"{outline}. The bottleneck is {capacity.bottleneck(system)}. Each pool's load: {each}"
        )

    def loads(self) -> dict[str, object]:
        """What the outline says of the load, for `check --json`."""
        if self.scenario.mdp:
            return {}
        if capacity.stranded(system := self.whole):
            return {"load": None, "bottleneck": None, "servers": []}
        loads = zip(system.pools, capacity.pool_loads(system).tolist(), strict=True)
        return {
            "load": capacity.load(system),
            "bottleneck": capacity.bottleneck(system),
            "servers": [{"name": pool.name, "load": load} for pool, load in loads],
        }

    def at_rates(self, rates: Sequence[float]) -> Self:
        systems = self.system, self.training, self.whole
        system, training, whole = (each.at_rates(rates) for each in systems)
        return replace(self, system=system, training=training, whole=whole, optimum=None)

    def compiled(self) -> Self:
        """With users' functions compiled and checked, which settles what `auto` means."""
        if self.engine == "simpy":
            return self
        uncompiled = []
        for rule in (r for listed in self.listed.values() for d in listed for r in rules_in(d)):
            if record_of(rule):
                continue
            from queuesim.compiled.checking import CannotCompile, check_compiled

            try:
                check_compiled(rule, self.system, self.horizon)
            except CannotCompile as error:
                if self.engine == "compiled":
                    raise
                warnings.warn(f"{error}. Using SimPy for it, which is much slower", stacklevel=1)
                uncompiled.append(rule.function)
        return replace(self, uncompiled=tuple(uncompiled))

    def learned(self, name: str, answer: Answer) -> Policy:
        return self.policy_with(self.problem(root(0), name).policy(name, answer))

    def open(self, system: System, policy: Policy) -> Engine:
        slow = any(rule.function in self.uncompiled for rule in policy.rules)
        if self.engine == "simpy" or slow:
            from queuesim.simulation.engine import SimpyEngine

            return SimpyEngine(system, policy)
        from queuesim.compiled.engine import CompiledEngine

        return CompiledEngine(system, policy)

    def tunable(self, name: str) -> Tunable | None:
        """The scheduler that the learner of this name tunes, if it tunes one."""
        if name not in self.learners or (label := self.learners[name].tune) is None:
            return None
        entries = {entry.label: entry for entry in self.scenario.schedulers}
        entry = entries.get(label) or SchedulerEntry.model_validate(label)
        scheduler = decider_of(entry, self.system, self.scenario)
        assert isinstance(scheduler, Rule)
        if record_of(scheduler):
            listed = [p for p in self.parts if isinstance(p, Rule) and record_of(p)]
            return of_index(scheduler, self.training, listed)
        ranges = None if entry.ranges is None else np.array(entry.ranges, np.float64)
        return of_params(scheduler, ranges, scheduler.function in self.uncompiled)
