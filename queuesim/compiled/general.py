"""Feed the general kernels, and read them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from queuesim import limits
from queuesim.compiled import model, records
from queuesim.compiled.batch import EVENTS_A_CALL, Batch
from queuesim.compiled.initial import InitialState, leaves_for, tournament
from queuesim.compiled.records import RETRYING, TABLES, UNUSED, WAITING
from queuesim.compiled.tree import Tree
from queuesim.model import streams
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import draw
from queuesim.model.streams import repeated, word
from queuesim.model.types import Floats, Ints, Keys
from queuesim.simulation.events import FAILURE
from queuesim.simulation.totals import (
    QUEUE_SUMS,
    PoolTotals,
    Present,
    Requests,
    ServerTotals,
    check_retries,
    check_waiting,
)

_QUEUE_KEYS = {"size_key": streams.SERVICE, "waste_key": streams.WASTE, "route_key": streams.ROUTE}
_QUEUE_KEYS |= {"patience_key": streams.PATIENCE, "backoff_key": streams.BACKOFF}
_POOL_KEYS = {"move_key": streams.SWITCH, "uptime_key": streams.UPTIME}
_POOL_KEYS |= {"repair_key": streams.REPAIR}
_SCALARS = records.SIM.itemsize // 8 - 2 * len(TABLES)  # words, before the tables


class GeneralBatch(Batch):
    """`tables` has each table of `sims`, with a first axis of replications if each has its own."""

    def __init__(
        self, initial: InitialState, tree: Tree, keys: Keys, discount: float, detail: float
    ) -> None:
        super().__init__(system := initial.system, tree, keys, detail)
        count, totals = len(keys), self.totals
        self.sims = sims = np.repeat(initial.sim, count)
        self.addresses = sims.ctypes.data + sims.itemsize * np.arange(count)
        self.tables: dict[str, Any] = {}
        self._words = sims.view(np.int64).reshape(count, -1)
        tables = initial.shared | {n: t[None].repeat(count, 0) for n, t in initial.own.items()}
        tables |= {n: np.zeros((count, size), TABLES[n]) for n, size in initial.own_zeros.items()}
        tables |= {name: np.zeros(size, TABLES[name]) for name, size in initial.scratch.items()}
        tables |= {"histogram": totals.histogram.ravel(), "waits": totals.waits.ravel()}
        self._bind(**tables, connected=np.ones(len(system.queues), np.bool_))
        self._set_keys()
        self._bind(timers=self._first_timers(initial))

        queues, pools = tables["queues"], tables["pools"]
        sims["replication"], sims["log_discount"] = range(count), math.log(discount)
        sims["first_bin"], sims["bins"] = totals.first_bin, totals.histogram.shape[-1]
        sims["row_size"] = totals.histogram[0].size
        if detail:
            queues["countable"] = False
        # A job that was only counted needs a record when it is taken, and one that times out two.
        self._spare = system.servers * initial.queues["countable"].any() + 2
        self._each = 1 + int(np.isfinite(initial.queues["timeout"]).any())
        self._grow(self._each * 64 + self._spare)
        views: dict[str, Any] = {name: queues[name].T for name in (*QUEUE_SUMS, "gone", "retrying")}
        views["pools"] = PoolTotals(*(pools[name].T for name in PoolTotals._fields))
        if system.end_to_end:
            views["requests"] = Requests(*(tables["requests"][n][:, 0] for n in Requests._fields))
        self.totals = totals._replace(lengths=tables["backlog"].T, **views)

        # Each replication has the cache to itself for a while, which is worth a longer block.
        events = max(4 * EVENTS_A_CALL // count, 64)
        if system.continuous:
            self.feeds = [system.sources[q].times(keys, q) for q in system.open_queues]
            self.stride = events / max(system.rates.sum(), 1e-300)
        else:
            self.traffic = Traffic(system, keys)
            self.stride = max(1, int(events / max(system.event_rate, len(system.queues))))

    def set_params(self, params: Floats) -> None:
        self._bind(numbers=self.tree.with_rows(self.tables["nodes"], params))
        pools = len(self.system.pools)
        self.tables["dirty"][:] = [-1] * (pools // 64) + [2 ** (pools % 64) - 1]

    def copy(self, sources: Ints, targets: Ints) -> None:
        super().copy(sources, targets)
        self._words[targets, :_SCALARS] = self._words[sources, :_SCALARS]
        self.sims["replication"][targets] = targets

    def count_by_interval(self, tables: dict[str, Any]) -> None:
        self._bind(**tables)
        self.sims["by_interval"], self.tables["queues"]["countable"] = True, False

    def positions(self) -> Ints:
        return np.array(self.tables["servers"]["position"].T)

    def memory(self, decision: int) -> Floats:
        node = self.tree.nodes[self.tree.roots[decision]]
        return np.array(self.tables["memory"][:, node["memory"] :][:, : node["memory_count"]])

    def by_server(self) -> ServerTotals:
        servers = self.tables["servers"]
        share = self.tables["pools"]["share"][0][servers["pool"]]
        duty = servers["duty"] + servers["ready"] * (self.time - servers["since"])
        busy = (servers["used"] * self.time - servers["busy_offset"]) * share
        return ServerTotals(busy.T, duty.T, servers["served"].T * 1.0)

    def own_jobs(self) -> tuple[Floats, Floats]:
        servers = self.tables["servers"].T
        work = servers["work"] - (self.time - servers["since"]) * servers["rate"]
        return (servers["running"] + servers["waiting"]) * 1.0, work.clip(0)

    def present(self) -> Iterator[Present]:
        for replication, made in enumerate(self.sims["jobs_made"]):
            jobs = self.tables["jobs"][replication, 1 : made + 1]
            jobs = jobs[(jobs["status"] != UNUSED) & (jobs["gone"] == 0)]
            here, delays = jobs["status"] != RETRYING, self.time - jobs["joined"]
            waits = jobs["wait"] + (jobs["status"] == WAITING) * (self.time - jobs["since"])
            ages, waited = (
                self.time - jobs["entered"],
                jobs["waited"] + np.where(here, waits, delays),
            )
            for q in np.unique(jobs["queue"]).tolist():
                own = jobs["queue"] == q
                attempts = delays[own & here], waits[own & here]
                yield Present(q, replication, *attempts, ages[own], waited[own])

    def _bind(self, **tables: Any) -> None:
        """Point each replication's record at these tables."""
        for name, table in tables.items():
            assert (table.dtype, table.flags.c_contiguous) == (TABLES[name], True), name
            self.tables[name], size = table, table.shape[-1]
            steps = np.arange(len(table)) if table.ndim > 1 else 0
            self.sims[name][:, 0] = table.ctypes.data + size * table.itemsize * steps
            self.sims[name][:, 1] = size

    def _set_keys(self) -> None:
        keys, tables = self.keys[:, None], self.tables
        for table, purposes in (tables["queues"], _QUEUE_KEYS), (tables["pools"], _POOL_KEYS):
            by_purpose = word(keys, np.array(list(purposes.values())))
            each = word(by_purpose.T[..., None], np.arange(table.shape[1]))
            for name, own in zip(purposes, each, strict=True):
                table[name] = own
        tables["nodes"]["key"] = self.tree.keys(self.keys)
        self.sims["success_key"] = word(self.keys, np.array([streams.SUCCESS]))

    def _first_timers(self, initial: InitialState) -> Any:
        times = initial.timers[None].repeat(len(self.keys), axis=0)
        for own, pools in zip(times, self.tables["pools"], strict=True) if initial.changes else ():
            failures = own[initial.shared["first_timers"][FAILURE] :]
            for pool in pools[pools["uptime"] > 0]:
                stream = initial.distributions, int(pool["uptime"]), pool["uptime_key"]
                for place, server in enumerate(range(pool["servers"], pool["servers_end"])):
                    failures[server] = draw(*stream, repeated(0, place), 1)[0]
        return tournament(times, leaves_for(times.shape[1]), math.inf)

    def _by_replication(self) -> list[Any]:
        tables = self.tables | {"jobs": self.tables["jobs"][:, : self.sims["jobs_made"].max() + 1]}
        return [table for table in tables.values() if table.ndim > 1]

    def _asking(self) -> tuple[int, float, int]:
        sim = self.sims[self.sims["asking"].argmax()]
        return sim["asking"], sim["now"], sim["options"]

    def _play(self, stop: float) -> None:
        if not self.system.continuous:
            block = self.traffic.block(int(self.time), int(stop - self.time))
            self._run(model.slots, int(self.time), block)
            return
        through = self.system.through(float(stop))
        self._set_arrivals(through)
        self._run(model.instants, float(stop), through, 4 * EVENTS_A_CALL)

    def _set_arrivals(self, through: float) -> None:
        """Every source's next jobs in one table, and each queue's first place in it."""
        arrived, start = [feed(through) for feed in self.feeds], 0
        for q, each in zip(self.system.open_queues, arrived, strict=True):
            self.tables["queues"]["cursor"][:, q] = start + each.starts[:-1]
            start += len(each.times)
        for name in "times", "sizes", "patiences":
            if any(len(getattr(each, name)) for each in arrived):
                parts = [
                    getattr(a, name) if len(getattr(a, name)) else a.times * np.nan for a in arrived
                ]
                self._bind(**{f"arrival_{name}": np.concatenate(parts) if parts[1:] else parts[0]})

    def _run(self, kernel: Callable[..., bool], *arguments: Any) -> None:
        sims, names, done = self.sims, self.system.names, False
        while not done:
            done = self._call(kernel, self.addresses, *arguments)
            if self.system.retries:
                worst = self.tables["queues"]["retries"].max(axis=0).argmax()
                offered = self.tables["requests"]["arrived"].max() + self.system.initial.sum()
                check_retries(sims["retries"].max(), offered, names[worst], sims["now"].max())
            if (needed := int((sims["in_use"] + sims["reserve"]).max())) >= sims["enough"][0]:
                longest = names[(self.totals.lengths + self.totals.retrying).sum(axis=1).argmax()]
                check_waiting(needed * len(sims), longest, sims["now"].max(), limits.RECORDS)
                self._grow(2 * self._each * needed + self._spare)

    def _grow(self, size: int) -> None:
        """Make room for this many jobs in each replication, and for their lines."""
        system, sims = self.system, self.sims
        lines = min(size, system.servers * len(system.queues)) * sims["own_lines"][0]
        lines += records.SHARED_LINES + len(system.queues)
        for name, length in ("jobs", size + 1), ("lines", lines):
            used = sims[f"{name}_made"].max() + 1
            larger = np.zeros((len(sims), length), TABLES[name])
            larger[:, :used] = self.tables[name][:, :used]
            self._bind(**{name: larger})
        sims["enough"] = (size - self._spare) // self._each
