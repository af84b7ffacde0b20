"""A result's tables, and the self-contained page that holds them with its figures."""

import gc
import json
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jinja2

from queuesim.analysis.reporting import plan, run, solve, study, sweep
from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.tables import Table, fitted

WIDTH = 105  # characters of a table that fit across the page
_TABLES = {"run": run.tables, "solve": solve.tables, "study": study.tables, "sweep": sweep.tables}
_TABLES["plan"] = plan.tables


def tables(source: Source, brief: bool = False) -> list[Table]:
    """`brief` keeps what suits a terminal."""
    return [table for table in _TABLES[source.kind](source, brief) if table.rows]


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
def files(source: Source) -> dict[str, bytes]:
    """Every figure in both forms, and the page."""
    from queuesim.analysis.figures.canvas import render  # matplotlib is slow to load
    from queuesim.analysis.figures.charts import pictures

    found, shown = dict[str, bytes](), []
    for chart, figure in pictures(source):
        found |= {f"{chart.name}.{form}": render(figure, form) for form in ("png", "svg")}
        image = b64encode(found[f"{chart.name}.png"]).decode()
        shown.append((chart, image, figure.get_figwidth()))
    page = _templates().get_template("report.html")
    found["report.html"] = page.render(
        about=source.provenance,
        document=source.document,
        units=source.units,
        tables=[piece for table in tables(source) for piece in fitted(table, WIDTH)],
        figures=shown,
        scenario=json.dumps(source.scenario, indent=2, ensure_ascii=False),
    ).encode()
    return found


def fragment(source: Source) -> str:
    """The finding and the tables alone, for a notebook."""
    template = _templates().get_template("tables.html")
    return template.render(finding=source.document["finding"], tables=tables(source, brief=True))


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("queuesim.analysis.reporting", ".")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
