"""The arrays of a system at time 0."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from queuesim.compiled.general import records
from queuesim.compiled.general.records import Lane, Plan
from queuesim.compiled.tree import IDLES, KIND, LEAF, Layout
from queuesim.compiled.views import QUESTION, Sight
from queuesim.model import streams
from queuesim.model.durations import Duration, pack
from queuesim.model.streams import word
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.simulation.totals import Totals

_OF_JOBS = {"ages", "sizes", "_work", "_activities"}
_LOCAL = {"lengths", "connected", "rates", "params", "server", "pool"}


class Blueprint:
    """One lane's records, and the lists that they index."""

    def __init__(self, system: System, reads: frozenset[str]) -> None:
        self.system, self.lists, self.bounds = system, list[int](), list[float]()
        self.durations: list[Duration] = list(system.services)
        self.queues = np.zeros(len(system.queues), records.QUEUE)
        self.pools = np.zeros(len(system.pools), records.POOL)
        for q, (record, queue) in enumerate(zip(self.queues, system.queues, strict=True)):
            record["discipline"] = records.DISCIPLINES[queue.discipline]
            record["patience"] = self._index(system.patiences[q])
            self._list(record, "pools", np.flatnonzero(system.speeds[:, q]))
            self._list(record, "rivals", system.rivals[q])
            self._list(record, "routes", *system.routes(q))
        self.queues["pool"] = system.speeds.argmax(axis=0)
        self.queues["buffer"], self.queues["deadline"] = system.buffers, system.deadlines
        self.reads, free = reads, list[int]()
        own = ((system.speeds > 0).sum(axis=0) == 1) & (self.queues["discipline"] == records.FIFO)
        own &= [not (rivals or reads & _OF_JOBS) for rivals in system.rivals]
        for p, (record, pool) in enumerate(zip(self.pools, system.pools, strict=True)):
            move = system.moves[p]
            record["move"], record["slots"] = self._index(move), move.mean if move else 0
            serves, record["preemptive"] = system.speeds[p] > 0, pool.preemptive
            if pool.preemptive and pool.count == 1 and own[serves].all():
                record["solo"] = self.queues["solo"][serves] = 1
            record["word"] = record["first_free"] = len(free)
            free += _ones(pool.count)
            self._list(record, "queues", np.flatnonzero(serves))
        self.pools["free"], self.pools["servers_end"] = system.counts, system.counts.cumsum()
        self.pools["servers"] = system.counts.cumsum() - system.counts
        self.free, self.servers = np.array(free), np.zeros(system.servers, records.SERVER)
        self.servers["pool"] = np.arange(len(system.pools)).repeat(system.counts)

    def plan(self, layout: Layout, discount: float, totals: Totals) -> Plan:
        system, reads = self.system, self.reads
        shows_jobs = bool(reads & {"ages", "sizes"})
        orders = {queue.discipline for queue in system.queues}
        alike = orders == {"fifo"} and not any(system.patiences) and not system.logged_sizes
        apart = (system.speeds > 0).sum(axis=0).max() == 1 and not system.conflicts
        steady = system.continuous and not system.switches and "shortest" not in orders
        basic = apart and orders == {"fifo"} and discount == 1 and (system.speeds.any(axis=0)).all()
        basic = basic and not any(system.patiences) and not system.switches
        return Plan(
            np.array(self.lists, np.uint32),
            np.array(self.bounds),
            system.speeds,
            pack(self.durations),
            np.array(system.open_queues, np.int64),
            math.log(discount),
            system.rounding,
            totals.first_bin,
            () if basic else (True,),
            system.continuous,
            system.routed,
            counting=alike and not shows_jobs and not totals.histogram.size,
            shows_jobs=shows_jobs,
            idles=bool(layout.nodes[layout.nodes[:, KIND] == LEAF, IDLES].all()),
            preempts=bool((self.pools["preemptive"] > self.pools["solo"]).any()),
            local=bool(apart and steady and len(layout.nodes) == 1 and reads <= _LOCAL),
        )

    def lanes(self, layout: Layout, keys: Keys, totals: Totals) -> Lane:
        system, count = self.system, len(keys)

        def each(array: Any) -> Any:
            return array[None].repeat(count, axis=0)

        queues, pools = each(self.queues), each(self.pools)
        for name, purpose in [
            *(("size_key", streams.SERVICE), ("waste_key", streams.WASTE)),
            *(("route_key", streams.ROUTE), ("patience_key", streams.PATIENCE)),
        ]:
            queues[name] = _keys(keys, purpose, len(self.queues))
        pools["move_key"] = _keys(keys, streams.SWITCH, len(self.pools))
        clock, question = np.zeros(count, records.CLOCK), np.zeros((count, 1), QUESTION)
        clock["free"], clock["decided"] = system.servers, 1
        clock["success_key"] = word(keys, np.array([streams.SUCCESS]))
        question["key"], question["node"] = word(keys, np.array([streams.SCHEDULER]))[:, None], -1
        # The last timer, for patience, goes off at once, which makes time 0 an instant.
        timers = system.servers + len(system.open_queues) + 1
        leaves = 1 << (timers - 1).bit_length()
        times = np.full(2 * leaves, np.inf)
        times[(leaves + timers - 1) >> np.arange(leaves.bit_length())] = 0
        shape = system.speeds.shape
        sight = Sight(
            question,
            np.zeros((count, 1), np.float64 if system.continuous else np.int64),
            np.zeros((count, *shape), np.int64),
            np.zeros(shape),
            np.zeros(shape),
            system.pool_rates,
            np.array([np.flatnonzero(own)[[0, -1]] + [0, 1] for own in system.speeds]),
            np.zeros(queues.shape, np.int64),
            np.ones(len(self.queues), np.bool_),
            np.zeros(queues.shape),
            each((system.speeds > 0).argmax(axis=1).repeat(system.counts)),
            np.zeros((count, system.servers), np.int64),
            layout.params,
            np.zeros((count, layout.rows[-1, 1])),
            layout.rows,
        )
        return Lane(
            clock,
            queues,
            pools,
            each(self.servers),
            np.zeros((count, 1), records.JOB),
            each(self.free),
            each(np.array(_ones(len(self.pools)))),
            each(times),
            np.zeros(timers, np.uint32),
            np.zeros(system.servers, records.FINISHED),
            np.zeros(256, records.TALLY),
            totals.histogram,
            totals.waits,
            sight,
        )

    def _index(self, duration: Duration | None) -> int:
        self.durations += [duration] if duration else []
        return len(self.durations) - 1 if duration else 0

    def _list(self, record: Any, name: str, items: Iterable[Any], bounds: Any = None) -> None:
        record[name] = len(self.lists)
        self.lists.extend(items)
        self.bounds += bounds or [0.0] * (len(self.lists) - len(self.bounds))
        record[f"{name}_end"] = len(self.lists)


def _ones(bits: int) -> list[int]:
    """Words in which this many bits are 1."""
    return [-1] * (bits // 64) + [2 ** (bits % 64) - 1]


def _keys(keys: Keys, purpose: int, count: int) -> Any:
    """[lane, index]: the keys of that many streams for one purpose."""
    return word(word(keys[:, None], np.array([purpose])), np.arange(count))
