"""Check the intervals from a resampled log against the log as it was recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from queuesim.analysis.measurement import caveats
from queuesim.experiments.judging import judge
from queuesim.findings import Clock
from queuesim.policies.policy import Policy
from queuesim.setup import QueueSetup
from queuesim.storage.records.run import Interval, PolicyRecord, estimates

DRAWS = 8  # replays, where more than the log is left to chance
LONGEST = 100  # horizons; the replay of a longer log could cost any multiple of the run itself


class _Miss(NamedTuple):
    gap: float  # as a share of the larger figure
    what: str
    resampled: Interval
    replayed: float


def notes(
    setup: QueueSetup,
    policies: Mapping[str, Policy],
    judged: Mapping[str, PolicyRecord],
    clock: Clock,
) -> list[str]:
    """A note if any interval for a mean or 99th percentile does not hold the replay's figure."""
    if setup.replay or not setup.system.recordings:
        return []
    if next(iter(setup.system.recordings.values())).length > LONGEST * setup.horizon:
        return []
    misses: list[_Miss] = []
    for name, resampled in judged.items():
        replayed = judge(_replaying(setup, policies[name]), name, policies[name])
        misses += _misses(name, resampled, replayed.document, clock)
    if not misses:
        return []
    gap, what, found, value = max(misses, key=lambda miss: miss.gap)
    mean, low, high = (found["mean"] or 0, found["low"] or 0, found["high"] or 0)
    count = f"{len(misses)} resampled intervals do" if misses[1:] else "A resampled interval does"
    return [
        f"{count} not hold the replay's figure. The furthest is {gap:.1%} "
        f"{'lower' if mean < value else 'higher'}: {what} is {clock.time(mean)} "
        f"({clock.time(low)} to {clock.time(high)}), against {clock.time(value)} in the log as "
        "recorded. Set simulate.replications = 1 to see the replay."
    ]


def _replaying(setup: QueueSetup, policy: Policy) -> QueueSetup:
    logs, simulate = setup.system.recordings, setup.scenario.simulate
    sources = [
        replace(logs[q], replay=True) if q in logs else source
        for q, source in enumerate(setup.system.sources)
    ]
    system = replace(setup.system, sources=tuple(sources))
    horizon = next(iter(logs.values())).length
    warmup = simulate.warmup if 0 < (simulate.warmup or 0) < horizon else 0
    random = caveats.of_replay(system, [policy])
    draws = simulate.model_copy(update={"replications": DRAWS if random else 1})
    scenario = setup.scenario.model_copy(update={"simulate": draws, "discount": None})
    return replace(
        setup, scenario=scenario, system=system, horizon=horizon, warmup=warmup, replay=True
    )


def _misses(
    name: str, resampled: PolicyRecord, replayed: PolicyRecord, clock: Clock
) -> Iterator[_Miss]:
    time = "wait" if clock.continuous else "delay"
    parts = [("", estimates(resampled), estimates(replayed))]
    if len(resampled["queues"]) > 1:
        pairs = zip(resampled["queues"], replayed["queues"], strict=True)
        parts += [(f" of {a['name']}", estimates(a), estimates(b)) for a, b in pairs]
    for whose, found, truth in parts:
        for metric, label in (time, "mean"), (f"{time}_p99", "p99"):
            ours, theirs = found[metric], truth[metric]
            mean, low, high, value = ours["mean"], ours["low"], ours["high"], theirs["mean"]
            if mean is None or low is None or high is None or value is None:
                continue
            least = value if theirs["low"] is None else theirs["low"]
            most = value if theirs["high"] is None else theirs["high"]
            if least > high * (1 + 1e-9) or most < low * (1 - 1e-9):
                what = f"under {name}, the {label} {time}{whose}"
                yield _Miss(abs(mean - value) / max(mean, value), what, ours, value)
