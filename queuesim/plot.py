"""Each figure of a report as a function, which draws one panel on `ax` and returns those axes.

Without `ax`, it draws on pyplot's current axes. Fonts and sizes are the caller's. `policy` is a
name or a list of them. An option that is left out takes the value of the figure's first panel.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from queuesim.analysis.figures import draw_on
from queuesim.analysis.result import Result
from queuesim.arguments import checked

__all__ = [
    "actions",
    "backlog",
    "comparison",
    "curves",
    "delay",
    "gate",
    "headroom",
    "learned_weights",
    "loss",
    "map",
    "metrics",
    "network",
    "regions",
    "regret",
    "switching",
    "tails",
    "targets",
    "timeline",
    "value",
    "verdicts",
    "weights",
]

Policies = str | Sequence[str] | None
Values = Mapping[str, Any] | None


@checked
def comparison(
    result: Result,
    ax: Axes | None = None,
    *,
    policy: Policies = None,
    queue: str | None = None,
    metric: str | None = None,
    at: Values = None,
) -> Axes:
    """Each policy's cost, or another `metric`: "difference" is the paired one from the best."""
    return draw_on("comparison", result, ax, policy=policy, queue=queue, metric=metric, at=at)


@checked
def tails(
    result: Result,
    ax: Axes | None = None,
    *,
    policy: Policies = None,
    queue: str | None = None,
    metric: str | None = None,
) -> Axes:
    """A run's "wait" or "delay", from the mean to the tail, with the targets marked."""
    return draw_on("tails", result, ax, policy=policy, queue=queue, metric=metric)


@checked
def timeline(
    result: Result,
    ax: Axes | None = None,
    *,
    policy: Policies = None,
    queue: str | None = None,
    metric: str | None = None,
) -> Axes:
    """A run's "backlog" over time, or its rate of "arrivals"."""
    return draw_on("timeline", result, ax, policy=policy, queue=queue, metric=metric or "backlog")


@checked
def network(result: Result, ax: Axes | None = None) -> Axes:
    """A run's queues, pools, routes, conflicts and loads."""
    return draw_on("network", result, ax)


@checked
def curves(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """Each learner's cost against the slots that it has simulated."""
    return draw_on("curves", result, ax, policy=policy)


@checked
def weights(result: Result, ax: Axes | None = None) -> Axes:
    """A mixture's weights as it learns."""
    return draw_on("weights", result, ax)


@checked
def value(result: Result, ax: Axes | None = None) -> Axes:
    """The learner's own estimate as it learns."""
    return draw_on("value", result, ax)


@checked
def regret(
    result: Result, ax: Axes | None = None, *, policy: Policies = None, metric: str | None = None
) -> Axes:
    """Each online learner's "regret" or "gap_regret"."""
    return draw_on("regret", result, ax, policy=policy, metric=metric)


@checked
def switching(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """The queue that a policy serves at each backlog, against the optimal switching curve."""
    return draw_on("switching", result, ax, policy=policy)


@checked
def map(result: Result, ax: Axes | None = None, *, when: str | None = None) -> Axes:
    """The learned or optimal policy's choice at each backlog. `when` is such as "server at q1"."""
    return draw_on("map", result, ax, when=when)


@checked
def gate(result: Result, ax: Axes | None = None, *, queue: str | None = None) -> Axes:
    """How often a gate draws each scheduler, against one queue's backlog."""
    return draw_on("gate", result, ax, queue=queue)


@checked
def actions(result: Result, ax: Axes | None = None) -> Axes:
    """The chance of each action in each state of an MDP."""
    return draw_on("actions", result, ax)


@checked
def metrics(
    result: Result,
    ax: Axes | None = None,
    *,
    policy: Policies = None,
    queue: str | None = None,
    metric: str | None = None,
    at: Values = None,
) -> Axes:
    """A study's metric against its last key. `at` gives the values of its other keys."""
    return draw_on("metrics", result, ax, policy=policy, queue=queue, metric=metric, at=at)


@checked
def targets(
    result: Result, ax: Axes | None = None, *, policy: Policies = None, at: Values = None
) -> Axes:
    """Where a study's targets are met, over its last key or its last two."""
    return draw_on("targets", result, ax, policy=policy, at=at)


@checked
def regions(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """The arrival rates that each policy of a sweep sustains."""
    return draw_on("regions", result, ax, policy=policy)


@checked
def headroom(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """The largest multiple of the scenario's traffic at which each policy is stable."""
    return draw_on("headroom", result, ax, policy=policy)


@checked
def verdicts(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """One policy's verdict at each point of a sweep."""
    return draw_on("verdicts", result, ax, policy=policy)


@checked
def backlog(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """One policy's backlog over a sweep's grid."""
    return draw_on("backlog", result, ax, policy=policy)


@checked
def loss(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """One policy's loss over a sweep's grid."""
    return draw_on("loss", result, ax, policy=policy)


@checked
def learned_weights(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """The weight that learning gives one scheduler, over a sweep's grid."""
    return draw_on("learned_weights", result, ax, policy=policy)


@checked
def delay(result: Result, ax: Axes | None = None, *, policy: Policies = None) -> Axes:
    """Each policy's delay against the load, from a sweep."""
    return draw_on("delay", result, ax, policy=policy)
