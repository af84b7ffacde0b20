"""Every policy's exact score, the best mixture's and the optimum's, or why one has none."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from queuesim import exact
from queuesim.errors import InputError, SchedulerError
from queuesim.exact import Best, Evaluation, Network, QueueChain, Unsettled, Unsolvable
from queuesim.experiments.candidates import Candidates
from queuesim.findings import Progress, listed, number
from queuesim.learners.problems.problem import Answer
from queuesim.model import objective
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Decider, Mixture, Policy
from queuesim.storage.records.solve import Diagnostics, ExactPolicy, ExactQueue

_BLIND = (
    "The optimum sees the phase of the Markov-modulated arrivals, which no scheduler can, "
    "so it cannot be simulated."
)


@dataclass
class Scorer:
    """`scores` are found by `score_all`. The optimum is then among the candidates, if it can be."""

    candidates: Candidates
    progress: Progress
    scores: dict[str, ExactPolicy] = field(default_factory=dict)
    found: dict[str, Evaluation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refused: dict[str, InputError] = field(default_factory=dict)
    states: int = 0
    stored: bool = False  # whether the optimum is a policy
    bound: bool = False  # whether it sees more than a scheduler can, and so may be out of reach

    @property
    def discount(self) -> float | None:
        return self.candidates.setup.scenario.discount

    def score_all(self) -> None:
        # Listed as a scheduler, the optimum is the same policy as is found below.
        names = [name for name in self.candidates.policies if name != "optimal"]
        for n, name in enumerate(names):
            self.progress("solving each policy", n / len(names))
            self._try(name, partial(self.policy, name))
        self.progress("solving each policy", 1)
        if self.candidates.parts:
            self._try("best_mixture", self._best_mixture)
            self.progress("searching the mixtures", 1)
        self._try("optimal", self.optimum)
        self.progress("finding the optimum", 1)
        told = (isinstance(error, Unsettled) for error in self.refused.values())
        if len(self.refused) == len(self.scores) and not any(told):
            raise self.refused["optimal"]
        for name, score in self.scores.items():
            score["gap"] = self.gap(name, "optimal")
        if self.bound:
            self.scores["optimal"]["bound"] = True

    def sheds(self, name: str, other: str) -> bool:
        """Whether one policy loses clearly more jobs than another, where losing them is free."""
        loss, others = (self.scores.get(each, ExactPolicy()).get("loss") for each in (name, other))
        if loss is None or others is None or loss <= objective.loss_limit([others]):
            return False
        return objective.loss_is_free(self.candidates.system, self.candidates.setup.targets)

    def gap(self, name: str, better: str) -> float | None:
        """How far one score is behind another, as a share of that. Negative if it is ahead.

        There is no such distance from a policy that owes its score to shedding jobs.
        """
        pair = [self.scores.get(each, ExactPolicy()) for each in (name, better)]
        score, best = (each.get(self.candidates.score) for each in pair)
        if score is None or best is None or self.sheds(better, name):
            return None
        unsure = 3 * sum(each["truncation"]["error"] for each in pair if "truncation" in each)
        if math.isclose(score, best, rel_tol=1e-9 + unsure):
            return 0.0
        return self.candidates.sign * (best - score) / abs(best) if best else None

    def policy(self, name: str) -> ExactPolicy:
        raise NotImplementedError

    def mixture(self, parts: list[str]) -> tuple[Floats, ExactPolicy]:
        raise NotImplementedError

    def optimum(self) -> ExactPolicy:
        raise NotImplementedError

    def diagnostics(self) -> Diagnostics | None:
        """Of the model that online learners act in, where the optimum was found in that one."""
        return None

    def _best_mixture(self) -> ExactPolicy:
        """Unstable schedulers may make a stable mixture, so only the unsolvable are left out."""
        every, refused = self.candidates.parts, self.refused
        parts = [n for n in every if n not in refused or isinstance(refused[n], Unsettled)]
        if not parts:
            raise Unsolvable("none of the schedulers can be solved exactly")
        weights, score = self.mixture(parts)
        if left := [name for name in every if name not in parts]:
            self.notes.append(f"The best mixture leaves out {listed(left)}.")
        weighed = dict.fromkeys(every, 0.0) | dict(zip(parts, weights.tolist(), strict=True))
        return {**score, "weights": weighed}

    def _try(self, name: str, solve: Callable[[], ExactPolicy]) -> None:
        try:
            self.scores[name] = solve()
        except SchedulerError:  # a fault to mend, which a simulation would meet too
            raise
        except InputError as error:
            self.refused[name] = error.with_traceback(None)  # which would hold on to the model
            unsolved = self.scores[name] = ExactPolicy()
            unsolved[self.candidates.score], unsolved["reason"] = None, str(error)

    def _ticking(self, label: str) -> Callable[[], None]:
        return partial(self.progress, label, None)

    def _described(self, name: str, found: Evaluation) -> ExactPolicy:
        self.found[name], self.states = found, max(self.states, found.states)
        system = self.candidates.system
        settled = found.truncation is None or found.truncation.long_run

        def part(name: str, backlog: float, lost: float, arrivals: float) -> ExactQueue:
            loss = float(lost / arrivals) if arrivals and settled else None
            return ExactQueue(name=name, backlog=float(backlog) if settled else None, loss=loss)

        whole = part("", found.backlog.sum(), found.drops.sum(), system.rates.sum())
        return ExactPolicy(
            cost=found.cost,
            backlog=whole["backlog"],
            loss=whole["loss"],
            residual=found.residual,
            queues=list(map(part, system.names, found.backlog, found.drops, found.arrivals)),
        )


@dataclass
class NetworkScorer(Scorer):
    """Each policy has a chain and a truncation of its own."""

    most: int | None = None

    def score_all(self) -> None:
        self._network("")  # which refuses what has no finite state
        super().score_all()

    def policy(self, name: str) -> ExactPolicy:
        policy, best = self.candidates.policies[name].scheduler, self._listed
        # The optimum under another name has been solved already.
        if best and not best.started and _same_table(policy, best.scheduler):
            return self._recorded(name, best.found)
        return self._recorded(name, self._network("solving each policy").evaluate(policy))

    def mixture(self, parts: list[str]) -> tuple[Floats, ExactPolicy]:
        network, policies = self._network("searching the mixtures"), self.candidates.policies
        if "optimal" in parts:
            self.policy("optimal")
        mixed, alone = tuple(policies[name].scheduler for name in parts), np.eye(len(parts))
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
        score = self.scores["optimal"] = self._recorded("optimal", best.found)
        # A rule that draws lots can gain by being asked again as a job's patience runs out.
        if ahead := [name for name in self.scores if (self.gap(name, "optimal") or 0) < 0]:
            del self.found["optimal"]
            raise Unsolvable(f"{ahead[0]} costs less than any policy that goes by the state alone")
        if best.scheduler is None:
            self.bound = best.phases
            self.notes.append(
                _BLIND if best.phases else "The optimum has too many states to store."
            )
        else:
            self.candidates.policies["optimal"], self.stored = Policy.of(best.scheduler), True
        if best.scheduler and best.started:
            try:
                cost = network.evaluate(best.scheduler).cost
            except Unsolvable:
                cost = math.nan
            if not math.isclose(cost, best.found.cost, rel_tol=1e-6):
                self.bound = True
                self.notes.append(
                    "The optimum sees which waiting jobs have been started and so never abandon, "
                    f"which no scheduler can. As a scheduler, it costs {number(cost)}."
                )
        return score

    @property
    def _listed(self) -> Best | None:
        """The optimum, if the scenario lists it and so has found it on loading."""
        return self.candidates.setup.optimum

    def _network(self, label: str) -> Network:
        return Network(self.candidates.system, self.discount, self._ticking(label), self.most)

    def _recorded(self, name: str, found: Evaluation) -> ExactPolicy:
        score = self._described(name, found) | {"states": found.states}
        if cut := found.truncation:
            score["truncation"] = {"limits": cut.limits, "change": cut.change, "error": cut.error}
        return score


def _same_table(policy: Decider, other: Rule | None) -> bool:
    return isinstance(policy, Rule) and other is not None and policy.params is other.params


class TableScorer(Scorer):
    """One table of transitions holds every action: an MDP's own, or that of one server in slots."""

    best: exact.Optimum | None = None

    @cached_property
    def chain(self) -> QueueChain | None:
        if self.candidates.mdp:
            return None
        system = self.candidates.system
        return QueueChain(system, exact.solvable(system, self.candidates.schedulers))

    @property
    def tabular(self) -> Tabular:
        return self.chain.tabular if self.chain else self.candidates.tabular

    def policy(self, name: str) -> ExactPolicy:
        return self._measure(name, self._actions(name))

    def mixture(self, parts: list[str]) -> tuple[Floats, ExactPolicy]:
        tables = np.stack(list(map(self._actions, parts)))
        ticking = self._ticking("searching the mixtures")
        weights, _ = exact.best_mixture(self.tabular.over(tables), self.discount, ticking)
        return weights, self._measure("best_mixture", np.tensordot(weights, tables, 1))

    def optimum(self) -> ExactPolicy:
        self.best = exact.optimum(self.tabular, self.discount, self._ticking("finding the optimum"))
        score = self._measure("optimal", table := self.best.policy)
        if self.chain is None:
            self.candidates.add("optimal", Answer(table=table))
        elif self.chain.hidden:
            self.bound = True
            self.notes.append(_BLIND)
        else:
            self.candidates.policies["optimal"] = Policy.of(self.chain.policy("optimal", table))
        self.stored = not self.bound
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

    def _actions(self, name: str) -> Floats:
        """A policy, as [state, action] probabilities."""
        if self.chain is None:
            return self.candidates.actions(name)
        exact.count_states(self.chain.system, [policy := self.candidates.policies[name].scheduler])
        return self.chain.actions(policy)

    def _measure(self, name: str, table: Floats) -> ExactPolicy:
        if self.chain is None:
            value, residual = exact.evaluate(self.tabular, table, self.discount)
            self.states = len(table)
            return {"reward": self._rounded(value), "residual": residual}
        found = self.chain.evaluate_actions(table, self.discount)
        return self._described(name, found) | {"cost": self._rounded(found.cost)}

    def _rounded(self, value: float) -> float:
        return value if abs(value) > 1e-13 * np.abs(self.tabular.rewards).max() else 0.0


def scorer_of(candidates: Candidates, progress: Progress, cheaply: bool) -> Scorer:
    if candidates.mdp:
        return TableScorer(candidates, progress)
    if exact.is_one_server(candidates.system):
        exact.count_states(candidates.system, [])  # which refuses a system that is too large
        return TableScorer(candidates, progress)
    return NetworkScorer(candidates, progress, most=exact.CHEAP_STATES if cheaply else None)
