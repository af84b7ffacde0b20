"""The tables of a run."""

from collections.abc import Sequence
from typing import Any

from queuesim.analysis.reporting.cells import (
    NOTHING,
    Column,
    Part,
    View,
    metric_column,
    percent,
    plain,
    precise,
    view,
)
from queuesim.analysis.reporting.source import Policies, Source, measured, ranked
from queuesim.analysis.reporting.targets import target_views
from queuesim.analysis.reporting.units import Units
from queuesim.findings import listed, number, recipe
from queuesim.model import metrics
from queuesim.storage.records.run import Run, estimates

FEW = 4  # queues or pools; a terminal shows more of them only together
BRIEF = {
    "slotted": ("backlog", "delay", "delay_p95", "delay_p99"),
    "continuous": ("backlog", "wait", "wait_p99", "delay", "delay_p99"),
}


def run_views(source: Source, brief: bool) -> list[View]:
    run, units = source.run, source.units
    policies = {name: run["policies"][name] for name in ranked(run["policies"], run["best"])}
    exact = [plain(units.score, units.score, precise), plain("from the optimum", "gap", percent)]
    exact.append(plain("from the best mixture", "gap_to_best_mixture", percent))
    return [
        *target_views(units, policies),
        scores(units, policies),
        *(_waiting(source, policies, brief) if units.queues else ()),
        *(_servers(source, policies, brief) if units.queues else ()),
        _learning(run),
        view("Solved exactly", run.get("exact", {}), exact),
    ]


def scores(units: Units, policies: Policies, where: str = "") -> View:
    columns = [plain("targets", "targets", str), plain("status", "status", str)]
    columns.append(metric_column(units, units.score, True))
    if len(policies) > 1:
        columns.append(metric_column(units, "difference", True, "against the best"))
    what = f"discounted {units.score}" if units.discounted else f"{units.score} per {units.step}"
    sure = any(measured(policy, units.score)["low"] is not None for policy in policies.values())
    title = f"Policies{where}, best first: {what}{' (± is the 95% interval)' * sure}"
    return view(title, policies, columns, leading=True)


def _waiting(source: Source, policies: Policies, brief: bool) -> list[View]:
    units, several = source.units, len(source.queues) > 1
    whole: dict[Any, Part] = dict(policies)
    each: dict[Any, Part] = {}
    for name, policy in policies.items():
        each |= {(name, queue["name"]): queue for queue in policy["queues"]}
        each[name, "(all)"] = policy
    records = [
        record
        for name in dict.fromkeys(name for part in each.values() for name in estimates(part))
        if (record := metrics.find(name)) and record.less_is_better
        if not record.needs or _occurs(record, policies)
    ]
    if brief:
        usual = BRIEF["continuous" if any(r.name == "wait" for r in records) else "slotted"]
        occasional = [
            r.name for r in records if r.name in ("loss", "late") and _occurs(r, policies)
        ]
        records = [record for record in records if record.name in (*usual, *occasional)]
    columns = [metric_column(units, record.name, not brief) for record in records]
    title = "Backlog (jobs) and " + ("times" if units.seconds else f"times ({units.step}s)")
    by_queue = view(f"{title}, by queue", each, columns, ("policy", "queue"))
    if brief:
        return [by_queue if several and len(source.queues) <= FEW else view(title, whole, columns)]
    return [view(title, whole, columns), *[by_queue] * several]


def _occurs(record: metrics.Metric, policies: Policies) -> bool:
    return any(measured(policy, record.name)["mean"] for policy in policies.values())


def _servers(source: Source, policies: Policies, brief: bool) -> list[View]:
    units, run = source.units, source.run
    factor, unit = units.rate(measured(p, "throughput")["mean"] for p in policies.values())

    def throughput(policy: Part) -> str:
        mean = measured(policy, "throughput")["mean"]
        return number(mean and mean * factor)

    def unfinished(policy: Part) -> str:
        return f"{sum(queue['remaining'] for queue in policy['queues']):,}"

    columns: list[Column] = [(unit, throughput), metric_column(units, "utilisation", not brief)]
    for title, key in ("warm-up", "warmup"), ("measured until", "until"):
        if any(policy.get(key) for policy in policies.values()):
            columns.append(plain(title, key, lambda time: units.amount("delay", time)))
    # Every run ends with a few jobs present. A terminal counts them only where they matter.
    if counted := not brief or any("unfinished" in policy for policy in policies.values()):
        columns.append(("unfinished jobs", unfinished))
    load = f" at a load of {percent(share)}" if (share := run.get("load")) else ""
    count = source.scenario["simulate"]["replications"]
    over = f" (unfinished: over {count:,} replications)" if counted and count > 1 else ""
    pools: dict[str, dict[str, Any]] = {}
    for name, policy in policies.items():
        for pool in policy.get("servers", ()):
            pools.setdefault(pool["name"], {})[name] = pool["utilisation"]["mean"]
    found = [view(f"Work done{load}{over}", policies, columns)]
    if len(pools) > 1:
        shares = [plain(name, name, percent) for name in policies]
        found.append(view("Utilisation of each pool", pools, shares, ("pool",)))
    return found


def _learning(run: Run) -> View:
    learners = {"learned": run["learning"]} if run["learning"] else {}
    columns: list[Column] = [
        plain("method", "method", str),
        plain("slots", "slots", "{:,}".format),
        plain("trials", "trials", str),
        (
            "slots to choose",
            lambda p: f"{slots:,}" if (slots := p.get("choosing_slots")) else NOTHING,
        ),
        plain("kept instead", "kept", str),
        ("weights", lambda p: recipe(p["weights"]) if p["weights"] else NOTHING),
        plain("tuned params", "params", _params),
        ("dwell", lambda p: str(p["dwell"]) if p["dwell"] > 1 else NOTHING),
        plain("regret", "regret"),
        plain("gap regret", "gap_regret"),
    ]
    return view("Learning", learners | run.get("compared", {}), columns)


def _params(params: Sequence[float]) -> str:
    if len(params) > 8:
        return f"{len(params):,} numbers, in policy.json"
    return listed([number(each) for each in params], 8) if params else NOTHING
