"""Find the servers that each interval needs, and what other ways of staffing would come to."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from queuesim import limits
from queuesim.analysis.measurement.counting import Counts
from queuesim.analysis.measurement.statistics import USUAL, means_by_row
from queuesim.analysis.reporting.targets import missed_at
from queuesim.analysis.reporting.units import Units
from queuesim.analysis.staffing.demand import rates_by_interval, redrawn
from queuesim.analysis.staffing.scope import Request
from queuesim.analysis.staffing.search import Excess, OutOfReach, Search
from queuesim.analysis.staffing.trials import GROUP, SURE, Trials
from queuesim.errors import InputError
from queuesim.model.streams import Phase, root
from queuesim.model.time_scales import periods
from queuesim.model.types import Bools, Floats, Ints
from queuesim.storage.journal import Journal

JOBS = 4 * 10**6  # in one of the search's simulations, unless fewer give PRECISION
LOGS = 128  # as many times a long log's jobs are taken all the same, up to ten times JOBS
PRECISION = 0.02  # the standard error of an interval, as a share of what its target allows
ROUGH = 16  # times fewer jobs serve the first steps
CELLS = 10**6  # rows × intervals × replications that are kept apart
Step = Callable[[], None]


class Planner:
    """Each simulation's answer goes into the journal, so a search that was killed catches up."""

    def __init__(self, request: Request, threads: int, journal: Journal, step: Step) -> None:
        self.request, self.journal, self.step, self.asked = request, journal, step, 0
        setup, intervals = request.setup.compiled(), request.intervals
        self.rates = rates_by_interval(setup.system, intervals)
        key = root(setup.scenario.seed, Phase.LEARN)
        system, slow = redrawn(setup.system, intervals), setup.engine_used == "simpy"
        trials = Trials(setup, system, intervals, request.pool, request.roster, key)

        # In one period, or in all of a run that ends.
        visits = intervals.visits(0, min(intervals.repeat, setup.horizon))
        jobs = float(self.rates.sum(axis=0) @ visits * intervals.every)
        self.largest = trials.pace * min(max(JOBS / jobs, LOGS), 10 * JOBS / jobs)
        if intervals.repeat == math.inf:
            self.largest = min(
                self.largest, CELLS / len(intervals) / (len(system.queues) + 1), 4096
            )
        self.budget = self.largest * jobs
        self.rough = trials.sized(self.largest / ROUGH)
        self.most, ample = self._ample()  # on one thread, as it may have to compile
        self.rough = self.fine = replace(self.rough, threads=1 if slow else threads)
        self.open: Bools = ample.sums["offered"][-1].any(axis=1)
        times = np.maximum(ample.sums["time"][-1].sum(axis=1), 1e-300)
        self.loads: Floats = ample.sums["pools"][request.pool].sum(axis=1) / times

    def need(self) -> Ints:
        search, system = self.search, self.request.setup.system
        loads = np.where(self.open, np.maximum(self.loads, 0.4), self.loads)
        counts = search.balance(self._excess(self.rough, 0.5), loads)
        error = self.rough.error(self.rough.run(counts))
        wanted = self.rough.size * max((error / PRECISION) ** 2, 2)
        self.fine = self.rough.sized(min(wanted, self.largest))
        try:
            if system.stationary and not periods(system):  # all intervals are alike
                if (fixed := self.least_fixed(counts)) is None:
                    raise OutOfReach
                return fixed
            counts = search.trim(self.sure, search.repair(self.sure, counts))
        except OutOfReach:
            raise InputError(
                "targets: no roster is shown to meet them, as they are at the very limit of what "
                f"even {self.most:,} {self._units.server.many} achieve; loosen them"
            ) from None
        return counts

    def enough_for_the_log(self, need: Ints, on_duty: Callable[[Ints], Ints]) -> Ints:
        """Add to the log's worst intervals until its replay as a whole meets the targets."""
        replay = replace(self.rough, system=self.request.setup.system, size=2 * GROUP)

        def excess(counts: Counts) -> Floats:
            found = np.zeros(len(need))
            for each in replay.stretches(counts, replay=True):
                if not len(each.firsts):
                    continue
                tops, bottoms = each.tops.sum(axis=0)[None], each.bottoms.sum(axis=0)[None]
                if not means_by_row(tops, bottoms, SURE, False)[2, 0] <= each.allowed:
                    beyond = (each.tops - each.allowed * each.bottoms).sum(axis=1)
                    for at in np.flatnonzero(beyond >= min(beyond.max(), beyond.max() / 2)):
                        found[each.firsts[at] : each.lasts[at] + 1] = 2
            return found

        try:
            ask = self._remembered(replay, excess)
            return self.search.repair(lambda counts: ask(on_duty(counts)), need)
        except OutOfReach:
            raise InputError(
                "targets: no roster meets them over the log as it was recorded, even with "
                f"{self.most:,} {self._units.server.many}; loosen them"
            ) from None

    def least_fixed(self, counts: Ints) -> Ints | None:
        """The roster of one count, for whenever jobs arrive or these counts have anyone on duty."""
        on_duty = self.open | (counts > 0)
        count = self.search.least_fixed(self.sure, on_duty, int(counts.max()))
        return count * on_duty if count else None

    @cached_property
    def sure(self) -> Excess:
        return self._excess(self.fine, SURE)

    @cached_property
    def search(self) -> Search:
        setup, intervals = self.request.setup, self.request.intervals
        system, pool = setup.system, self.request.pool
        own = system.speeds[pool] > 0
        size = np.average(
            system.mean_sizes[own] / system.speeds[pool, own], weights=system.flows[own] + 1e-300
        )
        times = [t.limit for t in setup.targets if t.metric.unit == "time"]
        reach, spill = round(min(times, default=0) / intervals.every), size / intervals.every
        return Search(len(intervals), bool(intervals.period), reach, math.ceil(spill), self.most)

    @cached_property
    def _units(self) -> Units:
        return Units.read(self.request.setup.scenario.document(), self.request.setup.unit)

    def _ample(self) -> tuple[int, Counts]:
        """So many servers that more would not help, and how jobs then fare."""
        system, pool = self.rough.system, self.request.pool
        work = self.rates.sum(axis=0).max() * system.mean_sizes.sum() / system.speeds[pool].max()
        work /= 1 + (len(system.queues) - 1) * (not system.routed)
        for times in 1, 8, 64:
            most = min(times * math.ceil(4 * work + 16), limits.SERVERS)
            found = self.rough.run(np.full(len(self.rough.intervals), most), averages=True)
            self.step()
            missed = [
                each for each in self.rough.stretches(found) if each.verdict(USUAL) == "missed"
            ]
            if not missed:
                return min(4 * most, limits.SERVERS), found
        target, worst = missed[0].target, missed[0].worst(found)
        assert worst
        queue = None if target.queue is None else system.names[target.queue]
        cause = "as buffers, failures, other pools or the policy hold it back"
        if target.metric.top[0] in ("delay", "late") and not system.pools[1:]:
            cause = "as the service itself takes too long"
        raise InputError(
            f"no roster can meet the target on the {self._units.label(target.metric.name, queue)}, "
            f"{cause}: even with {most:,} {self._units.server.many} on duty, "
            f"{missed_at(self._units, target, worst)}"
        )

    def _excess(self, trials: Trials, sure: float) -> Excess:
        return self._remembered(trials, partial(trials.excess, sure=sure))

    def _remembered(self, trials: Trials, excess: Callable[[Counts], Floats]) -> Excess:
        known: dict[bytes, Floats] = {}

        def ask(counts: Ints) -> Floats:
            if not counts.any():
                return np.full(len(counts), math.inf)
            if (key := counts.tobytes()) not in known:
                self.asked += 1
                if self.journal.done.get(self.asked, {}).get("counts") != counts.tolist():
                    found = excess(trials.run(counts)).tolist()
                    self.journal.add(self.asked, {"counts": counts.tolist(), "excess": found})
                known[key] = np.array(self.journal.done[self.asked]["excess"])
                self.step()
            return known[key]

        return ask
