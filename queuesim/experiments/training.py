"""Run a learner's trials, and keep a thinned history of each."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from queuesim.errors import InputError
from queuesim.experiments.candidates import OnMdp, OnQueues
from queuesim.experiments.setup import QueueSetup, Setup
from queuesim.experiments.workers import in_parallel
from queuesim.learners.protocol import Learner, Record
from queuesim.measurement.comparison import Learned
from queuesim.measurement.findings import Progress
from queuesim.model.streams import Phase, root
from queuesim.model.types import Floats, Keys
from queuesim.problems.problem import BudgetSpent, Problem
from queuesim.storage.records.run import Learning

HISTORY = 400  # records; a longer trial keeps between this many and twice as many
MEASURES = ("value", "regret", "gap_regret")
Report = Callable[[float | None], None]


@dataclass
class Trial:
    answer: Record
    slots: int
    history: list[tuple[int, Record]]  # with the slots spent by then


def learn_all(candidates: OnQueues | OnMdp, jobs: int | None, progress: Progress) -> Learned:
    """The learning part of `run`: each learner's policy joins the candidates."""
    setup, found = candidates.setup, Learned()
    trained = {name: train(setup, name, jobs, progress) for name in setup.learners}
    for name, trials in trained.items():
        assert setup.scenario.learn is not None
        candidates.add(name, answer(trials))
        method = setup.scenario.learn.methods()[name].method
        found.learners[name] = describe(method, trials, candidates.parts)
        found.notes += notes(name, trials)
    if trained:
        found.policies["policy"] = candidates.stored("learned")
        found.tables = candidates.pictures("learned") | histories(trained, candidates.parts)
    return found


def learn(
    learner: Learner, problem: Problem, key: Keys, progress: Report = lambda done: None
) -> list[Trial]:
    """One trial, or as many as the problem runs in parallel."""
    problem.budget, rounds = learner.budget, getattr(learner, "rounds", None)
    history: list[tuple[int, Record]] = []
    record, every, count, spent = None, 1, 0, 0

    def entry(record: Record) -> tuple[int, Record]:
        weights = None if record.weights is None else np.array(record.weights, np.float64)
        number = record.round or count
        return spent, replace(record, weights=weights, gate=None, table=None, round=number)

    for count, record in enumerate(_records(learner, problem, key), 1):
        spent = problem.slots
        if count % every == 0:
            history.append(entry(record))
            if isinstance(rounds, int):
                progress((record.round or count) / rounds)
            else:
                progress(learner.budget and spent / learner.budget)
        if len(history) == 2 * HISTORY:
            history, every = history[1::2], 2 * every
    if record is None:
        raise InputError(f"learn: {type(learner).__name__} gave no answer within its budget")
    if count % every:
        history.append(entry(record))
    return [
        Trial(
            _checked(_of_trial(record, trial), problem, type(learner).__name__),
            problem.slots,
            [(slots, _of_trial(each, trial)) for slots, each in history],
        )
        for trial in np.ndindex(problem.parallel_trials)
    ]


def train(
    setup: Setup, name: str, jobs: int | None, progress: Progress, address: Sequence[int] = ()
) -> list[Trial]:
    """Every trial of one learner. `address` sets their random numbers apart."""
    assert setup.scenario.learn is not None
    trials = setup.scenario.learn.trials
    label = "learning" if name == "learned" else f"learning {name}"
    size = setup.learners[name]._parallel_trials() if isinstance(setup, QueueSetup) else 1
    tasks = [(setup, name, (n, *address), min(size, trials - n)) for n in range(0, trials, size)]
    done: list[Trial] = []

    def report(share: float | None) -> None:
        progress(label, share and (len(done) + share * min(size, trials - len(done))) / trials)

    while tasks:
        began = time.monotonic()
        done += _trials(*tasks.pop(0), report)
        # Workers take seconds to start, and the first trial may have been compiling. Results are
        # the same with or without them.
        if len(done) > size and (time.monotonic() - began) * len(tasks) > 12 and jobs != 1:
            for more in in_parallel(_trials, tasks, jobs, ordered=True):
                done += more
                report(0)
            break
    progress(label, 1)
    return done


def answer(trials: list[Trial]) -> Record:
    """The trials' mean weights. Gates and tables do not average, so the first trial's stands."""
    first = trials[0].answer
    if first.weights is None:
        return first
    weights = np.mean([np.asarray(trial.answer.weights) for trial in trials], axis=0)
    return Record(weights=weights, dwell=mode(trial.answer.dwell for trial in trials))


def describe(method: str, trials: list[Trial], names: list[str]) -> Learning:
    """The `learning` part of `--json`."""
    final = answer(trials)
    weights = (
        None if final.weights is None else dict(zip(names, final.weights.tolist(), strict=True))
    )

    def mean(measure: str) -> float | None:
        values = np.array([getattr(trial.answer, measure) for trial in trials], np.float64)
        return float(values.mean()) if np.isfinite(values).all() else None

    return Learning(
        method=method,
        trials=len(trials),
        slots=max(trial.slots for trial in trials),
        weights=weights,
        dwell=final.dwell,
        regret=mean("regret"),
        gap_regret=mean("gap_regret"),
    )


def notes(name: str, trials: list[Trial]) -> list[str]:
    """What the learner had to say, from the first trial that said anything."""
    said = [trial.answer.note for trial in trials if trial.answer.note]
    often = f" ({len(said)} of {len(trials)} trials had a note)" if len(trials) > 1 else ""
    return [f"For {name}, {note}{often}." for note in said[:1]]


def histories(trained: dict[str, list[Trial]], names: list[str]) -> dict[str, pd.DataFrame]:
    rows = [
        ((policy, number, record.round, slots), record)
        for policy, trials in trained.items()
        for number, trial in enumerate(trials)
        for slots, record in trial.history
    ]
    where = ["policy", "trial", "round", "slots"]
    history = [(*at, *(getattr(record, m) for m in MEASURES)) for at, record in rows]
    weights = [
        (*at, name, weight)
        for at, record in rows
        if record.weights is not None
        for name, weight in zip(names, record.weights.tolist(), strict=False)
    ]
    tables = {
        "history": pd.DataFrame(history, columns=[*where, *MEASURES]).astype(
            dict.fromkeys(MEASURES, float)
        )
    }
    if weights:
        tables["weights"] = pd.DataFrame(weights, columns=[*where, "scheduler", "weight"])
    return tables


def _trials(
    setup: Setup,
    name: str,
    address: Sequence[int],
    count: int,
    progress: Report = lambda done: None,
) -> list[Trial]:
    key = root(setup.scenario.seed, Phase.LEARN, *address)
    problem = setup.problem(key)
    problem.parallel_trials = (count,) if count > 1 else ()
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
    except Exception as error:
        if isinstance(error, InputError) or type(learner).__module__.startswith("queuesim."):
            raise
        raise InputError(f"learner {name} raised {type(error).__name__}: {error}") from error


def _checked(record: Record, problem: Problem, learner: str) -> Record:
    given = [f for f in ("weights", "gate", "table") if getattr(record, f) is not None]
    if not given:
        raise InputError(f"learner {learner} ended with no weights, gate or table")
    field = given[0]
    numbers: Floats = np.array(getattr(record, field), np.float64)
    if field == "gate":
        sound = numbers.shape == problem.gate_shape() and bool(np.isfinite(numbers).all())
    else:
        shape = (len(problem.names),) if field == "weights" else problem.trajectory().allowed.shape
        sound = (
            numbers.shape == shape and bool(numbers.min() >= 0) and np.allclose(numbers.sum(-1), 1)
        )
    if not sound or not 1 <= record.dwell == int(record.dwell):
        raise InputError(
            f"learner {learner} ended with {field} {numbers!s:.60} and dwell {record.dwell}, "
            f"which make no policy over {len(problem.names)} controllers"
        )
    only: dict[str, Any] = {"weights": None, "gate": None, "table": None, field: numbers}
    return replace(record, **only)
