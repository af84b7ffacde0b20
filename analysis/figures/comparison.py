"""One row a policy."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from queuesim.analysis.figures.style import (
    COLOURS,
    Document,
    Tables,
    logarithmic,
    panels,
    short,
)
from queuesim.measurement.findings import number

ROWS = 30


def scores(document: Document, tables: Tables) -> Figure | None:
    if "summary" not in tables:
        return None
    policies = document["policies"]
    score = "cost" if "cost" in next(iter(policies.values())) else "reward"
    exact = "learning" not in document
    values = {n: {"mean": p[score]} if exact else p[score] for n, p in policies.items()}
    remarks = {n: p["status"] for n, p in policies.items() if p.get("status", "stable") != "stable"}
    figure, ax = _rows(values, remarks, descending=score == "reward")
    aim = "lower" if score == "cost" else "higher"
    ax.set_xlabel(f"exact {score}" if exact else f"{score}, with its 95% interval")
    ax.set_xlabel(f"{ax.get_xlabel()} ({aim} is better)")
    means = [value["mean"] for value in values.values()]
    if max(means) > 20 * min(means) > 0:
        ax.set_xscale("log")
        ax.autoscale(axis="x")
        logarithmic(ax.xaxis, min(means), max(means))
    return figure


def headroom(document: Document, tables: Tables) -> Figure | None:
    scales = {name: policy.get("scale", {}) for name, policy in document["policies"].items()}
    if not (known := {name: s for name, s in scales.items() if s.get("mean") is not None}):
        return None
    figure, ax = _rows(known, {}, descending=True)
    ax.axvline(1, color="0.3", linestyle="--", linewidth=1)
    ax.set_xlabel("largest stable traffic, as a multiple of the scenario's own")
    return figure


def _rows(
    values: dict[str, dict[str, Any]], remarks: dict[str, str], descending: bool
) -> tuple[Figure, Axes]:
    names = sorted(values, key=lambda name: values[name]["mean"], reverse=descending)[:ROWS]
    figure, (ax,) = panels(height=1 + 0.5 * len(names))
    for row, name in enumerate(names):
        value = values[name]
        mean = value["mean"]
        colour = COLOURS[1] if name in remarks else COLOURS[0]
        if value.get("low") is not None:
            ends = [value["low"], value["high"]]
            ax.plot(ends, [row, row], color=colour, marker="|", markeredgewidth=1.5)
        ax.plot(mean, row, "X" if name in remarks else "o", color=colour, markersize=7)
        label = ", ".join(filter(None, [number(mean), remarks.get(name)]))
        ax.annotate(label, (mean, row), (0, 7), textcoords="offset points", ha="center", size=9)
    ax.set_yticks(range(len(names)), map(short, names))
    ax.set_ylim(len(names) - 0.5, -0.75)
    ax.margins(x=0.15)
    return figure, ax
