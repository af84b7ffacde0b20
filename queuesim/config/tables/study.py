"""The `[study]` table of a scenario: the keys to vary, and their values."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from pydantic import field_validator

from queuesim import limits
from queuesim.config.changes import steps_of
from queuesim.model.types import Settings

_ENDS = ("from", "to", "step")
_QUANTITY = re.compile(r"(-?\d{1,18}(?:\.\d{1,24})?(?:e[+-]?\d{1,2})?)\s*([^\W\d]*)")


class Study(Settings):
    vary: dict[str, Any] = {}  # each key's list of values, or its table of from, to and step

    @field_validator("vary")
    @classmethod
    def _checked(cls, vary: dict[str, Any]) -> dict[str, Any]:
        checked, points = dict[str, Any](), 1
        for key, given in _flattened(vary):
            try:
                _check_key(key, checked)
                checked[key] = _plain(given)
                points *= len(_values(checked[key]))
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
            if points > limits.STUDY_POINTS:
                raise _too_many()
        return checked

    def axes(self) -> dict[str, list[Any]]:
        return {key: _values(given) for key, given in self.vary.items()}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key with no quotes as tables within tables."""
    for key, value in table.items():
        nested = isinstance(value, dict) and value and not value.keys() & set(_ENDS)
        if nested and prefix.count(".") < limits.NESTING:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_key(key: str, earlier: Iterable[str]) -> None:
    steps = steps_of(key)
    if steps[0] in ("study", "sweep"):
        raise ValueError("plays no part in a run, so it cannot vary")
    if steps == ["targets"]:  # which is also the name of a column
        raise ValueError('vary one target at a time, such as "targets.delay"')
    if steps in map(steps_of, earlier):
        raise ValueError("is given twice")


def _plain(given: Any) -> Any:
    """The values as JSON holds them, since results must name them."""

    def convert(value: Any) -> Any:
        if isinstance(value, range) and len(value) <= limits.STUDY_POINTS:
            return list(value)
        if isinstance(value, range):
            raise _too_many()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise ValueError(f"values must be numbers, text, lists or tables, not {value!r:.60}")

    def refuse(constant: str) -> None:
        raise ValueError('values must be finite; write "none" to leave a key unset')

    try:
        return json.loads(json.dumps(given, default=convert), parse_constant=refuse)
    except (TypeError, RecursionError) as error:
        raise ValueError(f"values must be numbers, text, lists or tables ({error})") from None


def _values(given: Any) -> list[Any]:
    if isinstance(given, dict):
        return _range(given)
    if given == []:
        raise ValueError("needs at least one value")
    distinct: dict[Any, Any] = {}
    for value in given if isinstance(given, list) else [given]:
        distinct.setdefault(repr(value) if isinstance(value, list | dict) else (value,), value)
    return list(distinct.values())


def _range(table: dict[str, Any]) -> list[Any]:
    """Both ends are included. Decimal arithmetic makes 0.1 + 2 × 0.1 exactly 0.3."""
    if all(type(table.get(end)) is int for end in ("from", "to")):
        table = {"step": 1} | table
    if table.keys() != set(_ENDS):
        raise ValueError("must be a list of values, or a range such as {from=1, to=2, step=0.5}")
    ends = [found for end in _ENDS if (found := _QUANTITY.fullmatch(str(table[end])))]
    if len(ends) < len(_ENDS):
        raise ValueError('from, to and step must be numbers, or times such as "50ms"')
    if len(units := {end[2] for end in ends}) > 1:
        raise ValueError("from, to and step must have the same unit")
    (unit,), (start, to, step) = units, (Decimal(end[1]) for end in ends)
    if step <= 0 or to < start:
        raise ValueError("step must be above 0, and to must not be less than from")
    if (count := math.floor((to - start) / step + Decimal("1e-9")) + 1) > limits.STUDY_POINTS:
        raise _too_many()
    values = [start + k * step for k in range(count)]
    if unit:
        return [f"{value:f}{unit}" for value in values]
    return list(map(int if start == int(start) and step == int(step) else float, values))


def _too_many() -> ValueError:
    return ValueError(
        f"there are more points than the limit of {limits.STUDY_POINTS:,}; take fewer values"
    )
