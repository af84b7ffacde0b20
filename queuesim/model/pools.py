"""The keys of a pool of identical servers: how many there are, how they work, and how they fail."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, PrivateAttr, Tag, model_validator

from queuesim import limits
from queuesim.model.arrivals.trace import Trace
from queuesim.model.queues import CountOrInf, TimeOrDuration, form_of
from queuesim.model.types import Count, File, Name, NonNegative, Positive, Settings
from queuesim.model.units import PositiveTime, Time

Servers = Annotated[Count, Field(le=limits.SERVERS)]
SomeServers = Annotated[Servers, Field(ge=1)]


class Roster(Settings):
    """Each count holds from its start until the next."""

    counts: Annotated[tuple[Servers, ...], Field(min_length=1, max_length=limits.ROSTER_ROWS)]
    starts: tuple[Time, ...]
    period: PositiveTime | None = None
    _span: float = PrivateAttr(0)

    @classmethod
    def over(
        cls, starts: list[float], counts: list[int], period: float | None, span: float
    ) -> Self:
        """For a run of this length, or with 0 for one of whole periods."""
        roster = cls.model_construct(counts=tuple(counts), starts=tuple(starts), period=period)
        roster._span = span
        return roster

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if len(self.starts) != len(self.counts):
            raise ValueError(f"starts needs {len(self.counts)} times, one for each of counts")
        if self.starts[0] != 0 or any(a >= b for a, b in pairwise(self.starts)):
            raise ValueError("starts must begin at 0, and rise")
        if self.period and self.starts[-1] >= self.period:
            raise ValueError("every start must be less than the period")
        if not any(self.counts):
            raise ValueError("counts needs a server at some time")
        return self

    @cached_property
    def mean(self) -> float:
        """Over the run, or over its period."""
        span, period = self._span or self.period or 1, self.period or math.inf
        edges, (cycles, rest) = np.array([*self.starts, period]), divmod(span, period)
        held = np.diff(np.minimum(edges, rest)) + (cycles * np.diff(edges) if cycles else 0)
        return max(float(held @ self.counts / span), 1e-9)


class RosterFile(Settings):
    """Where a roster is in a file. The keys that a trace has too mean the same."""

    file: File
    time: Name | tuple[Name, ...] = "start"
    counts: Name = "count"
    period: PositiveTime | None = None
    sheet: Name | None = None
    where: dict[Name, Any] | None = None
    unit: Name | None = None
    format: Name | None = None
    timezone: Name | None = None
    dates: Name | None = None
    decimal: Name | None = None

    @model_validator(mode="after")
    def _readable(self) -> Self:
        assert self.trace  # which checks its own keys
        return self

    @property
    def trace(self) -> Trace:
        return Trace(**self.model_dump(exclude={"period"}, exclude_none=True))


class Outage(Settings):
    at: Time
    servers: SomeServers
    lasts: PositiveTime


def _count_form(count: Any) -> str:
    in_file = isinstance(count, RosterFile) or (isinstance(count, dict) and "file" in count)
    return "<file>" if in_file else form_of(count)


CountOrRoster = Annotated[
    Annotated[SomeServers, Tag("<value>")]
    | Annotated[Roster, Tag("<table>")]
    | Annotated[RosterFile, Tag("<file>")],
    Discriminator(_count_form),
]
Slowdown = Annotated[
    Annotated[NonNegative, Tag("<value>")] | Annotated[tuple[Positive, ...], Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<value>"),
]
Speeds = Annotated[
    Annotated[tuple[Name, ...], Tag("<list>")] | Annotated[dict[Name, Positive], Tag("<speeds>")],
    Discriminator(lambda value: "<speeds>" if isinstance(value, dict) else "<list>"),
]


class Server(Settings):
    switchover: TimeOrDuration = 0
    count: CountOrRoster = 1
    preemptive: bool = False
    concurrency: CountOrInf = 1
    slowdown: Slowdown | None = None
    cost: NonNegative | None = None
    min_count: Servers = 1
    max_count: SomeServers | None = None
    startup: Time = 0
    uptime: TimeOrDuration | None = None
    repair: TimeOrDuration | None = None
    outages: Annotated[tuple[Outage, ...], Field(max_length=limits.OUTAGES)] = ()
    on_failure: Literal["resume", "drop"] | None = None

    @property
    def roster(self) -> Roster | None:
        """A file is replaced by its roster before a run."""
        return self.count if isinstance(self.count, Roster) else None

    @property
    def first_count(self) -> int:
        if isinstance(self.count, RosterFile):
            return limits.SERVERS  # or fewer, once it is read
        return self.count.counts[0] if isinstance(self.count, Roster) else self.count

    @property
    def most(self) -> int:
        return max(self.roster.counts) if self.roster else self.max_count or self.first_count

    @property
    def mean_working(self) -> float:
        """The most servers that can be on duty, on average."""
        up, down = self.mean_times
        return float((self.roster.mean if self.roster else self.most) * (up / (up + down)))

    @property
    def change_rate(self) -> float:
        """How many times in a unit of time its servers come or go, by failing and by its roster."""
        rate = 2 * self.most / sum(self.mean_times) if self.uptime else 0.0
        if self.roster and self.roster.period:
            rate += (
                np.abs(np.diff([*self.roster.counts, self.first_count])).clip(1).sum()
                / self.roster.period
            )
        return float(rate)

    @property
    def mean_times(self) -> list[float]:
        """Up, and in repair."""
        times = self.uptime or 1, self.repair or 0
        return [time if isinstance(time, int | float) else time.mean for time in times]

    @property
    def varies(self) -> bool:
        """Whether its servers come and go, whatever the policy."""
        return bool(self.roster or self.uptime or self.outages)

    @property
    def shares_time(self) -> bool:
        return self.concurrency > 1 or isinstance(self.slowdown, tuple)

    @property
    def places(self) -> float:
        """How many jobs a server runs to good effect. Any more are as good as waiting."""
        if isinstance(self.slowdown, tuple):
            return max((n / factor, n) for n, factor in enumerate(self.slowdown, 1))[1]
        return min(self.concurrency, math.ceil(1 / max(self.slowdown or 0, 1 / limits.RECORDS)))

    @property
    def unscaled(self) -> Self:
        """With no room to grow or shrink."""
        return self.model_copy(update={"max_count": None, "min_count": 1, "startup": 0})

    @property
    def throughput(self) -> float:
        """A server's best, where one that runs a single job at full speed has 1."""
        if isinstance(self.slowdown, tuple):
            return max(n / factor for n, factor in enumerate(self.slowdown, 1))
        if self.concurrency == math.inf and self.slowdown:
            return max(1 / self.slowdown, 1.0)
        most = min(self.concurrency, limits.RECORDS)
        return max(most / (1 + (self.slowdown or 0) * (most - 1)), 1.0)

    @property
    def full_throughput(self) -> float:
        """The same, with every place in use. It is the lower if the server thrashes."""
        most = min(self.concurrency, limits.RECORDS)
        if isinstance(self.slowdown, tuple):
            return most / self.slowdown[-1]
        return most / (1 + (self.slowdown or 0) * (most - 1))


class Pool(Server):
    name: Name = "s1"  # a scenario numbers those that have none
    serves: Speeds | None = None

    def speeds(self, queues: list[str]) -> dict[str, float]:
        """The speed at each queue that it serves."""
        if isinstance(self.serves, dict):
            return self.serves
        return dict.fromkeys(queues if self.serves is None else self.serves, 1.0)
