"""What a log observed over time, and what the first policy makes of the same jobs."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import colour, scaled
from queuesim.analysis.figures.timeline import QUEUES, time_axis
from queuesim.analysis.reporting.source import Source, chosen


def observed(
    source: Source, queue: str | None = None, metric: str | None = None
) -> Iterator[Panel]:
    if "observed_timeline" not in source.tables:
        return
    table = source.tables["observed_timeline"]
    queues = chosen(queue, list(table["queue"].unique()), "queue")
    for group in [[name] for name in queues] if len(queues) <= QUEUES else [queues]:
        series = _pooled(table[table["queue"].isin(group)])
        title = "all queues" if group[1:] else f"queue {group[0]}" * (len(source.queues) > 1)
        for name in chosen(metric, ["wait", "abandonment"], "metric"):
            if series[name].any() if name == "abandonment" else series[name].notna().any():
                yield Panel(partial(_lines, source, series, name), title, height=2.3)


def _pooled(rows: pd.DataFrame) -> pd.DataFrame:
    """Several queues as one, by source and time."""
    rows = rows.assign(waited=rows["wait"] * rows["served"])
    sums = rows.groupby(["source", "time"])[["waited", "served", "abandoned"]].sum(min_count=1)
    gone = sums["abandoned"] / (sums["abandoned"] + sums["served"])
    return pd.DataFrame({"wait": sums["waited"] / sums["served"], "abandonment": gone})


def _lines(source: Source, series: pd.DataFrame, metric: str, ax: Axes) -> Key:
    policy, values = source.run["observed"]["policy"], series[metric].unstack("source")
    times, scale = values.index.to_numpy(), source.units.of(metric, series[metric])
    place = time_axis(source, ax, times[-1] + times[1])
    middles, values = place(times + times[1] / 2), values * scale.factor
    line = partial(ax.plot, middles, marker="o", clip_on=False)  # so that a line along 0 shows
    # The observed line is broad and pale, so that it shows where the two coincide.
    (real,) = line(values["observed"], color="0.72", lw=3.2, ms=3)
    (ours,) = line(values["simulated"], color=colour(source.policies, policy), lw=1.1, ms=1.2)
    scaled(ax, "y", scale.label(source.units.label(metric)), [])
    ax.set_ylim(bottom=0)
    return {"observed": real, f"simulated, under {policy}": ours}
