"""The model, in SimPy: a process for each queue's arrivals, and one for the server.

Slot `t` is the stretch from time `t` to `t + 1`. Its service and its arrivals take effect at its
end, so slotted and continuous time share one order for simultaneous events: a departure, then
arrivals, then the next decision.
"""

import math
from collections import deque
from collections.abc import Generator, Iterator
from itertools import count
from typing import Any

import numpy as np
import simpy
from simpy.events import EventPriority

from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.durations import Duration, draw, pack
from queuesim.model.scheduling.chooser import Chooser
from queuesim.model.scheduling.hook import IDLE, frozen
from queuesim.model.scheduling.policy import Policy, schedulers_in
from queuesim.model.scheduling.rules import is_built_in
from queuesim.model.streams import SERVICE, SWITCH, WASTE, stream
from queuesim.model.system import System
from queuesim.model.totals import discounted
from queuesim.model.types import Floats, Keys

# `env.run(until=t)` stops at priority 0: after all that ends at t, and before the decision at t.
DEPART, ARRIVE, DECIDE = map(EventPriority, (-2, -1, 2))
BLOCK = 256
Process = Generator[simpy.Event, Any, None]


class After(simpy.Event):
    """A timeout with a place among simultaneous events."""

    def __init__(self, env: simpy.Environment, delay: float, priority: EventPriority) -> None:
        self.env, self.callbacks, self._value, self._ok = env, [], None, True
        env.schedule(self, priority, delay)


class Line:
    """One queue: its packets, oldest first, and its running totals."""

    def __init__(self, initial: int, buffer: int) -> None:
        self.packets: deque[float] = deque([0] * initial)  # when each was first counted
        self.buffer = buffer
        self.area = self.dropped = self.arrived = self.served = self.busy = self.delay = 0.0
        self.since: float = 0  # the area is summed up to here


class Model:
    """One replication. Its clock starts at 0, whatever the environment's shows."""

    def __init__(
        self, env: simpy.Environment, system: System, policy: Policy, key: Keys, discount: float = 1
    ) -> None:
        self.env, self.system, self.key, self.origin = env, system, key, env.now
        self.log_discount = math.log(discount)
        self.lines = [
            Line(int(n), int(b)) for n, b in zip(system.initial, system.buffers, strict=True)
        ]
        self.lengths = system.initial.copy()
        self.connected = np.ones(len(self.lines), np.bool_)
        self.position = 0
        self.choose = Chooser(policy, key)
        self._shown = frozen(self.lengths), frozen(self.connected)
        self._no_ages = frozen(np.zeros(len(self.lines)))
        self._aged = any(
            s.kind == "oldest_first" or not is_built_in(s) for s in schedulers_in(policy)
        )
        self._serving: tuple[Line, float] | None = None
        self._idle: simpy.Event | None = None
        self._luck: dict[int, Any] = {}
        if system.continuous:
            for q in range(len(self.lines)):
                env.process(self.arrivals(q))
            env.process(self.server())
        else:
            self._traffic = Traffic(system, key)
            env.process(self.slotted_arrivals())
            env.process(self.slotted_server())

    @property
    def now(self) -> float:
        return self.env.now - self.origin

    def deciding(self) -> bool:
        """Whether the environment's next event is a decision."""
        return bool(self.env._queue[0][1] == DECIDE)  # SimPy can only peek at its time

    # Slotted time

    def slotted_arrivals(self) -> Process:
        reached = 0
        for start in count(0, BLOCK):
            arrivals = self._block(start)[0]
            slots, queues = arrivals.nonzero()
            batches = arrivals[slots, queues].tolist()
            for slot, q, batch in zip(slots.tolist(), queues.tolist(), batches, strict=True):
                end = start + slot + 1
                if end > reached:
                    yield After(self.env, end - reached, ARRIVE)
                    reached = end
                self.admit(q, batch, end)
            yield After(self.env, start + BLOCK - reached, ARRIVE)
            reached = start + BLOCK

    def slotted_server(self) -> Process:
        slot, wait, switchover = 0, 0, self.system.switchover
        while True:
            yield After(self.env, wait, DECIDE)
            slot += wait
            self.observe(slot)
            origin, q, wait = self.position, self.decide(slot, slot), 1
            if q != IDLE and q != origin and switchover:
                wait = switchover
            elif q != IDLE and self.lines[q].packets and self.connected[q]:
                succeeds = self._block(slot)[2]
                yield After(self.env, 1, DEPART)
                slot, wait = slot + 1, 0
                self.lines[q].busy += 1
                if not succeeds or succeeds[(slot - 1) % BLOCK][q]:
                    self.depart(q, slot)

    def observe(self, slot: int) -> None:
        if self.system.channels:
            self.connected[:] = self._block(slot)[1][slot % BLOCK]

    def _block(self, slot: int) -> Any:
        """Arrivals, channels and successes, as [slot in its block][queue]."""
        number = slot // BLOCK
        while number not in self._luck:
            new = max(self._luck, default=-1) + 1
            arrivals, *coins = self._traffic.block(new * BLOCK, BLOCK)
            self._luck[new] = (
                arrivals[..., 0].T,
                *(c.T[0].tolist() if c.size else [] for c in coins),
            )
            self._luck.pop(new - 2, None)
        return self._luck[number]

    # Continuous time

    def arrivals(self, q: int) -> Process:
        feed = self.system.sources[q].times(self.key, q)
        window = BLOCK / max(self.system.rates[q], 1 / self.system.tick / BLOCK)
        for until in count(window, window):
            for time in feed(until)[0][:-1].tolist():
                yield from self._until(time, ARRIVE)
                self.admit(q, 1, time)
                if self._idle:
                    self._idle.succeed(time)
                    self._idle = None
            yield from self._until(until, ARRIVE)

    def server(self) -> Process:
        system, time = self.system, 0.0
        services = [self._times(s, SERVICE, q) for q, s in enumerate(system.services)]
        wasted = [self._times(s, WASTE, q) for q, s in enumerate(system.services)]
        moves = system.switch_time and self._times(system.switch_time, SWITCH, 0)
        for step in count():
            yield from self._until(time, DECIDE)
            origin, q = self.position, self.decide(step, time)
            if q == IDLE:
                self._idle = self.env.event()
                time = yield self._idle
            elif q != origin and moves:
                time += next(moves)
            elif not self.lines[q].packets:
                time += next(wasted[q])
            else:
                self._serving = self.lines[q], time
                time += next(services[q])
                yield from self._until(time, DEPART)
                self.settle_service(time)
                self._serving = None
                self.depart(q, time)

    def _until(self, time: float, priority: EventPriority) -> Process:
        target = self.origin + time
        # SimPy adds a delay to its clock, and rounding there could split simultaneous events.
        # From three quarters of the way, that sum is exact.
        if self.env.now + (target - self.env.now) != target:
            yield After(self.env, 0.75 * (target - self.env.now), ARRIVE)
        yield After(self.env, target - self.env.now, priority)

    def _times(self, duration: Duration, purpose: int, q: int) -> Iterator[float]:
        packed, key = pack([duration]), stream(self.key, purpose, q)[0]
        for start in count(0, BLOCK):
            yield from draw(packed, 0, key, start, BLOCK).tolist()

    # Both

    def decide(self, step: int, time: float) -> int:
        """The hook."""
        lengths, connected = self._shown
        ages = self.ages(time) if self._aged else self._no_ages
        choice = self.choose(step, time, lengths, connected, self.position, ages)
        if choice != IDLE:
            self.position = choice
        return choice

    def ages(self, time: float) -> Floats:
        end = time if self.system.continuous else time + 1
        ages = np.array(
            [end - line.packets[0] if line.packets else 0 for line in self.lines], float
        )
        ages.flags.writeable = False
        return ages

    def admit(self, q: int, batch: int, time: float) -> None:
        line = self.lines[q]
        self.settle(line, time)
        kept = min(batch, line.buffer - len(line.packets))
        line.packets.extend([time] * kept)
        line.arrived += batch
        self.lengths[q] = len(line.packets)
        if kept < batch:
            when = time if self.system.continuous else time - 1
            line.dropped += (batch - kept) * math.exp(self.log_discount * when)
            self.dropped(q, batch - kept, time)

    def depart(self, q: int, time: float) -> None:
        line = self.lines[q]
        self.settle(line, time)
        came = line.packets.popleft()
        line.served += 1
        line.delay += time - came
        self.lengths[q] = len(line.packets)
        self.served(q, came, time)

    def settle(self, line: Line, time: float) -> None:
        """Bring a queue's area up to date."""
        span, rate = time - line.since, self.log_discount
        if rate:
            span = discounted(line.since, time, rate)
            span *= 1 if self.system.continuous else rate / math.expm1(rate)
        line.area += len(line.packets) * span
        line.since = time

    def settle_service(self, time: float) -> None:
        if self._serving:
            line, since = self._serving
            line.busy += time - since
            self._serving = line, time

    def served(self, q: int, came: float, time: float) -> None:
        """Called for each packet that leaves; a subclass may record it."""

    def dropped(self, q: int, packets: int, time: float) -> None:
        """Called for each batch that finds no room."""
