"""Choose a learner's answer, on random numbers that neither learning nor judging sees.

The trials' mean stands unless it is worse than the typical trial. The result stands unless a policy
that learning started from is better. Each policy runs until its buffers have stopped filling, and a
close call for longer still.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode

import numpy as np

from queuesim.experiments.training.trials import Trial
from queuesim.findings import number
from queuesim.learners.problems.goal import Outcome
from queuesim.learners.problems.problem import NO_QUEUES, Answer, Problem
from queuesim.learners.spsa import BUDGET
from queuesim.model import objective

REPLICATIONS = 16
SURE = 3.0  # standard errors
_LONGEST = 2**21  # slots
_WORTH = 0.002  # the least share of the cost for which an answer is given up
_PRECISE = 0.005  # a standard error, as a share of the cost, that needs no longer run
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


def choose(trials: list[Trial], checks: "Checks", starts: dict[str, Answer]) -> Choice:
    checks.allow_for(max(trial.slots for trial in trials))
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
    return Choice(reached, final, kept, alone, checks.problem.slots, notes)


def _among_trials(
    checks: "Checks", default: Answer, answers: Sequence[Answer]
) -> tuple[Answer, Answer, list[str]]:
    """What the learner reached, the answer, and why."""
    length = max(checks.settled(each, checks.brief) for each in answers)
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
    """Compares policies on common numbers, by what makes one best in a run.

    A rollout from empty flatters a rule that lets a long buffer fill, so none is trusted until the
    backlog behind buffers has stopped growing.
    """

    def __init__(self, problem: Problem, budget: int | None = None, brief: bool = False) -> None:
        """`brief` takes rollouts no longer than is needed to rank trials."""
        self.problem = problem
        scale, timing = problem.system.time_scale, problem.timing
        # Of a long period, the replications between them meet every part.
        slow = min(40 * scale, max(2**18, min(2 * scale, _LONGEST)))
        cycles = min(2 * timing.cycle + timing.settling, timing.affordable / REPLICATIONS)
        self.brief = problem.episode or math.ceil(max(4000, slow, cycles))
        share = (budget or BUDGET) // (20 * REPLICATIONS)
        span = 0 if brief else min(max(problem.goal.span, share), 100_000)
        self.usual = max(self.brief, int(span))
        # The longest rollouts, for buffers that are filling and for a close call.
        self.patient = self.usual if problem.episode else min(16 * self.usual, _LONGEST)
        self.careful = self.usual
        # By identity. The answer is held so that no other can take its id.
        self._outcomes: dict[int, tuple[Answer, dict[int, Outcome]]] = {}

    def allow_for(self, spent: int) -> None:
        """Trials are ranked on a twentieth of what each took, and a close call may take it all."""
        self.brief = max(self.brief, spent // (20 * REPLICATIONS))
        self.careful = self.brief if self.problem.episode else min(spent // REPLICATIONS, _LONGEST)

    def limit_loss(self, starts: dict[str, Answer]) -> float:
        """Set and give the most that may be lost, by the starts that keep every queue going."""
        self.problem.goal = replace(self.problem.goal, loss_limit=1.0)  # so that it is measured
        found = [self.outcome(start, self.settled(start)) for start in starts.values()]
        sound = [each for each in found if not (each.starves() or _growth(each) > 3 * SURE)]
        if not sound and not self.problem.tunable:
            even = Answer(weights=np.full(len(starts), 1 / len(starts)))
            found.append(self.outcome(even, self.settled(even)))
        limit = objective.loss_limit(each.loss() for each in sound or found)
        self.problem.goal = replace(self.problem.goal, loss_limit=limit)
        return limit

    def outcome(self, answer: Answer, length: int) -> Outcome:
        known = self._outcomes.setdefault(id(answer), (answer, {}))[1]
        if length not in known:
            known[length] = self.problem.assess(answer, REPLICATIONS, length)
        return known[length]

    def settled(self, answer: Answer, length: int | None = None) -> int:
        """A length by which the policy's buffers have stopped filling, or else the longest."""
        length, buffered = length or self.usual, ~self.problem.system.unbuffered
        while 4 * length <= self.patient and self.problem.goal.discount is None:
            growth = self.outcome(answer, length).growth
            if not (len(growth) and _scores(growth[buffered].sum(axis=0)[None])[0] > 2):
                break
            length *= 4
        return length

    def better_start(self, holder: Answer, starts: dict[str, Answer]) -> str | None:
        rivals = [n for n, start in starts.items() if self._beats(start, holder)]
        length = max((self.settled(starts[name]) for name in rivals), default=0)
        return min(rivals, key=lambda name: self.rank(starts[name], length), default=None)

    def rank(self, answer: Answer, length: int) -> tuple[bool, float, float]:
        found, goal = self.outcome(answer, length), self.problem.goal
        shed = max(found.loss() - (goal.loss_limit or 1), 0)
        return _growth(found) > 3 * SURE, goal.missed(found) + shed, found.cost.mean()

    def lead(self, rival: Answer, holder: Answer, length: int, worth: float = _WORTH) -> float:
        """By how many standard errors the rival is better: in targets, in loss, then in cost."""
        theirs, ours = self.outcome(rival, length), self.outcome(holder, length)
        goal = self.problem.goal
        if goal.discount is None:  # a queue that grows may be cheap so far, but not for ever
            if _growth(theirs) > 1.5 * SURE and _growth(ours) <= SURE:
                return -math.inf
            if _growth(ours) > 3 * SURE and _growth(theirs) <= SURE:
                return math.inf
        if goal.targets:
            (over, error, margin), (own_over, own_error, _) = (
                self._standing(each, length) for each in (theirs, ours)
            )
            if own_over > own_error and abs(own_over - over) > worth:
                return (own_over - over) / (math.hypot(error, own_error) or 1e-300)
            if own_over <= own_error and over + margin > 0:
                return min(-over / (error or 1e-300), 0)
        if goal.loss_limit is not None:
            fed = [each.loss() for each in (theirs, ours) if not each.starves()]
            limit = min(goal.loss_limit, objective.loss_limit(fed))
            out, own_out = (each.starves() or each.loss() > limit for each in (theirs, ours))
            if out != own_out:
                return math.inf if own_out else -math.inf
        gain = ours.cost - theirs.cost - worth * abs(ours.cost.mean())
        return float(_scores(gain[None])[0])

    def _beats(self, rival: Answer, holder: Answer) -> bool:
        if rival.equals(holder):
            return False
        length = max(self.settled(rival), self.settled(holder))
        while abs(lead := self.lead(rival, holder, length)) < SURE and 4 * length <= self.careful:
            theirs, ours = (self.outcome(each, length).cost for each in (rival, holder))
            if (theirs - ours).std() / math.sqrt(REPLICATIONS) <= _PRECISE * abs(ours.mean()):
                break
            length *= 4
        return lead > 0

    def contrast(self, one: Answer, other: Answer) -> str:
        """Their figures in words, from the longest rollouts that both have had."""
        length = max(self._outcomes[id(one)][1].keys() & self._outcomes[id(other)][1].keys())
        found = [self.outcome(each, length) for each in (one, other)]
        score, sign = ("reward", -1) if self.problem.system is NO_QUEUES else ("cost", 1)
        score = "server count" if self.problem.goal.counts_servers else score
        costs = " against ".join(number(sign * each.cost.mean()) for each in found)
        misses = [bool((each.ratios()[:, 0] > 1).any()) for each in found]
        whose = ["", "; the first misses a target", "; the second misses a target"]
        whose.append("; both miss a target")
        contrast = f"a {score} of {costs}{whose[misses[0] + 2 * misses[1]]}"
        if self.problem.goal.loss_limit is not None and any(each.loss() > 0.001 for each in found):
            contrast += "; a loss of " + " against ".join(f"{each.loss():.1%}" for each in found)
        return contrast

    def _standing(self, found: Outcome, length: int) -> tuple[float, float, float]:
        """Of the tightest target: its excess, the standard error of that, and its margin."""
        goal = self.problem.goal
        excess, variances = goal.excess(found.ratios()), goal.variances(found, length)
        margins, at = goal.margins(variances, REPLICATIONS * length), excess.argmax()
        error = math.sqrt(variances[at] / REPLICATIONS / length)
        return float(excess[at]), error, float(margins[at])


def _growth(found: Outcome) -> float:
    """Of the queue that grows most surely, in standard errors."""
    return float(_scores(found.growth).max(initial=0))


def _scores(rows: np.ndarray) -> np.ndarray:
    """Each row's mean, in standard errors."""
    errors = rows.std(axis=1, ddof=1) / math.sqrt(rows.shape[1]) if len(rows) else np.zeros(0)
    return np.asarray(rows.mean(axis=1) / np.maximum(errors, 1e-12 * np.abs(rows).sum(1) + 1e-200))
