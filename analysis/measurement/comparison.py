"""Which policy is best, and how far each of the others is from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from queuesim.analysis.measurement import tables, trials
from queuesim.analysis.measurement.statistics import estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.analysis.measurement.verdicts import shortfall
from queuesim.findings import Findings
from queuesim.storage.records.run import Learning, Run, estimates


@dataclass
class Learned:
    """What learning adds to a run."""

    learners: dict[str, Learning] = field(default_factory=dict)  # by the name of their policy
    trials: dict[str, list[Judged]] = field(default_factory=dict)  # where there are several
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the stem of their file


def compare(
    judged: dict[str, Judged], score: str, sign: int, engine: str, learned: Learned
) -> Findings[Run]:
    """A run's findings, but for the words of its `finding`. A higher `sign` × score is better."""
    for name, each in learned.trials.items():
        trials.widen(judged[name], each)
    scores = {name: estimates(policy.document)[score] for name, policy in judged.items()}

    def rank(name: str) -> tuple[tuple[int, float], bool, float]:
        policy, found = judged[name].document, scores[name]
        # A growing queue's average may look small only because the run was short.
        growing = policy.get("status") == "unstable" and found["low"] is None
        return shortfall(policy), growing, -sign * (found["mean"] or 0)

    best = min(judged, key=rank)
    for name, policy in judged.items():
        difference = estimate(policy.scores - judged[best].scores)
        if None in (scores[name]["low"], scores[best]["low"]):
            difference = difference._replace(low=None, high=None)
        varying = [trials.error(each) for n, each in learned.trials.items() if n in (name, best)]
        if varying and name != best and difference.mean is not None and difference.low is not None:
            half = math.hypot(difference.mean - difference.low, *varying)
            difference = difference._replace(
                low=difference.mean - half, high=difference.mean + half
            )
        policy.document["difference"] = difference.record()
    document = Run(
        engine=engine,
        policies={name: policy.document for name, policy in judged.items()},
        learning=learned.learners.get("learned"),
        best=best,
        finding="",
        notes=[*learned.notes, *(note for policy in judged.values() for note in policy.notes)],
    )
    if rivals := {name: each for name, each in learned.learners.items() if name != "learned"}:
        document["compared"] = rivals
    found = tables.of_run(judged, score) | learned.tables
    if learned.trials:
        found["trials"] = trials.table(learned.trials, score)
    return Findings(document, found, learned.policies)
