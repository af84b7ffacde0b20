"""The learning part of `run`: each learner's policy joins the candidates."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.comparison import Learned
from queuesim.experiments import solving, workers
from queuesim.experiments.candidates import Candidates
from queuesim.experiments.training.choosing import Checks, Choice, choose
from queuesim.experiments.training.tables import curve, histories
from queuesim.experiments.training.trials import Trial, train
from queuesim.findings import Progress, silent
from queuesim.learners.problems.problem import Answer, Problem
from queuesim.learners.protocol import Learner
from queuesim.model import objective
from queuesim.model.streams import Phase, root
from queuesim.policies import effects
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.storage.records.run import Learning

# Their places among the trials' random numbers, which count from 0.
CHOOSING, CURVES = -1, -2


def learn_all(candidates: Candidates, jobs: int | None, progress: Progress) -> Learned:
    setup, found = candidates.setup, Learned()
    if (learn := setup.scenario.learn) is None:
        return found
    for name, learner in setup.learners.items():  # or a rival's refusal would come late
        learner._check(_problem(setup, name, jobs))
    trained, curves = {}, []
    for name, learner in setup.learners.items():
        problem = _problem(setup, name, jobs, CHOOSING)
        if problem.goal.targets and not learner._heeds_targets():
            found.notes.append(
                f"For {name}, {learn.methods()[name].method} lowers the cost with no regard to "
                "the targets. spsa learns within them."
            )
        if mixture := learner._online(problem, name):  # which `online.py` describes
            candidates.policies[name] = setup.policy_with(mixture)
            if setup.system.drop_costs.any():
                found.notes.append(f"For {name}, learning sees only backlogs, and not drop_cost.")
            continue
        checks, starts, limit = Checks(problem, learner.budget), problem.starts(), None
        if learner._heeds_targets() and _could_shed(setup):
            limit = checks.limit_loss(starts)
        trials = trained[name] = train(setup, name, jobs, progress, loss_limit=limit)
        progress("choosing", None)
        choice = choose(trials, checks, starts)
        candidates.add(name, choice.answer)
        method = learn.methods()[name].method
        found.learners[name] = describe(method, learner, trials, choice, problem)
        found.notes += notes(name, trials, choice)
        if learn.compare or learn.trials > 1:
            score = _scorer(candidates, name, jobs, checks.settled(choice.answer))
            column = "server_count" if problem.goal.counts_servers else candidates.score
            curves.append(curve(name, trials, choice, column, score))
        if len(trials) > 1:
            found.trials[name] = candidates.judge_each(name, choice.trials)
            if learn.compare:  # which asks what a learner does as a rule, and not at its best
                found.learners[name]["averaged"] = True
    progress("choosing", 1)
    found.policies["policy"] = candidates.stored("learned")
    found.tables = candidates.tables("learned") | histories(trained, candidates.parts)
    if curves:
        found.tables["curves"] = pd.concat(curves, ignore_index=True)
    return found


def learned_policy(setup: Setup, name: str, address: Sequence[int]) -> Policy:
    """For a point of a sweep, which shows what the learner itself reaches, on one thread."""
    problem = _problem(setup, name, 1, CHOOSING, *address)
    if mixture := setup.learners[name]._online(problem, name):
        return setup.policy_with(mixture)
    trials = train(setup, name, 1, silent, address)
    starts = problem.starts() if setup.learners[name].tune else {}
    return setup.learned(name, choose(trials, Checks(problem, brief=True), starts).answer)


def describe(
    method: str, learner: Learner, trials: list[Trial], choice: Choice, problem: Problem
) -> Learning:
    """The `learning` part of `--json`."""
    final = choice.reached if learner._shows_own_weights() else choice.answer
    names = problem.names
    weights = (
        None if final.weights is None else dict(zip(names, final.weights.tolist(), strict=True))
    )

    def mean(measure: str) -> float | None:
        values = np.array([getattr(trial.last, measure) for trial in trials], np.float64)
        return float(values.mean()) if np.isfinite(values).all() else None

    learning = Learning(
        method=method,
        trials=len(trials),
        slots=max(trial.slots for trial in trials),
        weights=weights,
        dwell=final.dwell,
        regret=mean("regret"),
        gap_regret=mean("gap_regret"),
        choosing_slots=choice.slots,
        kept=choice.kept,
    )
    if learner.tune:
        learning["params"] = None if final.params is None else final.params.tolist()
    if final.params is not None and (keys := problem.tuned().keys(final.params)):
        learning["keys"] = keys
    return learning


def notes(name: str, trials: list[Trial], choice: Choice) -> list[str]:
    """What the learner had to say, from the first trial that said anything; and the choice."""
    said = [trial.last.note for trial in trials if trial.last.note]
    often = f" ({len(said)} of {len(trials)} trials had a note)" if len(said) < len(trials) else ""
    return [f"For {name}, {note}." for note in (*(f"{s}{often}" for s in said[:1]), *choice.notes)]


def _scorer(
    candidates: Candidates, name: str, jobs: int | None, length: int
) -> Callable[[Answer], float]:
    """For a learner's curves: exact if that is cheap, or else on random numbers of their own."""
    setup, own = candidates.setup, candidates.copy()
    problem = _problem(setup, name, jobs, CURVES, judged=True)
    if not problem.system.stationary:
        length = max(int(min(length, problem.goal.span)), 1)

    def simulated(answer: Answer) -> float:
        cost = problem.assess(answer, 2 if setup.engine_used == "simpy" else 4, length).cost
        return -own.sign * float(cost.mean())

    def solved(answer: Answer) -> float:
        own.add(name, answer)
        value = solving.exact_score(own, name)
        return simulated(answer) if value is None else value

    return solved if candidates.cheap() else simulated


def _could_shed(setup: Setup) -> bool:
    """Whether a policy could lower the cost by losing jobs."""
    system = setup.training
    gives_up = any(system.patiences) or system.clients
    drops = not system.unbuffered.all() or system.dropping.any()
    loses = gives_up or drops or any(map(effects.rejects, setup.policies.values()))
    return bool(setup.scenario.queues and loses) and objective.loss_is_free(system, setup.targets)


def _problem(
    setup: Setup, name: str, jobs: int | None, *address: int, judged: bool = False
) -> Problem:
    problem = setup.problem(root(setup.scenario.seed, Phase.LEARN, *address), name, judged)
    problem.threads = workers.count(jobs)
    return problem
