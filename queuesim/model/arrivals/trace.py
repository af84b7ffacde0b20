"""The keys that say where a queue's jobs are in a log, and how to read them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from pydantic import (
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    Tag,
    field_validator,
    model_validator,
)

from queuesim.errors import suggest
from queuesim.model.types import File, Name, Settings
from queuesim.model.units import Time, current_clock


class Frame:
    """Holds a DataFrame, whose own `==` and `repr` would not do for a key of a scenario."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and bool(self.rows.equals(other.rows))

    def __hash__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<DataFrame at {id(self.rows):#x}>"

    def __str__(self) -> str:
        return f"a DataFrame of {len(self.rows):,} rows"


def _frame(data: Any) -> Frame:
    import pandas as pd

    if not isinstance(data, Frame | pd.DataFrame):
        raise ValueError(
            f"must be a pandas DataFrame, given from Python, not {data!r:.60}; a path goes in file"
        )
    return data if isinstance(data, Frame) else Frame(data)


def _label(value: Any) -> Any:
    """What a cell may be asked to equal, or a list of such."""
    many = isinstance(value, list | tuple | np.ndarray)
    values = [v.item() if isinstance(v, np.generic) else v for v in (value if many else [value])]
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise ValueError(f"must be text, a number or a list of some, not {value!r:.60}")
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return tuple(values) if many else values[0]


def _form(value: Any) -> str:
    if isinstance(value, Mapping):
        return "<factors>"
    return "<several>" if isinstance(value, list | tuple) else "<one>"


_One = Annotated[Name, Tag("<one>")]
_Joined = Annotated[tuple[Name, ...], Field(min_length=1), Tag("<several>")]
_Summed = Annotated[dict[Name, Time], Field(min_length=1), Tag("<factors>")]
_Labels = dict[Name, Annotated[Any, PlainValidator(_label)]]
_Off = Annotated[Literal[False], Tag("<false>")]
_Switch = Discriminator(lambda value: "<false>" if value is False else "<one>")
_Marks = Annotated[_Labels, Field(min_length=1), Tag("<one>")]
_Data = Annotated[Any, PlainValidator(_frame), PlainSerializer(str, when_used="json")]


class Trace(Settings):
    """Where a queue's arrivals are in a file or a DataFrame."""

    clocks: ClassVar[tuple[str, ...]] = ("slotted", "continuous")
    kind: Literal["trace"] = "trace"
    file: File | None = None
    data: _Data | None = None
    sheet: Name | None = None
    time: Annotated[_One | _Joined, Discriminator(_form)] | None = None
    counts: Annotated[_One | _Off, _Switch] | None = None
    interval: Time | None = None
    size: Annotated[_One | _Joined | _Summed, Discriminator(_form)] | None = None
    where: _Labels = Field(default_factory=dict)
    start: Name | None = None
    end: Name | None = None
    wait: Name | None = None
    abandoned: Annotated[_Marks | _Off, _Switch] | None = None
    unit: Literal["ns", "us", "ms", "s", "min", "h", "d"] | None = None
    format: Name | None = None
    duration_format: Name | None = None
    timezone: Name | None = None
    dates: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None

    @property
    def time_columns(self) -> tuple[str, ...]:
        return (self.time,) if isinstance(self.time, str) else self.time or ()

    @property
    def factors(self) -> dict[str, float | None]:
        """The columns whose sum is a job's size, each with its factor if it has one."""
        if isinstance(self.size, Mapping):
            return dict(self.size)
        return dict.fromkeys([self.size] if isinstance(self.size, str) else self.size or ())

    @property
    def durations(self) -> list[str]:
        """The columns of sizes and waits."""
        return [*self.factors, *([self.wait] if self.wait else [])]

    @property
    def columns(self) -> list[str]:
        """All that it names."""
        single = [name for name in (self.counts, self.start, self.end) if name]
        marks = self.abandoned or ()
        return [*self.time_columns, *self.durations, *single, *self.where, *marks]

    @property
    def observes(self) -> bool:
        """Whether it says what became of its jobs."""
        return bool(self.start or self.end or self.wait or self.abandoned)

    @property
    def sized(self) -> bool:
        """Whether its jobs bring their sizes."""
        return bool(self.size or self.end)

    @property
    def may_abandon(self) -> bool:
        return bool(self.abandoned or (self.start and self.abandoned is None))

    @property
    def one_colon(self) -> int | None:
        """The seconds in the 38 of a duration such as 4:38."""
        fields = re.sub(r"%|\.%?f+$", "", (self.duration_format or "").lower())
        return {"m:s": 1, "mm:ss": 1, "m:ss": 1, "h:m": 60, "hh:mm": 60, "h:mm": 60}.get(fields)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            hint = suggest(str(name), sorted(available_timezones()))
            raise ValueError(f'is no time zone such as "Europe/Berlin"; {hint}') from None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if (self.file is None) == (self.data is None):
            raise ValueError("needs a file, or in Python a DataFrame as data, and not both")
        if not (self.time or self.counts):
            raise ValueError(
                "name a column: time for a row an arrival, counts for a row a slot, or both"
            )
        for key in "interval", "unit", "format", "timezone", "dates":
            # Format 1 stored a `unit` of "s" in every trace.
            if not self.time and getattr(self, key) not in (None, "s"):
                raise ValueError(f"{key} describes the time column, and none is named")
        for key in "size", "start", "end", "wait", "abandoned":
            if getattr(self, key) and not current_clock().continuous:
                raise ValueError(f'{key} needs time = "continuous"; in slots, every job takes one')
        if self.observes and self.counts:
            raise ValueError("start, end, wait and abandoned describe one job, so not counts")
        if self.end and not (self.start or self.wait or self.size):
            raise ValueError("end needs start, wait or size, to tell waiting from service")
        if self.duration_format not in (None, "%H:%M:%S") and not self.one_colon:
            raise ValueError('duration_format must be "%M:%S" or "%H:%M"')
        if self.format and "%" not in self.format:
            raise ValueError(f"format must be a pattern such as %Y%m%d %H%M, not {self.format!r}")
        if self.format and (self.unit not in (None, "s") or (self.dates and "%d" in self.format)):
            raise ValueError("format says how to read the stamps, so leave out unit and dates")
        return self
