"""How learning went, as tables."""

import numpy as np
import pandas as pd

from queuesim.experiments.training.choosing import Choice
from queuesim.experiments.training.trials import MEASURES, Trial
from queuesim.model.scheduling import index_rule
from queuesim.model.scheduling.built_in import record_of
from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Policy
from queuesim.model.system import System
from queuesim.problems.problem import Problem

CURVES = 25  # trials; more would not change their band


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


def coefficients(policy: Policy, system: System) -> dict[str, pd.DataFrame]:
    """An index rule's, by name. Pools that have no choice are left out."""
    if not (isinstance(policy, Scheduler) and policy.kind == "index" and record_of(policy)):
        return {}
    names = index_rule.features(system.names)
    pools, rows = index_rule.rows_of(np.array(policy.params), len(system.queues))
    found = [
        (system.pools[pool].name, system.names[int(row[index_rule.QUEUE])], feature, value)
        for pool, row in zip(pools, rows, strict=True)
        if np.count_nonzero(pools == pool) > 1
        for column, (feature, value) in enumerate(zip(names, row[1:], strict=True), 1)
        if value or column != index_rule.HERE
    ]
    columns = ["pool", "queue", "feature", "coefficient"]
    return {"coefficients": pd.DataFrame(found, columns=columns)} if found else {}


def curve(
    name: str, trials: list[Trial], choice: Choice, problem: Problem, lanes: int, length: int
) -> pd.DataFrame:
    """The score of each trial's policy as it stood at its checkpoints, all on the same numbers.

    The last point is its answer, after its share of the slots that choosing took.
    """
    (score, sign), rows = problem.score, []
    for number, (trial, final) in enumerate(zip(trials[:CURVES], choice.trials, strict=False)):
        end = trial.slots + choice.slots // len(trials)
        points = dict([*trial.checkpoints, (trial.slots, trial.answer), (end, final)])
        scores: dict[int, float] = {}
        for slots, answer in points.items():
            if id(answer) not in scores:
                scores[id(answer)] = sign * float(
                    np.mean(problem.assess(answer, lanes, length).cost)
                )
            rows.append((name, number, slots, scores[id(answer)]))
    return pd.DataFrame(rows, columns=["policy", "trial", "slots", score])
