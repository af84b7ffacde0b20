"""Stability regions, where two queues have arrivals."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import BAD, GOOD, UNSURE, colour, foremost, literal
from queuesim.analysis.reporting.source import Names, Source, chosen

MARKS = {"stable": ("o", GOOD), "undecided": ("D", UNSURE), "unstable": ("X", BAD)}
CAPACITY: dict[str, Any] = {"color": "0.1", "linestyle": ":", "linewidth": 1.3}
THEORY: dict[str, Any] = {"color": "0.1", "linestyle": "--", "linewidth": 1}
HATCHES = ("", "//", "\\\\", "..", "xx")


def rate_columns(source: Source) -> list[str]:
    return [f"rate_{name}" for name in source.sweep["queues"]]


def frame(ax: Axes, source: Source) -> None:
    unit = f"jobs per {source.units.step}"
    first, second = (literal(f"arrivals at {name} ({unit})", 38) for name in source.sweep["queues"])
    ax.set(xlabel=first, ylabel=second)
    ax.set_box_aspect(1)


def overview(source: Source, policy: Names = None) -> Iterator[Panel]:
    """The traced regions on one pair of axes, with the smallest in front."""
    tables, columns = source.tables, rate_columns(source)
    if "rays" not in tables or "capacity" not in tables:
        return
    rays = tables["rays"]
    names = foremost(chosen(policy, list(rays["policy"].unique()), "policy"))

    def draw(ax: Axes) -> Key:
        key: Key = {}
        for i, name in enumerate(names):
            mine, area = (
                rays[rays["policy"] == name],
                source.sweep["policies"][name]["area"]["mean"],
            )
            full = mine[columns].to_numpy()
            corners = (full * mine[["load"]].to_numpy())[np.argsort(np.arctan2(*full.T[::-1]))]
            x, y = np.vstack([[0, 0], corners]).T
            edge = colour(source.policies, name)
            depth = 2 - mine["load"].mean() + 0.05 * (name == "learned")
            tint = (*(0.7 + 0.3 * np.array(edge)), 0.85)
            label = name if area is None else f"{name} (area {area:.3g})"
            style: dict[str, Any] = {
                "facecolor": tint,
                "edgecolor": edge,
                "hatch": HATCHES[(len(names) - 1 - i) % 5],
            }
            (key[label],) = ax.fill(x, y, **style, linewidth=1.5, zorder=depth)
            ax.plot(*corners.T, "o", color=edge, markersize=3, zorder=2.5)
            brackets = full[:, None] * mine[["low", "high"]].to_numpy()[..., None]
            ax.add_collection(LineCollection(list(brackets), colors=[edge], lw=0.6, zorder=2.4))
        if (rays["high"] - rays["low"]).max() > 0.03:  # or else the dots hide them
            key["where the boundary may lie"] = Line2D([], [], color="0.4", linewidth=0.6)
        top = 1.04 * tables["capacity"].max()
        ax.set(xlim=(0, top.iloc[0]), ylim=(0, top.iloc[1]))
        frame(ax, source)
        return key | _boundaries(ax, source, names)

    if len(rays.drop_duplicates(columns)) >= 3:
        yield Panel(draw, width=6.2, height=5.6)


def verdicts(source: Source, policy: Names = None) -> Iterator[Panel]:
    table, columns = source.tables["sweep"], rate_columns(source)
    if len(columns) != 2:
        return
    if "rays" in source.tables and np.linalg.matrix_rank(table[columns], 1e-6) < 2:
        return  # one line of points adds nothing to the rays
    size = float(np.clip(9000 / max(source.sweep["points"], 1), 1, 60))

    def draw(name: str, ax: Axes) -> Key:
        key: Key = {}
        for verdict, (marker, tint) in MARKS.items():
            rows = table[(table["policy"] == name) & (table["verdict"] == verdict)]
            style: dict[str, Any] = {
                "s": size,
                "color": tint,
                "linewidth": 0,
                "rasterized": len(rows) > 2000,
            }
            ax.scatter(*rows[columns].to_numpy().T, marker=marker, **style)
            key[verdict] = Line2D([], [], marker=marker, color=tint, linestyle="")
        frame(ax, source)
        return key | _boundaries(ax, source, [name])

    for name in foremost(chosen(policy, source.policies, "policy")):
        yield Panel(partial(draw, name), name, 3.8, 3.9)


def _boundaries(ax: Axes, source: Source, names: list[str]) -> Key:
    key, tables, columns = {}, source.tables, rate_columns(source)
    theory = tables.get("theory", pd.DataFrame(columns=["policy", *columns]))
    for _, outline in theory[theory["policy"].isin(names)].groupby("policy"):
        (key["boundary in theory"],) = ax.plot(*outline[columns].to_numpy().T, **THEORY, zorder=3)
    if "capacity" in tables:
        (key["capacity"],) = ax.plot(*tables["capacity"].to_numpy().T, **CAPACITY, zorder=3)
    return key
