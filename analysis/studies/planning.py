"""The points of a study, each validated before the first is run."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from queuesim import limits
from queuesim.analysis.studies.values import ascending, place
from queuesim.config.changes import steps_of
from queuesim.config.scenario import Scenario, policy_count
from queuesim.config.tables.study import Study
from queuesim.errors import InputError, at
from queuesim.setup import Setup, prepare
from queuesim.setup.logs import reading_once
from queuesim.storage.identity import provenance
from queuesim.storage.records.study import Values


@dataclass
class Plan:
    scenario: Scenario  # without its [study]
    engine: str
    axes: dict[str, list[Any]]
    points: list[Values]  # the last key changes fastest
    plugins: dict[str, str] = field(default_factory=dict)  # of all the points together
    inputs: dict[str, str] = field(default_factory=dict)

    def setup(self, values: Values) -> Setup:
        return prepare(self.scenario.replace(values), self.engine)

    def ascending(self) -> list[int]:
        """The positions of the last key's values: by size if they have one, or else as listed."""
        *_, values = self.axes.values()
        size = ascending(values, self.scenario.slot)
        return sorted(range(len(values)), key=lambda at: size(values[at]))


def varying(scenario: Scenario, vary: Mapping[str, Any]) -> Scenario:
    """With these keys varied too. One that already varies keeps its place, and takes new values."""
    if not all(isinstance(key, str) for key in vary):
        raise InputError(f'vary must be a dict such as {{"traffic": [1, 2]}}, not {vary!r:.60}')
    merged = dict((scenario.study or Study()).vary)
    spellings = {tuple(steps_of(key)): key for key in merged}
    for key, values in vary.items():
        with at(f"vary {key}"):
            merged[spellings.get(tuple(steps_of(key)), key)] = values
    with at(scenario.source):
        return scenario.replace({"study": {"vary": merged}})


@reading_once()
def plan(scenario: Scenario, engine: str) -> Plan:
    if not (axes := scenario.study.axes() if scenario.study else {}):
        raise InputError(
            "study: there is nothing to vary; give, say, --vary traffic=1,1.5,2 "
            "or a [study] table with vary = { traffic = [1, 1.5, 2] }"
        )
    points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    planned = Plan(scenario.replace({"study": None}), engine, axes, points)
    seen: dict[str, Values] = {}
    for values in points:
        with at(f"at {place(values)}"):
            setup = planned.setup(values)
            _check_size(setup.scenario, len(points))
            setup.check_learners()
            if _gather(planned.plugins, setup.plugins):
                setup.compiled()
        _gather(planned.inputs, setup.inputs)
        same = seen.setdefault(provenance("run", setup.scenario, {}, {})["id"], values)
        if same is not values:
            raise InputError(
                f"study.vary: {place(same)} gives the same scenario as {place(values)}; "
                "a value is repeated, or one key overwrites another"
            )
    return planned


def _check_size(scenario: Scenario, points: int) -> None:
    learners = scenario.learn.methods() if scenario.learn else ()
    policies = policy_count(scenario) + len(learners)
    if (size := points * policies * (len(scenario.queues) + 1)) > limits.STUDY_SIZE:
        raise InputError(
            f"study.vary: points × policies × (queues + 1) is {size:,}, "
            f"which is over the limit of {limits.STUDY_SIZE:,}"
        )


def _gather(known: dict[str, str], digests: Mapping[str, str]) -> bool:
    """Add a point's digests, and say if any is new. A name may stand for another file here."""
    before = len(known)
    for name, digest in digests.items():
        if known.setdefault(name, digest) != digest:
            known[f"{name} {digest[:12]}"] = digest
    return len(known) > before
