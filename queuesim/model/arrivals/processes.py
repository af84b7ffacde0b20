"""The arrival processes that a scenario can name."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.sources import Feed, Fill, Law, Source, draw_batches, renewals
from queuesim.model.durations import Duration, Exponential
from queuesim.model.streams import ARRIVAL, RESAMPLE, flip, stream, uniforms
from queuesim.model.types import (
    Count,
    Floats,
    Keys,
    NonNegative,
    Positive,
    Probability,
    Settings,
    Shares,
)


class Process(Source, Settings):
    clocks: ClassVar[tuple[str, ...]] = ("slotted",)

    def _changed(self, rate: float, /, **keys: Any) -> Self:
        try:
            return self.model_validate({**dict(self), **keys})
        except ValueError:
            raise InputError(
                f"these {dict(self)['kind']} arrivals cannot reach a rate of {rate:g}, "
                "which needs a probability over 1 or too many in a slot"
            ) from None


class Bernoulli(Process):
    """One arrival in a slot with probability `rate`."""

    kind: Literal["bernoulli"] = "bernoulli"
    rate: Probability

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=rate)

    def law(self) -> Law:
        return _batches((self.rate,), poisson=False)

    def counts(self, keys: Keys, queue: int) -> Fill:
        streams, rate = stream(keys, ARRIVAL, queue), self.rate
        return lambda out, start: flip(out, start, streams, rate)


class Poisson(Process):
    clocks = ("slotted", "continuous")
    kind: Literal["poisson"] = "poisson"
    rate: NonNegative

    def mean_rate(self) -> float:
        return self.rate

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=rate)

    def law(self) -> Law:
        return _batches((self.rate,), poisson=True)

    def times(self, keys: Keys, queue: int) -> Feed:
        return renewals(Exponential(), self.rate, keys, queue)


class Batch(Process):
    """`sizes[k]` arrivals in a slot with probability `probabilities[k]`."""

    kind: Literal["batch"] = "batch"
    probabilities: Annotated[Shares, Field(max_length=limits.BATCH)]
    sizes: tuple[Annotated[Count, Field(le=limits.BATCH)], ...] | None = None

    @model_validator(mode="after")
    def _one_size_each(self) -> Self:
        if self.sizes is not None and len(self.sizes) != len(self.probabilities):
            raise ValueError("sizes and probabilities must be equally long")
        return self

    def at_rate(self, rate: float) -> Self:
        law = self.law()
        some = law.sizes > 0
        chances = law.chances[0, some] * self.factor(rate)
        none = round(1 - chances.sum(), 14)
        return self._changed(rate, sizes=(0, *law.sizes[some]), probabilities=(none, *chances))

    def law(self) -> Law:
        sizes = self.sizes or range(len(self.probabilities))
        return Law(np.array(sizes, np.int64), np.array([self.probabilities]))


class Phased(Process):
    """A process whose rate is one of `rates` at any time."""

    rates: Annotated[tuple[NonNegative, ...], Field(min_length=1)]
    poisson: bool = False

    @model_validator(mode="after")
    def _possible(self) -> Self:
        _batches(self.rates, self.poisson)
        return self

    def at_rate(self, rate: float) -> Self:
        factor = self.factor(rate)
        return self._changed(rate, rates=[round(each * factor, 14) for each in self.rates])


class Markov(Phased):
    """The rate follows a Markov chain, which starts in its stationary distribution."""

    kind: Literal["markov"] = "markov"
    transitions: Annotated[tuple[Shares, ...], Field(max_length=limits.PHASES)]

    @model_validator(mode="after")
    def _one_chain(self) -> Self:
        phases = len(self.rates)
        if {len(self.transitions), *map(len, self.transitions)} != {phases}:
            raise ValueError(f"transitions must be {phases} rows of {phases}, one for each rate")
        steps = np.eye(phases) + (np.array(self.transitions) > 0)
        if not np.linalg.matrix_power(steps, phases).all():
            raise ValueError("transitions must lead from every phase to every other")
        return self

    def time_scale(self) -> float:
        lazy = (np.eye(len(self.rates)) + self.transitions) / 2
        slowest = np.sort(np.abs(np.linalg.eigvals(lazy)))[:-1].max(initial=0)
        return float(1 / max(1 - slowest, 1e-15))

    def law(self) -> Law:
        transitions = np.array(self.transitions)
        balance = transitions.T - np.eye(len(transitions))
        balance[0] = 1
        start = np.linalg.solve(balance, np.eye(len(transitions))[0])
        return _batches(self.rates, self.poisson)._replace(transitions=transitions, start=start)


class OnOff(Process):
    """Bursts at `rate` that last `on` slots on average, between silences of `off`."""

    kind: Literal["on_off"] = "on_off"
    rate: NonNegative
    on: Annotated[Positive, Field(ge=1)]
    off: Annotated[Positive, Field(ge=1)]
    poisson: bool = False

    @model_validator(mode="after")
    def _possible(self) -> Self:
        self.law()
        return self

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=round(rate * (self.on + self.off) / self.on, 14))

    def time_scale(self) -> float:
        return self.on + self.off

    def law(self) -> Law:
        wake, rest = 1 / self.off, 1 / self.on
        return _batches((0.0, self.rate), self.poisson)._replace(
            transitions=np.array([[1 - wake, wake], [rest, 1 - rest]]),
            start=np.array([self.off, self.on]) / (self.on + self.off),
        )


class Timetable(Phased):
    """`rates[k]` holds from slot `starts[k]`. It all repeats after `period` slots, if given."""

    kind: Literal["timetable"] = "timetable"
    starts: tuple[Count, ...]
    period: Count | None = None
    _anytime: int = PrivateAttr(1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if len(self.starts) != len(self.rates):
            raise ValueError("starts and rates must be equally long")
        if self.starts[0] != 0 or (np.diff(self.starts) <= 0).any():
            raise ValueError("starts must begin at 0 and rise")
        if self.period is not None and self.period <= self.starts[-1]:
            raise ValueError("period must be past the last of starts")
        return self

    def from_anytime(self, horizon: float) -> Self:
        """A copy whose replications each start at a random slot, so that short ones see it all."""
        copy = self.model_copy()
        copy._anytime = self.period or int(horizon)
        return copy

    def endless(self) -> Self:
        if self.period is None:
            raise InputError("a timetable needs a period to have a long-run rate")
        return self

    def mean_rate(self) -> float:
        if self.period is None:
            return self.rates[-1]
        return float(np.diff([*self.starts, self.period]) @ self.rates) / self.period

    def time_scale(self) -> float:
        return self.period or max(self.starts[-1], 1)

    def counts(self, keys: Keys, queue: int) -> Fill:
        law, streams = _batches(self.rates, self.poisson), stream(keys, ARRIVAL, queue)
        chances = law.chances.cumsum(axis=1)
        offsets = (uniforms(stream(keys, RESAMPLE, 1), 0, 1) * self._anytime).astype(np.int64)

        def fill(out: Any, start: int) -> None:
            slots = offsets + np.arange(start, start + len(out))[:, None]
            slots = slots % self.period if self.period else slots
            out[:] = np.searchsorted(self.starts, slots, side="right") - 1
            draw_batches(out, start, streams, chances, law.sizes)

        return fill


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

    def times(self, keys: Keys, queue: int) -> Feed:
        return renewals(self.gaps, self._speed, keys, queue)


@lru_cache(maxsize=256)
def _batches(rates: Sequence[float], poisson: bool) -> Law:
    """Bernoulli or Poisson batches, one phase a rate."""
    most = max(rates)
    if not poisson:
        if most > 1:
            raise InputError(f"a rate of {most:g} is over 1 a slot; add poisson = true")
        return Law(np.arange(2), np.array([[1 - rate, rate] for rate in rates]))
    count = int(most + 9 * math.sqrt(most) + 20)
    if count > limits.BATCH or count * len(rates) > 100 * limits.BATCH:
        raise InputError(f"a rate of {most:g} gives over {limits.BATCH:,} arrivals in a slot")
    chances = np.array([_poisson(rate, count) for rate in rates])
    # What is cut off is rarer than a uniform number's last bit.
    chances = chances[:, : np.flatnonzero(chances.max(axis=0) > 1e-17)[-1] + 1]
    return Law(np.arange(chances.shape[1]), chances / chances.sum(axis=1, keepdims=True))


def _poisson(rate: float, count: int) -> Floats:
    with np.errstate(divide="ignore"):
        ratios = np.log(rate / np.arange(1, count))
    return np.asarray(np.exp(np.concatenate([[0], ratios.cumsum()]) - rate))
