"""The policies of a scenario, as `run` and `solve` meet them: on queues, or on an MDP."""

from copy import copy
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from queuesim.analysis.measurement import network, policy_tables, sampling
from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.errors import InputError
from queuesim.experiments.judging import judge
from queuesim.findings import Progress, silent
from queuesim.learners.problems.problem import Answer
from queuesim.model import capacity
from queuesim.model.streams import Phase, children, root
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats
from queuesim.policies.policy import Decider
from queuesim.setup import Setup
from queuesim.setup.policies import weights_of
from queuesim.storage.policies import ControllerMixture, QueuePolicy
from queuesim.storage.records.run import Run

_SLOW = "they would take more than a few seconds; `queuesim solve` finds them"


class Candidates:
    """The verbs ask this, and so need not know which kind of system they have."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.system, self.mdp = setup, setup.system, setup.scenario.mdp
        self.score: Literal["cost", "reward"] = "reward" if self.mdp else "cost"
        self.sign = 1 if self.mdp else -1  # the score is the reward times this
        self.policies: dict[str, Any] = dict(setup.policies)  # on an MDP, `ControllerMixture`s
        self.parts = [policy.name for policy in setup.parts]  # those that can be mixed
        if mdp := self.mdp:
            self.tabular, self.parts = mdp.tabular(), list(mdp.controllers)
            self._controllers = {name: mdp.padded(t) for name, t in mdp.controllers.items()}
            for name, table in self._controllers.items():
                self.add(name, Answer(table=table))
            for name, given in setup.scenario.mixtures.items():
                weights, dwell = weights_of(given, self.parts)
                self.add(name, Answer(weights, dwell=dwell))

    @property
    def schedulers(self) -> list[Decider]:
        """Each policy's, which is all that the solver models."""
        return [policy.scheduler for policy in self.policies.values()]

    def add(self, name: str, answer: Answer) -> None:
        if not self.mdp:
            self.policies[name] = self.setup.learned(name, answer)
        elif answer.weights is None:
            self.policies[name] = ControllerMixture({name: answer.table}, np.ones(1))
        else:
            self.policies[name] = ControllerMixture(self._controllers, answer.weights, answer.dwell)

    def copy(self) -> Self:
        other = copy(self)
        other.policies = dict(self.policies)
        return other

    def judge(self, name: str, progress: Progress, brief: bool = False) -> Judged:
        if self.mdp:
            return self._judge_controllers(name, progress)
        number, count = list(self.policies).index(name), len(self.policies)

        def report(done: float) -> None:
            progress("comparing", (number + done) / count)

        return judge(self.setup, self.policies[name], report, brief)

    def judge_each(self, name: str, answers: list[Answer]) -> list[Judged]:
        """Each of a learner's answers, as if it were the policy of that name."""
        own, judged = self.policies[name], {}
        for key, answer in {id(answer): answer for answer in answers}.items():
            self.add(name, answer)
            judged[key] = replace(self.judge(name, silent), timeline=None)
        self.policies[name] = own
        return [judged[id(answer)] for answer in answers]

    def describe(self, document: Run) -> None:
        """Add to a run's document what holds of the system under any policy."""
        if self.mdp:
            return
        setup = self.setup
        document["load"], document["unit"] = network.finite(capacity.load(setup.whole)), setup.unit
        if setup.intervals and setup.intervals.binding:
            document["every"] = {"length": setup.intervals.every, "period": setup.intervals.period}
        if origin := setup.origin:
            document["origin"] = origin.replace(tzinfo=None).isoformat()
            if origin.tzinfo:
                document["timezone"] = getattr(origin.tzinfo, "key", origin.isoformat()[-6:])
        if not setup.whole.single_server:
            document["network"] = network.describe(setup.whole)

    def model(self) -> Tabular:
        """The one that an online learner acts in."""
        if self.mdp:
            return self.tabular
        return self.setup.problem(root(0)).model()

    def stored(self, name: str) -> dict[str, Any]:
        policy = self.policies[name]
        stored: QueuePolicy | ControllerMixture
        stored = (
            policy if self.mdp else QueuePolicy.on(self.system, policy, self.setup.scenario.unit)
        )
        return stored.document()

    def tables(self, name: str) -> dict[str, pd.DataFrame]:
        """What a policy does, for the figures."""
        if self.mdp:
            mixed = len(self.policies[name].controllers) > 1
            return {} if mixed else policy_tables.of_table(self.actions(name), self.tabular.allowed)
        if self.policies[name].learns:  # so what it does in a state keeps changing
            return {}
        whole, setup = self.policies[name], self.setup
        policy = next((each for each in whole.deciders if each.name == name), whole.scheduler)
        tables = policy_tables.of_mixture(policy, self.system)
        tables |= policy_tables.of_indices(whole, self.system)
        if name == "optimal":  # its states come from the solver, as they do in a cheap run
            return tables
        cheap = self.cheap()
        names = [name, "optimal"] if "optimal" in self.policies and not cheap else [name]
        if policy_tables.is_fixed(policy) and not (cheap or names[1:]):
            return tables  # a fixed mixture's states matter only beside the optimum's
        key, slow = root(setup.scenario.seed, Phase.EVALUATE), setup.engine_used == "simpy"
        for each in names:
            engine = setup.open(self.system, self.policies[each])
            own = policy if each == name else self.policies[each].scheduler
            seen = policy_tables.watch(each, own, self.system, engine, key, setup.horizon, slow)
            tables |= {n: pd.concat([tables.get(n), t], ignore_index=True) for n, t in seen.items()}
        return tables

    def check_cheap(self) -> None:
        """Raise the reason why a run gets no exact values, if there is one."""
        if self.mdp:
            if len(self.tabular.start) > 300:
                raise InputError(_SLOW)
            return
        system = self.system
        if (
            system.single_server and system.unbuffered.any()
        ):  # without the time to import the solver
            first = system.names[system.unbuffered.argmax()]
            raise InputError(
                f"queue {first} has no buffer, and only `queuesim solve` tries a truncation"
            )
        from queuesim.exact import is_cheap

        if not is_cheap(system, self.schedulers):
            raise InputError(_SLOW)

    def cheap(self) -> bool:
        try:
            self.check_cheap()
        except InputError:
            return False
        return True

    def actions(self, name: str) -> Floats:
        """A policy of an MDP, as [state, action] probabilities."""
        policy = self.policies[name]
        if policy.dwell > 1:
            raise InputError(f"the exact solver does not support the dwell of '{name}'; use run")
        return np.tensordot(policy.weights, np.stack(list(policy.controllers.values())), 1)

    def _judge_controllers(self, name: str, progress: Progress) -> Judged:
        from queuesim.compiled.tabular import TabularEngine

        scenario, policy = self.setup.scenario, self.policies[name]
        length, count = self.setup.horizon, scenario.simulate.replications
        warmup = length // 10 if self.setup.warmup is None else self.setup.warmup
        if scenario.discount:
            length, count = sampling.discounted_rollouts(scenario.discount, length, count)
            warmup = 0
        controllers = np.stack(list(policy.controllers.values()))
        engine = TabularEngine(self.system, self.tabular, controllers, policy.weights, policy.dwell)
        keys = children(root(scenario.seed, Phase.EVALUATE), np.arange(count))
        walks = engine.start(keys, scenario.discount or 1)
        walks.advance(warmup)
        before = walks.totals.cost(self.system)
        walks.advance(length)
        steps = 1 if scenario.discount else length - warmup
        rewards = (before - walks.totals.cost(self.system)) / steps
        progress("comparing", (list(self.policies).index(name) + 1) / len(self.policies))
        return Judged({"warmup": warmup, "reward": estimate(rewards).record()}, rewards)
