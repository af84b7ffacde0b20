"""The model, in SimPy: when things happen. The handlers say what they do.

With one server, it is this: jobs arrive and join their queues; whenever the server is free, the
scheduling hook names a queue; the server takes that queue's first job, and later completes it.

Both clocks take the same steps at an instant. Slot `t` is the stretch from time `t` to `t + 1`, so
its service and its arrivals take effect at its end. compiled/model.py is the same model, fast.
"""

import simpy

from queuesim.model.system import ROUNDING, System
from queuesim.model.types import Keys
from queuesim.policies.policy import Policy
from queuesim.simulation.accounts import set_clock
from queuesim.simulation.calendar import DECIDE, HAPPEN, After, Process
from queuesim.simulation.entities import Server
from queuesim.simulation.events import ARRIVAL, COMPLETION, RETRY, START
from queuesim.simulation.fleet import change_servers, plan_changes
from queuesim.simulation.jobs import arrive, on_arrival, on_impatience, on_retry, on_start, send_on
from queuesim.simulation.servers import begin, end_slot, free_servers, on_completion
from queuesim.simulation.sim import Sim
from queuesim.simulation.states import ask_scheduler


class Model(Sim):
    """One replication. Its clock starts at 0, whatever the environment's shows."""

    def __init__(
        self, env: simpy.Environment, system: System, policy: Policy, key: Keys, discount: float = 1
    ) -> None:
        super().__init__(env, system, policy, key, discount)
        if not system.continuous:
            env.process(self.slots())
            return
        for q in system.open_queues:
            env.process(self.arrivals(q))
        env.process(self.instants())

    def start_free_servers(self, draw: bool = True) -> Process[None]:
        """A mixture draws a scheduler, unless it is to keep the one that it has."""
        for server in free_servers(self, draw):
            queue = yield from self.ask(server)
            begin(self, server, queue)

    def ask(self, server: Server) -> Process[int]:
        """The scheduling hook. It is a process so that a subclass can wait for its answer."""
        yield from ()
        return ask_scheduler(self, server)

    # Slotted time

    def slots(self) -> Process[None]:
        on_start(self)
        for slot, (connected, batches) in enumerate(self.draws.slots()):
            if connected is not None:
                self.connected[:] = connected
            if self.env.peek() <= self.env.now:  # let a run stop here, and others go first
                yield After(self.env, 0, DECIDE)
            self.rounds = self.draws_made = slot
            yield from self.start_free_servers()
            yield After(self.env, 1, HAPPEN)
            set_clock(self, slot + 1)
            end_slot(self, slot)
            if self.end_to_end:
                send_on(self)
            for q, batch in enumerate(batches):
                for _ in range(batch):
                    arrive(self, self.queues[q])

    # Continuous time

    def arrivals(self, q: int) -> Process[None]:
        for time, arrival in self.draws.arrivals(q):
            yield self.calendar.just_before(time)
            if arrival:
                self.coming[q].append(arrival)
                self.calendar.ring(ARRIVAL, q, time)

    def instants(self) -> Process[None]:
        self.calendar.set(START, None, 0.0)
        plan_changes(self)
        while True:
            if not self.to_decide:
                time = yield from self.calendar.next_instant()
                if time is None:  # the timer was cancelled
                    continue
                self.happen(time)
            yield from self.calendar.pause(self.now * (1 + 8 * ROUNDING))
            if self.to_decide:
                yield from self.decide()

    def happen(self, time: float) -> None:
        """Services end, servers come and go, and jobs join queues."""
        self.last, self.to_decide = time * (1 + ROUNDING), True
        events = self.calendar.pop(self.last)
        # The clock takes an arrival's exact time, so that rounding does not pile up.
        set_clock(self, max([time, *(event.time for event in events if event.kind == ARRIVAL)]))
        for kind, owner, _ in events:
            if kind == COMPLETION:
                on_completion(self, owner)
        if self.fleet:
            change_servers(self, events)
        send_on(self)
        for kind, owner, _ in events:
            if kind == START:
                on_start(self)
            elif kind == RETRY:
                on_retry(self, owner)
            elif kind == ARRIVAL:
                on_arrival(self, self.queues[owner])

    def decide(self) -> Process[None]:
        """The servers are asked. If any jobs then give up, they are asked again."""
        yield from self.start_free_servers()
        if impatient := self.calendar.pop(self.last, impatience=True):
            for _, job, _ in impatient:
                on_impatience(self, job)
            yield from self.start_free_servers(draw=False)
        self.to_decide = False
