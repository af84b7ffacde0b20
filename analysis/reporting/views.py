"""A result's tables as people read them, for the terminal, the report and notebooks."""

from collections.abc import Callable

from queuesim.analysis.reporting.cells import View, percent, plain, precise, view
from queuesim.analysis.reporting.run_views import run_views
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.study_views import study_views
from queuesim.analysis.reporting.units import rounded
from queuesim.findings import number
from queuesim.storage.records.sweep import Bracket


def views(source: Source, brief: bool = False) -> list[View]:
    """`brief` keeps what suits a terminal."""
    return [table for table in _VIEWS[source.kind](source, brief) if table.rows]


def _solve(source: Source, brief: bool) -> list[View]:
    solved, units = source.solve, source.units
    policies = solved["policies"]
    waits = [plain("backlog (jobs)", "backlog", precise), plain("loss", "loss", percent)]
    columns = [plain(units.score, units.score, precise), plain("from the optimum", "gap", percent)]
    columns += waits if brief else [*waits, plain("residual", "residual", "{:.0e}".format)]
    columns.append(plain("unsolved", "reason", lambda reason: "see the notes"))
    title = f"Exact values over {solved['states']:,} states"
    title += f" ({units.score} {units.of(units.score).unit})"
    found = [view(title, policies, columns, leading=True)]
    cuts = {
        name: policy["truncation"] for name, policy in policies.items() if "truncation" in policy
    }
    columns = [
        plain("cut off at (jobs)", "limits", _limits),
        plain("last change", "change", "{:.2g}".format),
        plain("error left", "error", lambda share: percent(float(f"{share:.2g}"))),
    ]
    found.append(view("Truncation of the queues without buffers", cuts, columns))
    if facts := solved.get("diagnostics"):
        diameter = "infinite" if facts["diameter_is_infinite"] else number(facts["diameter"])
        row = [precise(facts["gain"]), number(facts["span"]), diameter]
        title = "For online learners, with rewards scaled to [0, 1]"
        found.append(View(title, ["optimal gain", "bias span", "diameter"], [row], labels=0))
    queues = {(n, q["name"]): q for n, p in policies.items() for q in p.get("queues", ())}
    return found if brief else [*found, view("By queue", queues, waits, ("policy", "queue"))]


def _sweep(source: Source, brief: bool) -> list[View]:
    sweep, units = source.sweep, source.units
    policies = sweep["policies"]
    verdicts = [plain(v, v, "{:,}".format) for v in ("stable", "undecided", "unstable")]
    verdicts.append(plain("agree with theory", "agreement", percent))
    areas = [
        plain("area found", "area", _bracket),
        plain("area in theory", "theoretical_area"),
        plain("share of the capacity region", "share_of_capacity", percent),
    ]
    scale = [plain("times the scenario's traffic", "scale", _bracket)]
    return [
        view("The most traffic that stays stable", policies, scale, leading=True),
        view(f"Stability regions, with areas in (jobs per {units.step})²", policies, areas),
        view(f"Verdicts at {sweep['points']:,} points", policies, verdicts),
    ]


def _limits(limits: dict[str, int]) -> str:
    return ", ".join(f"{queue} {limit:,}" for queue, limit in limits.items())


def _bracket(found: Bracket) -> str:
    """Its ends are what was found stable and unstable, and need not lie evenly about it."""
    mean, low, high = found["mean"], found["low"], found["high"]
    if mean is None or low is None or high is None or low == high:
        return number(mean)
    return f"{rounded(mean, 3)} ({rounded(low, 3)} to {rounded(high, 3)})"


_VIEWS: dict[str, Callable[[Source, bool], list[View]]] = {
    "run": run_views,
    "solve": _solve,
    "sweep": _sweep,
    "study": study_views,
}
