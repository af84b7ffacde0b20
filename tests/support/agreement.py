"""Run a policy on every engine, and check that they tell the same story and lose no job."""

import numpy as np

from queuesim.compiled.engine import CompiledEngine
from queuesim.model.intervals import Intervals
from queuesim.model.metrics import metric
from queuesim.model.streams import children, root
from queuesim.model.targets import Target
from queuesim.policies.policy import Policy
from queuesim.simulation.engine import SimpyEngine
from queuesim.simulation.intervals import SUMS, IntervalTotals
from queuesim.simulation.totals import Totals

STOPS = [*range(1, 12), 100, 257, 700]
SHORT = [*range(1, 25), 60]  # so often that the sums are those of single jobs


def same(fast, slow, exact=False):
    np.testing.assert_array_equal(fast.positions(), slow.positions())
    np.testing.assert_allclose(fast.by_server(), slow.by_server(), 1e-9, 1e-9)
    for field, ours, theirs in zip(Totals._fields, fast.totals, slow.totals, strict=True):
        if field in ("histogram", "waits") and not np.array_equal(ours, theirs):
            ours, theirs = ours.sum(axis=2), theirs.sum(axis=2)  # rounding may cross a bin's edge
        np.testing.assert_allclose(ours, theirs, 0 if exact else 1e-9, 1e-9, err_msg=field)


def still_there(simulation):
    """[queue, replication]: the jobs, and the sums of their times. Slots have only delays."""
    found = np.zeros((*simulation.totals.lengths.shape, 5))
    for q, replication, *times in simulation.present():
        found[q, replication] = len(times[0]), *map(np.sum, times)
    return found if simulation.system.continuous else found[..., [0, 1, 3]]


def by_interval(simulation):
    targets = [Target(None, metric("wait_p80"), 0.5), Target(0, metric("delay_p90"), 2.0)]
    found = IntervalTotals(simulation.system, Intervals.repeating(2.5, 10), targets, 2)
    simulation.count_by_interval(found.tables())
    return found


def agree(setup, policy, discount=1.0, stops=STOPS):
    policy = policy if isinstance(policy, Policy) else setup.policy_with(policy)
    system, keys = setup.system, children(root(setup.scenario.seed), np.arange(2))
    engines = [SimpyEngine(system, policy), CompiledEngine(system, policy)]
    engines += [CompiledEngine(system, policy, general=True)] * engines[1].fast
    slow, *others = (engine.start(keys, discount, stops[-1]) for engine in engines)
    counting = engines[-1].start(keys, discount)
    intervals = [by_interval(each) for each in (slow, *others) if system.continuous]
    for stop in stops:
        for simulation in slow, counting, *others:
            simulation.advance(stop)
        for fast in others:
            same(fast, slow, exact=discount == 1 and not system.continuous)
        np.testing.assert_allclose(counting.totals.area, slow.totals.area, 1e-9, 1e-9)
        assert (slow.totals.lengths <= system.buffers[:, None]).all()
    totals, left = slow.totals, still_there(slow)
    for fast in others:
        np.testing.assert_allclose(still_there(fast), left, 1e-9, 1e-8)
    for fast in intervals[1:]:
        np.testing.assert_allclose(fast.sums, intervals[0].sums, 1e-9, 1e-8)
        np.testing.assert_array_equal(fast.over, intervals[0].over)
        np.testing.assert_array_equal(fast.times.sum(axis=2), intervals[0].times.sum(axis=2))
        for name, sums in zip(SUMS, fast.sums.sum(axis=2).T, strict=True):
            if discount == 1 and name != "late":
                expected = [*getattr(totals, name), totals.whole(name)]
                np.testing.assert_allclose(sums, expected, 1e-9, 1e-8, err_msg=name)
    if discount == 1:
        here, queues = totals.lengths - totals.gone, len(system.queues)
        attempts = totals.served + totals.dropped + totals.abandoned + here
        assert (system.initial[:, None] + totals.arrived == attempts).all()
        requests = sum(map(totals.whole, ("served", "dropped", "abandoned")))
        requests += (here + totals.retrying).sum(axis=0)
        assert (system.initial.sum() + totals.whole("arrived") == requests).all()
        assert (totals.histogram[:queues].sum(axis=2) == totals.served).all()
        assert (left[..., 0] == here).all()
        # Little's law, exactly, in each queue that no job has left unserved.
        displaces = any(pool.varies or pool.max_count for pool in system.pools)
        whole = totals.abandoned + totals.dropped * displaces == 0
        times = totals.delay + left[..., 1]
        np.testing.assert_allclose(totals.area[whole], times[whole], 1e-9, 1e-7)
