"""Set up the kernels' arrays, and feed them traffic a block at a time.

A block takes well under a millisecond, which keeps it in cache and lets Ctrl-C through.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from queuesim.engines.compiled import continuous, slotted
from queuesim.engines.compiled.decisions import ADDRESS, NUMBERS, STRIDE, Layout, Tree
from queuesim.engines.compiled.hooks import BadChoice, View, address
from queuesim.engines.compiled.packets import NO_RINGS, with_room
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import pack
from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Policy, reads_ages
from queuesim.model.streams import MIXTURE, SCHEDULER, SERVICE, SWITCH, WASTE, stream
from queuesim.model.system import System
from queuesim.model.totals import Totals
from queuesim.model.types import Floats, Ints, Keys

EVENTS_A_CALL = 2**16  # slots or events, over all lanes


class CompiledEngine:
    """Raises `CannotCompile` at once for a scheduler that Numba does not accept."""

    def __init__(self, system: System, policy: Policy) -> None:
        self.system, self.layout, self.aged = system, Layout(policy), reads_ages(policy)
        view = self.start(np.zeros(1, np.uint64)).view
        for node, part in zip(self.layout.nodes, self.layout.policies, strict=True):
            if isinstance(part, Scheduler):
                node[ADDRESS] = address(part, view)

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> "Lanes":
        return (ContinuousLanes if self.system.continuous else SlottedLanes)(
            self, keys, discount, detail
        )


class Lanes:
    def __init__(self, engine: CompiledEngine, keys: Keys, discount: float, detail: float) -> None:
        system, layout, lanes = engine.system, engine.layout, len(keys)
        nodes, shape = len(layout.nodes), (len(system.queues), lanes)
        self.system, self.layout, self.tracked = system, layout, engine.aged or detail > 0
        self.totals, self.rings, self.time = Totals.start(system, lanes, detail), NO_RINGS, 0.0
        step = np.zeros(lanes, np.int64)
        self.view = View(
            self.totals.lengths,
            np.ones(shape, np.bool_),
            np.zeros(shape),
            np.zeros(lanes, np.int64),
            np.zeros(lanes) if system.continuous else step,
            step,
            stream(keys, SCHEDULER, 0),
            np.zeros(lanes, np.int64),
            np.zeros((nodes, lanes + 1), np.uint64),
            np.zeros(nodes, np.int64),
            layout.params,
            np.zeros((layout.rows[-1, 1], lanes)),
            layout.rows,
            np.zeros(2, np.int64),
        )
        self.tree = Tree(
            layout.nodes,
            layout.shapes,
            layout.numbers,
            layout.bounds.repeat(lanes, axis=1),
            np.array([stream(keys, MIXTURE, depth) for depth in range(layout.depth or 1)]),
            np.zeros((nodes, lanes), np.int64),
            np.zeros((nodes, lanes), np.int64),
            np.zeros(lanes, np.int64),
            np.zeros(lanes),
            np.zeros(nodes),
        )
        self._prepare(keys, float(discount), engine.aged)

    def remix(self, mixtures: Floats) -> None:
        if mixtures.ndim == 2:
            self.tree.bounds[1 : 1 + mixtures.shape[1]] = mixtures.cumsum(axis=1).T
            return
        nodes, shared = self.layout.nodes.copy(), self.layout.numbers
        nodes[0, NUMBERS], nodes[0, STRIDE] = len(shared), mixtures[0].size
        self.tree = self.tree._replace(nodes=nodes, numbers=np.append(shared, mixtures))

    def advance(self, until: float) -> None:
        stride = self.system.stride(max(EVENTS_A_CALL // len(self.view.step), 16))
        while self.time < until:
            stop = min(self.time + stride, until)
            self._play(stop)
            self.time = stop

    def _prepare(self, keys: Keys, discount: float, aged: bool) -> None:
        raise NotImplementedError

    def _play(self, stop: float) -> None:
        raise NotImplementedError

    def _make_room(self, coming: Ints) -> None:
        self.rings = with_room(self.rings, self.system, self.totals.lengths, coming, self.time)

    def _call(self, kernel: Callable[..., None], *arguments: Any) -> None:
        self.view.asking[0] = -1
        try:
            kernel(*arguments, self.tree, self.view, self.rings, self.totals)
        except Exception as error:
            node, lane = self.view.asking
            if node < 0 or not isinstance(scheduler := self.layout.policies[node], Scheduler):
                raise
            time, queues = self.view.time[lane], len(self.system.queues)
            if isinstance(error, BadChoice):
                raise scheduler.bad_choice(error.args[0], time, queues) from None
            raise scheduler.failure(error, time) from error


class SlottedLanes(Lanes):
    def _prepare(self, keys: Keys, discount: float, aged: bool) -> None:
        system, (moving, working) = self.system, np.zeros((2, len(keys)), np.int64)
        departures = np.empty(EVENTS_A_CALL + 1 if self.tracked else 0)
        self.traffic = Traffic(system, keys)
        self.servers = slotted.Servers(
            system.buffers, system.switchover, discount, aged, moving, working, departures
        )

    def _play(self, stop: float) -> None:
        block = self.traffic.block(int(self.time), int(stop - self.time))
        coming = slotted.count(block.arrivals, self.totals.arrived)
        if self.tracked:
            self._make_room(np.minimum(coming, self.system.buffers + int(stop - self.time)))
        self._call(slotted.play, int(self.time), block, self.servers)


class ContinuousLanes(Lanes):
    def _prepare(self, keys: Keys, discount: float, aged: bool) -> None:
        system, queues = self.system, range(len(self.system.queues))
        moves = [system.switch_time] if system.switch_time else []
        uses = [(use, q) for use in (SERVICE, WASTE) for q in queues] + [(SWITCH, 0)] * len(moves)
        self.feeds = [source.times(keys, q) for q, source in enumerate(system.sources)]
        self.clocks = continuous.Clocks(
            system.buffers,
            pack(system.services + moves),
            math.log(discount),
            aged,
            np.array([stream(keys, *use) for use in uses]),
            np.zeros((len(uses), len(keys)), np.int64),
            np.zeros(len(keys)),
            np.full(len(keys), -1),
        )

    def _play(self, stop: float) -> None:
        times, starts, _ = zip(*(feed(stop) for feed in self.feeds), strict=True)
        edges = np.array(starts)
        if self.tracked:
            self._make_room(np.minimum(np.diff(edges).max(axis=1), self.system.buffers + 1))
        cursors = edges[:, :-1] + (edges[:, -1].cumsum() - edges[:, -1])[:, None]
        self._call(continuous.play, float(stop), np.concatenate(times), cursors, self.clocks)
