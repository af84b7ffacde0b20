"""Feed the general kernels, and read them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from queuesim import limits
from queuesim.compiled.general import kernels, records
from queuesim.compiled.general.blueprint import Blueprint
from queuesim.compiled.lanes import EVENTS_A_CALL, Lanes, joined
from queuesim.compiled.views import Sight
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import QUEUE_SUMS, Journeys, Present, check_waiting


class GeneralLanes(Lanes):
    lanes: records.Lane

    def retune(self, params: Floats) -> None:
        sight = self.lanes.sight._replace(params=np.array(params, np.float64, order="C"))
        self.lanes = self.lanes._replace(sight=sight)
        self.lanes.pending[:] = self.all_pending

    def positions(self) -> Ints:
        return self.lanes.sight.positions.T.copy()

    def present(self) -> Iterator[Present]:
        for lane, (clock, servers) in enumerate(
            zip(self.lanes.clock, self.lanes.servers, strict=True)
        ):
            jobs = self.lanes.jobs[lane, : clock["used"] + 1]
            waiting = np.ones(len(jobs), np.bool_)
            waiting[servers["job"]] = False
            waits = jobs["wait"] + waiting * (self.time - jobs["since"])
            times = np.array(
                [
                    self.time - jobs["joined"],
                    waits,
                    self.time - jobs["entered"],
                    waits + jobs["waited_before"],
                ]
            )
            owners = np.append(records.NO_QUEUE, jobs["queue"][1:])
            for q in np.flatnonzero(self.totals.lengths[:, lane]).tolist():
                yield Present(q, lane, *times[:, owners == q])

    def sample_view(self) -> Sight:
        return kernels.sight_of(self.lanes.sight, 0)

    def _prepare(self) -> None:
        system, keys, totals = self.system, self.keys, self.totals
        blueprint = Blueprint(system, self.reads)
        self.plan = blueprint.plan(self.layout, self.discount, totals)
        self.lanes = lanes = blueprint.lanes(self.layout, keys, totals)
        self.all_pending = lanes.pending[0].copy()
        self.loaded = not system.initial.any()
        views: dict[str, Any] = {name: lanes.queues[name].T for name in QUEUE_SUMS}
        if totals.pools.size:
            views["pools"] = lanes.pools["busy"].T
        if system.routed:
            views["journeys"] = Journeys(*(lanes.clock[name] for name in Journeys._fields))
        self.totals = totals._replace(lengths=lanes.sight.backlog.T, **views)
        self.totals.lengths[:] = system.initial[:, None]
        # Each lane has the cache to itself for a while, which is worth a longer block.
        events = max(4 * EVENTS_A_CALL // len(keys), 64)
        if system.continuous:
            self.feeds = [system.sources[q].times(keys, q) for q in system.open_queues]
            self.stride = events / max(system.rates.sum(), 1e-300)
        else:
            self.traffic = Traffic(system, keys)
            self.stride = max(1, int(events / max(system.pace, len(system.queues))))

    def _by_lane(self) -> list[Any]:
        lanes, sight = self.lanes, self.lanes.sight
        jobs = lanes.jobs[:, : lanes.clock["used"].max() + 1]
        seen = sight.lengths, sight.backlog, sight.work, sight.positions, sight.activities
        return [*lanes[:4], jobs, *lanes[5:8], *seen, sight.memory]

    def _asking(self) -> tuple[int, float]:
        nodes = self.lanes.sight.question["node"][:, 0]
        return nodes.max(), self.lanes.sight.time[nodes.argmax(), 0]

    def _play(self, stop: float) -> None:
        if not self.system.continuous:
            block = self.traffic.block(int(self.time), int(stop - self.time))
            self._make_room(block.arrivals.sum(axis=1))
            self._call(kernels.play_slots, int(self.time), block, self.lanes, self.plan, self.tree)
            return
        through = self.system.through(float(stop))
        arrived = [feed(through) for feed in self.feeds]
        times, cursors, counts = joined(arrived, len(self.keys))
        sizes = np.zeros(0)
        if self.system.logged_sizes:
            sizes = np.concatenate([a.sizes if len(a.sizes) else a.times * np.nan for a in arrived])
        self._make_room(counts)
        given = float(stop), through, 4 * EVENTS_A_CALL, (times, sizes, cursors)
        while not self._call(kernels.play_instants, *given, self.lanes, self.plan, self.tree):
            pass

    def _make_room(self, coming: Ints) -> None:
        """Records for all the jobs that are there, and all that come as [source, lane]."""
        system, lengths, jobs = self.system, self.totals.lengths, self.lanes.jobs
        needed = int((lengths.sum(axis=0) + coming.sum(axis=0)).max())
        needed = min(needed, int(system.buffers.sum(dtype=float)))
        if self.plan.counting:
            needed = min(needed, system.servers * len(system.queues))
        if needed >= jobs.shape[1]:
            longest = system.names[lengths.sum(axis=1).argmax()]
            check_waiting(needed * len(jobs), longest, self.time, limits.RECORDS)
            used = int(self.lanes.clock["used"].max()) + 1
            self.lanes = self.lanes._replace(
                jobs=np.zeros((len(jobs), needed * 3 // 2 + 1), records.JOB)
            )
            self.lanes.jobs[:, :used] = jobs[:, :used]
        if not self.loaded:
            lengths[:], self.loaded = 0, True
            kernels.load(system.initial, self.lanes, self.plan)
