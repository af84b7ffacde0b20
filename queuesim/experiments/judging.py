"""Judge one policy on queues, on the random numbers that every other policy meets.

Unless the user sets a horizon, steady traffic runs twice as long, again and again, until its
answer can be trusted or it reaches `limits.EVENTS`. Traffic that ends gets more replications.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from queuesim import limits
from queuesim.analysis.measurement import growth
from queuesim.analysis.measurement.estimates import Estimates
from queuesim.analysis.measurement.recovery import Recovery, watch
from queuesim.analysis.measurement.sampling import Sampler, discounted_costs
from queuesim.analysis.measurement.schedule import plan
from queuesim.analysis.measurement.status import MEMORY, Diagnosis
from queuesim.analysis.measurement.summary import Judged, summarise
from queuesim.analysis.measurement.verdicts import furthest, judge_target, overall
from queuesim.config.tables.sections import Simulate
from queuesim.model.durations import Deterministic
from queuesim.model.metrics import COST, METRICS
from queuesim.model.streams import Phase, children, root
from queuesim.model.system import System
from queuesim.model.targets import Target
from queuesim.model.time_scales import WARMUPS, traffic_ends
from queuesim.model.types import Floats
from queuesim.policies.effects import system_under
from queuesim.policies.policy import Policy
from queuesim.setup import Setup
from queuesim.setup.sizes import event_rate
from queuesim.setup.systems import discounted_span
from queuesim.storage.records.run import PolicyRecord

PRECISION = 0.05  # to which the mean delay is to be known, where there are no targets
# Every look is another chance to stop by luck, so stopping takes more than the usual 97.5%.
DECIDED, PRECISE = 0.999, 0.99
BRIEF = 1 / 16  # of the cap, for a study's first look at a point


def judge(
    setup: Setup,
    policy: Policy,
    report: Callable[[float], None] = lambda _: None,
    brief: bool = False,
) -> Judged:
    """A `brief` run gets only a part of the cap, and is marked as `cut_short` if it needs more."""
    scenario, system, targets = setup.scenario, system_under(setup.system, policy), setup.targets
    engine, key = setup.open(setup.system, policy), root(scenario.seed, Phase.EVALUATE)
    replications, default = scenario.simulate.replications, scenario.simulate.horizon is None
    extensible = default and system.stationary and not system.recordings
    follow = default and (setup.replay or traffic_ends(system))
    repeatable = default and traffic_ends(system) and replications == Simulate().replications

    warmup = (setup.warmup or 0) if policy.learns else setup.warmup  # what learning costs counts
    schedule = plan(system, setup.horizon, replications, warmup, extensible=extensible)
    events = limits.SIMPY_EVENTS if setup.engine_used == "simpy" else limits.EVENTS
    cap = events / (max(event_rate(system, [policy]), 1 / schedule.horizon) * replications)
    effort = BRIEF if brief else 1
    longest = cap * effort if extensible else 0
    sampler = Sampler(engine, system, key, replications, longest, bool(targets), follow, report)
    by_server = any(each.own_lines for each in setup.policies.values())
    sampler = replace(sampler, intervals=setup.intervals, targets=targets, by_server=by_server)
    recovery = _recovery(setup, policy) if system.outages else None
    samples = sampler.repeats(schedule, events, effort) if repeatable else sampler.samples(schedule)

    @cache
    def discounted(count: int) -> Floats | None:
        if not (discount := scenario.discount):
            return None
        span = max(setup.horizon, discounted_span(discount) if default else 0)
        return discounted_costs(engine, setup.system, key, discount, span, count)

    for sample in samples:
        longer = max(cap / sample.schedule.horizon, 1)
        diagnosis = Diagnosis(system, sample, default, recovery)
        found = Estimates(diagnosis, setup.replay, discounted(sample.replications), longer)
        if not (extensible or repeatable) or _can_be_trusted(found, targets):
            return summarise(found, targets)
    return _cut_short(found, targets) if brief and longer >= 2 else summarise(found, targets)


def _recovery(setup: Setup, policy: Policy) -> Recovery:
    system, scenario = setup.system, setup.scenario
    numbers = np.arange(min(scenario.simulate.replications, system.side_by_side))
    engines = setup.open(system, policy), setup.open(system.without_outages(), policy)
    keys = children(root(scenario.seed, Phase.EVALUATE), numbers)
    return watch(system, *engines, keys, setup.horizon)


def _cut_short(found: Estimates, targets: Sequence[Target]) -> Judged:
    """A longer run can follow, so this is one more look, and its verdicts need as much."""
    judged, strict = summarise(found, targets), replace(found, confidence=DECIDED)
    records = judged.document["verdicts"]
    for record, target in zip(records, targets, strict=True):
        record["verdict"] = judge_target(strict, target)["verdict"]
    judged.document.update({"targets": overall(records), "cut_short": True})
    return judged


def add_whole_log(setup: Setup, policy: Policy, record: PolicyRecord) -> None:
    """A log's held-out end may be its quiet part, so targets met there are tried on all of it."""
    length = max((log.length for log in setup.whole.recordings.values()), default=0)
    held_out = length > setup.horizon and not setup.scenario.simulate.horizon
    if held_out and record.get("targets") == "met":
        whole = replace(setup, system=setup.whole, horizon=length, intervals=None)
        record["whole_log"] = furthest(judge(whole, policy).document)


def without_repeats(setup: Setup, policies: Iterable[Policy]) -> Setup:
    """With one replication, if the setup is a replay of which all would be the same."""
    scenario, system = setup.scenario, setup.system
    if not setup.replay or scenario.simulate.replications == 1 or draws(system):
        return setup
    keys = children(root(scenario.seed, Phase.EVALUATE), np.arange(2))
    for policy in policies:  # which may toss coins of its own
        simulation = setup.open(system, policy).start(keys)
        simulation.advance(setup.horizon)
        totals = simulation.totals
        sums = [totals.lengths, totals.area, totals.dropped, totals.abandoned, totals.pools.paid]
        if np.ptp(np.concatenate(sums), axis=1).any():
            return setup
    once = scenario.simulate.model_copy(update={"replications": 1})
    return replace(setup, scenario=scenario.model_copy(update={"simulate": once}))


def draws(system: System) -> bool:
    """Whether anything is left to chance, apart from what a policy does."""
    own_sizes = np.isin(np.arange(len(system.queues)), list(system.logged_sizes))
    own_sizes &= ~system.routing.any(axis=0) & (system.initial == 0)
    times = [queue.patience for queue in system.queues] + [*system.moves, *system.backoffs]
    times += [time for pool in system.pools for time in (pool.uptime, pool.repair)]
    if system.continuous:
        times += [size for size, own in zip(system.services, own_sizes, strict=True) if not own]
    return bool(
        any(not isinstance(time, Deterministic | int | float | None) for time in times)
        or any(log.random for log in system.recordings.values())
        or np.delete(system.rates, list(system.recordings)).any()
        or (not system.continuous and (system.pool_rates % 1).any())
        or (system.routing % 1).any()
        or system.channels
    )


def _can_be_trusted(found: Estimates, targets: Sequence[Target]) -> bool:
    diagnosis, sample = found.diagnosis, found.sample
    if diagnosis.unstable.any():
        longest = sample.path.lengths[-1].mean(axis=1)[diagnosis.unstable].max()
        return bool(diagnosis.overloaded or longest >= growth.PLAINLY_LONG)
    if sample.schedule.steady and (
        diagnosis.is_short(-1)
        or sample.warmup > sample.schedule.end / WARMUPS * (1 + 1e-9)
        or diagnosis.memory().max() > MEMORY / 2  # a narrow pass would favour the quiet runs
    ):
        return False
    if sample.replications == 1:  # which has no interval, however long it is
        return True
    if targets:
        strict = replace(found, confidence=DECIDED)
        open_to_time = (t for t in targets if t.metric is not COST or found.discounted is None)
        return all(_is_decided(strict, target) for target in open_to_time)
    mean, low, high = replace(found, confidence=PRECISE).of(METRICS["delay"], -1)
    return mean is None or low is None or high is None or high - low <= 2 * PRECISION * mean


def _is_decided(found: Estimates, target: Target) -> bool:
    """Or never can be."""
    record = judge_target(found, target)
    flows = found.system.flows
    no_jobs = record["mean"] is None and not (flows.any() if target.row < 0 else flows[target.row])
    hopeless = no_jobs or record.get("doubt") in ("heavy_tail", "never")
    return record["verdict"] != "unclear" or hopeless
