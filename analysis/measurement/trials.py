"""A learner's intervals, which take in how much its trials differ."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.model.metrics import find
from queuesim.storage.records.run import Interval, estimates


def widen(policy: Judged, trials: Sequence[Judged]) -> None:
    """Stretch each interval of the whole system to hold that of the trials' mean as well.

    The means stay those of the policy itself. Trials are judged on the same numbers, so the error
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
