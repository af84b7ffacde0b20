"""How evenly each policy loads the servers."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import foremost, look, scaled
from queuesim.analysis.reporting.source import Names, Source, chosen, ranked


def balance(source: Source, policy: Names = None) -> Iterator[Panel]:
    if "servers" in source.tables and source.tables["servers"]["server"].any():
        run = source.run
        names = foremost(chosen(policy, ranked(run["policies"], run["best"]), "policy"))
        yield Panel(partial(_utilisation, source, source.tables["servers"], names), height=3)


def _utilisation(source: Source, table: pd.DataFrame, names: list[str], ax: Axes) -> Key:
    key = Key()
    for depth, name in enumerate(names):  # later marks are smaller, in case they coincide
        rows = table[table["policy"] == name]
        style = look(source.policies, name, markersize=7 - 4 * depth / len(names), linewidth=1.3)
        every = 1 + len(rows) // 40
        (key[name],) = ax.plot(rows["server"], 100 * rows["utilisation"], markevery=every, **style)
    scaled(ax, "y", "utilisation (%)", [])
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set(xlabel=f"{source.units.server.one}, by number", ylim=(0, 104))
    return key
