"""What is about to happen in continuous time, on a clock that starts at 0.

Times that differ only by rounding are one instant. So timers ring a little early, and the model
acts once all of an instant's have rung.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import simpy
from simpy.events import EventPriority

from queuesim.model.system import ROUNDING
from queuesim.simulation.events import RING, After
from queuesim.simulation.parts import Job, Server

T = TypeVar("T")
Process: TypeAlias = Generator[simpy.Event, Any, T]


class Arrival(NamedTuple):
    time: float
    queue: int
    size: float


class Timers:
    def __init__(self, env: simpy.Environment) -> None:
        self.env, self.origin, self.alarm = env, env.now, env.event()
        self.rung: dict[Job | Server, float] = {}  # with the time that each was set for
        self.arrivals: list[Arrival] = []

    def set(self, owner: Job | Server, time: float) -> None:
        """To cancel a timer, change its owner's `due`."""

        def ring(_: simpy.Event) -> None:
            if owner.due == time:
                self.rung[owner] = time
                self.wake()

        owner.due = time
        self.just_before(time).callbacks.append(ring)

    def announce(self, arrival: Arrival) -> None:
        self.arrivals.append(arrival)
        self.wake()

    def next_time(self) -> float:
        """The earliest of what has rung or been announced, or infinity."""
        self.rung = {owner: time for owner, time in self.rung.items() if owner.due == time}
        return min([*self.rung.values(), *(each.time for each in self.arrivals)], default=math.inf)

    def due(self, kind: type[T], time: float) -> list[T]:
        return [owner for owner in self.rung if owner.due <= time and isinstance(owner, kind)]

    def take_arrivals(self, time: float) -> list[Arrival]:
        taken = [each for each in self.arrivals if each.time <= time]
        self.arrivals = [each for each in self.arrivals if each.time > time]
        return taken

    def sleep(self) -> simpy.Event:
        """Until a timer rings or an arrival is announced."""
        self.alarm = self.env.event()
        return self.alarm

    def wake(self) -> None:
        if not self.alarm.triggered:
            self.alarm.succeed()

    def just_before(self, time: float) -> simpy.Event:
        early = self.origin + time - 2 * ROUNDING * (abs(self.origin) + time)
        return After(self.env, max(early - self.env.now, 0), RING)

    def until(self, time: float, priority: EventPriority) -> Process[None]:
        target = max(self.origin + time, self.env.now)
        # SimPy adds a delay to its clock, which may round. From most of the way, the sum is exact.
        if self.env.now + (target - self.env.now) != target:
            yield After(self.env, 0.75 * (target - self.env.now), RING)
        yield After(self.env, target - self.env.now, priority)
