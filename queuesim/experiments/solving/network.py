"""Exact scores on any system of queues."""

import math
from dataclasses import dataclass

import numpy as np

from queuesim import exact
from queuesim.exact import Evaluation, Network, Unsettled, Unsolvable
from queuesim.experiments.candidates import Candidates
from queuesim.experiments.solving.scorer import BLIND, Scorer
from queuesim.findings import listed, number
from queuesim.model.types import Floats
from queuesim.policies.hook import Scheduler
from queuesim.policies.policy import Mixture, Policy
from queuesim.storage.records.solve import ExactPolicy


@dataclass
class NetworkScorer(Scorer[Candidates]):
    """Each policy has a chain and a truncation of its own."""

    most: int | None = None

    def score_all(self) -> None:
        self._network("")  # which refuses what has no finite state
        super().score_all()
        if ahead := [name for name, score in self.scores.items() if (score["gap"] or 0) < 0]:
            self.notes.append(
                f"{listed(ahead)} can cost less than the optimum by taking a job at the very "
                "instant when its patience runs out, which the optimum does not wait for."
            )

    def policy(self, name: str) -> ExactPolicy:
        policy, best = self.candidates.policies[name], self._listed
        # The optimum under another name has been solved already.
        if best and not best.started and _same_table(policy, best.scheduler):
            return self._recorded(name, best.found)
        return self._recorded(name, self._network("solving each policy").evaluate(policy))

    def mixture(self, parts: list[str]) -> tuple[Floats, ExactPolicy]:
        network, policies = self._network("searching the mixtures"), self.candidates.policies
        if "optimal" in parts:
            self.policy("optimal")
        mixed, alone = tuple(policies[name] for name in parts), np.eye(len(parts))
        known = [
            (row, self.found[n]) for n, row in zip(parts, alone, strict=True) if n in self.found
        ]
        optimal = self._listed and any(found is self._listed.found for _, found in known)
        weights = alone[0] if optimal or len(parts) == 1 else network.search(mixed)[0]
        try:
            if weights.max() < 1:
                known.append((weights, network.evaluate(Mixture("best_mixture", mixed, weights))))
            elif not known and (name := parts[int(weights.argmax())]) in self.refused:
                raise self.refused[name]
        except Unsettled:
            if not known:
                raise
        if not known:
            known = [(weights, network.evaluate(mixed[int(weights.argmax())]))]
        weights, found = min(known, key=lambda each: each[1].cost)
        return weights, self._recorded("best_mixture", found)

    def optimum(self) -> ExactPolicy:
        network = self._network("finding the optimum")
        best = self._listed or network.optimum()
        if best.scheduler is None:
            self.notes.append(BLIND if best.phases else "The optimum has too many states to store.")
        else:
            self.candidates.policies["optimal"], self.stored = best.scheduler, True
        if best.scheduler and best.started:
            try:
                cost = network.evaluate(best.scheduler).cost
            except Unsolvable:
                cost = math.nan
            if not math.isclose(cost, best.found.cost, rel_tol=1e-6):
                self.notes.append(
                    "The optimum sees which waiting jobs have been started and so never abandon, "
                    f"which no scheduler can. It is a bound; its policy costs {number(cost)}."
                )
        return self._recorded("optimal", best.found)

    @property
    def _listed(self) -> exact.Best | None:
        """The optimum, if the scenario lists it and so has found it on loading."""
        return self.candidates.setup.optimum

    def _network(self, label: str) -> Network:
        return Network(self.candidates.system, self.discount, self._ticking(label), self.most)

    def _recorded(self, name: str, found: Evaluation) -> ExactPolicy:
        score = self._described(name, self.candidates.system, found) | {"states": found.states}
        if cut := found.truncation:
            score["truncation"] = {"limits": cut.limits, "change": cut.change, "error": cut.error}
        return score


def _same_table(policy: Policy, other: Scheduler | None) -> bool:
    return isinstance(policy, Scheduler) and other is not None and policy.params is other.params
