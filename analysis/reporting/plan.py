"""A plan in words that need no queueing theory: its finding, and its tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from queuesim.analysis.measurement.verdicts import excess, overall
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.tables import NOTHING, Table, plain, table
from queuesim.analysis.reporting.targets import doubt, fared, standing
from queuesim.analysis.reporting.units import Units, percent
from queuesim.findings import number
from queuesim.storage.records.plan import PlanRecord
from queuesim.storage.records.run import TargetRecord

BRIEF, FULL = 16, 700  # rows, past which a terminal and a page leave a table to its file
_SPANS = {900: "quarter hour", 1_800: "half hour", 3_600: "hour", 86_400: "day", 604_800: "week"}


def finding(plan: PlanRecord, scenario: Mapping[str, Any]) -> str:
    units = Units.read(scenario, plan.get("unit"))
    sentences = [_on_hours(plan, units), _on_the_check(plan, units), _on_rivals(plan, units)]
    return " ".join(filter(None, sentences))


def _on_hours(plan: PlanRecord, units: Units) -> str:
    rows, servers = plan["plan"], units.server
    counts = [row["count"] for row in rows if row["count"]]
    least, most = min(counts), max(counts)
    on_duty = f"{least:,} to " * (least < most) + f"{most:,} {servers.after(most)} on duty"
    period = plan["every"]["period"]
    each = f" in each period of {units.amount('delay', period)}" if period else ""
    each = f" a {span}" if (span := _span(units, period)) in ("day", "week") else each
    text = f"The plan needs {_hours(units, _time(plan, counts))}{each}, with {on_duty}."
    if shifts := plan.get("shifts"):
        people = sum(shift["people"] for shift in shifts)
        paid = _hours(units, sum(shift["people"] * shift["length"] for shift in shifts))
        return f"{text} That takes {people:,} shift{'s' * (people > 1)}, with {paid} paid."
    paid = _hours(units, _time(plan, [row.get("paid", 0) for row in rows]))
    return text + f" With shrinkage, {paid} are paid for." * ("paid" in rows[0])


def _on_the_check(plan: PlanRecord, units: Units) -> str:
    targets, (policy,) = _shown(plan["check"]), plan["policies"].values()
    verdict = overall(targets)
    target = max((each for each in targets if each["verdict"] == verdict), key=excess)
    them = "the targets" if targets[1:] else "the target"
    every = f"every {_span(units, plan['every']['length']) or 'interval'}"
    if verdict != "met":
        shown = "misses" if verdict == "missed" else "is not shown to meet"
        return f"But when checked, it {shown} {them} on {standing(units, target)}.{doubt(target)}"
    text = f"Checked on fresh {units.job.many}, it meets {them} in {every}"
    if worst := target.get("worst"):
        what = "" if "needed" in target else f"a {units.label(target['metric'])} of "
        whose = f" for {target['queue']}" * bool(target["queue"] and policy["queues"][1:])
        text += f": the worst has {what}{fared(units, target, worst)}{whose}"
    if not plan.get("replay"):
        return f"{text}."
    if policy["targets"] == "met":
        return f"{text}. It also meets {them} over the log as it was recorded."
    target = next(each for each in policy["verdicts"] if each["verdict"] == policy["targets"])
    return f"{text}. But on the log itself it falls short on {standing(units, target)}."


def _on_rivals(plan: PlanRecord, units: Units) -> str:
    clauses = []
    if fixed := plan["fixed"]:
        staff = f"{fixed['most']:,} {units.server.after(fixed['most'])}"
        clauses.append(
            f"A fixed count would take {staff} and {_hours(units, fixed['time'])} on duty."
        )
    if erlang := plan["erlang_c"]:
        missed = f"miss in {erlang['missed']:,} of {plan['judged']:,} intervals"
        clauses.append(
            f"The usual formula, Erlang C, asks for {_hours(units, erlang['time'])}, "
            f"and would {missed if erlang['missed'] else 'miss in no interval'}."
        )
    if "need" in plan and clauses:
        need = _hours(units, _time(plan, plan["need"]))
        clauses.insert(0, f"Without shifts, {need} on duty would do.")
    return " ".join(clauses)


def tables(source: Source, brief: bool) -> list[Table]:
    plan, units = source.plan, source.units
    most, servers = BRIEF if brief else FULL, units.server.many
    shifts = [
        [shift["when"], units.amount("delay", shift["length"]), f"{shift['people']:,}"]
        for shift in plan.get("shifts", ())
    ]
    by_shift = Table("Shifts", ["when", "length", "people"], shifts)
    # A list, as an hour comes twice when the clocks go back.
    titles = {"count": "on duty", "paid": "paid", "erlang_c": "Erlang C's"}
    rows: Sequence[Mapping[str, Any]] = plan["plan"]
    keys = [key for key in titles if rows[0].get(key) is not None]
    staffed = [
        [when, *(f"{row[key]:,}" for key in keys)]
        for row, when in zip(rows, plan["when"], strict=True)
        if any(row[key] for key in keys)
    ]
    columns = ["from", *(titles[key] for key in keys)]
    by_interval = Table(f"The {servers} in each interval that has any", columns, staffed)
    long = [each for each in (by_shift, by_interval) if 0 < len(each.rows) <= most]
    return [_ways(plan, units), _targets(plan, units), *(long[:1] if brief else long)]


def _ways(plan: PlanRecord, units: Units) -> Table:
    def way(counts: list[int], missed: int | None) -> dict[str, Any]:
        return {"time": _time(plan, counts), "most": max(counts), "missed": missed}

    missed = max((target.get("missed", 0) for target in plan["check"]), default=0)
    ways = {"the plan": way([row["count"] for row in plan["plan"]], missed)}
    if "need" in plan:
        ways["the plan without shifts"] = way(plan["need"], None)
    rivals = {"Erlang C's roster": plan["erlang_c"], "a fixed count": plan["fixed"]}
    alike = " without shifts" * ("need" in plan)
    ways |= {name + alike: dict(rival) for name, rival in rivals.items() if rival}
    name = _hours(units, 0).removeprefix("0 ")
    columns = [
        plain(f"{name} on duty", "time", lambda time: _hours(units, time).removesuffix(f" {name}")),
        plain(f"most {units.server.many}", "most", "{:,}".format),
        plain("intervals that miss", "missed", lambda count: f"{count:,} of {plan['judged']:,}"),
    ]
    return table("Ways to staff", ways, columns, ("roster",), leading=True)


def _targets(plan: PlanRecord, units: Units) -> Table:
    (policy,), rows = plan["policies"].values(), {}
    for target in _shown(plan["check"]):
        name, queue = target["metric"], target["queue"]
        aim = f"{units.label(name)} at most {units.amount(name, target['limit'])}"
        whole = target["mean"] if "needed" not in target else target.get("within")
        form = percent if "needed" in target else lambda value, name=name: units.text(name, value)
        if "needed" in target:
            aim = fared(units, target, {"mean": target["needed"], "low": None, "high": None})
        worst = target.get("worst")
        rows[aim + f", for {queue}" * bool(queue and policy["queues"][1:])] = {
            "verdict": target["verdict"],
            "worst": worst and worst["mean"] is not None and form(worst["mean"]),
            "when": worst and worst["when"],
            "whole": NOTHING if whole is None else form(whole),
        }
    whole_title = "on the log" if plan.get("replay") else "overall"
    titles = {"verdict": "verdict", "worst": "at worst", "when": "when", "whole": whole_title}
    return table("The check", rows, [plain(t, key, str) for key, t in titles.items()], ("target",))


def _shown(targets: list[TargetRecord]) -> list[TargetRecord]:
    """An implied limit on loss needs some loss."""
    return [t for t in targets if not t.get("implied") or t["mean"] or t["verdict"] != "met"]


def _time(plan: PlanRecord, counts: list[int]) -> float:
    return sum(counts) * plan["every"]["length"]


def _hours(units: Units, time: float) -> str:
    amount = time if units.seconds is None else time * units.seconds / 3_600
    digits = f"{amount:,.2f}".rstrip("0").rstrip(".") if amount >= 1 else number(amount)
    return f"{digits} {units.server.one}-{'time units' if units.seconds is None else 'hours'}"


def _span(units: Units, time: float | None) -> str | None:
    seconds = (time or 0) * (units.seconds or 0)
    return next((name for size, name in _SPANS.items() if math.isclose(size, seconds)), None)
