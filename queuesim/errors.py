"""The errors that a user can cause, and can mend from the message alone."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

# Characters that a terminal would act on, or that no file can hold.
CONTROL = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")


class InputError(ValueError):
    """A scenario, file, plug-in or argument is wrong, or asks for what cannot be done."""


class SchedulerError(InputError):
    """A scheduler raised, returned no valid choice, or cannot be compiled."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest known name, or else all of them."""
    by_case = {other.casefold(): other for other in known}
    if close := get_close_matches(name.casefold(), by_case, n=1):
        return f"did you mean {by_case[close[0]]}?"
    return f"choose from {', '.join(list(by_case.values())[:30])}"


@contextmanager
def at(place: str | Path | None) -> Iterator[None]:
    """Begin the message of any bad input inside with the key or file that it is about."""
    try:
        yield
    except ValueError as error:
        if place is None or not (type(error) is ValueError or isinstance(error, InputError)):
            raise
        error.args = (f"{place}: {error}",)
        raise
