"""`study`: do what `run` does at every point, and gather the results."""

from functools import partial
from typing import cast

from queuesim.analysis.reporting.study import finding, notes
from queuesim.analysis.studies import tables
from queuesim.analysis.studies.lines import lines_of
from queuesim.analysis.studies.planning import Plan
from queuesim.analysis.studies.values import place
from queuesim.experiments import running, sharing
from queuesim.findings import Findings, Progress, silent
from queuesim.setup import Setup
from queuesim.storage.journal import Row
from queuesim.storage.records.study import StudyPoint, StudyRecord

_KEPT = ("policies", "best", "load", "unit", "replay", "learning", "finding", "notes")


def study(plan: Plan, resources: sharing.Resources, progress: Progress) -> Findings[StudyRecord]:
    done, failed = sharing.finish(
        ([number] for number in range(len(plan.points))),
        lambda number: partial(_run, plan.setup(plan.points[number])),
        lambda number: f"at {place(plan.points[number])}",
        resources,
        partial(progress, "studying"),
    )
    points = {n: cast(StudyPoint, {"values": plan.points[n]} | row) for n, row in done.items()}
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


def _run(setup: Setup) -> Row:
    document = running.run(setup, 1, silent, exact=False).document
    return {key: document.get(key) for key in _KEPT}
