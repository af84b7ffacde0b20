"""One self-contained page for a result, with the answer first."""

import gc
import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from queuesim.analysis.reporting.cells import fitted
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.views import views

if TYPE_CHECKING:
    from queuesim.analysis.result import Result

WIDTH = 120  # characters of a table that fit across the page


@contextmanager
def _uncollected() -> Iterator[None]:
    """Drawing makes so many objects that searching them for garbage takes a sixth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_uncollected()
def files(result: "Result") -> dict[str, bytes]:
    """Every figure in both forms, and the page."""
    from queuesim.analysis.figures import pictures
    from queuesim.analysis.figures.canvas import render

    source, found, shown = Source(result), dict[str, bytes](), []
    for chart, figure in pictures(source):
        found |= {f"{chart.name}.{form}": render(figure, form) for form in ("png", "svg")}
        image = b64encode(found[f"{chart.name}.png"]).decode()
        shown.append((chart, image, figure.get_figwidth()))
    page = _templates().get_template("report.html")
    found["report.html"] = page.render(
        about=result.provenance,
        document=result.document,
        views=[piece for view in views(source) for piece in fitted(view, WIDTH)],
        figures=shown,
        scenario=json.dumps(source.scenario, indent=2, ensure_ascii=False),
    ).encode()
    return found


def fragment(result: "Result") -> str:
    """The finding and the tables alone, for a notebook."""
    template = _templates().get_template("tables.html")
    return template.render(finding=result.finding, views=views(Source(result), brief=True))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("queuesim.analysis.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
