"""What the commands print. Users' text is never taken for markup or for control codes."""

import io
import json
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bar
from rich.console import Console
from rich.table import Table
from rich.text import Text

from queuesim import jit
from queuesim.errors import CONTROL

QUIET = 10  # seconds between lines of progress in a log
COMPILING = "compiling, which later runs skip"
_PLAIN = {"±": "+/-", "×": "x", "−": "-", "–": "-", "≤": "<=", "≥": ">=", "µ": "u", "…": "..."}


def escape_unencodable() -> None:
    """Let nothing that is printed, even by a plug-in, fail on the terminal's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(text: str, style: str = "", error: bool = False) -> None:
    _console(error).print(Text(_printable(text, error), style), soft_wrap=True)


def paragraph(text: str, style: str = "", error: bool = False) -> None:
    """A terminal would break it in the middle of a word, and a program wants it on one line."""
    if (sys.stderr if error else sys.stdout).isatty():
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    say(text, style, error)


def dump(document: object) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for column in columns:
        grid.add_column(Text(_printable(column)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_printable(cell)) for cell in row))
    say(title, "bold")
    _console().print(grid, "")


@contextmanager
def bars() -> Iterator[Callable[[str, float | None], None]]:
    """Progress on standard error: bars on a terminal, and occasional lines elsewhere."""
    with _bars() as update, jit.watched(lambda done: update(COMPILING, 1 if done else None)):
        yield update


@contextmanager
def _bars() -> Iterator[Callable[[str, float | None], None]]:
    console = _console(error=True)
    if not (console.is_terminal or console.is_jupyter):
        yield _lines()
        return
    name = bar.TextColumn("{task.description}", markup=False)
    columns = bar.BarColumn(), bar.TaskProgressColumn(), bar.TimeElapsedColumn()
    tasks: dict[str, bar.TaskID] = {}
    with bar.Progress(name, *columns, console=console, transient=True) as shown:

        def update(label: str, done: float | None) -> None:
            if label not in tasks:
                tasks[label] = shown.add_task(_printable(label, error=True), total=None)
            shown.update(tasks[label], total=None if done is None else 1, completed=done or 0)

        yield update


def _lines() -> Callable[[str, float | None], None]:
    due: dict[str, float] = {}

    def update(label: str, done: float | None) -> None:
        if time.monotonic() >= due.get(label, 0):
            share = f": {done:.0%}" if done and label in due else " ..."
            due[label] = time.monotonic() + QUIET
            say(label + share, error=True)

    return update


def _console(error: bool = False) -> Console:
    piped = not (sys.stderr if error else sys.stdout).isatty()
    return Console(stderr=error, width=200 if piped else None, highlight=False)


def _printable(text: str, error: bool = False) -> str:
    """Escaped here, and not only by the stream, so that a table knows the width of its cells."""
    text = CONTROL.sub(lambda found: "\n" if found[0] == "\n" else ascii(found[0])[1:-1], text)
    encoding = getattr(sys.stderr if error else sys.stdout, "encoding", None) or "utf-8"
    for sign, plain in _PLAIN.items():
        if sign in text and not sign.encode(encoding, "ignore"):
            text = text.replace(sign, plain)
    return text.encode(encoding, "backslashreplace").decode(encoding)
