"""Figures with a row for each policy."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import BOLD, LIMIT, colour, from_zero, rows, scaled
from queuesim.analysis.reporting.source import (
    UNKNOWN,
    Names,
    Policies,
    Source,
    chosen,
    endless,
    measured,
    part_of,
    ranked,
    targets_of,
)
from queuesim.analysis.reporting.targets import in_time
from queuesim.analysis.reporting.units import Scale, percent, percent_beside, rounded
from queuesim.findings import number
from queuesim.model import metrics
from queuesim.storage.records.run import Interval, estimates

ROWS, QUEUES = 30, 4
ABOVE: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
ABOVE["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.3, "alpha": 0.8}
ABOVE["zorder"] = 1.5  # over a limit's line, and under the marks
RANKS = {None: "o", 50: "d", 95: "s", 99: ">"}  # the mark of the mean, and of each percentile


def scores(
    source: Source, policy: Names = None, queue: str | None = None, metric: str | None = None
) -> Iterator[Panel]:
    """A run's score, and then its paired differences; or any one metric."""
    units, policies = source.units, _ranked(source, policy)
    chosen(queue, source.queues, "queue")
    parts = {name: part_of(each, queue) for name, each in policies.items()}
    known = list(estimates(next(iter(parts.values()))))
    steady = sum(not endless(units, part, units.score) for part in parts.values())
    usual = [units.score, *["difference"] * (steady > 1)] if queue is None else ["backlog"]
    if queue is None and any(policy.get("scales") for policy in policies.values()):
        usual = ["server_count", *(usual[:1] if "extra_servers" in known else usual)]
    for name in chosen(metric or usual, known, "metric"):
        words = {policy: endless(units, part, name) for policy, part in parts.items()}
        values = {n: UNKNOWN if words[n] else measured(part, name) for n, part in parts.items()}
        scale = units.of(name, [value["mean"] for value in values.values()])
        remarks = {n: words[n] or _remark(part, name) for n, part in parts.items()}
        label = units.label(name, queue)
        best = source.run["best"]
        title = f"paired difference from the best, {best}" if name == "difference" else ""
        draw = partial(_dots, source, values, remarks, scale, label, 0 if title else None)
        yield Panel(draw, title, height=_height(len(values), title))


def exact_scores(
    source: Source, policy: Names = None, metric: str | None = None
) -> Iterator[Panel]:
    units = source.units
    exact = {
        name: score
        for name, each in source.solve["policies"].items()
        if (score := each.get("cost") if units.queues else each.get("reward")) is not None
    }
    names = chosen(policy, list(exact), "policy")
    names = sorted(names, key=exact.__getitem__, reverse=not units.queues)[:ROWS]
    known = [units.score] * bool(names)
    known += ["difference"] * (len(names) > 1 and "optimal" in exact)
    for name in chosen(metric, known, "metric"):
        less, mark = (exact["optimal"], 0) if name == "difference" else (0, None)
        values = {n: Interval(mean=exact[n] - less, low=None, high=None) for n in names}
        what = units.label(units.score)
        label = f"exact {what}" if mark is None else f"{what} less the optimum"
        remarks = {n: _lost(source.solve["policies"][n].get("loss")) for n in names if mark is None}
        draw = partial(_dots, source, values, remarks, units.of(name), label, mark)
        yield Panel(draw, height=_height(len(values)))


def headroom(source: Source, policy: Names = None) -> Iterator[Panel]:
    policies = source.sweep["policies"]
    scales = {name: policies[name]["scale"] for name in chosen(policy, source.policies, "policy")}
    known = [name for name, scale in scales.items() if scale["mean"] is not None]
    known.sort(key=lambda name: scales[name]["mean"] or 0, reverse=True)
    if values := {name: scales[name] for name in known[:ROWS]}:
        scale = Scale(1, "× the scenario's own")
        draw = partial(_dots, source, values, {}, scale, "largest stable traffic", 1)
        yield Panel(draw, height=_height(len(values)))


def tails(
    source: Source, policy: Names = None, queue: str | None = None, metric: str | None = None
) -> Iterator[Panel]:
    """Waits or delays: wherever they have targets, and for each queue if there are few."""
    if not source.units.queues:
        return
    policies = _ranked(source, policy)
    times = [time for time in ("wait", "delay") if time in next(iter(policies.values()))]
    aimed = [(q, metrics.metric(name).top[0]) for q, name in targets_of(policies)]
    aimed = [(q, time) for q, time in dict.fromkeys(aimed) if time in times]
    usual = chosen(metric, times, "metric")[0] if metric else aimed[0][1] if aimed else "delay"
    aimed = [(q, time) for q, time in aimed if metric in (None, time)]
    if queue is not None:
        chosen(queue, source.queues, "queue")
        wanted = [each for each in aimed if each[0] == queue] or [(queue, usual)]
    else:
        few: list[str | None] = [*source.queues] if 1 < len(source.queues) <= QUEUES else [None]
        if len(source.queues) == 1 and aimed:
            few = []
        elif None not in few and any(queue.get("next") for queue in source.scenario["queues"]):
            few.append(None)  # end to end
        wanted = [*aimed, *((q, usual) for q in few if q not in dict(aimed))][: 2 * QUEUES]
    for name, time in wanted:
        whole = f"all {source.units.job.many}" if source.queues[1:] else ""
        title = whole if name is None else f"queue {name}"
        draw = partial(_tails, source, policies, name, time)
        labels = sum(q == name and m.startswith(time) for q, m in targets_of(policies))
        yield Panel(draw, title, height=_height(len(policies), title) + 0.2 * labels)


def _ranked(source: Source, policy: Names) -> Policies:
    policies, names = source.run["policies"], chosen(policy, source.policies, "policy")
    return {
        n: policies[n]
        for n in [n for n in ranked(policies, source.run["best"]) if n in names][:ROWS]
    }


def _height(count: int, title: str = "") -> float:
    return 1.05 + 0.36 * count + 0.25 * bool(title)


def _remark(part: Mapping[str, Any], metric: str) -> str:
    said = [part["status"]] if part.get("status", "stable") != "stable" else []
    if metric != "difference" and part.get("targets", "met") != "met":
        said.append("misses a target" if part["targets"] == "missed" else "targets unclear")
    if metric not in ("difference", "loss"):
        said.append(_lost(measured(part, "loss")["mean"]))
    return ", ".join(filter(None, said))


def _lost(loss: float | None) -> str:
    return f"{percent(loss)} lost" if loss and loss >= 1e-6 else ""


def _dots(
    source: Source,
    values: Mapping[str, Interval],
    remarks: Mapping[str, str],
    scale: Scale,
    label: str,
    mark: float | None,
    ax: Axes,
) -> Key:
    """A policy with no value, such as an unstable one, is marked at the edge."""
    reach: list[float] = []
    for row, (name, value) in enumerate(values.items()):
        tint, mean = colour(source.policies, name), value["mean"]
        text = "" if mean is None else number(mean * scale.factor)
        text = ", ".join(filter(None, [text, remarks.get(name)]))
        if mean is None:
            _off_scale(ax, row, text or "not measured", tint)
            continue
        ends = [
            scale.factor * (mean if end is None else end) for end in (value["low"], value["high"])
        ]
        reach.append(max(ends, key=abs) if mark == 0 else mean * scale.factor)
        line = [ends[0], mean * scale.factor, ends[1]]
        ax.plot(line, [row] * 3, "o-", color=tint, markevery=[1], markersize=7, linewidth=2.5)
        if mean or mark != 0:
            ax.annotate(text, (line[1], row), size="small", in_layout=False, **ABOVE)
    if mark is not None:
        ax.axvline(mark, **LIMIT, zorder=1)
    scaled(ax, "x", scale.label(label), reach)
    rows(ax, list(values))
    ax.set_xmargin(0.22 if any(remarks.get(n) and v["mean"] for n, v in values.items()) else 0.1)
    ax.autoscale(axis="x")
    if not reach:  # there is no scale to give
        ax.set_xticks([])
    if mark == 0:
        from_zero(ax, "x")
    return {}


def _off_scale(ax: Axes, row: int, text: str, tint: Any) -> None:
    edge = ax.get_yaxis_transform()
    ax.plot(0.985, row, "X", color=tint, transform=edge, markersize=7, scalex=False)
    ax.text(0.965, row, text, transform=edge, ha="right", va="center", size="small", style="italic")


def _tails(source: Source, policies: Policies, queue: str | None, time: str, ax: Axes) -> Key:
    units, parts = source.units, {name: part_of(each, queue) for name, each in policies.items()}
    aims = {
        metric: targets
        for (where, metric), targets in targets_of(policies).items()
        if where == queue and metrics.metric(metric).top == (time,)
    }
    limits = {metric: next(iter(targets.values()))["limit"] for metric, targets in aims.items()}
    names = dict.fromkeys(name for part in parts.values() for name in estimates(part))
    records = [r for name in names if (r := metrics.find(name)) and r.top == (time,)]
    records = [r for r in records if r.rank in RANKS or r.name in limits]
    records.sort(key=lambda record: record.rank or 0)
    means = [measured(part, r.name)["mean"] for part in parts.values() for r in records]
    factor, unit = units.time([*filter(None, limits.values())] or means)
    reach = [factor * limit for limit in limits.values()]
    spare, labels = iter("P^v<X" * len(records)), []
    marks = {record: RANKS.get(record.rank) or next(spare) for record in records}  # type: ignore[arg-type]
    for row, (name, part) in enumerate(parts.items()):
        tint = colour(source.policies, name)
        # Served jobs alone could seem to meet a target that is missed.
        judged = {m: targets[name] for m, targets in aims.items() if "within" in targets[name]}
        found = {
            record: each
            for record in records
            if (each := measured({**part, **judged}, record.name))["mean"] is not None
            if not endless(units, part, record.name)
        }
        if not found:
            _off_scale(ax, row, endless(units, part, time) or "none was served", tint)
            continue
        at = {record: factor * (each["mean"] or 0) for record, each in found.items()}
        ax.plot([min(at.values()), max(at.values())], [row, row], color=tint, linewidth=1)
        for record, each in found.items():
            ends = [
                at[record] if end is None else factor * end for end in (each["low"], each["high"])
            ]
            style: dict[str, Any] = {"marker": marks[record], "markevery": [1], "linewidth": 2.8}
            style |= {"markeredgecolor": "white", "markeredgewidth": 0.7}
            ax.plot([ends[0], at[record], ends[1]], [row] * 3, color=tint, markersize=9, **style)
        # The number that matters most: the one with a target, or else the farthest tail.
        told = at[([record for record in at if record.name in limits] or list(at))[-1]]
        text = rounded(told, 3)
        if lost := _lost(measured(part, "loss")["mean"]):
            shares = [
                f"{percent_beside(target['within'], target['needed'])} {in_time(units, target)}"
                for target in judged.values()
                if target["within"] is not None
            ]
            text = ", ".join([*(shares or [text]), lost])
        labels.append(ax.annotate(text, (told, row), size="small", in_layout=False, **ABOVE))
        reach += [told, max(at.values())]
    key: Key = {
        record.label.removesuffix(f" {time}"): Line2D(
            [], [], color="0.3", marker=mark, linestyle=""
        )
        for record, mark in marks.items()
    }
    shown = [factor * mean for mean in means if mean is not None]
    wide = max(reach, default=0) > 30 * min(filter(None, reach), default=math.inf)
    floor = min(filter(None, reach), default=0) / 30
    scaled(ax, "x", f"{time} ({unit})", [x * (x > floor) for x in shown + reach] if wide else [])
    rows(ax, list(parts))
    ax.set_ylim(top=-0.8 - 0.55 * len(limits))
    for place, (metric, limit) in enumerate(limits.items()):
        key["target"] = ax.axvline(limit * factor, **LIMIT, zorder=1)
        what = metrics.metric(metric).label.removesuffix(f" {time}")
        left = limit * factor > max(reach) / 2  # whichever side has room
        ax.annotate(
            f"{what} ≤ {units.amount(metric, limit)}",
            (limit * factor, -1 - 0.55 * place),
            (-4 if left else 4, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            in_layout=False,
            **BOLD,
        )
    ax.set_xmargin(0.06)
    ax.autoscale(axis="x")
    if not wide:
        ax.set_xlim(left=-0.02 * (max(reach, default=0) or 1))
    from_zero(ax, "x")
    if not any(reach):  # there is no scale to give
        ax.set(xlim=(-0.02, 1), xticks=[0])
    _keep_inside(ax, labels)
    return key


def _keep_inside(ax: Axes, labels: list[Annotation]) -> None:
    """Turn inwards each label that would reach past a side."""
    for label in labels:
        across = ax.transLimits.transform(ax.transScale.transform(label.xy))[0]
        half = len(label.get_text()) / 100  # of its width, as a share of a narrow panel's
        if not half < across < 1 - half:
            label.set_horizontalalignment("right" if across > 0.5 else "left")
