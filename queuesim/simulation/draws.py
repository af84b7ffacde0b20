"""One replication's random numbers, each found by its address."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import Duration, draw, pack
from queuesim.model.streams import (
    PATIENCE,
    ROUTE,
    SERVICE,
    SUCCESS,
    SWITCH,
    WASTE,
    Lookahead,
    stream,
)
from queuesim.model.system import System
from queuesim.model.types import Bools, Keys

AHEAD = 256  # slots or jobs that are drawn at a time


class Draws:
    """`sizes[q][n]` is the size of queue q's job n, and so on. `moves` are by pool."""

    def __init__(self, system: System, key: Keys) -> None:
        def times(purpose: int, durations: list[Duration | None]) -> dict[int, Lookahead]:
            return {
                i: Lookahead(partial(draw, pack([each]), 0, stream(key, purpose, i)[0]))
                for i, each in enumerate(durations)
                if each and system.continuous
            }

        self.system, self.key = system, key
        self.sizes = times(SERVICE, [*system.services])
        self.wasted = times(WASTE, [*system.services])
        self.patiences = times(PATIENCE, system.patiences)
        self.moves = times(SWITCH, system.moves)
        self._routes = {
            q: (Lookahead.uniform(key, ROUTE, q), *system.routes(q))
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
            self._coins[index] = Lookahead.uniform(self.key, SUCCESS, index)
        return self._coins[index][slot]

    def slots(self) -> Iterator[tuple[Bools | None, list[int]]]:
        """Each slot's channels, if there are any, and its arrivals."""
        traffic = Traffic(self.system, self.key)
        for start in count(0, AHEAD):
            arrivals, connected, _ = traffic.block(start, AHEAD)
            channels = connected[..., 0].T if connected.size else [None] * AHEAD
            yield from zip(channels, arrivals[..., 0].T.tolist(), strict=True)

    def arrivals(self, q: int) -> Iterator[tuple[float, float | None]]:
        """Times, each with a size that is NaN unless the job brings one, or None for no job."""
        system = self.system
        feed = system.sources[q].times(self.key, q)
        until, longest = 0.0, AHEAD / max(system.rates[q], 1e-300)
        while True:  # where jobs are rare, it looks about as far ahead as it has come
            until += min(longest, max(until, AHEAD**2 * system.tick))
            times, _, sizes, _ = feed(until)
            sizes = sizes if len(sizes) else np.full(len(times), np.nan)
            yield from zip(times[:-1].tolist(), sizes[:-1].tolist(), strict=True)
            yield until * (1 - 2**-30), None  # so that a source that has ended does not spin
