"""The keys of a queue, which is a class of jobs."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PlainSerializer, Tag, model_validator

from queuesim import limits
from queuesim.model.arrivals.processes import Batch, Bernoulli, Poisson, Renewal
from queuesim.model.arrivals.trace import Trace
from queuesim.model.arrivals.varying import Markov, OnOff, Timetable
from queuesim.model.durations import Duration
from queuesim.model.targets import Targets
from queuesim.model.types import Count, Name, NonNegative, Positive, Probability, Settings
from queuesim.model.units import PositiveTime, Time


def form_of(value: Any) -> str:
    """Which of its two forms a key was given in."""
    return "<table>" if isinstance(value, dict | Settings) else "<value>"


def _count_or_inf(value: Any) -> Any:
    if str(value).lower() in ("inf", "infinity"):
        return math.inf
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 or value < 1:
        raise ValueError(f"must be a whole number from 1 up, or inf, not {value!r:.60}")
    return value


CountOrInf = Annotated[
    float,
    Field(allow_inf_nan=True),
    BeforeValidator(_count_or_inf),
    PlainSerializer(lambda count: int(count) if count < math.inf else "inf"),  # JSON has no inf
]
Arrivals = Annotated[
    Bernoulli | Poisson | Batch | Markov | OnOff | Timetable | Renewal | Trace,
    Field(discriminator="kind"),
]
RateOrArrivals = Annotated[
    Annotated[NonNegative, Tag("<value>")] | Annotated[Arrivals, Tag("<table>")],
    Discriminator(form_of),
]
TimeOrDuration = Annotated[
    Annotated[Time, Tag("<value>")] | Annotated[Duration, Tag("<table>")], Discriminator(form_of)
]
Routes = Annotated[
    Annotated[Name, Tag("<value>")] | Annotated[dict[Name, Probability], Tag("<chances>")],
    Discriminator(lambda value: "<chances>" if isinstance(value, dict) else "<value>"),
]


class Retry(Settings):
    """How a client sends a job again after it was lost."""

    attempts: CountOrInf  # with the first
    backoff: TimeOrDuration = 0
    factor: Annotated[Positive, Field(ge=1, le=1000)] = 1.0

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.attempts == math.inf and self.backoff == 0:
            raise ValueError("endless attempts need a backoff above 0, or time could stand still")
        return self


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
    timeout: PositiveTime | None = None
    retry: Retry | None = None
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
