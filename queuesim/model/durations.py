"""Distributions of service, switch-over and inter-arrival times, for continuous time."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from queuesim.jit import helper, kernel
from queuesim.model.streams import uniform, word
from queuesim.model.types import Floats, Ints, Number, Positive, Settings
from queuesim.model.units import PositiveTime, Time

DETERMINISTIC, EXPONENTIAL, GAMMA, LOGNORMAL = range(4)
EMPIRICAL, HYPEREXPONENTIAL, UNIFORM, PARETO = range(4, 8)
Scv = Annotated[Positive, Field(le=1000)]


class Deterministic(Settings):
    kind: Literal["deterministic"] = "deterministic"
    mean: PositiveTime = 1.0

    def encode(self) -> list[float]:
        return [DETERMINISTIC, self.mean]


class Exponential(Settings):
    kind: Literal["exponential"] = "exponential"
    mean: PositiveTime = 1.0

    def encode(self) -> list[float]:
        return [EXPONENTIAL, self.mean]


class Gamma(Settings):
    kind: Literal["gamma"] = "gamma"
    mean: PositiveTime = 1.0
    scv: Scv

    def encode(self) -> list[float]:
        return [GAMMA, self.mean * self.scv, 1 / self.scv]


class Lognormal(Settings):
    kind: Literal["lognormal"] = "lognormal"
    mean: PositiveTime = 1.0
    scv: Scv

    def encode(self) -> list[float]:
        return [LOGNORMAL, self.mean / math.sqrt(1 + self.scv), math.sqrt(math.log1p(self.scv))]


class Empirical(Settings):
    kind: Literal["empirical"] = "empirical"
    values: tuple[Time, ...]

    @field_validator("values")
    @classmethod
    def _takes_time(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if max(values, default=0) < 1e-12:
            raise ValueError("needs a value above 0")
        return values

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values)

    def encode(self) -> list[float]:
        return [EMPIRICAL, 1.0, len(self.values), *self.values]


class Hyperexponential(Settings):
    """One of two exponentials, which each bring half of the mean."""

    kind: Literal["hyperexponential"] = "hyperexponential"
    mean: PositiveTime = 1.0
    scv: Scv

    @field_validator("scv")
    @classmethod
    def _variable(cls, scv: float) -> float:
        if scv < 1:
            raise ValueError(f"must be at least 1, not {scv:g}; for less, use gamma")
        return scv

    def encode(self) -> list[float]:
        return [HYPEREXPONENTIAL, self.mean, (1 + math.sqrt((self.scv - 1) / (self.scv + 1))) / 2]


class Uniform(Settings):
    kind: Literal["uniform"] = "uniform"
    low: Time
    high: PositiveTime

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.high < self.low:
            raise ValueError(f"high ({self.high:g}) is less than low ({self.low:g})")
        return self

    @property
    def mean(self) -> float:
        return (self.low + self.high) / 2

    def encode(self) -> list[float]:
        return [UNIFORM, self.high - self.low, self.low]


class Pareto(Settings):
    """Over x with chance (least ÷ x)^shape, where the least is mean × (shape − 1) ÷ shape."""

    kind: Literal["pareto"] = "pareto"
    mean: PositiveTime = 1.0
    shape: Number

    @field_validator("shape")
    @classmethod
    def _has_a_mean(cls, shape: float) -> float:
        if shape <= 1:
            raise ValueError(f"must be over 1 for there to be a mean, not {shape:g}")
        return shape

    def encode(self) -> list[float]:
        return [PARETO, self.mean * (self.shape - 1) / self.shape, self.shape]


Duration = Annotated[
    Deterministic
    | Exponential
    | Gamma
    | Lognormal
    | Empirical
    | Hyperexponential
    | Uniform
    | Pareto,
    Field(discriminator="kind"),
]


def tail(distribution: Duration) -> float:
    """The draws that are longer than this make up about a thousandth of the sum of all."""
    mean, z = distribution.mean, NormalDist().inv_cdf(0.999)

    def of_gamma(shape: float, scale: float) -> float:
        return scale * (shape + 1 + z * math.sqrt(shape + 1) + (z**2 - 1) / 3)  # Cornish–Fisher

    match distribution:
        case Exponential():
            return of_gamma(1, mean)
        case Gamma(scv=scv):
            return of_gamma(1 / scv, mean * scv)
        case Hyperexponential():
            return of_gamma(1, mean / (2 - 2 * distribution.encode()[2]))
        case Lognormal(scv=scv):
            return mean * math.exp(math.log1p(scv) / 2 + z * math.sqrt(math.log1p(scv)))
        case Pareto(shape=shape):
            return mean * (shape - 1) / shape * math.pow(1000, min(1 / (shape - 1), 50))
        case Uniform(high=high):
            return high
        case Empirical(values=values):
            return max(values)
    return mean


def mean_in_service(distribution: Duration) -> float:
    """The mean draw of a job that is found in service, which is E[S²] ÷ E[S], or a bound on it."""
    match distribution:
        case Exponential(mean=mean):
            return 2 * mean
        case Gamma() | Lognormal() | Hyperexponential():
            return distribution.mean * (1 + distribution.scv)
        case Empirical(values=values):
            return float(np.average(values, weights=values))
    return tail(distribution)


def unseen(distribution: Duration, power: float, draws: float) -> float:
    """The share of a moment that lies in values too rare to turn up in so many draws.

    It is 1 where the moment is infinite, and is taken as 0 for a tail that is not heavy.
    """
    draws = max(draws, 2)
    match distribution:
        case Pareto(shape=shape):
            return math.pow(draws, min(power / shape - 1, 0))
        case Lognormal(scv=scv):
            normal = NormalDist()
            return normal.cdf(power * math.sqrt(math.log1p(scv)) + normal.inv_cdf(1 / draws))
    return 0.0


class Durations(NamedTuple):
    """Several distributions as compiled code takes them: each is its kind, scale and the rest."""

    starts: Ints
    numbers: Floats


def pack(durations: Sequence[Duration]) -> Durations:
    encoded = [duration.encode() for duration in durations]
    starts = np.cumsum([0, *map(len, encoded)])
    return Durations(starts, np.concatenate(encoded, dtype=np.float64))


@helper
def duration(durations: Durations, which: int, key: Any, position: int) -> Any:
    """The time at this position of a stream."""
    at, numbers = durations.starts[which], durations.numbers
    kind, scale = numbers[at], numbers[at + 1]
    if kind == EXPONENTIAL:
        return exponential(scale, key, position)
    if kind == DETERMINISTIC:
        return scale
    if kind == EMPIRICAL:
        return numbers[at + 3 + int(uniform(key, position) * numbers[at + 2])]
    if kind == UNIFORM:
        return numbers[at + 2] + scale * uniform(key, position)
    if kind == PARETO:
        return scale * math.exp(-math.log(1.0 - uniform(key, position)) / numbers[at + 2])
    own = word(key, position)  # these need several numbers, so each draw has its own stream
    if kind == LOGNORMAL:
        return scale * math.exp(numbers[at + 2] * _normal(own, 0))
    if kind == HYPEREXPONENTIAL:
        chance = numbers[at + 2] if uniform(own, 0) < numbers[at + 2] else 1 - numbers[at + 2]
        return -scale / (2 * chance) * math.log(1.0 - uniform(own, 1))
    return scale * gamma(numbers[at + 2], own)


@helper
def exponential(mean: float, key: Any, position: int) -> float:
    return -mean * math.log(1.0 - uniform(key, position))


@kernel
def draw(durations: Durations, which: int, key: Any, start: int, count: int) -> Floats:
    times = np.empty(count)
    for k in range(count):
        times[k] = duration(durations, which, key, start + k)
    return times


@helper
def _normal(key: Any, position: int) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key, position)))
    return radius * math.cos(2.0 * math.pi * uniform(key, position + 1))


@helper
def gamma(shape: float, key: Any) -> Any:
    """Marsaglia and Tsang's rejection method (2000)."""
    boost = (1.0 - uniform(key, 0)) ** (1.0 / shape) if shape < 1 else 1.0
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    position = 1
    while True:
        x = _normal(key, position)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        u = 1.0 - uniform(key, position + 2)
        if v > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
            return boost * d * v
        position += 3
