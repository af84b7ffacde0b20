"""How slowly a system can change, which tells how long a run of it must be."""

import math
from fractions import Fraction

import numpy as np

from queuesim.model.arrivals.processes import Renewal
from queuesim.model.arrivals.sources import Source
from queuesim.model.arrivals.varying import Markov, OnOff
from queuesim.model.durations import Exponential, tail
from queuesim.model.pools import Pool
from queuesim.model.queues import Queue
from queuesim.model.system import System, as_duration

WARMUPS = 4  # in a run, at the least, for its warm-up to be a small part of it
BURSTS = 16  # in a run, at the least
RETRIES = 4  # that a warm-up allows for; later ones are rare, or else show as growth


def least_warmup(system: System) -> float:
    """The time by which even the long jobs have come and gone. Until then, short ones dominate."""
    shared = system.speeds * [[min(pool.throughput / pool.places, 1)] for pool in system.pools]
    slowest = shared.min(axis=0, where=shared > 0, initial=np.inf)
    times = [tail(size) / speed for size, speed in zip(system.services, slowest, strict=True)]
    times += [tail(move) for move in system.moves if move]
    times += [tail(repair) for pool in system.pools if (repair := as_duration(pool.repair))]
    times += [system.settling + pool.startup for pool in system.pools]
    return float(max(*times, *map(_retrying, system.queues)))


def least_horizon(system: System) -> float:
    """A run of steady traffic that is shorter than this cannot be trusted, however it looks."""
    rare = *map(_bursts, system.sources), *map(_failures, system.pools)
    return max(WARMUPS * least_warmup(system), *rare)


def traffic_ends(system: System) -> bool:
    """Whether its timetables come to a stop, and no job arrives after that."""
    return not (system.stationary or system.rates.any())


def periods(system: System) -> list[float]:
    """Those of its timetables and rosters, the longest first."""
    found = [source.cycle() for source in system.sources] + [r.period for r in system.rosters]
    return sorted({period for period in found if period}, reverse=True)


def common_period(system: System, horizon: float) -> float | None:
    """The least time that holds whole periods of every timetable, or of as many as fit."""
    found: Fraction | None = None
    for period in periods(system):
        if not whole_periods(horizon, period):
            return None
        own = Fraction(f"{period:.12g}")
        if found is not None:
            own = Fraction(
                math.lcm(own.numerator, found.numerator),
                math.gcd(own.denominator, found.denominator),
            )
        if own <= horizon * (1 + 1e-9):
            found = own
    return None if found is None else float(found)


def whole_periods(time: float, period: float) -> int:
    return int(time / period * (1 + 1e-9))


def _retrying(queue: Queue) -> float:
    """The time that a request's first few attempts may take."""
    if not queue.retry or not (backoff := as_duration(queue.retry.backoff)):
        return 0.0
    retries = range(int(min(queue.retry.attempts - 1, RETRIES)))
    return sum((queue.timeout or 0) + tail(backoff) * queue.retry.factor**n for n in retries)


def _failures(pool: Pool) -> float:
    """The time that holds enough failures. Servers that age all start new, so each must fail."""
    uptime, repair = as_duration(pool.uptime), as_duration(pool.repair)
    if not (uptime and repair):
        return 0.0
    cycles = max(
        BURSTS / max(pool.first_count, 1), 0 if isinstance(uptime, Exponential) else WARMUPS
    )
    return cycles * (uptime.mean + repair.mean)


def _bursts(source: Source) -> float:
    """The time that holds enough of a source's bursts and silences."""
    if not source.mean_rate():
        return 0.0
    if isinstance(source, Renewal):
        return WARMUPS * tail(source.gaps) / (source.gaps.mean * source.mean_rate())
    if isinstance(source, Markov):
        # A short and rare phase hardly slows the chain, but must be met if it brings many jobs.
        chain = source.modulation()
        visits = -chain.start * chain.generator.diagonal()
        matters = chain.start * chain.rates > 1e-3 * source.mean_rate()
        rarest = visits.min(where=matters & (visits > 0), initial=np.inf)
        return BURSTS * max(source.time_scale(), float(1 / rarest))
    return BURSTS * source.time_scale() if isinstance(source, OnOff) else 0.0
