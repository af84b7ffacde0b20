"""Tables of text, and the columns from which they are made."""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from queuesim.analysis.reporting.source import measured
from queuesim.analysis.reporting.units import Units
from queuesim.findings import number
from queuesim.storage.records.run import Interval

Part = Mapping[str, Any]
Column = tuple[str, Callable[[Any], str]]
NOTHING = number(None)
GAP = 2  # spaces between a terminal's columns


class View(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    labels: int = 1  # how many columns, on the left, say what a row is about
    leading: bool = False  # it bears out the answer, and so comes before the figures


def view(
    title: str,
    parts: Mapping[Any, Any],
    columns: Sequence[Column],
    labels: Sequence[str] = ("policy",),
    leading: bool = False,
) -> View:
    """A row for each part, whose key is its label or labels. An empty column is left out."""
    cells = [(name, [cell(part) for part in parts.values()]) for name, cell in columns]
    kept = [(name, column) for name, column in cells if set(column) - {NOTHING}]
    rows = [
        [*(key if isinstance(key, tuple) else [key]), *(column[row] for _, column in kept)]
        for row, key in enumerate(parts if kept else ())
    ]
    return View(title, [*labels, *(name for name, _ in kept)], rows, len(labels), leading)


def fitted(table: View, width: int) -> Iterator[View]:
    """The table in as many pieces as a narrow terminal needs, so that no number is folded."""
    folded = [
        [c if len(c) <= width // 2 else textwrap.fill(c, width // 3) for c in row]
        for row in table.rows
    ]
    cells = [max(map(_width, column)) for column in zip(*folded, strict=True)]
    heads = table.columns
    if (
        sum(max(size, len(head)) + GAP for size, head in zip(cells, heads, strict=True))
        > width + GAP
    ):
        heads = [
            textwrap.fill(head, max(size, len(head) // 2), break_long_words=False)
            for size, head in zip(cells, heads, strict=True)
        ]
    widths = [max(size, _width(head)) + GAP for size, head in zip(cells, heads, strict=True)]
    labels = list(range(table.labels))
    room = max(width + GAP - sum(widths[: table.labels]), width // 2)
    pieces: list[list[int]] = [[]]
    for column in range(table.labels, len(widths)):
        if pieces[-1] and sum(widths[c] for c in pieces[-1]) + widths[column] > room:
            pieces.append([])
        pieces[-1].append(column)
    # The first of several labels is given only where it changes.
    body = [
        ["" if table.labels > 1 and row[0] == above[0] else row[0], *row[1:]]
        for above, row in itertools.pairwise([[""], *folded])
    ]
    for piece in pieces:
        head, *rows = ([row[c] for c in labels + piece] for row in (heads, *body))
        title = table.title if piece is pieces[0] else f"{table.title} (continued)"
        yield table._replace(title=title, columns=head, rows=rows)


def _width(text: str) -> int:
    return max(map(len, text.split("\n")))


def plain(title: str, key: str, form: Callable[[Any], str] = number) -> Column:
    return title, lambda part: NOTHING if part.get(key) is None else form(part[key])


def metric_column(units: Units, metric: str, interval: bool, title: str | None = None) -> Column:
    def cell(part: Part) -> str:
        found = measured(part, metric)
        return units.text(metric, found["mean"], half_width(found) if interval else None)

    return title or units.label(metric), cell


def half_width(found: Interval) -> float | None:
    mean, low, high = found["mean"], found["low"], found["high"]
    if mean is None or low is None or high is None or high - low < 1e-12 * abs(mean):
        return None
    return max(high - mean, mean - low)


def percent(share: float) -> str:
    if 0 < share < 1e-6:
        return "< 0.0001%"
    return f"{100 * share:.3g}%" if abs(share) < 9.99 else f"{share:,.0%}"


def precise(value: float) -> str:
    return f"{value:.7g}"
