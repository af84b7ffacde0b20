"""The queues and the servers through a run, summed up as its replications finish."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from queuesim.model.types import Floats
from queuesim.simulation.totals import Simulation


def fleet_sums(simulation: Simulation) -> dict[str, Floats]:
    """What else a timeline follows, where servers come and go or clients give up."""
    system, totals = simulation.system, simulation.totals
    if not (system.clients or system.scales or any(pool.varies for pool in system.pools)):
        return {}
    sums = {name: getattr(totals, name) for name in ("wait", "served", "retries", "retry_area")}
    sums |= {"asked": totals.pools.asked, "ready": totals.pools.duty}
    return {name: each.sum(axis=1) for name, each in sums.items()}


class Timeline:
    """Arrays are [queue, stretch]. They hold no replication's own numbers, so they stay small."""

    def __init__(self, edges: Floats, queues: int) -> None:
        self.edges, self.widths, self.replications = edges, np.diff(edges), 0
        self.backlog, self.arrivals, self._squares = np.zeros((3, queues, len(self.widths)))
        self.fleet: dict[str, Floats] = {}  # `fleet_sums` in each stretch, by queue or by pool

    def add(self, areas: Floats, arrived: Floats, fleet: Sequence[dict[str, Floats]] = ()) -> None:
        """Totals at each edge: `areas` as [edge, queue, replication], and the others summed."""
        for name in fleet[0] if fleet else ():
            sums = np.diff([each[name] for each in fleet], axis=0).T
            self.fleet[name] = self.fleet.get(name, 0) + sums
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
        if self.fleet:
            served = np.where(self.fleet["served"] > 0, self.fleet["served"], np.nan)
            columns |= {"wait": self.fleet["wait"] / served, "throughput": self._mean("served")}
            columns |= {"retries": self._mean("retries"), "retrying": self._mean("retry_area")}
        return self._table(policy, "queue", queues, columns)

    def server_table(self, policy: str, pools: list[str]) -> pd.DataFrame:
        return self._table(policy, "pool", pools, {n: self._mean(n) for n in ("asked", "ready")})

    def _mean(self, name: str) -> Floats:
        return np.asarray(self.fleet[name] / self.widths / self.replications)

    def _table(
        self, policy: str, key: str, names: list[str], columns: dict[str, Floats]
    ) -> pd.DataFrame:
        where = {
            "policy": policy,
            key: np.repeat(np.array(names, object), len(self.widths)),
            "time": np.tile(self.edges[:-1], len(names)),
        }
        return pd.DataFrame(where | {name: values.ravel() for name, values in columns.items()})
