"""What a log's own pattern says about how to get more traffic from it."""

from collections.abc import Iterable

import numpy as np

from queuesim.model.arrivals.recording import Recording

PARTS = 24  # of a log, or an hour each where those would be longer
HOUR = 3_600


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
