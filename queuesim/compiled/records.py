"""The state of a replication, as NumPy records. Fields that SimPy's objects have mean the same.

Records refer to each other by index. Indices are unsigned, which spares compiled code the test for
a negative one. Job 0 and line 0 stand for none. A pair such as `pools` and `pools_end` is a range
of `sim.lists`.
"""

from typing import Any, Final

import numpy as np

from queuesim.simulation.totals import QUEUE_SUMS, PoolTotals, Requests

NOBODY: Final = 2**62  # in a tournament of whole numbers
UNUSED, WAITING, RUNNING, RETRYING = range(4)  # a job's status
# The first lines hold jobs that are between places. Each queue's shared line follows them.
FINISHED, DISPLACED, BACKING_OFF, SHARED_LINES = range(1, 5)


def _record(**names: str) -> "np.dtype[Any]":
    kinds = {"floats": "f8", "counts": "i8", "keys": "u8", "indices": "u4", "flags": "?"}
    kinds |= {"links": "6u4", "tables": "2i8"}  # a table is its address and length
    return np.dtype([(n, kinds[k]) for k, each in names.items() for n in each.split()], align=True)


JOB = _record(
    floats="joined since wait left end rank entered waited size patience due",
    counts="number order",
    # `sent_to` and `server` are 1 + a server's number, or 0 for none.
    indices="index queue sent_to server retries dispatches status gone",
    links="links",  # to other jobs; see heaps.py
)
LINE = _record(
    counts="length",
    indices="index head tail queue next",  # `next` links one server's lines, or the spare ones
    flags="ranked",  # whether it is a heap, and not a list in order of joining
)
QUEUE = _record(
    floats=f"{' '.join(QUEUE_SUMS)} area_offset busy_offset wasted_offset retry_offset "
    "work deadline timeout attempts factor exponential_mean",
    # `shown` is what any of its servers could take, and `blocked` counts rivals' jobs in service.
    counts="backlog serving offered buffer shown blocked gone serving_gone retrying wastes "
    "initial unrecorded cursor",
    keys="size_key waste_key route_key patience_key backoff_key",
    # `patience` and `backoff` are 0, or the place of a distribution.
    indices="number discipline team patience backoff "
    "pools pools_end rivals rivals_end routes routes_end",
    # A `countable` queue's jobs are all alike until they are taken, so they need no records.
    flags="ranked countable watched in_place",
)
SERVER = _record(
    floats="due since busy_offset speed factor lag work rate duty",
    counts="running waiting used activity position served failures",
    indices="number pool jobs lines member",  # the last three each start a list
    flags="on_duty wanted started broken out ready paid free passed",
)
POOL = _record(
    floats=f"{' '.join(PoolTotals._fields)} busy_offset counted_since share slowdown concurrency "
    "recent_busy recent_duty recent_size startup period",
    counts="used places free available silenced count ready paying min_count moves move_slots "
    "changes",
    keys="move_key uptime_key repair_key",
    indices="number servers servers_end queues queues_end first_queue last_queue leaves "
    "free_turns own_turns factors move uptime repair roster roster_end",
    # A pool that pre-empts `in_place` has one server, with first-in, first-out queues of its own.
    # It is shown its job as if that were waiting, and puts it back only if it chooses another.
    # One has `no_choice` if it serves a single queue, which is always connected.
    flags="preemptive in_place shares_time resumes no_choice",
)
# The servers that serve some queues. It has room for all of them from `start` on, in the tables
# `members`, `team_servers` and `team_jobs`. The last two list only the `size` that are on duty.
TEAM = _record(counts="size", indices="start end leaves fewest", flags="stale")
MEMBER = _record(counts="place", indices="server team next")  # `next` is 1 + another of the server
OUTAGE = _record(floats="lasts", counts="servers", indices="pool")
SHIFT = _record(floats="start", counts="count")
EVENT = _record(indices="kind owner")
TALLY = _record(keys="delay wait")  # places in the histograms that are still to be counted
REQUESTS = _record(floats=" ".join(Requests._fields))
# A rule or a mixture; see tree.py.
NODE = _record(
    counts="kind address depth first parts dwell params params_count stride memory memory_count "
    "shape axes always held left",
    keys="key",
    flags="idles greedy",
)

# A replication's tables, each with the type of its entries. Some are shared by all replications.
TABLES: Final = {
    **{"jobs": JOB, "lines": LINE, "queues": QUEUE, "servers": SERVER, "pools": POOL},
    **{"teams": TEAM, "members": MEMBER, "outages": OUTAGE, "shifts": SHIFT, "nodes": NODE},
    **{"events": EVENT, "tallies": TALLY, "requests": REQUESTS, "connected": np.dtype("?")},
    **dict.fromkeys(["lists", "instant", "passed"], np.dtype("u4")),
    **dict.fromkeys(["first_timers", "turns", "dirty", "backlog", "lengths"], np.dtype("i8")),
    **dict.fromkeys(["team_servers", "team_jobs", "positions", "activities"], np.dtype("i8")),
    **dict.fromkeys(["shapes", "distribution_starts", "histogram", "waits"], np.dtype("i8")),
    **dict.fromkeys(["timers", "speeds", "rates", "factors", "bounds", "memory"], np.dtype("f8")),
    **dict.fromkeys(["numbers", "weights", "distribution_numbers", "ages"], np.dtype("f8")),
    **dict.fromkeys(["sizes", "work", "team_speeds"], np.dtype("f8")),
    **dict.fromkeys(["arrival_times", "arrival_sizes", "arrival_patiences"], np.dtype("f8")),
    # Those of simulation/intervals.py, which are bound only if they are asked for.
    **dict.fromkeys(["interval_edges", "interval_sums", "interval_over"], np.dtype("f8")),
    **dict.fromkeys(["interval_places", "interval_times", "first_targets"], np.dtype("i8")),
    **{"target_limits": np.dtype("f8"), "target_of_wait": np.dtype("?")},
    "target_bins": np.dtype("i8"),
}
SIM = _record(
    floats="now discounted_now last log_discount rounding interval answer impatience_timer",
    # It runs out of job records at `enough` in use. Each histogram's rows are `row_size` apart.
    counts="free rounds draws_made orders retries in_use enough reserve first_bin bins row_size "
    "tallied passed_count replication change_servers "
    # What a hook is being asked: its node or -1, about which record, and with how many options.
    "asking subject step options",
    keys="success_key",
    # Records past those `made` are new, and those that were given back are in a `spare` list.
    indices="jobs_made spare_job lines_made spare_line impatient scheduler dispatcher scaler "
    "sources sources_end",
    flags="continuous end_to_end clients dispatches own_lines scales fleet to_decide started "
    "by_interval "
    # Whether any pool puts its jobs back; a rule reads `fewest`; every scheduler idles a server
    # that could take nothing; and a pool's answers can change only with its own queues.
    "puts_back finds_fewest idles answers_stand",
    tables=" ".join(TABLES),
)
