"""Simulate one policy, and keep each replication's totals after the warm-up."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from queuesim.measurement.statistics import mser
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.totals import Engine, Totals, delay_of
from queuesim.model.types import Floats, Ints, Keys

BATCHES = 128
QUANTILES = {"delay_median": 0.5, "delay_p95": 0.95, "delay_p99": 0.99}
SUMS = ("area", "dropped", "arrived", "served", "busy", "delay")


@dataclass
class Sample:
    """Arrays are [queue, replication]."""

    warmup: float
    span: float  # the time after the warm-up
    after: dict[str, Floats]  # each of SUMS after the warm-up
    whole: dict[str, Floats]  # and over the whole horizon, with what is `remaining`
    quantiles: dict[str, Floats]  # of the delay; a last row is for all queues together
    early: Floats  # the mean length from an eighth of the horizon to a quarter
    late: Floats  # and over its second half


def measure(
    engine: Engine,
    system: System,
    key: Keys,
    horizon: float,
    replications: int,
    warmup: float | None,
    detail: bool = True,
    progress: Callable[[float], None] = lambda done: None,
) -> Sample:
    """With no `warmup`, the first group of replications chooses one for all.

    MSER is applied to the backlog, averaged over that group, in up to 128 batches of at least 5
    slots. Its answer is rounded up to a power of two of batches: totals are kept only there, so
    that one pass is enough and memory does not grow with the horizon.
    """
    count = 2 ** int(math.log2(np.clip(horizon / system.tick / 5, 1, BATCHES if detail else 16)))
    edges = np.linspace(0, horizon, count + 1)
    edges = edges if system.continuous else edges.round()
    groups = []
    for first in range(0, replications, system.lanes):
        lanes = np.arange(first, min(first + system.lanes, replications))
        simulation = engine.start(children(key, lanes), detail=horizon if detail else 0)
        totals, areas, series = simulation.totals, {}, []
        choices = [0, *edges[2 ** np.arange(count.bit_length() - 1)]] if count >= 8 else [0]
        kept = dict.fromkeys(choices if warmup is None else [warmup], _snapshot(totals))
        windows = edges[[count // 8, count // 4, count // 2, count]]
        for stop in sorted({*(edges if warmup is None else windows), *kept}):
            simulation.advance(stop)
            series.append(totals.area.sum())
            if stop in windows:
                areas[stop] = totals.area.copy()
            if stop in kept:
                kept[stop] = _snapshot(totals)
            progress((first + len(lanes) * stop / horizon) / replications)
        if warmup is None:
            enough = edges[mser(np.diff(series) / np.diff(edges))]
            warmup = float(min((time for time in kept if time >= enough), default=0))
        sums, bins, counts = kept[warmup]
        totals.histogram.ravel()[bins] -= counts
        a, b, c, d = windows
        groups.append(
            {("after", name): getattr(totals, name) - sums[name] for name in SUMS}
            | {("whole", name): getattr(totals, name) for name in SUMS}
            | {("whole", "remaining"): totals.lengths}
            | {("quantiles", name): value for name, value in _quantiles(totals).items()}
            | {("means", "late"): (areas[d] - areas[c]) / (d - c)}
            | {("means", "early"): (areas[b] - areas[a]) / (b - a if count >= 8 else np.nan)}
        )
    joined: dict[str, dict[str, Floats]] = {"quantiles": {}}
    for part, name in groups[0]:
        joined.setdefault(part, {})[name] = np.hstack([group[part, name] for group in groups])
    assert warmup is not None
    after, whole, quantiles = joined["after"], joined["whole"], joined["quantiles"]
    return Sample(warmup, horizon - warmup, after, whole, quantiles, **joined["means"])


def discounted_rollouts(discount: float, horizon: float, replications: int) -> tuple[float, int]:
    """The length and the number of the rollouts that estimate a discounted total.

    It is settled early on, so many short rollouts measure it better than a few long ones.
    """
    length = min(horizon, math.ceil(math.log(1e-9) / math.log(discount)))
    more = min(int(replications * horizon / length), 10_000)
    return length, max(replications, more) if replications > 1 else 1


def discounted_costs(
    engine: Engine, system: System, key: Keys, discount: float, horizon: float, replications: int
) -> Floats:
    length, rollouts = discounted_rollouts(discount, horizon, replications)
    costs = []
    for first in range(0, rollouts, system.lanes):
        lanes = np.arange(first, min(first + system.lanes, rollouts))
        simulation = engine.start(children(key, lanes), discount)
        simulation.advance(length)
        costs.append(simulation.totals.cost(system))
    return np.concatenate(costs)


def _snapshot(totals: Totals) -> tuple[dict[str, Floats], Ints, Ints]:
    bins = np.flatnonzero(totals.histogram.ravel() > 0)
    sums = {name: getattr(totals, name).copy() for name in SUMS}
    return sums, bins, totals.histogram.ravel()[bins]


def _quantiles(totals: Totals) -> dict[str, Floats]:
    """The least delay that the share of packets does not pass."""
    if not totals.histogram.size:
        return {}
    used = np.union1d(0, np.flatnonzero(totals.histogram.any(axis=(0, 1))))
    below = totals.histogram[..., used].cumsum(axis=-1)
    below = np.concatenate([below, below.sum(axis=0, keepdims=True)])
    delays, served = delay_of(used + totals.first_bin), below[..., -1:]
    return {
        name: np.where(served[..., 0], delays[(below < share * served - 1e-7).sum(axis=-1)], np.nan)
        for name, share in QUANTILES.items()
    }
