"""The policies of a scenario, as `run` and `solve` meet them: on queues, or on an MDP."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from queuesim.errors import InputError
from queuesim.experiments.setup import MdpSetup, QueueSetup
from queuesim.measurement import policy_tables, sampling
from queuesim.measurement.findings import Progress, silent
from queuesim.measurement.statistics import estimate
from queuesim.measurement.summary import Judged, summarise
from queuesim.model.streams import Phase, children, root
from queuesim.model.types import Floats
from queuesim.problems.problem import Answer
from queuesim.storage.policies import ControllerMixture, QueuePolicy

_SLOW = "they would take more than a few seconds; `queuesim solve` finds them"


class Candidates:
    policies: dict[str, Any]

    def add(self, name: str, answer: Answer) -> None:
        raise NotImplementedError

    def judge(self, name: str, progress: Progress) -> Judged:
        raise NotImplementedError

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


class OnQueues(Candidates):
    score, sign = "cost", -1  # the score is the reward times the sign

    def __init__(self, setup: QueueSetup) -> None:
        self.setup, self.system, self.policies = setup, setup.system, dict(setup.policies)
        self.parts = [policy.name for policy in setup.parts]

    def add(self, name: str, answer: Answer) -> None:
        self.policies[name] = self.setup.learned(name, answer)

    def judge(self, name: str, progress: Progress) -> Judged:
        setup, scenario = self.setup, self.setup.scenario
        engine, key = (
            setup.open(self.system, self.policies[name]),
            root(scenario.seed, Phase.EVALUATE),
        )
        size = setup.horizon, scenario.simulate.replications
        number, count = list(self.policies).index(name), len(self.policies)

        def report(done: float) -> None:
            progress("comparing", (number + done) / count)

        sample = sampling.measure(
            engine, self.system, key, *size, setup.warmup, progress=report, targets=setup.targets
        )
        discounted = None
        if scenario.discount:
            discounted = sampling.discounted_costs(
                engine, self.system, key, scenario.discount, *size
            )
        return summarise(name, self.system, sample, setup.replay, discounted, setup.targets)

    def stored(self, name: str) -> dict[str, Any]:
        return QueuePolicy.on(self.system, self.policies[name]).document()

    def pictures(self, name: str) -> dict[str, pd.DataFrame]:
        policy, setup = self.policies[name], self.setup
        tables = policy_tables.of_mixture(policy, self.system)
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
        unlimited = [queue.name for queue in system.queues if queue.buffer is None]
        if system.plain and unlimited:  # without the time that importing the solver takes
            raise InputError(
                f"queue {unlimited[0]} has no buffer, and only `queuesim solve` tries a truncation"
            )
        from queuesim.engines.exact import is_cheap

        if not is_cheap(system, list(self.policies.values())):
            raise InputError(_SLOW)


class OnMdp(Candidates):
    score, sign = "reward", 1

    def __init__(self, setup: MdpSetup) -> None:
        self.setup, self.tabular = setup, setup.mdp.tabular()
        self.tables = {
            name: setup.mdp.padded(table) for name, table in setup.mdp.controllers.items()
        }
        self.parts = list(self.tables)
        self.policies: dict[str, ControllerMixture] = {
            name: ControllerMixture({name: t}, np.ones(1)) for name, t in self.tables.items()
        }
        for name in setup.scenario.mixtures:
            self.policies[name] = ControllerMixture(self.tables, *setup.mixture(name, self.parts))

    def add(self, name: str, answer: Answer) -> None:
        if answer.weights is None:
            self.policies[name] = ControllerMixture({name: answer.table}, np.ones(1))
        else:
            self.policies[name] = ControllerMixture(self.tables, answer.weights, answer.dwell)

    def judge(self, name: str, progress: Progress) -> Judged:
        from queuesim.engines.tabular import Walker

        scenario, policy = self.setup.scenario, self.policies[name]
        length, count = self.setup.horizon, scenario.simulate.replications
        warmup = length // 10 if self.setup.warmup is None else self.setup.warmup
        if scenario.discount:
            warmup, (length, count) = (
                0,
                sampling.discounted_rollouts(scenario.discount, length, count),
            )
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

    def pictures(self, name: str) -> dict[str, pd.DataFrame]:
        if len(self.policies[name].controllers) > 1:
            return {}
        return policy_tables.of_table(self.actions(name), self.tabular.allowed)

    def check_cheap(self) -> None:
        if len(self.tabular.start) > 300:
            raise InputError(_SLOW)

    def actions(self, name: str) -> Floats:
        policy = self.policies[name]
        if policy.dwell > 1:
            raise InputError(f"the exact solver does not support the dwell of '{name}'; use run")
        return np.tensordot(policy.weights, np.stack(list(policy.controllers.values())), 1)


def candidates_of(setup: QueueSetup | MdpSetup) -> OnQueues | OnMdp:
    return OnQueues(setup) if isinstance(setup, QueueSetup) else OnMdp(setup)
