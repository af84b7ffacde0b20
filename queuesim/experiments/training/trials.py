"""Run a learner's trials, and keep a thinned history of each."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, get_args

import numpy as np

from queuesim.errors import InputError
from queuesim.experiments import workers
from queuesim.findings import Progress
from queuesim.learners.problems.problem import Answer, BudgetSpent, Problem
from queuesim.learners.protocol import Form, Learner, Record
from queuesim.model.streams import Phase, root
from queuesim.model.types import Floats, Keys
from queuesim.setup import Setup

HISTORY = 400  # records; a longer trial keeps between this many and twice as many
MEASURES = ("value", "regret", "gap_regret")
CHECKPOINTS, _SPACING = 10, 1.8  # each is this many times as far on as the last
Report = Callable[[float | None], None]


@dataclass
class Trial:
    answer: Answer
    last: Record
    slots: int
    history: list[tuple[int, Record]]  # with the slots spent by then
    checkpoints: list[tuple[int, Answer]]  # likewise, before the end


def learn(
    learner: Learner, problem: Problem, key: Keys, progress: Report = lambda done: None
) -> list[Trial]:
    """One trial, or as many as the problem runs in parallel."""
    problem.budget, rounds, name = learner.budget, learner._rounds(), type(learner).__name__
    history: list[tuple[int, Record]] = []
    checkpoints: list[tuple[int, Record]] = []
    record, every, count, spent = None, 1, 0, 0

    def entry(record: Record) -> tuple[int, Record]:
        record = _copied(replace(record, gate=None, table=None, params=None), problem, name)
        return spent, replace(record, round=record.round or count)

    for count, record in enumerate(_records(learner, problem, key), 1):
        spent = problem.slots
        if spent > (_SPACING * checkpoints[-1][0] if checkpoints else 0):
            checkpoints = [*checkpoints[-CHECKPOINTS:], (spent, _copied(record, problem, name))]
        if count % every == 0:
            history.append(entry(record))
            done = (record.round or count) / rounds if rounds else None
            progress(done or (problem.budget and spent / problem.budget))
        if len(history) == 2 * HISTORY:
            history, every = history[1::2], 2 * every
    if record is None:
        raise InputError(f"learn: {name} gave no answer within its budget")
    if count % every:
        history.append(entry(record))
    record = _copied(record, problem, name)

    def trial(number: tuple[int, ...]) -> Trial:
        last = _of_trial(record, number)
        answer = _answer(last, problem)
        if isinstance(answer, str):
            raise InputError(f"learner {name} ended with {answer}")
        earlier = [(at, _answer(_of_trial(each, number), problem)) for at, each in checkpoints]
        return Trial(
            answer,
            last,
            problem.slots,
            [(slots, _of_trial(each, number)) for slots, each in history],
            [(at, each) for at, each in earlier if at < spent and not isinstance(each, str)],
        )

    return [trial(number) for number in np.ndindex(problem.parallel_trials)]


def train(
    setup: Setup,
    name: str,
    jobs: int | None,
    progress: Progress,
    address: Sequence[int] = (),
    loss_limit: float | None = None,
) -> list[Trial]:
    """Every trial of one learner. `address` sets their random numbers apart."""
    assert setup.scenario.learn is not None
    trials = setup.scenario.learn.trials
    label = "learning" if name == "learned" else f"learning {name}"
    size = setup.learners[name]._parallel_trials() if setup.scenario.queues else 1
    firsts = range(0, trials, size)
    tasks = [(setup, name, loss_limit, (n, *address), min(size, trials - n)) for n in firsts]
    done: list[Trial] = []

    def report(share: float | None) -> None:
        progress(label, share and (len(done) + share * min(size, trials - len(done))) / trials)

    while tasks:
        began = time.monotonic()
        done += _trials(*tasks.pop(0), jobs, report)
        # Workers take seconds to start, and the first trial may have been compiling. Results are
        # the same with or without them.
        slow = (time.monotonic() - began) * len(tasks) > 12
        if len(done) > size and len(tasks) > 1 and slow and jobs != 1:
            for more in workers.in_parallel(_trials, tasks, jobs):
                done += more
                report(0)
            break
    progress(label, 1)
    return done


def _trials(
    setup: Setup,
    name: str,
    loss_limit: float | None,
    address: Sequence[int],
    count: int,
    jobs: int | None = 1,
    progress: Report = lambda done: None,
) -> list[Trial]:
    key = root(setup.scenario.seed, Phase.LEARN, *address)
    problem = setup.problem(key, name)
    problem.goal = replace(problem.goal, loss_limit=loss_limit)
    problem.parallel_trials = (count,) if count > 1 else ()
    problem.threads = workers.count(jobs)
    return learn(setup.learners[name], problem, key, progress)


def _of_trial(record: Record, trial: tuple[int, ...]) -> Record:
    if not trial:
        return record
    weights, values = np.asarray(record.weights), np.asarray(record.value)
    return replace(record, weights=weights[trial], value=float(values[trial]))


def _records(learner: Learner, problem: Problem, key: Keys) -> Iterator[Record]:
    name = type(learner).__name__
    try:
        for record in learner.learn(problem, np.random.default_rng(int(key[0]))):
            if not isinstance(record, Record):
                raise InputError(f"learner {name} yielded {record!r:.60}, not a queuesim.Record")
            yield record
    except BudgetSpent:
        return
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) or type(learner).__module__.startswith("queuesim."):
            raise
        raise InputError(f"learner {name} raised {type(error).__name__}: {error}") from error


def _copied(record: Record, problem: Problem, learner: str) -> Record:
    """With arrays of its own, since a learner may go on to change those that it yielded."""
    changes: dict[str, Any] = {}
    for field in *get_args(Form), *MEASURES, "dwell", "round":
        if (given := getattr(record, field)) is None and field != "dwell":
            continue
        try:
            if field in get_args(Form) or (field == "value" and problem.parallel_trials):
                changes[field] = np.array(given, np.float64)
            elif not isinstance(np.asarray(given)[()], Real):
                raise TypeError
        except (TypeError, ValueError):
            kind = "an array of numbers" if field in get_args(Form) else "a number"
            raise InputError(
                f"learner {learner} yielded {field} = {given!r:.60}, which must be {kind}"
            ) from None
    return replace(record, **changes)


def _answer(record: Record, problem: Problem) -> Answer | str:
    """The record's policy, or else what is wrong with it."""
    given = [form for form in get_args(Form) if getattr(record, form) is not None]
    if not given:
        return "no weights, gate, table or params"
    form = given[0]
    if (form == "params") != bool(problem.tunable):
        needed = "params, as tune is set" if problem.tunable else "learn.tune to name their rule"
        return f"{form}, but it needs {needed}"
    numbers: Floats = getattr(record, form)
    sound = numbers.shape == problem.shape_of(form) and bool(np.isfinite(numbers).all())
    if form in ("weights", "table"):
        sound = sound and bool(numbers.min(initial=0) >= 0) and np.allclose(numbers.sum(-1), 1)
    if not (sound and record.dwell >= 1 and record.dwell % 1 == 0):
        return (
            f"{form} {numbers!s:.60} and dwell {record.dwell}, which make no policy; "
            f"{form} must have the shape {problem.shape_of(form)}"
        )
    if problem.tunable:
        return Answer(params=problem.tunable.within(numbers))
    return Answer(**{form: numbers}, dwell=int(record.dwell))
