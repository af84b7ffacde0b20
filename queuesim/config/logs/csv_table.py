"""The named columns of a CSV file, however it was saved, with the line that each row is on."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from queuesim import limits
from queuesim.config.logs import table
from queuesim.config.logs.table import Chunk, Table, plain

SEPARATORS = ",;\t|"
HEAD = 100  # lines searched for the header
GZIP = b"\x1f\x8b"  # how such a file begins


class CsvTable(Table):
    """Built on `csv`, as pandas neither numbers lines nor tells a short row from an empty cell."""

    def __init__(self, folder: Path, name: str, columns: Sequence[str]) -> None:
        super().__init__(name, columns)
        self.path = folder / name

    def chunks(self) -> Iterator[Chunk]:
        try:
            with self._open() as file:
                yield from self._rows(file)
        except UnicodeDecodeError:
            raise self.error("is not UTF-8 text; save it as CSV in UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.error(f"is a damaged or incomplete gzip file ({error})") from None
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror}") from None

    def _open(self) -> TextIO:
        if not self.path.is_file():
            problem = "is not a regular file" if self.path.exists() else "does not exist"
            raise self.error(f"{self.path} {problem}; `file` is relative to the scenario")
        with self.path.open("rb") as file:
            packed, size = file.read(2) == GZIP, self.path.stat().st_size
        if packed:
            with gzip.open(self.path) as unpacked:
                size = unpacked.seek(limits.TRACE_BYTES + 1)  # stops at the end, and keeps nothing
        if size > limits.TRACE_BYTES:
            raise self.error(
                f"is over the limit of {limits.TRACE_BYTES:,} bytes{' when unpacked' * packed}; "
                "keep only the columns and the period that you need"
            )
        if packed:
            return gzip.open(self.path, "rt", encoding="utf-8-sig", newline="")
        return self.path.open(encoding="utf-8-sig", newline="")

    def _rows(self, file: TextIO) -> Iterator[Chunk]:
        top, header = self._header(list(islice(file, HEAD)))
        places, others = self._places(header, top)
        sample: list[list[str]] = []
        width = self.width = max(i for i, name in enumerate(header, 1) if name)
        file.seek(0)
        reader = csv.reader(
            islice(file, top, None), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        end, gap, wrapped, found = top, 0, 0, False
        while True:
            start, lines = end, []
            cells: dict[str, list[str]] = {column: [] for column in places}
            keepers = [(cells[column].append, place) for column, place in places.items()]
            try:
                for row in islice(reader, table.CHUNK):
                    line, end = end + 1, top + reader.line_num
                    if not (row and row[0].strip()) and not "".join(row).strip():
                        gap = gap or line
                        continue
                    if len(row) != width:
                        self._check_width(row, len(header), line)
                    if end > line:
                        wrapped = wrapped or line
                    self.first_gap = gap
                    lines.append(line)
                    if len(sample) < table.SAMPLE:
                        sample.append(row)
                    for keep, place in keepers:
                        keep(row[place].strip())
            except csv.Error as error:
                cause = f"not valid CSV ({error}); look for a stray quotation mark"
                raise self.error(cause, end + 1) from None
            if lines:
                found = True
                yield np.array(lines, np.int64), cells
            if end == start:
                break
        if not found:
            raise self.error("there are no rows under this header; add some", top)
        self.others = {name: [row[i].strip() for row in sample] for name, i in others.items()}
        if wrapped:  # two stray quotation marks would swallow the rows between them
            self.notes.append(
                f"{self.name}: a quoted field runs on from line {wrapped}, "
                "so its lines are read as one row."
            )

    def _check_width(self, row: list[str], most: int, line: int) -> None:
        if len(row) < self.width:
            fix = "complete the row or delete it"
        elif "".join(row[most:]).strip():
            fix = f"put quotation marks around any value with {self.separator!r} in it"
        else:
            return
        text = self.separator.join(row)
        cause = f"the header has {self.width} fields but {text[:80]!r} has {len(row)}"
        raise self.error(f"{cause}; {fix}", line)

    def _header(self, head: list[str]) -> tuple[int, list[str]]:
        """The header's line and names. Its separator is the one that reveals the columns."""
        wanted = {plain(column) for column in self.columns}
        separators = SEPARATORS
        if declared := head and re.match(r'"?sep=([^\w"\r\n])', head[0], re.IGNORECASE):
            separators, head[0] = declared[1], ""
        splits = [
            (line, separator, names)
            for line, text in enumerate(head, 1)
            for separator in separators
            if any(names := _split(text, separator))
        ]
        if not splits:
            raise self.error("has no header; its first row must name the columns")
        # A title may hold a column's name too, but has fewer fields than the header.
        top, separator, header = max(
            splits,
            key=lambda split: (
                (known := len(wanted & set(map(plain, split[2])))),
                sum(any(map(str.isalpha, name)) or bool(known and name) for name in split[2]),
            ),
        )
        # In a file of one column, a comma belongs to the value.
        self.separator = separator if len(header) > 1 else ";"
        if titles := [text.strip() for text in head[: top - 1] if re.search(r"\w", text)]:
            self.notes.append(
                f"{self.name}: the header is on line {top}, and the text above it "
                f"({titles[0][:40]!r}) is skipped."
            )
        return top, header


def _split(text: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        return [name.strip() for name in row]
    return []
