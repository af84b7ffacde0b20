"""The model, in SimPy.

Both clocks take the same steps at an instant: services end, those jobs move on, jobs arrive from
outside, and the free servers are asked what to do. Slot `t` is the stretch from time `t` to
`t + 1`, so its service and its arrivals take effect at its end.

This file says when things happen, and `queues.py` what they do to jobs. The rest is support.
"""

import math

import numpy as np
import simpy

from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.chooser import Asker, chooser
from queuesim.policies.hook import FREE, IDLE, MOVING, SERVING, WASTING
from queuesim.policies.policy import Policy
from queuesim.simulation.draws import Draws
from queuesim.simulation.events import DECIDE, HAPPEN, After
from queuesim.simulation.parts import Job, Server
from queuesim.simulation.queues import Queues
from queuesim.simulation.states import States
from queuesim.simulation.timers import Arrival, Process, Timers


class Model(Queues):
    """One replication. Its clock starts at 0, whatever the environment's shows."""

    def __init__(
        self, env: simpy.Environment, system: System, policy: Policy, key: Keys, discount: float = 1
    ) -> None:
        super().__init__(system, Draws(system, key), Timers(env), discount)
        self.env = env
        self.connected = np.ones(len(self.lines), np.bool_)
        self.states, self.chooser = States(self, self.connected), chooser(policy, key)
        self.asker: Asker  # the scheduler that was drawn for this instant
        # These counts address the random numbers of the hook, a mixture and the moves.
        self.rounds, self.draws_made, self.moves_made = 0, 0, [0] * len(system.pools)
        self.instant_end = 0.0  # the last time that counts as the present instant
        self.decided = False  # whether the servers have been asked at it
        if system.continuous:
            for q in system.open_queues:
                env.process(self.arrivals(q))
        env.process(self.instants() if system.continuous else self.slots())

    # Slotted time

    def slots(self) -> Process[None]:
        for slot, (connected, batches) in enumerate(self.draws.slots()):
            if connected is not None:
                self.connected[:] = connected
            yield After(self.env, 0, DECIDE)
            self.rounds = self.draws_made = slot
            yield from self.assign()
            yield After(self.env, 1, HAPPEN)
            self.time = slot + 1
            self.send_on(self.end_slot(slot))
            for q, batch in enumerate(batches):
                if batch:
                    self.arrive(q, batch)

    def end_slot(self, slot: int) -> list[Job]:
        """Free the servers, and give the jobs that they finished."""
        succeeding, failing = [], []
        for server in self.servers:
            if server.activity != SERVING:
                server.activity = server.activity - 1 if server.activity > MOVING else FREE
            elif self.succeeds(server, slot):
                succeeding.append(server)
            else:
                failing.append(server)
        if failing:  # whichever servers succeed, the oldest jobs leave
            for server in succeeding + failing:
                self.put_back(server)
            for server in succeeding:
                self.take(server)
        return list(map(self.finish, succeeding))

    def succeeds(self, server: Server, slot: int) -> bool:
        chance = self.chances[server.pool][server.position]
        return chance >= 1 or self.draws.coin(server.number, server.position, slot) < chance

    # Continuous time

    def arrivals(self, q: int) -> Process[None]:
        for time, size in self.draws.arrivals(q):
            yield self.timers.just_before(time)
            if size is not None:
                self.timers.announce(Arrival(time, q, size))

    def instants(self) -> Process[None]:
        """Decide, wait for the next instant, and let it happen."""
        yield After(self.env, 0, DECIDE)
        self.happen(0.0)
        while True:
            if not self.decided:
                # A run that is paused at this instant stops before the decision.
                yield from self.timers.until(self.time * (1 + 8 * self.system.rounding), DECIDE)
                yield from self.decide()
            if (time := self.timers.next_time()) == math.inf:
                yield self.timers.sleep()
            else:
                yield from self.timers.until(time, HAPPEN)
                if self.timers.next_time() <= time:  # unless it was cancelled meanwhile
                    self.happen(self.timers.next_time())

    def happen(self, time: float) -> None:
        """Services end, those jobs move on, and jobs arrive."""
        self.instant_end = time * (1 + self.system.rounding)
        arrivals = self.timers.take_arrivals(self.instant_end)
        self.time = max(arrivals).time if arrivals else time  # so that rounding does not pile up
        ending = sorted(self.timers.due(Server, self.instant_end), key=lambda server: server.number)
        finished = [self.finish(server) for server in ending if server.job]
        for server in ending:
            server.activity, server.due = FREE, math.inf
        self.send_on(finished)
        for _, q, size in sorted(arrivals, key=lambda each: each.queue):
            self.arrive(q, 1, size)
        self.decided = False

    def decide(self) -> Process[None]:
        """The servers are asked. If any jobs then run out of patience, they are asked again."""
        if not self.decided:
            yield from self.assign()
            if impatient := self.timers.due(Job, self.instant_end):
                for job in impatient:
                    self.abandon(job)
                yield from self.assign(draw=False)
        self.decided = True

    # Both

    def assign(self, draw: bool = True) -> Process[None]:
        """Ask each free server in turn, until one of its pool idles."""
        free = []
        for server in self.servers:
            if server.job and self.system.pools[server.pool].preemptive:
                server.paused = server.job, server.due
                self.put_back(server)
            if server.activity == FREE:
                free.append(server)
        if not free:
            return
        if draw:
            self.asker = self.chooser.draw(
                self.draws_made, self.lengths, self.connected, free[0].position
            )
            self.draws_made += 1
        idle_pool = None
        for server in free:
            if server.pool != idle_pool and not self.begin(server, (yield from self.ask(server))):
                idle_pool = server.pool
            server.paused = None
        self.rounds += 1

    def ask(self, server: Server) -> Process[int]:
        """The hook. It is a process so that a subclass can wait for its answer."""
        yield from ()
        state = self.states.of(server, self.asker, self.rounds)
        return self.asker.scheduler.ask(state, len(self.lines), self.asker.built_in)

    def begin(self, server: Server, q: int) -> bool:
        """Act on a server's choice, and tell whether it now does anything."""
        system, p = self.system, server.pool
        if q == IDLE or not (speed := self.speeds[p][q]):
            return False
        origin, server.position = server.position, q
        if q != origin and (move := system.moves[p]):
            server.activity = MOVING if system.continuous else MOVING + int(move.mean) - 1
            if system.continuous:
                self.timers.set(server, self.time + self.draws.moves[p][self.moves_made[p]])
                self.moves_made[p] += 1
        elif self.available(q) and self.connected[q]:
            job = self.take(server)
            if server.paused and server.paused[0] is job:
                server.due = server.paused[1]  # as if it had never stopped
            elif system.continuous:
                self.timers.set(server, self.time + job.left / speed)
        elif system.pools[p].preemptive:
            return False
        else:
            server.activity, line = WASTING, self.lines[q]
            if system.continuous:
                self.timers.set(server, self.time + self.draws.wasted[q][line.wasted] / speed)
                line.wasted += 1
        return True
