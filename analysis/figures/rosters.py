"""A plan against the clock: its roster under the traffic, and the service that it gives."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from queuesim.analysis.figures import intervals
from queuesim.analysis.figures.canvas import Key, Panel
from queuesim.analysis.figures.style import COLOURS, literal
from queuesim.analysis.reporting.source import Source, chosen

PLAN, ERLANG, PAID = COLOURS[:3]
WIDE = 10  # inches, for a plan of over a hundred intervals


def roster(source: Source, metric: str | None = None) -> Iterator[Panel]:
    for name in chosen(metric, ["arrivals", "count"], "metric"):
        if name == "arrivals":
            draw = partial(intervals.arrivals, source, source.tables["intervals"], None)
            yield Panel(draw, width=_width(source), height=2)
        else:
            yield Panel(partial(_counts, source), width=_width(source), height=3.4)


def service(source: Source, queue: str | None = None, metric: str | None = None) -> Iterator[Panel]:
    lines = {"with the plan": (source.tables["intervals"], {"color": PLAN})}
    if "erlang_intervals" in source.tables:
        lines["with Erlang C's roster"] = source.tables["erlang_intervals"], {"color": ERLANG}
    targets = intervals.shown_targets(source)
    metrics = chosen(metric, [target["metric"] for target in targets], "metric")
    queues = chosen(queue, source.queues, "queue")
    targets = [t for t in targets if t["metric"] in metrics and (not queue or t["queue"] in queues)]
    for target in targets[: intervals.TARGETS]:
        yield intervals.target_panel(source, lines, target)._replace(width=_width(source), height=3)


def _width(source: Source) -> float:
    return WIDE if len(source.plan["plan"]) > 100 else 7


def _counts(source: Source, ax: Axes) -> Key:
    plan, servers = source.plan, source.units.server.many
    rows, key = plan["plan"], Key()
    edges = intervals.clock_edges(source, ax, [row["start"] for row in rows])
    line = partial(ax.stairs, edges=edges, baseline=None, lw=1.5)
    counts = [row["count"] for row in rows]
    key["on duty in the plan"] = ax.stairs(counts, edges, fill=True, color=PLAN, alpha=0.35, lw=0)
    if "need" in plan:
        key["needed on duty"] = line(plan["need"], color=PLAN, lw=2.2)
    if "paid" in rows[0]:
        key["paid, with shrinkage"] = line([row["paid"] for row in rows], color=PAID)
    if plan["erlang_c"]:
        erlang = [row["erlang_c"] or 0 for row in rows]
        key["Erlang C's roster"] = line(erlang, color=ERLANG, lw=1.2)
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set(ylabel=literal(servers, 30), ylim=(0, None))
    return key
