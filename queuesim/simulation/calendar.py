"""What is about to happen in continuous time, on a clock that starts at 0.

Each timer is a SimPy event. Times that differ only by rounding are one instant, so timers ring a
little early, and the model acts once all of an instant's have rung.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import simpy
from simpy.events import EventPriority

from queuesim.model.system import ROUNDING
from queuesim.simulation.events import ARRIVAL, IMPATIENCE, RETRY

T = TypeVar("T")
Process: TypeAlias = Generator[simpy.Event, Any, T]
# `env.run(until=t)` stops at priority 0: after all that ends at t, and before the decisions at t.
RING, HAPPEN, DECIDE = map(EventPriority, (-2, -1, 2))


class After(simpy.Event):
    """A timeout with a place among simultaneous events.

    SimPy's own has none. This and `wake_at` set private fields, so setup.cfg bounds its version.
    """

    def __init__(self, env: simpy.Environment, delay: float, priority: EventPriority) -> None:
        self.env, self.callbacks, self._value, self._ok = env, [], None, True
        env.schedule(self, priority, delay)


class Event(NamedTuple):
    kind: int
    owner: Any  # a server, a pool, an outage, a job or a queue's number
    time: float

    def place(self) -> tuple[float, ...]:
        """Among those of one instant: by kind, and then by owner."""
        if self.kind in (RETRY, IMPATIENCE):
            return self.kind, self.time, self.owner.order
        return self.kind, getattr(self.owner, "number", self.owner or 0)


class Calendar:
    def __init__(self, env: simpy.Environment) -> None:
        self.env, self.origin = env, env.now
        self.timers: dict[tuple[int, Any], float] = {}  # by kind and owner
        self.rung: dict[tuple[int, Any], float] = {}
        self.sleeper: simpy.Event | None = None

    def set(self, kind: int, owner: Any, time: float) -> None:
        """An owner has one timer of each kind. A time of infinity cancels it."""
        key = kind, owner

        def ring(_: simpy.Event) -> None:
            if self.timers.get(key) == time:
                del self.timers[key]
                self.ring(kind, owner, time)

        self.rung.pop(key, None)
        self.timers.pop(key, None)
        if time * (1 - 2 * ROUNDING) <= self.env.now - self.origin:  # it is as good as due
            self.ring(kind, owner, time)
        elif time < math.inf:
            self.timers[key] = time
            self.just_before(time).callbacks.append(ring)

    def ring(self, kind: int, owner: Any, time: float) -> None:
        self.rung.setdefault((kind, owner), time)
        self.wake(time)

    def next_instant(self) -> Process[float | None]:
        """Wait for the earliest timer, and give its time, unless it is cancelled meanwhile."""
        alarm = self.env.event()
        if self.rung:
            self.wake_at(min(self.rung.values()), alarm)
        else:
            self.sleeper = alarm
        time = yield alarm
        earliest = min(self.rung.values(), default=math.inf)
        return earliest if earliest <= time else None

    def wake(self, time: float) -> None:
        if self.sleeper:
            self.wake_at(time, self.sleeper)
            self.sleeper = None

    def pop(self, last: float, impatience: bool = False) -> list[Event]:
        """The events up to this time, in order: those of impatience, or all the others."""
        events = [
            Event(kind, owner, time)
            for (kind, owner), time in self.rung.items()
            if time <= last and (kind == IMPATIENCE) == impatience
        ]
        for kind, owner, _ in events:
            del self.rung[kind, owner]
        return sorted(events, key=Event.place) if len(events) > 1 else events

    def pause(self, time: float) -> Process[None]:
        """Let a run that ends by this time stop here, and let other processes go first."""
        if self.env.peek() <= self.origin + time:
            self.wake_at(time, alarm := self.env.event(), DECIDE)
            yield alarm

    def just_before(self, time: float) -> simpy.Event:
        early = self.origin + time - 2 * ROUNDING * (abs(self.origin) + time)
        return After(self.env, max(early - self.env.now, 0), RING)

    def wake_at(self, time: float, alarm: simpy.Event, priority: EventPriority = HAPPEN) -> None:
        """It is so near that the sum of SimPy's clock and the delay is exact."""
        alarm._value, alarm._ok = time, True
        self.env.schedule(alarm, priority, max(self.origin + time - self.env.now, 0))

    def pending(self) -> list[Event]:
        """Every timer, but for the arrivals, which come from processes."""
        timers = self.timers | self.rung
        return [Event(*key, time) for key, time in timers.items() if key[0] != ARRIVAL]
