"""The one private part of SimPy that queuesim uses. setup.cfg bounds its version.

A `Timeout` cannot be given a priority, and an event can only be made to succeed later by setting
its value as `Timeout` does.
"""

import simpy
from simpy.events import EventPriority

# `env.run(until=t)` stops at priority 0: after all that ends at t, and before the decisions at t.
RING, HAPPEN, DECIDE = map(EventPriority, (-2, -1, 2))


class After(simpy.Event):
    """A timeout with a place among simultaneous events."""

    def __init__(self, env: simpy.Environment, delay: float, priority: EventPriority) -> None:
        self.env, self.callbacks, self._value, self._ok = env, [], None, True
        env.schedule(self, priority, delay)
