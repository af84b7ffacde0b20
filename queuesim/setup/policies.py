"""How a scenario's lists of rules and its `mixtures` become policies."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import Entry
from queuesim.errors import InputError, at
from queuesim.model.system import System
from queuesim.model.types import Floats, normalised
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import HOOKS, SCALER, Rule
from queuesim.policies.policy import Decider, Mixture, Policy, hook_of, rules_in
from queuesim.policies.schedulers import serve

if TYPE_CHECKING:
    from queuesim.exact import Best

_INTERVAL = 15  # seconds between the askings of a scaler, by default
# The other decisions of each stored policy, which take the place of their lists.
Brought = Mapping[str, Sequence[Decider]]


def policies_of(lists: Sequence[Sequence[Decider]], brought: Brought) -> dict[str, Policy]:
    """Every combination of the three lists, named by those that offer a choice."""
    named, policies = [i for i, each in enumerate(lists) if len(each) > 1], dict[str, Policy]()
    for listed in product(*lists):
        parts, replaced = list(listed), set[int]()
        for i, part in enumerate(listed):
            for other in () if i in replaced else brought.get(part.name, ()):
                if (place := HOOKS.index(hook_of(other))) not in replaced:
                    parts[place] = other
                    replaced.add(place)
        if any(listed[i] is not lists[i][0] for i in replaced):
            continue
        name = "+".join(parts[i].name for i in named if i not in replaced) or parts[0].name
        if name in policies:
            raise InputError(
                "two policies would have one name; rename the rules whose names hold a +"
            )
        policies[name] = Policy(name, *parts)
    return policies


def decider_of(entry: Entry, system: System, scenario: Scenario) -> Rule:
    """Neither `optimal` nor a stored policy is for here."""
    kind, names, second = entry.kind, system.names, 1 / (scenario.unit or 1)
    interval = math.inf
    if entry.hook == SCALER and not entry.is_built_in("fixed"):
        interval = entry.number("interval") or _INTERVAL * second
    if function := entry.own_rule:
        memory = max(16, len(names)) if entry.memory is None else entry.memory
        return Rule(entry.label, kind, function, entry.params or (), memory, entry.hook, interval)
    if kind.startswith("serve_"):
        return Rule(entry.label, "serve", serve, (names.index(kind.removeprefix("serve_")),), 0)
    records = built_ins(entry.hook)
    record = records[records[kind].variant(entry, system) or kind]
    numbers = []
    for name, key in record.keys.items():
        default = (key.default or 0) * (second if key.seconds else 1)
        numbers.append(default if (given := entry.number(name)) is None else given)
    params = tuple(map(float, [*numbers, *record.params(entry, system)]))
    function, memory = record.function, record.memory(system)
    return Rule(entry.label, function.__name__, function, params, memory, entry.hook, interval)


def optimal(
    system: System, discount: float | None, known: "Best | None"
) -> "tuple[Decider, Best | None]":
    """The optimal policy; and a network's solution, which is slow to find, and may be `known`."""
    from queuesim.exact import Network, QueueChain, is_one_server, optimum

    if is_one_server(system):
        chain = QueueChain(system, [])
        return chain.policy("optimal", optimum(chain.tabular, discount).policy), None
    best = known or Network(system, discount).optimum()
    if best.scheduler is None:
        hidden = "the arrivals have hidden phases, which it sees and no scheduler can"
        cause = hidden if best.phases else "it has too many states to store"
        raise InputError(f"the optimum cannot be simulated: {cause}")
    return best.scheduler, best


def mixture(
    name: str, given: Mapping[str, float], listed: Sequence[Decider], brought: Brought
) -> Mixture:
    weights, dwell = weights_of(given, [part.name for part in listed])
    parts = tuple(part for part, weight in zip(listed, weights, strict=True) if weight)
    with at(f"mixtures.{name}"):
        check_mixable(parts, brought)
    return Mixture(name, parts, weights[weights > 0], dwell=dwell)


def check_mixable(parts: Sequence[Decider], brought: Brought) -> None:
    if len({rule.interval for part in parts for rule in rules_in(part)} - {math.inf}) > 1:
        raise InputError("its scalers must have the same interval")
    for part in parts:
        for other in brought.get(part.name, ()):
            raise InputError(
                f"{part.name} has its own {hook_of(other).name}, and a mixture makes one decision"
            )


def weights_of(given: Mapping[str, float], parts: Sequence[str]) -> tuple[Floats, int]:
    """A fixed mixture's weight for every part, and its dwell."""
    weights = normalised([given.get(part, 0.0) for part in parts])
    return np.array(weights), int(given.get("dwell", 1))
