"""A scenario's traces: read, split for learning and judging, and made ready to resample."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from queuesim.config.scenario import Scenario
from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Recording, Trace
from queuesim.model.arrivals.sources import Source
from queuesim.traces.reading import read_traces


@dataclass
class Logs:
    """Sources by the name of their queue."""

    judged: dict[str, Source] = field(default_factory=dict)
    trained: dict[str, Source] = field(default_factory=dict)
    whole: dict[str, Source] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    length: float = 0  # of the part that is judged


_Read = tuple[dict[str, Recording], list[str], dict[str, str]]
_memories: list[dict[str, _Read]] = []  # not a context variable, as other threads share it


@contextmanager
def reading_once() -> Iterator[None]:
    """Inside, scenarios that read the same logs in the same way share one reading."""
    _memories.append({})
    try:
        yield
    finally:
        _memories.pop()


def _read(scenario: Scenario, traces: dict[str, Trace]) -> _Read:
    how = traces, scenario.folder, scenario.slot, scenario.time != "slotted"
    memory = next(iter(_memories), {})
    if (key := repr(how)) not in memory:
        whole, notes = read_traces(*how)
        data = {name: log.stamps.tobytes() + log.sizes.tobytes() for name, log in whole.items()}
        memory[key] = whole, notes, {n: hashlib.sha256(d).hexdigest() for n, d in data.items()}
    return memory[key]


def read_logs(scenario: Scenario) -> Logs:
    simulate = scenario.simulate
    traces = {q.name: q.arrivals for q in scenario.queues if isinstance(q.arrivals, Trace)}
    if not traces:
        return Logs()
    whole, notes, digests = _read(scenario, traces)
    notes = list(notes)
    length = next(iter(whole.values())).length
    cut = math.floor(length * (1 - scenario.learn.holdout)) if scenario.learn else 0
    if scenario.learn:
        if not 0 < cut < length:
            raise InputError("learn.holdout: the trace is too short to split")
        notes.append(
            f"Learning saw the trace up to time {cut:,}. Every policy is judged on the rest, "
            f"up to {length:,.0f}."
        )
    logs = Logs(digests=digests, notes=notes, length=length - cut)
    block = min(simulate.block or math.ceil(length ** (2 / 3)), length)
    for name, recording in whole.items():
        blocks = replace(recording, block=block).scaled(scenario.traffic)
        logs.whole[name] = replace(blocks, replay=simulate.replications == 1)
        logs.judged[name] = replace(blocks.part(cut, length), replay=simulate.replications == 1)
        logs.trained[name] = blocks.part(0, cut or length)
    return logs
