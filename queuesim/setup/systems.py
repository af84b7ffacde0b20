"""A scenario's queues and traffic as systems, and how long a run of them lasts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from queuesim import limits
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError, at
from queuesim.learners.problems.timing import follows_clock
from queuesim.model.arrivals.processes import Bernoulli, Poisson
from queuesim.model.arrivals.sources import Source
from queuesim.model.arrivals.trace import Trace
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.durations import tail
from queuesim.model.system import System
from queuesim.model.time_scales import WARMUPS, least_horizon, least_warmup, periods, traffic_ends
from queuesim.setup.logs import Logs
from queuesim.setup.rosters import rostered_pools

HORIZON = 100_000  # slots; the least that is run by default


class Systems(NamedTuple):
    """`Setup` describes each."""

    judged: System
    training: System
    whole: System
    horizon: float
    warmup: float | None
    replay: bool


def systems_of(scenario: Scenario, logs: Logs) -> Systems:
    simulate, names = scenario.simulate, [queue.name for queue in scenario.queues]
    processes, continuous = _processes(scenario), scenario.time == "continuous"
    conflicts = tuple(tuple(map(names.index, group)) for group in scenario.conflicts or ())
    pools = rostered_pools(scenario, logs)

    def system(sources: Mapping[str, Source]) -> System:
        each = tuple(map({**processes, **sources}.__getitem__, names))
        return System(scenario.queues, each, pools, conflicts, continuous)

    judged = system(logs.judged)
    horizon = simulate.horizon or logs.length or first_horizon(judged, scenario)
    if simulate.warmup and simulate.warmup >= horizon:
        raise InputError(f"simulate.warmup: must be less than the horizon, {horizon:,.0f}")
    _check_outages(scenario, judged, logs.length)
    replay = bool(logs.length) and not simulate.block
    timetables = {name: each for name, each in processes.items() if isinstance(each, Timetable)}
    # The start of a replay, or of a timetable that never repeats, is meant, and no transient.
    from_start = replay or any(each.period is None for each in timetables.values())
    from_start |= any(roster.period is None for roster in judged.rosters)
    from_start |= bool(judged.outages)  # which a warm-up could hide
    trained: dict[str, Source] = dict(logs.trained)
    if follows_clock(judged):
        trained = {name: replace(log, replay=replay) for name, log in logs.trained.items()}
    elif any(pool.max_count for pool in pools) and not simulate.block:
        # A scaler follows the log's rise and fall, and short blocks would join them by jumps.
        trained = {name: replace(log, block=log.length) for name, log in logs.trained.items()}
    if scenario.discount is None and not follows_clock(judged):
        trained |= {name: each.from_anytime(horizon) for name, each in timetables.items()}
    return Systems(
        judged,
        system(trained),
        system(logs.whole),
        horizon,
        (simulate.warmup or 0) if from_start else simulate.warmup,
        replay,
    )


def _check_outages(scenario: Scenario, system: System, logged: float | None) -> None:
    """A run of no set length would dilute an outage, and one that is too short would miss it."""
    simulate = scenario.simulate
    for p, pool in enumerate(system.pools):
        key = f"servers[{p}].outages" if scenario.servers else "server.outages"
        if pool.outages and not (logged or simulate.horizon):
            raise InputError(f"{key}: need a log, or a simulate.horizon that covers them")
        if pool.outages and simulate.warmup:
            raise InputError(f"simulate.warmup: a run with {key} is measured from its start")
        for i, outage in enumerate(pool.outages):
            # A log's last jobs are followed past its end, and so may meet an outage there.
            end = simulate.horizon or (logged or 0) + least_warmup(system)
            if logged and outage.at >= end:
                raise InputError(
                    f"{key}[{i}].at: is {outage.at:,.6g}, after the run ends at "
                    f"{simulate.horizon or logged:,.6g}"
                )
            if not logged and outage.at + outage.lasts > end * (1 + 1e-9):
                raise InputError(
                    f"{key}[{i}]: lasts until {outage.at + outage.lasts:,.6g}, and "
                    f"simulate.horizon is {end:,.6g}; lengthen that, and allow time to recover"
                )


def _processes(scenario: Scenario) -> dict[str, Source]:
    """The arrivals of each queue that reads no log."""
    found: dict[str, Source] = {}
    for queue in scenario.queues:
        source = 0 if queue.arrivals is None else queue.arrivals
        if isinstance(source, int | float):
            source = (Poisson if scenario.time == "continuous" else Bernoulli)(rate=source)
        if not isinstance(source, Trace):
            with at(f"traffic: queue {queue.name}"):
                scaled = scenario.traffic != 1
                found[queue.name] = source.scaled(scenario.traffic) if scaled else source
    return found


def discounted_span(discount: float | None) -> int:
    """The time after which only a ten-thousandth of a discount's weight is left."""
    return math.ceil(math.log(1e-4) / math.log(discount)) if discount else 0


def first_horizon(system: System, scenario: Scenario) -> float:
    """Long enough for the system's slowest clock, as far as the cap on a run's events allows."""
    simulate, period = scenario.simulate, max(periods(system), default=0)
    changes = [source.time_scale() for source in system.sources if not source.stationary()]
    if traffic_ends(system):  # so that the time after it dilutes no average
        return max(changes)
    cap = system.time_for(limits.EVENTS / simulate.replications)
    patience = max((tail(each) for each in system.patiences if each), default=0)
    # A patience may be long only to stand for "never", and status shows where it matters.
    clocks = [least_horizon(system), WARMUPS * period, min(patience, cap / 16)]
    least = [HORIZON * system.tick, 2 * period, WARMUPS * (simulate.warmup or 0)]
    least += [discounted_span(scenario.discount), *(2 * change for change in changes)]
    horizon = max(*least, min(max(clocks), cap, limits.HORIZON * system.tick))
    return horizon if system.continuous else math.ceil(horizon)
