"""The tables of a study."""

from typing import Any

from queuesim.analysis.measurement.verdicts import furthest, shortfall
from queuesim.analysis.reporting.cells import Column, View, metric_column, plain, view
from queuesim.analysis.reporting.run_views import scores
from queuesim.analysis.reporting.source import Policies, Source, measured, ranked
from queuesim.analysis.reporting.targets import target_name, target_views
from queuesim.analysis.studies.values import ascending, written
from queuesim.findings import listed
from queuesim.storage.records.run import PolicyRecord
from queuesim.storage.records.study import StudyPoint, Values

ROWS = {True: 24, False: 400}  # in a terminal, and on the page; the CSV files have them all


def study_views(source: Source, brief: bool) -> list[View]:
    study, units = source.study, source.units
    found = [_limits(source)]
    answer = next((p for p in study["points"] if p["values"] == study.get("answer")), None)
    if answer:
        where = f" at {setting(answer['values'])}"
        found += target_views(units, _ranked(answer), where)
        found.append(scores(units, _ranked(answer), where))
    if not (brief and answer):
        found.append(_points(source))
    return [_shortened(each, ROWS[brief]) for each in found]


def setting(values: Values) -> str:
    return ", ".join(f"{key} = {shown(value)}" for key, value in values.items())


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else written(value)


def along(
    source: Source, key: str, points: list[StudyPoint], falling: bool = False
) -> list[StudyPoint]:
    """The points in order of this key."""
    size = ascending((point["values"][key] for point in points), source.scenario.get("slot"))
    return sorted(points, key=lambda point: size(point["values"][key]), reverse=falling)


def _ranked(point: StudyPoint) -> Policies:
    return {name: point["policies"][name] for name in ranked(point["policies"], point["best"])}


def _limits(source: Source) -> View:
    study = source.study
    *others, last = study["keys"]
    lines: dict[tuple[str, ...], list[PolicyRecord]] = {}  # by the other keys and the policy
    for point in along(source, last, study["points"]):
        for name, policy in point["policies"].items():
            labels = (*(shown(point["values"][key]) for key in others), name)
            lines.setdefault(labels, []).append(policy)
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for limit in study["limits"]:
        labels = (*(shown(limit["values"][key]) for key in others), limit["policy"])
        line = [policy for policy in lines.get(labels, ()) if "targets" in policy]
        met = [i for i, policy in enumerate(line) if policy["targets"] == "met"]
        # Just beyond the limits; or if there are none, where it comes nearest.
        near = sorted(line, key=shortfall)[:1]
        if met:
            near = [line[i] for i in (met[0] - 1, met[-1] + 1) if 0 <= i < len(line)]
        names = [target_name(source.units, furthest(policy)) for policy in near]
        obstacle = listed(list(dict.fromkeys(names))) if names else None
        rows[labels] = {**limit, "met": len(met), "obstacle": obstacle}
    places = {line: place for place, line in enumerate(dict.fromkeys(k[:-1] for k in rows))}
    rows = dict(sorted(rows.items(), key=lambda row: (places[row[0][:-1]], -row[1]["met"])))
    columns: list[Column] = [
        ("least", lambda limit: "never" if limit["least"] is None else shown(limit["least"])),
        plain("greatest", "greatest", shown),
        plain("held back by", "obstacle", str),
    ]
    title = f"Values of {last}, of those tried, at which every target is met"
    return view(title, rows, columns, (*others, "policy"), leading=True)


def _points(source: Source) -> View:
    units, keys = source.units, source.study["keys"]
    rows = {
        tuple(shown(point["values"][key]) for key in keys): {
            **point["policies"][point["best"]],
            "best": point["best"],
            "load": point["load"],
        }
        for point in source.study["points"]
    }
    columns = [plain("load", "load", "{:.1%}".format), plain("best policy", "best", str)]
    columns.append(plain("targets", "targets", str))
    if any(row.get("status", "stable") != "stable" for row in rows.values()):
        columns.append(plain("status", "status", str))
    columns += [metric_column(units, metric, True) for metric in (units.score, "delay")]
    if any(measured(row, "loss")["mean"] for row in rows.values()):
        columns.append(metric_column(units, "loss", False))
    delays = f", delay in {units.step}s" if units.queues and not units.seconds else ""
    title = f"The best policy at each point ({units.score} {units.of(units.score).unit}{delays})"
    return view(title, rows, columns, keys, leading=not source.study["limits"])


def _shortened(table: View, most: int) -> View:
    if len(table.rows) <= most:
        return table
    rows = [table.rows[round(i * (len(table.rows) - 1) / (most - 1))] for i in range(most)]
    return table._replace(title=f"{table.title}; {most} of {len(table.rows):,} rows", rows=rows)
