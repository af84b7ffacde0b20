"""Is a policy stable? Judged by the test for growth, on runs that `trial.py` sets up.

Until every queue levels off or one grows, the run's length T is doubled, up to a cap. In a
network, growth can swing from queue to queue, so there the total is judged too.
"""

from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement import growth
from queuesim.analysis.measurement.statistics import surely_positive
from queuesim.analysis.stability import drift, theory, trial
from queuesim.analysis.stability.bounds import always_stable, is_network, serves_all
from queuesim.model import capacity
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.time_scales import common_period, periods
from queuesim.model.types import Bools, Floats, Keys
from queuesim.policies.policy import Policy
from queuesim.setup import Setup

VERDICTS = ("stable", "undecided", "unstable")
REPLICATIONS = 32
READINGS = 32  # of a window, where their median is taken
CREEP = 0.001  # the share of its traffic by which a standing backlog may rise and be called level
STEP = 8  # rhythms, at least, between readings whose steps are to be independent
FEW = 30  # jobs; under this, even a stable queue may still be filling at a steady rate
RISING = 2.25  # the least ratio at which a drift upwards is believed


class Verdict(NamedTuple):
    verdict: str
    slots: int  # in each replication
    growth: Floats | None = None  # if unstable: each row's jobs a unit of time, or NaN for none


class _Window(NamedTuple):
    jobs: Floats  # [row, replication]
    servers: Floats  # [pool, replication], paid for
    middle: float


def judge(setup: Setup, policy: Policy, key: Keys, longest: int, briefly: bool = False) -> Verdict:
    """`briefly` stops at the shortest T."""
    system = setup.system.without_buffers()
    if always_stable(system).all():
        return Verdict("stable", 0)
    full = capacity.with_overtime(system) + 1e-9
    if serves_all(system, policy) and capacity.load(setup.system) > full:
        return Verdict("unstable", 0)
    lengths = trial.lengths(system, policy, longest)[: 1 if briefly else None]
    run = _Run(setup, trial.shocked(system, policy), policy, key, lengths[0])
    # A short queue may be waiting for a threshold, unless the policy never looks at it.
    long = FEW if theory.ignores_state(policy, system) and not run.standing else growth.PLAINLY_LONG
    # Each T's early window is the late one of a quarter of that T.
    windows = [run.window(lengths[0] // 2**k) for k in (2, 1)]
    for length in lengths:
        if length > lengths[0]:  # most points are settled by then, with no need to pause so often
            run.follow(length)
        windows.append(run.window(length))
        early, late = windows[-3], windows[-1]
        if run.levels_off(early, late):
            return Verdict("stable", length)
        plain = (late.jobs.mean(axis=1) >= long * run.sizes) | (length == longest)
        if ((grows := run.grows(early, late)) & plain).any():
            rates = (late.jobs - early.jobs).mean(axis=1) / (late.middle - early.middle)
            return Verdict("unstable", length, np.where(grows, rates, np.nan))
    return Verdict("undecided", lengths[-1])


class _Run:
    """Its rows are the queues that could grow and, for more than a plain server, their total.

    A queue's jobs include those that wait to retry.
    """

    def __init__(
        self, setup: Setup, system: System, policy: Policy, key: Keys, shortest: int
    ) -> None:
        self.system, self.queues = system, ~always_stable(system)
        count = int(self.queues.sum())
        self.sizes = np.array([1] * count + [count] * (not system.single_server and count > 1))
        self.heavy = growth.has_no_mean(system)
        self.period = common_period(system, shortest // 8 * system.tick)
        # Whether it may hold a backlog that is no growth: from a rush hour, learning or a fleet.
        self.standing = bool(periods(system)) or policy.learns or not is_network(system, policy)
        # The jobs in a large pool's service would hide the growth of those that wait. Where
        # servers share their time, though, it may be the jobs in service that grow.
        self.pooled = system.servers > 1 and not any(pool.shares_time for pool in system.pools)
        detail = system.tick * (self.pooled or system.retries)
        keys = children(key, np.arange(REPLICATIONS))
        self.simulation = setup.open(system, policy).start(keys, detail=detail)
        self.sums: dict[float, tuple[Floats, Floats]] = {}
        self.drift = drift.Drift(len(self.sizes))
        self.least_step = STEP * max(trial.rhythms(system, policy).values())

    def follow(self, stop: int) -> None:
        """Run through a window in steps, if a long queue here is a plain random walk."""
        start = stop // 2
        if self.standing or self.heavy or (stop - start) / drift.STEPS < self.least_step:
            return
        waiting = []
        for slot in np.linspace(start, stop, drift.STEPS + 1).round():
            self.simulation.advance(slot * self.system.tick)
            jobs = self.simulation.totals.lengths - self.system.servers_at[:, None]
            waiting.append(self._rows(np.maximum(jobs, 0)[self.queues]))
        self.drift.add(np.array(waiting))

    def levels_off(self, early: _Window, late: _Window) -> bool:
        """A standing backlog keeps the ratio near 1 while a queue grows, so the rise counts too."""
        falls = self.drift.falls & (late.jobs.mean(1) < growth.LEVEL * early.jobs.mean(1))
        level = (growth.levels_off(self.system, early.jobs, late.jobs) | falls).all()
        if not (level and self.standing):
            return bool(level)
        traffic = self._rows(self.system.flows[self.queues, None]) * (late.middle - early.middle)
        return bool(_surely(early.jobs + CREEP * traffic + 0.01 - late.jobs).all())

    def grows(self, early: _Window, late: _Window) -> Bools:
        """Growth may pass while a backlog is being worked off, or servers are being added."""
        draining = self.standing and _surely(0.98 * early.jobs - late.jobs - 1).any()
        scaling_up = _surely(late.servers - 1.02 * early.servers).any()
        rises = self.drift.rises & (late.jobs.mean(1) > RISING * early.jobs.mean(1))
        found = growth.grows(self.system, early.jobs, late.jobs) | rises
        return np.asarray(found & (not (draining or scaling_up)))

    def window(self, stop: int) -> _Window:
        """Means over the second half of so many slots, or medians where a mean is no guide."""
        slots = np.linspace(stop // 2, stop, READINGS + 1 if self.heavy else 2).round()
        times = slots * self.system.tick
        if self.period:  # whole periods, so that both windows hold the same share of rush hours
            times = np.unique(np.floor(times / self.period) * self.period)
        areas, paid = zip(*map(self._sums, times), strict=True)
        means = np.diff(areas, axis=0) / np.diff(times)[:, None, None]
        servers = (paid[-1] - paid[0]) / (times[-1] - times[0])
        return _Window(np.median(np.maximum(means, 0), axis=0), servers, times.mean())

    def _sums(self, time: float) -> tuple[Floats, Floats]:
        if time not in self.sums:
            self.simulation.advance(time)
            totals = self.simulation.totals
            area = totals.area + totals.retry_area - totals.busy * self.pooled
            self.sums[time] = self._rows(area[self.queues]), totals.pools.paid.copy()
        return self.sums[time]

    def _rows(self, by_queue: Floats) -> Floats:
        return np.vstack([by_queue, by_queue.sum(axis=0)])[: len(self.sizes)]


def _surely(values: Floats) -> Bools:
    return surely_positive(values, 1 - growth.SIGNIFICANCE)
