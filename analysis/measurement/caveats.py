"""Notes on what a run's numbers leave out, or cannot show."""

import numpy as np

from queuesim.analysis.measurement.sampling import Sample
from queuesim.analysis.measurement.sampling.schedule import common_period, periods, whole_periods
from queuesim.analysis.measurement.status import Diagnosis
from queuesim.findings import Clock, listed, number
from queuesim.model.system import System
from queuesim.storage.records.run import PolicyRecord, estimates

NAMED = 3  # queues of one policy that get a note of their own


def unfinished(system: System, sample: Sample, found: Diagnosis, replay: bool) -> int:
    """The jobs left at the horizon, if there are enough to flatter the delays; otherwise 0."""
    left, served = sample.whole["remaining"].mean(axis=1), sample.after["served"].mean(axis=1)
    waiting = left - system.servers_at
    if replay:  # which is meant to account for every job of the log
        matters = left.sum() > min(system.servers, 0.01 * served.sum())
    else:
        matters = ((waiting > 0.01 * served + 5) | (left > 0.1 * served + 5)).any()
    troubled = (found.unstable | found.draining | found.starved).any()
    return int(sample.whole["remaining"].sum()) if matters or troubled else 0


def left_out(jobs: int, replications: int) -> str:
    """The clause that says so."""
    each = f" ({number(jobs / replications)} a replication)" if replications > 1 else ""
    were, them = ("job was", "it") if jobs == 1 else ("jobs were", "them")
    return f"{jobs:,} {were} unfinished at the horizon{each}, and the delays leave {them} out"


def of_policy(
    name: str, system: System, sample: Sample, found: Diagnosis, policy: PolicyRecord
) -> list[str]:
    left = sample.whole["remaining"].mean(axis=1)

    def trouble(q: int) -> str:
        queue, jobs = system.queues[q], f"{number(left[q])} jobs"
        if found.saturated[q]:
            loss = estimates(policy["queues"][q])["loss"]["mean"]
            loses = "" if loss is None else f" and loses {loss:.1%} of its arrivals"
            return f"is saturated: it stays near its buffer of {queue.buffer:,}{loses}"
        if found.unstable[q] and found.overloaded:
            return f"is unstable: the load is at or over capacity, and it ends with {jobs}"
        if found.unstable[q]:
            return (
                f"is unstable, or too slow to settle: it is still growing at the horizon, at {jobs}"
            )
        if found.draining[q]:
            return (
                "has not settled: the jobs that the run started with still show after the warm-up, "
                "so there is no steady-state interval. Lengthen the horizon and any warmup, or "
                "lower initial"
            )
        if found.filling[q]:
            return (
                f"has not settled: it is still rising after the warm-up, and ends with {jobs}, so "
                "there is no steady-state interval. A longer horizon will show if it is stable"
            )
        return "is starved: it has jobs, and none of them is served"

    troubled = [q for q in range(len(left)) if found.status(q) != "stable" or found.starved[q]]
    troubled.sort(key=lambda q: not found.unstable[q])
    notes = [f"Under {name}, queue {system.names[q]} {trouble(q)}." for q in troubled[:NAMED]]
    for status in dict.fromkeys(map(found.status, troubled[NAMED:])):
        names = [system.names[q] for q in troubled[NAMED:] if found.status(q) == status]
        state = "starved" if status == "stable" else status
        notes.append(f"Under {name}, {listed(names)} {'are' if names[1:] else 'is'} also {state}.")
    if not notes and (names := [system.names[q] for q in np.flatnonzero(found.suspect)]):
        notes.append(
            f"Under {name}, the backlog of {listed(names)} may still be rising, which would make "
            "its figures too low. A longer horizon will show if it is stable."
        )
    if "unfinished" in policy:
        replications = sample.whole["remaining"].shape[1]
        said = left_out(policy["unfinished"], replications)
        notes[-1:] = [f"{notes[-1]} In all, {said}." if notes else f"Under {name}, {said}."]
    return notes


def of_periods(system: System, horizon: float, warmup: float | None, clock: Clock) -> list[str]:
    """Where the statistics stop short to cover whole periods, or cannot cover them."""
    if not (each := periods(system)):
        return []
    period, span = common_period(system, horizon), horizon - (warmup or 0)
    if period is None:
        return [
            f"The horizon covers only {horizon / each[0]:.0%} of the arrivals' period of "
            f"{clock.time(each[0])}, so the figures describe that part alone, and not the long "
            "run. Set simulate.horizon to a whole number of periods."
        ]
    notes = []
    if warmup is None and system.stationary:
        span = whole_periods(horizon, period) * period
        if span < 0.99 * horizon:
            notes.append(
                f"The statistics cover whole periods of {clock.time(period)}, so they stop at "
                f"{clock.time(span)}, before the horizon."
            )
    cut = [p for p in each if span < 100 * p and span > whole_periods(span, p) * p * (1 + 1e-9)]
    if cut:
        notes.append(
            f"The statistics cover {span / cut[0]:.3g} of the arrivals' periods of "
            f"{clock.time(cut[0])}, so one part of the period weighs more than the rest. Make "
            "simulate.horizon, and any warmup, a whole number of periods."
        )
    return notes
