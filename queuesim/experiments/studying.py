"""`study`: do what `run` does at every point, and gather the results."""

from collections import Counter
from functools import partial
from typing import cast

from queuesim.analysis.studies import answer, tables
from queuesim.analysis.studies.lines import lines_of
from queuesim.analysis.studies.planning import Plan
from queuesim.analysis.studies.values import place
from queuesim.experiments import running, sharing
from queuesim.findings import Findings, Progress, silent
from queuesim.setup import Setup
from queuesim.storage.journal import Row
from queuesim.storage.records.study import StudyPoint, StudyRecord, Values

NOTES = 5  # the most that are shown of one point
_KEPT = ("policies", "best", "load", "unit", "learning", "finding", "notes")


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
    finding, answering = answer.finding(list(plan.axes), lines, list(points.values()))
    document: StudyRecord = {
        "keys": list(plan.axes),
        "unit": units.pop() if len(units) == 1 else None,
        "points": list(points.values()),
        "limits": [line.limit(policy) for line in lines for policy in line.policies()],
        "failures": [{"values": plan.points[n], "error": error} for n, error in failed.items()],
        "answer": answering,
        "finding": finding,
        "notes": _notes(list(points.values()), answering, len(failed)),
    }
    return Findings(document, tables.of_study(document, plan.axes))


def _run(setup: Setup) -> Row:
    document = running.run(setup, 1, silent, exact=False).document
    return {key: document.get(key) for key in _KEPT}


def _notes(points: list[StudyPoint], answering: Values | None, failures: int) -> list[str]:
    """Those of every point, then those of the point that the finding rests on, and one other."""
    counts = Counter(note for point in points for note in dict.fromkeys(point["notes"]))
    common = [note for note, count in counts.items() if count == len(points)]
    own = [
        (point["values"], notes)
        for point in points
        if (notes := [note for note in point["notes"] if note not in common])
    ]
    shown = [(at, note) for at, notes in own if at == answering for note in notes[:NOTES]]
    shown += [(at, notes[0]) for at, notes in own if at != answering][:1]
    said = [f"At {place(at)}: {note}" for at, note in shown]
    if more := sum(len(notes) for _, notes in own) - len(shown):
        said.append(f"Further notes, which the JSON gives with their points: {more:,}.")
    if failures:
        said.append(
            f"Points that failed: {failures:,}. They are listed under failures, "
            "and the same command tries them again."
        )
    return common + said
