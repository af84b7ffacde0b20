"""What the learners that act as they learn share: episodes, checkpoints and the final answer.

An episode follows one plan. It ends when it is about to take a state-action pair whose visits it
has already doubled, so there are only about S·A·log₂ T of them.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from queuesim.errors import InputError
from queuesim.learners import scopt
from queuesim.learners.problems.problem import Problem
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.learners.protocol import Budget, Learner, Record
from queuesim.model.types import Bools, Floats

_FAMILIAR = 30  # visits to a state, after which its best action is trusted


class Episodic(Learner):
    """A learner that replans between episodes. Subclasses say how."""

    needs = "trajectory"
    title: ClassVar[str]  # in messages
    budget: Budget = 10**6
    support: Literal["unknown", "known"] = "unknown"  # whether it is told which moves are possible

    def replan(
        self, run: Trajectory, support: Bools, start: Floats | None, rng: np.random.Generator
    ) -> scopt.Plan:
        """The next episode's plan, iterated from the values `start`."""
        raise NotImplementedError

    def longest(self, previous: int) -> int:
        """The most steps that an episode may take, after one of `previous` steps."""
        return self.budget

    def learn(self, problem: Problem, rng: np.random.Generator) -> Iterator[Record]:
        self._check(problem)
        run = problem.trajectory()
        support = np.ones(run.moves.shape, np.bool_)
        if self.support == "known":
            support = run.support | ~run.allowed[..., None]  # no row is left empty
        marks = checkpoints(self.budget)[::-1]
        values, length, episodes, unfinished = None, 0, 0, 0
        while run.steps < self.budget:
            plan = self.replan(run, support, values, rng)
            values, episodes = plan.values, episodes + 1
            unfinished += not plan.converged
            began, doubled = run.steps, run.visits + np.maximum(run.visits, 1)
            end = min(began + self.longest(length), self.budget)
            while run.steps < end:
                stop = min(end, marks[-1])
                run.play(plan.policy, stop - run.steps, doubled)
                if run.steps < stop:
                    break
                if run.steps == marks[-1] < self.budget:
                    yield _record(run, plan.policy)
                    marks.pop()
            length = run.steps - began
        note = (
            f"the planner stopped at its cap of {scopt.SWEEPS:,} sweeps in {unfinished:,} of "
            f"{episodes:,} episodes, which followed its last policy"
        )
        yield _record(run, answer(run, support), note if unfinished else None)

    def _check(self, problem: Problem) -> None:
        refuse_discount(problem, self.title)
        super()._check(problem)


def answer(run: Trajectory, support: Bools | None = None) -> Floats:
    """The policy to keep: the best one for what was observed, with no bonus for exploring.

    The last episode's policy may be exploring, and can be far worse. A guess in a state that was
    hardly seen can also trap the system there for good, so such states keep some of every action.
    """
    prior = 1 / run.states if support is None else support / support.sum(axis=2, keepdims=True)
    counts = run.visits + 1.0  # with one imagined visit, which paid nothing
    transitions = (run.moves + prior) / counts[..., None]
    models = scopt.only(transitions, run.reward_sums / counts, run.allowed)
    best = scopt.plan(models, 1e-8, visits=-run.visits).policy  # ties go to the most tried
    seen = run.visits.sum(axis=1, keepdims=True)
    doubt = np.where(seen < _FAMILIAR, 1 / (1 + seen), 0)
    table: Floats = (1 - doubt) * best + doubt * run.allowed / run.allowed.sum(1, keepdims=True)
    return table


def checkpoints(steps: int) -> list[int]:
    """Where to record: spaced both evenly and by ratio, so that either axis draws well."""
    marks = np.concatenate([np.geomspace(1, steps, 100), np.linspace(0, steps, 201)])
    return [int(mark) for mark in np.unique(marks.round()) if mark > 0]


def refuse_discount(problem: Problem, method: str) -> None:
    if problem.discount is not None:
        raise InputError(
            f"{method} optimises the long-run average, so it cannot use discount = "
            f'{problem.discount:g}: remove discount, or choose method = "spsa" or "exact_pg"'
        )


def _record(run: Trajectory, table: Floats, note: str | None = None) -> Record:
    return Record(
        table=table, regret=run.regret, gap_regret=run.gap_regret, round=run.steps, note=note
    )
