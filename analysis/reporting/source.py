"""A result as tables and figures read it: its kind, its typed record, its tables and its units."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import pandas as pd

from queuesim.analysis.measurement.verdicts import shortfall
from queuesim.analysis.reporting.units import Units
from queuesim.errors import InputError, suggest
from queuesim.model import metrics
from queuesim.storage.records.plan import PlanRecord
from queuesim.storage.records.run import Interval, PolicyRecord, Run, TargetRecord
from queuesim.storage.records.solve import Solve
from queuesim.storage.records.study import StudyRecord
from queuesim.storage.records.sweep import SweepRecord

Policies = Mapping[str, PolicyRecord]
Names = str | Sequence[str] | None  # one, several or all
UNKNOWN = Interval(mean=None, low=None, high=None)


class Source:
    def __init__(
        self, provenance: dict[str, Any], document: dict[str, Any], tables: dict[str, pd.DataFrame]
    ) -> None:
        self.provenance, self.document, self.tables = provenance, document, tables
        self.kind: str = provenance["kind"]
        self.scenario: dict[str, Any] = provenance["scenario"]
        self.units = Units.read(self.scenario, document.get("unit"))

    @property
    def run(self) -> Run:
        return cast(Run, self.document)

    @property
    def plan(self) -> PlanRecord:
        return cast(PlanRecord, self.document)

    @property
    def solve(self) -> Solve:
        return cast(Solve, self.document)

    @property
    def sweep(self) -> SweepRecord:
        return cast(SweepRecord, self.document)

    @property
    def study(self) -> StudyRecord:
        return cast(StudyRecord, self.document)

    @cached_property
    def policies(self) -> list[str]:
        """In the scenario's order."""
        parts: Sequence[Any] = self.study["points"] if self.kind == "study" else [self.document]
        return list(dict.fromkeys(name for part in parts for name in part["policies"]))

    @property
    def queues(self) -> list[str]:
        return [queue["name"] for queue in self.scenario.get("queues", ())]


def measured(part: Mapping[str, Any], metric: str) -> Interval:
    """A policy's or a queue's metric. The few jobs that an unstable one serves would flatter it."""
    record = metrics.find(metric)
    hidden = record and record.of_served and part.get("status") == "unstable"
    found: Interval = UNKNOWN if hidden else part.get(metric) or UNKNOWN
    return found


def endless(units: Units, part: Mapping[str, Any], metric: str) -> str | None:
    """The word to show in place of a figure that would only tell how long the run was."""
    record = metrics.find(metric)
    if not (record.unbounded if record else not units.discounted):
        return None
    if part.get("status") == "unstable":
        return "unstable"
    is_mean = not (record and record.rank)
    words = {"infinite": "infinite", "inestimable": "unknown"}
    return words.get(part.get("heavy_tail", "")) if is_mean else None


def part_of(policy: Mapping[str, Any], queue: str | None) -> Mapping[str, Any]:
    """One queue's share of a policy's record, or with None the whole."""
    if queue is None:
        return policy
    return next((q for q in policy.get("queues", ()) if q["name"] == queue), {})


def targets_of(policies: Policies) -> dict[tuple[str | None, str], dict[str, TargetRecord]]:
    """By queue and metric, and then by policy. An implied limit on loss needs some loss."""
    found: dict[tuple[str | None, str], dict[str, TargetRecord]] = {}
    for name, policy in policies.items():
        for target in policy.get("verdicts", ()):
            found.setdefault((target["queue"], target["metric"]), {})[name] = target
    return {
        key: targets
        for key, targets in found.items()
        if any(not t.get("implied") or t["mean"] or t["verdict"] != "met" for t in targets.values())
    }


def within(target: Mapping[str, Any]) -> Interval:
    """The share of all jobs that were within a target's limit."""
    mean, low, high = (target.get(key) for key in ("within", "within_low", "within_high"))
    return Interval(mean=mean, low=low, high=high)


def ranked(policies: Policies, best: str) -> list[str]:
    """The best first, and then by targets met, server time if it counts, jobs kept and cost."""

    def rank(name: str) -> tuple[Any, ...]:
        policy = policies[name]
        score = policy["cost"]["mean"] if "cost" in policy else -(policy["reward"]["mean"] or 0)
        unstable, sheds = policy.get("status") == "unstable", policy.get("sheds", False)
        servers = policy.get("extra_servers", UNKNOWN)["mean"] or 0
        return name != best, shortfall(policy), unstable, servers, sheds, score or 0

    return sorted(policies, key=rank)


def chosen(wanted: Names, known: Sequence[str], what: str) -> list[str]:
    """Those that a user asks for, or else all."""
    if wanted is None:
        return list(known)
    names = list(wanted) if isinstance(wanted, list | tuple) and wanted else [wanted]
    for name in names:
        if name not in known:
            advice = suggest(str(name), known) if known else "it has none to choose from"
            raise InputError(f"this figure has no {what} {name!r}; {advice}")
    return [str(name) for name in names]
