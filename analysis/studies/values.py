"""The values of a study's keys: their order, and how they are written."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from queuesim.model.units import Clock, in_units, on_clock
from queuesim.storage.records.study import Values


def ascending(values: Iterable[Any], slot: Any) -> Callable[[Any], float]:
    """A key that sorts these values by size if all have one, and else leaves them as they are."""
    try:
        with on_clock(Clock(continuous=True, slot=slot)):
            sizes = {value: float(in_units(value)) for value in values}
    except (TypeError, ValueError):
        return lambda value: 0
    return sizes.__getitem__


def place(values: Values) -> str:
    """A point, as `--set` would give it."""
    return ", ".join(f"{key} = {written(value):.80}" for key, value in values.items())


def written(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
