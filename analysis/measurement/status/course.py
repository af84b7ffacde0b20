"""The course of a run, in the windows that its schedule marks."""

import numpy as np

from queuesim.analysis.measurement.sampling import Sample
from queuesim.analysis.measurement.statistics import surely_positive
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats

ORIGIN, EARLY, EARLY_END, LATE, LAST, END = range(6)  # the schedule's marks
DOUBT = 0.001  # of each t-test
PLAINLY = 20  # jobs; enough of a change to go by without replications


class Course:
    """Means are [row, replication], and the last row is the queues' total."""

    def __init__(self, system: System, sample: Sample) -> None:
        self.system, self.sample, self.schedule = system, sample, sample.schedule
        self.servers = system.servers_at
        self.measured = sample.after["area"] / sample.span  # each queue's backlog, as reported
        self.replications = self.measured.shape[1]
        self.lost = (sample.whole["dropped"] + sample.whole["abandoned"]).sum(axis=1) > 0
        self.patience = np.array([np.inf if p is None else p.mean for p in system.patiences])
        self.limited = ~system.unbuffered | np.isfinite(self.patience)
        outside = (system.rates > 0) | (sample.timeline.arrivals.sum(axis=1) > 0)
        outside &= np.isin(np.arange(len(outside)), system.open_queues)
        self.fed = system.downstream(outside)
        self.unlimited = self.fed & ~self.limited

    def backlog(self, start: int, stop: int) -> Floats:
        """Between two marks; NaN if there is no time between them."""
        return self._mean(self.sample.course["area"], start, stop)

    def waiting(self, start: int, stop: int) -> Floats:
        return self.backlog(start, stop) - self._mean(self.sample.course["busy"], start, stop)

    def never_served(self) -> Bools:
        """Queues that had jobs in the first half of the run, and never a server."""
        timeline = self.sample.timeline
        half = timeline.edges[:-1] < self.schedule.horizon / 2
        came = (timeline.arrivals * timeline.widths)[:, half].sum(axis=1)
        attended = self.sample.course["busy"][END] + self.sample.whole["served"]
        return np.asarray((came >= 3) & ~attended.any(axis=1))

    def surely(self, values: Floats, doubt: float = DOUBT) -> Bools:
        """Whether each row's mean is above 0, as far as the replications can show."""
        if self.replications < 2:
            return np.zeros(len(values), np.bool_)
        return surely_positive(values, 1 - doubt)

    def _mean(self, sums: Floats, start: int, stop: int) -> Floats:
        marks = self.schedule.marks
        return with_total(sums[stop] - sums[start]) / (marks[stop] - marks[start] or np.nan)


def with_total(rows: Floats) -> Floats:
    return np.concatenate([rows, rows.sum(axis=0, keepdims=True)])
