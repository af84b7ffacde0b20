"""One replication's random numbers, each found by its address."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from queuesim.model import streams
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import Duration, draw, pack
from queuesim.model.streams import Lookahead, stream
from queuesim.model.system import System, as_duration
from queuesim.model.types import Bools, Keys
from queuesim.simulation.entities import Arrival

AHEAD = 256  # slots or jobs that are drawn at a time


class Draws:
    """`sizes[q][n]` is the size of queue q's job n, and so on. The last three are by pool."""

    def __init__(self, system: System, key: Keys) -> None:
        def times(purpose: int, durations: list[Duration | None]) -> dict[int, Lookahead]:
            return {
                i: Lookahead(partial(draw, pack([each]), 0, stream(key, purpose, i)[0]))
                for i, each in enumerate(durations)
                if each and system.continuous
            }

        self.system, self.key = system, key
        self.sizes = times(streams.SERVICE, [*system.services])
        self.wasted = times(streams.WASTE, [*system.services])
        self.patiences = times(streams.PATIENCE, system.patiences)
        self.backoffs = times(streams.BACKOFF, system.backoffs)
        self.moves = times(streams.SWITCH, system.moves)
        self.uptimes = times(streams.UPTIME, [as_duration(pool.uptime) for pool in system.pools])
        self.repairs = times(streams.REPAIR, [as_duration(pool.repair) for pool in system.pools])
        self._routes = {
            q: (Lookahead.uniform(key, streams.ROUTE, q), *system.routes(q))
            for q, queue in enumerate(system.queues)
            if queue.routes
        }
        self._coins: dict[int, Lookahead] = {}

    def next_queue(self, q: int, number: int) -> int | None:
        if q not in self._routes:
            return None
        numbers, queues, bounds = self._routes[q]
        route = bisect_right(bounds, numbers[number])
        return queues[route] if route < len(queues) else None

    def coin(self, server: int, q: int, slot: int) -> float:
        """A slot of service succeeds if this is under its chance."""
        if (index := server * len(self.system.queues) + q) not in self._coins:
            self._coins[index] = Lookahead.uniform(self.key, streams.SUCCESS, index)
        return self._coins[index][slot]

    def slots(self) -> Iterator[tuple[Bools | None, list[int]]]:
        """Each slot's channels, if there are any, and its arrivals."""
        traffic = Traffic(self.system, self.key)
        for start in count(0, AHEAD):
            arrivals, connected, _ = traffic.block(start, AHEAD)
            channels = connected[..., 0].T if connected.size else [None] * AHEAD
            yield from zip(channels, arrivals[..., 0].T.tolist(), strict=True)

    def arrivals(self, q: int) -> Iterator[tuple[float, Arrival | None]]:
        """Times, each with a job, or with None so that a source that has ended does not spin."""
        system = self.system
        feed = system.sources[q].times(self.key, q)
        until, longest = 0.0, AHEAD / max(system.rates[q], 1e-300)
        while True:  # where jobs are rare, it looks about as far ahead as it has come
            until += min(longest, max(until, AHEAD**2 * system.tick))
            arrived = feed(until)
            columns = arrived.times, arrived.sizes, arrived.patiences
            filled = [each if len(each) else np.nan * arrived.times for each in columns]
            for row in np.transpose(filled)[:-1].tolist():
                yield row[0], Arrival(*row)
            yield until * (1 - 2**-30), None
