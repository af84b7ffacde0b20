"""Queues, servers and routes, as the engines take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, Self

import numpy as np

from queuesim.errors import InputError
from queuesim.model import capacity
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.sources import Source
from queuesim.model.durations import Deterministic, Duration, Empirical, Exponential
from queuesim.model.keys import unaccepted
from queuesim.model.pools import Outage, Pool, Roster
from queuesim.model.queues import Queue
from queuesim.model.types import Bools, Floats, Ints

UNLIMITED: Final = 2**62
# Times that differ by less than this share of the clock are one instant. It allows for a few
# hundred roundings, as when services of 0.1 follow each other.
ROUNDING: Final = 2.0**-44
# The keys that the code for a single server accepts. Any other takes the general code.
SINGLE_SERVER: Final = {
    *(f"queues.{key}" for key in ("name", "arrivals", "service", "buffer", "initial", "targets")),
    *(f"queues.{key}" for key in ("cost", "drop_cost", "success", "connected")),
    *(f"server.{key}" for key in ("name", "serves", "switchover")),
}


@dataclass(frozen=True)
class System:
    """All that an engine needs to know, apart from the policy."""

    queues: tuple[Queue, ...]
    sources: tuple[Source, ...]  # each queue's arrivals from outside, ready to run
    pools: tuple[Pool, ...] = field(default_factory=lambda: (Pool(),))
    conflicts: tuple[tuple[int, ...], ...] = ()  # at most one job of each group is in service
    continuous: bool = False
    # What a policy adds, which matters only to those who judge it: see `policies.effects`.
    rejects: bool = False  # jobs may be turned away by a rule that is not known
    blind: bool = False  # a job may be sent to a stuck server while others are idle
    settling: float = 0  # the time that its scaler takes to answer a change

    # Queues

    @cached_property
    def names(self) -> list[str]:
        return [queue.name for queue in self.queues]

    @cached_property
    def buffers(self) -> Ints:
        return np.array([UNLIMITED if q.buffer is None else q.buffer for q in self.queues])

    @cached_property
    def unbuffered(self) -> Bools:
        return np.array([queue.buffer is None for queue in self.queues])

    @cached_property
    def initial(self) -> Ints:
        return np.array([queue.initial for queue in self.queues])

    @cached_property
    def costs(self) -> Floats:
        return np.array([queue.cost for queue in self.queues])

    @cached_property
    def drop_costs(self) -> Floats:
        return np.array([queue.drop_cost or 0.0 for queue in self.queues])

    @cached_property
    def deadlines(self) -> Floats:
        return np.array([queue.deadline or np.inf for queue in self.queues])

    @cached_property
    def patiences(self) -> list[Duration | None]:
        """For the jobs that bring none. Where a log's do, a sample of those."""
        logged = (source.job_patiences() for source in self.sources)
        return [
            _sample(sample) if len(sample) else as_duration(queue.patience)
            for queue, sample in zip(self.queues, logged, strict=True)
        ]

    @cached_property
    def retries(self) -> bool:
        return any(queue.retry for queue in self.queues)

    @cached_property
    def clients(self) -> bool:
        """Whether any client times out or retries."""
        return self.retries or any(queue.timeout for queue in self.queues)

    @cached_property
    def persistent(self) -> Bools:
        """The queues whose clients never give up."""
        return np.array([bool(q.retry and q.retry.attempts == np.inf) for q in self.queues])

    @cached_property
    def dropping(self) -> Bools:
        """The queues that may drop a job though they have room: by a dispatcher, or a failure."""
        fails = np.array([pool.on_failure == "drop" for pool in self.pools])
        return np.asarray(fails @ (self.speeds > 0) | self.rejects)

    @cached_property
    def leaky(self) -> Bools:
        """The queues at which less work may be done or sent on than comes, whatever the backlog."""
        timed = np.array([bool(queue.timeout and queue.routes) for queue in self.queues])
        return np.asarray((self.dropping | timed) & ~self.persistent)

    @cached_property
    def backoffs(self) -> list[Duration | None]:
        return [as_duration(q.retry.backoff if q.retry else None) for q in self.queues]

    @cached_property
    def end_to_end(self) -> bool:
        """Whether a request can make several visits or attempts, and so needs its own totals."""
        return self.routed or self.retries

    @cached_property
    def channels(self) -> bool:
        return any(queue.connected < 1 for queue in self.queues)

    @cached_property
    def services(self) -> list[Duration]:
        """Sizes, for the jobs that bring none. Where a log's do, by default a sample of those."""
        return [
            queue.service or _sample(source.job_sizes())
            for queue, source in zip(self.queues, self.sources, strict=True)
        ]

    @cached_property
    def logged_sizes(self) -> dict[int, float]:
        """The mean size of the jobs from outside, at each queue where they bring their own."""
        sizes = enumerate(source.job_sizes() for source in self.sources)
        return {q: float(each.mean()) for q, each in sizes if len(each)}

    @cached_property
    def mean_sizes(self) -> Floats:
        """Of all the jobs that come to each queue."""
        means = np.array([service.mean for service in self.services])
        for q, logged in self.logged_sizes.items():
            outside = self.rates[q] / self.flows[q] if self.flows[q] else 1.0
            means[q] = outside * logged + (1 - outside) * means[q]
            # Jobs of no size at all still need a rate, and a unit of time.
            means[q] = means[q] or 1e-6 / max(self.flows[q], 1e-6)
        return means

    # Traffic

    @cached_property
    def rates(self) -> Floats:
        """Of arrivals from outside."""
        return np.array([source.mean_rate() for source in self.sources])

    @cached_property
    def open_queues(self) -> list[int]:
        return [q for q, queue in enumerate(self.queues) if queue.arrivals is not None]

    @cached_property
    def recordings(self) -> dict[int, Recording]:
        """The logs, by the queue that each feeds."""
        return {q: each for q, each in enumerate(self.sources) if isinstance(each, Recording)}

    @cached_property
    def stationary(self) -> bool:
        """Whether its traffic and its rosters stay of one kind, or repeat."""
        repeat = all(roster.period for roster in self.rosters)
        return repeat and all(source.stationary() for source in self.sources)

    @cached_property
    def routing(self) -> Floats:
        """[queue, next queue] chances."""
        routing = self._by_queue([queue.routes for queue in self.queues])
        # A sum that passes 1 only by rounding, as thirds do, sends every job on.
        return np.asarray(routing / np.maximum(routing.sum(axis=1, keepdims=True), 1))

    @cached_property
    def routed(self) -> bool:
        return any(any(queue.routes.values()) for queue in self.queues)

    def downstream(self, queues: Bools) -> Bools:
        """These queues, and all that their jobs can come to."""
        return capacity.reachable(self.routing > 0, queues)

    def upstream(self, queues: Bools) -> Bools:
        """These queues, and all whose jobs can come to them."""
        return capacity.reachable(self.routing.T > 0, queues)

    @cached_property
    def has_exit(self) -> Bools:
        """The queues from which a job can leave the system, at once or later."""
        return self.upstream(self.routing.sum(axis=1) < 1 - 1e-9)

    @cached_property
    def flows(self) -> Floats:
        """Each queue's rate of jobs, from outside and from other queues, were none lost."""
        return capacity.flows(self, self.rates)

    # Servers

    @cached_property
    def counts(self) -> Ints:
        """The most servers that each pool can have, by which they are numbered."""
        return np.array([pool.most for pool in self.pools])

    @cached_property
    def rosters(self) -> list[Roster]:
        """Those whose count changes."""
        return [p.roster for p in self.pools if p.roster and len(set(p.roster.counts)) > 1]

    @cached_property
    def first_counts(self) -> Ints:
        return np.array([pool.first_count for pool in self.pools])

    @cached_property
    def capacities(self) -> Floats:
        """The most that each pool can do in the long run, in plain servers."""
        return np.array([pool.mean_working * pool.throughput for pool in self.pools])

    @cached_property
    def throughputs(self) -> Floats:
        """The most size that one server of each pool gets through in a unit of time."""
        work = (self.flows * self.mean_sizes + 1e-300) * (self.speeds > 0)
        times = np.divide(work, self.speeds, out=0 * work, where=self.speeds > 0)
        return np.asarray(work.sum(1) / times.sum(1) * [pool.throughput for pool in self.pools])

    @cached_property
    def team_of(self) -> list[int]:
        """Queues that the same pools serve share a team of servers, and have one number here."""
        teams: dict[bytes, int] = {}
        return [teams.setdefault(pools.tobytes(), len(teams)) for pools in self.speeds.T > 0]

    @cached_property
    def outages(self) -> list[tuple[int, Outage]]:
        """Each with its pool."""
        return [(p, outage) for p, pool in enumerate(self.pools) for outage in pool.outages]

    @cached_property
    def server_costs(self) -> Floats:
        return np.array([pool.cost or 0.0 for pool in self.pools])

    @cached_property
    def servers(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def speeds(self) -> Floats:
        """[pool, queue], and 0 where the pool does not serve the queue."""
        return self._by_queue([pool.speeds(self.names) for pool in self.pools])

    @cached_property
    def servers_at(self) -> Ints:
        """How many servers serve each queue."""
        return np.asarray(self.counts @ (self.speeds > 0))

    @cached_property
    def places_at(self) -> Floats:
        """How many of each queue's jobs its servers can run to good effect."""
        places = self.counts * [float(pool.places) for pool in self.pools]
        return np.asarray(places @ (self.speeds > 0))

    @cached_property
    def scales(self) -> bool:
        return any(pool.max_count for pool in self.pools)

    @cached_property
    def preempted(self) -> Bools:
        """The queues whose jobs a server may put back."""
        return np.asarray(np.array([pool.preemptive for pool in self.pools]) @ (self.speeds > 0))

    @cached_property
    def pool_rates(self) -> Floats:
        """[pool, queue]: one server's departures in a unit of time, while it is connected."""
        return np.asarray(self.speeds * [queue.success for queue in self.queues] / self.mean_sizes)

    @cached_property
    def service_rates(self) -> Floats:
        """Each queue's departures in a unit of time, if it had all its servers to itself."""
        rates, alone = self.capacities @ self.pool_rates, self.in_conflict
        rates[alone] = self.pool_rates[:, alone].max(axis=0)
        return np.asarray(rates)

    @cached_property
    def moves(self) -> list[Duration | None]:
        """Each pool's switch-over."""
        return [as_duration(pool.switchover or None) for pool in self.pools]

    @property
    def switches(self) -> bool:
        return any(self.moves)

    @property
    def switchover(self) -> int:
        """The first pool's, in slots."""
        return int(move.mean) if (move := self.moves[0]) and not self.continuous else 0

    @cached_property
    def rivals(self) -> list[list[int]]:
        """The queues that each is in conflict with, which include itself if there are any."""
        rivals: list[set[int]] = [set() for _ in self.queues]
        for group in self.conflicts:
            for q in group:
                rivals[q].update(group)
        return list(map(sorted, rivals))

    @cached_property
    def in_conflict(self) -> Bools:
        return np.array([bool(rivals) for rivals in self.rivals])

    @cached_property
    def compatible_sets(self) -> list[tuple[int, ...]]:
        return capacity.compatible_sets(self.rivals)

    # The whole

    @cached_property
    def single_server(self) -> bool:
        """One server that sees only how long the queues are, and jobs that visit once in turn."""
        alone = len(self.pools) == 1 and (self.speeds == 1).all()
        logged = self.logged_sizes or any(self.patiences)
        return bool(alone and not logged and not unaccepted(self, SINGLE_SERVER))

    @property
    def rounding(self) -> float:
        return ROUNDING if self.continuous else 0.0

    @cached_property
    def widths(self) -> Floats:
        """How many plain servers each pool amounts to, as far as the traffic could use them."""
        usable = max(2 * float(self.flows @ self.mean_sizes) / self.servers, 1.0)
        return np.asarray(self.counts * [min(pool.throughput, usable) for pool in self.pools])

    @cached_property
    def tick(self) -> float:
        """What counts as one slot: in continuous time, the average size ÷ the number of servers."""
        return float(self.mean_sizes.mean() / self.widths.sum()) if self.continuous else 1.0

    @cached_property
    def event_rate(self) -> float:
        """At most about this many arrivals and decisions happen in a unit of time."""
        if not self.continuous:
            return float(self.rates.sum() + self.servers)
        moving = [1 / move.mean if move else 0 for move in self.moves]
        # A log's sizes come only as fast as its jobs, but a wasted service is never the last.
        serving = self.speeds / [service.mean for service in self.services]
        return float(self._outside_events + self.widths @ np.maximum(serving.max(1), moving))

    @cached_property
    def job_event_rate(self) -> float:
        """`event_rate`, were no service wasted and no move made. Tiny jobs make it far less."""
        if not self.continuous or (self.routed and self.initial.any()):
            return self.event_rate
        return min(
            self.event_rate, self._outside_events + float(2 * self.flows.sum() - self.rates.sum())
        )

    def time_for(self, events: float) -> float:
        """How long so many events take at `job_event_rate`, which is 0 once the traffic ends."""
        return events / max(self.job_event_rate, 1e-300)

    @cached_property
    def _outside_events(self) -> float:
        """The rate of arrivals, of a few retries for each, and of servers that come and go."""
        retries = [min(queue.retry.attempts - 1, 3) if queue.retry else 0 for queue in self.queues]
        changes = sum(pool.change_rate for pool in self.pools)
        return float(self.rates.sum() + self.flows @ retries + changes)

    @cached_property
    def time_scale(self) -> float:
        """About how many slots a burst, a tour of the queues or a job's way through them takes."""
        move = max(move.mean if move else 0 for move in self.moves)
        bursts = max(source.time_scale() for source in self.sources)
        visits = self.flows.sum() / self.rates.sum() if self.rates.any() else 1.0
        return max(
            float(visits) * (float(self.widths.sum()) if self.continuous else 1),
            bursts / self.tick if bursts > 1 else 1,
            move * len(self.queues) / self.tick,
        )

    @cached_property
    def side_by_side(self) -> int:
        """How many replications to run side by side, so that their state stays in cache."""
        return min(max(min(4096 // len(self.queues), 2**20 // self.servers), 8), 128)

    def routes(self, q: int) -> tuple[list[int], list[float]]:
        """A queue's next queues, and the sums of their chances. Past the last, a job leaves."""
        onward = np.flatnonzero(self.routing[q])
        bounds = self.routing[q, onward].cumsum()
        return onward.tolist(), np.where(bounds > 1 - 1e-12, 1, bounds).tolist()

    def through(self, time: float) -> float:
        """How far to run so as to take in all that happens at this time, but no decision."""
        return time * (1 + 4 * self.rounding) if self.rounding else time

    def stride(self, events: int) -> float:
        """A stretch of time that holds about this many events; whole in slotted time."""
        if not self.continuous:
            return max(1, int(events / self.event_rate))
        # Or jobs of next to no size would make for endless stretches in which nothing happens.
        return events / max(min(self.event_rate, 64 * self.job_event_rate), 1e-300)

    def at_rates(self, rates: Sequence[float]) -> Self:
        """With one new rate for each of `open_queues`."""
        sources = list(self.sources)
        for q, rate in zip(self.open_queues, rates, strict=True):
            try:
                sources[q] = sources[q].at_rate(float(rate))
            except InputError as error:
                raise InputError(f"queue {self.names[q]}: {error}") from None
        return replace(self, sources=tuple(sources))

    def without_buffers(self) -> Self:
        """The same system, empty, with no buffers, and with traffic that never ends.

        A queue that retries keeps its buffer, which decides how much traffic the retries add.
        """
        queues = (
            queue.model_copy(update={"buffer": queue.buffer if queue.retry else None, "initial": 0})
            for queue in self.queues
        )
        sources = (source.endless() for source in self.sources)
        return replace(self, queues=tuple(queues), sources=tuple(sources))

    def without_outages(self) -> Self:
        return replace(self, pools=tuple(p.model_copy(update={"outages": ()}) for p in self.pools))

    def _by_queue(self, rows: list[dict[str, float]]) -> Floats:
        table = np.zeros((len(rows), len(self.names)))
        numbers = {name: q for q, name in enumerate(self.names)}
        for row, values in zip(table, rows, strict=True):
            row[[numbers[name] for name in values]] = list(values.values())
        return table


def as_duration(given: float | Duration | None) -> Duration | None:
    if isinstance(given, int | float):
        return Deterministic.model_construct(mean=float(given))  # which may be 0
    return given


def _sample(sizes: Floats) -> Duration:
    if not sizes.any():
        return Exponential()
    some = sizes[:: len(sizes) // 4096 + 1].tolist()
    return Empirical.model_construct(values=tuple(some if any(some) else [float(sizes.mean())]))
