"""Choose a learner's answer, on random numbers that neither learning nor judging sees.

The trials' mean stands unless it is worse than the typical trial. The result stands unless a policy
that learning started from is better. Both must be shown beyond noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mode

import numpy as np

from queuesim.experiments.training.trials import Trial
from queuesim.findings import number
from queuesim.learners.problems.outcome import Outcome
from queuesim.learners.problems.problem import Answer, Problem

LANES = 16
SURE = 3.0  # standard errors
_WORTH = 0.002  # the least share of the cost for which an answer is given up
_APART = 0.05  # the share of the cost by which trials must differ to be said to disagree


@dataclass
class Choice:
    reached: Answer  # by the learner
    answer: Answer
    kept: str | None  # the policy that was better, and is the answer
    trials: list[Answer]  # what each would have answered alone
    slots: int  # simulated in choosing
    notes: list[str] = field(default_factory=list)


def mean_answer(trials: list[Trial]) -> Answer:
    """The trials' mean weights. Nothing else averages, so there the first trial's stands."""
    answers = [trial.answer for trial in trials]
    if len(answers) == 1 or any(each.weights is None for each in answers):
        return answers[0]
    weights = np.mean([np.asarray(each.weights) for each in answers], axis=0)
    return Answer(weights=weights, dwell=mode(each.dwell for each in answers))


def choose(trials: list[Trial], problem: Problem, starts: dict[str, Answer], span: float) -> Choice:
    """`span` is the length of the longest rollouts, which only a close call needs."""
    checks = Checks(problem, max(trial.slots for trial in trials), span)
    answers = [trial.answer for trial in trials]
    reached = chosen = mean_answer(trials)
    notes = list[str]()
    if len(trials) > 1:
        reached, chosen, notes = _among_trials(checks, reached, answers)
    kept = checks.better_start(chosen, starts)
    if kept:
        notes.append(
            f"{kept} did better than what was learned, on fresh numbers, and is kept in its place "
            f"({checks.contrast(starts[kept], chosen)})"
        )
    final = starts[kept] if kept else chosen
    alone = [starts.get(checks.better_start(each, starts) or "", each) for each in answers]
    return Choice(reached, final, kept, alone, problem.slots, notes)


def _among_trials(
    checks: "Checks", default: Answer, answers: Sequence[Answer]
) -> tuple[Answer, Answer, list[str]]:
    """What the learner reached, the answer, and why."""
    length = checks.usual
    ranked = sorted(answers, key=lambda each: checks.rank(each, length))
    best, typical, worst = ranked[0], ranked[(len(ranked) - 1) // 2], ranked[-1]
    averaged = all(default is not each for each in answers)
    if averaged and checks.lead(typical, default, length) > SURE:
        # Trials that merely scatter are still described by their mean, as a paper would give it.
        apart = checks.lead(typical, default, length, _APART) > SURE
        note = (
            "the trials disagree, and the mean of their weights is worse than the typical trial "
            f"({checks.contrast(default, typical)}), so the best on fresh numbers is kept"
        )
        return best if apart else default, best, [note]
    if not averaged and (best.params is not None or checks.lead(best, default, length) > SURE):
        default = best
    if checks.lead(best, worst, length, _APART) <= SURE:
        return default, default, []
    which = "the mean of their weights" if averaged else "one that no other was shown to beat"
    contrast = checks.contrast(best, worst)
    note = f"the trials disagree, from best to worst ({contrast}); the answer is {which}"
    return default, default, [note]


class Checks:
    """Compares policies on common numbers. The usual length costs a twentieth of a trial."""

    def __init__(self, problem: Problem, spent: int, span: float) -> None:
        self.problem, self.goal = problem, problem.goal
        self.shortest = problem.episode or max(1000, math.ceil(10 * problem.time_scale))
        self.usual = max(spent // (20 * LANES), self.shortest * (1 if problem.episode else 4))
        self.longest = max(self.usual, int(span))
        # By identity. The answer is held so that no other can take its id.
        self._outcomes: dict[int, tuple[Answer, dict[int, Outcome]]] = {}

    def outcome(self, answer: Answer, length: int) -> Outcome:
        known = self._outcomes.setdefault(id(answer), (answer, {}))[1]
        if length not in known:
            known[length] = self.problem.assess(answer, LANES, length)
        return known[length]

    def better_start(self, holder: Answer, starts: dict[str, Answer]) -> str | None:
        """Short rollouts flatter a short-sighted rule, so they can only rule a start out."""
        rivals = [name for name, start in starts.items() if not start.equals(holder)]
        for length in sorted({self.shortest, self.usual, self.longest}):
            least = SURE if length == self.longest else -SURE * (length < self.usual)
            rivals = [name for name in rivals if self.lead(starts[name], holder, length) > least]
        return min(rivals, key=lambda name: self.rank(starts[name], self.longest), default=None)

    def rank(self, answer: Answer, length: int) -> tuple[bool, float, float]:
        found = self.outcome(answer, length)
        missed = self.goal.excess(found.ratios()).max(initial=0)
        return bool((_scores(found.growth) > 3 * SURE).any()), missed, found.cost.mean()

    def lead(self, rival: Answer, holder: Answer, length: int, worth: float = _WORTH) -> float:
        """By how many standard errors the rival is better: in targets first, and then in cost."""
        theirs, ours = self.outcome(rival, length), self.outcome(holder, length)
        if self.goal.discount is None:  # a queue that grows may be cheap so far, but not for ever
            growing, own = _scores(theirs.growth), _scores(ours.growth)
            if (growing > 1.5 * SURE).any() and not (own > SURE).any():
                return -math.inf if length >= self.usual else 0.0
            if (own > 3 * SURE).any() and not (growing > SURE).any() and length >= self.usual:
                return math.inf
        if self.goal.targets:
            (over, error, margin), (own_over, own_error, _) = (
                self._standing(each, length) for each in (theirs, ours)
            )
            if own_over > own_error and abs(own_over - over) > worth:
                return (own_over - over) / (math.hypot(error, own_error) or 1e-300)
            if own_over <= own_error and over + margin > 0:
                return min(-over / (error or 1e-300), 0)
        gain = ours.cost - theirs.cost - worth * abs(ours.cost.mean())
        return float(_scores(gain[None])[0])

    def contrast(self, one: Answer, other: Answer) -> str:
        """Their figures in words, from the longest rollouts that both have had."""
        length = max(self._outcomes[id(one)][1].keys() & self._outcomes[id(other)][1].keys())
        found = [self.outcome(each, length) for each in (one, other)]
        score, sign = self.problem.score
        costs = " against ".join(number(sign * each.cost.mean()) for each in found)
        misses = [bool((each.ratios()[:, 0] > 1).any()) for each in found]
        whose = ["", "; the first misses a target", "; the second misses a target"]
        whose.append("; both miss a target")
        return f"a {score} of {costs}{whose[misses[0] + 2 * misses[1]]}"

    def _standing(self, found: Outcome, length: int) -> tuple[float, float, float]:
        """Of the tightest target: its excess, the standard error of that, and its margin."""
        excess, variances = self.goal.excess(found.ratios()), self.goal.variances(found, length)
        margins, at = self.goal.margins(variances, LANES * length), excess.argmax()
        return float(excess[at]), math.sqrt(variances[at] / LANES / length), float(margins[at])


def _scores(rows: np.ndarray) -> np.ndarray:
    """Each row's mean, in standard errors."""
    errors = rows.std(axis=1, ddof=1) / math.sqrt(rows.shape[1]) if len(rows) else np.zeros(0)
    return np.asarray(rows.mean(axis=1) / np.maximum(errors, 1e-12 * np.abs(rows).sum(1) + 1e-200))
