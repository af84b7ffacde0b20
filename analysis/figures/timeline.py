"""A run through time: its arrivals, its backlog and, for a fleet, its servers and its waits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import colour, foremost, from_zero, scaled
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
    fleet = ["servers", "wait", "throughput"] if "server_timeline" in source.tables else []
    wanted = chosen(metric, ["arrivals", *fleet, "backlog"], "metric")
    if metric is None:
        clients = "requests" in run["policies"][names[0]]
        wanted = [each for each in wanted if each != "throughput" or clients]
    if "arrivals" in wanted:
        routes = run["network"]["queues"] if "network" in run and queue is None else []
        inner = {each["name"] for each in routes if not each["rate"]}
        mixed = {name for each in routes for name in each["next"]} - inner
        fed = [name for name in source.queues if name not in inner and queue in (None, name)]
        title = f"with the {source.units.job.many} that other queues send" if mixed else ""
        if fed:
            rows = table[table["queue"].isin(fed)]
            draw = partial(_arrivals, source, rows, names, [*fed] if len(fed) <= QUEUES else [None])
            yield Panel(draw, title, height=2 + 0.2 * bool(title))
    if "servers" in wanted:
        pools = source.tables["server_timeline"].groupby("pool", sort=False)
        changing = [(str(n), rows) for n, rows in pools if np.ptp(rows[["asked", "ready"]]) > 1e-6]
        for pool, rows in (changing or [(str(n), rows) for n, rows in pools if metric])[:QUEUES]:
            title = f"pool {pool}" * (pools.ngroups > 1)
            yield Panel(partial(_servers, source, rows, names), title, height=2.2)
    for column in ("wait", "throughput"):
        if column in wanted:
            yield Panel(partial(_served, source, table, names, queue, column), height=2)
    for each in queues if "backlog" in wanted else ():
        title = "" if len(source.queues) == 1 else "all queues" if each is None else f"queue {each}"
        yield Panel(partial(_backlog, source, table, names, each), title, height=2.4)


def _arrivals(
    source: Source, table: pd.DataFrame, names: list[str], queues: list[str | None], ax: Axes
) -> Key:
    series = {queue: _series(table, names[0], queue) for queue in queues}
    scale = source.units.rate(rows["arrivals"].max() for rows in series.values())
    place, key = time_axis(source, ax, _end(table)), {}
    for i, (queue, rows) in enumerate(series.items()):
        grey, dashes = ("0.15", "0.55", "0.35")[i], "--:"[i]
        (line,) = ax.plot(
            place(rows["time"]), rows["arrivals"] * scale.factor, dashes, color=grey, lw=1.1
        )
        if len(series) > 1:
            key[f"arrivals at {queue}"] = line
    for depth, name in enumerate(names if "retries" in table and table["retries"].any() else ()):
        rows = _series(table, name, None)
        attempts = (rows["arrivals"] + rows["retries"]) * scale.factor
        style = _line(source, name, depth)
        style["zorder"] = 1.9
        ax.plot(place(rows["time"]), attempts, **style)
        key |= {} if len(series) > 1 else {"first attempts": line}
        ax.text(
            0.01, 0.97, "in colour, with retries", transform=ax.transAxes, va="top", size="small"
        )
    scaled(ax, "y", "", [])
    ax.set_ylabel(f"arrivals\n({scale.unit})")
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    return key | _outages(source, place, ax)


def _servers(source: Source, table: pd.DataFrame, names: list[str], ax: Axes) -> Key:
    place, key = time_axis(source, ax, _end(table)), Key()
    for depth, name in enumerate(names):
        rows, style = _thinned(table[table["policy"] == name]), _line(source, name, depth)
        (key[name],) = ax.plot(place(rows["time"]), rows["ready"], **style)
        style.update(lw=1, linestyle=":")
        ax.plot(place(rows["time"]), rows["asked"], **style)
    many = source.units.server.many
    key[f"{many} ready"] = Line2D([], [], color="0.3")
    key[f"{many} asked for"] = Line2D([], [], color="0.3", lw=1, linestyle=":")
    scaled(ax, "y", many, [])
    ax.set_ylim(0, 1.1 * table["asked"].max() or 1)
    return key | _outages(source, place, ax)


def _served(
    source: Source, table: pd.DataFrame, names: list[str], queue: str | None, column: str, ax: Axes
) -> Key:
    """The mean wait or the rate of the jobs that were served in each stretch."""
    series = {name: _series(table, name, queue) for name in names}
    scale = source.units.of(column, [rows[column].max() for rows in series.values()])
    place, key = time_axis(source, ax, _end(table)), Key()
    for depth, (name, rows) in enumerate(series.items()):
        values = rows[column] * scale.factor
        (key[name],) = ax.plot(place(rows["time"]), values, **_line(source, name, depth))
    scaled(ax, "y", "", [])
    clients = "requests" in source.run["policies"][names[0]]
    what = "served in time" if column == "throughput" else "mean wait" + " if served" * clients
    ax.set_ylabel(f"{what}\n({scale.unit})")
    from_zero(ax, "y")
    ax.set_ylim(bottom=min(ax.get_ylim()[0], 0))
    return key | _outages(source, place, ax)


def _line(source: Source, name: str, depth: int) -> dict[str, Any]:
    """Lower lines are wider, in case they coincide."""
    width = 1.1 + min(depth, 4) / 4
    return {"color": colour(source.policies, name), "lw": width, "zorder": 3 - depth / 20}


def _outages(source: Source, place: Callable[[ArrayLike], Floats], ax: Axes) -> Key:
    pools = [source.scenario.get("server", {}), *source.scenario.get("servers", ())]
    outages = [outage for pool in pools for outage in pool.get("outages", ())]
    if not outages:
        return {}
    starts, ends = place([[o["at"], o["at"] + o["lasts"]] for o in outages]).T
    spans = [*zip(starts, ends - starts, strict=True)]
    look: dict[str, Any] = {"color": "#cc3311", "alpha": 0.15, "lw": 0.5, "zorder": 0}
    return {"outage": ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), **look)}


def _backlog(
    source: Source, table: pd.DataFrame, names: list[str], queue: str | None, ax: Axes
) -> Key:
    place, key, peaks = time_axis(source, ax, _end(table)), Key(), []
    for depth, name in enumerate(names):
        rows, style = _series(table, name, queue), _line(source, name, depth)
        time = place(rows["time"])
        (key[name],) = ax.plot(time, rows["backlog"], **style)
        if rows["low"].notna().any():
            ax.fill_between(time, rows["low"], rows["high"], color=style["color"], alpha=0.2, lw=0)
        peaks.append(rows["backlog"].max())
    if warmup := source.run["policies"][names[0]].get("warmup"):
        start, stop = place([0, warmup])
        key[f"warm-up of {names[0]}"] = ax.axvspan(start, stop, color="0.9", zorder=0, lw=0)
    scaled(ax, "y", f"backlog ({source.units.job.many})", [0, *peaks])
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    return key | _outages(source, place, ax)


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
    rows = table[table["policy"] == policy]
    rows = rows if queue is None else rows[rows["queue"] == queue]
    if "wait" in rows:  # so that its means are weighted by the jobs served
        rows = rows.assign(wait=rows["wait"].fillna(0) * rows["throughput"])
    if queue is None:  # the queues' intervals do not add up to one for their sum
        rows = rows.groupby("time", as_index=False).sum(numeric_only=True)
        rows = rows.assign(low=np.nan, high=np.nan)
    rows = _thinned(rows)
    return rows.assign(wait=rows["wait"] / rows["throughput"]) if "wait" in rows else rows


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    middles = rows["time"] + rows["time"].diff().mean() / 2  # of the stretches
    groups = np.arange(len(rows)) // -(-len(rows) // POINTS)
    return rows.assign(time=middles).groupby(groups).mean(numeric_only=True)
