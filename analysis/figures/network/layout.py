"""Where a network's queues and pools go, and how its routes bend. Distances are in inches."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from queuesim.model.types import Floats
from queuesim.storage.records.run import Network

QUEUE = np.array([0.62, 0.3])  # the size of a queue's box
POOL = np.array([1.0, 0.42])  # and of a pool's
DOWN = 0.62  # between the rows of a station
WIDTH = 11
BENDS = (0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45, 0.7, -0.7)


class Layout(NamedTuple):
    queues: dict[str, Floats]
    pools: dict[str, Floats]
    stations: dict[str, list[str]]  # the queues that are drawn inside each pool's outline
    outward: Floats = np.zeros(2)  # without stations: the side of the queues away from the pools


def arrange(network: Network) -> Layout:
    routed = any(queue["next"] for queue in network["queues"])
    return _stations(network) if routed else _two_rows(network)


def arc(start: Floats, end: Floats, bend: float) -> Floats:
    """Points along a parabola. A positive bend is to the right of the direction of travel."""
    t = np.linspace(0, 1, 61)[:, None]
    control = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
    return np.asarray((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end)


def covered(points: Floats, centres: Floats, size: Floats) -> Floats:
    """For each point, the number of boxes that it lies in."""
    return np.asarray((np.abs(points[:, None] - centres) < size / 2).all(axis=-1).sum(axis=1))


def route(layout: Layout, start: Floats, end: Floats, taken: list[Floats]) -> Floats:
    """The shortest of a few paths, counting extra for what crosses a box or follows another."""
    queues, pools = (np.array(list(each.values())) for each in (layout.queues, layout.pools))
    ends = np.array([start, end])
    others = queues[covered(queues, ends, QUEUE) == 0]
    earlier = np.concatenate([np.empty((0, 2)), *(each[::3] for each in taken)])
    near = np.abs(earlier - ends.mean(axis=0)) < np.abs(end - start) / 2 + 1.2
    earlier = earlier[near.all(axis=1)]

    def trouble(points: Floats) -> float:
        length = float(np.hypot(*np.diff(points, axis=0).T).sum())
        boxes = covered(points, others, QUEUE + 0.14) + covered(points, pools, POOL + 0.08)
        shared = covered(points[::2], earlier, np.array([0.2, 0.14])) > 0
        return float(length * (1 + 40 * boxes.mean() + 4 * shared.mean()))

    paths = [*(arc(start, end, bend) for bend in BENDS), *_lanes(start, end)]
    paths = [points[covered(points, ends, QUEUE + 0.05) == 0] for points in paths]
    return min((points for points in paths if len(points) > 1), key=trouble)


def _lanes(start: Floats, end: Floats) -> Iterator[Floats]:
    """Paths that step aside, run along the gap between two rows or columns, and step back."""
    for axis, gap in enumerate([DOWN / 2, 0.72]):
        if abs(end - start)[axis] < 1:
            continue
        ahead = 0.5 * np.sign(end - start) * np.eye(2)[axis] * (1 - axis)
        for beside, side in itertools.product((start, end), (1, -1)):
            corners = np.array([start, start + ahead, end - ahead, end])
            corners[1:3, 1 - axis] = beside[1 - axis] + side * gap
            along = np.cumsum([0, *np.hypot(*np.diff(corners, axis=0).T)])
            at = np.linspace(0, along[-1], 121)
            # Each point is the mean of its neighbours, which rounds the corners.
            near = at[:, None] + np.linspace(-0.15, 0.15, 5)
            yield np.column_stack([np.interp(near, along, each).mean(axis=1) for each in corners.T])


def _two_rows(network: Network) -> Layout:
    """Without routes: a row of queues over the pools, or if they are many, a column beside them."""
    names = [queue["name"] for queue in network["queues"]]
    row = max(len(names), len(network["pools"])) <= 8
    along, outward = np.array([(1, 0), (0, 1)] if row else [(0, -1), (-1, 0)], float)
    step, least = (1.2, POOL[0] + 0.2) if row else (0.42, POOL[1] + 0.12)
    middles = {
        pool["name"]: float(np.mean([names.index(name) for name in pool["serves"]] or [0]))
        for pool in network["pools"]
    }
    span = step * (len(names) - 1)
    apart, depth = max(span / len(middles), least), 1.25 if row else 3.5
    pools = {
        name: along * (span / 2 + apart * (i - (len(middles) - 1) / 2)) - depth * outward
        for i, name in enumerate(sorted(middles, key=middles.__getitem__))
    }
    return Layout({name: step * i * along for i, name in enumerate(names)}, pools, {}, outward)


def _stations(network: Network) -> Layout:
    """Each pool heads its queues. Columns follow the steps that jobs take from outside."""
    stations: dict[str, list[str]] = {pool["name"]: [] for pool in network["pools"]}
    home = {}
    for queue in network["queues"]:
        able = [pool for pool in network["pools"] if queue["name"] in pool["serves"]]
        pool = min(able or network["pools"], key=lambda pool: len(pool["serves"]))
        stations[pool["name"]].append(queue["name"])
        home[queue["name"]] = pool["name"]
    if len(stations) == 1:
        return _one_pool(network)
    leads: dict[str, list[str]] = {name: [] for name in stations}
    for queue in network["queues"]:
        leads[home[queue["name"]]] += [home[name] for name in queue["next"]]
    fed = [home[queue["name"]] for queue in network["queues"] if queue["rate"]]
    heights = {name: DOWN * len(queues) + 0.85 for name, queues in stations.items()}
    pools = _placed(network, _columns(leads, fed), heights)
    queues = {
        name: pools[pool] - [0, DOWN * row - 0.1]
        for pool, names in stations.items()
        for row, name in enumerate(names, 1)
    }
    return Layout(queues, pools, stations)


def _one_pool(network: Network) -> Layout:
    """It serves them all, so its outline holds the whole network."""
    leads = {queue["name"]: list(queue["next"]) for queue in network["queues"]}
    fed = [queue["name"] for queue in network["queues"] if queue["rate"]]
    queues = _placed(network, _columns(leads, fed), dict.fromkeys(leads, 1.0))
    x, y = np.array(list(queues.values())).T
    name = network["pools"][0]["name"]
    return Layout(queues, {name: np.array([x.max() / 2, y.max() + 0.8])}, {name: list(queues)})


def _columns(leads: dict[str, list[str]], fed: list[str]) -> list[list[str]]:
    """Breadth first from where jobs enter, with at most four to a column."""
    columns: list[list[str]] = []
    left = dict.fromkeys(leads)
    # If jobs enter everywhere, the routes alone must give the order.
    front = list(dict.fromkeys(fed))
    front = [
        name for name in front if not any(name in leads[o] for o in leads if o != name)
    ] or front[:1]
    while left:
        front = front or [next(iter(left))]
        column, waiting = front[:4], front[4:]
        columns.append(column)
        for name in column:
            del left[name]
        following = [*waiting, *(other for name in column for other in leads[name])]
        front = [name for name in dict.fromkeys(following) if name in left]
    return columns


def _placed(
    network: Network, columns: list[list[str]], heights: dict[str, float]
) -> dict[str, Floats]:
    """Too many columns for one line wind back and forth down the page."""
    split = any(chance < 1 for queue in network["queues"] for chance in queue["next"].values())
    apart = 2.0 if split else 1.5  # room for the routes' shares
    lines = -(-len(columns) // round(WIDTH / apart))
    across, top, found = -(-len(columns) // lines), 0.0, {}
    for line in range(lines):
        band = columns[line * across : (line + 1) * across]
        tallest = max(sum(heights[name] for name in column) for column in band)
        for i, column in enumerate(band):
            y = top - (tallest - sum(heights[name] for name in column)) / 2
            for name in column:
                found[name] = np.array([apart * (across - 1 - i if line % 2 else i), y])
                y -= heights[name]
        top -= tallest
    return found
