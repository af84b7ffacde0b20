"""Hold the arguments of a public function to its annotations, so that a slip is named at once."""

import inspect
import os
from collections import abc
from collections.abc import Callable
from functools import wraps
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from queuesim.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, abc.Iterable) and not isinstance(value, str | bytes)


# What each type is called, and what passes for it: 1e6 is whole, and an array is a list.
_TYPES: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    NoneType: ("None", lambda value: value is None),
    bool: ("True or False", lambda v: v is None or (isinstance(v, abc.Hashable) and v in (0, 1))),
    int: ("a whole number", lambda value: _is_number(value) and value % 1 == 0),
    float: ("a number", _is_number),
    str: ("text", lambda value: isinstance(value, str) and "\0" not in value),
    Path: ("a path", lambda value: isinstance(value, os.PathLike)),
    abc.Callable: ("a function", callable),
    abc.Iterable: ("a list", _is_list),
    abc.Sequence: ("a list", _is_list),
    abc.Mapping: ("a dict", lambda value: isinstance(value, abc.Mapping)),
}


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Raise an `InputError` for an argument of the wrong type. What a list holds is not checked."""
    signature = inspect.signature(function)
    title = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{title}(): {error}") from None
        for name, value in bound.arguments.items():
            kinds = _kinds(signature.parameters[name].annotation)
            bound.arguments[name] = _accepted(value, kinds, f"{title}: {name}") if kinds else value
        return function(*bound.args, **bound.kwargs)

    return call


def _accepted(value: Any, kinds: list[type], what: str) -> Any:
    for kind in kinds:
        if _TYPES[kind][1](value) if kind in _TYPES else isinstance(value, kind):
            return int(value) if kind is int else value
    words = [_TYPES[kind][0] if kind in _TYPES else f"a {kind.__name__}" for kind in kinds]
    raise InputError(f"{what} must be {' or '.join(dict.fromkeys(words))}, not {value!r:.60}")


def _kinds(annotation: Any) -> list[type]:
    """The classes that an annotation admits; none if it admits anything."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        kinds = [_kinds(part) for part in parts]
        return [kind for each in kinds for kind in each] if all(kinds) else []
    if origin is Literal:  # the function itself can say which words it knows
        return [type(part) for part in parts]
    if origin is Annotated:
        return _kinds(parts[0])
    kind = NoneType if annotation is None else origin or annotation
    return [kind] if isinstance(kind, type) and kind not in (Any, inspect.Parameter.empty) else []
