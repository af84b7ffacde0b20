"""A result's tables as people read them, for the terminal, the report and notebooks."""

from collections.abc import Callable
from typing import Any, NamedTuple

from queuesim.measurement.findings import number, recipe

Part = dict[str, Any]
Column = tuple[str, Callable[[Part], str]]
NOTHING = "–"


class View(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]


def views(document: Part, brief: bool = False) -> list[View]:
    """`brief` keeps what fits a terminal."""
    make = _sweep if "points" in document else _run if "learning" in document else _solve
    return [view for view in make(document, brief) if view.rows and len(view.columns) > 1]


def _run(document: Part, brief: bool) -> list[View]:
    policies, exact = document["policies"], document.get("exact", {})
    score = "cost" if "cost" in next(iter(policies.values())) else "reward"
    status: Column = ("status", lambda p: p.get("status", NOTHING))
    scores = [status, _interval(score, score), _interval("against the best", "difference")]
    waits = [_interval("backlog", "backlog"), _interval("mean delay", "delay")]
    tails = [_mean("median", "delay_median"), _mean("p95", "delay_p95"), _mean("p99", "delay_p99")]
    rates = [_mean("loss", "loss", _percent), _mean("throughput", "throughput")]
    rates.append(_mean("busy", "utilisation", _percent))
    if brief:
        waits = [_mean("backlog", "backlog"), _mean("delay", "delay")]
    learners = {"learned": document["learning"]} if document["learning"] else {}
    learning: list[Column] = [
        ("method", lambda p: p["method"]),
        ("slots", lambda p: f"{p['slots']:,}"),
        ("trials", lambda p: str(p["trials"])),
        ("weights", lambda p: recipe(p["weights"]) if p["weights"] else NOTHING),
        ("dwell", lambda p: str(p["dwell"]) if p["dwell"] > 1 else NOTHING),
        _plain("regret", "regret"),
        _plain("gap regret", "gap_regret"),
    ]
    gaps = [_plain("from the optimum", "gap", _percent)]
    gaps.append(_plain("from the best mixture", "gap_to_best_mixture", _percent))
    found = [
        _view("Policies (± gives the 95% interval)", policies, scores),
        _view("Backlog, delay and loss", policies, [*waits, *tails, *rates]),
        _view("Learning", learners | document.get("compared", {}), learning),
        _view("Solved exactly", exact, [_plain(score, score, _precise), *gaps]),
    ]
    return found if brief else [*found, _by_queue(policies, [status, *waits, *tails, *rates])]


def _solve(document: Part, brief: bool) -> list[View]:
    policies = document["policies"]
    waits = [_plain("backlog", "backlog", _precise), _plain("loss", "loss", _percent)]
    columns = [_plain(score, score, _precise) for score in ("cost", "reward")]
    columns += [_plain("from the optimum", "gap", _percent), *waits]
    columns.append(_plain("residual", "residual", "{:.0e}".format))
    found = [_view(f"Exact values over {document['states']:,} states", policies, columns)]
    if facts := document.get("diagnostics"):
        diameter = "infinite" if facts["diameter_is_infinite"] else number(facts["diameter"])
        row = [_precise(facts["gain"]), number(facts["span"]), diameter]
        title = "For online learners, with rewards scaled to [0, 1]"
        found.append(View(title, ["optimal gain", "bias span", "diameter"], [row]))
    return found if brief else [*found, _by_queue(policies, waits)]


def _sweep(document: Part, brief: bool) -> list[View]:
    policies = document["policies"]
    verdicts = [_plain(v, v, "{:,}".format) for v in ("stable", "undecided", "unstable")]
    verdicts.append(_plain("agree with theory", "agreement", _percent))
    sizes = [
        _interval("area", "area"),
        _plain("in theory", "theoretical_area"),
        _plain("of capacity", "share_of_capacity", _percent),
        _interval("times the scenario's traffic", "scale"),
    ]
    return [
        _view(f"Verdicts at {document['points']:,} points", policies, verdicts),
        _view("Stability regions", policies, sizes),
    ]


def _view(title: str, parts: dict[str, Part], columns: list[Column], first: str = "policy") -> View:
    """A column with nothing in it is left out."""
    cells = {name: [cell(part) for part in parts.values()] for name, cell in columns}
    kept = {first: list(parts)} | {n: c for n, c in cells.items() if set(c) != {NOTHING}}
    return View(title, list(kept), list(map(list, zip(*kept.values(), strict=True))))


def _by_queue(policies: dict[str, Part], columns: list[Column]) -> View:
    queues = {f"{n}: {q['name']}": q for n, p in policies.items() for q in p.get("queues", ())}
    return _view("By queue", queues, columns, "policy and queue")


def _percent(share: float) -> str:
    if 0 < share < 1e-6:
        return "< 0.0001%"
    return f"{100 * share:.3g}%" if abs(share) < 9.99 else f"{share:,.0%}"


def _precise(value: float) -> str:
    return f"{value:.7g}"


def _plain(title: str, key: str, form: Callable[[float], str] = number) -> Column:
    return title, lambda part: NOTHING if part.get(key) is None else form(part[key])


def _mean(title: str, key: str, form: Callable[[float], str] = number) -> Column:
    return title, lambda part: _plain(title, "mean", form)[1](_estimate(part, key))


def _estimate(part: Part, key: str) -> Part:
    """The few packets that an unstable policy serves would give it a flattering delay."""
    return {} if key.startswith("delay") and part.get("status") == "unstable" else part.get(key, {})


def _interval(title: str, key: str) -> Column:
    def cell(part: Part) -> str:
        found: Any = _estimate(part, key)
        mean, low, high = (found.get(end) for end in ("mean", "low", "high"))
        if low is None or low == high or mean == 0:
            return number(mean)
        return f"{number(mean)} ± {number(float(f'{max(high - mean, mean - low):.2g}'))}"

    return title, cell
