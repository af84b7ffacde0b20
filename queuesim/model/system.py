"""The queues and their server."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Final, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.processes import Batch, Bernoulli, Poisson, Renewal
from queuesim.model.arrivals.recording import Trace
from queuesim.model.arrivals.sources import Source
from queuesim.model.arrivals.varying import Markov, OnOff, Timetable
from queuesim.model.durations import Duration, Exponential
from queuesim.model.types import Count, Floats, Ints, Name, NonNegative, Probability, Settings

UNLIMITED: Final = 2**62


def _form(value: Any) -> str:
    return "<table>" if isinstance(value, dict | Settings) else "<number>"


Arrivals = Annotated[
    Bernoulli | Poisson | Batch | Markov | OnOff | Timetable | Renewal | Trace,
    Field(discriminator="kind"),
]


class Queue(Settings):
    name: Name = "q"  # a scenario numbers those that have none
    arrivals: Annotated[
        Annotated[NonNegative, Tag("<number>")] | Annotated[Arrivals, Tag("<table>")],
        Discriminator(_form),
    ]
    buffer: Count | None = None
    cost: NonNegative = 1.0
    drop_cost: NonNegative = 0.0
    initial: Annotated[Count, Field(le=limits.INITIAL)] = 0
    success: Probability = 1.0
    connected: Probability = 1.0
    service: Duration | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.buffer is not None and self.initial > self.buffer:
            raise ValueError(f"initial ({self.initial}) is more than buffer ({self.buffer})")
        return self


class Server(Settings):
    switchover: Annotated[
        Annotated[NonNegative, Tag("<number>")] | Annotated[Duration, Tag("<table>")],
        Discriminator(_form),
    ] = 0


@dataclass(frozen=True)
class System:
    """All that an engine needs to know, apart from the policy."""

    queues: tuple[Queue, ...]
    sources: tuple[Source, ...]  # each queue's arrivals, ready to run
    switchover: int = 0  # slots
    switch_time: Duration | None = None  # its place in continuous time
    continuous: bool = False

    @cached_property
    def names(self) -> list[str]:
        return [queue.name for queue in self.queues]

    @cached_property
    def buffers(self) -> Ints:
        return np.array([UNLIMITED if q.buffer is None else q.buffer for q in self.queues])

    @cached_property
    def initial(self) -> Ints:
        return np.array([queue.initial for queue in self.queues])

    @cached_property
    def costs(self) -> Floats:
        return np.array([queue.cost for queue in self.queues])

    @cached_property
    def drop_costs(self) -> Floats:
        return np.array([queue.drop_cost for queue in self.queues])

    @cached_property
    def rates(self) -> Floats:
        return np.array([source.mean_rate() for source in self.sources])

    @cached_property
    def services(self) -> list[Duration]:
        return [queue.service or Exponential() for queue in self.queues]

    @cached_property
    def service_rates(self) -> Floats:
        """Departures in a unit of time from each queue, while it is connected and served."""
        return np.array(
            [q.success / s.mean for q, s in zip(self.queues, self.services, strict=True)]
        )

    @cached_property
    def channels(self) -> bool:
        return any(queue.connected < 1 for queue in self.queues)

    @property
    def switches(self) -> bool:
        return self.switchover > 0 or self.switch_time is not None

    @cached_property
    def tick(self) -> float:
        """What counts as one slot: in continuous time, the queues' average service time."""
        return float(np.mean([service.mean for service in self.services]))

    @cached_property
    def pace(self) -> float:
        """At most about this many arrivals and decisions happen in a unit of time."""
        steps = [*self.services, self.switch_time or self.services[0]]
        return float(self.rates.sum() + 1 / min(step.mean for step in steps))

    @cached_property
    def time_scale(self) -> float:
        """About how many slots a burst or a tour of the queues takes."""
        move = self.switch_time.mean if self.switch_time else self.switchover
        bursts = max(source.time_scale() for source in self.sources)
        return max(
            1.0, bursts / self.tick if bursts > 1 else 1, move * len(self.queues) / self.tick
        )

    @cached_property
    def lanes(self) -> int:
        """How many replications to run side by side, so that their state stays in cache."""
        return min(max(4096 // len(self.queues), 8), 128)

    def load(self, rates: Floats) -> float:
        """These rates as a share of capacity: no policy is stable above 1.

        Every set of queues must need the server for less time than one of them is connected
        (Tassiulas and Ephremides, 1993). The tightest set is a head of the order below.
        """
        chances = np.array([queue.connected for queue in self.queues])[rates > 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            needs = (rates / self.service_rates)[rates > 0]
            order = np.argsort(needs / np.log1p(-chances))
            shares = needs[order].cumsum() / (1 - (1 - chances[order]).cumprod())
        return float(shares.max(initial=0))

    def stride(self, events: int) -> float:
        """A stretch of time that holds about this many events; whole in slotted time."""
        return events / self.pace if self.continuous else max(1, int(events / self.pace))

    def at_rates(self, rates: Sequence[float]) -> Self:
        sources = []
        for name, source, rate in zip(self.names, self.sources, rates, strict=True):
            try:
                sources.append(source.at_rate(float(rate)))
            except InputError as error:
                raise InputError(f"queue {name}: {error}") from None
        return replace(self, sources=tuple(sources))

    def without_buffers(self) -> Self:
        """The same system, empty, with no buffers, and with traffic that never ends."""
        queues = (queue.model_copy(update={"buffer": None, "initial": 0}) for queue in self.queues)
        sources = (source.endless() for source in self.sources)
        return replace(self, queues=tuple(queues), sources=tuple(sources))
