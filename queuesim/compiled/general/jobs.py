"""Job records, and the orders that they are kept in.

A job has two sets of links, so that it can be in its queue and among the impatient at once. A
queue is a doubly linked list or, for shortest first, a pairing heap (Fredman, Sedgewick, Sleator
and Tarjan, 1986). The impatient are another such heap. Neither needs memory of its own.
"""

from typing import Any

import numpy as np

from queuesim.compiled.general.records import FIFO, NO_QUEUE, SHORTEST
from queuesim.jit import helper, subroutine

WAITING, IMPATIENT = 0, 3  # where each set of links starts
NEXT, BEFORE, CHILD = range(3)  # in a heap, a first child has its parent before it


@helper
def new_job(clock: Any, jobs: Any) -> Any:
    j = clock["spare"]
    if j:
        clock["spare"] = jobs[j]["links"][NEXT]
        return j
    clock["used"] += 1
    return clock["used"]


@helper
def discard(clock: Any, jobs: Any, j: Any) -> None:
    jobs[j]["links"][NEXT], clock["spare"] = clock["spare"], j
    jobs[j]["queue"] = NO_QUEUE


@helper
def enqueue(queue: Any, order: int, jobs: Any, j: Any, new: bool) -> None:
    """Put a job in its place, which for one that is not `new` is near the head."""
    if order == SHORTEST:
        queue["head"] = push(jobs, WAITING, queue["head"], j)
        return
    fifo, before, after = order == FIFO, np.uint32(0), queue["head"]
    if fifo and new:
        before, after = queue["tail"], np.uint32(0)
    while after and (jobs[after]["number"] < jobs[j]["number"]) == fifo:
        before, after = after, jobs[after]["links"][NEXT]
    _link(queue, jobs, before, j)
    _link(queue, jobs, j, after)


@helper
def dequeue(queue: Any, order: int, jobs: Any, j: Any) -> None:
    if order == SHORTEST:
        queue["head"] = remove(jobs, WAITING, queue["head"], j)
    else:
        _link(queue, jobs, jobs[j]["links"][BEFORE], jobs[j]["links"][NEXT])


@helper
def _link(queue: Any, jobs: Any, first: Any, second: Any) -> None:
    jobs[first]["links"][NEXT], jobs[second]["links"][BEFORE] = second, first
    queue["head"] = queue["head"] if first else second
    queue["tail"] = queue["tail"] if second else first


@subroutine
def push(jobs: Any, heap: int, root: Any, j: Any) -> Any:
    """Add a job to a heap, and give its new root."""
    jobs[j]["links"][heap + CHILD] = 0
    return _meld(jobs, heap, root, j)


@subroutine
def remove(jobs: Any, heap: int, root: Any, j: Any) -> Any:
    """Take any job out of a heap, and give its new root."""
    links, none = jobs[j]["links"], np.uint32(0)
    # Meld its children in pairs, and then the pairs from the last to the first.
    pairs, child = none, links[heap + CHILD]
    while child:
        second = jobs[child]["links"][heap + NEXT]
        third = jobs[second]["links"][heap + NEXT] if second else none
        pair = _meld(jobs, heap, child, second)
        jobs[pair]["links"][heap + NEXT], pairs, child = pairs, pair, third
    rest = none
    while pairs:
        pair, pairs = pairs, jobs[pairs]["links"][heap + NEXT]
        rest = _meld(jobs, heap, rest, pair)
    if j == root:
        return rest
    before, after = links[heap + BEFORE], links[heap + NEXT]
    first_child = jobs[before]["links"][heap + CHILD] == j
    jobs[before]["links"][heap + (CHILD if first_child else NEXT)] = after
    jobs[after]["links"][heap + BEFORE] = before
    return _meld(jobs, heap, root, rest)


@helper
def _meld(jobs: Any, heap: int, a: Any, b: Any) -> Any:
    if a == 0 or b == 0:
        return max(a, b)
    x, y = jobs[a], jobs[b]
    first, second = (x["left"], y["left"]) if heap == WAITING else (x["due"], y["due"])
    if second < first or (second == first and y["number"] < x["number"]):
        a, b, x, y = b, a, y, x
    child = x["links"][heap + CHILD]
    y["links"][heap + NEXT], y["links"][heap + BEFORE] = child, a
    jobs[child]["links"][heap + BEFORE] = x["links"][heap + CHILD] = b
    return a
