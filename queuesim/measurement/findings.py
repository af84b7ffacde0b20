"""What an experiment hands back, and how it reports its progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

import pandas as pd
from typing_extensions import TypeVar

# Called with a task's label and the share of it that is done, or None where that is unknown.
Progress = Callable[[str, float | None], None]
Document = TypeVar("Document", default=Any)  # one of storage.records


def silent(label: str, done: float | None) -> None:
    pass


@dataclass
class Findings(Generic[Document]):
    document: Document  # what `--json` prints
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the stem of their file


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names joined as in a sentence."""
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def recipe(weights: dict[str, float]) -> str:
    """A mixture in words, without its negligible parts."""
    parts = [f"{weight:.1%} {name}" for name, weight in weights.items() if weight >= 5e-4]
    return listed(parts)


def number(value: float | None) -> str:
    """Four significant digits, and no exponent for everyday sizes."""
    if value is None or value != value:
        return "–"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
