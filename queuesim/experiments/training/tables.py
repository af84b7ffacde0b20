"""How learning went, as tables."""

from collections.abc import Callable

import pandas as pd

from queuesim.experiments.training.choosing import Choice
from queuesim.experiments.training.trials import MEASURES, Trial
from queuesim.learners.problems.problem import Answer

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


def curve(
    name: str, trials: list[Trial], choice: Choice, column: str, score: Callable[[Answer], float]
) -> pd.DataFrame:
    """The score of each trial's policy as it stood at its checkpoints.

    The last point is its answer, after its share of the slots that choosing took.
    """
    rows, scores = [], dict[int, float]()
    for number, (trial, final) in enumerate(zip(trials[:CURVES], choice.trials, strict=False)):
        end = trial.slots + choice.slots // len(trials)
        points = dict([*trial.checkpoints, (trial.slots, trial.answer), (end, final)])
        for slots, answer in points.items():
            if id(answer) not in scores:
                scores[id(answer)] = score(answer)
            rows.append((name, number, slots, scores[id(answer)]))
    return pd.DataFrame(rows, columns=["policy", "trial", "slots", column])
