"""The policies of a scenario, as `run` and `solve` meet them: on queues, or on an MDP."""

from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from queuesim.analysis.measurement import caveats, network, policy_tables, sampling
from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.errors import InputError
from queuesim.experiments.judging import judge
from queuesim.findings import Clock, Progress, silent
from queuesim.learners.problems.problem import Answer
from queuesim.model import capacity
from queuesim.model.streams import Phase, children, root
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats
from queuesim.policies.policy import Policy
from queuesim.setup import MdpSetup, QueueSetup, Setup
from queuesim.setup.policies import weights_of
from queuesim.storage.policies import ControllerMixture, QueuePolicy
from queuesim.storage.records.run import Run

_SLOW = "they would take more than a few seconds; `queuesim solve` finds them"


class Candidates:
    """The verbs ask this, and so need not know which kind of system they have."""

    score: ClassVar[Literal["cost", "reward"]]
    sign: ClassVar[int]  # the score is the reward times this
    setup: Setup
    policies: dict[str, Any]  # each subclass has its own kind
    parts: list[str]  # the names of those that can be mixed

    def add(self, name: str, answer: Answer) -> None:
        raise NotImplementedError

    def judge(self, name: str, progress: Progress) -> Judged:
        raise NotImplementedError

    def stored(self, name: str) -> dict[str, Any]:
        raise NotImplementedError

    def tables(self, name: str) -> dict[str, pd.DataFrame]:
        """What a policy does, for the figures."""
        raise NotImplementedError

    def describe(self, document: Run, clock: Clock) -> None:
        """Add to a run's document what holds of the system under any policy."""

    def model(self) -> Tabular:
        """The one that an online learner acts in."""
        raise NotImplementedError

    def copy(self) -> Self:
        other = copy(self)
        other.policies = dict(self.policies)
        return other

    def check_cheap(self) -> None:
        """Raise the reason why a run gets no exact values, if there is one."""
        raise NotImplementedError

    def cheap(self) -> bool:
        try:
            self.check_cheap()
        except InputError:
            return False
        return True

    def judge_each(self, name: str, answers: list[Answer]) -> list[Judged]:
        """Each of a learner's answers, as if it were the policy of that name."""
        own, judged = self.policies[name], {}
        for key, answer in {id(answer): answer for answer in answers}.items():
            self.add(name, answer)
            judged[key] = replace(self.judge(name, silent), timeline=None)
        self.policies[name] = own
        return [judged[id(answer)] for answer in answers]


class QueueCandidates(Candidates):
    score, sign = "cost", -1
    setup: QueueSetup
    policies: dict[str, Policy]

    def __init__(self, setup: QueueSetup) -> None:
        self.setup, self.system, self.policies = setup, setup.system, dict(setup.policies)
        self.parts = [policy.name for policy in setup.parts]

    def add(self, name: str, answer: Answer) -> None:
        self.policies[name] = self.setup.learned(name, answer)

    def judge(self, name: str, progress: Progress) -> Judged:
        number, count = list(self.policies).index(name), len(self.policies)

        def report(done: float) -> None:
            progress("comparing", (number + done) / count)

        return judge(self.setup, name, self.policies[name], report)

    def describe(self, document: Run, clock: Clock) -> None:
        setup = self.setup
        document["load"], document["unit"] = network.finite(capacity.load(setup.whole)), setup.unit
        if not setup.whole.plain:
            document["network"] = network.describe(setup.whole)
        document["notes"] += caveats.of_periods(setup.system, setup.horizon, setup.warmup, clock)

    def model(self) -> Tabular:
        return self.setup.problem(root(0)).model()

    def stored(self, name: str) -> dict[str, Any]:
        return QueuePolicy.on(self.system, self.policies[name]).document()

    def tables(self, name: str) -> dict[str, pd.DataFrame]:
        policy, setup = self.policies[name], self.setup
        tables = policy_tables.of_mixture(policy, self.system)
        tables |= policy_tables.of_index_rule(policy, self.system)
        if name == "optimal":  # its states come from the solver, as they do in a cheap run
            return tables
        cheap = self.cheap()
        names = [name, "optimal"] if "optimal" in self.policies and not cheap else [name]
        if policy_tables.is_fixed(policy) and not (cheap or names[1:]):
            return tables  # a fixed mixture's states matter only beside the optimum's
        key, slow = root(setup.scenario.seed, Phase.EVALUATE), setup.engine_used == "simpy"
        for each in names:
            engine = setup.open(self.system, self.policies[each])
            seen = policy_tables.watch(
                each, self.policies[each], self.system, engine, key, setup.horizon, slow
            )
            tables |= {n: pd.concat([tables.get(n), t], ignore_index=True) for n, t in seen.items()}
        return tables

    def check_cheap(self) -> None:
        system = self.system
        if system.plain and system.unbuffered.any():  # without the time to import the solver
            first = system.names[system.unbuffered.argmax()]
            raise InputError(
                f"queue {first} has no buffer, and only `queuesim solve` tries a truncation"
            )
        from queuesim.exact import is_cheap

        if not is_cheap(system, list(self.policies.values())):
            raise InputError(_SLOW)


class MdpCandidates(Candidates):
    score, sign = "reward", 1
    setup: MdpSetup
    policies: dict[str, ControllerMixture]

    def __init__(self, setup: MdpSetup) -> None:
        self.setup, self.tabular = setup, setup.mdp.tabular()
        self.controllers = {
            name: setup.mdp.padded(table) for name, table in setup.mdp.controllers.items()
        }
        self.parts = list(self.controllers)
        self.policies = {
            name: ControllerMixture({name: t}, np.ones(1)) for name, t in self.controllers.items()
        }
        for name, given in setup.scenario.mixtures.items():
            self.policies[name] = ControllerMixture(
                self.controllers, *weights_of(given, self.parts)
            )

    def add(self, name: str, answer: Answer) -> None:
        if answer.weights is None:
            self.policies[name] = ControllerMixture({name: answer.table}, np.ones(1))
        else:
            self.policies[name] = ControllerMixture(self.controllers, answer.weights, answer.dwell)

    def judge(self, name: str, progress: Progress) -> Judged:
        from queuesim.compiled.tabular import Walker

        scenario, policy = self.setup.scenario, self.policies[name]
        length, count = self.setup.horizon, scenario.simulate.replications
        warmup = length // 10 if self.setup.warmup is None else self.setup.warmup
        if scenario.discount:
            length, count = sampling.discounted_rollouts(scenario.discount, length, count)
            warmup = 0
        rewards = Walker(self.tabular, np.stack(list(policy.controllers.values()))).rollouts(
            np.tile(policy.weights, (count, 1)),
            children(root(scenario.seed, Phase.EVALUATE), np.arange(count)),
            int(length),
            scenario.discount,
            policy.dwell,
            int(warmup),
        )
        progress("comparing", (list(self.policies).index(name) + 1) / len(self.policies))
        return Judged({"warmup": warmup, "reward": estimate(rewards).record()}, rewards, [])

    def stored(self, name: str) -> dict[str, Any]:
        return self.policies[name].document()

    def tables(self, name: str) -> dict[str, pd.DataFrame]:
        if len(self.policies[name].controllers) > 1:
            return {}
        return policy_tables.of_table(self.actions(name), self.tabular.allowed)

    def check_cheap(self) -> None:
        if len(self.tabular.start) > 300:
            raise InputError(_SLOW)

    def model(self) -> Tabular:
        return self.tabular

    def actions(self, name: str) -> Floats:
        policy = self.policies[name]
        if policy.dwell > 1:
            raise InputError(f"the exact solver does not support the dwell of '{name}'; use run")
        return np.tensordot(policy.weights, np.stack(list(policy.controllers.values())), 1)


def candidates_of(setup: QueueSetup | MdpSetup) -> Candidates:
    return QueueCandidates(setup) if isinstance(setup, QueueSetup) else MdpCandidates(setup)
