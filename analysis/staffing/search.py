"""The search for a roster. Each step changes many intervals at once, and takes one simulation.

It knows the system only by `Excess`: for a roster, how each interval's jobs fare as a multiple of
what their tightest target allows. So a roster is good enough where that is at most 1, and an
interval without jobs has NaN. The same random numbers must serve every call.
"""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from queuesim.model.types import Bools, Floats, Ints

Excess = Callable[[Ints], Floats]
BALANCING, TRIMMING = 12, 80  # rounds, at the most


class OutOfReach(Exception):
    """The most servers that may be tried still leave some interval short."""


@dataclass(frozen=True)
class Search:
    count: int  # of intervals
    cyclic: bool  # whether the last interval is followed by the first
    reach: int  # for how many further intervals a job may wait and still be in time
    spill: int  # and for how many it keeps its server busy
    most: int  # servers

    def balance(self, excess: Excess, loads: Floats) -> Ints:
        """From the load that unlimited servers would hold, move each count towards its target.

        That start is the modified offered load with a square-root margin. Each interval's step
        halves when it overshoots, as no one slope suits every target.
        """
        counts, steps, before = loads + np.sqrt(loads), np.sqrt(loads + 1) / 2, np.zeros(len(loads))
        for _ in range(BALANCING):
            served = self._around(excess(self._whole(counts)), -self.reach, 0)
            with np.errstate(divide="ignore"):
                moves = np.nan_to_num(np.clip(np.log(served), -1.5, 1.5))
            steps = steps * np.where(moves * before < 0, 0.5, 1.1)
            counts = np.clip(counts + steps * moves, np.minimum(counts, 1), self.most)
            before = moves
        return self._whole(counts)

    def repair(self, excess: Excess, counts: Ints) -> Ints:
        """Add servers until no interval is short. One that stays short gets more, and its
        neighbours do too, as its trouble may lie with them."""
        failures = np.zeros(len(counts))
        while (short := excess(counts) > 1).any():
            if (counts == self.most).all():
                raise OutOfReach
            failures += short
            added = np.zeros(len(counts))
            for times in np.unique(failures[short]).astype(int).tolist():
                wider = int(1.5 ** (times - 3)) if times > 2 else 0
                near = self._around(1.0 * (short & (failures == times)), -self.reach - wider, wider)
                added = np.maximum(added, near * np.ceil(1.5 ** (times - 1) / 2))
            counts = np.minimum(counts + added, self.most).astype(np.int64)
        return counts

    def trim(self, excess: Excess, counts: Ints) -> Ints:
        """Take servers from intervals that are far enough apart to tell which one is missed, and
        give them back where a target then is. It ends when no interval can spare one."""
        steps, slack = np.minimum(counts, 1), np.nan_to_num(excess(counts))
        for _ in range(TRIMMING):
            if not len(tried := self._far_apart(steps > 0, self._around(slack, -self.reach, 0))):
                break
            lower = counts.copy()
            lower[tried] -= steps[tried]
            found = excess(lower)
            failed = self._blamed(tried, np.flatnonzero(found > 1))
            kept = tried[~failed]
            counts = np.where(np.isin(np.arange(len(counts)), kept), lower, counts)
            slack[kept] = np.nan_to_num(found[kept])
            steps[tried[failed]] //= 2
            steps[kept] = np.minimum(steps[kept] * (1 + (slack[kept] < 0.5)), counts[kept])
        return self.repair(excess, counts)

    def least_fixed(self, excess: Excess, on_duty: Bools, guess: int) -> int | None:
        """The fewest servers that do for all these intervals, if any number does."""

        def enough(count: int) -> bool:
            return not (excess(count * on_duty) > 1).any()

        low, high, step = guess - 1, guess, 1
        while not enough(high):
            if high == self.most:
                return None
            low, high, step = high, min(high + step, self.most), 2 * step
        while low > 0 and enough(low):
            low, high, step = max(low - step, 0), low, 2 * step
        return bisect.bisect_left(range(high), True, lo=low + 1, key=enough)

    def _whole(self, counts: Floats) -> Ints:
        return np.minimum(counts.round(), self.most).astype(np.int64)

    def _around(self, values: Floats, first: int, last: int) -> Floats:
        """For each interval, the greatest value from `first` to `last` intervals on."""
        count, found = len(values), values
        for offset in range(max(first, -count), min(last, count) + 1):
            places = np.arange(count) + offset
            found = np.fmax(found, values.take(places, mode="wrap" if self.cyclic else "clip"))
        return found

    def _far_apart(self, wanted: Bools, costs: Floats) -> Ints:
        """As many as fit, the cheapest first."""
        free, chosen, gap = wanted.copy(), [], 1 + self.reach + self.spill
        for place in costs.argsort(kind="stable").tolist():
            if free[place]:
                chosen.append(place)
                free.put(np.arange(-gap, gap + 1) + place, False, "wrap" if self.cyclic else "clip")
        return np.array(chosen, np.int64)

    def _blamed(self, tried: Ints, short: Ints) -> Bools:
        """For each short interval, the nearest of those whose servers its jobs could have used."""
        blamed = np.zeros(len(tried), np.bool_)
        for place in short:
            distances = np.abs(tried - (place + (self.reach - self.spill) / 2))
            if self.cyclic:
                distances = np.minimum(distances, np.abs(self.count - distances))
            blamed |= distances == distances.min()
        return blamed
