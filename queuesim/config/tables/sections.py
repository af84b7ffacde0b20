"""The `[labels]`, `[simulate]`, `[plan]`, `[learn]` and `[sweep]` tables of a scenario."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Discriminator, Field, PrivateAttr, Tag, model_validator

from queuesim import limits
from queuesim.config.frozen import copied
from queuesim.config.plugins import BUILT_IN_LEARNERS, find_learner, learner_table, method_name
from queuesim.learners.protocol import Learner
from queuesim.model.types import Count, Name, NonNegative, Positive, Settings
from queuesim.model.units import PositiveTime, Time


class Labels(Settings):
    """The nouns of findings, tables and figures. Only an irregular plural need be given."""

    server: Name | None = None
    servers: Name | None = None
    job: Name | None = None
    jobs: Name | None = None


class Simulate(Settings):
    horizon: PositiveTime | None = None  # 100,000 slots, or the length of the traces
    replications: Annotated[Count, Field(ge=1, le=limits.REPLICATIONS)] = 20
    warmup: Time | None = None  # chosen from the data
    block: PositiveTime | None = None  # in which to resample a log, and not replay it


class Plan(Settings):
    pool: Name | None = None  # the one to staff, where there are several
    shifts: Annotated[tuple[PositiveTime, ...], Field(min_length=1, max_length=24)] | None = None
    shrinkage: Annotated[NonNegative, Field(lt=1)] = 0  # the share of paid time not on duty


class Method(Settings):
    """A learner and its own keys."""

    model_config = ConfigDict(extra="allow")
    method: Name = "spsa"
    name: Name | None = None
    _class: type[Learner] | None = PrivateAttr(None)  # if it was given in place of a name

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, table: Any, validate: Callable[[Any], Self]) -> Self:
        """Check the learner's keys, and fill in its defaults."""
        if not isinstance(table := learner_table(table), dict):
            return validate(table)
        learner = find_learner(given := table.get("method", "spsa"))
        if table.get("tune") and (learner.needs != "rollouts" or method_name(learner) == "spge"):
            raise ValueError(
                f"tune: {method_name(learner)} cannot tune a rule's params; "
                'leave method out, or set it to "spsa"'
            )
        cls.refuse_unknown(table, [*cls.model_fields, *learner.model_fields])
        own = {key: value for key, value in table.items() if key not in cls.model_fields}
        name = method_name(learner) if isinstance(given, type) else given.lower()
        method = validate(table | dict(learner.model_validate(own)) | {"method": name})
        if isinstance(given, type) and name not in BUILT_IN_LEARNERS:
            method._class = learner
        return method

    def learner(self) -> Learner:
        return (self._class or find_learner(self.method)).model_validate(copied(self.model_extra))

    def __getstate__(self) -> dict[Any, Any]:
        """A worker has no plug-ins registered, so a user's class travels with its name."""
        own = None if self.method in BUILT_IN_LEARNERS else type(self.learner())
        return super().__getstate__() | {"__pydantic_private__": {"_class": own}}


class Learn(Method):
    trials: Annotated[Count, Field(ge=1, le=limits.TRIALS)] = 1
    over: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None  # all of one list
    holdout: Annotated[Positive, Field(lt=1)] = 0.3  # the end of a trace, kept for judging
    compare: Annotated[tuple[Method, ...], Field(max_length=20)] = ()

    def methods(self) -> dict[str, Method]:
        """Every learner, by the name of the policy that it gives."""
        return {"learned": self} | {other.name or other.method: other for other in self.compare}

    def trains(self) -> bool:
        """Whether any of them learns beforehand, and so has trials and needs part of a log."""
        return any(method.learner()._trains() for method in self.methods().values())


class Range(Settings):
    start: NonNegative = Field(alias="from")
    to: NonNegative
    step: Positive

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.to < self.start:
            raise ValueError("to must not be less than from")
        return self

    def count(self) -> int:
        return int((self.to - self.start) / self.step + 1e-9) + 1

    def values(self) -> list[float]:
        """In decimal arithmetic, so that 0.1 + 2 × 0.1 is 0.3."""
        start, step = Decimal(repr(self.start)), Decimal(repr(self.step))
        return [float(start + k * step) for k in range(self.count())]


def _form(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return "<ranges>" if len(value) and isinstance(value[0], dict | Range) else "<list>"
    return "<range>"


Vectors = Annotated[tuple[tuple[NonNegative, ...], ...], Field(max_length=limits.SWEEP_POINTS)]


class Sweep(Settings):
    rates: (
        Annotated[
            Annotated[Range, Tag("<range>")]
            | Annotated[tuple[Range, ...], Tag("<ranges>")]
            | Annotated[tuple[NonNegative, ...], Field(min_length=1), Tag("<list>")],
            Discriminator(_form),
        ]
        | None
    ) = None
    points: Annotated[Vectors, Field(min_length=1)] | None = None
    rays: (
        Annotated[
            Annotated[Count, Field(le=limits.RAYS), Tag("<number>")]
            | Annotated[Vectors, Field(max_length=limits.RAYS), Tag("<list>")],
            Discriminator(
                lambda value: (
                    "<list>" if isinstance(value, list | tuple | np.ndarray) else "<number>"
                )
            ),
        ]
        | None
    ) = None
    tolerance: Annotated[Positive, Field(ge=1e-4, le=0.25)] = 0.004  # of a traced load
    screen: Count = 10**6  # the budget of spsa's first try at a point; 0 for no such try
    longest: Annotated[Count, Field(ge=1024, le=limits.HORIZON)] = 2**20  # slots, for a verdict

    def check(self, queues: int) -> None:
        if self.rates is not None and self.points is not None:
            raise ValueError("give rates or points, not both")
        for key, vectors in ("points", self.points), ("rays", self.rays):
            if isinstance(vectors, tuple) and any(len(vector) != queues for vector in vectors):
                raise ValueError(f"each of {key} needs {queues} rates, one a queue")
        if isinstance(self.rays, tuple) and not all(map(any, self.rays)):
            raise ValueError("each of rays needs a rate above 0")
        if isinstance(self.rays, int) and self.rays > 0 and (queues != 2 or self.rays < 2):
            raise ValueError("a number of rays is for two queues, and is 2 or more; or list them")
        size = 1
        for axis in self._axes(queues):
            size *= axis.count() if isinstance(axis, Range) else len(axis)
        if size > limits.SWEEP_POINTS:
            raise ValueError(
                f"rates gives more points than the limit of {limits.SWEEP_POINTS:,}; "
                "take a larger step, or trace rays"
            )

    def axes(self, queues: int) -> list[list[float]]:
        return [a.values() if isinstance(a, Range) else list(a) for a in self._axes(queues)]

    def _axes(self, queues: int) -> list[Any]:
        if isinstance(self.rates, tuple) and isinstance(self.rates[0], Range):
            if len(self.rates) != queues:
                raise ValueError(f"rates needs one range for all queues, or {queues} ranges")
            return list(self.rates)
        return [] if self.rates is None else [self.rates] * queues
