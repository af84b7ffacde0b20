"""How a policy stands against a target: in a clause, and in a table."""

from collections.abc import Callable
from functools import partial

from queuesim.analysis.reporting.source import Policies, measured, part_of, targets_of, within
from queuesim.analysis.reporting.tables import (
    NOTHING,
    Column,
    Part,
    Table,
    half_width,
    loss_column,
    plain,
    table,
)
from queuesim.analysis.reporting.units import Units, percent_beside, rounded
from queuesim.model.metrics import metric
from queuesim.storage.records.run import Interval, TargetRecord

_CAUSES = {
    "unstable": "a queue is unstable",
    "starved": "a queue is left unserved",
    "infinite": "the mean is infinite",
}
_DOUBTS = {
    "short": "The horizon is too short to decide it.",
    "unfinished": "Those unfinished at the horizon could change the verdict.",
    "heavy_tail": "The sizes have so heavy a tail that no run can estimate that mean.",
    "never": "No run can show that it always holds; allow a small share, such as 1 in 100,000.",
}


def standing(units: Units, target: TargetRecord) -> str:
    """Such as "the wait of chat: 76% within 20 s, against 80%". If unclear, it gives a range."""
    name, queue, limit = target["metric"], target["queue"], target["limit"]
    what = f"the {units.label(name, queue)}"
    if cause := target.get("cause"):
        return f"{what}: {_CAUSES[cause]}"

    def value(found: Interval, form: Callable[[float], str]) -> str:
        ends = [end for end in (found["low"], found["high"]) if end is not None]
        shown = ends if ends and target["verdict"] == "unclear" else [found["mean"] or 0]
        return " to ".join(dict.fromkeys(map(form, shown)))

    if target.get("within") is not None:
        goal, time = target["needed"], "wait" if name == "waited" else metric(name).top[0]
        share = value(within(target), lambda share: percent_beside(share, goal))
        whose = "" if queue is None else f" of {queue}"
        return f"the {time}{whose}: {share} {in_time(units, target)}, against {100 * goal:.10g}%"
    if target["mean"] is None:
        return f"{what}: there was no {units.job.one} to measure"
    amount = "unknown" if _unknown(target) else value(target, partial(units.amount, name))
    return f"{what}: {amount}, against a limit of {units.amount(name, limit)}"


def doubt(target: TargetRecord) -> str:
    """Why a verdict is unclear, as a sentence to append."""
    if target["verdict"] != "unclear":
        return ""
    if why := target.get("doubt"):
        return f" {_DOUBTS[why]}"
    if target.get("within", target["mean"]) is None:
        return ""  # there was no job, as `standing` says
    if target.get("within_low" if "within" in target else "low") is None:
        return " One replication gives no interval to judge by."
    return " The value is too near the limit to tell; a longer run may decide it."


def target_tables(units: Units, policies: Policies, where: str = "") -> list[Table]:
    """A table for each target, whose rows keep the order of `policies`."""
    return [_table(units, policies, each, where) for each in targets_of(policies).values()]


def _table(units: Units, policies: Policies, targets: dict[str, TargetRecord], where: str) -> Table:
    first = next(iter(targets.values()))
    name, queue = first["metric"], first["queue"]
    aim = f"{units.label(name)} at most {units.amount(name, first['limit'])}"
    if "needed" in first:
        aim = f"{100 * first['needed']:.10g}% of {units.job.many} {in_time(units, first)} ({aim})"
    if first.get("implied"):
        aim += ", which comes with a target on a mean"

    def share(row: Part) -> str:
        found = within(row)
        if found["mean"] is None or "cause" in row:
            return NOTHING
        half = half_width(found)
        plain_share = percent_beside(found["mean"], row["needed"])
        if not half:
            return plain_share
        error = rounded(100 * half, 1)
        places = max(len(text.rstrip("%").partition(".")[2]) for text in (plain_share, error))
        return f"{100 * found['mean']:.{places}f} ± {error}%"

    def value(row: TargetRecord) -> str:
        hidden = "cause" in row or _unknown(row)
        return NOTHING if hidden else units.text(name, row["mean"], half_width(row))

    rows = {
        policy: {"loss": part_of(policies[policy], queue).get("loss"), **target}
        for policy, target in targets.items()
    }
    of_all = "needed" in first and any(measured(row, "loss")["mean"] for row in rows.values())
    columns: list[Column] = [
        plain("verdict", "verdict", str),
        (in_time(units, first), share),
        (units.label(name) + " of all" * of_all, value),
        *([] if name in ("loss", "abandonment") else [loss_column(units)]),
        ("margin", lambda row: _margin(units, row)),
    ]
    whose = "" if queue is None else f" for {queue}"
    return table(f"Target{whose}{where}: {aim}", rows, columns, leading=True)


def _margin(units: Units, target: TargetRecord) -> str:
    if cause := target.get("cause"):
        return f"none: {_CAUSES[cause]}"
    if _unknown(target):
        return "unknown"
    if (share := target.get("within")) is not None:
        spare, lacking = share - target["needed"], "short"
        size = f"{rounded(100 * abs(spare), 2)} points"
    elif target["mean"] is not None:
        spare, lacking = target["limit"] - target["mean"], "over"
        size = units.text(target["metric"], abs(spare)).replace("%", " points")
    else:
        return f"no {units.job.one} to measure"
    size = "1 point" if size == "1 points" else size
    return f"{size} {'to spare' if spare > 0 else lacking}" if spare else "at the limit"


def _unknown(target: TargetRecord) -> bool:
    """What a run measures of such a mean is nearly always too low."""
    return target.get("doubt") == "heavy_tail"


def in_time(units: Units, target: TargetRecord) -> str:
    if target["metric"] == "waited":
        return "served at once"
    return f"within {units.amount(target['metric'], target['limit'])}"
