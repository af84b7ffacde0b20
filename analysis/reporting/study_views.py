"""The tables of a study."""

import json
from typing import Any

from queuesim.analysis.reporting.cells import NOTHING, Column, View, metric_column, plain, view
from queuesim.analysis.reporting.run_views import scores
from queuesim.analysis.reporting.source import Policies, Source, measured, ranked
from queuesim.analysis.reporting.targets import target_name, target_views
from queuesim.measurement.findings import listed
from queuesim.storage.records.study import Limit, StudyPoint, Values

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
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _ranked(point: StudyPoint) -> Policies:
    return {name: point["policies"][name] for name in ranked(point["policies"], point["best"])}


def _limits(source: Source) -> View:
    study = source.study
    *others, last = study["keys"]
    lines: dict[str, list[StudyPoint]] = {}
    for point in study["points"]:
        lines.setdefault(setting({key: point["values"][key] for key in others}), []).append(point)

    def obstacle(limit: Limit) -> str:
        """The targets that fail at the nearest points beyond the limits, or else at every point."""
        line = [
            p for p in lines.get(setting(limit["values"]), ()) if limit["policy"] in p["policies"]
        ]
        if all(isinstance(point["values"][last], int | float) for point in line):
            line.sort(key=lambda point: point["values"][last])
        failing = [
            [
                target_name(source.units, target["queue"], target["metric"])
                for target in point["policies"][limit["policy"]].get("verdicts", ())
                if target["verdict"] != "met"
            ]
            for point in line
        ]
        met = [i for i, names in enumerate(failing) if not names]
        if met:
            near = [failing[i] for i in (met[0] - 1, met[-1] + 1) if 0 <= i < len(line)]
        else:
            near = sorted(failing, key=len)[:1]
        names = list(dict.fromkeys(name for names in near for name in names))
        return listed(names, 3) if names else NOTHING

    def place(limit: Limit) -> tuple[int, int]:
        """Within each line of points, the policy that meets the targets most often comes first."""
        name = setting(limit["values"])
        records = (point["policies"].get(limit["policy"], {}) for point in lines.get(name, ()))
        return order.get(name, len(order)), -sum(r.get("targets") == "met" for r in records)

    order = {name: number for number, name in enumerate(lines)}
    rows = {
        (*(shown(limit["values"][key]) for key in others), limit["policy"]): limit
        for limit in sorted(study["limits"], key=place)
    }
    columns: list[Column] = [
        ("least", lambda limit: "never" if limit["least"] is None else shown(limit["least"])),
        plain("greatest", "greatest", shown),
        ("not met beyond that", obstacle),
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
