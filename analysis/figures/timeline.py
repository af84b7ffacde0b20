"""The backlog through a run, under the arrival rate."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from numpy.typing import ArrayLike

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import foremost, look, scaled
from queuesim.analysis.reporting.source import Names, Source, chosen, ranked
from queuesim.model.types import Floats

QUEUES = 3  # more are drawn together
POINTS = 256  # on a line; neighbouring stretches are averaged down to this
DAY = 86_400
# For ticks that are years, months, days, hours, minutes and seconds apart.
_DATES: dict[str, Any] = {
    "formats": ["%Y", "%b %Y", "%a\n%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%b %Y", "%a\n%d %b", "%H:%M\n%a %d %b", "%H:%M", "%H:%M:%S"],
    "show_offset": False,
}


def timeline(
    source: Source, policy: Names = None, queue: str | None = None, metric: str | None = None
) -> Iterator[Panel]:
    if "timeline" not in source.tables or source.tables["timeline"]["time"].nunique() < 2:
        return
    table, run = source.tables["timeline"], source.run
    names = foremost(chosen(policy, ranked(run["policies"], run["best"]), "policy"))
    queues: list[str | None] = [*chosen(queue, source.queues, "queue")]
    queues = queues if len(queues) <= QUEUES else [None]
    wanted = chosen(metric, ["arrivals", "backlog"], "metric")
    if "arrivals" in wanted:
        routes = run["network"]["queues"] if "network" in run and queue is None else []
        inner = {each["name"] for each in routes if not each["rate"]}
        mixed = {name for each in routes for name in each["next"]} - inner
        fed = [name for name in source.queues if name not in inner and queue in (None, name)]
        title = f"with the {source.units.job.many} that other queues send" if mixed else ""
        if fed:
            rows = table[table["queue"].isin(fed)]
            draw = partial(
                _arrivals, source, rows, names[0], [*fed] if len(fed) <= QUEUES else [None]
            )
            yield Panel(draw, title, height=2 + 0.2 * bool(title))
    for each in queues if "backlog" in wanted else ():
        title = "" if len(source.queues) == 1 else "all queues" if each is None else f"queue {each}"
        yield Panel(partial(_backlog, source, table, names, each), title, height=2.4)


def _arrivals(
    source: Source, table: pd.DataFrame, policy: str, queues: list[str | None], ax: Axes
) -> Key:
    series = {queue: _series(table, policy, queue) for queue in queues}
    scale = source.units.rate(rows["arrivals"].max() for rows in series.values())
    place, key = time_axis(source, ax, _end(table)), {}
    for i, (queue, rows) in enumerate(series.items()):
        grey, dashes = ("0.15", "0.55", "0.35")[i], "--:"[i]
        (line,) = ax.plot(
            place(rows["time"]), rows["arrivals"] * scale.factor, dashes, color=grey, lw=1.1
        )
        if len(series) > 1:
            key[f"arrivals at {queue}"] = line
    scaled(ax, "y", "", [])
    ax.set_ylabel(f"arrivals\n({scale.unit})")
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    return key


def _backlog(
    source: Source, table: pd.DataFrame, names: list[str], queue: str | None, ax: Axes
) -> Key:
    place, key, peaks = time_axis(source, ax, _end(table)), Key(), []
    for depth, name in enumerate(names):  # lower lines are wider, in case they coincide
        rows, style = _series(table, name, queue), look(source.policies, name)
        time = place(rows["time"])
        (key[name],) = ax.plot(
            time,
            rows["backlog"],
            color=style["color"],
            lw=1.1 + min(depth, 4) / 4,
            zorder=3 - depth / 20,
        )
        if rows["low"].notna().any():
            ax.fill_between(time, rows["low"], rows["high"], color=style["color"], alpha=0.2, lw=0)
        peaks.append(rows["backlog"].max())
    if warmup := source.run["policies"][names[0]].get("warmup"):
        start, stop = place([0, warmup])
        key[f"warm-up of {names[0]}"] = ax.axvspan(start, stop, color="0.9", zorder=0, lw=0)
    scaled(ax, "y", f"backlog ({source.units.job.many})", [0, *peaks])
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    return key


def time_axis(source: Source, ax: Axes, end: float) -> Callable[[ArrayLike], Floats]:
    """Lay out the time up to `end`, by the clock if a log has dates. The result places times."""
    origin, zone = source.document.get("origin"), source.document.get("timezone")
    if origin and source.units.seconds:
        # Of a repeated hour, the first. Matplotlib's dates count days.
        start = pd.Timestamp(origin).tz_localize(zone or "UTC", ambiguous=True)
        offset, factor = float(date2num(start)), source.units.seconds / DAY
        ticks = AutoDateLocator(start.tzinfo, minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks, start.tzinfo, **_DATES))
        ax.set_xlabel(f"time ({zone or 'as in the log'}), from {start:%a %d %b %Y, %H:%M}")
    else:
        offset, (factor, unit) = 0, source.units.time([end])
        scaled(ax, "x", f"time ({unit})", [])
    ax.set_xlim(offset, offset + end * factor)
    return lambda times: offset + factor * np.asarray(times, float)


def _end(table: pd.DataFrame) -> float:
    return float(table["time"].max() * (1 + 1 / (table["time"].nunique() - 1)))


def _series(table: pd.DataFrame, policy: str, queue: str | None) -> pd.DataFrame:
    rows, columns = table[table["policy"] == policy], ["time", "backlog", "arrivals", "low", "high"]
    if queue is not None:
        rows = rows[rows["queue"] == queue]
    else:  # the queues' intervals do not add up to one for their sum
        rows = rows.groupby("time", as_index=False)[["backlog", "arrivals"]].sum()
    rows = rows.reindex(columns=columns)
    rows["time"] += rows["time"].diff().mean() / 2  # from the start of a stretch to its middle
    return rows.groupby(np.arange(len(rows)) // -(-len(rows) // POINTS)).mean()
