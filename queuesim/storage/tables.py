"""Tables as CSV that reads back exactly, and that no spreadsheet takes for formulas."""

import io
import math
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from queuesim.errors import InputError

_FORMULA = re.compile(r"[\s=+\-@']")  # the quote is itself quoted, so that reading can undo this


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows as JSON can hold them."""
    known = table.notna() & ~table.isin([math.inf, -math.inf])
    return table.astype(object).where(known, None).to_dict("records")


def column_types(table: pd.DataFrame) -> dict[str, str]:
    kinds = {"f": "float64", "i": "int64", "b": "bool"}
    return {
        str(name): "Int64" if dtype == "Int64" else kinds.get(dtype.kind, "str")  # it may have gaps
        for name, dtype in table.dtypes.items()
    }


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets a leading quote."""
    text = [name for name, kind in column_types(table).items() if kind == "str"]
    safe = _with(table, text, lambda cell: "'" + cell if _FORMULA.match(cell) else cell)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def from_csv(text: str, types: dict[str, str]) -> pd.DataFrame:
    if not text.endswith("\n"):
        raise InputError("this table is damaged: its last line is cut short")
    try:
        # Floats are read as text, as the parser of pandas 2 may miss the last bit.
        floats = {name: kind for name, kind in types.items() if kind == "float64"}
        raw: Any = types | dict.fromkeys(floats, "object")
        table = pd.read_csv(io.StringIO(text), dtype=raw, keep_default_na=False, na_values=[""])
        table = table[list(types)].astype(floats)
    except (ValueError, KeyError, OverflowError) as error:
        raise InputError(f"this table is damaged ({error!s:.100})") from None
    names = [name for name, kind in types.items() if kind == "str"]
    return _with(table, names, lambda cell: cell.removeprefix("'"))


def _with(table: pd.DataFrame, names: list[str], edit: Callable[[str], str]) -> pd.DataFrame:
    """A copy, with the text in some columns edited. Built whole, or pandas warns of fragments."""

    def edited(column: "pd.Series[Any]") -> "pd.Series[Any]":
        cells = [edit(cell) if isinstance(cell, str) else cell for cell in column]
        return pd.Series(cells, column.index, column.dtype if column.dtype == "str" else object)

    return pd.DataFrame({n: edited(c) if n in names else c for n, c in table.items()})
