"""The keys of a queue, and of a pool of servers."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from queuesim import limits
from queuesim.model.arrivals.processes import Batch, Bernoulli, Poisson, Renewal
from queuesim.model.arrivals.trace import Trace
from queuesim.model.arrivals.varying import Markov, OnOff, Timetable
from queuesim.model.durations import Duration
from queuesim.model.targets import Targets
from queuesim.model.types import Count, Name, NonNegative, Positive, Probability, Settings
from queuesim.model.units import PositiveTime, Time


def _form(value: Any) -> str:
    return "<table>" if isinstance(value, dict | Settings) else "<value>"


Arrivals = Annotated[
    Bernoulli | Poisson | Batch | Markov | OnOff | Timetable | Renewal | Trace,
    Field(discriminator="kind"),
]
RateOrArrivals = Annotated[
    Annotated[NonNegative, Tag("<value>")] | Annotated[Arrivals, Tag("<table>")],
    Discriminator(_form),
]
TimeOrDuration = Annotated[
    Annotated[Time, Tag("<value>")] | Annotated[Duration, Tag("<table>")], Discriminator(_form)
]
Routes = Annotated[
    Annotated[Name, Tag("<value>")] | Annotated[dict[Name, Probability], Tag("<chances>")],
    Discriminator(lambda value: "<chances>" if isinstance(value, dict) else "<value>"),
]
Speeds = Annotated[
    Annotated[tuple[Name, ...], Tag("<list>")] | Annotated[dict[Name, Positive], Tag("<speeds>")],
    Discriminator(lambda value: "<speeds>" if isinstance(value, dict) else "<list>"),
]


class Queue(Settings):
    name: Name = "q"  # a scenario numbers those that have none
    arrivals: RateOrArrivals | None = None
    buffer: Count | None = None
    cost: NonNegative = 1.0
    drop_cost: NonNegative | None = None
    initial: Annotated[Count, Field(le=limits.INITIAL)] = 0
    success: Probability = 1.0
    connected: Probability = 1.0
    service: Duration | None = None
    next: Routes | None = None
    discipline: Literal["fifo", "lifo", "shortest"] = "fifo"
    patience: TimeOrDuration | None = None
    deadline: PositiveTime | None = None
    targets: Targets | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.buffer is not None and self.initial > self.buffer:
            raise ValueError(f"initial ({self.initial}) is more than buffer ({self.buffer})")
        return self

    @property
    def routes(self) -> dict[str, float]:
        """The chance of each next queue."""
        return {self.next: 1.0} if isinstance(self.next, str) else self.next or {}


class Server(Settings):
    """Identical servers."""

    switchover: TimeOrDuration = 0
    count: Annotated[Count, Field(ge=1, le=limits.SERVERS)] = 1
    preemptive: bool = False


class Pool(Server):
    name: Name = "s1"  # a scenario numbers those that have none
    serves: Speeds | None = None

    def speeds(self, queues: list[str]) -> dict[str, float]:
        """The speed at each queue that it serves."""
        if isinstance(self.serves, dict):
            return self.serves
        return dict.fromkeys(queues if self.serves is None else self.serves, 1.0)
