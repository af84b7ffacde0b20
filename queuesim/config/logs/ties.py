"""The order of jobs that share a stamp, as far as what became of them shows it.

A replay must meet them in that order to give the same waits. Where the order of the rows is not
enough, a stamp moves by a hair: more than the engines' rounding, and less than any figure shows.
"""

from dataclasses import replace

import numpy as np

from queuesim.model.arrivals.recording import EARLY, Recording
from queuesim.model.system import ROUNDING
from queuesim.model.types import Bools, Floats


def untied(recordings: dict[str, Recording]) -> dict[str, Recording]:
    logs = {queue: log for queue, log in recordings.items() if len(log.waits) and not log.interval}
    if not logs:
        return recordings
    stamps, waits, abandoned = (
        np.concatenate([getattr(log, name) for log in logs.values()])
        for name in ("stamps", "waits", "abandoned")
    )
    sizes = np.concatenate([np.resize(log.sizes, len(log.waits)) for log in logs.values()])
    stamps[_left_first(stamps, waits, sizes, abandoned)] *= 1 - EARLY
    # Of jobs that start together, one of no size may hand its server to the next.
    order = np.lexsort([sizes > 0, waits, abandoned, stamps])
    stamps = stamps[order]
    if len(logs) > 1:  # or a tie would go to the first queue
        places = np.arange(len(stamps)) - stamps.searchsorted(stamps)
        stamps = np.maximum.accumulate(stamps * (1 + 4 * ROUNDING * places))
    first = 0
    for queue, log in logs.items():
        own = (first <= order) & (order < first + len(log.stamps))
        rows, first = order[own] - first, first + len(log.stamps)
        log = replace(log, stamps=stamps[own], waits=log.waits[rows], abandoned=log.abandoned[rows])
        logs[queue] = replace(log, sizes=log.sizes[rows]) if len(log.sizes) else log
    return recordings | logs


def _left_first(stamps: Floats, waits: Floats, sizes: Floats, abandoned: Bools) -> Bools:
    """The jobs that came and gave up before anything else happened at their stamp.

    One that left at once found every server busy, so it goes on the busier side of the stamp.
    """
    began = (stamps + waits)[~abandoned]
    starts, ends = np.sort(began), np.sort(began + sizes[~abandoned])
    at_once = abandoned & (waits == 0)
    sides = np.outer([1 - EARLY, 1 + EARLY], stamps[at_once])
    before, after = starts.searchsorted(sides) - ends.searchsorted(sides)
    at_once[at_once] = before >= after
    return np.asarray(at_once)
