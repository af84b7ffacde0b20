"""Each figure of a report as a function, which draws one panel on `ax` and returns those axes.

Without `ax`, it draws on pyplot's current axes. Fonts and sizes are the caller's. `policy` is a
name or a list of them. An option that is left out takes the value of the figure's first panel.
"""

import inspect
from typing import Any, Protocol

from matplotlib.axes import Axes

from queuesim.analysis.figures.charts import CHARTS, draw_on
from queuesim.analysis.result import Result, reading
from queuesim.arguments import checked


class _Plot(Protocol):
    def __call__(self, result: Result, ax: Axes | None = None, **options: Any) -> Axes: ...


def _function(name: str, **defaults: str) -> _Plot:
    """Its options are those of the figure's panels, and its docstring is the figure's caption."""

    def plot(result: Result, ax: Axes | None = None, **options: Any) -> Axes:
        given = {option: value for option, value in options.items() if value is not None}
        with reading(result) as source:
            return draw_on(name, source, ax, **defaults | given)

    charts, signature = [chart for chart in CHARTS if chart.name == name], inspect.signature(plot)
    options = {o.name: o.replace(kind=o.KEYWORD_ONLY) for chart in charts for o in chart.options()}
    result, ax, _ = signature.parameters.values()
    vars(plot)["__signature__"] = signature.replace(parameters=[result, ax, *options.values()])
    plot.__annotations__ |= {option.name: option.annotation for option in options.values()}
    plot.__name__ = plot.__qualname__ = name
    plot.__doc__ = charts[0].caption.format(jobs="jobs", servers="servers")
    return checked(plot)


__all__ = sorted({chart.name for chart in CHARTS})

actions = _function("actions")
backlog = _function("backlog")
balance = _function("balance")
comparison = _function("comparison")
curves = _function("curves")
delay = _function("delay")
gate = _function("gate")
headroom = _function("headroom")
intervals = _function("intervals")
learned_weights = _function("learned_weights")
loss = _function("loss")
map = _function("map")
observed = _function("observed")
metrics = _function("metrics")
network = _function("network")
regions = _function("regions")
regret = _function("regret")
roster = _function("roster", metric="count")
switching = _function("switching")
tails = _function("tails")
targets = _function("targets")
timeline = _function("timeline", metric="backlog")
value = _function("value")
verdicts = _function("verdicts")
weights = _function("weights")
