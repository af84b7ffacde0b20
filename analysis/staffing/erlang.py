"""What the Erlang C formula asks for, interval by interval, as if each were steady and alone.

With n servers, a load of a and a mean size of s, a job waits with a chance C(n, a), and then for an
exponential time of mean s ÷ (n − a). Nobody gives up, and all queues are served as one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from queuesim.analysis.measurement.intervals import allowed_by
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints


def erlang_roster(
    system: System, pool: int, targets: Sequence[Target], rates: Floats
) -> Ints | None:
    """From `rates` as [queue, interval]. It is None unless the pool alone takes its jobs, one at a
    time and straight from outside, and some target is on their wait."""
    own = system.speeds[pool] > 0
    shared = np.delete(system.speeds, pool, axis=0)[:, own].any()
    if shared or system.routing[:, own].any() or system.pools[pool].shares_time or system.conflicts:
        return None
    waits = [
        target
        for target in targets
        if target.metric.top[0] in ("wait", "waited") and allowed_by(target)
        if (own.all() if target.queue is None else own[target.queue])
    ]
    if not waits:
        return None
    loads = (system.mean_sizes[own] / system.speeds[pool, own]) @ rates[own]
    counts, busy = np.zeros(len(loads), np.int64), np.flatnonzero(loads > 1e-12)
    counts[busy] = np.floor(loads[busy] * (1 + 1e-12)) + 1
    while len(busy):
        sizes = loads[busy] / rates[own][:, busy].sum(axis=0)
        over = [_used(t, counts[busy], loads[busy], sizes) > allowed_by(t) for t in waits]
        busy = busy[np.any(over, axis=0)]
        counts[busy] += 1
    return counts


def erlang_c(counts: Ints, loads: Floats) -> Floats:
    """The chance of waiting. Erlang B is a Poisson probability over the sum of those up to it."""
    blocked = np.exp(xlogy(counts, loads) - loads - gammaln(counts + 1)) / gammaincc(
        counts + 1, loads
    )
    return np.asarray(blocked / (1 - loads / counts * (1 - blocked)))


def _used(target: Target, counts: Ints, loads: Floats, sizes: Floats) -> Floats:
    waited, drain = erlang_c(counts, loads), (counts - loads) / sizes
    if target.metric.rank:
        return np.asarray(waited * np.exp(-drain * target.limit))
    return waited if target.of_all_jobs else waited / drain
