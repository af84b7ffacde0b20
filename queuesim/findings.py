"""What an experiment hands back, and how it reports its progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

if TYPE_CHECKING:  # checking a scenario needs no pandas
    import pandas as pd

# Called with a task's label and the share of it that is done, or None where that is unknown.
Progress = Callable[[str, float | None], None]
Document = TypeVar("Document", default=Any)  # one of storage.records


SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "days": 86400.0}


def silent(label: str, done: float | None) -> None:
    pass


@dataclass
class Findings(Generic[Document]):
    document: Document  # what `--json` prints
    tables: dict[str, "pd.DataFrame"] = field(default_factory=dict)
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


def time_unit(seconds: float) -> str:
    """The unit in which this long a time reads best. Under 2 minutes, it is still seconds."""
    fitting = [unit for unit, size in SECONDS.items() if seconds >= size * (2 if size > 1 else 1)]
    return fitting[-1] if fitting else "ns" if seconds else "s"


@dataclass(frozen=True)
class Clock:
    """How a scenario's numbers read in a sentence."""

    seconds: float | None = None  # in one unit of its time, if it says
    continuous: bool = False

    def time(self, value: float) -> str:
        if self.seconds is None:
            return number(value) + ("" if self.continuous else " slot" + "s" * (value != 1))
        unit = time_unit(value * self.seconds)
        return f"{number(value * self.seconds / SECONDS[unit])} {unit}"
