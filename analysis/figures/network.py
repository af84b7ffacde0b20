"""A drawing of the network: its queues, pools, routes, conflicts and loads. It is in inches."""

import itertools
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import BAD, GOOD, literal, scaled
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.units import percent, rounded
from queuesim.model.types import Floats
from queuesim.storage.records.run import Network, NetworkPool

NODES, LINKS = 30, 90  # more queues or pools, or more lines between them, could not be read
COLUMNS = 7  # more wind back and forth down the page
GRID = np.array([1.7, -0.62])  # from one column to the next, and from one row to the next
SIZES = {"queue": np.array([0.7, 0.3]), "pool": np.array([1.05, 0.42])}
BENDS = (0, 0.15, -0.15, 0.25, -0.25, 0.4, -0.4, 0.7, -0.7)
ROUTE: dict[str, Any] = {"color": "0.15", "linewidth": 1.1}
OUTSIDE: dict[str, Any] = {"color": "#007766", "linewidth": 1.3}
LEAVES: dict[str, Any] = {"color": "0.55", "linewidth": 1.1}
SERVES: dict[str, Any] = {"color": GOOD, "linewidth": 1.2}
CONFLICT: dict[str, Any] = {"color": "#cc3311", "linewidth": 1.5, "linestyle": (0, (2, 1.5))}

Node = tuple[str, str]  # "queue" or "pool", and its name


class Layout(NamedTuple):
    places: dict[Node, Floats]
    stations: dict[str, list[str]]  # the queues that are drawn inside each pool's outline


class Link(NamedTuple):
    meaning: str
    style: dict[str, Any]
    points: Floats
    label: str = ""
    directed: bool = True


def network(source: Source) -> Iterator[Panel]:
    if not (found := source.run.get("network")):
        return
    queues, pools = found["queues"], found["pools"]
    count = sum(len(queue["next"]) for queue in queues) + len(_conflicts(found))
    count += max(sum(len(pool["serves"]) for pool in pools) - len(queues), 0)
    if max(len(queues), len(pools)) > NODES or count > LINKS:
        size = f"{len(queues):,} queues, {len(pools):,} pools and {count:,} links"
        shown = sorted(pools, key=lambda pool: -(pool["load"] or np.inf))[:15]
        title = f"{size} are too many to draw, so these are the most loaded pools"
        yield Panel(partial(_loads, shown), title, height=1.5 + 0.28 * len(shown))
    elif len(queues) > 1 or len(pools) > 1 or count:
        layout = arrange(found)
        links = _links(source, found, layout)
        points = np.vstack([*layout.places.values(), *(link.points for link in links)])
        corners = np.array([points.min(axis=0), points.max(axis=0)])
        corners += np.outer([-1, 1], [0.7, 0.35])
        width, height = (corners[1] - corners[0] + 0.2).tolist()
        draw = partial(_draw, source, found, layout, links, corners)
        yield Panel(draw, width=width, height=height)


def arrange(found: Network) -> Layout:
    """Columns follow the steps that jobs take from outside. A pool heads the queues that it owns.

    Without routes, the queues make one column and the pools another.
    """
    import networkx as nx  # which most runs never need

    queues, pools = found["queues"], found["pools"]
    stations: dict[str, list[str]] = {}
    # What moves as one in the layout: a station, or else a node by itself.
    blocks: dict[Node, list[Node]] = {("pool", p["name"]): [("pool", p["name"])] for p in pools}
    home: dict[str, Node] = {}
    routed = any(queue["next"] for queue in queues)
    for name in (queue["name"] for queue in queues):
        able = [pool for pool in pools if name in pool["serves"]]
        home[name] = "queue", name
        if routed and able:
            owner = min(able, key=lambda pool: len(pool["serves"]))["name"]
            stations.setdefault(owner, []).append(name)
            home[name] = ("pool", owner) if pools[1:] else home[name]
        blocks.setdefault(home[name], []).append(("queue", name))
    if routed:
        graph = nx.DiGraph((home[q["name"]], home[to]) for q in queues for to in q["next"])
        graph.add_nodes_from(blocks)
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        fed = [home[queue["name"]] for queue in queues if queue["rate"]]
        # Begin where nothing leads in, and enter each loop where jobs do.
        starts = [node for node in blocks if not graph.in_degree(node)]
        for node in [*fed, *blocks]:
            if not any(nx.has_path(graph, start, node) for start in starts):
                starts.append(node)
        columns = list(nx.bfs_layers(graph, starts))
    else:
        columns = [list(home.values()), [node for node in blocks if node[0] == "pool"]]
    # An empty row parts the stations of a column, or queues that have routes between them.
    gap: list[Node | None] = [None] * routed
    rows = [[n for block in column for n in (*gap, *blocks[block])][routed:] for column in columns]
    height, places = max(map(len, rows)) + 0.8, dict[Node, Floats]()
    for number, column in enumerate(rows):
        band, across = divmod(number, COLUMNS)
        across = COLUMNS - 1 - across if band % 2 else across
        for row, each in enumerate(column):
            cell = (
                (across, band * height + row) if routed else (1.5 * across, row - len(column) / 2)
            )
            places |= {each: GRID * cell} if each else {}
    return Layout(places, stations)


def _conflicts(found: Network) -> list[tuple[str, str]]:
    pairs = (pair for group in found["conflicts"] for pair in itertools.combinations(group, 2))
    return list({frozenset(pair): pair for pair in pairs}.values())


def _links(source: Source, found: Network, layout: Layout) -> list[Link]:
    links: list[Link] = []
    factor, unit = source.units.rate(queue["rate"] for queue in found["queues"])

    def join(start: Node, end: str) -> Floats:
        return path(layout, start, ("queue", end), [link.points for link in links])

    for queue in found["queues"]:
        at = layout.places["queue", queue["name"]]
        if queue["rate"]:
            rate, stub = rounded(queue["rate"] * factor, 3), [(-0.72, 0.2), (-0.37, 0.08)]
            links.append(Link(f"arrivals ({unit})", OUTSIDE, at + stub, rate))
        if layout.stations and sum(queue["next"].values()) < 1 - 1e-9:
            links.append(Link("leaves", LEAVES, at + np.array([(0.37, -0.08), (0.66, -0.2)])))
    for pool in found["pools"]:
        for name, speed in pool["serves"].items():
            if name not in layout.stations.get(pool["name"], ()):
                points = join(("pool", pool["name"]), name)
                links.append(Link("serves (× speed)", SERVES, points, _speed(speed), False))
    for queue in found["queues"]:
        for to, share in queue["next"].items():
            points, label = join(("queue", queue["name"]), to), percent(share) * (share < 1)
            links.append(Link(f"route (share of {source.units.job.many})", ROUTE, points, label))
    for first, second in _conflicts(found):
        links.append(Link("conflict", CONFLICT, join(("queue", first), second), directed=False))
    return links


def path(layout: Layout, start: Node, end: Node, taken: list[Floats]) -> Floats:
    """The shortest of a few curves, counting extra for crossing a box or following a line."""
    a, b, t = layout.places[start], layout.places[end], np.linspace(0, 1, 121)[:, None]
    earlier = np.vstack([[np.inf, np.inf], *(points[::4] for points in taken)])

    def inside(points: Floats, node: Node) -> Floats:
        return np.asarray((np.abs(points - layout.places[node]) < SIZES[node[0]] / 2 + 0.03).all(1))

    def arc(bend: float) -> Floats:
        control = (a + b) / 2 + bend * (b - a)[::-1] * [1, -1]
        return np.asarray((1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b)

    def lane(y: float) -> Floats:
        """Aside, along the gap between two rows, and back."""
        straight, flat = arc(0), 1 - np.abs(2 * t - 1) ** (2 + 3 * abs(a[0] - b[0]))
        return np.asarray(straight + flat * (y - straight[:, 1:]) * [0, 1])

    def trouble(points: Floats) -> float:
        crossing = sum(inside(points, node).mean() for node in layout.places)
        following = (np.abs(points[:, None] - earlier).max(axis=2) < 0.06).any(axis=1).mean()
        length = np.hypot(*np.diff(points, axis=0).T).sum() + 0.5
        return float(length * (1 + 20 * crossing + 3 * following))

    curves = [*map(arc, BENDS), *(lane(at[1] + GRID[1] * s) for at in (a, b) for s in (-0.5, 0.5))]
    if start == end:  # a loop at a corner of its box
        turn = 2 * np.pi * (0.125 - t)
        curves = [a + SIZES["queue"] / 2 - 0.14 * np.hstack([np.cos(turn), np.sin(turn)])]
    curves = [curve[inside(curve, start) + inside(curve, end) == 0] for curve in curves]
    return min(curves, key=trouble)


def _draw(
    source: Source, found: Network, layout: Layout, links: list[Link], corners: Floats, ax: Axes
) -> Key:
    ax.set(xlim=corners[:, 0], ylim=corners[:, 1], aspect="equal")
    ax.set_axis_off()
    key: Key = {}
    for queue in found["queues"]:
        at = layout.places["queue", queue["name"]]
        key["queue"] = _box(ax, at, SIZES["queue"], "white", "0.15")
        _text(ax, at, queue["name"], room=12)
    for pool in found["pools"]:
        at, load = layout.places["pool", pool["name"]], pool["load"]
        if owned := {n: layout.places["queue", n] for n in layout.stations.get(pool["name"], ())}:
            low, high = np.quantile([at, *owned.values()], [0, 1], axis=0)
            _box(ax, (low + high) / 2, high - low + SIZES["pool"] + 0.1, "#f5f8fb", "0.75", 0)
        for name, centre in owned.items():
            _text(ax, centre + np.array([0, 0.22]), _speed(pool["serves"][name]), color=GOOD)
        if load is None or load >= 1:
            key["pool at or over capacity"] = _box(ax, at, SIZES["pool"], "#fbd9c2", BAD)
        else:
            meaning = f"pool (× {source.units.server.many})"
            key[meaning] = _box(ax, at, SIZES["pool"], "#d6e4f2", GOOD)
        count = f" × {pool['count']:,}" if pool["count"] > 1 else ""
        name = pool["name"] if len(pool["name"] + count) <= 18 else f"{pool['name'][:9]}…"
        _text(ax, at + np.array([0, 0.09]), name + count, room=18, weight="bold")
        if any(queue["rate"] for queue in found["queues"]):  # a closed network has no load
            text = "overloaded" if load is None else f"load {percent(load)}"
            _text(ax, at - np.array([0, 0.1]), text)
    for meaning, style, points, label, directed in links:
        key[meaning] = Line2D([], [], **style)
        ax.plot(*points.T, zorder=2, **style)
        if directed:
            head: dict[str, Any] = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "zorder": 4}
            tail, tip = map(tuple, points[-2:])
            ax.add_patch(FancyArrowPatch(tail, tip, mutation_scale=10, **head, **style))
        ground = {"facecolor": "white", "linewidth": 0, "pad": 0.6, "alpha": 0.85}
        _text(ax, points[int(0.35 * len(points))], label, color=style["color"], bbox=ground)
    return key


def _loads(pools: list[NetworkPool], ax: Axes) -> Key:
    ax.barh(range(len(pools)), [100 * (pool["load"] or 0) for pool in pools], color=GOOD)
    ax.set_yticks(range(len(pools)), [literal(pool["name"], 24) for pool in pools])
    ax.set(ylim=(len(pools) - 0.5, -0.5), ylabel="pool")
    scaled(ax, "x", "load (% of capacity)", [])
    return {}


def _speed(speed: float) -> str:
    return f"× {rounded(speed, 3)}" if speed != 1 else ""


def _box(ax: Axes, at: Floats, size: Floats, face: Any, edge: Any, depth: int = 3) -> Patch:
    (x, y), (width, height) = at - size / 2, size
    style: dict[str, Any] = {"facecolor": face, "edgecolor": edge, "linewidth": 1, "zorder": depth}
    ax.add_artist(FancyBboxPatch((x, y), width, height, "round,pad=0,rounding_size=0.05", **style))
    return Patch(facecolor=face, edgecolor=edge)


def _text(ax: Axes, at: Floats, text: str, room: int | None = None, **style: Any) -> None:
    """With `room`, a name is made smaller, and then broken, to fit that many small letters."""
    size = float(np.clip(5.2 * room / len(text), 6.5, 9.5)) if room else 8
    lines = textwrap.wrap(text, room or 80, max_lines=2, placeholder="…")
    style |= {"ha": "center", "va": "center", "size": size, "zorder": 5, "in_layout": False}
    ax.text(at[0], at[1], "\n".join(map(literal, lines)), **style)
