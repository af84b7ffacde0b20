"""Feed the fast path for a single server in slots, and read it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from queuesim.compiled import slotted_kernel as kernel
from queuesim.compiled.batch import EVENTS_A_CALL, Batch
from queuesim.compiled.rings import NO_RINGS, by_replication, with_room
from queuesim.compiled.tree import Tree
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.streams import SCHEDULER, stream
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.policy import FIXED
from queuesim.simulation.accounts import discounted
from queuesim.simulation.totals import Present, ServerTotals


class SlottedBatch(Batch):
    def __init__(
        self, system: System, tree: Tree, aged: bool, keys: Keys, discount: float, detail: float
    ) -> None:
        super().__init__(system, tree, keys, detail)
        count, nodes, totals = len(keys), tree.roots[1], self.totals
        self.stride = system.stride(max(EVENTS_A_CALL // count, 16))
        self.tracked, self.rings, self.traffic = aged or detail > 0, NO_RINGS, Traffic(system, keys)
        self.view = view_of(system, tree, keys, totals.lengths)
        self.sums = kernel.Sums(*(getattr(totals, name) for name in kernel.Sums._fields))
        (moving, working, drawn), departures = np.zeros((3, count), np.int64), np.empty(0)
        if self.tracked:
            departures = np.empty(EVENTS_A_CALL + 1)
        self.servers = kernel.Servers(
            system.buffers, system.switchover, discount, aged, moving, working, departures
        )
        held, left = np.zeros((2, nodes, count), np.int64)
        streams = np.ascontiguousarray(tree.keys(keys).T if nodes > 1 else keys[None])
        scratch = drawn, np.zeros(count), np.zeros(nodes)
        bounds = np.ones((nodes, count))
        self.mixtures = kernel.Mixtures(tree.shapes, bounds, streams, held, left, *scratch)
        for node in tree.nodes[tree.nodes["kind"] == FIXED]:
            weights = tree.numbers[node["params"] :][: node["parts"]]
            bounds[node["first"] :][: node["parts"]] = weights.cumsum()[:, None]

    def set_params(self, params: Floats) -> None:
        if self.tree.nodes[0]["kind"] == FIXED:
            self.mixtures.bounds[1 : 1 + params.shape[1]] = params.cumsum(axis=1).T
        else:
            self.view = self.view._replace(numbers=self.tree.with_rows(self.view.nodes, params))

    def positions(self) -> Ints:
        return self.view.position[None].copy()

    def by_server(self) -> ServerTotals:
        pools, served = self.totals.pools, self.totals.served.sum(axis=0, keepdims=True)
        return ServerTotals(pools.busy.copy(), pools.duty.copy(), served)

    def present(self) -> Iterator[Present]:
        rings = by_replication(self.rings)
        for q, replication in np.argwhere(self.totals.lengths).tolist() if rings else ():
            places = self.rings.heads[q, replication] + np.arange(
                self.totals.lengths[q, replication]
            )
            delays = self.time - rings[q][replication].take(places, mode="wrap")
            yield Present(q, replication, delays, delays, delays, delays)

    def advance(self, until: float) -> None:
        super().advance(until)
        pools = self.totals.pools
        pools.busy[0] = self.totals.busy.sum(axis=0)
        pools.duty[:] = pools.asked[:] = self.time
        pools.paid[:] = discounted(0, self.time, math.log(self.servers.discount), False)

    def _by_replication(self) -> list[Any]:
        view, mixtures, totals = self.view, self.mixtures, self.totals
        ends = [self.rings.heads, self.rings.tails] if len(self.rings.sizes) else []
        arrays = [view.position, view.memory, mixtures.held, mixtures.left, self.servers.moving]
        arrays += [totals.lengths, totals.area, totals.dropped, totals.arrived, totals.served]
        arrays += [totals.busy, totals.delay, totals.pools.busy, *ends]
        return [array.T for array in arrays] + by_replication(self.rings)

    def _asking(self) -> tuple[int, float, int]:
        node, replication = self.view.asking
        return node, self.view.time[replication], len(self.system.queues)

    def _play(self, stop: float) -> None:
        start, slots = int(self.time), int(stop - self.time)
        block = self.traffic.block(start, slots)
        coming = kernel.count(block.arrivals, self.totals.arrived)
        if self.tracked:
            coming = np.minimum(coming, self.system.buffers + slots)
            self.rings = with_room(self.rings, self.system, self.totals.lengths, coming, self.time)
        self.view.asking[0] = -1
        state = self.servers, self.mixtures, self.view, self.rings, self.sums
        self._call(kernel.play, start, block, *state)


def view_of(system: System, tree: Tree, keys: Keys, lengths: Ints) -> kernel.View:
    count, nodes = len(keys), tree.roots[1]
    position, time, choice = np.zeros((3, count), np.int64)
    return kernel.View(
        lengths,
        np.ones(lengths.shape, np.bool_),
        np.zeros(lengths.shape),
        position,
        time,
        stream(keys, SCHEDULER, 0),
        choice,
        np.zeros((nodes, count + 1), np.uint64),
        np.zeros(nodes, np.int64),
        system.pool_rates[0],
        tree.nodes.copy(),
        tree.numbers,
        np.zeros((tree.memory, count)),
        np.zeros(2, np.int64),
    )
