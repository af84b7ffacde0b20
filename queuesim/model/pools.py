"""The keys of a pool of identical servers: how many there are, how they work, and how they fail."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from queuesim import limits
from queuesim.model.queues import CountOrInf, TimeOrDuration, form_of
from queuesim.model.types import Count, Name, NonNegative, Positive, Settings
from queuesim.model.units import PositiveTime, Time

Servers = Annotated[Count, Field(le=limits.SERVERS)]
SomeServers = Annotated[Servers, Field(ge=1)]


class Roster(Settings):
    """Each count holds from its start until the next."""

    counts: Annotated[tuple[Servers, ...], Field(min_length=1)]
    starts: tuple[Time, ...]
    period: PositiveTime | None = None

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

    @property
    def mean(self) -> float:
        """Over its period, or else until its last count has held as long as the one before."""
        ends = self.period or 2 * self.starts[-1] - self.starts[-2:][0] or 1
        return float(np.average(self.counts, weights=np.diff([*self.starts, ends])))


class Outage(Settings):
    at: Time
    servers: SomeServers
    lasts: PositiveTime


CountOrRoster = Annotated[
    Annotated[SomeServers, Tag("<value>")] | Annotated[Roster, Tag("<table>")],
    Discriminator(form_of),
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
        return self.count if isinstance(self.count, Roster) else None

    @property
    def first_count(self) -> int:
        return self.count.counts[0] if isinstance(self.count, Roster) else self.count

    @property
    def most(self) -> int:
        return max(self.roster.counts) if self.roster else self.max_count or self.first_count

    @property
    def mean_working(self) -> float:
        """The most servers that can be on duty, on average."""
        up, down = self._mean_times
        return float((self.roster.mean if self.roster else self.most) * (up / (up + down)))

    @property
    def change_rate(self) -> float:
        """How many times in a unit of time its servers come or go, by failing and by its roster."""
        rate = 2 * self.most / sum(self._mean_times) if self.uptime else 0.0
        if self.roster and self.roster.period:
            rate += (
                np.abs(np.diff([*self.roster.counts, self.first_count])).clip(1).sum()
                / self.roster.period
            )
        return float(rate)

    @property
    def _mean_times(self) -> list[float]:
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
    def throughput(self) -> float:
        """A server's best, where one that runs a single job at full speed has 1."""
        if isinstance(self.slowdown, tuple):
            return max(n / factor for n, factor in enumerate(self.slowdown, 1))
        if self.concurrency == math.inf and self.slowdown:
            return max(1 / self.slowdown, 1.0)
        most = min(self.concurrency, limits.RECORDS)
        return max(most / (1 + (self.slowdown or 0) * (most - 1)), 1.0)


class Pool(Server):
    name: Name = "s1"  # a scenario numbers those that have none
    serves: Speeds | None = None

    def speeds(self, queues: list[str]) -> dict[str, float]:
        """The speed at each queue that it serves."""
        if isinstance(self.serves, dict):
            return self.serves
        return dict.fromkeys(queues if self.serves is None else self.serves, 1.0)
