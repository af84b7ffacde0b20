"""A result as views and figures read it: its kind, its typed record, its tables and its units."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from queuesim.analysis.measurement.verdicts import shortfall
from queuesim.analysis.reporting.units import Units
from queuesim.errors import InputError, suggest
from queuesim.model import metrics
from queuesim.storage.records.run import Interval, PolicyRecord, Run, TargetRecord
from queuesim.storage.records.solve import Solve
from queuesim.storage.records.study import StudyRecord
from queuesim.storage.records.sweep import SweepRecord

if TYPE_CHECKING:
    from queuesim.analysis.result import Result

Policies = Mapping[str, PolicyRecord]
Names = str | Sequence[str] | None  # one, several or all
UNKNOWN = Interval(mean=None, low=None, high=None)


class Source:
    def __init__(self, result: "Result") -> None:
        self.kind, self.name, self.tables = result.kind, result.name, result.tables
        self.scenario: dict[str, Any] = result.provenance["scenario"]
        self._document = result.document
        self.units = Units(
            seconds=result.document.get("unit"),
            continuous=self.scenario.get("time") == "continuous",
            discounted=bool(self.scenario.get("discount")),
            queues=bool(self.scenario.get("queues")),
        )

    @property
    def run(self) -> Run:
        return cast(Run, self._record("run"))

    @property
    def solve(self) -> Solve:
        return cast(Solve, self._record("solve"))

    @property
    def sweep(self) -> SweepRecord:
        return cast(SweepRecord, self._record("sweep"))

    @property
    def study(self) -> StudyRecord:
        return cast(StudyRecord, self._record("study"))

    @cached_property
    def policies(self) -> list[str]:
        """In the scenario's order."""
        parts: Sequence[Any] = self.study["points"] if self.kind == "study" else [self._document]
        return list(dict.fromkeys(name for part in parts for name in part["policies"]))

    @property
    def queues(self) -> list[str]:
        return [queue["name"] for queue in self.scenario.get("queues", ())]

    def _record(self, kind: str) -> dict[str, Any]:
        assert self.kind == kind
        return self._document


def measured(part: Mapping[str, Any], metric: str) -> Interval:
    """A policy's or a queue's metric. The few jobs that an unstable one serves would flatter it."""
    record = metrics.find(metric)
    hidden = record and record.of_served and part.get("status") == "unstable"
    found: Interval = UNKNOWN if hidden else part.get(metric) or UNKNOWN
    return found


def part_of(policy: Mapping[str, Any], queue: str | None) -> Mapping[str, Any]:
    """One queue's share of a policy's record, or with None the whole."""
    if queue is None:
        return policy
    return next((q for q in policy.get("queues", ()) if q["name"] == queue), {})


def targets_of(policies: Policies) -> dict[tuple[str | None, str], dict[str, TargetRecord]]:
    """By queue and metric, and then by policy."""
    found: dict[tuple[str | None, str], dict[str, TargetRecord]] = {}
    for name, policy in policies.items():
        for target in policy.get("verdicts", ()):
            found.setdefault((target["queue"], target["metric"]), {})[name] = target
    return found


def ranked(policies: Policies, best: str) -> list[str]:
    """The best first, and then by targets met and by cost."""

    def rank(name: str) -> tuple[bool, tuple[int, float], bool, float]:
        policy = policies[name]
        score = policy["cost"]["mean"] if "cost" in policy else -(policy["reward"]["mean"] or 0)
        return name != best, shortfall(policy), policy.get("status") == "unstable", score or 0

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
