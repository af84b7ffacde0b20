"""Times with units, such as "250ms", and the types of the keys that hold a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer

from queuesim.model.types import NonNegative, Positive

SECOND = 10**9
HOUR, DAY = 3_600 * SECOND, 86_400 * SECOND
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": DAY}
YEAR = 360 * 86_400  # seconds; a little short, to catch a year mistyped by one
_TIME = re.compile(r"(-?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d{1,2})?)\s*([a-z]*)")


@dataclass
class Clock:
    """What the keys of a scenario need to know of it while they are validated."""

    continuous: bool = False
    slot: Any = None
    named_unit: bool = False  # whether a key has been given as text

    def nanoseconds(self) -> int:
        """In one unit of the scenario's time."""
        if self.slot is None and not self.continuous:
            raise ValueError(
                "a time with a unit needs the length of a slot; "
                'set, say, slot = "100ms" at the top, or give a number of slots'
            )
        try:
            return SECOND if self.slot is None else slot_nanoseconds(self.slot)
        except ValueError:
            return SECOND  # `slot` reports its own fault


_clock: ContextVar[Clock] = ContextVar("clock")


@contextmanager
def on_clock(clock: Clock) -> Iterator[Clock]:
    token = _clock.set(clock)
    try:
        yield clock
    finally:
        _clock.reset(token)


def current_clock() -> Clock:
    return _clock.get(Clock())


def slot_nanoseconds(slot: object) -> int:
    """The length of a slot given as "100ms", "0.1 s" or a number of seconds."""
    length = _nanoseconds(str(slot), default_unit="s")
    if length is None:
        units = ", ".join(UNITS)
        raise ValueError(f'must be a duration such as "100ms" (in {units}), not {slot!r:.60}')
    if not 1 <= length <= YEAR * SECOND:
        raise ValueError(f"must be between 1ns and 360d, not {slot!r}")
    if length.denominator > 1:
        raise ValueError(f"must be a whole number of nanoseconds, not {slot!r}")
    return int(length)


def in_units(value: Any) -> Any:
    """Text such as "250ms" as a number of the scenario's units. Anything else is left alone."""
    if not isinstance(value, str):
        return value
    length, clock = _nanoseconds(value), current_clock()
    if length is None:
        raise ValueError(
            f'must be a number, or a time such as "250ms" (in {", ".join(UNITS)}), '
            f"not {value!r:.60}"
        )
    clock.named_unit = True
    return float(length / clock.nanoseconds())


def _nanoseconds(text: str, default_unit: str = "") -> Fraction | None:
    """A fraction, so that "0.3s" is exactly three slots of "100ms"."""
    parts = _TIME.fullmatch(re.sub("[µμ]", "u", text.strip()))
    if not parts or (unit := parts[2] or default_unit) not in UNITS:
        return None
    return Fraction(parts[1]) * UNITS[unit]


Time = Annotated[NonNegative, BeforeValidator(in_units)]
PositiveTime = Annotated[Positive, BeforeValidator(in_units)]
# Stored without a decimal point where it is whole, as a slot's number is.
Moment = Annotated[Time, PlainSerializer(lambda time: time if time % 1 else int(time))]
