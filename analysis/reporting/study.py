"""A study in words. Its finding claims only what the points that were run have shown."""

import re
from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from queuesim.analysis.measurement.verdicts import furthest, shortfall
from queuesim.analysis.reporting import fleet
from queuesim.analysis.reporting.run import capital, distinct, leaders, opening, scores
from queuesim.analysis.reporting.source import Source, endless, measured, ranked
from queuesim.analysis.reporting.sweep import failures
from queuesim.analysis.reporting.tables import (
    Column,
    Table,
    loss_column,
    metric_column,
    plain,
    table,
)
from queuesim.analysis.reporting.targets import doubt, on_whole_log, standing, target_tables
from queuesim.analysis.reporting.units import Units, counts_servers, percent, shown
from queuesim.analysis.studies.lines import Line
from queuesim.analysis.studies.values import ascending
from queuesim.findings import listed, number
from queuesim.storage.records.study import StudyPoint, StudyRecord, Values

ROWS = {True: 24, False: 400}  # in a terminal, and on the page; the CSV files have them all


def finding(
    study: StudyRecord, lines: list[Line], scenario: Mapping[str, Any]
) -> tuple[str, Values | None]:
    """The sentences, and the point that they rest on."""
    units = Units.read({**scenario, "study": [p["values"] for p in study["points"]]}, study["unit"])
    key, lines = study["keys"][-1], [line for line in lines if line.policies()]
    where: Values | None = None
    if leanest := _least_server_time(study["points"], key, units):
        text, where = leanest
    elif not lines:
        text = _ranking(study["points"], units)
    elif not any(line.met(name) for line in lines for name in line.policies()):
        text, where = _nearest(study["points"], units)
    elif (least := _seeks_least(key, lines)) is None:
        text, where = _values_met(key, lines, units)
    else:
        text, where = _limit(key, least, lines, units)
    return opening(text, study["points"]), where


def notes(study: StudyRecord, scenario: Mapping[str, Any]) -> list[str]:
    """Those that every point has, and those of the point that the finding rests on."""
    units, points = Units.read(scenario, study["unit"]), study["points"]
    counts = Counter(note for point in points for note in dict.fromkeys(point["notes"]))
    said = [note for note, count in counts.items() if count == len(points)]
    own = [(p["values"], note) for p in points for note in p["notes"] if note not in said]
    told = [each for each in own if each[0] == study["answer"]] or own[:1]
    said += [f"With {units.point(values)}: {note}" for values, note in told]
    if more := len(own) - len(told):
        said.append(f"Further notes, which the JSON gives with their points: {more:,}.")
    return said + failures("Points", len(study["failures"]))


class _Edge(NamedTuple):
    """Where the targets begin to be met, along a line that starts at its hard end."""

    possible: int  # the first step that may meet them: none between it and `sure` is missed
    sure: int  # the first that does
    names: list[str]  # those that meet them there, from the best


def _edge(line: Line, names: list[str]) -> _Edge | None:
    sure = min((step for name in names for step in line.met(name)), default=None)
    if sure is None or not (point := line.points[sure]):
        return None
    possible = sure
    while possible and any(line.verdict(name, possible - 1) != "missed" for name in names):
        possible -= 1
    order = ranked(distinct(point), point["best"])
    met = [name for name in names if line.verdict(name, sure) == "met"]
    return _Edge(possible, sure, [name for name in order if name in met] or met)


def _seeks_least(key: str, lines: list[Line]) -> bool | None:
    """Whether the least value is the hard end. For most keys only the verdicts tell, if any do."""
    if key == "traffic" or counts_servers(key):
        return key != "traffic"
    if not all(type(v) is not bool and shown(v)[:1].isdigit() for v in lines[0].values):
        return None
    ends = {
        (line.verdict(name, 0) == "met", line.verdict(name, -1) == "met")
        for line in lines
        for name in line.policies()
    }
    rising, falling = (False, True) in ends, (True, False) in ends
    return None if rising == falling else rising


def _limit(key: str, least: bool, lines: list[Line], units: Units) -> tuple[str, Values]:
    """The fewest servers, the most traffic or the like; a range, where points are unclear."""
    lines = lines if least else [line.reversed() for line in lines]
    line, edge = next((each, e) for each in lines if (e := _edge(each, each.policies())))
    leader, them = edge.names[0], "the targets"
    if counts_servers(key):
        subject, further = f"the fewest {units.key(key)} that meet {them} are", "fewer"
    else:
        most = "least" if least else "most" if key == "traffic" else "greatest"
        subject = f"the {most} {units.key(key)} that meets {them} is"
        further = "less" if least else "more"

    def value(step: int) -> str:
        return shown(line.values[step]) + "×" * (key == "traffic")

    def span(found: _Edge | None) -> str:
        if found is None:
            return "none of those tried"
        ends = sorted({found.possible, found.sure}, reverse=not least)
        return " to ".join(map(value, ends)) + f" or {further}" * (found.possible == 0)

    held = f"with {units.point(line.held)}, " if line.held else ""
    sentences = [f"{held}{subject} {span(edge)}, under {listed(edge.names)}."]
    if edge.possible < edge.sure:
        failed = None in line.points[edge.possible : edge.sure]
        why = "a point failed" if failed else "the verdicts are unclear"
        sentences.append(f"They are met at {value(edge.sure)}; with {further}, {why}.")
    if edge.possible:
        sentences.append(_missed(line, edge.possible - 1, leader, key, units))
    else:
        sentences.append(f"The range tried ends at {value(0)}.")
    easier = range(edge.sure + 1, len(line.values))
    if again := [value(step) for step in easier if line.verdict(leader, step) == "missed"]:
        sentences.append(f"But {leader} misses them again at {listed(again)}.")
    if lines[1:]:
        others = [
            f"{span(_edge(each, each.policies()))} with {units.point(each.held)}"
            for each in lines
            if each is not line
        ]
    else:
        edges = {name: _edge(line, [name]) for name in line.policies()}
        later = [(e.sure if e else inf, name) for name, e in edges.items()]
        others = [f"{span(edges[n])} under {n}" for step, n in sorted(later) if step > edge.sure]
    if others:
        sentences.append(f"It is {listed(others, 4)}.")
    if on_whole_log(units, leader, line.record(leader, edge.sure)):
        holding = (
            f"{value(step)}, under {listed(names)}"
            for step in range(edge.sure, len(line.values))
            if (names := line.meeting_on_whole_log(step))
        )
        sentences.append(f"For the whole log too, it is {next(holding, span(None))}.")
    return " ".join(sentences), line.held | {key: line.values[edge.sure]}


def _least_server_time(
    points: list[StudyPoint], key: str, units: Units
) -> tuple[str, Values] | None:
    """Where scalers are ranked by it: the point that needs least, and the best that is fixed."""
    met = {
        (number, name): policy
        for number, point in enumerate(points)
        for name, policy in distinct(point).items()
        if policy.get("targets") == "met"
    }
    if not any("extra_servers" in policy for policy in met.values()):
        return None
    # Less traffic or a quicker start-up would need less too, but those are not for choosing.
    if not all(re.search(r"^scalers|^server.*count$", each) for each in points[0]["values"]):
        return None

    def need(each: tuple[int, str]) -> tuple[float, ...]:
        return tuple(
            round(measured(met[each], m)["mean"] or 0, 9) for m in ("server_count", "cost")
        )

    def told(each: tuple[int, str]) -> str:
        start = " at first" * (counts_servers(key) and bool(met[each].get("scales")))
        where = units.point(points[each[0]]["values"])
        return f"{fleet.server_time(units, met[each])}, under {each[1]} with {where}{start}"

    least = min(met, key=need)
    text = f"the least {units.server.one} time that meets the targets is {told(least)}."
    if others := [each for each in met if met[each].get("scales") != met[least].get("scales")]:
        other = min(others, key=need)
        text += (
            f" {'With' if met[other].get('scales') else 'Without'} a scaler, it is {told(other)}."
        )
    text += f" {on_whole_log(units, least[1], met[least])}"
    return text.rstrip(), points[least[0]]["values"]


def _missed(line: Line, step: int, name: str, key: str, units: Units) -> str:
    how = standing(units, furthest(line.record(name, step)))
    return f"With {units.point({key: line.values[step]})}, {name} misses the target on {how}."


def _values_met(key: str, lines: list[Line], units: Units) -> tuple[str, Values]:
    """Where neither end is the hard one."""
    line = next(line for line in lines if _edge(line, line.policies()))
    leader = max(line.policies(), key=lambda name: len(line.met(name)))
    met, steps = line.met(leader), range(len(line.values))
    equals = [name for name in line.policies() if line.met(name) == met]
    held = f"with {units.point(line.held)}, " if line.held else ""
    values = listed([shown(line.values[step]) for step in met])
    sentences = [
        f"{held}the targets are met at {units.key(key)} = {values}, under {listed(equals)}."
    ]
    if missed := [step for step in steps if line.verdict(leader, step) == "missed"]:
        nearest = min(missed, key=lambda step: min(abs(step - each) for each in met))
        sentences.append(_missed(line, nearest, leader, key, units))
    if unclear := [shown(line.values[s]) for s in steps if line.verdict(leader, s) == "unclear"]:
        sentences.append(f"The verdict on {leader} is unclear at {listed(unclear)}.")
    for step in met:
        name = f"{leader} at {shown(line.values[step])}"
        if whole := on_whole_log(units, name, line.record(leader, step)):
            sentences.append(whole)
            break
    return " ".join(sentences), line.held | {key: line.values[met[0]]}


def _nearest(points: list[StudyPoint], units: Units) -> tuple[str, Values]:
    tried = [(p, n, each) for p in points for n, each in distinct(p).items() if "targets" in each]
    # Among unstable points, all of which fall short without end, the least loaded is the nearest.
    point, name, policy = min(tried, key=lambda each: (shortfall(each[2]), each[0]["load"] or inf))
    target, unclear = furthest(policy), policy["targets"] == "unclear"
    meets, stands = ("is shown to meet", "is unclear on") if unclear else ("meets", "misses on")
    return (
        f"no policy tried {meets} the targets at any point. The nearest is {name} with "
        f"{units.point(point['values'])}, which {stands} {standing(units, target)}.{doubt(target)}",
        point["values"],
    )


def _ranking(points: list[StudyPoint], units: Units) -> str:
    """Without targets: which policy is best where, and how its score varies."""
    best = [(point, point["policies"][point["best"]]) for point in points]
    steady = [(point, each) for point, each in best if not endless(units, each, units.score)]
    total, sentences = f"of the {len(points):,} points", []
    if steady and any(len(distinct(point)) > 1 for point in points):
        wins = Counter(name for point, _ in steady for name in leaders(point))
        (leader, most), *rest = wins.most_common()
        counts = listed([f"{most:,} {total}", *(f"{name} at {n:,}" for name, n in rest)])
        sentences.append(f"{leader} is the best, or cannot be told from it, at {counts}.")
    if steady:
        steady.sort(key=lambda each: measured(each[1], units.score)["mean"] or 0)
        ends = dict.fromkeys(
            f"{number(measured(policy, units.score)['mean'])} with {units.point(point['values'])}"
            + (f" (loss {percent(loss)})" if (loss := measured(policy, "loss")["mean"]) else "")
            for point, policy in (steady[0], steady[-1])
        )
        what = f"{'best ' * bool(sentences)}{'number of ' * units.counts_jobs}"
        verb = "runs from" if len(ends) > 1 else "is"
        sentences.append(f"the {what}{units.label(units.score)} {verb} {' to '.join(ends)}.")
    if rest_count := len(points) - len(steady):
        sentences.append(
            f"at {rest_count:,} {total}, no policy tried is shown to have a finite backlog."
        )
    return " ".join([sentences[0], *map(capital, sentences[1:])])


def tables(source: Source, brief: bool) -> list[Table]:
    study, units = source.study, source.units
    found = [_limits(source)]
    answer = next((p for p in study["points"] if p["values"] == study.get("answer")), None)
    if answer:
        where = f" with {units.point(answer['values'])}"
        policies = {n: answer["policies"][n] for n in ranked(answer["policies"], answer["best"])}
        found += [*target_tables(units, policies, where), scores(units, policies, where)]
        found += [] if brief else [fleet.fleet_table(units, policies, where)]
    if not (brief and answer):
        found.append(_points(source))
    return [_shortened(each, ROWS[brief]) for each in found]


def along(
    source: Source, key: str, points: list[StudyPoint], falling: bool = False
) -> list[StudyPoint]:
    """The points in order of this key."""
    size = ascending((point["values"][key] for point in points), source.scenario.get("slot"))
    return sorted(points, key=lambda point: size(point["values"][key]), reverse=falling)


def _limits(source: Source) -> Table:
    study, units = source.study, source.units
    *others, last = study["keys"]
    points = along(source, last, study["points"])
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for limit in study["limits"]:
        held, name = limit["values"], limit["policy"]
        line = [
            (point["values"][last], point["policies"][name])
            for point in points
            if held.items() <= point["values"].items()
            if "targets" in point["policies"].get(name, {})
        ]
        policies = [policy for _, policy in line]
        met = [step for step, policy in enumerate(policies) if policy["targets"] == "met"]
        # Just beyond the limits; or if there are none, where it comes nearest.
        near = sorted(policies, key=shortfall)[:1]
        if met:
            near = [policies[step] for step in (met[0] - 1, met[-1] + 1) if 0 <= step < len(line)]
        obstacles = {units.label(t["metric"], t["queue"]): None for t in map(furthest, near)}
        unclear = [shown(value) for value, policy in line if policy["targets"] == "unclear"]
        rows[*map(shown, held.values()), name] = {
            **limit,
            "met": len(met),
            "unclear": unclear or None,
            "obstacles": list(obstacles) or None,
        }
    groups = list(dict.fromkeys(labels[:-1] for labels in rows))
    rows = dict(sorted(rows.items(), key=lambda row: (groups.index(row[0][:-1]), -row[1]["met"])))
    columns: list[Column] = [
        ("least", lambda limit: "never" if limit["least"] is None else shown(limit["least"])),
        plain("greatest", "greatest", shown),
        plain("unclear at", "unclear", lambda values: listed(values, 4)),
        plain("held back by", "obstacles", listed),
    ]
    title = f"Where every target is met, among the {units.key(last)} tried"
    return table(title, rows, columns, (*map(units.key, others), "policy"), leading=True)


def _points(source: Source) -> Table:
    study, units, several = source.study, source.units, len(source.policies) > 1
    rows = {
        tuple(map(shown, point["values"].values())): {
            **point["policies"][point["best"]],
            "best": point["best"] if several else None,
            "load": point["load"],
        }
        for point in study["points"]
    }
    scaled = any(fleet.scaled(point["policies"]) for point in study["points"])
    statuses = {row.get("status") for row in rows.values()}
    delay = "mean delay" if units.seconds else f"mean delay ({units.step}s)"
    columns = [
        plain("load", "load", "{:.1%}".format),
        plain("best policy", "best", str),
        plain("targets", "targets", str),
        *([plain("status", "status", str)] if statuses != {"stable"} else []),
        *([metric_column(units, "server_count", True)] if scaled else []),
        metric_column(units, units.score, True, units.score_label),
        metric_column(units, "delay", True, delay),
        loss_column(units),
    ]
    title = "The best policy at each point" if several else "Each point"
    return table(title, rows, columns, [*map(units.key, study["keys"])], not study["limits"])


def _shortened(whole: Table, most: int) -> Table:
    if len(whole.rows) <= most:
        return whole
    rows = [whole.rows[round(i * (len(whole.rows) - 1) / (most - 1))] for i in range(most)]
    return whole._replace(title=f"{whole.title}; {most} of {len(whole.rows):,} rows", rows=rows)
