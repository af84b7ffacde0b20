"""What a policy does, in the states that it visits."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import MOST, Colour, colour, literal, look, scaled
from queuesim.analysis.reporting.source import Names, Source, chosen
from queuesim.model.types import Floats, Ints

LARGEST = 40  # rows or columns that can still be read
# Queues have their own colours, from Paul Tol's light scheme, so none is taken for a policy.
QUEUE_COLOURS = [to_rgb(code) for code in ("#77aadd", "#ee8866", "#44bb99")]
SHARED, IDLE = to_rgb("#eedd88"), to_rgb("0.8")
CLEAR = 0.75  # the share of a state's service that one queue must have for its colour


class Plane(NamedTuple):
    """Two queues' backlogs, cut into cells of `steps` jobs."""

    queues: tuple[str, str]
    steps: Ints
    shape: tuple[int, int]  # cells across and up


def state_map(source: Source, when: str | None = None) -> Iterator[Panel]:
    """The choice among its schedulers, if that varies; and otherwise the queue that is served."""
    own = "learned" if source.kind == "run" else "optimal"
    visits = source.tables.get("visits", pd.DataFrame(columns=["policy"]))
    mine, table = visits[visits["policy"] == own], source.tables.get("map")
    if table is not None and len(mine):
        seen = mine[[f"backlog_{name}" for name in source.queues]]
        table = table.merge(seen.set_axis(["length_1", "length_2"], axis=1))
    if table is not None and len(table):
        chances = table.groupby("choice", sort=False)["probability"]
        if (chances.max() - chances.min()).max() > 0.05:
            cases = list(table["when"].unique())
            for case in chosen(when, cases, "case")[:MOST]:
                title = f"the {own} policy" + ("" if case == "always" else f": {case}")
                yield Panel(partial(_choices, source, table, case), title, 4.4, 4.1)
            return
    mixed = source.kind == "run" and (source.run["learning"] or {"weights": None})["weights"]
    if len(mine) and not mixed:
        yield from _served(source, mine, [own])


def switching(source: Source, policy: Names = None) -> Iterator[Panel]:
    """The optimal policy beside another, on the same axes."""
    visits = source.tables.get("visits", pd.DataFrame(columns=["policy"]))
    names = sorted(visits["policy"].unique(), key=lambda name: name != "optimal")
    if len(names) > 1 and names[0] == "optimal":
        yield from _served(source, visits, chosen(policy, names, "policy")[:3])


def gate(source: Source, queue: str | None = None) -> Iterator[Panel]:
    """How often each scheduler is drawn, against each queue's backlog."""
    if "draws" in source.tables:
        table = source.tables["draws"]
    elif "gate" in source.tables and "map" in source.tables:  # stored before visits were counted
        grid = source.tables["map"].rename(columns={"choice": "scheduler"})
        table = pd.concat(
            grid.groupby([f"length_{i}", "scheduler"], sort=False)["probability"]
            .mean()
            .reset_index()
            .rename(columns={f"length_{i}": "backlog"})
            .assign(queue=name)
            for i, name in enumerate(source.queues, 1)
        )
    else:
        return
    used = table.groupby("scheduler", sort=False)["probability"].max().nlargest(MOST).index

    def draw(name: str, ax: Axes) -> Key:
        key, mine = {}, table[(table["queue"] == name) & table["scheduler"].isin(used)]
        for scheduler, rows in mine.groupby("scheduler", sort=False):
            style = look(source.policies, str(scheduler), ms=4, markevery=1 + len(rows) // 20)
            (key[str(scheduler)],) = ax.plot(rows["backlog"], 100 * rows["probability"], **style)
        scaled(ax, "y", "chance of being drawn (%)", [])
        ax.set(xlabel=_backlog(source, name), ylim=(-3, 103))
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        return key

    # With many queues, those that sway the gate most.
    chances = table.groupby(["queue", "scheduler"], sort=False)["probability"]
    sway = (chances.max() - chances.min()).groupby("queue").max().nlargest(4).index
    for name in chosen(queue, source.queues, "queue"):
        if queue is not None or name in sway:
            yield Panel(partial(draw, name), width=4.2, height=3.3)


def actions(source: Source) -> Iterator[Panel]:
    if "actions" not in source.tables:
        return
    grid = source.tables["actions"].pivot(index="state", columns="action", values="probability")
    grid = grid.iloc[:LARGEST, :LARGEST]

    def draw(ax: Axes) -> Key:
        import seaborn as sns

        style: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1, "linewidths": 1}
        bar = {"label": "chance of the action"}
        sns.heatmap(grid, ax=ax, annot=True, fmt=".2f", cbar_kws=bar, **style)
        ax.tick_params(axis="y", rotation=0)
        ax.grid(False)
        return {}

    title = f"the {'learned' if source.kind == 'run' else 'optimal'} policy"
    yield Panel(draw, title, 2.5 + 0.8 * grid.shape[1], max(1.2 + 0.4 * len(grid), 2.8))


def _backlog(source: Source, queue: str) -> str:
    return literal(f"backlog of {queue} ({source.units.job.many})", 36)


def _choices(source: Source, table: pd.DataFrame, case: str, ax: Axes) -> Key:
    """A state has the colour of its likeliest choice, and is paler the closer the next one is."""
    rows = table[table["when"] == case]
    chances = rows.pivot(index=["length_1", "length_2"], columns="choice", values="probability")
    names = [name for name in rows["choice"].unique() if name in set(chances.idxmax(axis=1))]
    tints = {name: _choice_colour(source, name) for name in chances.columns}
    ordered = np.sort(np.pad(chances.to_numpy(), ((0, 0), (1, 0))))
    strength = 0.2 + 0.8 * (ordered[:, -1:] - ordered[:, -2:-1])
    top = np.array(list(tints.values()))[chances.to_numpy().argmax(axis=1)]
    shape = table["length_1"].max() + 1, table["length_2"].max() + 1
    picture = np.ones((*shape, 3))
    picture[tuple(np.array(chances.index.tolist()).T)] = 1 - strength * (1 - top)
    _show(
        source,
        ax,
        Plane((source.queues[0], source.queues[1]), np.ones(2, np.int64), shape),
        picture,
    )
    key: Key = {name: Patch(color=tints[name]) for name in names}
    if strength.min() < 0.8:
        key["paler: less sure"] = Patch(color=tuple(1 - 0.3 * (1 - np.array(tints[names[0]]))))
    return key | _unvisited(len(chances) < np.prod(shape))


def _choice_colour(source: Source, choice: str) -> Colour:
    """The optimum chooses a queue, and a learned policy one of the schedulers."""
    served = {f"serve_{name}": QUEUE_COLOURS[q] for q, name in enumerate(source.queues)}
    if source.kind == "solve":
        return served.get(choice, IDLE)
    return colour(source.policies, choice)


def _served(source: Source, visits: pd.DataFrame, names: list[str]) -> Iterator[Panel]:
    rivals = _contested(visits, source.queues)
    first = "optimal" if (visits["policy"] == "optimal").any() else names[0]
    axes = _telling(visits[visits["policy"] == first], source.queues, rivals)
    busy = [queue for queue in rivals if queue not in axes]
    visits = visits[(visits[[f"backlog_{queue}" for queue in busy]] > 0).all(axis=1)]
    if visits.empty:
        return
    reach = np.array([_reach(visits, queue) for queue in axes]) + 1
    steps = -(-reach // LARGEST)
    across, up = (-(-reach // steps)).tolist()
    plane = Plane(axes, steps, (across, up))
    tints = [*(QUEUE_COLOURS[source.queues.index(q)] for q in rivals), SHARED, IDLE, (1, 1, 1)]
    meanings = [f"serves {queue}" for queue in rivals]
    meanings += [
        "serves either or both" if len(rivals) == 2 else "serves more than one",
        "idles or moves",
    ]

    def draw(name: str, ax: Axes) -> Key:
        cells = _cells(visits[visits["policy"] == name], plane, rivals)
        _show(source, ax, plane, np.array(tints)[cells])
        key: Key = {m: Patch(color=tints[i]) for i, m in enumerate(meanings) if (cells == i).any()}
        curves: dict[str, Any] = {"switching curve": (cells, "0.1", "-")}
        if name != "optimal" == first:
            best = _cells(visits[visits["policy"] == first], plane, rivals)
            curves["the optimal curve"] = best, "0.1", ":"
        for label, (each, tint, dashes) in curves.items():
            if edges := _edges(each, plane, rivals):
                width = 1.3 if dashes == "-" else 2.2
                ax.add_collection(LineCollection(edges, colors=tint, linestyles=dashes, lw=width))
                key[label] = Line2D([], [], color=tint, linestyle=dashes, linewidth=width)
        return key | _unvisited(bool((cells < 0).any()))

    for name in names:
        title = f"the {name} policy" if name in ("learned", "optimal") else name
        title += "".join(f", while {queue} has {source.units.job.many}" for queue in busy)
        yield Panel(partial(draw, name), title, 4.4, 4.1)


def _contested(visits: pd.DataFrame, queues: list[str]) -> list[str]:
    """The queues that are sometimes passed over. One with a server to itself tells nothing."""
    passed = [
        queue
        for queue in queues
        if visits["share"][
            (visits[f"backlog_{queue}"] > 0) & (visits[f"serving_{queue}"] < 0.5)
        ].sum()
        > 1e-3
    ]
    if len(passed) == 1 and len(queues) == 3:  # its rival is whichever is served in its place
        waits = visits[
            (visits[f"backlog_{passed[0]}"] > 0) & (visits[f"serving_{passed[0]}"] < 0.5)
        ]
        passed.append(max(queues, key=lambda queue: waits[f"serving_{queue}"] @ waits["share"]))
    return [queue for queue in queues if queue in passed] if len(set(passed)) > 1 else queues


def _telling(visits: pd.DataFrame, queues: list[str], rivals: list[str]) -> tuple[str, str]:
    """The two queues whose backlogs best explain the choice, where there is one to make."""
    rows = visits[(visits[[f"backlog_{queue}" for queue in rivals]] > 0).all(axis=1)]
    served = rows[[f"serving_{queue}" for queue in rivals]].mul(rows["share"], axis=0)

    def explained(pair: tuple[str, str]) -> float:
        cells = [rows[f"backlog_{queue}"] for queue in pair]
        sums, weights = served.groupby(cells).sum(), rows["share"].groupby(cells).sum()
        return round(float(((sums**2).sum(axis=1) / weights).sum()), 9)

    return max(itertools.combinations(queues, 2), key=explained)


def _reach(visits: pd.DataFrame, queue: str) -> int:
    """A backlog that is seldom passed."""
    shares = visits.groupby(f"backlog_{queue}")["share"].sum().cumsum()
    usual, rare = shares.index[shares.searchsorted(np.array([0.995, 0.9995]) * shares.iloc[-1])]
    return int(max(usual, min(rare, LARGEST - 1), 1))


def _cells(visits: pd.DataFrame, plane: Plane, rivals: list[str]) -> Ints:
    """For each cell, the rival that is served; or, after their numbers, several, none or -1."""
    at = visits[[f"backlog_{queue}" for queue in plane.queues]].to_numpy() // plane.steps
    inside = (at < plane.shape).all(axis=1)
    for queue, step in zip(plane.queues, plane.steps, strict=True):
        if step > 1 and queue in rivals:  # or its being empty would blur the first cell
            inside &= visits[f"backlog_{queue}"].to_numpy() > 0
    shares = visits["share"].to_numpy()[inside]
    serving = visits[[f"serving_{queue}" for queue in rivals]].to_numpy()[inside]
    time, work = np.zeros(plane.shape), np.zeros((*plane.shape, len(rivals)))
    np.add.at(time, tuple(at[inside].T), shares)
    np.add.at(work, tuple(at[inside].T), serving * shares[:, None])
    total = work.sum(axis=-1)
    cells = np.where(work.max(axis=-1) >= CLEAR * total, work.argmax(axis=-1), len(rivals))
    return np.where(time == 0, -1, np.where(total < time / 2, len(rivals) + 1, cells))


def _edges(cells: Ints, plane: Plane, rivals: list[str]) -> list[Floats]:
    """The sides between visited cells whose choices differ. An empty queue leaves no choice."""
    real = cells >= 0
    for axis, queue in enumerate(plane.queues):
        if queue in rivals and plane.steps[axis] == 1:
            np.moveaxis(real, axis, 0)[0] = False
    edges: list[Floats] = []
    for step in (1, 0), (0, 1):
        here, there = (
            np.s_[: len(cells) - step[0], : cells.shape[1] - step[1]],
            np.s_[step[0] :, step[1] :],
        )
        for cell in np.argwhere(real[here] & real[there] & (cells[here] != cells[there])):
            edges.append(np.array([cell + step, cell + 1], float) * plane.steps - 0.5)
    return edges


def _show(source: Source, ax: Axes, plane: Plane, picture: Floats) -> None:
    right, top = plane.steps * plane.shape - 0.5
    where: dict[str, Any] = {"origin": "lower", "extent": (-0.5, right, -0.5, top)}
    ax.imshow(picture.swapaxes(0, 1), aspect="auto", interpolation="none", **where)
    ax.set(xlabel=_backlog(source, plane.queues[0]), ylabel=_backlog(source, plane.queues[1]))
    ax.grid(False)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _unvisited(some: bool) -> Key:
    return {"seldom or never visited": Patch(facecolor="white", edgecolor="0.6")} if some else {}
