"""`study`: do what `run` does at every point, and gather the results."""

from functools import partial
from typing import cast

from queuesim.analysis.reporting.study import finding, notes
from queuesim.analysis.studies import tables
from queuesim.analysis.studies.lines import lines_of, open_points
from queuesim.analysis.studies.planning import Plan
from queuesim.analysis.studies.values import place
from queuesim.experiments import running, sharing
from queuesim.findings import Findings, Progress, silent
from queuesim.setup import Setup
from queuesim.storage.journal import Row
from queuesim.storage.records.study import StudyPoint, StudyRecord

_KEPT = ("policies", "best", "load", "unit", "replay", "learning", "finding", "notes")


def study(plan: Plan, resources: sharing.Resources, progress: Progress) -> Findings[StudyRecord]:
    points, failed = _run_points(plan, resources, progress)
    lines, units = lines_of(plan, points), {point["unit"] for point in points.values()}
    document: StudyRecord = {
        "keys": list(plan.axes),
        "unit": units.pop() if len(units) == 1 else None,
        "points": list(points.values()),
        "limits": [line.limit(policy) for line in lines for policy in line.policies()],
        "failures": [{"values": plan.points[n], "error": error} for n, error in failed.items()],
        "answer": None,
        "finding": "",
        "notes": [],
    }
    scenario = plan.scenario.document()
    document["finding"], document["answer"] = finding(document, lines, scenario)
    document["notes"] = notes(document, scenario)
    return Findings(document, tables.of_study(document, plan.axes))


def _run_points(
    plan: Plan, resources: sharing.Resources, progress: Progress
) -> tuple[dict[int, StudyPoint], dict[int, str]]:
    """Every point briefly, and then in full those that may move the answer, until none is left.

    A point's second run is the task whose number is its own plus the number of points.
    """
    count, points, failed = len(plan.points), dict[int, StudyPoint](), dict[int, str]()

    def task(number: int) -> sharing.Work:
        policies = points[number - count]["policies"] if number >= count else {}
        undecided = [name for name, policy in policies.items() if policy["targets"] == "unclear"]
        return partial(_run, plan.setup(plan.points[number % count]), undecided)

    numbers, tried = list(range(count)), set[int]()
    while numbers:
        done, errors = sharing.finish(
            ([number] for number in numbers),
            task,
            lambda number: f"at {place(plan.points[number % count])}",
            resources,
            partial(progress, "looking closer" if tried else "studying"),
        )
        for n in (number for number in numbers if number in done):
            points[n % count] = cast(StudyPoint, {"values": plan.points[n % count]} | done[n])
        failed |= {number: error for number, error in errors.items() if number < count}
        tried.update(numbers)
        numbers = [n + count for n in open_points(plan, points) if n + count not in tried]
    return points, failed


def _run(setup: Setup, in_full: list[str]) -> Row:
    """With no targets there is no answer to be near, so all the policies are run in full."""
    brief = {*setup.policies, *setup.learners}.difference(in_full) if setup.targets else ()
    document = running.run(setup, 1, silent, exact=False, brief=brief).document
    return {key: document.get(key) for key in _KEPT}
