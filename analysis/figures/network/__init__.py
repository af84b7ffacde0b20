"""A drawing of the network: its queues, pools, routes, conflicts and loads."""

import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.network.layout import (
    POOL,
    QUEUE,
    Layout,
    arc,
    arrange,
    covered,
    route,
)
from queuesim.analysis.figures.style import BAD, GOOD, literal, scaled
from queuesim.analysis.reporting.cells import percent
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.units import rounded
from queuesim.model.types import Floats
from queuesim.storage.records.run import Network, NetworkPool

NODES, LINKS = 30, 90  # more queues or pools, or more lines between them, could not be read
UP = np.array([0, 1])
ROUTE: dict[str, Any] = {"color": "0.15", "linewidth": 1.1}
OUTSIDE: dict[str, Any] = {"color": "#007766", "linewidth": 1.3}
SERVES: dict[str, Any] = {"color": GOOD, "linewidth": 1.2}
CONFLICT: dict[str, Any] = {"color": "#cc3311", "linewidth": 1.5, "linestyle": (0, (2, 1.5))}
BOXES: dict[str, Any] = {
    "queue": ("white", "0.15"),
    "pool": ("#d6e4f2", GOOD),
    "overloaded": ("#fbd9c2", BAD),
}


def network(source: Source) -> Iterator[Panel]:
    if "network" not in source.run:
        return
    found = source.run["network"]
    queues, pools = found["queues"], found["pools"]
    links = sum(len(queue["next"]) for queue in queues) + len(_conflicts(found))
    links += max(sum(len(pool["serves"]) for pool in pools) - len(queues), 0)
    if max(len(queues), len(pools)) > NODES or links > LINKS:
        size = f"{len(queues):,} queues, {len(pools):,} pools and {links:,} links"
        shown = sorted(pools, key=lambda pool: -(pool["load"] or np.inf))[:15]
        title = f"{size} are too many to draw, so these are the most loaded pools"
        yield Panel(lambda ax: _loads(shown, ax), title, height=1.5 + 0.28 * len(shown))
    elif len(queues) > 1 or len(pools) > 1 or links:
        drawing = _Drawing(source, found)
        width, height = np.ptp(drawing.corners, axis=0)
        zoom = float(np.clip(6 / width, 1, 1.3))
        yield Panel(drawing.draw, width=zoom * width + 0.2, height=zoom * height + 0.2)


def _conflicts(found: Network) -> list[tuple[str, str]]:
    pairs = (pair for group in found["conflicts"] for pair in itertools.combinations(group, 2))
    return list({frozenset(pair): pair for pair in pairs}.values())


def _loads(pools: list[NetworkPool], ax: Axes) -> Key:
    ax.barh(range(len(pools)), [100 * (pool["load"] or 0) for pool in pools], color=GOOD)
    ax.set_yticks(range(len(pools)), [literal(pool["name"], 24) for pool in pools])
    ax.set(ylim=(len(pools) - 0.5, -0.5), ylabel="pool")
    scaled(ax, "x", "load (% of capacity)", [])
    return {}


class _Drawing:
    """Everything is placed first, so that the figure can be given the size that it needs."""

    def __init__(self, source: Source, found: Network) -> None:
        self.network, self.layout = found, arrange(found)
        self.lines: list[tuple[str, dict[str, Any], Floats, bool]] = []  # the last: has it a head?
        self.labels: list[tuple[Floats, str, Any]] = []
        self._services()
        self._routes()
        self._conflicts()
        self._ends(source)
        boxes = [at + side * QUEUE for at in self.layout.queues.values() for side in (-0.9, 0.9)]
        boxes += [at + side * POOL for at in self.layout.pools.values() for side in (-0.65, 0.65)]
        boxes += [at + side * np.array([0.25, 0.1]) for at, _, _ in self.labels for side in (-1, 1)]
        points = np.vstack([*boxes, *(line[2] for line in self.lines)])
        self.corners = np.array([points.min(axis=0) - 0.08, points.max(axis=0) + 0.08])

    def draw(self, ax: Axes) -> Key:
        ax.set(xlim=self.corners[:, 0], ylim=self.corners[:, 1], aspect="equal")
        ax.set_axis_off()
        key = _boxes(ax, self.network, self.layout)
        for meaning in dict.fromkeys(line[0] for line in self.lines):
            mine = [line for line in self.lines if line[0] == meaning]
            style = mine[0][1]
            ax.add_collection(LineCollection([line[2] for line in mine], **style, zorder=2))
            heads = [_head(points) for _, _, points, headed in mine if headed]
            ax.add_collection(PolyCollection(heads, color=style["color"], linewidth=0, zorder=4))
            key[meaning] = Line2D([], [], **style)
        ground = {"facecolor": "white", "linewidth": 0, "pad": 0.6, "alpha": 0.85}
        for at, text, tint in self.labels:
            _text(ax, at, text, color=tint, size=8, bbox=ground)
        return key

    def _line(
        self, meaning: str, style: dict[str, Any], points: Floats, head: bool, label: str = ""
    ) -> None:
        self.lines.append((meaning, style, points, head))
        if label:
            # Of a few places along it, the one farthest from the other labels.
            places = [points[int(share * (len(points) - 1))] for share in (0.45, 0.3, 0.6, 0.2)]
            taken = np.array([[np.inf, np.inf], *(at for at, _, _ in self.labels)])
            pools = np.array(list(self.layout.pools.values()))
            places = [at for at in places if not covered(at[None], pools, POOL + 0.2)] or places
            best = max(places, key=lambda at: min(np.hypot(*(taken - at).T).min(), 0.35))
            self.labels.append((best, label, style["color"]))

    def _services(self) -> None:
        layout = self.layout
        for pool in self.network["pools"]:
            start = layout.pools[pool["name"]]
            for name, speed in pool["serves"].items():
                if name in layout.stations.get(pool["name"], ()):
                    continue
                end = layout.queues[name]
                if layout.stations:
                    points = route(layout, start, end, [line[2] for line in self.lines])
                else:
                    points = arc(start, end - layout.outward * QUEUE / 2, 0)
                points = points[covered(points, start[None], POOL) == 0]
                label = f"× {rounded(speed, 3)}" if speed != 1 else ""
                self._line("serves (× speed)", SERVES, points, False, label)

    def _routes(self) -> None:
        at = self.layout.queues
        moves = [
            (q["name"], to, chance)
            for q in self.network["queues"]
            for to, chance in q["next"].items()
        ]
        # Short routes choose first, and keep the straight lines.
        for origin, to, chance in sorted(moves, key=lambda m: np.hypot(*(at[m[0]] - at[m[1]]))):
            if origin == to:
                turn = np.linspace(0.75, -0.55, 30)[:, None] * np.pi
                loop = np.hstack([0.17 * np.cos(turn), -0.13 * np.sin(turn)])
                points = at[origin] + QUEUE * [0.56, -0.55] + loop
                points = points[covered(points, at[origin][None], QUEUE) == 0]
                self.labels.append(
                    (at[origin] + QUEUE * [0.56, -0.55] + [0.25, -0.2], percent(chance), "0.15")
                )
                self._line("route (share of jobs)", ROUTE, points, True)
            elif chance:
                points = route(self.layout, at[origin], at[to], [line[2] for line in self.lines])
                self._line(
                    "route (share of jobs)", ROUTE, points, True, percent(chance) * (chance < 1)
                )

    def _conflicts(self) -> None:
        at = self.layout.queues
        for first, second in _conflicts(self.network):
            outward = self.layout.outward
            if self.layout.stations or (outward[1] and abs(at[first][0] - at[second][0]) < 1.3):
                points = route(self.layout, at[first], at[second], [line[2] for line in self.lines])
            else:  # on the side that the lines to the pools leave free
                start, end = at[first], at[second]
                inward = 0.3 * np.sign(end - start)
                start, end = (
                    start + QUEUE * (outward / 2 + inward),
                    end + QUEUE * (outward / 2 - inward),
                )
                bend = 0.3 + 0.3 / np.hypot(*(end - start)) ** 0.5
                points = max(
                    (arc(start, end, b) for b in (bend, -bend)), key=lambda p: p[30] @ outward
                )
            self._line("conflict", CONFLICT, points, False)

    def _ends(self, source: Source) -> None:
        """Arrivals and departures, each on the side of its queue that has most room."""
        queues = self.network["queues"]
        factor, unit = source.units.rate(queue["rate"] for queue in queues)
        for queue in queues:
            at = self.layout.queues[queue["name"]]
            if queue["rate"]:
                sides = [(-1, 0), (1, 0), (0, -1), (-1, -0.7), (1, -0.7), (-1, 0.7)]
                points, beyond = self._stub(
                    at, sides if self.layout.stations else [self.layout.outward]
                )
                self._line(f"arrivals ({unit})", OUTSIDE, points[::-1], True)
                self.labels.append((beyond, rounded(queue["rate"] * factor, 3), OUTSIDE["color"]))
            if self.layout.stations and 1 - sum(queue["next"].values()) > 1e-9:
                points, _ = self._stub(
                    at, [(1, 0), (-1, 0), (0, -1), (1, -0.7), (-1, -0.7), (1, 0.7)]
                )
                self._line("leaves", ROUTE | {"color": "0.55"}, points, True)

    def _stub(self, at: Floats, sides: list[Any]) -> tuple[Floats, Floats]:
        """A short line out from a queue, and the place for a label at its end."""
        boxes = np.array([*self.layout.queues.values(), *self.layout.pools.values()])
        drawn = np.vstack(
            [*boxes, *(line[2] for line in self.lines), *(a for a, _, _ in self.labels)]
        )

        def line(side: Any) -> Floats:
            edge = at + np.sign(side) * QUEUE / 2 * [1, 1 if side[0] == 0 else 0.8]
            return np.asarray(np.linspace(edge, edge + 0.5 * np.array(side) / np.hypot(*side), 11))

        def crowding(side: Any) -> float:
            near = covered(line(side)[1:], drawn, np.array([0.2, 0.16])) > 0
            return float(near.sum() + 3 * covered(line(side)[1:], boxes, QUEUE).sum())

        points = line(min(sides, key=crowding))
        return points[:7], points[-1] + (points[-1] - points[-2]) * [1, -2]


def _boxes(ax: Axes, found: Network, layout: Layout) -> Key:
    def box(
        low: Floats, high: Floats, colours: tuple[Any, Any], rounding: float, depth: int
    ) -> None:
        shape = f"round,pad=0,rounding_size={rounding}"
        face, edge = colours
        style: dict[str, Any] = {"facecolor": face, "edgecolor": edge, "zorder": depth, "lw": 1}
        ax.add_artist(
            FancyBboxPatch(tuple(low), high[0] - low[0], high[1] - low[1], shape, **style)
        )

    key: Key = {"queue": Patch(facecolor="white", edgecolor="0.15")}
    speeds: dict[str, float] = {}
    for pool in found["pools"]:
        at, load = layout.pools[pool["name"]], pool["load"]
        over = load is None or load >= 1
        face, edge = colours = BOXES["overloaded" if over else "pool"]
        if inside := layout.stations.get(pool["name"]):
            centres = np.array([at, *(layout.queues[name] for name in inside)])
            low, high = centres.min(axis=0) - [POOL[0] / 2, 0.27], centres.max(axis=0) + POOL / 2
            box(low, high, ("#f5f8fb", "0.75"), 0.1, 0)
            speeds |= {name: pool["serves"].get(name, 1) for name in inside}
        box(at - POOL / 2, at + POOL / 2, colours, 0.1, 3)
        count = f" × {pool['count']:,}" if pool["count"] > 1 else ""
        _text(ax, at + 0.09 * UP, pool["name"] + count, POOL[0], weight="bold")
        if any(queue["rate"] for queue in found["queues"]):  # a closed network has no load
            text = "overloaded" if load is None else f"load {percent(load)}"
            _text(ax, at - 0.1 * UP, text, size=8)
        meaning = "pool at or over capacity" if over else "pool (× servers)"
        key[meaning] = Patch(facecolor=face, edgecolor=edge)
    for name, at in layout.queues.items():
        box(at - QUEUE / 2, at + QUEUE / 2, BOXES["queue"], 0.02, 3)
        _text(ax, at, name, QUEUE[0])
        if (speed := speeds.get(name, 1)) != 1:
            _text(ax, at + 0.22 * UP, f"× {rounded(speed, 3)}", size=8, color=GOOD)
    return key


def _text(ax: Axes, at: Floats, text: str, room: float | None = None, **style: Any) -> None:
    """With `room`, a name is made smaller, broken or cut to fit that many inches."""
    if room:
        most = int(room * 18)
        style["size"] = float(np.clip(110 * room / max(len(text), 1), 6.5, 9.5))
        lines = textwrap.wrap(text, most)
        lines = lines if len(lines) <= 2 else [lines[0], f"…{text[1 - most :]}"]
        if room > QUEUE[0] and len(text) > most:  # a pool's second line is its load
            lines = [f"{text[: most - 8]}…{text[-7:]}"]
        text = "\n".join(map(literal, lines))
    ax.text(at[0], at[1], text, ha="center", va="center", zorder=5, in_layout=False, **style)


def _head(points: Floats) -> Floats:
    along = points[-1] - points[max(len(points) - 3, 0)]
    along = 0.11 * along / np.hypot(*along)
    aside = 0.4 * along[::-1] * [1, -1]
    return np.array(
        [points[-1] + 0.2 * along, points[-1] - along + aside, points[-1] - along - aside]
    )
