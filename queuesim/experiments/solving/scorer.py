"""Every policy's exact score, the best mixture's and the optimum's, or why one has none."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic

from typing_extensions import TypeVar

from queuesim.errors import InputError, SchedulerError
from queuesim.exact import Evaluation, Unsettled, Unsolvable
from queuesim.experiments.candidates import Candidates
from queuesim.findings import Progress, listed
from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.storage.records.solve import Diagnostics, ExactPolicy, ExactQueue

C = TypeVar("C", bound=Candidates, default=Any)
BLIND = (
    "The optimum sees the phase of the Markov-modulated arrivals, which no scheduler can. "
    "It is a bound, and cannot be simulated."
)


@dataclass
class Scorer(Generic[C]):
    """`scores` are found by `score_all`. The optimum is then among the candidates, if it can be."""

    candidates: C
    progress: Progress
    scores: dict[str, ExactPolicy] = field(default_factory=dict)
    found: dict[str, Evaluation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refused: dict[str, InputError] = field(default_factory=dict)
    states: int = 0
    stored: bool = False  # whether the optimum is a policy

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

    def gap(self, name: str, better: str) -> float | None:
        """How far one score is behind another, as a share of that. Negative if it is ahead."""
        pair = [self.scores.get(each, ExactPolicy()) for each in (name, better)]
        score, best = (each.get(self.candidates.score) for each in pair)
        if score is None or best is None:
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

    def _described(self, name: str, system: System, found: Evaluation) -> ExactPolicy:
        self.found[name], self.states = found, max(self.states, found.states)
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
