"""A scenario's traces: read, split for learning and judging, and made ready to resample."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from queuesim.config.scenario import Scenario, at
from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Trace
from queuesim.model.arrivals.sources import Source
from queuesim.traces.patterns import reach_of

if TYPE_CHECKING:
    from queuesim.traces.reading import Reading


@dataclass
class Logs:
    """Sources by the name of their queue."""

    judged: dict[str, Source] = field(default_factory=dict)
    trained: dict[str, Source] = field(default_factory=dict)
    whole: dict[str, Source] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unit: float | None = None  # seconds
    length: float = 0  # of the part that is judged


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
        return Logs(unit=scenario.unit)
    (whole, notes, unit), digests = _read(scenario, traces)
    logs = Logs(digests=digests, notes=list(notes), unit=scenario.unit or unit)
    length, reach = next((recording.length, recording.reach) for recording in whole.values())
    cut = math.floor(length * (1 - scenario.learn.holdout)) if scenario.learn else 0
    logs.length = length - cut
    if scenario.learn:
        if not 0 < cut < length:
            raise InputError("learn.holdout: the trace is too short to split")
        logs.notes.append(
            f"Learning saw the trace up to time {cut:,}. Every policy is judged on the rest, "
            f"up to {length:,.0f}."
        )
    if scenario.traffic > 1:
        shifted = f"by up to {reach:,.4g}, to keep its rise and fall" if reach else "at random"
        logs.notes.append(f"The extra traffic is copies of the log, shifted in time {shifted}.")
    block = min(simulate.block or math.ceil(length ** (2 / 3)), length)
    for name, recording in whole.items():
        with at("traffic"):
            blocks = replace(recording, block=block).scaled(scenario.traffic)
        logs.whole[name] = replace(blocks, replay=simulate.replications == 1)
        logs.judged[name] = replace(blocks.part(cut, length), replay=simulate.replications == 1)
        logs.trained[name] = blocks.part(0, cut or length)
    return logs


def _read(scenario: Scenario, traces: dict[str, Trace]) -> _Read:
    from queuesim.traces.reading import read_traces  # and with it pandas

    # With no slot, numeric stamps are themselves the unit of time, unless that must be a second.
    in_seconds = scenario.unit or any(trace.size for trace in traces.values())
    converted = any(trace.unit != "s" for trace in traces.values()) and in_seconds
    slot = scenario.slot or ("1s" if converted else None)
    how = traces, scenario.folder, slot, scenario.time != "slotted"
    memory = next(iter(_memories), {})
    if (key := repr(how)) not in memory:
        recordings, _, unit = reading = read_traces(*how)
        reach, digests = reach_of(recordings.values(), unit), {}
        for name, trace in traces.items():
            recording = recordings[name] = replace(recordings[name], reach=reach)
            digest = hashlib.sha256(recording.stamps.tobytes() + recording.batches.tobytes())
            digest.update(recording.sizes.tobytes())
            if trace.time and trace.counts:  # rows of 0 at the end lengthen it
                digest.update(np.float64(recording.length).tobytes())
            digests[name] = digest.hexdigest()
        memory[key] = reading, digests
    return memory[key]
