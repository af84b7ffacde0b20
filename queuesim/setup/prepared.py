"""A scenario that is ready to run, as a frozen value. Workers receive this."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from queuesim.config.scenario import Scenario, all_entries, named_entries
from queuesim.config.tables.tuning import tuned_entries
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.learners.problems.timing import Timing
from queuesim.learners.problems.tunable import Tunable, joined
from queuesim.learners.protocol import Learner
from queuesim.model import capacity, objective
from queuesim.model.arrivals.recording import Recording
from queuesim.model.intervals import Intervals
from queuesim.model.streams import root
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import SCALER, SCHEDULER, Function, Hook
from queuesim.policies.policy import Decider, Policy, hook_of, rules_in
from queuesim.setup.tuning import tunable_of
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
    intervals: Intervals | None = None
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
        first = next(iter(self.policies.values()), None) or Policy(decider.name, *firsts)
        return first.with_decider(decider, decider.name)

    @property
    def parts(self) -> list[Decider]:
        """What learners and the best mixture mix: `over`, or the first list that has a choice."""
        over = (self.scenario.learn and self.scenario.learn.over) or ()
        lists = (own for hook, own in self.listed.items() if named_entries(self.scenario, hook))
        named = [part for listed in lists for part in listed if part.name in over]
        choices = (list(listed) for listed in self.listed.values() if len(listed) > 1)
        return named or next(choices, list(self.schedulers))

    def problem(self, key: Keys, name: str = "", judged: bool = False) -> Problem:
        """For the learner of that name. `judged` is the system that policies are judged on."""
        system, scenario = self.system if judged else self.training, self.scenario
        tunable = self.tunables.get(name)
        parts = self.parts if tunable is None else self.starting_schedulers
        learned = [rule for rule, _ in tunable.rules] if tunable else parts
        scalers = [each for each in learned if hook_of(each) == SCALER]
        interval = min((self.policy_with(d).interval for d in scalers or learned), default=np.inf)
        counts = interval < np.inf and objective.counts_servers(system)
        size = self.horizon / system.tick, scenario.simulate.replications
        discount = None if counts else scenario.discount  # as `server_count` is a plain mean
        # A live system meets a timetable from its start, and only the learners' part of a log.
        sources = zip(system.sources, self.system.sources, strict=True)
        live = tuple(own if isinstance(own, Recording) else timed for own, timed in sources)
        return Problem(
            key,
            Goal(discount, self.targets, *size, not system.continuous, counts_servers=counts),
            system,
            parts,
            self.open,
            self.policy_with,
            tunable,
            replace(system, sources=live),
            scenario.mdp,
            Timing.of(system, interval, self.horizon),
        )

    @property
    def starting_schedulers(self) -> list[Decider]:
        """Those that the index rule starts from, and must not be worse than."""
        return [part for part in self.parts if hook_of(part) == SCHEDULER] or list(self.schedulers)

    @cached_property
    def tunables(self) -> dict[str, Tunable]:
        """The numbers of each learner that tunes."""
        scenario, found = self.scenario, {}
        entries = tuned_entries(all_entries(scenario), scenario.learn)
        for name, learner in self.learners.items():
            own = (entries[label] for label in learner._tuned())
            parts = [tunable_of(e, self.training, scenario, self.starting_schedulers) for e in own]
            if parts:
                found[name] = tunable = joined(parts)
                rules = (rule for rule, _ in tunable.rules)
                policy = reduce(Policy.with_decider, rules, self.policy_with(tunable.rules[0][0]))
                if any(rule.function in self.uncompiled for rule in policy.rules):
                    found[name] = replace(tunable, slow=True)
        return found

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
        varies = system.scales or any(pool.roster for pool in system.pools)
        outline = f"{queues} queue{'s' * (queues > 1)}"
        outline += f" and {'up to ' * varies}{system.servers:,} servers" * (system.servers > 1)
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
        listed = [rule for each in self.listed.values() for d in each for rule in rules_in(d)]
        brought = (rule for policy in self.policies.values() for rule in policy.rules)
        for rule in dict.fromkeys([*listed, *brought]):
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
        return self.problem(root(0), name).policy(name, answer)

    def open(self, system: System, policy: Policy) -> Engine:
        slow = any(rule.function in self.uncompiled for rule in policy.rules)
        if self.engine == "simpy" or slow:
            from queuesim.simulation.engine import SimpyEngine

            return SimpyEngine(system, policy)
        from queuesim.compiled.engine import CompiledEngine

        return CompiledEngine(system, policy)
