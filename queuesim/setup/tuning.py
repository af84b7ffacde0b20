"""From the rules that `tune` names to the numbers that a learner sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import Entry
from queuesim.learners.problems import indices
from queuesim.learners.problems.tunable import Tunable, of_params
from queuesim.model.system import System
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Decider
from queuesim.setup.policies import decider_of


def tunable_of(
    entry: Entry, system: System, scenario: Scenario, schedulers: Sequence[Decider]
) -> Tunable:
    """`schedulers` are those that the index rule may start as."""
    rule = decider_of(entry, system, scenario)
    ranges = None if entry.ranges is None else np.array(entry.ranges, np.float64)
    if (record := record_of(rule)) is None:
        return of_params(rule, ranges)
    if rule.kind == "index":
        listed = [each for each in schedulers if isinstance(each, Rule) and record_of(each)]
        return indices.of_index(rule, system, listed)
    if rule.kind == "dispatch_index":
        return indices.of_dispatch_index(rule, system)
    keys = record.tunable.values()
    if ranges is None:
        ranges = np.array([key.tunable(entry, system) for key in keys if key.tunable], np.float64)
        ranges[[key.seconds for key in keys]] /= scenario.unit or 1
        start = rule.params[: len(keys)]  # which they must hold
        ranges = np.array([np.minimum(ranges[:, 0], start), np.maximum(ranges[:, 1], start)]).T
    found = replace(of_params(rule, ranges), whole=np.array([key.whole for key in keys]))
    return replace(found, start=found.within(found.start))
