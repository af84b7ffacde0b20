"""A scenario's traces: read, split for learning and judging, and made ready to resample."""

import hashlib
import math
from dataclasses import dataclass, field, replace

from queuesim.config.scenario import Scenario
from queuesim.errors import InputError
from queuesim.model.arrivals.recording import Trace
from queuesim.model.arrivals.sources import Source
from queuesim.traces.reading import read_traces


@dataclass
class Logs:
    """Sources by the name of their queue."""

    judged: dict[str, Source] = field(default_factory=dict)
    trained: dict[str, Source] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    length: float = 0  # of the part that is judged


def read_logs(scenario: Scenario) -> Logs:
    simulate = scenario.simulate
    traces = {q.name: q.arrivals for q in scenario.queues if isinstance(q.arrivals, Trace)}
    if not traces:
        return Logs()
    whole, notes = read_traces(traces, scenario.folder, scenario.slot, scenario.time != "slotted")
    length = next(iter(whole.values())).length
    cut = math.floor(length * (1 - scenario.learn.holdout)) if scenario.learn else 0
    if scenario.learn:
        if not 0 < cut < length:
            raise InputError("learn.holdout: the trace is too short to split")
        notes.append(
            f"Learning saw the trace up to time {cut:,}. Every policy is judged on the rest, "
            f"up to {length:,.0f}."
        )
    logs = Logs(notes=notes, length=length - cut)
    block = min(simulate.block or math.ceil(length ** (2 / 3)), length)
    for name, recording in whole.items():
        data = recording.stamps.tobytes() + recording.sizes.tobytes()
        logs.digests[name] = hashlib.sha256(data).hexdigest()
        blocks = replace(recording, block=block)
        logs.judged[name] = replace(blocks.part(cut, length), replay=simulate.replications == 1)
        logs.trained[name] = blocks.part(0, cut or length)
    return logs
