"""The whole state of one replication, which every handler is given as `sim`."""

import math
from collections import deque

import numpy as np
import simpy

from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.chooser import Asker, chooser
from queuesim.policies.hooks import frozen
from queuesim.policies.policy import Policy
from queuesim.simulation.calendar import Calendar
from queuesim.simulation.draws import Draws
from queuesim.simulation.entities import Arrival, Job, Pool, Queue, Server, Sums
from queuesim.simulation.settings import factors_of, pool_settings, queue_settings, switches


class Sim:
    clients: bool  # these are among `switches`
    fleet: bool
    own_lines: bool
    dispatches: bool
    scales: bool
    continuous: bool
    end_to_end: bool

    def __init__(
        self, env: simpy.Environment, system: System, policy: Policy, key: Keys, discount: float
    ) -> None:
        vars(self).update(switches(system, policy))
        self.env, self.system, self.log_discount = env, system, math.log(discount)
        self.calendar, self.draws = Calendar(env), Draws(system, key)
        self.scheduler, self.dispatcher, self.scaler = (chooser(d, key) for d in policy.deciders)
        self.asker: Asker  # the scheduler that was drawn for this instant
        self.interval, self.factors = policy.interval, factors_of(system)

        self.queues = [Queue(**settings) for settings in queue_settings(system)]
        self.pools: list[Pool] = []
        self.servers: list[Server] = []
        for p, settings in enumerate(pool_settings(system)):
            first, speeds = len(self.servers), system.speeds[p]
            for number in range(system.counts[p]):
                on = bool(number < system.first_counts[p])
                position = int((speeds > 0).argmax())
                self.servers.append(Server(first + number, p, position, on, on, on))
                self.servers[-1].ready = self.servers[-1].paid = on
            self.pools.append(
                Pool(servers=self.servers[first:], speeds=speeds.tolist(), **settings)
            )

        self.backlog, self.connected = system.initial.copy(), np.ones(len(self.queues), np.bool_)
        self.shown = frozen(self.backlog), frozen(self.connected), frozen(system.pool_rates)
        self.coming = [deque[Arrival]() for _ in self.queues]  # at the present instant
        self.finished: list[Job] = []  # likewise: served, and not yet sent on
        self.displaced: list[Job] = []  # likewise: their servers have left
        self.requests = Sums()  # end to end

        self.now: float = 0.0 if system.continuous else 0
        self.discounted_now = 0.0  # the time so far, with each moment discounted
        self.last = 0.0  # the last time that counts as the present instant
        self.to_decide = False  # whether the servers are still to be asked at it
        self.ids = self.orders = self.retries = 0
        self.rounds = self.draws_made = 0  # which address a scheduler's and a mixture's numbers

    def jobs(self) -> list[Job]:
        """All that are in the backlog."""
        lines = [queue.line for queue in self.queues]
        lines += [line for each in self.servers for line in (each.jobs, *each.lines.values())]
        return [job for line in lines for job in line.jobs()]

    def ended(self, job: Job, outcome: str) -> None:
        """Called when a job is served, dropped or abandoned; a subclass may record it."""

    def left(self, job: Job) -> None:
        """Called when a request leaves after its last service, where there are several."""
