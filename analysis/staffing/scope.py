"""What a plan is asked for, and what it cannot be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from queuesim.analysis.measurement.intervals import allowed_by
from queuesim.analysis.staffing.demand import rates_by_interval
from queuesim.analysis.staffing.shifts import check_shifts
from queuesim.config.scenario import Scenario
from queuesim.config.tables.sections import Plan
from queuesim.errors import InputError, suggest
from queuesim.model.intervals import Intervals
from queuesim.model.pools import Roster
from queuesim.model.time_scales import traffic_ends
from queuesim.model.types import Ints
from queuesim.setup import Setup
from queuesim.setup.preparing import prepare_queues
from queuesim.setup.rosters import count_key, from_time_zero

STAND_IN = 1_000  # servers, for the count that is yet to be found


@dataclass(frozen=True)
class Request:
    """`setup` has the first policy alone, and a stand-in for the count of `pool`."""

    setup: Setup
    intervals: Intervals
    pool: int
    keys: Plan
    period: float | None  # of the roster

    @property
    def plugins(self) -> Mapping[str, str]:
        return self.setup.plugins

    @property
    def inputs(self) -> Mapping[str, str]:
        return self.setup.inputs

    @property
    def key(self) -> str:
        return count_key(self.setup.scenario, self.pool)

    def roster(self, counts: Ints) -> Roster:
        span = self.setup.horizon * (not self.setup.system.stationary)
        intervals = self.intervals
        return from_time_zero(intervals.starts, counts, self.period, intervals.timebase, span)

    def staffed(self, counts: Ints, changes: Mapping[str, Any]) -> Setup:
        """As `run` would prepare the scenario with this roster, and with these other changes."""
        starts = np.maximum(self.intervals.starts, 0)
        roster = {"counts": counts.tolist(), "starts": starts.tolist(), "period": self.period}
        return _prepared(
            self.setup.scenario.replace({self.key: roster, **changes}), self.setup.engine
        )


def request(scenario: Scenario, engine: str) -> Request:
    if scenario.mdp:
        raise InputError("plan needs a scenario of queues, not an [mdp]")
    lacking = ['every, the length of an interval, such as every = "30min"'] * (not scenario.every)
    if not (scenario.targets or any(queue.targets for queue in scenario.queues)):
        lacking.append('targets, such as targets = { wait_p80 = "20s" }')
    if lacking:
        continuous = ' It also needs time = "continuous".' * (scenario.time != "continuous")
        raise InputError(f"plan needs {'; and '.join(lacking)}.{continuous}")
    keys = scenario.plan or Plan()
    pool = _pool(scenario, keys.pool)
    key = count_key(scenario, pool)
    if (scenario.servers or [scenario.server])[pool].max_count:
        raise InputError(
            f"{key.removesuffix('count')}max_count: is for scalers, and a plan sets this count"
        )
    setup = _prepared(scenario.replace({key: STAND_IN, "learn": None, "study": None}), engine)
    intervals = setup.intervals
    assert intervals
    _check_targets(setup)
    check_shifts(keys.shifts or (), intervals)
    if not rates_by_interval(setup.system, intervals).any():
        raise InputError("plan needs jobs that arrive, and no queue has any")
    period = intervals.period
    if not (period or scenario.simulate.horizon or setup.system.recordings):
        if not traffic_ends(setup.system):
            raise InputError("plan needs a timetable's period, or a simulate.horizon to plan up to")
        period = intervals.end_of(len(intervals) - 1)  # or the roster would need a horizon
    return Request(setup, intervals, pool, keys, period)


def _prepared(scenario: Scenario, engine: str) -> Setup:
    setup = prepare_queues(scenario, engine)
    name, policy = next(iter(setup.policies.items()))
    return replace(setup, policies={name: policy})


def _pool(scenario: Scenario, name: str | None) -> int:
    names = [pool.name for pool in scenario.servers or ()]
    if name is None and names[1:]:
        raise InputError(f"plan.pool: is missing, and there are several; {suggest('', names)}")
    if name is not None and name not in (names or ["s1"]):
        hint = suggest(name, names) if names else "[server] is the only one, so leave this out"
        raise InputError(f"plan.pool: no pool is called '{name}'; {hint}")
    return names.index(name) if name in names else 0


def _check_targets(setup: Setup) -> None:
    for target in setup.targets:
        name, priced = target.metric.name, setup.system.server_costs.any()
        key = "targets" if target.queue is None else f"queues[{target.queue}].targets"
        if name == "server_count" or (name == "cost" and (priced or setup.scenario.discount)):
            raise InputError(
                f"{key}.{name}: a plan adds servers until the targets are met, which would not "
                "meet this one; leave it out, as the plan has the fewest anyway"
            )
        if not allowed_by(target):
            raise InputError(
                f"{key}.{name}: no roster can be shown to meet it, as it allows no job at all to "
                "pass; allow a small share or time"
            )
