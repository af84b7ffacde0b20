"""The verdicts on the targets along a study's last key, with the other keys held."""

from dataclasses import dataclass
from typing import Any

from queuesim.analysis.studies.planning import Plan
from queuesim.storage.records.run import PolicyRecord, Verdict
from queuesim.storage.records.study import Limit, StudyPoint, Values


@dataclass(frozen=True)
class Line:
    held: Values  # the other keys
    values: list[Any]  # of the last key, from the least
    points: list[StudyPoint | None]  # one a value; None where it failed

    def policies(self) -> list[str]:
        """Those that have targets to meet."""
        everywhere = (each for point in self.points if point for each in point["policies"].items())
        return list(dict.fromkeys(name for name, policy in everywhere if policy.get("targets")))

    def record(self, policy: str, step: int) -> PolicyRecord:
        point = self.points[step]
        return point["policies"].get(policy, {}) if point else {}

    def verdict(self, policy: str, step: int) -> Verdict | None:
        return self.record(policy, step).get("targets")

    def met(self, policy: str) -> list[int]:
        """The steps at which it meets every target."""
        return [step for step in range(len(self.values)) if self.verdict(policy, step) == "met"]

    def limit(self, policy: str) -> Limit:
        met = [self.values[step] for step in self.met(policy)] or [None]
        return {"policy": policy, "values": self.held, "least": met[0], "greatest": met[-1]}

    def reversed(self) -> "Line":
        return Line(self.held, self.values[::-1], self.points[::-1])


def lines_of(plan: Plan, points: dict[int, StudyPoint]) -> list[Line]:
    """`points` holds those that finished, by their numbers in the plan."""
    (*others, last), order = plan.axes, plan.ascending()
    return [
        Line(
            {key: plan.points[first][key] for key in others},
            [plan.axes[last][step] for step in order],
            [points.get(first + step) for step in order],
        )
        for first in range(0, len(plan.points), len(order))
    ]
