"""The state of a lane, as NumPy records.

Indices are unsigned, which spares compiled code the test for a negative one. Job 0 is no job.
"""

from typing import Any, NamedTuple

import numpy as np

from queuesim.compiled.views import Sight
from queuesim.jit import helper
from queuesim.model.durations import Durations
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import QUEUE_SUMS, Journeys

NO_QUEUE = 2**32 - 1  # of a job record that is not in use
FIFO, LIFO, SHORTEST = range(3)
DISCIPLINES = {"fifo": FIFO, "lifo": LIFO, "shortest": SHORTEST}


def _record(**names: str) -> "np.dtype[Any]":
    kinds = {"floats": "f8", "counts": "i8", "keys": "u8", "indices": "u4", "links": "6u4"}
    return np.dtype([(n, kinds[k]) for k, each in names.items() for n in each.split()], align=True)


# The fields that the SimPy model also has mean the same here.
JOB = _record(
    floats="entered joined waited_before left wait since due",
    counts="number",
    indices="queue",
    links="links",  # to other jobs; see jobs.py
)
QUEUE = _record(
    floats=f"{' '.join(QUEUE_SUMS)} since busy_since deadline",
    # `shown` is what a server could take, and `blocked` counts its rivals' jobs in service.
    # Where jobs are only counted, the first `made` of those admitted have had a record.
    counts="waiting serving shown blocked admitted made wasted buffer",
    keys="size_key waste_key route_key patience_key",
    # The pairs are ranges of `Plan.lists`, and `patience` is 0 or an index of `Plan.durations`.
    indices="pool solo head tail discipline patience "
    "pools pools_end rivals rivals_end routes routes_end",
)
# A `solo` pool is one pre-emptive server with first-in, first-out queues of its own. It is shown
# its job as if it were waiting and counts as free, so the job is put back only if it is left.
POOL = _record(
    floats="busy busy_since",
    counts="free serving available moves_made slots",  # `slots` is the length of a move
    keys="move_key",
    # `word` is where its bits of `Lane.free` start, and none before `first_free` has a 1.
    indices="servers servers_end queues queues_end word first_free move preemptive solo",
)
SERVER = _record(floats="due", indices="pool job paused")
CLOCK = _record(
    floats=f"{' '.join(Journeys._fields)} time last",
    counts="free rounds draws_made",
    keys="success_key",
    # Job records past `used` are new, and those given back form a list from `spare`.
    indices="tallied used spare impatient node decided",
)
# A job between the end of its service and its next queue.
FINISHED = _record(floats="entered waited", counts="number", indices="queue")
TALLY = _record(floats="delay wait", indices="row")


class Plan(NamedTuple):
    """What is the same in every lane."""

    lists: Any  # of pools, queues and next queues
    bounds: Floats  # beside each next queue, the sum of the chances up to it
    speeds: Floats  # [pool, queue]
    durations: Durations  # each queue's service, and then patiences and moves
    sources: Ints  # the queues with arrivals from outside
    log_discount: float
    rounding: float
    first_bin: int
    extras: tuple[bool, ...]  # empty for a basic system; see `has_extras`
    continuous: bool
    routed: bool
    counting: bool  # whether waiting jobs need no records
    shows_jobs: bool  # whether a scheduler reads ages or sizes
    idles: bool  # whether every scheduler idles a server that could take nothing
    preempts: bool  # whether a pool that is not solo does
    local: bool  # whether a pool's choices can change only with its own queues


@helper
def has_extras(plan: Plan) -> bool:
    """Whether there is a discount, patience, switch-over, conflict, shared queue or other order.

    A tuple's length is part of its type, so a basic system's kernel is compiled without them.
    """
    return len(plan.extras) > 0


class Lane(NamedTuple):
    """One lane. In Python, all but the scratch and fixed arrays have a further axis of lanes."""

    clock: Any  # one record
    queues: Any
    pools: Any
    servers: Any
    jobs: Any
    free: Ints  # a bit for each server
    pending: Ints  # a bit for each pool whose servers may have to be asked
    timers: Floats  # for servers, then sources, then patience; see `set_timer`
    ending: Any  # scratch, for the timers of one instant
    finished: Any  # likewise
    tallies: Any  # likewise, for times on their way to the histograms
    histogram: Ints  # [row, bin]
    waits: Ints
    sight: Sight
