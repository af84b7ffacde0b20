"""How near a run comes to what its log observed, as a sentence and a table."""

from collections.abc import Mapping
from typing import Any

from queuesim.analysis.measurement.observed import METRICS
from queuesim.analysis.reporting.source import Source, measured, part_of
from queuesim.analysis.reporting.tables import Table, half_width, table
from queuesim.analysis.reporting.units import Units, percent
from queuesim.findings import listed
from queuesim.storage.records.run import Run

SAME = 0.005  # a relative gap that the figures, as they are shown, would hide

Pair = tuple[Mapping[str, Any], Mapping[str, Any]]  # what was observed, and what was simulated


def pairs(run: Run, scenario: Mapping[str, Any]) -> dict[str | None, Pair]:
    """By queue, and first under None for the whole, if the logs observed all of it."""
    if not (observed := run.get("observed")):
        return {}
    policy, queues = run["policies"][observed["policy"]], scenario["queues"]
    whole = len(observed["queues"]) == len(queues) and not any(q.get("next") for q in queues)
    found: dict[str | None, Pair] = {None: (observed, policy)} if whole else {}
    if len(queues) > 1 or not whole:
        found |= {own["name"]: (own, part_of(policy, own["name"])) for own in observed["queues"]}
    return found


def on_observed(run: Run, scenario: Mapping[str, Any], units: Units) -> str:
    if "observed" not in run or scenario.get("traffic", 1) != 1:  # or it is no model of the log
        return ""
    queue, (observed, simulated) = next(iter(pairs(run, scenario).items()))
    clauses, gaps = [], []
    for metric, noun in ("wait", "a mean wait"), ("abandonment", "abandonment"):
        real, ours = observed[metric], measured(simulated, metric)["mean"]
        if real is not None and ours is not None and (real or ours or metric == "wait"):
            amounts = units.amount(metric, ours), units.amount(metric, real)
            clauses.append(f"{noun} of {amounts[0]} against {amounts[1]} observed")
            gaps.append(abs(ours - real) / real if real else float(ours > 1e-9))
    if not clauses:
        return ""
    near = f"comes within {percent(round(max(gaps) + SAME, 2))} of"
    near = "reproduces" if max(gaps) < SAME else near if max(gaps) < 0.25 else "is far from"
    where = f" at {queue}" if queue else ""
    return f"The model {near} the log{where}: {run['observed']['policy']} has {listed(clauses)}."


def observed_tables(source: Source) -> list[Table]:
    units, found = source.units, pairs(source.run, source.scenario)
    if not found:
        return []
    rows = {}
    for queue, (observed, simulated) in found.items():
        for metric in METRICS:
            ours = measured(simulated, metric)
            none_left = metric == "abandonment" and not (observed[metric] or ours["mean"])
            if observed[metric] is not None and not none_left:
                label = units.label(metric)
                rows[(queue or "all", label) if len(source.queues) > 1 else label] = (
                    units.text(metric, observed[metric]),
                    units.text(metric, ours["mean"], half_width(ours)),
                )
    return [
        table(
            f"The log, and the model under {source.run['observed']['policy']}",
            rows,
            [("observed", lambda row: row[0]), ("simulated", lambda row: row[1])],
            ("queue", "metric") if len(source.queues) > 1 else ("metric",),
            leading=True,
        )
    ]
