"""A scenario made ready to run: its files read and its names resolved. Workers receive this."""

import hashlib
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from queuesim import limits
from queuesim.config.plugins import BUILT_IN_LEARNERS, hashes
from queuesim.config.scenario import Scenario, pools_of
from queuesim.config.tables.schedulers import Entry
from queuesim.errors import InputError, at, suggest
from queuesim.experiments.setup.logs import keeping_congestion, notes_on_parts, read_logs
from queuesim.experiments.setup.policies import policy_of
from queuesim.experiments.setup.sizes import check_size
from queuesim.measurement.sampling.schedule import periods
from queuesim.model import capacity
from queuesim.model.arrivals.processes import Bernoulli, Poisson
from queuesim.model.arrivals.recording import Trace
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.scheduling.built_in import record_of
from queuesim.model.scheduling.hook import Rule, Scheduler
from queuesim.model.scheduling.policy import Mixture, Policy, actions, depth, schedulers_in
from queuesim.model.streams import root
from queuesim.model.system import System
from queuesim.model.targets import targets_of
from queuesim.model.totals import Engine
from queuesim.model.types import Floats, Keys, normalised
from queuesim.problems.goal import Goal
from queuesim.problems.problem import Answer, Problem
from queuesim.problems.queues import QueueProblem
from queuesim.problems.tunable import Indices, Ranged, Tunable
from queuesim.storage.policies import QueuePolicy

if TYPE_CHECKING:
    from queuesim.engines.exact import Best

ENGINES = ("auto", "simpy", "compiled")
HORIZON = 100_000


class Setup:
    """What queues and MDPs have in common."""

    def __init__(self, scenario: Scenario, engine: str = "auto") -> None:
        if engine not in ENGINES:
            raise InputError(f"unknown engine '{engine}'; {suggest(str(engine), ENGINES)}")
        self.scenario, self.engine = scenario, engine
        self.engine_used = "compiled"
        self.uncompiled: list[Rule] = []  # users' schedulers that only SimPy can run
        self.notes: list[str] = []
        self.unit = scenario.unit  # seconds; a log's date-times may yet give one
        self.horizon, self.warmup = scenario.simulate.horizon or HORIZON, scenario.simulate.warmup
        methods = scenario.learn.methods() if scenario.learn else {}
        self.learners = {name: method.learner() for name, method in methods.items()}
        self.plugins: dict[str, str] = {}
        self.inputs: dict[str, str] = {}
        for name, method in methods.items():
            if method.method not in BUILT_IN_LEARNERS:
                self.plugins |= hashes(method.method, type(self.learners[name]))

    def problem(self, key: Keys, name: str = "", judged: bool = False) -> Problem:
        """For the learner of that name. `judged` is the system that policies are judged on."""
        raise NotImplementedError

    def choose_engine(self) -> None:
        """Compile users' schedulers, which settles what `auto` means."""

    def check_learners(self) -> None:
        """Refuse now a learner that needs more than this system offers."""
        needs = {learner.needs for learner in self.learners.values()}
        if "trajectory" in needs and self.scenario.queues:
            self.problem(root(0)).trajectory()
        if "model" in needs:
            self.problem(root(0)).model()

    def mixture(self, name: str, parts: list[str]) -> tuple[Floats, int]:
        """A fixed mixture's weight for every part, and its dwell."""
        given = self.scenario.mixtures[name]
        weights = normalised([given.get(part, 0.0) for part in parts])
        return np.array(weights), int(given.get("dwell", 1))


class MdpSetup(Setup):
    def __init__(self, scenario: Scenario, engine: str = "auto") -> None:
        super().__init__(scenario, engine)
        if engine == "simpy":
            raise InputError("the simpy engine models queues, and cannot run an [mdp] scenario")
        assert scenario.mdp is not None
        self.mdp = scenario.mdp

    def problem(self, key: Keys, name: str = "", judged: bool = False) -> Problem:
        from queuesim.problems.mdp import MdpProblem

        return MdpProblem(self.mdp, self.scenario.discount, key, self.horizon)

    def outline(self) -> str:
        return f"{len(self.mdp.rewards)} states and {len(self.mdp.controllers)} controllers"


class QueueSetup(Setup):
    """`system` judges policies, and `training` is the one that learners see.

    `whole` has all of each log, where those two have a part. Load and headroom refer to it.
    """

    def __init__(self, scenario: Scenario, engine: str = "auto") -> None:
        super().__init__(scenario, engine)
        self.replay, self.targets = False, targets_of(scenario.queues, scenario.targets)
        self.system, self.training, self.whole = self._systems()
        if self.warmup and self.warmup >= self.horizon:
            raise InputError(f"simulate.warmup: must be less than the horizon, {self.horizon:,.0f}")
        self.optimum: tuple[System, Best] | None = None  # of a network that lists it
        self.schedulers: list[Policy] = []
        for i, entry in enumerate(scenario.schedulers):
            with at(f"schedulers[{i}]"):
                solved = entry.kind == "optimal" and entry.function is None
                policy = (
                    self._optimal(entry.label)
                    if solved
                    else policy_of(entry, self.system, scenario.folder)
                )
                if depth(policy) >= limits.POLICY_DEPTH:
                    raise InputError(f"mixtures are nested over {limits.POLICY_DEPTH - 1} deep")
            self.schedulers.append(policy)
            if not solved and (entry.file or isinstance(entry.function, QueuePolicy)):
                stored = QueuePolicy(policy, self.system.names).document()
                self.inputs[entry.label] = hashlib.sha256(repr(stored).encode()).hexdigest()
            for scheduler in schedulers_in(policy):
                if not record_of(scheduler):
                    self.plugins |= hashes(scheduler.name, scheduler.rule)
        self.policies = {policy.name: policy for policy in self.schedulers}
        check_size(self.system, self.schedulers, self.horizon, scenario.simulate.replications)
        over = scenario.learn and scenario.learn.over
        self.parts = [policy for policy in self.schedulers if not over or policy.name in over]
        for name in scenario.mixtures:
            weights, dwell = self.mixture(name, [policy.name for policy in self.schedulers])
            parts = tuple(p for p, weight in zip(self.schedulers, weights, strict=True) if weight)
            self.policies[name] = Mixture(name, parts, weights[weights > 0], dwell=dwell)
        for name in self.learners:
            with at("learn.tune"):
                self._tunable(name)  # which may be too large

    def problem(self, key: Keys, name: str = "", judged: bool = False) -> QueueProblem:
        system, scenario = self.system if judged else self.training, self.scenario
        size = self.horizon / system.tick, scenario.simulate.replications
        goal = Goal(scenario.discount, self.targets, *size, not system.continuous)
        return QueueProblem(system, self.parts, goal, key, self.open, self._tunable(name))

    def outline(self) -> str:
        system, queues = self.whole, len(self.whole.queues)
        outline = f"{queues} queue{'s' * (queues > 1)}"
        outline += f" and {system.servers:,} servers" * (system.servers > 1)
        if system.routed and not system.rates.any():
            return f"{outline} in a closed network of {system.initial.sum():,} jobs"
        outline += f" at {capacity.load(system):.1%} of capacity"
        if len(system.pools) == 1 and not system.conflicts:
            return outline
        loads = zip(system.pools, capacity.pool_loads(system), strict=True)
        each = ", ".join(f"{pool.name} {load:.1%}" for pool, load in loads)
        return (
            f"{outline}. The bottleneck is {capacity.bottleneck(system)}. Each pool's load: {each}"
        )

    def at_rates(self, rates: Sequence[float]) -> Self:
        other = copy(self)
        other.system, other.training = self.system.at_rates(rates), self.training.at_rates(rates)
        other.whole = self.whole.at_rates(rates)
        return other

    def choose_engine(self) -> None:
        if self.engine == "simpy":
            self.engine_used = "simpy"
            return
        for scheduler in (s for policy in self.schedulers for s in schedulers_in(policy)):
            if record_of(scheduler):
                continue
            from queuesim.engines.compiled import CannotCompile, CompiledEngine

            try:
                CompiledEngine(self.system, scheduler)
            except CannotCompile as error:
                if self.engine == "compiled":
                    raise
                warnings.warn(f"{error}. Using SimPy for it, which is much slower", stacklevel=1)
                self.uncompiled.append(scheduler.rule)
                self.engine_used = "simpy"

    def learned(self, name: str, answer: Answer) -> Policy:
        return self.problem(root(0), name).policy(name, answer)

    def open(self, system: System, policy: Policy) -> Engine:
        slow = any(scheduler.rule in self.uncompiled for scheduler in schedulers_in(policy))
        if self.engine == "simpy" or slow:
            from queuesim.engines.simpy import SimpyEngine

            return SimpyEngine(system, policy)
        from queuesim.engines.compiled import CompiledEngine

        return CompiledEngine(system, policy)

    def _tunable(self, name: str) -> Tunable | None:
        if name not in self.learners or (label := self.learners[name]._tuned()) is None:
            return None
        entries = {entry.label: entry for entry in self.scenario.schedulers}
        entry = entries.get(label) or Entry.model_validate(label)
        scheduler = self.policies.get(label) or policy_of(entry, self.system, self.scenario.folder)
        assert isinstance(scheduler, Scheduler)
        if record_of(scheduler):
            return Indices.of(scheduler, self.training)
        ranges = None if entry.ranges is None else np.array(entry.ranges, np.float64)
        return Ranged.of(scheduler, ranges, scheduler.rule in self.uncompiled)

    def _systems(self) -> tuple[System, System, System]:
        scenario, continuous = self.scenario, self.scenario.time == "continuous"
        logs = read_logs(scenario)
        judged, trained = logs.judged, logs.trained
        self.notes, self.unit = self.notes + logs.notes, logs.unit
        self.inputs |= logs.digests
        if logs.length:
            self.horizon = scenario.simulate.horizon or logs.length
            self.replay = scenario.simulate.replications == 1
            self.warmup = (self.warmup or 0) if self.replay else self.warmup
        for queue in scenario.queues:
            source = 0 if queue.arrivals is None else queue.arrivals
            if isinstance(source, int | float):
                source = Poisson(rate=source) if continuous else Bernoulli(rate=source)
            if not isinstance(source, Trace):
                with at(f"traffic: queue {queue.name}"):
                    source = source if scenario.traffic == 1 else source.scaled(scenario.traffic)
                judged[queue.name] = trained[queue.name] = source
            if isinstance(source, Timetable) and source.period is None:
                self.warmup = self.warmup or 0  # the early rates are meant, and no transient
        names = [queue.name for queue in scenario.queues]
        conflicts = tuple(tuple(map(names.index, group)) for group in scenario.conflicts or ())
        sources = tuple(judged[name] for name in names)
        system = System(scenario.queues, sources, pools_of(scenario), conflicts, continuous)
        if scenario.simulate.horizon is None and not self.inputs:
            self.horizon = max([HORIZON * system.tick, *(2 * period for period in periods(system))])
        for name, timed in trained.items():
            if isinstance(timed, Timetable) and scenario.discount is None:
                trained[name] = timed.from_anytime(self.horizon)
        training, whole = (
            replace(system, sources=tuple(sources[name] for name in system.names))
            for sources in (trained, judged | logs.whole)
        )
        system, whole = (keeping_congestion(each, scenario) for each in (system, whole))
        self.notes += notes_on_parts(system, whole)
        return system, training, whole

    def _optimal(self, name: str) -> Policy:
        from queuesim.engines.exact import Network, QueueChain, is_one_server, optimum

        system, discount = self.system, self.scenario.discount
        if is_one_server(system):
            chain = QueueChain(system, [])
            table = chain.table(optimum(chain.tabular, discount).policy)
            return Mixture(name, actions(system.names), table, "table")
        self.optimum = self.optimum or (system, Network(system, discount).optimum())
        if (best := self.optimum[1]).scheduler is None:
            hidden = "the arrivals have hidden phases, which it sees and no scheduler can"
            cause = hidden if best.phases else "it has too many states to store"
            raise InputError(f"the optimum cannot be simulated: {cause}")
        return replace(best.scheduler, name=name)


def prepare(scenario: Scenario, engine: str = "auto") -> MdpSetup | QueueSetup:
    return MdpSetup(scenario, engine) if scenario.mdp else QueueSetup(scenario, engine)
