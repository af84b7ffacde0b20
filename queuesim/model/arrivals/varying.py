"""Arrival processes whose rate varies with time."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.modulated import timetable_feed
from queuesim.model.arrivals.processes import Process, batches_at, product
from queuesim.model.arrivals.sources import (
    Feed,
    Fill,
    Modulation,
    SlotBatches,
    draw_batches,
)
from queuesim.model.streams import ARRIVAL, RESAMPLE, stream, uniforms
from queuesim.model.types import (
    Floats,
    Keys,
    NonNegative,
    Number,
    normalised,
)
from queuesim.model.units import Moment, PositiveTime, current_clock


class Phased(Process):
    """A process whose rate is one of `rates` at any time."""

    rates: Annotated[tuple[NonNegative, ...], Field(min_length=1)]
    poisson: bool = False  # as arrivals always are in continuous time

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self._continuous:
            batches_at(self.rates, self.poisson)
        return self

    def scaled(self, factor: float) -> Self:
        rates = [product(each, factor) for each in self.rates]
        return self._changed(factor * self.mean_rate(), rates=rates)


def _row(row: tuple[float, ...]) -> tuple[float, ...]:
    if current_clock().continuous:
        return row
    if min(row, default=0) < 0:
        raise ValueError(f"must be probabilities in slotted time, not {min(row):g}")
    return normalised(row)


class Markov(Phased):
    """The rate follows a Markov chain, which starts in its stationary distribution."""

    kind: Literal["markov"] = "markov"
    transitions: Annotated[
        tuple[Annotated[tuple[Number, ...], AfterValidator(_row)], ...],
        Field(max_length=limits.PHASES),
    ]

    @model_validator(mode="after")
    def _one_chain(self) -> Self:
        phases = len(self.rates)
        if {len(self.transitions), *map(len, self.transitions)} != {phases}:
            raise ValueError(f"transitions must be {phases} rows of {phases}, one for each rate")
        given = np.array(self.transitions)
        if not np.allclose(given[given < 0], self._generator()[given < 0], rtol=0.002, atol=0):
            raise ValueError(
                "a rate on the diagonal of transitions is 0, or minus the row's others"
            )
        if (given - np.diag(given.diagonal()) < 0).any():
            raise ValueError("transitions must not have a negative rate off the diagonal")
        if not np.linalg.matrix_power(np.eye(phases) + (given > 0), phases).all():
            raise ValueError("transitions must lead from every phase to every other")
        return self

    def time_scale(self) -> float:
        if self._continuous:
            decays = np.sort(-np.linalg.eigvals(self._generator()).real)[1:]
            return float(2 / max(decays.min(initial=np.inf), 1e-15))
        lazy = (np.eye(len(self.rates)) + self.transitions) / 2
        slowest = np.sort(np.abs(np.linalg.eigvals(lazy)))[:-1].max(initial=0)
        return float(1 / max(1 - slowest, 1e-15))

    def change_rate(self) -> float:
        chain = self.modulation()
        return float(-chain.start @ chain.generator.diagonal())

    def slot_batches(self) -> SlotBatches:
        transitions = np.array(self.transitions)
        start = _stationary(transitions - np.eye(len(transitions)))
        return batches_at(self.rates, self.poisson)._replace(transitions=transitions, start=start)

    def modulation(self) -> Modulation:
        generator = self._generator()
        return Modulation(np.array(self.rates), generator, _stationary(generator))

    def _generator(self) -> Floats:
        moves = np.array(self.transitions)
        np.fill_diagonal(moves, 0)  # a move to the same phase changes nothing
        return np.asarray(moves - np.diag(moves.sum(axis=1)))


class OnOff(Process):
    """Bursts at `rate` that last `on` on average, between silences of `off`."""

    kind: Literal["on_off"] = "on_off"
    rate: NonNegative
    on: PositiveTime
    off: PositiveTime
    poisson: bool = False

    @field_validator("on", "off")
    @classmethod
    def _a_slot_or_more(cls, time: float) -> float:
        if time < 1 and not current_clock().continuous:
            raise ValueError(f"must be at least 1 slot, not {time:g}")
        return time

    @model_validator(mode="after")
    def _possible(self) -> Self:
        self.mean_rate()
        return self

    def at_rate(self, rate: float) -> Self:
        return self._changed(rate, rate=product(rate, (self.on + self.off) / self.on))

    def scaled(self, factor: float) -> Self:
        return self._changed(factor * self.mean_rate(), rate=product(self.rate, factor))

    def time_scale(self) -> float:
        return self.on + self.off

    def change_rate(self) -> float:
        return 2 / (self.on + self.off)

    def slot_batches(self) -> SlotBatches:
        chain = self.modulation()
        batches = batches_at((0.0, self.rate), self.poisson)
        return batches._replace(transitions=np.eye(2) + chain.generator, start=chain.start)

    def modulation(self) -> Modulation:
        wake, rest = 1 / self.off, 1 / self.on
        return Modulation(
            np.array([0.0, self.rate]),
            np.array([[-wake, wake], [rest, -rest]]),
            np.array([self.off, self.on]) / (self.on + self.off),
        )


class Timetable(Phased):
    """`rates[k]` holds from time `starts[k]`. It all repeats after `period`, if given."""

    kind: Literal["timetable"] = "timetable"
    starts: tuple[Moment, ...]
    period: Moment | None = None
    _anytime: float = PrivateAttr(0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if len(self.starts) != len(self.rates):
            raise ValueError("starts and rates must be equally long")
        if self.starts[0] != 0 or (np.diff(self.starts) <= 0).any():
            raise ValueError("starts must begin at 0 and rise")
        if self.period is not None and self.period <= self.starts[-1]:
            raise ValueError("period must be past the last of starts")
        for time in (*self.starts, self.period or 0):
            if time % 1 and not self._continuous:
                raise ValueError(f"starts and period must be whole numbers of slots, not {time:g}")
        return self

    def from_anytime(self, horizon: float) -> Self:
        """A copy whose replications each start at a random time, so that short ones see it all.

        One that does not repeat starts again at the horizon, past which no run looks.
        """
        period = self.period or horizon
        steps = sum(start < period for start in self.starts)
        keys = {"rates": self.rates[:steps], "starts": self.starts[:steps], "period": period}
        copy = self.model_copy(update=keys)
        copy._anytime = period
        return copy

    def scaled(self, factor: float) -> Self:
        copy = super().scaled(factor)
        copy._anytime = self._anytime
        return copy

    def cycle(self) -> float | None:
        return self.period if len(set(self.rates)) > 1 else None

    def stationary(self) -> bool:
        return self.period is not None or len(set(self.rates)) == 1

    def endless(self) -> Self:
        if self.period is None:
            raise InputError("a timetable needs a period to have a long-run rate")
        return self

    def mean_rate(self) -> float:
        if self.period is None:
            return self.rates[-1]
        return float(np.diff([*self.starts, self.period]) @ self.rates) / self.period

    def early_jobs(self, horizon: float) -> float:
        spans = np.diff(np.minimum(self.starts, horizon))
        return 0.0 if self.period else float(spans @ self.rates[:-1])

    def time_scale(self) -> float:
        return self.period or max(self.starts[-1], 1)

    def change_rate(self) -> float:
        return len(self.rates) / (self.period or math.inf)

    def counts(self, keys: Keys, queue: int) -> Fill:
        batches, streams = batches_at(self.rates, self.poisson), stream(keys, ARRIVAL, queue)
        chances, offsets = batches.chances.cumsum(axis=1), self._offsets(keys).astype(np.int64)
        starts, period = np.array(self.starts, np.int64), int(self.period or 0)

        def fill(out: Any, start: int) -> None:
            slots = offsets + np.arange(start, start + len(out))[:, None]
            out[:] = starts.searchsorted(slots % period if period else slots, side="right") - 1
            draw_batches(out, start, streams, chances, batches.sizes)

        return fill

    def times(self, keys: Keys, queue: int) -> Feed:
        ends = np.array([*self.starts[1:], self.period or math.inf])
        return timetable_feed(np.array(self.rates), ends, self._offsets(keys), keys, queue)

    def _offsets(self, keys: Keys) -> Floats:
        offsets: Floats = uniforms(stream(keys, RESAMPLE, 1), 0, 1)[0] * self._anytime
        return offsets


def _stationary(generator: Floats) -> Floats:
    balance = generator.T.copy()
    balance[0] = 1
    return np.asarray(np.linalg.solve(balance, np.eye(len(generator))[0]), np.float64)
