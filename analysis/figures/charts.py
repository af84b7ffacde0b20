"""Every figure, in the order of the page. To add one, write its panels and add a `Chart`."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from queuesim.analysis.figures import (
    comparison,
    intervals,
    learning,
    network,
    observed,
    policies,
    rosters,
    servers,
    studies,
    sweeps,
    timeline,
)
from queuesim.analysis.figures.canvas import Panel, compose, place
from queuesim.analysis.figures.style import styled
from queuesim.analysis.reporting.source import Source
from queuesim.errors import InputError


class Chart(NamedTuple):
    name: str
    kinds: str  # of result, with spaces between
    # It takes a source and the figure's options, and yields nothing if there is nothing to show.
    panels: Callable[..., Iterator[Panel]]
    caption: str  # which may name {jobs} and {servers}
    ranks: bool = False  # it has a dot for each policy, so a report of one policy leaves it out

    def options(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.panels).parameters.values())[1:]

    def suits(self, source: Source) -> bool:
        return source.kind in self.kinds.split()


_TRIALS = "Bands hold the middle 80% of the trials."
_BANDS = "Bands are 95% intervals."
CHARTS = [
    Chart(
        "roster",
        "plan",
        rosters.roster,
        "The {jobs} that arrive, and the {servers} that the plan has on duty for them.",
    ),
    Chart(
        "intervals",
        "plan",
        rosters.service,
        "How the {jobs} that arrive in each interval fare on average, over many simulations. "
        "The dashed line is the target, and bands show what is left to chance.",
    ),
    Chart(
        "observed",
        "run",
        observed.observed,
        "What the log observed of the {jobs} that left at each time, and what the model gives.",
    ),
    Chart(
        "intervals",
        "run",
        intervals.intervals,
        "Each interval: the {jobs} that arrive in it, the {servers}, and how those {jobs} fare. "
        f"Dashed lines are targets. {_BANDS}",
    ),
    Chart(
        "tails",
        "run",
        comparison.tails,
        "The times of served {jobs}, from the mean to the tail. A percentile with a target is of "
        "all {jobs}, and counts those lost as over it. Thick lines are 95% intervals.",
    ),
    Chart(
        "comparison",
        "run",
        comparison.scores,
        "Every policy, with the best at the top. Lines are 95% intervals. Differences "
        "are paired on the same random numbers, which makes them sharper than the scores.",
        ranks=True,
    ),
    Chart("comparison", "solve", comparison.exact_scores, "Each policy's exact score.", ranks=True),
    Chart(
        "timeline",
        "run",
        timeline.timeline,
        f"The traffic through the run, and what became of it, over all replications. {_BANDS}",
    ),
    Chart("balance", "run", servers.balance, "How evenly each policy loads the {servers}."),
    Chart(
        "network",
        "run",
        network.network,
        "The system. A pool's load is the share of its time that the traffic needs.",
    ),
    Chart("curves", "run", learning.curves, f"Each learner's policy as it learns. {_TRIALS}"),
    Chart("weights", "run", learning.weights, f"The mixture's weights as it learns. {_TRIALS}"),
    Chart("value", "run", learning.value, "The learner's own estimate, with its exploration."),
    Chart("regret", "run", learning.regret, f"Reward lost against the optimum. {_TRIALS}"),
    Chart(
        "switching",
        "run solve",
        policies.switching,
        "Which queue is served at each backlog, under the optimal policy and beside it.",
    ),
    Chart("map", "run solve", policies.state_map, "What the policy chooses at each backlog."),
    Chart("gate", "run", policies.gate, "How often the gate draws each scheduler, by backlog."),
    Chart("actions", "run solve", policies.actions, "The chance of each action in each state."),
    Chart("targets", "study", studies.targets, "Where each policy meets all its targets."),
    Chart(
        "metrics",
        "study",
        studies.against_key,
        f"Each metric against the last varied key, at up to three values of any others. {_BANDS}",
    ),
    Chart(
        "comparison",
        "study",
        studies.scores,
        "Each policy's score, and with several, its paired difference from the best at that "
        f"point. One that misses a target can cost less than the best. {_BANDS}",
    ),
    Chart("regions", "sweep", sweeps.overview, "The arrival rates that each policy sustains."),
    Chart(
        "headroom",
        "sweep",
        comparison.headroom,
        "The most traffic at which each policy is stable. The dashed line is the scenario's own.",
        ranks=True,
    ),
    Chart("verdicts", "sweep", sweeps.verdicts, "Stability at each point, without the buffers."),
    Chart("backlog", "sweep", sweeps.backlog, "Mean backlog, with the scenario's own buffers."),
    Chart("loss", "sweep", sweeps.loss, "The share of {jobs} that are lost."),
    Chart("learned_weights", "sweep", sweeps.weights, "Each scheduler's learned weight."),
    Chart("delay", "sweep", sweeps.delay, "Mean delay, as the rates grow in proportion."),
]


def pictures(source: Source) -> Iterator[tuple[Chart, Figure]]:
    """The figures of a report, with their captions in the scenario's nouns."""
    nouns = {"jobs": source.units.job.many, "servers": source.units.server.many}
    for chart in CHARTS:
        if not chart.suits(source) or (chart.ranks and len(source.policies) == 1):
            continue
        with styled():
            panels = list(chart.panels(source))
            figure = compose(source.scenario["name"], panels) if panels else None
        if figure:
            yield chart._replace(caption=chart.caption.format(**nouns)), figure


def draw_on(name: str, source: Source, ax: Axes | None, **options: Any) -> Axes:
    """The first panel of a figure that suits the options."""
    charts = [chart for chart in CHARTS if chart.name == name]
    chart = next((chart for chart in charts if chart.suits(source)), None)
    if chart is None:
        kinds = " or ".join(kind for chart in charts for kind in chart.kinds.split())
        raise InputError(f"plot.{name} draws the result of {kinds}, and this is of {source.kind}")
    for option in options.keys() - {option.name for option in chart.options()}:
        raise InputError(f"plot.{name} takes no {option} for the result of {source.kind}")
    panel = next(chart.panels(source, **options), None)
    if panel is None:
        others = [each.name for each in CHARTS if each.suits(source) and any(each.panels(source))]
        raise InputError(f"this result has nothing for plot.{name}; it has {', '.join(others)}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    place(panel, ax)
    return ax
