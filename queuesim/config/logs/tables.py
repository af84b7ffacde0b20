"""A log as named columns and numbered rows, whether it is a file or a DataFrame."""

import csv
import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from queuesim import limits
from queuesim.config.logs import cells
from queuesim.errors import InputError, suggest
from queuesim.model.arrivals.trace import Trace
from queuesim.model.types import Bools

CHUNK = 50_000  # rows held as text at a time
SAMPLE = 1_000  # rows kept of the columns that were not asked for
HEAD = 100  # lines searched for the header
SEPARATORS = ",;\t|"
CELL_BYTES = 8  # what a cell takes at the least, once it is unpacked


class Table:
    """A subclass gives the rows as DataFrames, whose index is the line that each row is on."""

    noun = "line"
    points = True  # whether 1.234 has a decimal point, where no other cell says

    def __init__(self, trace: Trace, folder: Path, columns: Sequence[str]) -> None:
        self.trace, self.columns = trace, list(dict.fromkeys(columns))
        self.name = trace.file or "data"
        self.path = folder / self.name
        self.header: list[str] = []
        self.header_line = 0
        self.first_gap = 0  # the line of the first empty row that has data after it
        self.unused = pd.DataFrame()  # the first rows of the other columns, as text
        self.notes: list[str] = []

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Some rows at a time, of the columns that were asked for."""
        places: list[int] = []
        for frame in self._frames():
            if not len(frame):
                continue
            if not places:
                self.header = [str(name).strip() for name in frame.columns]
                places = [self.place(column) for column in self.columns]
                unused = {
                    name: cells.text(frame.iloc[:SAMPLE, i])
                    for i, name in enumerate(self.header)
                    if name and i not in places and self.header.count(name) == 1
                }
                self.unused = pd.DataFrame(unused, frame.index[:SAMPLE], dtype=object)
            for first in range(0, len(frame), CHUNK):
                yield frame.iloc[first : first + CHUNK, places].set_axis(self.columns, axis=1)
        if not places:
            raise self.error("there are no rows; add some", self.header_line)

    def place(self, column: str) -> int:
        """Where in the header a column is."""
        places = [i for i, name in enumerate(self.header) if name == column] or [
            i for i, name in enumerate(self.header) if plain(name) == plain(column)
        ]
        if len(places) == 1:
            return places[0]
        if places:
            cause = f"{len(places)} columns are named {column!r}; rename the others"
        elif any(map(cells.is_value, self.header)):
            cause = f"has no header, and so no column {column!r}; add a row that names the columns"
        else:
            names = [name[:60] for name in self.header if name and name.isprintable()]
            hint = suggest(column, names) if names else "save the file as CSV in UTF-8"
            cause = f"the header has no column {column!r}; {hint}"
        raise self.error(cause, self.header_line)

    def where(self, line: int) -> str:
        return f"{self.noun} {line}"

    def error(self, cause: str, line: int = 0) -> InputError:
        place = f"{self.name}, {self.where(line)}" if line else self.name
        return InputError(f"{place}: {cause}")

    def cell(self, line: int, columns: Sequence[str]) -> str:
        """For an error. The text was not kept, so this reads the log again."""
        chunk = next(chunk for chunk in self.chunks() if line in chunk.index)
        return " ".join(cells.text(chunk.loc[[line], column])[0] for column in columns)

    def blame(self, line: int, columns: Sequence[str], cause: str) -> InputError:
        value = self.cell(line, columns)[:60]
        return self.error(f"{' with '.join(columns)} is {value!r}, {cause}", line)

    def _frames(self) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def _check_size(self, size: int, unpacked: bool) -> None:
        if size > limits.TRACE_BYTES:
            raise self.error(
                f"is over the limit of {limits.TRACE_BYTES:,} bytes{' when unpacked' * unpacked}; "
                "keep only the columns and the period that you need"
            )

    @contextmanager
    def _reading(self, kind: str, *faults: type[Exception]) -> Iterator[None]:
        """Check the file, and say what its `faults` mean."""
        if not self.path.is_file():
            problem = "is not a regular file" if self.path.exists() else "does not exist"
            raise self.error(f"{self.path} {problem}; `file` is relative to the scenario")
        self._check_size(self.path.stat().st_size, unpacked=False)
        faults += (OSError,)
        try:
            yield
        except (InputError, MemoryError):
            raise
        except ImportError:
            fix = "pip install 'queuesim-learn[formats]'"
            raise self.error(f"reading {kind} needs more libraries: {fix}") from None
        except UnicodeDecodeError:
            raise self.error(f"is not UTF-8 text; save it as {kind} in UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.error(f"is damaged, or an incomplete gzip file ({error})") from None
        except faults as error:
            raise self.error(f"cannot be read as {kind}: {error!s:.200}") from None

    def _open_text(self) -> TextIO:
        with self.path.open("rb") as file:
            if file.read(2) != b"\x1f\x8b":  # how a gzip file begins
                return self.path.open(encoding="utf-8-sig")
        with gzip.open(self.path) as unpacked:  # seeking stops at the end, and keeps nothing
            self._check_size(unpacked.seek(limits.TRACE_BYTES + 1), unpacked=True)
        return gzip.open(self.path, "rt", encoding="utf-8-sig")

    def _likeness(self, names: Sequence[str]) -> tuple[int, int]:
        """How like the header a row is. A title may hold a column's name, but has fewer fields."""
        known = len(set(map(plain, self.columns)) & set(map(plain, names)))
        return known, sum(bool(name) and bool(known or not cells.is_value(name)) for name in names)

    def _skip_to(self, line: int, above: Sequence[str]) -> None:
        self.header_line = line
        if titles := [text.strip() for text in above if re.search(r"\w", text)]:
            self.notes.append(
                f"{self.name}: the header is on {self.where(line)}, and the text above it "
                f"({titles[0][:40]!r}) is skipped."
            )


class Csv(Table):
    separator = ","

    def _frames(self) -> Iterator[pd.DataFrame]:
        with self._reading("CSV"), self._open_text() as file, self._open_text() as again:
            header, widest = self._find_header(list(islice(file, HEAD)))
            file.seek(0)
            for _ in range(self.header_line):
                file.readline()
            line, gap, lines = self.header_line + 1, 0, enumerate(again, 1)
            # One column more than any row should fill shows the rows that are too long.
            options: dict[str, Any] = {"names": range(widest + 1), "index_col": False}
            options |= {"dtype": object, "na_filter": False, "skip_blank_lines": False}
            options |= {"sep": self.separator, "skipinitialspace": True}
            try:
                for frame in pd.read_csv(file, chunksize=CHUNK, **options):
                    line = self._number(frame, line, len(header))
                    if (blank := _blank(frame)).any():
                        gap, frame = gap or frame.index[blank][0], frame[~blank]
                    if len(frame) and gap < frame.index[-1]:
                        self.first_gap = gap
                    self._check_widths(frame, header, lines)
                    yield frame.iloc[:, : len(header)].set_axis(header, axis=1)
            except pd.errors.ParserError as error:
                raise self._unsplit(str(error), len(header)) from None

    def _find_header(self, head: list[str]) -> tuple[list[str], int]:
        """Its names, and the widest of the first rows. The separator is what reveals the names."""
        separators = SEPARATORS
        if declared := head and re.match(r'"?sep=([^\w"\n])', head[0], re.IGNORECASE):
            separators, head[0] = declared[1], ""
        splits = [
            (line, separator, names)
            for line, text in enumerate(head, 1)
            for separator in separators
            if any(names := _split(text, separator))
        ]
        if not splits:
            raise self.error("has no header; its first row must name the columns")
        line, separator, header = max(splits, key=lambda split: self._likeness(split[2]))
        if not self._likeness(header)[0] and re.match(r"\W*\d", head[line - 1]):  # no header
            line, separator, header = max(splits, key=lambda split: (len(split[2]), -split[0]))
        # In a file of one column, a comma belongs to the value.
        self.separator = separator if len(header) > 1 else ";"
        # Those who group digits with points do not separate fields with commas.
        self.points = separator == "," or len(header) == 1
        self._skip_to(line, head[: line - 1])
        widest = max(len(_split(text, self.separator)) for text in head[line - 1 :])
        return header, max(widest, len(header))

    def _number(self, frame: pd.DataFrame, first: int, width: int) -> int:
        """Index the rows by their lines, of which a quoted field may take several."""
        columns = [frame[name].to_numpy() for name in frame]
        wrapped = [column for column in columns if "\n" in "".join(column)]
        taken = np.ones(len(frame), np.int64)
        for column in wrapped:
            taken += [cell.count("\n") for cell in column]
        frame.index = pd.Index(first + taken.cumsum() - taken)
        for row in np.flatnonzero(taken > 1):
            # Two stray quotation marks make one field of the rows between them.
            own = [cells.is_value(column[row].strip()) for column in columns[:width]]
            for text in (text for column in wrapped for text in column[row].split("\n")[1:]):
                inner = [cells.is_value(cell.strip()) for cell in text.split(self.separator)]
                if len(inner) > 1 and any(inner) and inner == own[: len(inner)]:
                    cause = f"a quoted field runs on over the row {text[:60]!r}"
                    raise self.error(f"{cause}; remove the stray quotation mark", frame.index[row])
        return first + int(taken.sum())

    def _check_widths(
        self, frame: pd.DataFrame, header: list[str], lines: Iterator[tuple[int, str]]
    ) -> None:
        """A row with a cell too many or too few may have the rest in the wrong columns."""
        for line in frame.index[~_blank(frame.iloc[:, len(header) :])][:1]:
            raise self._too_long(line, len(header))
        width = max(i for i, name in enumerate(header, 1) if name)
        # pandas fills a short row with empty cells, so only its text can tell.
        for line in frame.index[frame[width - 1].to_numpy() == ""]:
            text = next((text for number, text in lines if number == line), "")
            fields = len(_split(text, self.separator))
            if 0 < fields < width and text.count('"') % 2 == 0:
                cause = f"the header has {width} fields but {text.strip()[:80]!r} has {fields}"
                raise self.error(f"{cause}; complete the row", line)

    def _too_long(self, line: int, width: int) -> InputError:
        fix = f"put quotation marks around any value with {self.separator!r} in it"
        return self.error(f"the row has more than the header's {width} fields; {fix}", line)

    def _unsplit(self, message: str, width: int) -> InputError:
        """pandas counts rows from under the header: "lines" from 1, and "rows" from 0."""
        if found := re.search(r"fields in line (\d+)", message):
            return self._too_long(self.header_line + int(found[1]), width)
        found = re.search(r"starting at row (\d+)", message)
        line = self.header_line + int(found[1]) + 1 if found else 0
        return self.error("not valid CSV; look for a quotation mark that is never closed", line)


class JsonLines(Table):
    """A nested field is the column `outer.inner`."""

    def _frames(self) -> Iterator[pd.DataFrame]:
        with self._reading("JSON Lines", RecursionError), self._open_text() as file:
            lines, names = ((n, text) for n, text in enumerate(file, 1) if text.strip()), None
            while records := {n: self._record(n, text) for n, text in islice(lines, CHUNK)}:
                frame = pd.json_normalize(list(records.values())).set_axis(list(records))
                names = frame.columns if names is None else names
                yield frame.reindex(columns=names)

    def _record(self, line: int, text: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(record := json.loads(text), dict):
                return record
        cause = f"{text.strip()[:60]!r} is not a JSON object; write one on each line"
        raise self.error(cause, line)


class Excel(Table):
    noun = "row"
    points = False  # a number that is stored as text was typed, in any style

    def _frames(self) -> Iterator[pd.DataFrame]:
        if self.path.suffix.lower() == ".xls":
            raise self.error("is in Excel's old format; save it as .xlsx")
        # A damaged workbook can fail in any of the layers of zip and XML.
        with self._reading("Excel", Exception):
            with zipfile.ZipFile(self.path) as archive:
                self._check_size(sum(part.file_size for part in archive.infolist()), unpacked=True)
            with pd.ExcelFile(self.path, engine="openpyxl") as book:
                area = sum((s.max_row or 0) * (s.max_column or 0) for s in book.book.worksheets)
                self._check_size(area * CELL_BYTES, unpacked=True)
                names, given = list(map(str, book.sheet_names)), self.trace.sheet
                if given and given not in names:
                    raise self.error(f"has no sheet {given!r}; {suggest(given, names)}")
                options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
                sheets = pd.read_excel(book, [given] if given else names, **options)
        heads = {
            (name, row): cells.text(sheet.iloc[row])
            for name, sheet in sheets.items()
            for row in range(min(len(sheet), HEAD))
        }
        if not heads:
            raise self.error("has no header; its first row must name the columns")
        name, top = max(heads, key=lambda place: self._likeness(heads[place]))
        wanted = len(self.columns)
        fitting = {sheet for (sheet, _), row in heads.items() if self._likeness(row)[0] == wanted}
        if len(fitting) > 1:
            raise self.error(f'{len(fitting)} sheets have these columns; set `sheet = "{name}"`')
        self._skip_to(top + 1, [" ".join(heads[name, row]) for row in range(top)])
        rows = sheets[name].iloc[top + 1 :]
        rows = rows.set_axis(rows.index + 1).set_axis(heads[name, top], axis=1)
        # A workbook holds a text once, however many cells share it.
        self._check_size(sum(len(str(cell)) for cell in rows.to_numpy().flat), unpacked=True)
        blank = _blank(rows.map(str))
        if blank.any() and not blank[blank.argmax() :].all():
            self.first_gap = rows.index[blank][0]
        yield rows[~blank].mask(rows[~blank].eq("").to_numpy()).infer_objects()


class Parquet(Table):
    noun = "row"

    def _frames(self) -> Iterator[pd.DataFrame]:
        with self._reading("Parquet", ValueError, NotImplementedError):
            from pyarrow import parquet

            about = parquet.read_metadata(self.path)
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            # Even that size is of encoded values, in which a run of a million takes a few bytes.
            size = max(size, about.num_rows * about.num_columns * CELL_BYTES)
            self._check_size(size, unpacked=True)
            # As a category, a long text that many rows share is measured before it is copied.
            frame = pd.read_parquet(self.path, engine="pyarrow", read_dictionary=about.schema.names)
            texts = (column for _, column in frame.select_dtypes("category").items())
            self._check_size(sum(map(_length, texts)), unpacked=True)
        yield _numbered(frame)


class Data(Table):
    """A DataFrame that was given from Python."""

    def where(self, line: int) -> str:
        assert self.trace.data
        return f"row {self.trace.data.rows.index[line - 1]!s:.60}"

    def _frames(self) -> Iterator[pd.DataFrame]:
        assert self.trace.data
        yield _numbered(self.trace.data.rows)


BY_SUFFIX: dict[str, type[Table]] = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], JsonLines),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], Excel),
    **dict.fromkeys([".parquet", ".pq"], Parquet),
}


def open_table(trace: Trace, folder: Path, columns: Sequence[str]) -> Table:
    suffix = Path((trace.file or "").lower().removesuffix(".gz")).suffix
    table = (BY_SUFFIX.get(suffix, Csv) if trace.file else Data)(trace, folder, columns)
    if trace.sheet and not isinstance(table, Excel):
        raise table.error("`sheet` has no effect, as this is no Excel file; remove it")
    return table


def plain(name: str) -> str:
    """A name without its case, padding, style of word break or a leading `#`."""
    return re.sub(r"[\s_-]+", "", name.casefold()).lstrip("#") or name


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """With a named index as a column, and the rows counted from 1."""
    levels = [name for name in frame.index.names if name and name not in frame]
    return (frame.reset_index(levels) if levels else frame).set_axis(range(1, len(frame) + 1))


def _length(column: Any) -> int:
    """The characters in all the cells of a categorical column."""
    lengths = np.array([len(str(value)) for value in column.cat.categories.tolist()] + [0])
    return int(lengths[column.cat.codes].sum())  # an empty cell has the code -1


def _blank(frame: pd.DataFrame) -> Bools:
    """The rows of text that hold nothing but spaces."""
    blank = np.ones(len(frame), np.bool_)
    for _, column in frame.items():
        values = column.to_numpy(object)
        blank[blank] = values[blank] < "!"  # which rules out most cells at once
        spaced = np.flatnonzero(blank)[values[blank] != ""]
        blank[spaced] = [cell.isspace() for cell in values[spaced]]
    return blank


def _split(text: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        return [name.strip() for name in row]
    return []
