"""Each target for each policy, with its margin."""

from queuesim.analysis.reporting.cells import NOTHING, Column, View, half_width, view
from queuesim.analysis.reporting.source import Policies, targets_of
from queuesim.analysis.reporting.units import Units, rounded
from queuesim.storage.records.run import TargetRecord


def target_views(units: Units, policies: Policies, where: str = "") -> list[View]:
    """A table for each target, whose rows keep the order of `policies`."""
    found = []
    for (queue, metric), targets in targets_of(policies).items():
        limit = units.amount(metric, next(iter(targets.values()))["limit"])
        whose = "" if queue is None else f" for {queue}"
        rows = {name: _row(units, target) for name, target in targets.items()}
        columns: list[Column] = [
            ("verdict", lambda row: row[0]),
            (units.label(metric), lambda row: row[1]),
            ("margin", lambda row: row[2]),
        ]
        title = f"Target{whose}{where}: {units.label(metric)} at most {limit}"
        found.append(view(title, rows, columns, leading=True))
    return found


def target_name(units: Units, target: TargetRecord) -> str:
    queue = target["queue"]
    return units.label(target["metric"]) + ("" if queue is None else f" of {queue}")


def _row(units: Units, target: TargetRecord) -> tuple[str, str, str]:
    metric, mean, limit = target["metric"], target["mean"], target["limit"]
    if "cause" in target:
        return target["verdict"], NOTHING, f"none: a queue is {target['cause']}"
    if mean is None:
        return target["verdict"], NOTHING, "no job to measure"
    value = units.text(metric, mean, half_width(target))
    if mean == limit:
        return target["verdict"], value, "at the limit"
    margin = units.text(metric, abs(limit - mean))
    margin = margin.replace("%", " points")  # which the margin as a share of the limit is not
    margin += " to spare" if mean < limit else " over"
    if limit:
        ratio = mean / limit
        share = f"{rounded(100 * abs(1 - ratio), 2)}%"
        margin += f" ({rounded(ratio, 2)} × the limit)" if ratio >= 2 else f" ({share})"
    return target["verdict"], value, margin
