"""Which policy is best, and how far each of the others is from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from queuesim.analysis.measurement import tables, trials
from queuesim.analysis.measurement.statistics import Estimate, estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.analysis.measurement.verdicts import shortfall
from queuesim.findings import Findings
from queuesim.model.objective import loss_limit
from queuesim.model.types import Floats
from queuesim.storage.records.run import Learning, PolicyRecord, Run, estimates


@dataclass
class Learned:
    """What learning adds to a run."""

    learners: dict[str, Learning] = field(default_factory=dict)  # by the name of their policy
    trials: dict[str, list[Judged]] = field(default_factory=dict)  # where there are several
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the stem of their file


def compare(
    judged: dict[str, Judged],
    score: str,
    sign: int,
    engine: str,
    learned: Learned,
    free_loss: bool = False,
    by_servers: bool = False,
) -> Findings[Run]:
    """A run's findings, but for the words of its `finding`. A higher `sign` × score is better.

    `by_servers` is whether server time comes before the score, as it has no price.
    """
    for name, each in learned.trials.items():
        if learned.learners[name].get("averaged"):
            trials.average(judged[name], each)
        trials.widen(judged[name], each)
    scores = {name: estimates(policy.document)[score] for name, policy in judged.items()}
    documents = {name: each.document for name, each in judged.items()}
    contenders = _contenders(documents, free_loss, by_servers)
    best = contenders[0]
    for name in contenders[1:]:
        if sign * _paired(judged[name], judged[best]).mean() > 0:
            best = name
    for name, policy in judged.items():
        difference = estimate(_paired(policy, judged[best]))
        if None in (scores[name]["low"], scores[best]["low"]):
            difference = difference._replace(low=None, high=None)
        varying = [trials.error(each) for n, each in learned.trials.items() if n in (name, best)]
        if varying and name != best and difference.mean is not None and difference.low is not None:
            half = math.hypot(difference.mean - difference.low, *varying)
            difference = difference._replace(
                low=difference.mean - half, high=difference.mean + half
            )
        policy.document["difference"] = difference.record()
        if by_servers:
            policy.document["extra_servers"] = _extra_servers(policy, judged[best]).record()
    document = Run(
        engine=engine,
        policies=documents,
        learning=learned.learners.get("learned"),
        best=best,
        finding="",
        overloaded=all(policy.overloaded for policy in judged.values()),
        notes=list(learned.notes),
    )
    if rivals := {name: each for name, each in learned.learners.items() if name != "learned"}:
        document["compared"] = rivals
    found = tables.of_run(judged, score) | learned.tables
    if learned.trials:
        found["trials"] = trials.table(learned.trials, score)
    return Findings(document, found, learned.policies)


def _contenders(policies: dict[str, PolicyRecord], free_loss: bool, by_servers: bool) -> list[str]:
    """Those among which the score decides. Any that loses too many jobs is marked as it `sheds`."""

    def standing(policy: PolicyRecord) -> tuple[tuple[int, float], bool, bool]:
        # A growing queue's average may look small only because the run was short.
        grows = policy.get("status") == "unstable" and (free_loss or policy["cost"]["low"] is None)
        starves = free_loss and any(queue.get("starved") for queue in policy["queues"])
        return shortfall(policy), grows, starves

    front = min(map(standing, policies.values()))
    names = [name for name, policy in policies.items() if standing(policy) == front]
    if by_servers:  # the targets then limit the loss
        counts = {name: _server_count(policies[name]) for name in names}
        names = [name for name in names if math.isclose(counts[name], min(counts.values()))]
    if free_loss:
        losses = {name: estimates(policies[name])["loss"]["mean"] or 0 for name in names}
        for name in names:
            if losses[name] > loss_limit(losses.values()):
                policies[name]["sheds"] = True
    return [name for name in names if not policies[name].get("sheds")]


def _server_count(policy: PolicyRecord) -> float:
    return estimates(policy)["server_count"]["mean"] or 0


def _extra_servers(policy: Judged, best: Judged) -> Estimate:
    own, least = _server_count(policy.document), _server_count(best.document)
    if math.isclose(own, least):
        return Estimate(0.0, 0.0, 0.0)
    assert policy.server_counts is not None
    assert best.server_counts is not None
    count = min(len(policy.server_counts), len(best.server_counts))
    gaps = policy.server_counts[:count] - best.server_counts[:count]
    return estimate(gaps - gaps.mean() + (own - least))  # a learner's mean may be over its trials


def _paired(one: Judged, other: Judged) -> Floats:
    """The difference in each replication's score, over what both runs cover."""
    if one.spent and other.spent and max(one.spent) != max(other.spent):
        start = max(one.document["warmup"], other.document["warmup"])
        end = min(max(one.spent), max(other.spent))
        read = {start, end} <= one.spent.keys() & other.spent.keys()  # not if one has no warm-up
        if read and start <= end / 2:  # or else one had not settled before the other ended
            gaps = [one.spent[time] - other.spent[time] for time in (start, end)]
            return (gaps[1] - gaps[0]) / (end - start)
    count = min(len(one.scores), len(other.scores))
    return one.scores[:count] - other.scores[:count]
