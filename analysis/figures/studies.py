"""A study: metrics against the last varied key, and where the targets are met."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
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
    named_ticks,
    scaled,
)
from queuesim.analysis.reporting.source import (
    Names,
    Source,
    chosen,
    endless,
    measured,
    part_of,
    targets_of,
    within,
)
from queuesim.analysis.reporting.study import along
from queuesim.analysis.reporting.targets import in_time
from queuesim.analysis.reporting.units import Scale, shown
from queuesim.errors import InputError
from queuesim.findings import number
from queuesim.model.types import Bools, Floats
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
    aimed = list(dict.fromkeys(t for point in points for t in targets_of(point["policies"])))
    if queue is not None or metric is not None:
        chosen(queue, source.queues, "queue")
        aimed = [(q, m) for q, m in aimed if queue in (None, q) and metric in (None, m)]
        wanted = [(queue, metric)] if metric else aimed or [(queue, "delay")]
        chosen(wanted[0][1], list(estimates(part_of(every[0], queue))), "metric")
    else:
        usual = ["delay", "delay_p99"] if not aimed else []
        usual += ["server_count"] * any(policy.get("scales") for policy in every)
        usual += [m for m in ("loss", "late") if any(measured(p, m)["mean"] for p in every)]
        if not source.queues[1:]:  # a lone queue's metrics are the whole system's
            usual = [m for m in usual if m not in {name for _, name in aimed}]
        wanted = [*aimed[: MEASURES - len(usual)], *((None, m) for m in [*usual, "utilisation"])]
    yield from _panels(source, list(dict.fromkeys(wanted))[:MEASURES], policy, at)


def scores(
    source: Source, policy: Names = None, metric: str | None = None, at: At = None
) -> Iterator[Panel]:
    known = [source.units.score, *["difference"] * (len(source.policies) > 1)]
    yield from _panels(source, [(None, m) for m in chosen(metric, known, "metric")], policy, at)


def slices(source: Source, keys: list[str], at: At, most: int) -> dict[str, list[StudyPoint]]:
    """The points by their values of `keys`: those asked for, or a few, with the answer's first."""
    chosen(list(at) if at else None, keys, "other key")
    last, found = source.study["keys"][-1], dict[str, list[StudyPoint]]()
    for point in along(source, last, source.study["points"]):
        if all(point["values"][key] == value for key, value in (at or {}).items()):
            found.setdefault(
                source.units.point({key: point["values"][key] for key in keys}), []
            ).append(point)
    if at and not found:
        raise InputError(f"the study has no point with {source.units.point(dict(at))}")
    names = list(found)
    if len(names) > most:
        kept = [names[round(i)] for i in np.linspace(0, len(names) - 1, most)]
        answer = source.study.get("answer")
        own = source.units.point({key: answer[key] for key in keys}) if answer else ""
        if own in names and own not in kept:
            kept[most // 2] = own
        names = [name for name in names if name in kept]
    return {name: found[name] for name in names}


def _panels(
    source: Source, wanted: list[tuple[str | None, str]], policy: Names, at: At
) -> Iterator[Panel]:
    names = foremost(chosen(policy, source.policies, "policy"))
    cuts = slices(source, source.study["keys"][:-1], at, SLICES)
    for queue, metric in wanted:
        label = _share_label(source, queue, metric)
        lines = {
            where: _measure(source, points, names, queue, metric, bool(label))
            for where, points in cuts.items()
        }
        whose = f"queue {queue}" if queue is not None else "all queues" if source.queues[1:] else ""
        for where, mine in lines.items():
            draw = partial(_draw, source, metric, label, mine, list(lines.values()))
            title = ", ".join(filter(None, [whose, where]))
            yield Panel(draw, title, 7 if len(cuts) == 1 else 4, 3, len(cuts))


def _share_label(source: Source, queue: str | None, metric: str) -> str | None:
    """Where jobs are lost, those served could seem to meet a target on all jobs that is missed.

    The figure then shows the share within the limit, under this label.
    """
    points = [point["policies"] for point in source.study["points"]]
    aims = [t for each in points for t in targets_of(each).get((queue, metric), {}).values()]
    losses = (measured(part_of(p, queue), "loss")["mean"] for each in points for p in each.values())
    if not (aims and "within" in aims[0] and any(losses)):
        return None
    limits = {in_time(source.units, target) for target in aims}
    return f"{source.units.job.many} {'within the limit' if len(limits) > 1 else limits.pop()}"


class _Lines(NamedTuple):
    """One metric along the last key. What is unknown is NaN."""

    values: list[Any]
    estimates: dict[str, Floats]  # each policy's mean, low and high, as rows
    unstable: dict[str, Bools]
    limits: Floats


def _measure(
    source: Source,
    points: list[StudyPoint],
    names: list[str],
    queue: str | None,
    metric: str,
    shares: bool,
) -> _Lines:
    aims = [targets_of(point["policies"]).get((queue, metric), {}) for point in points]
    firsts: list[Mapping[str, Any]] = [next(iter(aim.values()), {}) for aim in aims]
    limits = np.array([first.get("needed" if shares else "limit") for first in firsts], float)
    lines = _Lines([point["values"][source.study["keys"][-1]] for point in points], {}, {}, limits)
    for name in names:
        parts = [part_of(point["policies"].get(name, {}), queue) for point in points]
        found = [measured(part, metric) for part in parts]
        if shares:
            found = [within(aim.get(name, {})) for aim in aims]
        rows = np.array([(each["mean"], each["low"], each["high"]) for each in found], float).T
        unstable = np.array([bool(endless(source.units, part, metric)) for part in parts])
        lines.estimates[name], lines.unstable[name] = np.where(unstable, np.nan, rows), unstable
    return lines


def _draw(
    source: Source, metric: str, share: str | None, lines: _Lines, row: list[_Lines], ax: Axes
) -> Key:
    """The panels of a `row` share one scale, so that they can be compared."""
    limits = np.concatenate([each.limits for each in row])
    every = np.hstack([rows for each in row for rows in each.estimates.values()])
    shown_values = np.concatenate([limits, every[0]])
    scale = source.units.of(metric, limits if np.nansum(limits) else shown_values)
    scale = Scale(100, "%") if share else scale
    numeric = all(type(value) in (int, float) for value in lines.values)
    x = np.array(lines.values if numeric else range(len(lines.values)), float)
    key = _policies(source, lines, x, numeric, scale.factor, ax)
    if len(set(lines.limits)) == 1 and np.isfinite(limit := lines.limits[0]):
        key["target"] = ax.axhline(limit * scale.factor, **LIMIT)
        text = number(limit * scale.factor)
        ax.text(1.015, limit * scale.factor, text, transform=ax.get_yaxis_transform(), **BOLD)
    elif np.isfinite(lines.limits).any():
        (key["target"],) = ax.plot(x, lines.limits * scale.factor, **LIMIT)
    # Values far under a target are all alike to a reader, and must not stretch the scale.
    floor = np.nanmin(limits) / 10 if np.isfinite(limits).any() else 0
    shown_values = np.where(np.abs(shown_values) < floor, 0, shown_values) * scale.factor
    scaled(ax, "y", scale.label(share or source.units.label(metric)), shown_values)
    reach = np.concatenate([limits, every[0], every[2]]) * scale.factor
    ax.update_datalim([(each, y) for each in x[[0, -1]] for y in reach[np.isfinite(reach)]])
    scaled(ax, "x", source.units.axis(source.study["keys"][-1]), x if x.min() > 0 else [])
    ax.set_ymargin(0.2 if any(u.any() for each in row for u in each.unstable.values()) else 0.06)
    ax.autoscale()
    from_zero(ax, "y")
    if not np.nan_to_num(reach).any():  # there is no scale to give
        ax.set(ylim=(-0.04, 1), yticks=[0])
    if not numeric:
        named_ticks(ax.xaxis, list(map(shown, lines.values)))
    elif ax.get_xscale() == "linear" and (x == x.round()).all():
        ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return key


def _policies(
    source: Source, lines: _Lines, x: Floats, numeric: bool, factor: float, ax: Axes
) -> Key:
    key: Key = {}
    for i, (name, rows) in enumerate(lines.estimates.items()):
        (mean, low, high), place = rows * factor, (i + 0.5) / len(lines.estimates)
        # Later marks are smaller, so that policies that coincide can all be seen.
        style = look(source.policies, name, markersize=7.5 - 4.5 * place, linewidth=1.4)
        if numeric and len(x) > 1:
            (key[name],) = ax.plot(x, mean, markevery=1 + len(x) // 25, **style)
            ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        else:  # nothing lies between these values
            beside, style["linestyle"] = x + (0 if numeric else (place - 0.5) / 2), ""
            (key[name],) = ax.plot(beside, mean, **style)
            ax.vlines(beside, low, high, color=style["color"])
        if len(off := x[lines.unstable[name]]):
            cross = look(source.policies, name, marker="x", linestyle="", markeredgewidth=1.3)
            edge = ax.get_xaxis_transform()
            ax.plot(off, [0.97 - 0.035 * i] * len(off), transform=edge, scaley=False, **cross)
    if any(each.any() for each in lines.unstable.values()):
        points = source.study["points"]
        heavy = any("heavy_tail" in each for p in points for each in p["policies"].values())
        label = "no mean to show" if heavy else "unstable"
        key[label] = Line2D([], [], color="0.3", marker="x", linestyle="", markeredgewidth=1.3)
    return key


def targets(source: Source, policy: Names = None, at: At = None) -> Iterator[Panel]:
    """With one key, a row for each policy. With more, each policy's map of the last two."""
    study, names = source.study, chosen(policy, source.policies, "policy")
    if not any("targets" in each for p in study["points"] for each in p["policies"].values()):
        return
    *others, last = study["keys"]
    cuts = slices(source, others[:-1], at, 1)

    def verdict(point: StudyPoint, name: str) -> str | None:
        found: str | None = point["policies"].get(name, {}).get("targets")
        return found

    for where, points in cuts.items():
        if not others:
            cells = {(shown(p["values"][last]), n): verdict(p, n) for p in points for n in names}
            draw = partial(_verdicts, cells, source.units.axis(last), "policy")
            yield Panel(draw, height=1 + 0.32 * len(names))
            continue
        across, down = map(source.units.axis, (last, others[-1]))
        points = along(source, others[-1], points, falling=True)
        for name in foremost(names):
            cells = {
                (shown(p["values"][last]), shown(p["values"][others[-1]])): verdict(p, name)
                for p in points
            }
            title = ", ".join(filter(None, [name, where]))
            yield Panel(partial(_verdicts, cells, across, down), title, width=4.2, height=3.1)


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
    named_ticks(ax.xaxis, columns, (56 if down == "policy" else 28) // (1 + max(map(len, columns))))
    named_ticks(ax.yaxis, lines, 30 if down == "policy" else 8)
    ax.set(xlabel=literal(across), ylabel=literal(down, 30), ylim=(len(lines) - 0.5, -0.5))
    ax.grid(False)
    return key
