"""The named columns of a DataFrame, as the text that a file would hold, so that both read alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from queuesim.config.logs import table
from queuesim.config.logs.table import Chunk, Table


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame, columns: Sequence[str], comma: bool) -> None:
        super().__init__("data", columns)
        self.frame, self.comma = frame, comma  # as the decimal mark of its columns of text

    def place_of(self, line: int) -> str:
        return f"row {self.frame.index[line - 1]!s:.60}"

    def chunks(self) -> Iterator[Chunk]:
        levels = [name for name in self.frame.index.names if name and name not in self.frame]
        frame = self.frame.reset_index(levels) if levels else self.frame
        if frame.empty:
            raise self.error("the DataFrame has no rows; add some")
        places, others = self._places([str(name).strip() for name in frame.columns])
        self.width = frame.shape[1]
        self.others = {
            name: self._text(frame.iloc[: table.SAMPLE, i]) for name, i in others.items()
        }
        for first in range(0, len(frame), table.CHUNK):
            rows = frame.iloc[first : first + table.CHUNK]
            cells = {column: self._text(rows.iloc[:, place]) for column, place in places.items()}
            yield np.arange(first, first + len(rows)) + 1, cells

    def _text(self, column: Any) -> list[str]:
        column = column.dt.total_seconds() if column.dtype.kind == "m" else column
        text = column.astype(str)
        if column.dtype.kind == "f":  # one missing value turns whole numbers into floats
            text = text.str.removesuffix(".0").str.replace(".", "," if self.comma else ".")
        return [cell.strip() for cell in text.where(column.notna(), "").tolist()]
