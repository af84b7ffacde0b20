"""The look that all figures share: colours, scales and text."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from queuesim.analysis.reporting.tables import wrapped

Colour = tuple[float, float, float]

# Seaborn's "colorblind" palette, with the most distinct first.
_PALETTE = "0173b2 de8f05 029e73 56b4e9 cc78bc d55e00 949494 ca9161 ece133"
COLOURS: list[Colour] = [to_rgb(f"#{code}") for code in _PALETTE.split()]
OWN_COLOURS = {"learned": to_rgb("#882255"), "optimal": to_rgb("0.1")}  # in every result
MARKERS, DASHES = "osD^vPX<>", ("-", "--", "-.", ":")
MOST = len(COLOURS)  # lines or panels; more could not be told apart
GOOD, UNSURE, BAD = to_rgb("#4477aa"), to_rgb("0.6"), to_rgb("#ee7733")
LIMIT: dict[str, Any] = {"color": "0.1", "linestyle": "--", "linewidth": 1.2}
BOLD: dict[str, Any] = {"size": "small", "weight": "bold", "va": "center"}
PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:g}")
_SETTINGS = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "queuesim",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 10.5,
    "axes.titlesize": 11,
    "axes.titley": 1.0,  # which spares measuring every tick again, each time that it is drawn
    "axes.linewidth": 1.1,
    "grid.color": "0.92",
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
}


@contextmanager
def styled() -> Iterator[None]:
    """Seaborn's white grid, from the copy in matplotlib.

    Importing seaborn takes longer than a small run, so only its heat maps do that.
    """
    with matplotlib.style.context(["seaborn-v0_8-whitegrid", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG has the text itself
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def look(policies: Sequence[str], name: str, **changes: Any) -> dict[str, Any]:
    """A policy's colour, dashes and marker, from its place among all those of its result."""
    if name in OWN_COLOURS:
        return {"color": OWN_COLOURS[name], "linestyle": "-", "marker": "*", **changes}
    others = [other for other in dict.fromkeys([*policies, name]) if other not in OWN_COLOURS]
    i = others.index(name)
    style = {"color": COLOURS[i % MOST], "linestyle": DASHES[i % 4], "marker": MARKERS[i % MOST]}
    return style | changes


def colour(policies: Sequence[str], name: str) -> Colour:
    found: Colour = look(policies, name)["color"]
    return found


def literal(text: str, width: int = 45) -> str:
    """Wrapped, and never read as mathematics, even on a user's own axes."""
    text = wrapped(text, width, 4)
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def scaled(ax: Axes, which: Literal["x", "y"], label: str, values: Iterable[float | None]) -> None:
    """Label an axis, and give it a log scale if the largest values would flatten the others."""
    axis, set_scale = (ax.xaxis, ax.set_xscale) if which == "x" else (ax.yaxis, ax.set_yscale)
    known = np.array([v for v in values if v is not None and math.isfinite(v)])
    sizes = np.abs(known[known != 0])
    if len(sizes) and (high := sizes.max()) > 30 * (low := sizes.min()):
        label += ", log scale"
        if (known > 0).all():
            set_scale("log")
            logarithmic(axis, low, high)
        else:  # linear close to 0
            low = 10 ** math.floor(math.log10(max(low, np.median(sizes) / 10, high / 1e12)))
            set_scale("symlog", linthresh=low, linscale=0.9)
            decades = math.log10(high / low)
            every = 1 + int(decades * (1 + (known < -low).any()) / 7)
            powers = low * 10.0 ** np.arange(every - 1, decades + 1, every)
            logarithmic(axis, low, high)
            axis.set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(PLAIN)
    axis.set_label_text(literal(label, 70 if which == "x" else 30))


def from_zero(ax: Axes, which: Literal["x", "y"]) -> None:
    """Keep a margin from reaching far below 0, where there is nothing to show."""
    axis, set_limits = (ax.xaxis, ax.set_xlim) if which == "x" else (ax.yaxis, ax.set_ylim)
    (low, high), scale = axis.get_view_interval(), axis.get_transform()
    if low < 0 <= min(axis.get_data_interval()) + 1e-9 * high:
        set_limits(scale.inverted().transform(-0.04 * scale.transform(np.array([high])))[0], high)


def logarithmic(axis: Axis, low: float, high: float) -> None:
    """Plain numbers on an axis that has a log scale."""
    decades = math.log10(high / low)
    steps = (1, 2, 5) if decades < 2 else (1, 3) if decades < 3 else (1,)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    ticks = [step * 10.0**power for power in powers[:: 1 + int(decades / 7)] for step in steps]
    axis.set_major_locator(FixedLocator([t for t in ticks if low / 4 <= t <= high * 4]))
    axis.set_major_formatter(PLAIN)
    axis.set_minor_locator(NullLocator())


def rows(ax: Axes, names: Sequence[str]) -> None:
    """A row for each policy, from the top down."""
    ax.set_yticks(range(len(names)), [literal(name, 24) for name in names])
    ax.set(ylim=(len(names) - 0.5, -0.8), ylabel="policy")


def named_ticks(axis: Axis, names: list[str], most: int = 8) -> None:
    """Ticks at 0, 1 and so on, thinned to about `most`."""
    every = -(-len(names) // max(most, 4))
    width = 24 if axis is axis.axes.yaxis else max(48 // len(names[::every]), 8)
    axis.set_ticks(range(0, len(names), every), [literal(name, width) for name in names[::every]])


def foremost(names: Sequence[str], most: int = MOST) -> list[str]:
    """As many as a figure can hold, with the learned policy among them."""
    kept = sorted(names, key=lambda name: name != "learned")[:most]
    return [name for name in names if name in kept]
