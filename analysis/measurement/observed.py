"""What a log observed, beside what the first policy makes of the same jobs."""

import numpy as np
import pandas as pd

from queuesim.findings import Findings
from queuesim.model.arrivals.recording import Recording
from queuesim.model.streams import Phase, children, root
from queuesim.model.types import Bools, Floats
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.storage.records.run import Observed, ObservedQueue, Run, estimates

METRICS = "wait", "wait_p95", "abandonment"
STRETCHES = 128  # at the most
JOBS_A_STRETCH = 20  # at the least, on average
REPLICATIONS = 8  # enough for a line in a figure


def add_observed(setup: Setup, name: str, policy: Policy, found: Findings[Run]) -> None:
    """Give a run `observed` and its two tables, if any of its logs says what became of its jobs."""
    recordings = {} if setup.scenario.mdp else setup.system.recordings
    if not (logs := {q: log for q, log in recordings.items() if len(log.waits)}):
        return
    names, record = setup.system.names, found.document["policies"][name]
    waits, abandoned, queues = [], [], []
    for q, log in logs.items():
        judged = (log.stamps >= (setup.warmup or 0)) & (log.stamps <= setup.horizon)
        waits.append(log.waits[judged])
        abandoned.append(log.abandoned[judged])
        queues.append(ObservedQueue(name=names[q], **_numbers(waits[-1], abandoned[-1])))
    whole = _numbers(np.concatenate(waits), np.concatenate(abandoned))
    found.document["observed"] = {**whole, "policy": name, "queues": queues}
    rows = [
        {"policy": name, "queue": names[q], "metric": metric, "observed": dict(queue)[metric]}
        | dict(estimates(record["queues"][q])[metric])
        for q, queue in zip(logs, queues, strict=True)
        for metric in METRICS
    ]
    table = pd.DataFrame(rows).rename(columns={"mean": "simulated"})
    found.tables["observed"] = table.astype(dict.fromkeys(table.columns[3:], float))
    if not setup.scenario.simulate.block:  # resampled jobs are not at their recorded times
        found.tables["observed_timeline"] = _over_time(setup, policy, logs)


def _numbers(waits: Floats, abandoned: Bools) -> Observed:
    served = waits[~abandoned & ~np.isnan(waits)]
    return Observed(
        jobs=len(waits),
        wait=float(served.mean()) if len(served) else None,
        wait_p95=float(np.quantile(served, 0.95, method="inverted_cdf")) if len(served) else None,
        abandonment=float(abandoned.mean()) if len(waits) else None,
    )


def _over_time(setup: Setup, policy: Policy, logs: dict[int, Recording]) -> pd.DataFrame:
    """Of the jobs that left in each stretch, which is when a simulation counts them."""
    scenario, jobs = setup.scenario, sum(len(log.stamps) for log in logs.values())
    stretches = min(max(jobs // JOBS_A_STRETCH, 2), STRETCHES)
    edges = np.linspace(0, min(setup.horizon, next(iter(logs.values())).length), stretches + 1)
    numbers = np.arange(min(scenario.simulate.replications, REPLICATIONS))
    keys = children(root(scenario.seed, Phase.EVALUATE), numbers)
    simulation, totals = setup.open(setup.system, policy).start(keys, detail=edges[-1]), []
    for edge in edges:
        simulation.advance(edge)
        so_far = simulation.totals
        totals.append(np.mean([so_far.wait, so_far.served, so_far.abandoned], axis=-1))
    simulated, parts = np.diff(totals, axis=0), []
    for q, log in logs.items():
        served = ~log.abandoned
        left = log.stamps + np.nan_to_num(log.waits) + (log.sizes * served if len(log.sizes) else 0)
        amounts = np.where(served, log.waits, 0), 1.0 * served, 1.0 * log.abandoned
        observed = [np.histogram(left, edges, weights=each)[0] for each in amounts]
        for source, (wait, done, gone) in ("observed", observed), ("simulated", simulated.T[q]):
            where = {"queue": setup.system.names[q], "source": source, "time": edges[:-1]}
            with np.errstate(invalid="ignore"):
                shares = {"wait": wait / done, "abandonment": gone / (done + gone)}
            parts.append(pd.DataFrame(where | {"served": done, "abandoned": gone} | shares))
    return pd.concat(parts, ignore_index=True)
