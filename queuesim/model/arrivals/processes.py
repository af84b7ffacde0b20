"""The arrival processes that a scenario can name: their base, and those of a steady rate."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.modulated import markov_feed
from queuesim.model.arrivals.sources import (
    Feed,
    Fill,
    Modulation,
    SlotBatches,
    Source,
    renewals,
)
from queuesim.model.durations import Duration, Exponential
from queuesim.model.streams import ARRIVAL, flip, stream
from queuesim.model.types import (
    Count,
    Floats,
    Keys,
    NonNegative,
    Probability,
    Settings,
    Shares,
)
from queuesim.model.units import Clock, current_clock, on_clock


class Process(Source, Settings):
    """A rate is per slot, or in continuous time that of a Poisson process."""

    clocks: ClassVar[tuple[str, ...]] = ("slotted", "continuous")
    _continuous: bool = PrivateAttr(default_factory=lambda: current_clock().continuous)

    def mean_rate(self) -> float:
        if not self._continuous:
            return super().mean_rate()
        rates, _, start, sizes, chances = self.modulation()
        return float((start @ rates) * (chances @ sizes))

    def times(self, keys: Keys, queue: int) -> Feed:
        return markov_feed(self.modulation(), keys, queue)

    def _changed(self, rate: float, /, **keys: Any) -> Self:
        try:
            with on_clock(Clock(self._continuous)):
                return self.model_validate({**dict(self), **keys})
        except ValueError:
            cause = "a probability over 1 or too many in a slot"
            raise InputError(
                f"these {dict(self)['kind']} arrivals cannot reach a rate of {rate:g}, "
                f"which needs {'a rate over 1e15' if self._continuous else cause}"
            ) from None


class Bernoulli(Process):
    """One arrival in a slot with probability `rate`."""

    clocks = ("slotted",)
    kind: Literal["bernoulli"] = "bernoulli"
    rate: Probability

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=rate)

    def scaled(self, factor: float) -> Self:
        return self.at_rate(product(self.rate, factor))

    def slot_batches(self) -> SlotBatches:
        return batches_at((self.rate,), poisson=False)

    def counts(self, keys: Keys, queue: int) -> Fill:
        streams, rate = stream(keys, ARRIVAL, queue), self.rate
        return lambda out, start: flip(out, start, streams, rate)


class Poisson(Process):
    kind: Literal["poisson"] = "poisson"
    rate: NonNegative

    def mean_rate(self) -> float:
        return self.rate

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=rate)

    def scaled(self, factor: float) -> Self:
        return self.at_rate(product(self.rate, factor))

    def slot_batches(self) -> SlotBatches:
        return batches_at((self.rate,), poisson=True)

    def modulation(self) -> Modulation:
        return Modulation(np.array([self.rate]))

    def times(self, keys: Keys, queue: int) -> Feed:
        return renewals(Exponential(), self.rate, keys, queue)


class Batch(Process):
    """`sizes[k]` arrivals with probability `probabilities[k]`: in each slot, or at a `rate`."""

    kind: Literal["batch"] = "batch"
    probabilities: Annotated[Shares, Field(max_length=limits.BATCH)]
    sizes: tuple[Annotated[Count, Field(le=limits.BATCH)], ...] | None = None
    rate: NonNegative | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.sizes is not None and len(self.sizes) != len(self.probabilities):
            raise ValueError("sizes and probabilities must be equally long")
        if self._continuous and self.rate is None:
            raise ValueError("needs the rate of batches in continuous time")
        if not self._continuous and self.rate is not None:
            raise ValueError("rate is for continuous time; every slot draws one batch")
        return self

    def scaled(self, factor: float) -> Self:
        rate, batches = factor * self.mean_rate(), self.slot_batches()
        if self.rate is not None:
            return self._changed(rate, rate=self.rate * factor)
        some = batches.sizes > 0
        chances = batches.chances[0, some] * factor
        none = round(1 - chances.sum(), 14)
        return self._changed(rate, sizes=(0, *batches.sizes[some]), probabilities=(none, *chances))

    def slot_batches(self) -> SlotBatches:
        sizes = self.sizes or range(len(self.probabilities))
        return SlotBatches(np.array(sizes, np.int64), np.array([self.probabilities]))

    def modulation(self) -> Modulation:
        batches = self.slot_batches()
        return Modulation(np.array([self.rate]), sizes=batches.sizes, chances=batches.chances[0])


class Renewal(Process):
    """Independent `gaps` between arrivals."""

    clocks = ("continuous",)
    kind: Literal["renewal"] = "renewal"
    gaps: Duration
    _speed: float = PrivateAttr(1.0)

    def mean_rate(self) -> float:
        return self._speed / self.gaps.mean

    def at_rate(self, rate: float) -> Self:
        copy = self.model_copy()
        copy._speed = rate * self.gaps.mean
        return copy

    def scaled(self, factor: float) -> Self:
        return self.at_rate(factor * self.mean_rate())

    def times(self, keys: Keys, queue: int) -> Feed:
        return renewals(self.gaps, self._speed, keys, queue)


def product(rate: float, factor: float) -> float:
    """The product, without the rounding that would put 0.1 × 10 over 1."""
    return float(f"{rate * factor:.14g}")


@lru_cache(maxsize=256)
def batches_at(rates: Sequence[float], poisson: bool) -> SlotBatches:
    """Bernoulli or Poisson batches, one phase a rate."""
    most = max(rates)
    if not poisson:
        if most > 1:
            raise InputError(f"a rate of {most:g} is over 1 a slot; add poisson = true")
        return SlotBatches(np.arange(2), np.array([[1 - rate, rate] for rate in rates]))
    count = int(most + 9 * math.sqrt(most) + 20)
    if count > limits.BATCH or count * len(rates) > 100 * limits.BATCH:
        raise InputError(f"a rate of {most:g} gives over {limits.BATCH:,} arrivals in a slot")
    chances = np.array([_poisson(rate, count) for rate in rates])
    # What is cut off is rarer than a uniform number's last bit.
    chances = chances[:, : np.flatnonzero(chances.max(axis=0) > 1e-17)[-1] + 1]
    return SlotBatches(np.arange(chances.shape[1]), chances / chances.sum(axis=1, keepdims=True))


def _poisson(rate: float, count: int) -> Floats:
    with np.errstate(divide="ignore"):
        ratios = np.log(rate / np.arange(1, count))
    return np.asarray(np.exp(np.concatenate([[0], ratios.cumsum()]) - rate))
