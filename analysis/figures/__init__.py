"""Figures, drawn from a stored result alone. To add one, write its panels and add a `Chart`."""

import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from queuesim.analysis.figures import (
    comparison,
    grids,
    learning,
    network,
    policies,
    regions,
    studies,
    targets,
    timeline,
)
from queuesim.analysis.figures.canvas import Panel, compose, place
from queuesim.analysis.figures.style import styled
from queuesim.analysis.reporting.source import Source
from queuesim.errors import InputError

if TYPE_CHECKING:
    from queuesim.analysis.result import Result


class Chart(NamedTuple):
    name: str
    kinds: tuple[str, ...]  # of result
    panels: Callable[..., Iterator[Panel]]  # none, where a result has nothing for this figure
    caption: str


RUN, SOLVE, SWEEP, STUDY = ("run",), ("solve",), ("sweep",), ("study",)
_BANDS = "Bands hold the middle 80% of the trials."
CHARTS = [  # in the order of the page
    Chart(
        "tails",
        RUN,
        comparison.tails,
        "The times of served jobs, from the mean to the tail. Thick lines are 95% intervals.",
    ),
    Chart(
        "comparison",
        RUN,
        comparison.scores,
        "Every policy, with the best at the top. Lines are 95% intervals. Differences "
        "are paired on the same random numbers, which makes them sharper than the scores.",
    ),
    Chart("comparison", SOLVE, comparison.exact_scores, "Every policy, with the best at the top."),
    Chart(
        "timeline",
        RUN,
        timeline.timeline,
        "The backlog through the run, under the arrival rate. Bands are 95% intervals.",
    ),
    Chart(
        "network",
        RUN,
        network.network,
        "The system. A pool's load is the share of its time that the traffic needs.",
    ),
    Chart(
        "curves",
        RUN,
        learning.curves,
        f"What each learner's policy costs as it learns, on short runs. {_BANDS}",
    ),
    Chart("weights", RUN, learning.weights, f"The mixture's weights as it learns. {_BANDS}"),
    Chart(
        "value",
        RUN,
        learning.value,
        "The learner's own estimate as it learns, which includes its exploration.",
    ),
    Chart("regret", RUN, learning.regret, f"Reward lost against the optimum. {_BANDS}"),
    Chart(
        "switching",
        RUN + SOLVE,
        policies.switching,
        "Which queue is served at each backlog, under the optimal policy and beside it.",
    ),
    Chart("map", RUN + SOLVE, policies.state_map, "What the policy chooses at each backlog."),
    Chart(
        "gate", RUN, policies.gate, "How often the gate draws each scheduler, as each queue grows."
    ),
    Chart("actions", RUN + SOLVE, policies.actions, "The chance of each action in each state."),
    Chart("targets", STUDY, targets.targets, "Where each policy meets all its targets."),
    Chart(
        "metrics",
        STUDY,
        studies.against_key,
        "Each metric against the last varied key, at up to three values of any others. "
        "Bands are 95% intervals.",
    ),
    Chart(
        "comparison",
        STUDY,
        studies.scores,
        "Each policy's score, and its paired difference from the best policy at that point. "
        "One that misses a target can cost less than the best. Bands are 95% intervals.",
    ),
    Chart("regions", SWEEP, regions.overview, "The arrival rates that each policy sustains."),
    Chart(
        "headroom",
        SWEEP,
        comparison.headroom,
        "The most traffic at which each policy is stable. The dashed line is the scenario's own.",
    ),
    Chart("verdicts", SWEEP, regions.verdicts, "Each point is judged with the buffers lifted."),
    Chart(
        "backlog", SWEEP, grids.backlog, "Mean backlog at the scenario's own buffers and horizon."
    ),
    Chart("loss", SWEEP, grids.loss, "The share of arrivals that is lost."),
    Chart(
        "learned_weights", SWEEP, grids.weights, "The weight that learning gives each scheduler."
    ),
    Chart(
        "delay",
        SWEEP,
        grids.delay,
        "Mean delay where the policy is stable, as the rates grow in proportion.",
    ),
]


def pictures(source: Source) -> Iterator[tuple[Chart, Figure]]:
    for chart in CHARTS:
        with styled():
            panels = list(chart.panels(source)) if source.kind in chart.kinds else []
            figure = compose(source.name, panels) if panels else None
        if figure:
            yield chart, figure


def draw(result: "Result") -> dict[str, Figure]:
    return {chart.name: figure for chart, figure in pictures(Source(result))}


def draw_on(name: str, result: "Result", ax: Axes | None, **options: Any) -> Axes:
    """The first panel of a figure that suits the options."""
    source, charts = Source(result), [chart for chart in CHARTS if chart.name == name]
    chart = next((chart for chart in charts if source.kind in chart.kinds), None)
    if chart is None:
        kinds = " or ".join(kind for chart in charts for kind in chart.kinds)
        raise InputError(f"plot.{name} draws the result of {kinds}, and this is of {source.kind}")
    options = {option: value for option, value in options.items() if value is not None}
    for option in options.keys() - inspect.signature(chart.panels).parameters:
        raise InputError(f"plot.{name} takes no {option} for the result of {source.kind}")
    panel = next(chart.panels(source, **options), None)
    if panel is None:
        others = [c.name for c in CHARTS if source.kind in c.kinds and any(c.panels(source))]
        raise InputError(f"this result has nothing for plot.{name}; it has {', '.join(others)}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    place(panel, ax)
    return ax
