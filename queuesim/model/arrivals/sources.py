"""What every arrival process offers the engines, and the samplers that most of them share.

Arrivals never depend on the policy, so a source makes them a block at a time, for many
replications at once, and both simulation engines read the same blocks.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from queuesim.errors import InputError
from queuesim.jit import helper, kernel
from queuesim.model.durations import DETERMINISTIC, Duration, Durations, duration, pack
from queuesim.model.streams import ARRIVAL, MODULATION, stream, uniform, uniforms
from queuesim.model.types import Floats, Ints, Keys

# fill(out, start) writes the arrivals of slots start, start + 1, ... to out[slot, replication].
Fill = Callable[[Any, int], None]


class Arrived(NamedTuple):
    """Jobs in continuous time, replication after replication."""

    times: Floats  # in order; each replication's end with infinity
    starts: Ints  # where each replication starts, and the last ends
    sizes: Floats = np.zeros(0)  # one a time, or none if the source brings no sizes
    patiences: Floats = np.zeros(0)  # likewise


# feed(until) gives the arrivals since its last call, up to and including `until`.
Feed = Callable[[float], Arrived]


class SlotBatches(NamedTuple):
    """Slotted arrivals as a Markov chain: a slot's batch is drawn in a phase, which then moves."""

    sizes: Ints
    chances: Floats  # [phase, size]
    transitions: Floats = np.ones((1, 1))  # [phase, next phase]
    start: Floats = np.ones(1)  # the stationary distribution of the phase


class Modulation(NamedTuple):
    """Continuous arrivals as a Markov chain: batches are Poisson, at the rate of the phase."""

    rates: Floats  # of batches, in each phase
    generator: Floats = np.zeros((1, 1))  # [phase, next phase]; each row sums to 0
    start: Floats = np.ones(1)  # the stationary distribution of the phase
    sizes: Ints = np.ones(1, np.int64)  # of a batch, in any phase
    chances: Floats = np.ones(1)  # of each size


class Source:
    """An arrival process. Slotted time needs `slot_batches`, and continuous time `times`."""

    def cycle(self) -> float | None:
        """The period after which the traffic repeats, if it does."""
        return None

    def stationary(self) -> bool:
        """Whether the traffic is of one kind for ever, taken over whole periods if it has them."""
        return True

    def change_rate(self) -> float:
        """How often its rate changes in a unit of continuous time."""
        return 0.0

    def mean_rate(self) -> float:
        batches = self.slot_batches()
        return float(batches.start @ batches.chances @ batches.sizes)

    def early_jobs(self, horizon: float) -> float:
        """How many come before the horizon, and before the traffic has reached its mean rate."""
        return 0.0

    def job_sizes(self) -> Floats:
        """The sizes that its jobs bring with them, or none if the queue's `service` gives them."""
        return np.zeros(0)

    def job_patiences(self) -> Floats:
        """A sample of the patience that its jobs bring with them, or none if they bring none."""
        return np.zeros(0)

    def at_rate(self, rate: float) -> Self:
        """The same pattern at another mean rate."""
        return self.scaled(self.factor(rate))

    def scaled(self, factor: float) -> Self:
        """The same pattern with this many times the traffic."""
        raise NotImplementedError

    def endless(self) -> Self:
        """The same pattern, kept up for ever."""
        return self

    def time_scale(self) -> float:
        """About how long the process takes to pass through all its rates."""
        return 1.0

    def slot_batches(self) -> SlotBatches:
        raise InputError(f"{type(self).__name__.lower()} arrivals have no exact model")

    def modulation(self) -> Modulation:
        raise InputError(f"{type(self).__name__.lower()} arrivals have no exact model")

    def counts(self, keys: Keys, queue: int) -> Fill:
        batches = self.slot_batches()
        streams, moves = stream(keys, ARRIVAL, queue), stream(keys, MODULATION, queue)
        chances, transitions = batches.chances.cumsum(axis=1), batches.transitions.cumsum(axis=1)
        phase = batches.start.cumsum()[:-1].searchsorted(uniforms(moves, 0, 1)[0], side="right")

        def fill(out: Any, start: int) -> None:
            _walk(out, start, moves, transitions, phase)
            draw_batches(out, start, streams, chances, batches.sizes)

        return fill

    def times(self, keys: Keys, queue: int) -> Feed:
        raise NotImplementedError

    def factor(self, rate: float) -> float:
        """What the mean rate must be multiplied by to become `rate`."""
        if self.mean_rate() == 0:
            raise InputError("arrivals that never happen cannot be scaled to another rate")
        return rate / self.mean_rate()


def renewals(gaps: Duration, speed: float, keys: Keys, queue: int) -> Feed:
    """Arrivals that are `gaps ÷ speed` apart."""
    packed, streams = pack([gaps]), stream(keys, ARRIVAL, queue)
    drawn, upcoming = np.zeros(len(keys), np.int64), np.full(len(keys), 0.0 if speed else np.inf)
    rate = speed / gaps.mean
    return lambda until: Arrived(
        *_renew(packed, speed, rate, streams, drawn, upcoming, float(until))
    )


def jobs_of(times: Floats, batches: Floats, ends: Ints, **brought: Floats) -> Arrived:
    """The jobs of some batches, given where each replication's batches end.

    `brought` are further fields of `Arrived`, with a value for each batch.
    """
    counts = np.insert(batches, ends, 1).astype(np.int64)
    each = np.repeat(np.insert(times, ends, np.inf), counts)
    starts = np.concatenate([[0], np.flatnonzero(each == np.inf) + 1])
    fields = {name: np.insert(values, ends, 0).repeat(counts) for name, values in brought.items()}
    return Arrived(each, starts, **fields)


@helper
def choose(cumulative: Floats, row: int, u: float) -> int:
    """The index at which a row of cumulative probabilities passes `u`."""
    low, high = 0, cumulative.shape[1] - 1
    while low < high:
        middle = (low + high) >> 1
        if u < cumulative[row, middle]:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def doubled(times: Floats) -> Floats:
    larger = np.empty(2 * len(times))
    for i in range(len(times)):
        larger[i] = times[i]
    return larger


@kernel
def draw_batches(out: Any, start: int, keys: Keys, cumulative: Floats, sizes: Ints) -> None:
    """Replace each phase in `out` with a batch size drawn in that phase."""
    for k in range(len(out)):
        for r in range(len(keys)):
            out[k, r] = sizes[choose(cumulative, out[k, r], uniform(keys[r], start + k))]


@kernel
def _walk(out: Any, start: int, keys: Keys, cumulative: Floats, phase: Ints) -> None:
    for k in range(len(out)):
        for r in range(len(keys)):
            out[k, r] = phase[r]
            phase[r] = choose(cumulative, phase[r], uniform(keys[r], start + k + 1))


@kernel
def _renew(
    gaps: Durations,
    speed: float,
    rate: float,
    keys: Keys,
    drawn: Ints,
    upcoming: Floats,
    until: float,
) -> tuple[Floats, Ints]:
    expected = 0.0
    for time in upcoming:
        expected += (until - time) * rate if time < until else 0.0
    times, starts, n = np.empty(1024 + int(1.1 * expected)), np.zeros(len(keys) + 1, np.int64), 0
    for r in range(len(keys)):
        while True:
            if n == len(times):
                times = doubled(times)
            n = _renew_one(gaps, speed, keys, drawn, upcoming, until, r, times, n)
            if n < len(times):
                break
        times[n] = np.inf
        n += 1
        starts[r + 1] = n
    return times[:n], starts


@helper
def _renew_one(
    gaps: Durations,
    speed: float,
    keys: Keys,
    drawn: Ints,
    upcoming: Floats,
    until: float,
    r: int,
    times: Floats,
    n: int,
) -> int:
    time, count = upcoming[r], drawn[r]
    while time <= until and n < len(times):
        times[n] = time
        n += count > 0  # time 0 starts the first gap, and is no arrival
        gap = duration(gaps, 0, keys[r], count) / speed
        count += 1
        # Adding up equal gaps would add up their rounding too.
        time = count * gap if gaps.numbers[0] == DETERMINISTIC else time + gap
    upcoming[r], drawn[r] = time, count
    return n
