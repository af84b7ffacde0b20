"""A scenario's queues and traffic as systems, and how long a run of them lasts."""

from collections.abc import Mapping
from typing import NamedTuple

from queuesim.config.scenario import Scenario, pools_of
from queuesim.errors import InputError, at
from queuesim.model.arrivals.processes import Bernoulli, Poisson
from queuesim.model.arrivals.sources import Source
from queuesim.model.arrivals.trace import Trace
from queuesim.model.arrivals.varying import Timetable
from queuesim.model.system import System
from queuesim.setup.logs import Logs

HORIZON = 100_000  # slots, by default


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

    def system(sources: Mapping[str, Source]) -> System:
        each = tuple(map({**processes, **sources}.__getitem__, names))
        return System(scenario.queues, each, pools_of(scenario), conflicts, continuous)

    judged = system(logs.judged)
    horizon = simulate.horizon or logs.length or _default_horizon(judged)
    if simulate.warmup and simulate.warmup >= horizon:
        raise InputError(f"simulate.warmup: must be less than the horizon, {horizon:,.0f}")
    replay = bool(logs.length) and not simulate.block
    timetables = {name: each for name, each in processes.items() if isinstance(each, Timetable)}
    # The start of a replay, or of a timetable that never repeats, is meant, and no transient.
    from_start = replay or any(each.period is None for each in timetables.values())
    shifted: dict[str, Source] = {}
    if scenario.discount is None:
        shifted = {name: each.from_anytime(horizon) for name, each in timetables.items()}
    return Systems(
        judged,
        system({**logs.trained, **shifted}),
        system(logs.whole),
        horizon,
        (simulate.warmup or 0) if from_start else simulate.warmup,
        replay,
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


def _default_horizon(system: System) -> float:
    return max([HORIZON * system.tick, *(2 * (s.cycle() or 0) for s in system.sources)])
