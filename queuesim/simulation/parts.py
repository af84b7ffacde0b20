"""The things in the model: jobs, the lines that they wait in, and servers."""

import heapq
import math
from dataclasses import dataclass

from queuesim.policies.hook import FREE


@dataclass(slots=True, eq=False)
class Job:
    """One job's visit to one queue."""

    id: int  # follows it through a network
    queue: int
    entered: float  # the system
    joined: float  # this queue
    waited_before: float = 0  # at earlier queues
    number: int = 0  # among the jobs that this queue has admitted; it addresses its random numbers
    size: float = math.nan
    left: float = 0  # of its size
    wait: float = 0  # here, up to `since`
    since: float = 0  # when it last began to wait
    started: float = math.nan
    server: int | None = None  # the last that took it
    due: float = math.inf  # when its patience runs out
    abandoned: bool = False


@dataclass(slots=True, eq=False)
class Server:
    number: int
    pool: int
    position: int
    activity: int = FREE
    job: Job | None = None
    due: float = math.inf  # when its service, wasted service or move ends
    paused: tuple[Job, float] | None = None  # the job that it has just put back, and its end


class Line:
    """One queue: its waiting jobs, and its running totals."""

    def __init__(self, discipline: str) -> None:
        self.discipline = discipline
        self.heap: list[tuple[float, int, Job]] = []
        self.waiting = self.serving = self.admitted = self.wasted = 0
        self.work = 0.0  # the sizes that servers have taken on, less what they have put back
        self.area = self.dropped = self.abandoned = self.arrived = self.served = 0.0
        self.busy = self.delay = self.wait = self.waited = self.late = 0.0
        self.since: float = 0  # `area` and `busy` are summed up to here

    def put(self, job: Job) -> None:
        order = self.discipline
        rank = 0 if order == "fifo" else -job.number if order == "lifo" else job.left
        heapq.heappush(self.heap, (rank, job.number, job))
        self.waiting += 1

    def first(self) -> Job:
        """The job that a server would take."""
        while self.heap[0][2].abandoned:
            heapq.heappop(self.heap)
        return self.heap[0][2]

    def take(self) -> Job:
        job = self.first()
        heapq.heappop(self.heap)
        self.waiting -= 1
        return job

    def remove(self, job: Job) -> None:
        job.abandoned = True
        self.waiting -= 1
        if len(self.heap) > 2 * self.waiting + 16:  # mostly jobs that have gone
            self.heap = sorted(entry for entry in self.heap if not entry[2].abandoned)

    def jobs(self) -> list[Job]:
        return [job for *_, job in self.heap if not job.abandoned]
