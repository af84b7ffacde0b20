"""Where a network's queues and pools go, and how its routes bend. Distances are in inches."""

from typing import NamedTuple

import numpy as np

from queuesim.model.types import Floats
from queuesim.storage.records.run import Network

QUEUE = np.array([0.62, 0.3])  # the size of a queue's box
POOL = np.array([1.0, 0.42])  # and of a pool's
ACROSS, DOWN = 1.5, 0.62  # between the centres of columns, and of the rows within a station
COLUMNS = 7
BENDS = (0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45, 0.7, -0.7, 1.0, -1.0)


class Layout(NamedTuple):
    queues: dict[str, Floats]
    pools: dict[str, Floats]
    stations: dict[str, list[str]]  # the queues that are drawn inside each pool's outline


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
    """The straightest arc that keeps clear of the boxes and of the arcs already `taken`."""
    queues, pools = (np.array(list(each.values())) for each in (layout.queues, layout.pools))
    earlier = np.concatenate([np.empty((0, 2)), *(each[::2] for each in taken)])
    ends = np.array([start, end])

    def clipped(bend: float) -> Floats:
        points = arc(start, end, bend)
        return np.asarray(points[covered(points, ends, QUEUE + 0.05) == 0])

    def trouble(bend: float) -> float:
        points = clipped(bend)
        if len(points) < 2:
            return np.inf
        length = float(np.hypot(*np.diff(points, axis=0).T).sum())
        boxes = covered(points, queues, QUEUE + 0.14) * (covered(points, ends, QUEUE + 0.14) == 0)
        boxes += covered(points, pools, POOL + 0.05)
        shared = covered(points, earlier, np.array([0.16, 0.16])) > 0
        return float(length * (1 + 25 * boxes.mean() + 4 * shared.mean()))

    return clipped(min(BENDS, key=trouble))


def _two_rows(network: Network) -> Layout:
    """Without routes: the queues side by side, over the pools that serve them."""
    names = [queue["name"] for queue in network["queues"]]
    step = 1.2 if len(names) <= 8 else 0.78
    queues = {name: np.array([step * i, 0.0]) for i, name in enumerate(names)}
    middles = {
        pool["name"]: float(np.mean([queues[name][0] for name in pool["serves"]] or [0]))
        for pool in network["pools"]
    }
    width = step * (len(names) - 1)
    apart = max(width / max(len(middles) - 1, 1), POOL[0] + 0.2)
    depth = -max(1.2, width / 6)
    pools = {
        name: np.array([width / 2 + apart * (i - (len(middles) - 1) / 2), depth])
        for i, name in enumerate(sorted(middles, key=middles.__getitem__))
    }
    return Layout(queues, pools, {})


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
    heights = {name: DOWN * len(queues) + 1.0 for name, queues in stations.items()}
    pools = _placed(_columns(leads, fed), heights)
    queues = {
        name: pools[pool] - [0, DOWN * row]
        for pool, names in stations.items()
        for row, name in enumerate(names, 1)
    }
    return Layout(queues, pools, stations)


def _one_pool(network: Network) -> Layout:
    """It serves them all, so its outline holds the whole network."""
    leads = {queue["name"]: list(queue["next"]) for queue in network["queues"]}
    fed = [queue["name"] for queue in network["queues"] if queue["rate"]]
    queues = _placed(_columns(leads, fed), dict.fromkeys(leads, 1.0))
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


def _placed(columns: list[list[str]], heights: dict[str, float]) -> dict[str, Floats]:
    """Too many columns for one line wind back and forth down the page."""
    lines = -(-len(columns) // COLUMNS)
    across, top, found = -(-len(columns) // lines), 0.0, {}
    for line in range(lines):
        band = columns[line * across : (line + 1) * across]
        tallest = max(sum(heights[name] for name in column) for column in band)
        for i, column in enumerate(band):
            y = top - (tallest - sum(heights[name] for name in column)) / 2
            for name in column:
                found[name] = np.array([ACROSS * (across - 1 - i if line % 2 else i), y])
                y -= heights[name]
        top -= tallest
    return found
