"""What became of jobs, by the interval in which each arrived. Both engines call `count_ending`."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from queuesim.jit import helper, subroutine
from queuesim.model.intervals import Intervals
from queuesim.model.system import ROUNDING, System
from queuesim.model.targets import Target
from queuesim.model.types import Floats, Ints
from queuesim.simulation.totals import bin_of, delay_of, is_late

SUMS: Final = "served", "dropped", "abandoned", "delay", "wait", "waited", "late"
SERVED, DROPPED, ABANDONED, _DELAY, _WAIT, _WAITED, _LATE = range(len(SUMS))
_SUMS: Final = len(SUMS)
# Sixteen bins to a doubling, from 2 ** -16 times a target's limit. The first holds only 0.
BINS, _COARSER = 512, 3


class IntervalTotals:
    """Sums since time 0. The rows are the queues, and then the whole system's requests.

    Each axis of intervals has a last place for the jobs that arrived in none.
    """

    def __init__(
        self, system: System, intervals: Intervals, targets: Sequence[Target], replications: int
    ) -> None:
        rows, places = len(system.queues) + 1, len(intervals) + 1
        self.intervals = intervals
        self.targets = sorted((t for t in targets if t.of_all_jobs), key=lambda t: t.row % rows)
        self.sums = np.zeros((replications, rows, places, len(SUMS)))
        # Of the jobs served: those over each target's limit, and all replications' times.
        self.over = np.zeros((replications, len(self.targets), places))
        self.times = np.zeros((len(self.targets), places, BINS), np.int64)
        self.limits = np.array([t.limit if t.metric.rank else 0.0 for t in self.targets])
        self.of_wait = np.array([t.metric.top[0] != "delay" for t in self.targets], np.bool_)
        scales = np.where(self.limits > 0, self.limits, system.mean_sizes.mean())
        self.first_bins: Ints = bin_of(scales / 2**16) >> _COARSER

    def tables(self) -> dict[str, Any]:
        """What `count_ending` reads of a `sim`. Those with two axes have a row a replication."""
        replications, rows, places, _ = self.sums.shape
        own_rows = np.array([target.row % rows for target in self.targets], np.int64)
        return {
            "interval_edges": np.append(self.intervals.edges, self.intervals.repeat),
            "interval_places": np.append(self.intervals.places, places),
            "interval_sums": self.sums.reshape(replications, -1),
            "interval_over": self.over.reshape(replications, -1),
            "interval_times": self.times.ravel(),
            "first_targets": own_rows.searchsorted(np.arange(rows + 1)),
            "target_limits": self.limits,
            "target_of_wait": self.of_wait,
            "target_bins": self.first_bins,
        }

    def bin_edges(self, target: int) -> Floats:
        """The longest time in each bin."""
        edges = delay_of((self.first_bins[target] + 1 + np.arange(BINS)) << _COARSER)
        return np.where(np.arange(BINS) > 0, edges, 0.0)


@subroutine
def count_ending(tables: Any, sim: Any, row: Any, outcome: Any, delay: float, wait: float) -> None:
    """A job leaves a row after this delay. Unless requests differ from jobs, one leaves too."""
    edges, whole = tables.interval_edges, len(sim.queues)
    arrival = (sim.now - delay + ROUNDING * sim.now) % edges[-1]
    low, high = 0, len(edges) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if edges[middle] <= arrival else (low, middle)
    late = row < whole and is_late(delay, sim.queues[row].deadline, sim.now, ROUNDING)
    for each in range(1 if sim.end_to_end else 2):
        own = whole if each else row
        _count(tables, sim.now, own, tables.interval_places[low], outcome, delay, wait, late)


@helper
def _count(
    tables: Any,
    now: float,
    row: int,
    place: int,
    outcome: int,
    delay: float,
    wait: float,
    late: bool,
) -> None:
    sums, places = tables.interval_sums, tables.interval_places[-1]
    first = (row * places + place) * _SUMS
    sums[first + outcome] += 1
    if outcome != SERVED:
        return
    sums[first + _DELAY] += delay
    sums[first + _WAIT] += wait
    sums[first + _WAITED] += wait > 0
    sums[first + _LATE] += late
    for target in range(tables.first_targets[row], tables.first_targets[row + 1]):
        time, cell = wait if tables.target_of_wait[target] else delay, target * places + place
        tables.interval_over[cell] += is_late(time, tables.target_limits[target], now, ROUNDING)
        own = min(max((bin_of(time) >> _COARSER) - tables.target_bins[target], 1), BINS - 1)
        tables.interval_times[cell * BINS + own * (time > 0)] += 1
