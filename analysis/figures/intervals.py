"""The traffic, the servers and how jobs fare, interval by interval against the clock."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import LIMIT, foremost, literal, look, scaled
from queuesim.analysis.figures.timeline import DAY, time_axis
from queuesim.analysis.reporting.source import Names, Source, chosen, ranked, targets_of
from queuesim.analysis.reporting.targets import in_time
from queuesim.model.types import Floats
from queuesim.storage.records.run import TargetRecord

TARGETS = 6  # are drawn, at the most
_WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
Lines = dict[str, tuple[pd.DataFrame, dict[str, Any]]]  # rows of `intervals`, and their style


def intervals(
    source: Source, policy: Names = None, queue: str | None = None, metric: str | None = None
) -> Iterator[Panel]:
    if "intervals" not in source.tables or source.tables["intervals"]["start"].nunique() < 2:
        return
    table, run = source.tables["intervals"], source.run
    names = foremost(chosen(policy, ranked(run["policies"], run["best"]), "policy"))
    queue = queue and chosen(queue, source.queues, "queue")[0]
    lines = {n: (table[table["policy"] == n], look(source.policies, n)) for n in names}
    targets = [t for t in shown_targets(source) if queue in (None, t["queue"])]
    plain = [name for name in ("wait", "loss") if name not in (t["metric"] for t in targets)]
    known = ["arrivals", "server_count", *dict.fromkeys(t["metric"] for t in targets), *plain]
    for name in chosen(metric, known, "metric"):
        if name == "arrivals":
            yield Panel(partial(arrivals, source, lines[names[0]][0], queue), height=1.9)
        elif name == "server_count":
            yield Panel(partial(_metric, source, lines, None, name), height=1.9)
        elif name not in plain:
            own = [target for target in targets if target["metric"] == name][:TARGETS]
            yield from (target_panel(source, lines, target) for target in own)
        elif metric or _rows(table, queue, name)["mean"].any():
            yield Panel(partial(_metric, source, lines, queue, name), height=1.9)


def shown_targets(source: Source) -> list[TargetRecord]:
    return [next(iter(each.values())) for each in targets_of(source.run["policies"]).values()]


def arrivals(source: Source, table: pd.DataFrame, queue: str | None, ax: Axes) -> Key:
    rows = _rows(table, queue, "arrivals")
    ax.stairs(rows["mean"], clock_edges(source, ax, rows["start"]), fill=True, color="0.72")
    scaled(ax, "y", "", [])
    ax.set_ylabel(literal(f"{source.units.job.many} that arrive in the interval", 20))
    return {}


def target_panel(source: Source, lines: Lines, target: TargetRecord) -> Panel:
    title = "" if target["queue"] is None or not source.queues[1:] else f"queue {target['queue']}"
    return Panel(partial(_target, source, lines, target), title, height=2.5)


def clock_edges(source: Source, ax: Axes, starts: ArrayLike) -> Floats:
    """Lay out the axis, and give the places on it of these intervals' edges."""
    every, seconds = source.run["every"], source.units.seconds or 0
    edges = np.append(starts, np.max(starts) + every["length"])
    period = every["period"]
    place: Callable[[ArrayLike], Floats] = np.asarray
    if period and seconds and (days := period * seconds / DAY) % 1 == 0:
        edges, weekly = edges * seconds / DAY, "origin" in source.document and days % 7 == 0
        if days == 1:
            ax.set_xticks(np.arange(9) / 8, [f"{3 * hours:02}:00" for hours in range(9)])
        else:
            ticks = range(0, int(days), -(-int(days) // 14))
            labels = [_WEEKDAYS[day % 7] if weekly else str(day + 1) for day in ticks]
            ax.set_xticks(ticks, labels, ha="left")
        ax.set_xlabel("time of day" if days == 1 else "day, from midnight")
    else:
        place = time_axis(source, ax, edges[-1])
    ax.set_xlim(*place(edges[[0, -1]]))
    return place(edges)


def _rows(table: pd.DataFrame, queue: str | None, metric: str) -> pd.DataFrame:
    return table[(table["queue"].fillna("") == (queue or "")) & (table["metric"] == metric)]


def _target(source: Source, lines: Lines, target: TargetRecord, ax: Axes) -> Key:
    units, name = source.units, target["metric"]
    if "needed" not in target:
        return _metric(source, lines, target["queue"], name, ax, target["limit"])
    key = _steps(source, lines, target["queue"], f"within_{name}", 100, ax)
    key["target"] = ax.axhline(100 * target["needed"], **LIMIT)
    scaled(ax, "y", "", [])
    ax.set_ylabel(literal(f"{units.job.many} {in_time(units, target)} (%)", 22))
    low = max(ax.get_ylim()[0], 0)
    ax.set_ylim(low - (100 - low) / 25, 100 + (100 - low) / 25)
    return key


def _metric(
    source: Source, lines: Lines, queue: str | None, name: str, ax: Axes, limit: float | None = None
) -> Key:
    values = [_rows(rows, queue, name)["mean"].max() for rows, _ in lines.values()]
    scale = source.units.of(name, values)
    key = _steps(source, lines, queue, name, scale.factor, ax)
    if limit is not None:
        key["target"] = ax.axhline(limit * scale.factor, **LIMIT)
    scaled(ax, "y", "", [])
    ax.set_ylabel(literal(scale.label(source.units.label(name)), 20))
    ax.set_ylim(bottom=0)
    return key


def _steps(
    source: Source, lines: Lines, queue: str | None, metric: str, factor: float, ax: Axes
) -> Key:
    key = Key()
    for depth, (name, (table, style)) in enumerate(lines.items()):
        rows, colour = _rows(table, queue, metric), style["color"]
        edges = clock_edges(source, ax, rows["start"])
        # Each value is drawn across its own interval, even where the next has none.
        across = np.repeat(edges, 2)[1:-1]
        mean, low, high = (np.repeat(rows[end] * factor, 2) for end in ("mean", "low", "high"))
        (key[name],) = ax.plot(across, mean, color=colour, lw=1.4, zorder=3 - depth / 20)
        ax.fill_between(across, low, high, color=colour, alpha=0.2, lw=0)
    return key
