"""How long a system takes to get over its outages.

Each replication runs beside a twin that meets the same jobs and has no outage. It has recovered
once it holds hardly more jobs than its twin, so no burst of traffic hides or mimics a recovery.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from queuesim.analysis.measurement.growth import PLAINLY
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats, Keys
from queuesim.simulation.totals import Engine, Simulation
from queuesim.storage.records.run import RecoveryRecord

NEAR = 1.1  # times its twin's jobs, with those that wait to retry
LOOKS = 50  # in each doubling of the time since an outage, or fewer where there are many


class Recovery(NamedTuple):
    record: RecoveryRecord
    grows: Bools  # the queues that are left falling ever further behind

    @property
    def pending(self) -> bool:
        return self.record["recovered"] < 1


def watch(system: System, engine: Engine, twin: Engine, keys: Keys, horizon: float) -> Recovery:
    """`twin` is the engine of the same policy on the system without its outages."""
    runs, spells = (engine.start(keys), twin.start(keys)), _spells(system)
    since, slowest = np.full(len(keys), np.nan), np.zeros(len(keys))  # NaN once it has recovered
    last = spells[-1][1]
    halfway = excess = np.zeros((len(system.queues), len(keys)))
    for (start, end), (following, _) in zip(spells, [*spells[1:], (horizon, 0)], strict=True):
        since[np.isnan(since)] = end  # one that is still behind counts from an earlier outage
        for time in _looks(start, end, min(following, horizon), max(LOOKS // len(spells), 4)):
            jobs, usual = (_jobs(run, time) for run in runs)
            back = ~np.isnan(since) & (jobs.sum(axis=0) <= NEAR * usual.sum(axis=0))
            slowest[back], since[back] = np.maximum(slowest, time - since)[back], np.nan
            excess = jobs - usual
            halfway = excess if time <= (last + horizon) / 2 else halfway
            if np.isnan(since).all():
                break
    behind = ~np.isnan(since)
    before, after = (
        each[:, behind].sum(axis=1) / max(behind.sum(), 1) for each in (halfway, excess)
    )
    record = RecoveryRecord(
        recovered=float(1 - behind.mean()),
        time=None if behind.all() else float(slowest[~behind].mean()),
        watched=max(horizon - last, 0),
        draining=bool(after.sum() < before.sum() - np.sqrt(max(before.sum(), 0))),
    )
    return Recovery(record, (after > NEAR * before + PLAINLY) & (last < horizon))


def _spells(system: System) -> list[tuple[float, float]]:
    """The start and the end of each stretch of time in which any outage lasts."""
    spells: list[tuple[float, float]] = []
    for start, end in sorted((each.at, each.at + each.lasts) for _, each in system.outages):
        if spells and start <= spells[-1][1]:
            start, end = spells[-1][0], max(end, spells.pop()[1])
        spells.append((start, end))
    return spells


def _looks(start: float, end: float, until: float, count: int) -> Iterator[float]:
    """From the end of an outage, ever further apart."""
    time = end
    while time < until:
        yield time
        time += max(time - end, min(end - start, until - end) / 8, 1e-9 * time) / count
    if end <= until:
        yield until


def _jobs(simulation: Simulation, time: float) -> Floats:
    simulation.advance(time)
    return np.asarray(simulation.totals.lengths + simulation.totals.retrying, float)
