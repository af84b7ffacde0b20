"""The tidy tables of a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from queuesim.analysis.measurement.sampling import COUNTS
from queuesim.analysis.measurement.statistics import Estimate
from queuesim.analysis.measurement.summary import Judged
from queuesim.storage.records.run import Measured, estimates

TARGETS = ["policy", "queue", "metric", "limit", "mean", "low", "high", "verdict", "within"]


def of_run(judged: Mapping[str, Judged], score: str) -> dict[str, pd.DataFrame]:
    policies = {name: policy.document for name, policy in judged.items()}
    tables = {"summary": _table([r for n, p in policies.items() for r in _rows(p, policy=n)])}
    if queues := [(name, q) for name, p in policies.items() for q in p.get("queues", ())]:
        tables["queues"] = _table(
            [r for n, q in queues for r in _rows(q, policy=n, queue=q["name"])]
        )
        counts = [(name, queue["name"], *map(queue.get, COUNTS)) for name, queue in queues]
        tables["counts"] = pd.DataFrame(counts, columns=["policy", "queue", *COUNTS])
    replications = [
        pd.DataFrame({"policy": name, "replication": range(len(p.scores)), score: p.scores})
        for name, p in judged.items()
    ]
    tables["replications"] = pd.concat(replications, ignore_index=True)
    if targets := [{"policy": n, **t} for n, p in policies.items() for t in p.get("verdicts", ())]:
        rows = [{"within": None} | row | {"queue": row["queue"] or ""} for row in targets]
        tables["targets"] = _table(rows, TARGETS).astype({"within": float})
    if intervals := {n: p.intervals for n, p in judged.items() if p.intervals is not None}:
        tables["intervals"] = by_policy(intervals)
    if requests := [{"policy": n, **p["requests"]} for n, p in policies.items() if "requests" in p]:
        tables["requests"] = pd.DataFrame(requests)
    parts: dict[str, list[pd.DataFrame]] = {}
    for name, policy in judged.items():
        for kind, part in _details(name, policy):
            parts.setdefault(kind, []).append(part)
    return tables | {kind: pd.concat(each, ignore_index=True) for kind, each in parts.items()}


def _details(name: str, policy: Judged) -> Iterator[tuple[str, pd.DataFrame]]:
    """One policy's rows of the tables that its document does not hold."""
    document, timeline = policy.document, policy.timeline
    if timeline:
        yield "timeline", timeline.table(name, [queue["name"] for queue in document["queues"]])
    if timeline and timeline.fleet:
        pools = [pool["name"] for pool in document["servers"]]
        yield "server_timeline", timeline.server_table(name, pools)
    if policy.servers is not None:
        used = np.flatnonzero(policy.servers[1])  # some of a scaler's are never on duty
        busy, duty, served = policy.servers[:, used]
        shares = {"utilisation": np.minimum(busy / duty, 1), "share": served / max(served.sum(), 1)}
        yield "servers", pd.DataFrame({"policy": name, "server": used} | shares)


def by_policy(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["policy"]).reset_index(level=0).reset_index(drop=True)


def _rows(part: Measured, **where: str) -> list[dict[str, Any]]:
    state = {"status": part["status"]} if "status" in part else {}
    return [{**where, **state, "metric": k, **v} for k, v in estimates(part).items()]


def _table(rows: list[dict[str, Any]], names: Sequence[str] = ()) -> pd.DataFrame:
    columns: dict[str, Any] = {name: [row[name] for row in rows] for name in names or rows[0]}
    return pd.DataFrame(columns | {end: np.array(columns[end], float) for end in Estimate._fields})
