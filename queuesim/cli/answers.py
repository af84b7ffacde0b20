"""Print a result: the answer on standard output, and everything else on standard error."""

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

import typer

from queuesim import terminal

if TYPE_CHECKING:
    from queuesim import Result


def show(result: "Result", json: bool) -> None:
    from queuesim.analysis.reporting.cells import fitted
    from queuesim.analysis.reporting.source import Source
    from queuesim.analysis.reporting.views import views
    from queuesim.storage.tables import records

    if json:
        # A sweep's own rows are too many for the stored document, but they are its answer.
        tables = {n: t for n, t in result.tables.items() if n in ("sweep", "rays")}
        terminal.dump(result.document | {name: records(table) for name, table in tables.items()})
    else:
        terminal.say(f"{result.name}\n", "bold")
        width = shutil.get_terminal_size().columns
        # A terminal would break the answer in the middle of a word. A program wants it whole.
        answer = textwrap.fill(result.finding, width) if sys.stdout.isatty() else result.finding
        terminal.say(f"{answer}\n", "bold")
        for view in views(Source(result), brief=True):
            for piece in fitted(view, width):
                terminal.table(textwrap.fill(piece.title, width), piece.columns, piece.rows)
        if not sys.stdout.isatty():  # programs take the last line
            terminal.say(answer)
    for note in result.notes:
        terminal.say(note, "yellow", error=True)
    if result.folder:
        terminal.say(f"Stored in {result.folder}; open report.html there.", "dim", error=True)


def report_failures(result: "Result") -> None:
    if failures := result.document["failures"]:
        terminal.say(f"error: {failures[0]['error']}", "red", error=True)
        raise typer.Exit(1)
