"""Job records, and the orders that they are kept in.

A job has two sets of links, so that it can be in a line and among the impatient at once. A line is
a doubly linked list or a pairing heap (Fredman, Sedgewick, Sleator and Tarjan, 1986). The jobs that
a server runs, and the impatient, are such heaps too. None needs memory of its own.
"""

from typing import Any

import numpy as np

from queuesim.compiled.records import UNUSED
from queuesim.jit import helper, subroutine

BY_RANK, BY_DUE = 0, 3  # where each set of links starts
NEXT, BEFORE, CHILD = range(3)  # in a heap, a first child has its parent before it


@helper
def has_room(sim: Any) -> Any:
    """Whether there are enough spare records. If not, the kernel stops until Python adds some."""
    return sim.in_use < sim.enough


@helper
def new_job(sim: Any) -> Any:
    sim.in_use += 1
    if sim.spare_job:
        job = sim.jobs[sim.spare_job]
        sim.spare_job = job.links[NEXT]
        return job
    sim.jobs_made += 1
    job = sim.jobs[sim.jobs_made]
    job.index, job.due = sim.jobs_made, np.inf
    return job


@helper
def discard(sim: Any, job: Any) -> None:
    sim.in_use -= 1
    job.status, job.links[NEXT], sim.spare_job = UNUSED, sim.spare_job, job.index


@helper
def add(sim: Any, line: Any, job: Any) -> None:
    if line.ranked:
        line.length += 1
        line.head = push(sim, BY_RANK, line.head, job)
    elif sim.jobs[line.tail].order < job.order:
        append(sim, line, job)
    else:
        _insert(sim, line, job)


@helper
def append(sim: Any, line: Any, job: Any) -> None:
    line.length += 1
    job.links[NEXT] = 0
    _link(sim, line, line.tail, job.index)
    line.tail = job.index


@subroutine
def _insert(sim: Any, line: Any, job: Any) -> None:
    """A job that is not the newest was put back, and so belongs near the head."""
    line.length += 1
    before, after = np.uint32(0), line.head
    while sim.jobs[after].order < job.order:
        before, after = after, sim.jobs[after].links[NEXT]
    _link(sim, line, before, job.index)
    _link(sim, line, job.index, after)


@helper
def drop(sim: Any, line: Any, job: Any) -> None:
    line.length -= 1
    if line.ranked:
        line.head = remove(sim, BY_RANK, line.head, job)
    else:
        _link(sim, line, job.links[BEFORE], job.links[NEXT])


@helper
def _link(sim: Any, line: Any, first: Any, second: Any) -> None:
    sim.jobs[first].links[NEXT], sim.jobs[second].links[BEFORE] = second, first
    line.head = line.head if first else second
    line.tail = line.tail if second else first


@helper
def push(sim: Any, heap: int, root: Any, job: Any) -> Any:
    """Add a job to a heap, and give its new root."""
    job.links[heap + CHILD] = 0
    return _meld(sim, heap, root, job.index) if root else job.index


@helper
def remove(sim: Any, heap: int, root: Any, job: Any) -> Any:
    """Take any job out of a heap, and give its new root."""
    alone = root == job.index and job.links[heap + CHILD] == 0
    return np.uint32(0) if alone else _remove(sim, heap, root, job)


@subroutine
def _remove(sim: Any, heap: int, root: Any, job: Any) -> Any:
    jobs, links, none = sim.jobs, job.links, np.uint32(0)
    # Meld its children in pairs, and then the pairs from the last to the first.
    pairs, child = none, links[heap + CHILD]
    while child:
        second = jobs[child].links[heap + NEXT]
        third = jobs[second].links[heap + NEXT] if second else none
        pair = _meld(sim, heap, child, second)
        jobs[pair].links[heap + NEXT], pairs, child = pairs, pair, third
    rest = none
    while pairs:
        pair, pairs = pairs, jobs[pairs].links[heap + NEXT]
        rest = _meld(sim, heap, rest, pair)
    if job.index == root:
        return rest
    before, after = links[heap + BEFORE], links[heap + NEXT]
    first_child = jobs[before].links[heap + CHILD] == job.index
    jobs[before].links[heap + (CHILD if first_child else NEXT)] = after
    jobs[after].links[heap + BEFORE] = before
    return _meld(sim, heap, root, rest)


@subroutine
def _meld(sim: Any, heap: int, a: Any, b: Any) -> Any:
    if a == 0 or b == 0:
        return max(a, b)
    x, y = sim.jobs[a], sim.jobs[b]
    first, second = (x.rank, y.rank) if heap == BY_RANK else (x.due, y.due)
    if second < first or (second == first and y.order < x.order):
        a, b, x, y = b, a, y, x
    child = x.links[heap + CHILD]
    y.links[heap + NEXT], y.links[heap + BEFORE] = child, a
    sim.jobs[child].links[heap + BEFORE] = x.links[heap + CHILD] = b
    return a
