"""One replication's tables at time 0, apart from its random keys."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from queuesim.compiled import records
from queuesim.compiled.records import NOBODY, SHARED_LINES
from queuesim.compiled.tree import RULE, Tree
from queuesim.model.durations import Duration, Exponential, pack
from queuesim.model.system import System, as_duration
from queuesim.model.types import Floats
from queuesim.policies.hooks import DISPATCHER, SCHEDULER
from queuesim.simulation import events
from queuesim.simulation.entities import FIFO
from queuesim.simulation.settings import factors_of, pool_settings, queue_settings, switches

Reads = dict[str, frozenset[str]]  # the fields that some rule reads, by the hook's name
_OF_JOBS = {"ages", "sizes", "work", "activities"}
_OF_A_POOL = {"lengths", "connected", "rates", "params", "server", "pool"}


class InitialState:
    """`own` are the tables that each replication has a copy of, and `shared` the rest."""

    def __init__(self, system: System, tree: Tree, reads: Reads) -> None:
        self.system, self.reads = system, reads[SCHEDULER.name]
        self._lists, self._bounds = list[int](), list[float]()
        self._distributions: list[Duration] = list(system.services)
        self.sim = sim = _records(records.SIM, [switches(system, tree.policy)])[0]
        self.changes = sim["scales"] or any(pool.varies for pool in system.pools)
        self.queues = self._queues()
        self.pools = self._pools()
        self.servers = self._servers()
        teams, members = self._teams()
        self._list(sim, "sources", system.open_queues)
        self._set_switches(tree, "fewest" in reads[DISPATCHER.name])
        shifts, (owners, self.timers) = self._shifts(), self._timers(tree.policy.interval)

        lines = np.zeros(SHARED_LINES + len(self.queues), records.LINE)
        lines["index"], lines["ranked"][SHARED_LINES:] = range(len(lines)), self.queues["ranked"]
        lines["ranked"][[records.DISPLACED, records.BACKING_OFF]] = True
        sim["lines_made"] = len(lines) - 1
        queues, servers, cells = len(self.queues), len(self.servers), system.speeds.size
        self.own = {
            **{"queues": self.queues, "pools": self.pools, "servers": self.servers, "lines": lines},
            **{
                "teams": teams,
                "members": members,
                "nodes": tree.nodes,
                "turns": self._turns(teams),
            },
            "jobs": _records(records.JOB, [{"due": math.inf}]),
            "dirty": np.array([-1] * (len(self.pools) // 64) + [2 ** (len(self.pools) % 64) - 1]),
            "backlog": system.initial,
        }
        self.own_zeros = {"requests": 1, "lengths": cells, "memory": tree.memory}
        self.own_zeros |= dict.fromkeys(["team_servers", "team_jobs"], len(members))
        outages = [{"pool": p, "servers": o.servers, "lasts": o.lasts} for p, o in system.outages]
        distributions = pack(self._distributions)
        self.distributions = distributions
        self.shared = {
            **{"lists": np.array(self._lists, np.uint32), "bounds": np.array(self._bounds)},
            **{"speeds": system.speeds.ravel(), "rates": system.pool_rates.ravel()},
            **{"numbers": tree.numbers, "shapes": tree.shapes, "shifts": shifts, "events": owners},
            "first_timers": owners["kind"].searchsorted(range(events.IMPATIENCE + 1)),
            "outages": _records(records.OUTAGE, outages),
            "factors": np.array(factors_of(system)),
            "distribution_starts": distributions.starts,
            "distribution_numbers": distributions.numbers,
        }
        self.scratch = {"instant": len(owners), "tallies": 256, "weights": len(tree.nodes)}
        self.scratch |= {"ages": cells, "sizes": cells, "work": max(queues, servers)}
        self.scratch |= dict.fromkeys(["passed", "positions", "activities", "team_speeds"], servers)

    def _queues(self) -> Any:
        system, sim = self.system, self.sim
        queues = _records(records.QUEUE, queue_settings(system))
        for q, (record, queue) in enumerate(zip(queues, system.queues, strict=True)):
            record["patience"] = self._place(system.patiences[q])
            record["backoff"] = self._place(system.backoffs[q])
            if system.continuous and isinstance(size := system.services[q], Exponential):
                record["exponential_mean"] = size.mean
            record["factor"] = queue.retry.factor if queue.retry else 1
            self._list(record, "pools", np.flatnonzero(system.speeds[:, q]))
            self._list(record, "rivals", system.rivals[q])
            self._list(record, "routes", *system.routes(q))
        queues["initial"], queues["team"] = system.initial, system.team_of
        queues["watched"] = (queues["patience"] > 0) | np.isfinite(queues["timeout"])
        # A list would be slow to take in, by age, all the jobs of a server that leaves.
        queues["ranked"] = (queues["discipline"] != FIFO) | (self.changes and sim["own_lines"])
        if not (sim["fleet"] or sim["clients"] or self.reads & {"ages", "sizes"}):
            numbered = system.unbuffered | (not system.continuous)  # with no gaps where jobs drop
            queues["countable"] = numbered & ~queues["ranked"] & ~queues["watched"]
            queues["countable"][list(system.logged_sizes)] = False
        return queues

    def _pools(self) -> Any:
        system, queues = self.system, self.queues
        pools = _records(records.POOL, pool_settings(system))
        pools["servers_end"] = system.counts.cumsum()
        pools["servers"] = pools["servers_end"] - system.counts
        pools["leaves"], pools["free"] = list(map(leaves_for, system.counts)), system.first_counts
        alone = (queues["pools_end"] - queues["pools"] == 1) & ~system.in_conflict
        simple = alone & ~queues["ranked"] & (not (self.sim["fleet"] or self.reads & _OF_JOBS))
        for record, pool, move, serves in zip(
            pools, system.pools, system.moves, system.speeds > 0, strict=True
        ):
            record["move"], record["move_slots"] = self._place(move), move.mean if move else 0
            record["uptime"] = self._place(as_duration(pool.uptime))
            record["repair"] = self._place(as_duration(pool.repair))
            record["startup"], record["min_count"] = pool.startup, pool.min_count
            record["resumes"] = pool.on_failure == "resume"
            record["first_queue"], record["last_queue"] = np.flatnonzero(serves)[[0, -1]]
            record["no_choice"] = serves.sum() == 1 and not system.channels
            self._list(record, "queues", np.flatnonzero(serves))
            if pool.preemptive and pool.most == 1 and simple[serves].all():
                record["in_place"] = queues["in_place"][serves] = True
        return pools

    def _servers(self) -> Any:
        servers = np.zeros(self.system.servers, records.SERVER)
        servers["number"], servers["due"], servers["factor"] = range(len(servers)), math.inf, 1
        pools = self.pools.repeat(self.system.counts)
        servers["pool"], servers["position"] = pools["number"], pools["first_queue"]
        for flag in "on_duty", "wanted", "started", "ready", "paid", "free":
            servers[flag] = servers["number"] - pools["servers"] < pools["count"]
        return servers

    def _teams(self) -> tuple[Any, Any]:
        system, servers, members = self.system, self.servers, [np.zeros(0, records.MEMBER)]
        firsts = np.unique(system.team_of, return_index=True)[1]  # a queue of each team
        firsts = firsts if self.sim["dispatches"] else firsts[:0]
        teams, start = np.zeros(len(firsts), records.TEAM), 0
        for number, (team, q) in enumerate(zip(teams, firsts, strict=True)):
            numbers = np.flatnonzero(system.speeds[servers["pool"], q])
            members.append(own := np.zeros(len(numbers), records.MEMBER))
            own["server"], own["team"], own["place"] = numbers, number, -1
            own["next"] = servers["member"][numbers]
            servers["member"][numbers] = 1 + start + np.arange(len(numbers))
            team["start"], team["end"] = start, (start := start + len(numbers))
            team["leaves"], team["stale"] = leaves_for(len(numbers)), True
        return teams, np.concatenate(members)

    def _turns(self, teams: Any) -> Any:
        """Tournaments, one after another. The first has no one in it."""
        trees = [np.full(2, NOBODY)]

        def place(turns: Any, leaves: int) -> int:
            trees.append(tournament(turns, leaves, NOBODY))
            return sum(map(len, trees[:-1]))

        for pool in self.pools:
            pool["free_turns"] = place(pool["servers"] + np.arange(pool["count"]), pool["leaves"])
            pool["own_turns"] = place([], pool["leaves"]) if self.sim["dispatches"] else 0
        for team in teams:
            team["fewest"] = place([], team["leaves"])
        return np.concatenate(trees)

    def _set_switches(self, tree: Tree, finds_fewest: bool) -> None:
        system, sim, queues, pools = self.system, self.sim, self.queues, self.pools
        sim["rounding"], sim["interval"] = system.rounding, tree.policy.interval
        sim["free"], sim["asking"], sim["impatience_timer"] = pools["free"].sum(), -1, math.inf
        _, sim["dispatcher"], sim["scaler"] = tree.roots
        schedulers = tree.nodes[: tree.roots[1]]
        sim["idles"] = schedulers["idles"][schedulers["kind"] == RULE].all()
        sim["puts_back"] = (pools["preemptive"] & ~pools["in_place"]).any()
        sim["finds_fewest"] = finds_fewest
        apart = (queues["pools_end"] - queues["pools"] <= 1).all() and not system.conflicts
        steady = system.continuous and not (
            system.switches or sim["fleet"] or queues["ranked"].any()
        )
        sim["answers_stand"] = (
            apart and steady and len(schedulers) == 1 and self.reads <= _OF_A_POOL
        )

    def _shifts(self) -> Any:
        shifts: list[tuple[float, int]] = []
        for record, pool in zip(self.pools, self.system.pools, strict=True):
            if roster := pool.roster:
                record["roster"], record["changes"] = len(shifts), 1
                shifts += zip(roster.starts, roster.counts, strict=True)
                record["roster_end"], record["period"] = len(shifts), roster.period or math.inf
        return np.array(shifts, records.SHIFT)

    def _timers(self, interval: float) -> tuple[Any, Floats]:
        """Each timer's event, and when it first rings. A kind has timers only if it is needed."""
        system, pools, sim = self.system, self.system.pools, self.sim
        never = np.full(system.servers, math.inf)

        def second_start(roster: Any) -> float:
            return float([*roster.starts, roster.period or math.inf][1]) if roster else math.inf

        failing = never[: system.servers * any(pool.uptime for pool in pools)]
        starting = sim["scales"] and any(pool.startup for pool in pools)
        times: dict[int, Any] = {
            events.COMPLETION: never,
            events.RECOVERY: never if system.outages else [],
            events.REPAIR: failing,
            events.STARTUP: never if starting else [],
            events.ROSTER: [second_start(pool.roster) for pool in pools] if self.changes else [],
            events.FAILURE: failing,
            events.OUTAGE: [outage.at for _, outage in system.outages],
            events.SCALING: [interval if p.max_count else math.inf for p in pools if sim["scales"]],
            events.START: [0.0],
            events.RETRY: [math.inf] * system.retries,
            events.ARRIVAL: [math.inf] * len(system.open_queues),
            events.IMPATIENCE: [math.inf] * bool(self.queues["watched"].any()),
        }
        owners = np.zeros(sum(map(len, times.values())), records.EVENT)
        owners["kind"] = np.repeat(list(times), list(map(len, times.values())))
        owners["owner"] = np.concatenate([np.arange(len(each)) for each in times.values()])
        return owners, np.concatenate(list(times.values()))

    def _place(self, distribution: Duration | None) -> int:
        self._distributions += [distribution] if distribution else []
        return len(self._distributions) - 1 if distribution else 0

    def _list(self, record: Any, name: str, items: Iterable[Any], bounds: Any = None) -> None:
        record[name] = len(self._lists)
        self._lists.extend(items)
        self._bounds += bounds or [0.0] * (len(self._lists) - len(self._bounds))
        record[f"{name}_end"] = len(self._lists)


def tournament(values: Any, leaves: int, nothing: Any) -> Any:
    """Along the last axis; see calendar.py."""
    values = np.asarray(values, type(nothing))
    tree = np.full((*values.shape[:-1], 2 * int(leaves)), nothing)
    tree[..., leaves : leaves + values.shape[-1]] = values
    while (leaves := leaves // 2) > 0:
        below = tree[..., 2 * leaves : 4 * leaves]
        tree[..., leaves : 2 * leaves] = np.minimum(below[..., ::2], below[..., 1::2])
    return tree


def leaves_for(count: int) -> int:
    return 1 << max(int(count) - 1, 0).bit_length()


def _records(kind: Any, rows: list[dict[str, Any]]) -> Any:
    table = np.zeros(len(rows), kind)
    for name in rows[0] if rows else ():
        table[name] = [row[name] for row in rows]
    return table
