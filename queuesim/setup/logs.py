"""A scenario's traces: read, split for learning and judging, and made ready to resample."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from queuesim.config.scenario import Scenario
from queuesim.errors import InputError, at
from queuesim.model import capacity
from queuesim.model.arrivals.recording import Recording
from queuesim.model.arrivals.trace import Trace
from queuesim.model.system import System
from queuesim.model.timebase import Timebase
from queuesim.model.units import SECOND

if TYPE_CHECKING:
    from queuesim.config.logs.reading import Reading

PARTS = 24  # of a log, or an hour each where those would be longer
HOUR = 3_600


@dataclass
class Logs:
    """Sources by the name of their queue."""

    judged: dict[str, Recording] = field(default_factory=dict)
    trained: dict[str, Recording] = field(default_factory=dict)
    whole: dict[str, Recording] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unit: float | None = None  # seconds
    length: float = 0  # of the part that is judged
    origin: datetime | None = None  # when that part begins, if the logs have dates
    timebase: Timebase = field(default_factory=Timebase)  # of that part too


_Read = tuple["Reading", dict[str, str]]  # with a digest for each queue
_memories: list[dict[str, _Read]] = []  # not a context variable, as other threads share it


@contextmanager
def reading_once() -> Iterator[None]:
    """Inside, scenarios that read the same logs in the same way share one reading."""
    _memories.append({})
    try:
        yield
    finally:
        _memories.pop()


def read_logs(scenario: Scenario) -> Logs:
    simulate = scenario.simulate
    traces = {q.name: q.arrivals for q in scenario.queues if isinstance(q.arrivals, Trace)}
    if not traces:
        return Logs(unit=scenario.unit, timebase=Timebase(round((scenario.unit or 1) * SECOND)))
    (whole, notes, unit, origin, timebase), digests = _read(scenario, traces)
    logs = Logs(digests=dict(digests), notes=list(notes), unit=scenario.unit or unit)
    length, reach = next((recording.length, recording.reach) for recording in whole.values())
    share = 1 - scenario.learn.holdout if scenario.learn and scenario.learn.trains() else 0
    cut = math.floor(length * share)
    logs.length, logs.timebase = length - cut, timebase.later(cut)
    logs.origin = logs.timebase.moment(0) if origin and unit else None
    if share:
        if not 0 < cut < length:
            raise InputError("learn.holdout: the trace is too short to split")
        seen = f"Learning saw the first {share:.0%} of the log."
        logs.notes.append(f"{seen} Every policy is judged on the rest.")
    if scenario.traffic > 1:
        near = f"by up to {reach / length:.2%} of its length, to keep its rise and fall"
        shifted = near if reach else "at random"
        logs.notes.append(f"The extra traffic is copies of the log, shifted in time {shifted}.")
    with at("traffic"):
        whole = {name: recording.scaled(scenario.traffic) for name, recording in whole.items()}

    def part(start: float, stop: float, replay: bool) -> dict[str, Recording]:
        parts = {name: recording.part(start, stop) for name, recording in whole.items()}
        block = min(simulate.block or block_of(list(parts.values())), stop - start)
        return {name: replace(each, block=block, replay=replay) for name, each in parts.items()}

    logs.judged = part(cut, length, replay=not simulate.block)
    logs.whole = part(0, length, replay=not simulate.block) if cut else logs.judged
    logs.trained = part(0, cut or length, replay=False)
    return logs


def notes_on_parts(judged: System, whole: System) -> list[str]:
    """How the part of the logs that judges policies differs from the whole."""
    held_out = any(log.length < whole.recordings[q].length for q, log in judged.recordings.items())
    if not held_out or capacity.stranded(whole):
        return []
    return [
        f"The held-out part has a load of {capacity.load(judged):.1%}, and the whole log "
        f"{capacity.load(whole):.1%}."
    ]


def block_of(recordings: Sequence[Recording]) -> float:
    """The length of as many blocks as the cube root of the number of jobs."""
    length, jobs = recordings[0].length, sum(recording.jobs for recording in recordings)
    block: float = length / math.ceil(max(jobs, 1) ** (1 / 3))
    return math.ceil(block) if recordings[0].slotted else block


def reach_of(recordings: Iterable[Recording], unit: float | None) -> float:
    """The furthest that a copy of these logs may be shifted, or 0 for any distance.

    Copies from anywhere would move a rush hour's traffic into the night. So where the counts of
    a log's parts differ by more than their eighths explain, copies stay within half a part.
    """
    for recording in recordings:
        parts = max(PARTS, min(int(recording.length * (unit or 0) / HOUR), 100_000))
        edges = np.linspace(0, recording.length, 8 * parts + 1)
        counts = np.diff(recording.before(edges)).reshape(parts, 8)
        within = max(counts.var(axis=1, ddof=1).mean(), counts.mean())  # Poisson at the least
        if 8 * counts.mean(axis=1).var(ddof=1) > 3 * within:  # by chance, under once in 10,000
            return max(recording.length / parts / 2, 4 * recording.slotted)
    return 0.0


def _read(scenario: Scenario, traces: dict[str, Trace]) -> _Read:
    from queuesim.config.logs.reading import read_traces  # and with it pandas

    slot = scenario.slot or ("1s" if scenario.unit else None)
    queues = [queue for queue in scenario.queues if queue.name in traces]
    services = {queue.name: queue.service.mean for queue in queues if queue.service}
    impatient = [queue.name for queue in queues if queue.patience is not None]
    how = traces, scenario.folder, slot, scenario.time != "slotted", services, impatient
    memory = next(iter(_memories), {})
    if (key := repr(how)) not in memory:
        recordings, _, unit, *_ = reading = read_traces(*how)
        reach, digests = reach_of(recordings.values(), unit), {}
        for name, trace in traces.items():
            recording = recordings[name] = replace(recordings[name], reach=reach)
            digest, observed = hashlib.sha256(), (recording.waits, recording.abandoned)
            for values in recording.stamps, recording.batches, recording.sizes, *observed:
                digest.update(np.ascontiguousarray(values).data)
            if trace.time and trace.counts:  # rows of 0 at the end lengthen it
                digest.update(np.float64(recording.length).tobytes())
            digests[name] = digest.hexdigest()
        memory[key] = reading, digests
    return memory[key]
