"""Change the keys of a scenario by their paths, as `--set` and `Scenario.replace` do."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from queuesim import limits
from queuesim.config.frozen import copied
from queuesim.config.plugins import find_learner, learner_table, method_name
from queuesim.config.schema import fields_at, may_be_none, tables_in
from queuesim.config.tables.sections import Method
from queuesim.errors import InputError, suggest
from queuesim.learners.protocol import Learner
from queuesim.policies.hooks import HOOKS

Step = str | int

_STEP = re.compile(
    r"""\[(?P<index>\d+)\]\.?
    | (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)'
        | (?P<bare>[a-z]+_p\d+\.\d+$ | [^.\[]+)  # a shell strips the quotes of "delay_p99.9"
      ) (?: \.(?!$) | (?=\[) | $ )""",
    re.VERBOSE,
)
_NUMBERED = {"queues": "q", "servers": "s"}  # how an item with no name is called
_LISTS = [hook.key for hook in HOOKS]


def in_order(changes: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A new method comes first, as it decides which other keys `[learn]` has."""
    if not isinstance(changes, Mapping) or not all(isinstance(key, str) for key in changes):
        example = '{"simulate.horizon": 1e6}'
        raise InputError(f"changes must be a dict such as {example}, not {changes!r:.60}")
    return sorted(changes.items(), key=lambda change: change[0] != "learn.method")


def change(schema: type[BaseModel], keys: dict[str, Any], key: str, value: Any) -> None:
    """Set one key, in place, in the `keys` from which a `schema` will be made."""
    if key == "learn.method" and isinstance(learn := _opened(keys.get("learn")), dict):
        # The old method's own keys would only be refused.
        methods = learn.get("method", "spsa"), learner_table({"method": value})["method"]
        old, new = (find_learner(method).model_fields for method in methods)
        keys["learn"] = {k: v for k, v in learn.items() if k in new or k not in old}
    _assign(schema, keys, [], steps_of(key), value)


def steps_of(key: str) -> list[Step]:
    steps, start = list[Step](), 0
    while start < len(key) or not steps:
        if not (found := _STEP.match(key, start)):
            raise InputError("this is no key; write one such as queues.q1.arrivals")
        text, start = found[found.lastgroup or 0], found.end()
        steps.append(int(text[:18]) if found["index"] else text)
    if len(steps) > limits.NESTING:
        raise InputError(f"the key is nested over {limits.NESTING} deep")
    return steps


def _assign(
    schema: type[BaseModel], holder: Any, path: list[Step], steps: list[Step], value: Any
) -> None:
    """`holder` is what lies at `path`, and `steps` lead on from it."""
    step: Any = steps[0]
    if isinstance(holder, list):
        if (step := _position(schema, holder, path, steps)) is None:  # a key of every item
            for i in range(len(holder)):
                _assign(schema, holder, path, [i, *steps], value)
            return
    elif isinstance(holder, dict):
        step = str(step)
    else:
        raise InputError(f"there is no table there to hold '{step}'")
    path = [*path, step]
    if len(steps) > 1:
        inner = holder.get(step) if isinstance(holder, dict) else holder[step]
        if len(path) == 2 and path[0] in _LISTS and (isinstance(inner, str) or callable(inner)):
            inner = {"kind": inner}
        elif inner is None and path[0] == "queues" and step == "service":
            inner = {"kind": "exponential"}  # which it is by default
        holder[step] = {} if inner is None else _opened(inner)
        _assign(schema, holder[step], path, steps[1:], value)
    elif (value is None or _is_none(value)) and _is_empty_by_default(schema, path):
        holder.pop(step, None)
    elif not _unsets(schema, path, value):
        holder[step] = copied(value)
    elif isinstance(holder, dict) and step in holder and _is_entry(schema, path):
        del holder[step]
    else:
        holder[step] = None


def _position(
    schema: type[BaseModel], items: list[Any], path: list[Step], steps: list[Step]
) -> int | None:
    """Which item a step means, by name or by number; None if it is a key of them all."""
    step, names = steps[0], [_name(path[-1], i, item) for i, item in enumerate(items, 1)]
    if step in names:
        return names.index(str(step))
    if isinstance(step, int) or step.isdecimal():
        if (position := int(str(step)[:18])) >= len(items):
            raise InputError(f"there is no item {step}; they count from 0")
        return position
    shared = all(isinstance(item, dict) and step in item for item in items)
    if items and (shared or fields_at(schema, [*path, 0, step])):
        return None
    known = [name for name in names if name]
    if len(steps) == 1:
        tables = [t for f in fields_at(schema, path) for t in tables_in(f.annotation)]
        known += [key for table in tables for key in table.model_fields]
    hint = suggest(step, known) if known else "its items count from 0"
    raise InputError(f"nothing there is called '{step}'; {hint}")


def _name(holder: Step, number: int, item: Any) -> str | None:
    """What the results call an item of a list."""
    item = _opened(item)
    if holder in _NUMBERED and isinstance(item, dict):
        return str(item.get("name") or f"{_NUMBERED[str(holder)]}{number}")
    if isinstance(item, dict):
        item = item.get("name") or item.get("kind") or item.get("method")
    elif holder not in _LISTS:
        return None
    if isinstance(item, type) and issubclass(item, Learner):
        return method_name(item)
    if callable(item):
        return str(getattr(item, "__name__", type(item).__name__))
    return item if isinstance(item, str) else None


def _opened(value: Any) -> Any:
    """A table or list that can be changed, from one that Python gave in another form."""
    if isinstance(value := learner_table(value), BaseModel):
        fields = type(value).model_fields
        given = ((key, item) for key, item in value if key in value.model_fields_set)
        keys = {(key in fields and fields[key].alias) or key: copied(item) for key, item in given}
        return keys | ({"method": type(value.learner())} if isinstance(value, Method) else {})
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple | range) else value


def _unsets(schema: type[BaseModel], path: list[Step], value: Any) -> bool:
    """TOML cannot say None, so the word stands for it wherever it could not be meant as text."""
    if not _is_none(value):
        return value is None
    if path[-1] == "name" or "where" in path[:-1]:
        return False
    fields = fields_at(schema, path)
    return not fields or any(map(may_be_none, fields))


def _is_none(value: Any) -> bool:
    return isinstance(value, str) and value.lower() == "none"


def _is_empty_by_default(schema: type[BaseModel], path: list[Step]) -> bool:
    """Whether it is a table or list that is removed by leaving it out, as `mixtures` is."""
    return any(f.default_factory or f.default in ({}, ()) for f in fields_at(schema, path))


def _is_entry(schema: type[BaseModel], path: list[Step]) -> bool:
    """Whether the user chose this key, as in `mixtures`, so that it can be left out."""
    return len(path) > 1 and path[0] != "learn" and not fields_at(schema, path)
