"""Simulate one roster after another on the same random numbers, and read each by interval."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from queuesim import limits
from queuesim.analysis.measurement.counting import Counter, Counts
from queuesim.analysis.measurement.intervals import Stretches
from queuesim.analysis.measurement.statistics import means_by_row
from queuesim.model.intervals import Intervals
from queuesim.model.pools import Roster
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.time_scales import WARMUPS, least_warmup
from queuesim.model.types import Floats, Ints, Keys
from queuesim.setup import Setup
from queuesim.simulation.tally import SLACK

GROUP = 16  # replications that run side by side
SETTLING = 10**7  # events, at the most, that long jobs add to a simulation
SURE = 0.999  # that an interval which the search accepts does meet its targets
MOSTLY = 0.9  # of the logs to come, in which an interval of a roster that repeats is to meet them


@dataclass(frozen=True)
class Trials:
    """`size` is about how many times the traffic is met: whole logs or days, or else periods."""

    setup: Setup
    system: System
    intervals: Intervals
    pool: int
    roster: Callable[[Ints], Roster]  # from a count for each interval
    key: Keys
    size: int = GROUP
    threads: int = 1

    def sized(self, size: float) -> Self:
        return replace(self, size=GROUP * max(math.ceil(size / GROUP), 1))

    def run(self, counts: Ints, averages: bool = False) -> Counts:
        pools = list(self.system.pools)
        pools[self.pool] = pools[self.pool].model_copy(update={"count": self.roster(counts)})
        system = replace(self.system, pools=tuple(pools))
        engine = self.setup.open(system, next(iter(self.setup.policies.values())))
        repeat = self.intervals.repeat
        # Periods are met one after another, and runs that end are met again and again.
        replications = self.size if repeat == math.inf else 2 * GROUP
        groups = np.array_split(np.arange(replications), min(replications // GROUP, self._groups))

        def one(numbers: Ints) -> Counts:
            simulation = engine.start(children(self.key, numbers))
            if repeat == math.inf:
                counter = Counter(simulation, self.intervals, self.setup.targets, 0, averages)
                return self._to_the_end(counter)
            span = self._periods * repeat
            warmup = math.ceil(max(self._settling / WARMUPS, span / 10) / repeat) * repeat
            counter = Counter(simulation, self.intervals, self.setup.targets, span, averages)
            counter.advance(warmup)
            before = counter.read()
            counter.advance(warmup + span)
            return counter.read().since(before)

        with ThreadPoolExecutor(self.threads) as threads:
            return Counts.beside(*(threads.map if self.threads > 1 else map)(one, groups))

    def stretches(self, counts: Counts, replay: bool = False) -> list[Stretches]:
        steady = self.intervals.repeat < math.inf
        return [Stretches.of(counts, target, replay, steady) for target in self.setup.targets]

    def excess(self, counts: Counts, sure: float) -> Floats:
        """As the search wants it, with the end of a confidence interval in place of each value.

        A roster that repeats is meant for the weeks after its log. So each interval must also meet
        its targets in most of the replications, which are each as long as that log.
        """
        values = [
            (each, means_by_row(each.tops, each.bottoms, sure, of_jobs=False)[2])
            for each in self.stretches(counts)
        ]
        if self.system.recordings and self.intervals.period:
            for each in self.stretches(counts, replay=True):
                ratios = each.tops / np.maximum(each.bottoms, 1e-300)
                values.append((each, np.quantile(ratios, MOSTLY, axis=1)))
        # A mean is undefined where no job was served.
        found = [each.spread(np.nan_to_num(own, nan=1e99) / each.allowed) for each, own in values]
        return np.asarray(np.fmax.reduce(found) / SLACK)

    def error(self, counts: Counts) -> float:
        """The standard error of a typical interval, as a share of what its target allows."""
        errors = [0.0]
        for each in self.stretches(counts):
            mean, _, high = means_by_row(each.tops, each.bottoms, 0.84, of_jobs=False)
            if (tight := mean > each.allowed / 2).any():
                errors.append(float(np.median((high - mean)[tight])) / each.allowed)
        return max(errors)

    def visits(self) -> Floats:
        """How often a replication meets each interval."""
        repeat = self.intervals.repeat
        return self.intervals.visits(0, repeat * self._periods if repeat < math.inf else math.inf)

    @property
    def _periods(self) -> int:
        return math.ceil(max(self.size / (2 * GROUP), self._settling / self.intervals.repeat))

    @property
    def _settling(self) -> float:
        """Cut short for sizes with a heavy tail, whose doubt the check then raises."""
        events = SETTLING * self.pace / (2 * GROUP)
        return min(WARMUPS * least_warmup(self.system), self.system.time_for(events))

    @property
    def pace(self) -> float:
        """The share of the usual work that this engine is given."""
        return limits.SIMPY_EVENTS / limits.EVENTS if self.setup.engine_used == "simpy" else 1

    @property
    def _groups(self) -> int:
        """Few enough that starting them costs little, but with none too large for the cache."""
        return (
            max(2, self.size // self.system.side_by_side)
            if self.intervals.repeat == math.inf
            else 2
        )

    def _to_the_end(self, counter: Counter) -> Counts:
        """Follow the last jobs until they have left, or have waited out a period."""
        simulation, end = counter.simulation, self.intervals.edges[-1]
        counter.advance(end)
        step, longest = self.intervals.every, max(end, self.intervals.period or 0, self._settling)
        while simulation.time < end + longest and counter.has_unfinished():
            simulation.advance(min(simulation.time + step, end + longest))
            step *= 2
        return counter.read()
