"""Rosters as the engines take them: read from their files, and counted from the run's time 0."""

import hashlib
import math

import numpy as np

from queuesim.config.scenario import Scenario, pools_of
from queuesim.config.tables.network import check_total
from queuesim.errors import InputError, at
from queuesim.model.arrivals.trace import Trace
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.pools import Pool, Roster, RosterFile
from queuesim.model.timebase import WEEK, Timebase
from queuesim.model.types import Floats, Ints
from queuesim.model.units import DAY
from queuesim.setup.logs import Logs
from queuesim.setup.stored import brings_scaler


def rostered_pools(scenario: Scenario, logs: Logs) -> tuple[Pool, ...]:
    """The scenario's pools. Their files' digests and notes are added to `logs`."""
    pools = list(pools_of(scenario, brings_scaler(scenario)))
    for p, pool in enumerate(pools):
        if not isinstance(pool.count, int):
            with at(key := count_key(scenario, p)):
                _refuse_what_moves_the_clock(scenario)
                pools[p] = pool.model_copy(
                    update={"count": _roster(pool.count, scenario, logs, key)}
                )
    check_total(pools)
    return tuple(pools)


def count_key(scenario: Scenario, pool: int) -> str:
    return f"servers[{pool}].count" if scenario.servers else "server.count"


def from_time_zero(
    starts: Floats, counts: Ints, period: float | None, timebase: Timebase, span: float
) -> Roster:
    """`starts` are times into any period, or else on the run's time. `span` is the run's length,
    where that is fixed by a log or by a roster that does not repeat, and otherwise 0."""
    if period:
        # A roster of days follows the wall clock, so where that jumps it is written out in full.
        margin = WEEK / timebase.step
        jumps = period * timebase.step >= DAY and timebase.jumps(span + margin)
        cycles = math.ceil((span + margin) / period) if jumps else 1
        offsets = (np.arange(-1, cycles + 1)[:, None] * period + starts).ravel()
        starts = timebase.times(timebase.period_start(period), offsets)
        counts, period = np.tile(counts, cycles + 2), cycles * period
    first = np.append(0, counts)[starts.searchsorted(0, "right")]
    kept = (starts > 0) & (starts < (period or math.inf) * (1 - 1e-12))
    kept &= np.diff(starts, append=math.inf) > 0  # of those that the clock skipped, the last holds
    if not (first or counts[kept].any()):
        raise InputError("nobody is ever on duty during the run")
    return Roster.over(
        [0.0, *starts[kept].tolist()], [int(first), *counts[kept].tolist()], period, span
    )


def _roster(keys: Roster | RosterFile, scenario: Scenario, logs: Logs, key: str) -> Roster:
    span = scenario.simulate.horizon or logs.length
    if not (keys.period or span):
        raise InputError(
            "a roster with no period needs a log or a simulate.horizon, to say how long its last "
            'count holds; set one, or a period such as "1d"'
        )
    if isinstance(keys, Roster):
        starts, counts = np.array(keys.starts, float), np.array(keys.counts)
        if not keys.period and logs.timebase.shows == "dates" and len(starts) > 1:
            logs.notes.append(
                f"{key} has no period, so its starts count from the log's first arrival, at "
                f"{logs.timebase.moment(0):%Y-%m-%d %H:%M:%S}."
            )
    else:
        from queuesim.config.logs.rosters import read_roster  # and with it pandas

        starts, counts, notes = read_roster(keys, scenario.folder, logs.timebase, span)
        logs.digests[key] = hashlib.sha256(starts.tobytes() + counts.tobytes()).hexdigest()
        logs.notes += notes
        if not keys.period and starts[0] > 0:
            logs.notes.append(
                f"{keys.file} starts after the run, and nobody is on duty until then."
            )
        if not keys.period and len(starts) > 1 and starts[-1] + np.diff(starts).max() < span * 0.99:
            logs.notes.append(
                f"{keys.file} ends before the run, so its last count, {counts[-1]:,}, holds for "
                "the rest. Give it a period if it is to repeat."
            )
    fixed = bool(logs.length) or not keys.period
    return from_time_zero(starts, counts, keys.period, logs.timebase, span * fixed)


def _refuse_what_moves_the_clock(scenario: Scenario) -> None:
    """These take traffic from one time and play it at another, where the roster differs."""
    kinds = {type(queue.arrivals) for queue in scenario.queues}
    if scenario.simulate.block:
        raise InputError(
            "a roster cannot be combined with simulate.block, which shuffles the log's hours"
        )
    if scenario.learn and kinds & {Trace, Timetable}:
        raise InputError(
            "a roster cannot be combined with [learn] on a log or a timetable, as learners meet "
            "their hours in any order; learn with a fixed count, and list the policy here"
        )
