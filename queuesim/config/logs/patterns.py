"""What a log's own pattern says about how to resample it, and to get more traffic from it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from queuesim.model.arrivals.recording import Recording
from queuesim.model.types import Bools

PARTS = 24  # of a log, or an hour each where those would be longer
HOUR = 3_600
STEPS = 128  # of a block, at which the backlog is followed
TAIL = 0.02  # the share of jobs that decide a 99th percentile
RARE = 0.15  # a busy period with this share of those jobs is one of a few
MANY = 10  # jobs a row, whose spread then gives replications enough to differ by


def block_of(recordings: Sequence[Recording]) -> float:
    """The length of as many blocks as the cube root of the number of jobs."""
    length, jobs = recordings[0].length, sum(recording.jobs for recording in recordings)
    block: float = length / math.ceil(max(jobs, 1) ** (1 / 3))
    return math.ceil(block) if recordings[0].slotted else block


def congested(
    recordings: Sequence[Recording], sizes: Sequence[float], load: float, other_load: float
) -> Bools:
    """Which of the logs' blocks hold congestion that resampling would lose.

    Cutting a long busy period shortens its waits, and a replication that misses a rare one has a
    lower tail. Both flatter the system. Busy periods are those of a fluid queue that the logs' work
    loads to `load`, of which `other_load` is steady. `sizes` are the queues' mean job sizes.
    """
    length, block = recordings[0].length, recordings[0].block or math.inf
    blocks = math.ceil(length / block * (1 - 1e-12))
    if all(each.interval and each.reach for each in recordings) and (
        sum(each.jobs for each in recordings) >= MANY * sum(len(each.stamps) for each in recordings)
    ):
        return np.ones(blocks, np.bool_)  # the rise and fall is all that such a log records
    edges = np.minimum(np.arange(blocks * STEPS + 1) * (block / STEPS), length)
    work = sum(
        each.scale * np.diff(each.before(edges, each.sizes if len(each.sizes) else size))
        for each, size in zip(recordings, sizes, strict=True)
    )
    kept = np.zeros(blocks, np.bool_)
    if load >= 1 or not np.any(work):  # an overload is one busy period, wherever it is cut
        return kept
    excess = np.cumsum(work / np.sum(work) * length * (load - other_load))
    excess -= edges[1:] * (1 - other_load)
    backlog = excess - np.minimum.accumulate(np.minimum(excess, 0))  # Lindley's recursion
    one_job = length * load / sum(each.scale * each.jobs for each in recordings)
    changes = np.flatnonzero(np.diff(backlog > one_job, prepend=False, append=False))
    begins, ends = changes[::2], changes[1::2]
    chosen = ends - begins > STEPS // 2
    for recording in recordings:
        jobs = np.diff(recording.before(edges))
        worst = np.argsort(-backlog, kind="stable")
        jobs[worst[jobs[worst].cumsum() - jobs[worst] > TAIL * jobs.sum()]] = 0
        in_tail = np.append(0, jobs.cumsum())
        chosen |= in_tail[ends] - in_tail[begins] > RARE * in_tail[-1]
    for begin, end in zip(begins[chosen], ends[chosen], strict=True):
        # With the time before it, so that it meets the servers as busy as it did.
        kept[max(begin - STEPS // 4, 0) // STEPS : end // STEPS + 1] = True
    return kept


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
