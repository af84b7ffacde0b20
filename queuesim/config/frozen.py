"""Make a validated scenario's dicts and lists unchangeable, which pydantic's `frozen` does not."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from queuesim import limits
from queuesim.model.types import Settings


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("a scenario cannot be modified; use its replace() to make a changed copy")


class FrozenDict(dict[Any, Any]):
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:  # or unpickling would set each item
        return FrozenDict, (dict(self),)


class FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


def frozen(value: Any) -> Any:
    """The value, with every dict and list in it frozen. A table is changed in place."""
    if isinstance(value, Settings):
        vars(value).update({key: frozen(item) for key, item in vars(value).items()})
        object.__setattr__(value, "__pydantic_extra__", frozen(value.model_extra))
    elif type(value) is dict:
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    elif type(value) is list:
        return FrozenList(map(frozen, value))
    elif type(value) is tuple:
        return tuple(map(frozen, value))
    return value


def copied(value: Any, depth: int = limits.NESTING) -> Any:
    """A copy that can be changed, and shares no table or list.

    Functions and DataFrames are shared.
    """
    if isinstance(value, np.ndarray):
        return value.copy()
    if depth and isinstance(value, dict):
        return {key: copied(item, depth - 1) for key, item in value.items()}
    if depth and (type(value) in (list, FrozenList, tuple) or isinstance(value, Iterator)):
        return [copied(item, depth - 1) for item in value]
    return value
