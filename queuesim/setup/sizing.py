"""How many servers a log had, or would need."""

import bisect
import heapq
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from queuesim.model.arrivals.recording import Recording
from queuesim.model.types import Floats
from queuesim.setup.logs import HOUR

LOAD = 0.8  # in the busy hours
MOST_LOAD = 0.95
BUSY = 0.9  # the share of the work that comes in hours no busier than the one that sizes the pool
FITTED = 100_000  # jobs, at the most, whose waits a count is fitted to


class Served(NamedTuple):
    """The jobs that logs show to have been served, in the order of their stamps."""

    stamps: Floats
    waits: Floats
    sizes: Floats
    intervals: Floats


def served_in(logs: list[Recording]) -> Served | None:
    """None unless the logs say when each was in service."""
    parts = []
    for log in logs:
        if not (len(log.sizes) and len(log.waits)) or np.isnan(log.waits[~log.abandoned]).any():
            return None
        columns = log.stamps, log.waits, log.sizes, np.full(len(log.stamps), log.interval)
        parts.append(np.array(columns)[:, ~log.abandoned])
    jobs = np.concatenate(parts, axis=1)
    return Served(*jobs[:, jobs[0].argsort(kind="stable")])


def most_in_service(jobs: Served) -> int:
    starts = jobs.stamps + jobs.waits
    # A job that ends as another starts, but for rounding, has handed its server over.
    ended = np.sort(starts + jobs.sizes).searchsorted(np.sort(starts) + 1e-6, side="right")
    return max(int((np.arange(1, len(starts) + 1) - ended).max()), 1)


def fitted_to_waits(jobs: Served) -> int:
    """The count whose mean wait, first come first served, is nearest the one observed.

    Where waits and sizes were rounded apart, jobs overlap that did not, so the most in service
    is too many.
    """
    most, first = most_in_service(jobs), max(int(jobs.waits.argmax()) - FITTED // 2, 0)
    stamps, waits, sizes, intervals = (each[first : first + FITTED] for each in jobs)
    times = np.sort(stamps + intervals * np.random.default_rng(0).random(len(stamps)))

    @cache
    def waiting(count: int) -> float:
        """In all, by Kiefer and Wolfowitz's recursion."""
        free, total = [0.0] * count, 0.0
        for time, size in zip(times.tolist(), sizes.tolist(), strict=True):
            wait = max(free[0] - time, 0)
            heapq.heapreplace(free, time + wait + size)
            total += wait
        return total

    observed = float(waits.sum())
    enough = bisect.bisect_left(range(most), True, lo=1, key=lambda n: waiting(n) <= observed)
    fewer_is_nearer = enough > 1 and waiting(enough - 1) * waiting(enough) < observed**2
    return enough - fewer_is_nearer


def busy_work(logs: list[Recording]) -> float:
    """The seconds of work that come in a second of a busy hour. With no sizes, a job brings one."""
    length, sizes = logs[0].length, np.concatenate([log.sizes for log in logs])
    # Within a few job lengths, what comes says little of how many are in service.
    hours = int(length / max(HOUR, 3 * sizes.mean() if len(sizes) else 0))
    edges = np.linspace(0, length, max(hours, 1) + 1)
    done = sum(log.before(edges, log.sizes if len(log.sizes) else 1) for log in logs)
    work = np.sort(np.diff(done)) / edges[1]
    return float(work[work.cumsum().searchsorted(BUSY * work.sum())])


def servers_for(work: float) -> int:
    """The count whose load is nearest to LOAD."""
    near = {max(math.floor(work / LOAD), 1), max(math.ceil(work / LOAD), 1)}
    return min((n for n in near if work / n < MOST_LOAD), key=lambda n: abs(work / n - LOAD))
