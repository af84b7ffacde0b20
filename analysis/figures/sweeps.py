"""A sweep: stability regions and heat maps over two rates, and delay against load."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import (
    BAD,
    GOOD,
    MOST,
    UNSURE,
    colour,
    foremost,
    literal,
    look,
    scaled,
)
from queuesim.analysis.reporting.source import Names, Source, chosen

MARKS = {"stable": ("o", GOOD), "undecided": ("D", UNSURE), "unstable": ("X", BAD)}
CAPACITY: dict[str, Any] = {"color": "0.1", "linestyle": ":", "linewidth": 1.3}
THEORY: dict[str, Any] = {"color": "0.1", "linestyle": "--", "linewidth": 1}
HATCHES = ("", "//", "\\\\", "..", "xx")


def _rate_columns(source: Source) -> list[str]:
    return [f"rate_{name}" for name in source.sweep["queues"]]


def _frame(ax: Axes, source: Source) -> None:
    unit = f"{source.units.job.many} per {source.units.step}"
    first, second = (literal(f"arrivals at {name} ({unit})", 38) for name in source.sweep["queues"])
    ax.set(xlabel=first, ylabel=second)
    ax.set_box_aspect(1)


def overview(source: Source, policy: Names = None) -> Iterator[Panel]:
    """The traced regions on one pair of axes, with the smallest in front."""
    tables, columns = source.tables, _rate_columns(source)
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
        _frame(ax, source)
        return key | _boundaries(ax, source, names)

    if len(rays.drop_duplicates(columns)) >= 3:
        yield Panel(draw, width=6.2, height=5.6)


def verdicts(source: Source, policy: Names = None) -> Iterator[Panel]:
    table, columns = source.tables["sweep"], _rate_columns(source)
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
        _frame(ax, source)
        return key | _boundaries(ax, source, [name])

    for name in foremost(chosen(policy, source.policies, "policy")):
        yield Panel(partial(draw, name), name, 3.8, 3.9)


def _boundaries(ax: Axes, source: Source, names: list[str]) -> Key:
    key, tables, columns = {}, source.tables, _rate_columns(source)
    theory = tables.get("theory", pd.DataFrame(columns=["policy", *columns]))
    for _, outline in theory[theory["policy"].isin(names)].groupby("policy"):
        (key["boundary in theory"],) = ax.plot(*outline[columns].to_numpy().T, **THEORY, zorder=3)
    if "capacity" in tables:
        (key["capacity"],) = ax.plot(*tables["capacity"].to_numpy().T, **CAPACITY, zorder=3)
    return key


def backlog(source: Source, policy: Names = None) -> Iterator[Panel]:
    """Where no buffer holds an unstable queue, its backlog tells only the horizon."""
    table = source.tables["sweep"]
    values = table["backlog"].mask((table["verdict"] == "unstable") & ~(table["loss"] > 0))
    low, high = values[values > 0].min(), values.fillna(0).max()
    norm = LogNorm(low, high, clip=True) if high > 20 * low else Normalize(0, high or 1)
    return _by_policy(source, policy, values, f"mean backlog ({source.units.job.many})", norm)


def loss(source: Source, policy: Names = None) -> Iterator[Panel]:
    if (values := 100 * source.tables["sweep"]["loss"]).any():
        yield from _by_policy(source, policy, values, "loss (%)", Normalize(0, values.max()))


def weights(source: Source, policy: Names = None) -> Iterator[Panel]:
    if not _is_grid(source):
        return
    learned = source.tables["sweep"].query("policy == 'learned'").dropna(axis=1, how="all")
    names = [name.removeprefix("weight_") for name in learned.columns if name.startswith("weight_")]
    for name in chosen(policy, names, "policy")[:MOST]:
        label = "learned weight (share of decisions)"
        draw = partial(_heat, source, learned[f"weight_{name}"], label, Normalize(0, 1))
        yield Panel(draw, name, 3.9, 3.6)


def delay(source: Source, policy: Names = None) -> Iterator[Panel]:
    """Along the direction that holds the most points."""
    table, columns = source.tables["sweep"], _rate_columns(source)
    table = table[(table["verdict"] == "stable") & (table["delay"] > 0) & (table["load"] > 0)]
    if table.empty:
        return
    shares = table[columns].div(table[columns].sum(axis=1), axis=0).round(4)
    direction: Any = shares[~table.duplicated(columns)].value_counts(sort=False).idxmax()
    table = table[(shares.to_numpy() == np.array(direction)).all(axis=1)].sort_values("load")
    names = foremost(chosen(policy, source.policies, "policy"))

    def draw(ax: Axes) -> Key:
        key, scale = {}, source.units.time(table["delay"])
        for name in names:
            if (rows := table[table["policy"] == name]).empty:
                continue
            style, load = look(source.policies, name), 100 * rows["load"]
            (key[name],) = ax.plot(load, rows["delay"] * scale.factor, markersize=5, **style)
            if "delay_low" in rows:
                low, high = (rows[f"delay_{end}"] * scale.factor for end in ("low", "high"))
                ax.fill_between(load, low, high, color=style["color"], alpha=0.2, linewidth=0)
        scaled(ax, "y", scale.label("mean delay"), table["delay"] * scale.factor)
        ax.autoscale(axis="y")
        ax.set(xlabel="load (% of capacity), where the policy is stable", xlim=(0, 100))
        return key

    ratio = " : ".join(f"{share:.3g}" for share in np.ravel(direction)[:8])
    title = f"rates in the ratio {ratio}{' : …' * (len(columns) > 8)}"
    yield Panel(draw, title if len(columns) > 1 else "")


def _is_grid(source: Source) -> bool:
    if len(columns := _rate_columns(source)) != 2:
        return False
    sides = source.tables["sweep"][columns].nunique()
    return bool(sides.min() > 1 and source.sweep["points"] > 0.5 * sides.to_numpy().prod())


def _by_policy(
    source: Source, policy: Names, values: "pd.Series[float]", label: str, norm: Normalize
) -> Iterator[Panel]:
    policies = source.tables["sweep"]["policy"]
    if _is_grid(source):
        for name in foremost(chosen(policy, list(policies.unique()), "policy")):
            yield Panel(
                partial(_heat, source, values[policies == name], label, norm), name, 3.9, 3.6
            )


def _heat(source: Source, values: "pd.Series[float]", label: str, norm: Normalize, ax: Axes) -> Key:
    import seaborn as sns

    first, second = _rate_columns(source)
    rows = source.tables["sweep"].loc[values.index].assign(value=values)
    grid = rows.pivot_table("value", second, first, dropna=False)
    colours = sns.color_palette("mako_r", as_cmap=True)
    ax.pcolormesh(grid.columns, grid.index, grid, cmap=colours, norm=norm, rasterized=True)
    ax.grid(False)
    _frame(ax, source)
    key: Key = {label: ScalarMappable(norm, colours)}
    if len(off := rows[rows["value"].isna() & (rows["verdict"] == "unstable")]):
        (key["unstable"],) = ax.plot(off[first], off[second], "x", color=BAD, markersize=4)
    return key
