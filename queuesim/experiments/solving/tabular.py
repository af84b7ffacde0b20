"""Exact scores from one table of transitions: that of an MDP, or of one server in slots."""

import math
from functools import cached_property

import numpy as np

from queuesim import exact
from queuesim.exact import QueueChain
from queuesim.experiments.candidates import Candidates
from queuesim.experiments.solving.scorer import BLIND, C, Scorer
from queuesim.learners.problems.problem import Answer
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats
from queuesim.storage.records.solve import Diagnostics, ExactPolicy


class TableScorer(Scorer[C]):
    best: exact.Optimum | None = None

    @property
    def tabular(self) -> Tabular:
        raise NotImplementedError

    def table(self, name: str) -> Floats:
        """A policy, as [state, action] probabilities."""
        raise NotImplementedError

    def measure(self, name: str, table: Floats) -> ExactPolicy:
        raise NotImplementedError

    def keep(self, table: Floats) -> bool:
        """Make the optimum a candidate, and say whether that could be done."""
        raise NotImplementedError

    def policy(self, name: str) -> ExactPolicy:
        return self.measure(name, self.table(name))

    def mixture(self, parts: list[str]) -> tuple[Floats, ExactPolicy]:
        tables = np.stack(list(map(self.table, parts)))
        ticking = self._ticking("searching the mixtures")
        weights, _ = exact.best_mixture(self.tabular.over(tables), self.discount, ticking)
        return weights, self.measure("best_mixture", np.tensordot(weights, tables, 1))

    def optimum(self) -> ExactPolicy:
        self.best = exact.optimum(self.tabular, self.discount, self._ticking("finding the optimum"))
        score = self.measure("optimal", self.best.policy)
        self.stored = self.keep(self.best.policy)
        return score | {"residual": max(score["residual"], self.best.residual)}

    def diagnostics(self) -> Diagnostics | None:
        if self.best is None or self.best.span is None:
            return None
        model, travel = self.tabular, exact.diameter(self.tabular)
        return {
            "gain": (self.best.value - model.bounds[0]) / model.reward_range,
            "span": self.best.span / model.reward_range,
            "diameter": None if travel == math.inf else travel,
            "diameter_is_infinite": None if travel is None else travel == math.inf,
        }

    def _rounded(self, value: float) -> float:
        return value if abs(value) > 1e-13 * np.abs(self.tabular.rewards).max() else 0.0


class MdpScorer(TableScorer[Candidates]):
    @property
    def tabular(self) -> Tabular:
        return self.candidates.tabular

    def table(self, name: str) -> Floats:
        return self.candidates.actions(name)

    def measure(self, name: str, table: Floats) -> ExactPolicy:
        value, residual = exact.evaluate(self.tabular, table, self.discount)
        self.states = len(table)
        return {"reward": self._rounded(value), "residual": residual}

    def keep(self, table: Floats) -> bool:
        self.candidates.add("optimal", Answer(table=table))
        return True


class OneServerScorer(TableScorer[Candidates]):
    @cached_property
    def chain(self) -> QueueChain:
        system = self.candidates.system
        return QueueChain(system, exact.solvable(system, self.candidates.policies.values()))

    @property
    def tabular(self) -> Tabular:
        return self.chain.tabular

    def score_all(self) -> None:
        exact.count_states(self.candidates.system, [])
        super().score_all()

    def table(self, name: str) -> Floats:
        exact.count_states(self.candidates.system, [policy := self.candidates.policies[name]])
        return self.chain.actions(policy)

    def measure(self, name: str, table: Floats) -> ExactPolicy:
        found = self.chain.evaluate_actions(table, self.discount)
        return self._described(name, self.chain.system, found) | {"cost": self._rounded(found.cost)}

    def keep(self, table: Floats) -> bool:
        if self.chain.hidden:
            self.notes.append(BLIND)
            return False
        self.candidates.policies["optimal"] = self.chain.policy("optimal", table)
        return True
