"""Panels, which draw on any axes, and the figures that are made of them."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from queuesim.analysis.figures.style import literal, logarithmic, styled

Key = dict[str, Any]  # what each line, mark or range of colours means
DPI = 120


class Panel(NamedTuple):
    draw: Callable[[Axes], Key]
    title: str = ""
    width: float = 7  # in inches
    height: float = 3.8
    across: int | None = None  # how many share a row; by default, narrow ones share


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=90)


def compose(title: str, panels: Sequence[Panel]) -> Figure:
    """The panels in a grid, over the key that they share. Call it within `styled`."""
    across = panels[0].across or (1 if panels[0].width > 5 else 2 if len(panels) == 4 else 3)
    down = math.ceil(len(panels) / across)
    across = math.ceil(len(panels) / down)
    heights = [max(p.height for p in panels[i * across : (i + 1) * across]) for i in range(down)]
    width = max(across * max(panel.width for panel in panels), 5.5)
    figure = Picture(
        (width, sum(heights)), dpi=DPI, layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08)
    )
    grid = figure.add_gridspec(down, across, height_ratios=[max(h - 0.7, 0.3) for h in heights])
    axes, key = [figure.add_subplot(grid[i]) for i in range(len(panels))], Key()
    for ax, panel in zip(axes, panels, strict=True):
        key |= panel.draw(ax)
        ax.set_title(literal(panel.title, int(12 * (width / across - 1))))
    lines = 0
    if key := _colour_bars(axes, key):
        columns = min(max(int(12 * width / (min(max(map(len, key)), 45) + 7)), 1), len(key))
        lines = math.ceil(len(key) / columns)
        _named(
            figure.legend(key.values(), "x" * len(key), loc="outside lower center", ncols=columns),
            key,
        )
    if title:
        title = textwrap.fill(title, int(8 * width), max_lines=3, placeholder="…")
        figure.suptitle(title, fontweight="bold")
    figure.set_figheight(sum(heights) + 0.25 * (lines + len(title.splitlines())) + 0.1)
    return figure


def place(panel: Panel, ax: Axes) -> None:
    """One panel with its key, on axes whose style is their owner's."""
    if key := _colour_bars([ax], panel.draw(ax)):
        # A map leaves no room inside it.
        full = bool(ax.images or ax.findobj(QuadMesh) or ax.get_box_aspect() or not ax.axison)
        where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if full else {}
        _named(ax.legend(key.values(), "x" * len(key), fontsize="small", **where), key)
    if panel.title:
        ax.set_title(literal(panel.title, 60))


def render(figure: Figure, form: str, dpi: int = DPI) -> bytes:
    out = io.BytesIO()
    options: dict[str, Any] = {"metadata": {"Date": None}}
    if form == "png":
        options = {"pil_kwargs": {"compress_level": 3}}  # quicker, and little larger
    with styled():
        # Left to `savefig`, the layout would cost a second drawing for each form.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(out, format=form, dpi=dpi, **options)
    return out.getvalue()


def _colour_bars(axes: list[Axes], key: Key) -> Key:
    """Draw the entries that are ranges of colour, and give back the rest."""
    rest = {}
    for label, entry in key.items():
        if type(entry) is not ScalarMappable:
            rest[label] = entry
            continue
        bar = axes[0].figure.colorbar(entry, ax=axes, label=literal(label), shrink=0.8)
        if isinstance(entry.norm, LogNorm):
            logarithmic(bar.ax.yaxis, entry.norm.vmin or 1, entry.norm.vmax or 1)
    return rest


def _named(legend: Any, key: Key) -> None:
    """Given afterwards, as matplotlib would hide a name that begins with _."""
    for text, name in zip(legend.get_texts(), key, strict=True):
        text.set_text(literal(name))
