"""What a CSV file and a DataFrame have in common: named columns of text, and numbered rows."""

import re
from collections.abc import Iterator, Sequence

from queuesim.errors import InputError, suggest
from queuesim.model.types import Ints

CHUNK = 50_000  # rows held as text at a time
SAMPLE = 100  # rows kept of the columns that were not asked for

Chunk = tuple[Ints, dict[str, list[str]]]


class Table:
    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name, self.columns = name, columns
        self.separator = ","
        self.width = 0
        self.first_gap = 0  # the line of the first empty row that has data after it
        self.others: dict[str, list[str]] = {}  # the first cells of each other column
        self.notes: list[str] = []

    def chunks(self) -> Iterator[Chunk]:
        """Some rows at a time: their lines, and the cells of each column."""
        raise NotImplementedError

    def place_of(self, line: int) -> str:
        return f"line {line}"

    def error(self, cause: str, line: int = 0) -> InputError:
        place = f"{self.name}, {self.place_of(line)}" if line else self.name
        return InputError(f"{place}: {cause}")

    def _places(self, header: list[str], line: int = 0) -> tuple[dict[str, int], dict[str, int]]:
        """Where in the header the columns are, and where the others are."""
        places = {column: self._place(column, header, line) for column in self.columns}
        others = {name: i for i, name in enumerate(header) if name and i not in places.values()}
        return places, {name: i for name, i in others.items() if header.count(name) == 1}

    def _place(self, column: str, header: list[str], line: int) -> int:
        places = [i for i, name in enumerate(header) if name == column] or [
            i for i, name in enumerate(header) if plain(name) == plain(column)
        ]
        if len(places) > 1:
            raise self.error(f"{len(places)} columns are named {column!r}; rename the others", line)
        if not places:
            names = [name[:60] for name in header if name and name.isprintable()]
            hint = suggest(column, names) if names else "save the file as CSV in UTF-8"
            raise self.error(f"the header has no column {column!r}; {hint}", line)
        return places[0]


def plain(name: str) -> str:
    """A name without its case, padding, style of word break or a leading `#`."""
    return re.sub(r"[\s_-]+", "", name.casefold()).lstrip("#") or name
