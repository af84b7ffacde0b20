"""Where a study's targets are met."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.studies import At, slices
from queuesim.analysis.figures.style import (
    BAD,
    GOOD,
    UNSURE,
    foremost,
    literal,
    named_ticks,
)
from queuesim.analysis.reporting.source import (
    Names,
    Source,
    chosen,
)
from queuesim.analysis.reporting.study_views import along, shown
from queuesim.storage.records.study import StudyPoint

VERDICTS = {"met": (GOOD, "o"), "unclear": (UNSURE, "d"), "missed": (BAD, "x")}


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
            draw = partial(_verdicts, cells, source.units.of_key(last), "policy")
            yield Panel(draw, height=1 + 0.32 * len(names))
            continue
        across, down = map(source.units.of_key, (last, others[-1]))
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
