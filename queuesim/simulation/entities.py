"""The things in the model: jobs, their queues, the lines that they wait in, servers and pools."""

import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from queuesim.policies.hooks import FREE

FIFO, LIFO, SHORTEST = range(3)


@dataclass(slots=True, eq=False)
class Job:
    """One attempt at one queue. Its queue, number and retries address its random numbers."""

    id: int  # follows it through a network
    entered: float  # the system
    waited: float = 0  # before this attempt
    queue: int = 0
    number: int = 0  # among the jobs offered to its queue
    retries: int = 0  # before this attempt
    dispatches: int = 0
    size: float = math.nan
    patience: float = math.nan
    joined: float = 0  # this queue
    order: int = 0  # of joining, among all jobs
    left: float = 0  # of its size, when it last began to wait
    wait: float = 0  # here, up to `since`
    since: float = 0  # when it last began to wait or to run
    started: float = math.nan
    end: float = 0  # of its service, on its server's virtual clock
    sent_to: int | None = None  # the server for which it waits, if not in the shared line
    server: int | None = None  # the last that took it
    running: bool = False
    gone: bool = False  # whether its client has timed out


class Line:
    """Jobs, of which the one with the least rank is first, and the oldest in a tie."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, Job]] = []
        self.removed: set[Job] = set()  # and not yet taken off the heap
        self.length = 0

    def push(self, job: Job, rank: float) -> None:
        heapq.heappush(self.heap, (rank, job.order, job))
        self.length += 1

    def first(self) -> Job:
        while self.heap[0][2] in self.removed:
            self.removed.remove(heapq.heappop(self.heap)[2])
        return self.heap[0][2]

    def pop(self) -> Job:
        """Take out the first, from a line that has lost none from elsewhere."""
        self.length -= 1
        return heapq.heappop(self.heap)[2]

    def remove(self, job: Job) -> None:
        """A job that is not the first never comes back."""
        self.length -= 1
        if job is self.heap[0][2]:
            heapq.heappop(self.heap)
            return
        self.removed.add(job)
        if len(self.removed) > self.length + 16:
            self.heap = sorted(entry for entry in self.heap if entry[2] not in self.removed)
            self.removed.clear()

    def jobs(self) -> list[Job]:
        return [job for *_, job in self.heap if job not in self.removed]


class Arrival(NamedTuple):
    time: float
    size: float  # NaN unless the job brings one
    patience: float  # likewise


@dataclass(slots=True, eq=False)
class Sums:
    """Of the jobs that arrived: see `Totals`."""

    arrived: float = 0
    dropped: float = 0
    abandoned: float = 0
    served: float = 0
    delay: float = 0
    wait: float = 0
    waited: float = 0


@dataclass(slots=True, eq=False, kw_only=True)
class Queue(Sums):
    """A class of jobs."""

    number: int
    buffer: int
    deadline: float
    timeout: float
    attempts: float
    discipline: int
    line: Line = field(default_factory=Line)  # the shared one
    offered: int = 0
    backlog: int = 0
    serving: int = 0
    gone: int = 0  # jobs in the backlog whose clients have timed out
    serving_gone: int = 0
    retrying: int = 0
    wastes: int = 0  # services spent on it while it was empty
    work: float = 0  # the sizes that servers have taken on, less what they have put back
    late: float = 0
    retries: float = 0
    # accounts.py keeps the rest.
    area: float = 0
    busy: float = 0
    wasted: float = 0
    retry_area: float = 0
    area_offset: float = 0
    busy_offset: float = 0
    wasted_offset: float = 0
    retry_offset: float = 0


@dataclass(slots=True, eq=False)
class Server:
    number: int
    pool: int
    position: int
    # It is on duty if its pool's count wants it, it has started, and it has not failed.
    on_duty: bool
    wanted: bool
    started: bool
    broken: bool = False
    out: bool = False
    failures: int = 0
    activity: int = FREE
    due: float = math.inf  # when its next service, wasted service or move ends
    jobs: Line = field(default_factory=Line)  # those that it runs, by their ends
    lines: dict[int, Line] = field(default_factory=dict)  # its own, by queue
    running: int = 0
    waiting: int = 0
    served: int = 0
    speed: float = 0  # summed over the jobs that it runs
    # accounts.py keeps the rest, as of `since`.
    since: float = 0
    used: int = 0  # places
    ready: bool = False
    paid: bool = False
    factor: float = 1
    lag: float = 0
    work: float = 0
    rate: float = 0
    busy_offset: float = 0
    duty: float = 0


@dataclass(slots=True, eq=False)
class Pool:
    number: int
    servers: list[Server]
    speeds: list[float]  # at each queue
    preemptive: bool
    shares_time: bool
    concurrency: float
    places: int  # at which a server is fully used
    share: float  # 1 ÷ places
    slowdown: float
    factors: int  # where its measured ones start, or 0
    count: int
    ready: int
    paying: int
    used: int = 0
    silenced: int = 0  # the last round in which one of its servers idled
    moves: int = 0
    changes: int = 0  # by its roster or its scaler
    busy_offset: float = 0
    counted_since: float = 0
    busy: float = 0
    duty: float = 0
    asked: float = 0
    paid: float = 0
    # Since its scaler was last asked:
    recent_busy: float = 0
    recent_duty: float = 0
    recent_size: float = 0


@dataclass(slots=True, eq=False)
class Outage:
    number: int
    pool: int
    servers: int
    lasts: float
