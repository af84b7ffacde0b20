"""Each queue's backlog and arrivals through a run, summed up as its replications finish."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from queuesim.model.types import Floats


class Timeline:
    """Arrays are [queue, stretch]. They hold no replication's own numbers, so they stay small."""

    def __init__(self, edges: Floats, queues: int) -> None:
        self.edges, self.widths, self.replications = edges, np.diff(edges), 0
        self.backlog, self.arrivals, self._squares = np.zeros((3, queues, len(self.widths)))

    def add(self, areas: Floats, arrived: Floats) -> None:
        """Totals at each edge: `areas` as [edge, queue, replication], and `arrived` summed."""
        count = areas.shape[-1]
        backlogs = np.diff(areas, axis=0) / self.widths[:, None, None]
        self.replications += count
        share, shift = count / self.replications, backlogs.mean(axis=-1).T - self.backlog
        # Pooled as Chan, Golub and LeVeque do, since plain sums of squares would cancel.
        self._squares += count * (backlogs.var(axis=-1).T + (1 - share) * shift**2)
        self.backlog += share * shift
        self.arrivals += share * (np.diff(arrived, axis=0).T / self.widths / count - self.arrivals)

    def table(self, policy: str, queues: list[str]) -> pd.DataFrame:
        """`time` is the start of a stretch."""
        n, half = self.replications, np.full(self.backlog.shape, np.nan)
        if n > 1:
            half = stdtrit(n - 1, 0.975) * np.sqrt(self._squares / (n - 1) / n)
        columns = {"backlog": self.backlog, "arrivals": self.arrivals}
        columns |= {"low": np.maximum(self.backlog - half, 0), "high": self.backlog + half}
        where = {
            "policy": policy,
            "queue": np.repeat(np.array(queues, object), len(self.widths)),
            "time": np.tile(self.edges[:-1], len(queues)),
        }
        return pd.DataFrame(where | {name: values.ravel() for name, values in columns.items()})
