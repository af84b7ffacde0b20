"""What a sweep measured at its points: heat maps, and delay against load."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.regions import frame, rate_columns
from queuesim.analysis.figures.style import MOST, foremost, look, scaled
from queuesim.analysis.reporting.source import Names, Source, chosen


def backlog(source: Source, policy: Names = None) -> Iterator[Panel]:
    values = source.tables["sweep"]["backlog"]
    low, high = values[values > 0].min(), values.max()
    norm = LogNorm(low, high, clip=True) if high > 20 * low else Normalize(0, high or 1)
    return _by_policy(source, policy, values, "mean backlog (jobs)", norm)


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
    table, columns = source.tables["sweep"], rate_columns(source)
    table = table[(table["verdict"] == "stable") & (table["delay"] > 0)]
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
    if len(columns := rate_columns(source)) != 2:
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

    first, second = rate_columns(source)
    rows = source.tables["sweep"].loc[values.index, [first, second]].assign(value=values)
    grid = rows.pivot_table("value", second, first, dropna=False)
    colours = sns.color_palette("mako_r", as_cmap=True)
    ax.pcolormesh(grid.columns, grid.index, grid, cmap=colours, norm=norm, rasterized=True)
    ax.grid(False)
    frame(ax, source)
    return {label: ScalarMappable(norm, colours)}
