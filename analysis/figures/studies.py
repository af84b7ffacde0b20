"""A study: metrics against the last varied key, and where the targets are met."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import (
    BAD,
    BOLD,
    GOOD,
    LIMIT,
    UNSURE,
    foremost,
    from_zero,
    literal,
    look,
    scaled,
)
from queuesim.analysis.reporting.source import (
    UNKNOWN,
    Names,
    Source,
    chosen,
    measured,
    part_of,
    targets_of,
)
from queuesim.analysis.reporting.study_views import setting, shown
from queuesim.errors import InputError
from queuesim.model import metrics
from queuesim.storage.records.run import estimates
from queuesim.storage.records.study import StudyPoint

At = Mapping[str, Any] | None  # values of the keys that are not on an axis
SLICES, MEASURES = 3, 6
VERDICTS = {"met": (GOOD, "o"), "unclear": (UNSURE, "d"), "missed": (BAD, "x")}


def against_key(
    source: Source,
    policy: Names = None,
    queue: str | None = None,
    metric: str | None = None,
    at: At = None,
) -> Iterator[Panel]:
    """The metrics that have targets, and then those that most studies are about."""
    points = source.study["points"]
    if not points or not (source.units.queues or metric):
        return
    every = [each for point in points for each in point["policies"].values()]
    aimed = list(targets_of(points[0]["policies"]))
    if queue is not None or metric is not None:
        chosen(queue, source.queues, "queue")
        aimed = [(q, m) for q, m in aimed if queue in (None, q) and metric in (None, m)]
        wanted = [(queue, metric)] if metric else aimed or [(queue, "delay")]
        chosen(wanted[0][1], list(estimates(part_of(every[0], queue))), "metric")
    else:
        usual = ["delay", "delay_p99"] if not aimed else []
        usual += [m for m in ("loss", "late") if any(measured(p, m)["mean"] for p in every)]
        wanted = list(dict.fromkeys([*aimed, *((None, m) for m in [*usual, "utilisation"])]))
    yield from _panels(source, wanted[:MEASURES], policy, at)


def scores(
    source: Source, policy: Names = None, metric: str | None = None, at: At = None
) -> Iterator[Panel]:
    known = [source.units.score, *["difference"] * (len(source.policies) > 1)]
    yield from _panels(source, [(None, m) for m in chosen(metric, known, "metric")], policy, at)


def targets(source: Source, policy: Names = None, at: At = None) -> Iterator[Panel]:
    """With one key, a row for each policy. With more, each policy's map of the last two."""
    study, names = source.study, chosen(policy, source.policies, "policy")
    if not any("targets" in each for p in study["points"] for each in p["policies"].values()):
        return
    *others, last = study["keys"]
    slices = _slices(source, others[:-1], at, 1)

    def verdict(point: StudyPoint, name: str) -> str | None:
        found: str | None = point["policies"].get(name, {}).get("targets")
        return found

    for where, points in slices.items():
        if not others:
            cells = {(shown(p["values"][last]), n): verdict(p, n) for p in points for n in names}
            draw = partial(_verdicts, cells, source.units.of_key(last), "policy")
            yield Panel(draw, height=1 + 0.32 * len(names))
            continue
        labels = map(source.units.of_key, (last, others[-1]))
        across, down = labels
        points = sorted(points, key=lambda p: _order(p["values"][others[-1]]), reverse=True)
        for name in foremost(names):
            cells = {
                (shown(p["values"][last]), shown(p["values"][others[-1]])): verdict(p, name)
                for p in points
            }
            title = ", ".join(filter(None, [name, where]))
            yield Panel(partial(_verdicts, cells, across, down), title, width=4.2, height=3.1)


def _order(value: Any) -> float:
    """Numbers rise along an axis, and other values stay as they were listed."""
    return float(value) if isinstance(value, int | float) else 0


def _slices(source: Source, keys: list[str], at: At, most: int) -> dict[str, list[StudyPoint]]:
    """The points by their values of `keys`: those asked for, or a few, with the answer's first."""
    chosen(list(at) if at else None, keys, "other key")
    last, found = source.study["keys"][-1], dict[str, list[StudyPoint]]()
    for point in sorted(source.study["points"], key=lambda point: _order(point["values"][last])):
        if all(point["values"][key] == value for key, value in (at or {}).items()):
            found.setdefault(setting({key: point["values"][key] for key in keys}), []).append(point)
    if at and not found:
        raise InputError(f"the study has no point at {setting(dict(at))}")
    names = list(found)
    if len(names) > most:
        kept = [names[round(i)] for i in np.linspace(0, len(names) - 1, most)]
        answer = source.study.get("answer")
        if answer and (own := setting({key: answer[key] for key in keys})) in set(names) - set(
            kept
        ):
            kept[most // 2] = own
        names = [name for name in names if name in kept]
    return {name: found[name] for name in names}


def _panels(
    source: Source, wanted: list[tuple[str | None, str]], policy: Names, at: At
) -> Iterator[Panel]:
    names = foremost(chosen(policy, source.policies, "policy"))
    slices = _slices(source, source.study["keys"][:-1], at, SLICES)
    for queue, metric in wanted:
        for where, points in slices.items():
            title = ", ".join(filter(None, [queue and f"queue {queue}", where]))
            draw = partial(_lines, source, points, names, queue, metric)
            yield Panel(draw, title, 7 if len(slices) == 1 else 4, 3, len(slices))


def _lines(
    source: Source,
    points: list[StudyPoint],
    names: list[str],
    queue: str | None,
    metric: str,
    ax: Axes,
) -> Key:
    last, record = source.study["keys"][-1], metrics.find(metric)
    values = [point["values"][last] for point in points]
    numeric = all(type(value) in (int, float) for value in values)
    x = np.array(values if numeric else range(len(values)), float)
    unbounded = record.unbounded if record else not source.units.discounted
    series, unstable = {}, {}
    for name in names:
        parts = [
            part_of(p["policies"][name], queue) if name in p["policies"] else {} for p in points
        ]
        unstable[name] = np.array([unbounded and p.get("status") == "unstable" for p in parts])
        found = [
            UNKNOWN if u else measured(p, metric)
            for p, u in zip(parts, unstable[name], strict=True)
        ]
        series[name] = np.array([(e["mean"], e["low"], e["high"]) for e in found], float).T
    aims = [targets_of(point["policies"]).get((queue, metric), {}) for point in points]
    limits = np.array([next((t["limit"] for t in aim.values()), None) for aim in aims], float)
    drawn = np.concatenate([limits, *(mean for mean, _, _ in series.values())])
    scale, key = source.units.of(metric, limits if np.nansum(limits) else drawn), {}
    for i, (name, found_at) in enumerate(series.items()):
        (mean, low, high), style = found_at * scale.factor, look(source.policies, name)
        style |= {"markersize": 4.5, "markevery": 1 + len(x) // 25, "linewidth": 1.4}
        if numeric and len(x) > 1:
            (key[name],) = ax.plot(x, mean, **style)
            ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        else:  # nothing lies between these values
            style |= {"linestyle": "", "markevery": 1}
            beside = x + (0 if numeric else 0.5 * (i + 0.5) / len(series) - 0.25)
            (key[name],) = ax.plot(beside, mean, **style)
            ax.vlines(beside, low, high, color=style["color"])
        if unstable[name].any():
            off, edge = x[unstable[name]], ax.get_xaxis_transform()
            ax.plot(
                off,
                [0.97 - 0.035 * i] * len(off),
                "x",
                color=style["color"],
                transform=edge,
                ms=5,
                mew=1.3,
                scaley=False,
            )
    if any(each.any() for each in unstable.values()):
        key["unstable"] = Line2D([], [], color="0.3", marker="x", linestyle="", mew=1.3)
    if np.isfinite(limits).any():
        level = len(set(limits)) == 1
        line = (
            ax.axhline(limits[0] * scale.factor) if level else ax.plot(x, limits * scale.factor)[0]
        )
        key["target"] = line
        line.set(**LIMIT)
        if level:
            text, at = (
                f"≤ {source.units.amount(metric, limits[0])}",
                (0.01, limits[0] * scale.factor),
            )
            where: dict[str, Any] = {
                "xycoords": ax.get_yaxis_transform(),
                "textcoords": "offset points",
            }
            ax.annotate(text, at, (0, -8), **where, **BOLD)
    # Values far under a target are all alike to a reader, and must not stretch the scale.
    floor = np.nanmin(limits) / 10 if np.isfinite(limits).any() else 0
    drawn = np.where(np.abs(drawn) < floor, 0, drawn) * scale.factor
    scaled(ax, "y", scale.label(source.units.label(metric)), drawn)
    ax.set_ymargin(0.2 if "unstable" in key else 0.06)
    ax.autoscale()
    from_zero(ax, "y")
    scaled(ax, "x", source.units.of_key(last), x[x > 0] if numeric and x.min() > 0 else [])
    if not numeric:
        _ticks(ax.xaxis, list(map(shown, values)))
    elif ax.get_xscale() == "linear" and (x == x.round()).all():
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return key


def _verdicts(cells: dict[tuple[str, str], str | None], across: str, down: str, ax: Axes) -> Key:
    """Each cell has a mark as well as a colour, which survives printing in grey."""
    columns, lines = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    picture, key = np.ones((len(lines), len(columns), 3)), {}
    for verdict, (tint, mark) in VERDICTS.items():
        pale = tuple(0.45 + 0.55 * np.array(tint))
        at = [(lines.index(y), columns.index(x)) for (x, y), v in cells.items() if v == verdict]
        y, x = np.array(at, int).reshape(-1, 2).T
        picture[y, x] = tint if verdict == "met" else pale
        style: dict[str, Any] = {"marker": mark, "ls": "", "ms": 4, "mew": 1}
        style["color"] = "white" if verdict == "met" else "0.3"
        if max(picture.shape) <= 40:
            ax.plot(x, y, **style)
        ground = Line2D([], [], marker="s", ms=11, ls="", color=tint if verdict == "met" else pale)
        name = {"met": "all targets met", "missed": "a target missed"}.get(verdict, verdict)
        key[name] = ground, Line2D([], [], **style)
    edges = (np.arange(count + 1) - 0.5 for count in picture.shape[1::-1])
    ax.pcolormesh(*edges, picture, edgecolor="white", linewidth=0.5 * (max(picture.shape) <= 40))
    _ticks(ax.xaxis, columns, (56 if down == "policy" else 28) // (1 + max(map(len, columns))))
    _ticks(ax.yaxis, lines, 30 if down == "policy" else 8)
    ax.set(xlabel=literal(across), ylabel=literal(down, 30), ylim=(len(lines) - 0.5, -0.5))
    ax.grid(False)
    return key


def _ticks(axis: Axis, names: list[str], most: int = 8) -> None:
    every = -(-len(names) // max(most, 4))
    width = 24 if axis is axis.axes.yaxis else max(48 // len(names[::every]), 8)
    axis.set_ticks(range(0, len(names), every), [literal(name, width) for name in names[::every]])
