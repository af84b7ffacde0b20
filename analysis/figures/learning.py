"""How learning went: the mean over trials, in a band that holds the middle 80% of them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import MOST, foremost, logarithmic, look, scaled
from queuesim.analysis.figures.timeline import time_axis, timeline
from queuesim.analysis.reporting.source import Names, Source, chosen


def lines(
    ax: Axes, table: pd.DataFrame, y: str, by: str, policies: Sequence[str], x: str = "round"
) -> Key:
    """One curve for each value of `by`, in the colour that it has among `policies`."""
    key = {}
    for name, rows in list(table.groupby(by, sort=False))[:MOST]:
        trials = rows.pivot_table(y, x, "trial")
        # Trials need not report at the same moments. Each stands where it last reported.
        trials = trials.ffill().dropna()
        style = look(policies, str(name), marker="" if len(trials) > 1 else "o")
        (key[str(name)],) = ax.plot(trials.index, trials.to_numpy().mean(axis=1), **style)
        if trials.shape[1] > 1 and len(trials):
            low, high = np.quantile(trials.to_numpy(), [0.1, 0.9], axis=1)
            ax.fill_between(trials.index, low, high, color=style["color"], alpha=0.2, linewidth=0)
    if x == "round":  # the callers lay out any other axis
        scaled(ax, "x", "rounds of learning", [])
    ax.set_ylabel(y)
    return key


def weights(source: Source) -> Iterator[Panel]:
    if (table := _learned(source, "weights")).empty:
        return
    if "time" in table and table["time"].notna().all():
        yield from _weights_in_time(source, table)
        return
    heaviest = table.groupby("scheduler")["weight"].last().nlargest(MOST).index

    def draw(ax: Axes) -> Key:
        shown = table[table["scheduler"].isin(heaviest)]
        key = lines(ax, shown, "weight", "scheduler", source.policies)
        ax.set(ylim=(-0.02, 1.02), ylabel="weight (share of decisions)")
        if (last := table["round"].max()) > 1e4 * (first := table["round"].min()) > 0:
            ax.set_xscale("log")  # all the action is at the start
            logarithmic(ax.xaxis, first, last)
        return key

    some = f": the {MOST} heaviest" if table["scheduler"].nunique() > MOST else ""
    yield Panel(draw, f"learning with {_method(source, 'learned')}{some}", height=3.4)


def _weights_in_time(source: Source, table: pd.DataFrame) -> Iterator[Panel]:
    """Of a mixture that learns while it runs, over the arrival rates that it follows."""
    heaviest = table.groupby("scheduler")["weight"].mean().nlargest(MOST).index

    def draw(ax: Axes) -> Key:
        place = time_axis(source, ax, table["time"].max())
        shown = table.assign(time=place(table["time"]))[table["scheduler"].isin(heaviest)]
        key = lines(ax, shown, "weight", "scheduler", source.policies, "time")
        ax.set(ylim=(-0.02, 1.02), ylabel="weight (share of decisions)")
        return key

    some = f": the {MOST} heaviest" if table["scheduler"].nunique() > MOST else ""
    yield Panel(draw, f"learning with {_method(source, 'learned')}{some}", height=3)
    yield from timeline(source, "learned", metric="arrivals")


def value(source: Source) -> Iterator[Panel]:
    table, units = _learned(source, "history"), source.units
    # spsa's rollouts grow longer, so its values do not compare across rounds.
    if table.empty or _method(source, "learned") == "spsa" or table["value"].isna().all():
        return

    def draw(ax: Axes) -> Key:
        scores = table.assign(value=table["value"] * (-1 if units.queues else 1))
        lines(ax, scores, "value", "policy", source.policies)
        ax.set_ylabel(f"estimated {units.score_label}")
        return {}

    yield Panel(draw, f"learning with {_method(source, 'learned')}", height=3.4)


def regret(source: Source, policy: Names = None, metric: str | None = None) -> Iterator[Panel]:
    if "history" not in source.tables:
        return
    history = source.tables["history"]
    titles = {"regret": "realised", "gap_regret": "by the gaps of the actions taken"}
    kinds = [kind for kind in titles if history[kind].notna().any()]

    def draw(kind: str, ax: Axes) -> Key:
        table = history.dropna(subset=kind)
        table = table[
            table["policy"].isin(chosen(policy, list(table["policy"].unique()), "policy"))
        ]
        key = lines(ax, table, kind, "policy", source.policies)
        ends = table.groupby(["policy", "trial"])[kind].last().groupby("policy").mean()
        scaled(ax, "y", "regret (total reward)", [0, *ends.abs().clip(lower=10)])
        ax.autoscale(axis="y")
        return {_label(source, name): line for name, line in key.items()}

    for kind in chosen(metric, kinds, "metric"):
        yield Panel(partial(draw, kind), titles[kind] if len(kinds) > 1 else "", height=3.3)


def curves(source: Source, policy: Names = None) -> Iterator[Panel]:
    """Every learner's cost against the slots that it has simulated."""
    table, units = source.tables.get("curves", pd.DataFrame()), source.units
    if table.empty or table["slots"].nunique() < 2:
        return
    learners = list(table["policy"].unique())
    table = table[table["policy"].isin(foremost(chosen(policy, learners, "policy")))]
    score = "server_count" if "server_count" in table else units.score

    def draw(ax: Axes) -> Key:
        drawn = lines(ax, table, score, "policy", source.policies, "slots")
        key = {_label(source, name): line for name, line in drawn.items()}
        scores = [line.get_ydata() for line in drawn.values()]
        best = source.run.get("exact", {}).get("optimal", {}).get(score)
        if isinstance(best, float):
            key["the optimum"] = ax.axhline(best, color="0.3", linestyle=":", linewidth=1)
            scores.append(np.array([best]))
        slots = "slots simulated" if units.queues else "steps taken"
        spent = table["slots"]
        scaled(ax, "x", slots, [spent.min(), spent[spent > 0].min(), spent.max()])
        scaled(ax, "y", units.of(score).label(units.label(score)), np.concatenate(scores))
        ax.autoscale()
        if ax.get_xscale() == "symlog":
            ax.set_xlim(left=0)
        return key

    yield Panel(draw)


def _learned(source: Source, name: str) -> pd.DataFrame:
    table = source.tables.get(name, pd.DataFrame(columns=["policy"]))
    return table[table["policy"] == "learned"]


def _method(source: Source, name: str) -> str:
    run = source.run
    learning = run["learning"] if name == "learned" else run.get("compared", {}).get(name)
    return learning["method"] if learning else name


def _label(source: Source, name: str) -> str:
    return f"{_method(source, name)} (learned)" if name == "learned" else name
