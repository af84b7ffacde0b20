"""What a run cannot have seen of heavy-tailed sizes, and so misses in its means.

With s servers to spare, the mean wait rests on the moment 1 + 1/s of the sizes (Scheller-Wolf and
Vesilo, 2006). For one server, that is the second moment of the Pollaczek–Khinchine formula.
"""

import numpy as np

from queuesim import limits
from queuesim.analysis.measurement.sampling import Sample
from queuesim.model.durations import Lognormal, Pareto, unseen
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats

INESTIMABLE = 0.1  # the most of a mean that the longest run may leave unseen


def unseen_shares(system: System, sample: Sample, longer: float = 1) -> Floats:
    """For each row, the share of its means that a run this many times longer would still miss.

    It is 1 where they are infinite.
    """
    found = np.zeros(len(system.queues))
    served = sample.counts["served"][:-1].sum(axis=1) * longer
    for q, size in enumerate(system.services):
        if isinstance(size, Pareto | Lognormal) and served[q]:
            held_up = _held_up_by(q, system, sample)
            waits = system.downstream(held_up) & _unbounded(system, sample)
            found[q] = max(found[q], unseen(size, 1, served[q]))
            share = unseen(size, 1 + 1 / _spare(q, system), served[q])
            found[waits] = np.maximum(found[waits], share)
    for pool, move in enumerate(system.moves):
        if move:  # which is drawn at most about once a job
            waits = (system.speeds[pool] > 0) & _unbounded(system, sample)
            share = unseen(move, 1 + 1 / system.counts[pool], served.sum())
            found[waits] = np.maximum(found[waits], share)
    return np.append(found, found.max())


def _unbounded(system: System, sample: Sample) -> Bools:
    """The queues in which any number of jobs can pile up behind a long one."""
    patient = np.array([patience is None for patience in system.patiences])
    endless = np.array([pool.concurrency == np.inf for pool in system.pools])
    holds = (system.unbuffered & patient | system.persistent) & ~(endless @ (system.speeds > 0))
    return np.asarray(holds & (system.flows > 0) & sample.schedule.steady)


def _rivals(q: int, system: System) -> Bools:
    """The queues that share a server with this one, which is among them."""
    return np.asarray((system.speeds[system.speeds[:, q] > 0] > 0).any(axis=0))


def _held_up_by(q: int, system: System, sample: Sample) -> Bools:
    """Pre-emption lets a policy shelter a queue, whose delays then stay far shorter."""
    rivals = _rivals(q, system)
    if not system.preempted[q]:
        return rivals
    longest = np.array(
        [sample.served["delay"].row(r)[1].max(initial=0) for r in range(len(rivals))]
    )
    rivals &= longest > longest[q] / 10
    rivals[q] = system.queues[q].discipline == "fifo"
    return rivals


def _spare(q: int, system: System) -> int:
    """How many places long jobs must hold at once, for the rest to fall behind."""
    serving = system.speeds[:, q] > 0
    concurrency = np.array([min(pool.concurrency, limits.RECORDS) for pool in system.pools])
    places, capacity = (
        system.counts[serving] @ concurrency[serving],
        system.capacities[serving].sum(),
    )
    work = system.flows * system.mean_sizes / system.speeds.max(axis=0)
    load = work[_rivals(q, system)].sum() / capacity
    if system.blind:  # one server's line grows, whatever the others do
        places = concurrency[serving].min()
    return max(int(places) - int(load * places * (1 + 1e-12)), 1)
