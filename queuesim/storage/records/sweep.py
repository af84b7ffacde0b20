"""The document of a sweep. docs/stability.md describes its tables."""

from typing import NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict


class Bracket(TypedDict):
    """An estimate between what was found stable and what was found unstable."""

    mean: float | None
    low: float | None
    high: float | None


class Region(TypedDict):
    """What one policy sustains. Areas are for two rates, in the product of their units."""

    stable: int  # the number of points with this verdict
    undecided: int
    unstable: int
    area: Bracket
    share_of_capacity: float | None
    theoretical_area: float | None
    agreement: float | None  # the share of verdicts that match theory, where it is known
    scale: Bracket  # how many times the scenario's traffic stays stable


@with_config(ConfigDict(extra="allow"))
class SweepFailure(TypedDict):
    """A point or ray that gave no result. It also has `rate_<queue>` for each queue."""

    policy: str
    error: str


class SweepRecord(TypedDict):
    format: NotRequired[int]
    engine: str
    queues: list[str]  # those with arrivals from outside, which the sweep scales
    rates: list[float]  # the scenario's own
    unit: NotRequired[float | None]  # as in `run`
    points: int
    policies: dict[str, Region]
    capacity_area: float | None
    schedulers_area: Bracket
    area_added_by_learning: float | None
    failures: list[SweepFailure]
    finding: str
    notes: list[str]
