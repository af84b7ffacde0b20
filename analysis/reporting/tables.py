"""Tables of text, and the columns from which they are made."""

import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from queuesim.analysis.reporting.source import endless, measured
from queuesim.analysis.reporting.units import Units
from queuesim.findings import number
from queuesim.storage.records.run import Interval

Part = Mapping[str, Any]
Column = tuple[str, Callable[[Any], str]]
NOTHING = number(None)
GAP = 2  # spaces between a terminal's columns


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    labels: int = 1  # how many columns, on the left, say what a row is about
    leading: bool = False  # it bears out the answer, and so comes before the figures


def table(
    title: str,
    parts: Mapping[Any, Any],
    columns: Sequence[Column],
    labels: Sequence[str] = ("policy",),
    leading: bool = False,
) -> Table:
    """A row for each part, whose key is its label or labels. An empty column is left out."""
    cells = [(name, [cell(part) for part in parts.values()]) for name, cell in columns]
    kept = [(name, column) for name, column in cells if set(column) - {NOTHING}]
    rows = [
        [*(key if isinstance(key, tuple) else [key]), *(column[row] for _, column in kept)]
        for row, key in enumerate(parts if kept else ())
    ]
    return Table(title, [*labels, *(name for name, _ in kept)], rows, len(labels), leading)


def fitted(whole: Table, width: int) -> Iterator[Table]:
    """The table in as many pieces as a narrow terminal needs, so that no number is folded."""
    folded = [
        [c if len(c) <= width // 2 else wrapped(c, width // 3) for c in row] for row in whole.rows
    ]
    cells = [max(map(_width, column)) for column in zip(*folded, strict=True)]
    heads = whole.columns
    if (
        sum(max(size, len(head)) + GAP for size, head in zip(cells, heads, strict=True))
        > width + GAP
    ):
        heads = [
            textwrap.fill(head, max(size, len(head) // 2), break_long_words=False)
            for size, head in zip(cells, heads, strict=True)
        ]
    widths = [max(size, _width(head)) + GAP for size, head in zip(cells, heads, strict=True)]
    labels = list(range(whole.labels))
    room = max(width + GAP - sum(widths[: whole.labels]), width // 2)
    pieces: list[list[int]] = [[]]
    for column in range(whole.labels, len(widths)):
        if pieces[-1] and sum(widths[c] for c in pieces[-1]) + widths[column] > room:
            pieces.append([])
        pieces[-1].append(column)
    # The first of several labels is given only where it changes.
    body = [
        ["" if whole.labels > 1 and row[0] == above[0] else row[0], *row[1:]]
        for above, row in itertools.pairwise([[""], *folded])
    ]
    for piece in pieces:
        head, *rows = ([row[c] for c in labels + piece] for row in (heads, *body))
        title = whole.title if piece is pieces[0] else f"{whole.title} (continued)"
        yield whole._replace(title=title, columns=head, rows=rows)


def wrapped(text: str, width: int, most: int | None = None) -> str:
    """In at most so many lines. A name such as `lqf+fewest_jobs` breaks between its parts."""
    options: dict[str, Any] = {"expand_tabs": False, "replace_whitespace": False}
    parted = re.sub(r"\+(?=\S)", "+\t", text)
    lines = textwrap.fill(parted, width, max_lines=most, placeholder="…", **options)
    return lines.replace("\t", "")


def _width(text: str) -> int:
    return max(map(len, text.split("\n")))


def plain(title: str, key: str, form: Callable[[Any], str] = number) -> Column:
    return title, lambda part: NOTHING if part.get(key) is None else form(part[key])


def metric_column(units: Units, metric: str, interval: bool, title: str | None = None) -> Column:
    def cell(part: Part) -> str:
        if word := endless(units, part, metric):
            return word if metric in (units.score, "backlog") else NOTHING
        found = measured(part, metric)
        return units.text(metric, found["mean"], half_width(found) if interval else None)

    return title or units.label(metric), cell


def loss_column(units: Units) -> Column:
    """Empty, and so left out, where nothing is lost."""
    return "loss", lambda part: units.text("loss", measured(part, "loss")["mean"] or None)


def half_width(found: Interval) -> float | None:
    mean, low, high = found["mean"], found["low"], found["high"]
    if mean is None or low is None or high is None or high - low < 1e-12 * abs(mean):
        return None
    return max(high - mean, mean - low)


def precise(value: float) -> str:
    return f"{value:.7g}"
