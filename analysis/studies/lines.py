"""The verdicts on the targets along a study's last key, with the other keys held."""

from dataclasses import dataclass
from typing import Any

from queuesim.analysis.measurement.verdicts import shortfall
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

    def meeting_on_whole_log(self, step: int) -> list[str]:
        """The policies that meet every target there, as well as on its held-out end."""
        worst = {name: self.record(name, step).get("whole_log") for name in self.policies()}
        return [name for name, target in worst.items() if target and target["verdict"] == "met"]

    def limit(self, policy: str) -> Limit:
        met = [self.values[step] for step in self.met(policy)] or [None]
        return {"policy": policy, "values": self.held, "least": met[0], "greatest": met[-1]}

    def open_steps(self, policy: str) -> list[int]:
        """Where a policy was cut short undecided, next to a point that is decided.

        Only there can a longer run move the answer. Until one is met, the nearest is open too.
        """
        steps = range(len(self.values))
        verdicts = [self.verdict(policy, step) for step in steps]
        decided = {step for step in steps if verdicts[step] in ("met", "missed")}
        undecided = [step for step in steps if verdicts[step] == "unclear"]
        near = {step for step in undecided if {step - 1, step + 1} & decided}
        if undecided and "met" not in verdicts:
            near.add(min(undecided, key=lambda step: shortfall(self.record(policy, step))))
        return [step for step in sorted(near) if self.record(policy, step).get("cut_short")]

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


def open_points(plan: Plan, points: dict[int, StudyPoint]) -> list[int]:
    """The numbers of the points at which some policy needs a longer run."""
    order = plan.ascending()
    found = {
        number * len(order) + order[step]
        for number, line in enumerate(lines_of(plan, points))
        for policy in line.policies()
        for step in line.open_steps(policy)
    }
    return sorted(found)
