"""Set up the arrays of a plain system's kernels, and feed them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from queuesim.compiled.lanes import EVENTS_A_CALL, Lanes, joined
from queuesim.compiled.one_server import continuous, slotted
from queuesim.compiled.one_server.packets import NO_RINGS, by_lane, with_room
from queuesim.compiled.views import View
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import pack
from queuesim.model.streams import SCHEDULER, SERVICE, SWITCH, WASTE, stream
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import QUEUE_SUMS, Present

_UNTIMED = 65  # departures that wait to be timed together


class LockStep(Lanes):
    view: View

    def retune(self, params: Floats) -> None:
        self.view = self.view._replace(params=np.array(params, np.float64, order="C"))

    def positions(self) -> Ints:
        return self.view.position[None].copy()

    def present(self) -> Iterator[Present]:
        rings = by_lane(self.rings)
        for q, lane in np.argwhere(self.totals.lengths).tolist() if rings else ():
            places = self.rings.heads[q, lane] + np.arange(self.totals.lengths[q, lane])
            delays = self.time - rings[q][lane].take(places, mode="wrap")
            waits = np.append(delays[0] - self._time_served(q, lane), delays[1:])
            yield Present(q, lane, delays, waits, delays, waits)

    def sample_view(self) -> View:
        return self.view

    def _time_served(self, q: int, lane: int) -> float:
        return 0.0

    def _prepare(self) -> None:
        system, layout, lanes = self.system, self.layout, len(self.keys)
        nodes, shape = len(layout.nodes), (len(system.queues), lanes)
        self.aged, self.rings = "ages" in self.reads, NO_RINGS
        self.tracked = self.aged or self.detail > 0
        step = np.zeros(lanes, np.int64)
        self.view = View(
            self.totals.lengths,
            np.ones(shape, np.bool_),
            np.zeros(shape),
            np.zeros(lanes, np.int64),
            np.zeros(lanes) if system.continuous else step,
            step,
            stream(self.keys, SCHEDULER, 0),
            np.zeros(lanes, np.int64),
            np.zeros((nodes, lanes + 1), np.uint64),
            np.zeros(nodes, np.int64),
            system.pool_rates[0],
            layout.params,
            np.zeros((layout.rows[-1, 1], lanes)),
            layout.rows,
            np.zeros(2, np.int64),
        )

    def _by_lane(self) -> list[Any]:
        view, sums = self.view, [getattr(self.totals, name) for name in QUEUE_SUMS]
        ends = [self.rings.heads, self.rings.tails] if len(self.rings.sizes) else []
        arrays = [view.lengths, view.position, view.time, view.step, view.memory, *sums, *ends]
        return [array.T for array in arrays] + by_lane(self.rings)

    def _asking(self) -> tuple[int, float]:
        node, lane = self.view.asking
        return node, self.view.time[lane]

    def _make_room(self, coming: Ints) -> None:
        self.rings = with_room(self.rings, self.system, self.totals.lengths, coming, self.time)

    def _run(self, kernel: Callable[..., None], *arguments: Any) -> None:
        self.view.asking[0] = -1
        self._call(kernel, *arguments, self.tree, self.view, self.rings, self.totals)


class SlottedLanes(LockStep):
    def _prepare(self) -> None:
        super()._prepare()
        system, (moving, working) = self.system, np.zeros((2, len(self.keys)), np.int64)
        departures = np.empty(EVENTS_A_CALL + 1 if self.tracked else 0)
        self.traffic = Traffic(system, self.keys)
        self.servers = slotted.Servers(
            system.buffers, system.switchover, self.discount, self.aged, moving, working, departures
        )

    def _by_lane(self) -> list[Any]:
        return [*super()._by_lane(), self.servers.moving]

    def _play(self, stop: float) -> None:
        block = self.traffic.block(int(self.time), int(stop - self.time))
        coming = slotted.count(block.arrivals, self.totals.arrived)
        if self.tracked:
            self._make_room(np.minimum(coming, self.system.buffers + int(stop - self.time)))
        self._run(slotted.play, int(self.time), block, self.servers)


class ContinuousLanes(LockStep):
    def _prepare(self) -> None:
        super()._prepare()
        system, keys, queues = self.system, self.keys, range(len(self.system.queues))
        moves = [move for move in system.moves if move]
        uses = [(use, q) for use in (SERVICE, WASTE) for q in queues] + [(SWITCH, 0)] * len(moves)
        self.stride *= 2  # a job is two of the events that it counts
        self.feeds = [source.times(keys, q) for q, source in enumerate(system.sources)]
        self.clocks = continuous.Clocks(
            system.buffers,
            pack(system.services + moves),
            math.log(self.discount),
            system.rounding,
            self.aged,
            np.array([stream(keys, *use) for use in uses]),
            np.zeros((len(uses), len(keys)), np.int64),
            np.zeros(len(keys)),
            np.full(len(keys), -1),
            np.zeros(len(keys)),
            np.zeros(self.totals.lengths.shape, np.int64),
            np.empty((*self.totals.lengths.shape, _UNTIMED * self.tracked, 2)),
        )

    def _by_lane(self) -> list[Any]:
        clocks = self.clocks
        return [*super()._by_lane(), clocks.drawn.T, clocks.free, clocks.working, clocks.began]

    def _time_served(self, q: int, lane: int) -> float:
        return float((self.time - self.clocks.began[lane]) * (self.clocks.working[lane] == q))

    def _play(self, stop: float) -> None:
        stop = self.system.through(stop)
        times, cursors, counts = joined([feed(stop) for feed in self.feeds], len(self.keys))
        if self.tracked:
            self._make_room(np.minimum(counts.max(axis=1), self.system.buffers + _UNTIMED))
        self._run(continuous.play, float(stop), times, cursors, self.clocks)
