"""What happens to jobs: they join, are taken, put back and finished, move on or are lost."""

import math

from queuesim.model.system import System
from queuesim.policies.hook import FREE, SERVING
from queuesim.simulation.draws import Draws
from queuesim.simulation.parts import Job, Line, Server
from queuesim.simulation.timers import Timers
from queuesim.simulation.totals import Journeys, discounted, is_late


class Queues:
    """All the jobs and servers at one `time`, and the totals up to it."""

    def __init__(self, system: System, draws: Draws, timers: Timers, discount: float) -> None:
        self.system, self.draws, self.timers = system, draws, timers
        self.log_discount = math.log(discount)
        self.time: float = 0.0 if system.continuous else 0
        self.jobs_seen = 0
        # Python reads lists several times faster than arrays.
        self.buffers, self.deadlines = system.buffers.tolist(), system.deadlines.tolist()
        self.speeds: list[list[float]] = system.speeds.tolist()
        self.chances: list[list[float]] = system.pool_rates.tolist()
        self.lines = [Line(queue.discipline) for queue in system.queues]
        self.lengths = 0 * system.initial  # the backlogs
        pools = [p for p, pool in enumerate(system.pools) for _ in range(pool.count)]
        firsts = (system.speeds > 0).argmax(axis=1).tolist()
        self.servers = [Server(number, p, firsts[p]) for number, p in enumerate(pools)]
        self.pool_busy = [0.0] * len(system.pools)  # up to each job's last taking
        self.journeys = dict.fromkeys(Journeys._fields, 0.0)
        for q, queue in enumerate(system.queues):
            self.arrive(q, queue.initial)
            self.lines[q].arrived = self.journeys["arrived"] = 0  # they were there already

    def available(self, q: int) -> int:
        """How many of a queue's jobs could be taken now."""
        rivals = self.system.rivals[q]
        blocked = rivals and any(self.lines[other].serving for other in rivals)
        return 0 if blocked else self.lines[q].waiting

    def arrive(self, q: int, batch: int, size: float = math.nan) -> None:
        self.journeys["arrived"] += batch
        for _ in range(batch):
            self.join(Job(self.jobs_seen, q, self.time, self.time, size=size))
            self.jobs_seen += 1

    def join(self, job: Job) -> None:
        q, line = job.queue, self.lines[job.queue]
        line.arrived += 1
        if line.waiting + line.serving >= self.buffers[q]:
            line.dropped += self.weight()
            self.ended(job, "dropped")
            return
        job.number, job.since = line.admitted, self.time
        line.admitted += 1
        if math.isnan(job.size):
            job.size = self.draws.sizes[q][job.number] if self.system.continuous else 1.0
        job.left = job.size
        if q in self.draws.patiences:
            self.timers.set(job, self.time + self.draws.patiences[q][job.number])
        self.settle(line, self.time)
        line.put(job)
        self.lengths[q] = line.waiting + line.serving

    def take(self, server: Server) -> Job:
        line = self.lines[server.position]
        self.settle(line, self.time)
        job = server.job = line.take()
        server.activity, job.server, job.due = SERVING, server.number, math.inf
        job.started = self.time if math.isnan(job.started) else job.started
        job.wait, job.since = job.wait + (self.time - job.since), self.time
        line.serving += 1
        line.work += job.left
        return job

    def release(self, server: Server) -> tuple[Job, Line]:
        assert server.job is not None
        job, line = server.job, self.lines[server.position]
        self.settle(line, self.time)
        self.pool_busy[server.pool] += self.time - job.since
        server.job, server.activity, server.due, job.since = None, FREE, math.inf, self.time
        line.serving -= 1
        return job, line

    def put_back(self, server: Server) -> None:
        left = (server.due - self.time) * self.speeds[server.pool][server.position]
        job, line = self.release(server)
        job.left = left if self.system.continuous else 1.0
        line.work -= job.left
        line.put(job)

    def finish(self, server: Server) -> Job:
        (job, line), system = self.release(server), self.system
        self.lengths[job.queue] = line.waiting + line.serving
        job.wait *= system.continuous  # slots have no waits, only delays
        line.served += 1
        line.delay += (delay := self.time - job.joined)
        line.wait += job.wait
        line.waited += job.wait > 0
        line.late += is_late(delay, self.deadlines[job.queue], self.time, system.rounding)
        self.ended(job, "served")
        return job

    def send_on(self, finished: list[Job]) -> None:
        for job in finished if self.system.routed else ():
            q, wait = self.draws.next_queue(job.queue, job.number), job.waited_before + job.wait
            if q is not None:
                self.join(Job(job.id, q, job.entered, self.time, wait))
                continue
            self.journeys["served"] += 1
            self.journeys["delay"] += self.time - job.entered
            self.journeys["wait"] += wait
            self.journeys["waited"] += wait > 0
            self.left(job)

    def abandon(self, job: Job) -> None:
        line = self.lines[job.queue]
        self.settle(line, self.time)
        line.remove(job)
        line.abandoned += self.weight()
        job.due = math.inf
        self.lengths[job.queue] -= 1
        self.ended(job, "abandoned")

    def present(self) -> list[Job]:
        serving = [server.job for server in self.servers if server.job]
        return serving + [job for line in self.lines for job in line.jobs()]

    def settle(self, line: Line, time: float) -> None:
        """Bring a queue's sums over time up to date."""
        if (span := time - line.since) > 0:
            line.busy += line.serving * span
            if rate := self.log_discount:
                span = discounted(line.since, time, rate)
                if not self.system.continuous:  # a sum over slots, in place of the integral
                    span *= rate / math.expm1(rate)
            line.area += (line.waiting + line.serving) * span
            line.since = time

    def weight(self) -> float:
        """The discount on a job that is lost now. In slots, it counts in the one that has ended."""
        return math.exp(self.log_discount * (self.time - (not self.system.continuous)))

    def ended(self, job: Job, outcome: str) -> None:
        """Called when a job is served, dropped or abandons; a subclass may record it."""

    def left(self, job: Job) -> None:
        """Called when a job leaves a network after its last service."""
