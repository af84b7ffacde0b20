"""Hold the arguments of a public function to its annotations, so that a slip is named at once."""

import inspect
import re
from collections.abc import Callable, Iterator, Set
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from pydantic import ValidationError, validate_call

from queuesim.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Raise an `InputError` for an argument of the wrong type."""
    signature, title = inspect.signature(function), function.__qualname__.removesuffix(".__init__")

    @cache
    def validator() -> Callable[..., Any]:  # built on first use, which keeps importing quick
        """It returns the arguments, so that no error of the function's is taken for theirs."""
        echo = wraps(function)(lambda *arguments, **keywords: (arguments, keywords))
        return validate_call(config={"arbitrary_types_allowed": True})(echo)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{title}(): {error}") from None
        try:
            valid = validator()(
                *map(_plain, arguments), **{k: _plain(v) for k, v in keywords.items()}
            )
        except ValidationError as error:
            place = error.errors()[0]["loc"][0]
            name = place if isinstance(place, str) else list(signature.parameters)[place]
            value = keywords[place] if isinstance(place, str) else arguments[place]
            faults = [fault for fault in error.errors() if fault["loc"][0] == place]
            if faults[0]["type"] == "value_error":  # from a class's own checks, which say more
                raise InputError(f"{title}: {name}: {faults[0]['ctx']['error']}") from None
            wanted = " or ".join(dict.fromkeys(_form(fault["msg"]) for fault in faults))
            raise InputError(f"{title}: {name} must be {wanted}, not {value!r:.60}") from None
        return function(*valid[0], **valid[1])

    return call


def _plain(value: Any) -> Any:
    """An array, a set or a generator serves as a list."""
    if hasattr(type(value), "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Iterator | Set) else value


def _form(message: str) -> str:
    """What one of pydantic's messages says that a value should be."""
    if "Sequence" in message:
        return "a list"
    filler = r"^Input (should be|is not) |valid |dictionary or (?=instance)|,.*| for <.*"
    form = re.sub(filler, "", message)
    return re.sub(r"^a i", "an i", form)
