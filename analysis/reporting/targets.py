"""How a policy stands against a target: in a clause, and in a table."""

import math
from typing import cast

from queuesim.analysis.measurement.intervals import allowed_by
from queuesim.analysis.reporting.source import (
    UNKNOWN,
    Policies,
    measured,
    part_of,
    targets_of,
    within,
)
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
from queuesim.model.targets import Target
from queuesim.storage.records.run import Interval, PolicyRecord, TargetRecord, Worst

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
    whole: Interval = target
    against = f"against a limit of {units.amount(name, limit)}"
    if target.get("within") is not None:
        time = "wait" if name == "waited" else metric(name).top[0]
        what, whole = f"the {time}" + ("" if queue is None else f" of {queue}"), within(target)
        against = f"against {100 * target['needed']:.10g}%"
    elif target["mean"] is None:
        return f"{what}: there was no {units.job.one} to measure"
    unclear, worst = target["verdict"] == "unclear", target.get("worst")
    if worst and (count := target.get("intervals", 0)) > 1:
        text = f"{what}: {fared(units, target, worst, unclear)}, {against}, in the worst"
        if target["verdict"] != "missed":
            return f"{text} of {count:,} intervals ({worst['when']})"
        miss = "misses" if target["missed"] == 1 else "miss"
        return f"{text} interval ({worst['when']}); {target['missed']:,} of the {count:,} {miss} it"
    text = f"{what}: {fared(units, target, whole, unclear)}, {against}"
    if worst and "intervals" not in target:
        hour = math.isclose((worst["end"] - worst["start"]) * (units.seconds or 0), 3600)
        stretch = f"the worst {'hour' if hour else 'stretch'} ({worst['when']})"
        text += f"; {stretch} has {fared(units, target, worst)}"
    return text


def on_whole_log(units: Units, name: str, policy: PolicyRecord) -> str:
    """A sentence, if what it meets on a log's held-out end does not hold on all of the log."""
    if not (target := policy.get("whole_log")) or target["verdict"] == "met":
        return ""
    fails = "misses" if target["verdict"] == "missed" else "is not shown to meet"
    return f"But on the whole log, {name} {fails} the target on {standing(units, target)}."


def fared(units: Units, target: TargetRecord, found: Interval, as_range: bool = False) -> str:
    """A value of what the target is judged by: its `within`, or else its metric."""
    ends = [end for end in (found["low"], found["high"]) if end is not None]
    shown = ends if ends and as_range else [found["mean"] or 0]
    if "needed" in target:
        shares = (percent_beside(share, target["needed"]) for share in shown)
        return f"{' to '.join(dict.fromkeys(shares))} {in_time(units, target)}"
    amounts = (units.amount(target["metric"], value) for value in shown)
    return "unknown" if _unknown(target) else " to ".join(dict.fromkeys(amounts))


def missed_at(units: Units, target: Target, worst: Worst) -> str:
    """Such as "09:00 to 09:30 has 61% within 20 s"."""
    named = {"queue": None, "metric": target.metric.name, "limit": target.limit}
    record = cast(TargetRecord, {**named, **UNKNOWN, "verdict": "missed"})
    if target.of_all_jobs:
        record["needed"] = 1 - allowed_by(target)
    return f"{worst['when']} has {fared(units, record, worst)}"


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
    if any(target.get("intervals", 0) > 1 for target in targets.values()):
        aim += ", in every interval"
        columns[-1:] = [
            ("worst interval", lambda row: _at_worst(units, row)),
            ("intervals missed", _missed),
        ]
    whose = "" if queue is None else f" for {queue}"
    return table(f"Target{whose}{where}: {aim}", rows, columns, leading=True)


def _at_worst(units: Units, target: TargetRecord) -> str:
    if "worst" not in target:
        return NOTHING
    return fared(units, target, target["worst"]).removesuffix(f" {in_time(units, target)}")


def _missed(target: TargetRecord) -> str:
    return f"{target['missed']:,} of {target['intervals']:,}" if "missed" in target else NOTHING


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
