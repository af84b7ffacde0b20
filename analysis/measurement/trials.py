"""A learner's intervals, which take in how much its trials differ."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.analysis.measurement.verdicts import shortfall
from queuesim.model.metrics import find
from queuesim.storage.records.run import Interval, estimates


def average(policy: Judged, trials: Sequence[Judged]) -> None:
    """Give a policy the means over its trials, and the status and verdicts of the worst of them."""
    documents = [trial.document for trial in trials]
    worst = max(documents, key=lambda each: (shortfall(each), each.get("status") == "unstable"))
    policy.document = copy.deepcopy(worst)
    parts: list[list[Any]] = [
        [each, *each.get("queues", ())] for each in (policy.document, *documents)
    ]
    for own, *theirs in zip(*parts, strict=True):
        found = [estimates(each) for each in theirs]
        for name in estimates(own):
            for end in "mean", "low", "high":
                values: list[Any] = [each[name][end] if name in each else None for each in found]
                own[name][end] = None if None in values else float(np.mean(values))
    policy.scores = np.mean([trial.scores for trial in trials], axis=0)
    policy.spent = {}  # trials may have run for different times, so each is taken whole


def widen(policy: Judged, trials: Sequence[Judged]) -> None:
    """Stretch each interval of the whole system to hold that of the trials' mean as well.

    The means stay as they are. Trials are judged on the same numbers, so the error
    of those numbers does not average out, and is added to the error between trials.
    """
    each = [estimates(trial.document) for trial in trials]
    for name, own in estimates(policy.document).items():
        theirs = [found[name] for found in each if name in found]
        centre, low, _ = estimate(np.array([found["mean"] for found in theirs], np.float64))
        if centre is None or low is None or own["low"] is None or own["high"] is None:
            continue
        half = math.hypot(centre - low, max(map(_half, theirs)))
        least = -math.inf if name == "reward" else 0.0
        most = 1.0 if (metric := find(name)) and metric.unit == "share" else math.inf
        policy.document[name] |= {  # type: ignore[literal-required]
            "low": min(own["low"], max(centre - half, least)),
            "high": max(own["high"], min(centre + half, most)),
        }


def error(trials: Sequence[Judged]) -> float:
    """The half-width that the trials' differences alone give to their mean score."""
    mean, low, _ = estimate(np.array([trial.scores.mean() for trial in trials]))
    return 0.0 if mean is None or low is None else mean - low


def table(trials: Mapping[str, Sequence[Judged]], score: str) -> pd.DataFrame:
    rows = [
        (name, number, *estimates(trial.document)[score].values(), trial.document.get("targets"))
        for name, judged in trials.items()
        for number, trial in enumerate(judged)
    ]
    found = pd.DataFrame(rows, columns=["policy", "trial", score, "low", "high", "targets"])
    found = found.astype(dict.fromkeys([score, "low", "high"], float))
    return found if found["targets"].notna().any() else found.drop(columns="targets")


def _half(interval: Interval) -> float:
    low, high = interval["low"], interval["high"]
    return 0.0 if low is None or high is None else (high - low) / 2
