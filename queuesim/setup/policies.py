"""How a scenario's lists of rules and its `mixtures` become policies."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import Entry
from queuesim.errors import InputError
from queuesim.model.system import System
from queuesim.model.types import Floats, normalised
from queuesim.policies.built_in import record_of
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import SCALER, Rule
from queuesim.policies.policy import Decider, Mixture, Policy, rules_in
from queuesim.policies.schedulers import serve
from queuesim.storage.policies import QueuePolicy, read_policy

if TYPE_CHECKING:
    from queuesim.exact import Best

_INTERVAL = 15  # seconds between the askings of a scaler, by default


def policies_of(lists: Sequence[Sequence[Decider]]) -> dict[str, Policy]:
    """Every combination of the three lists, named by those that offer a choice."""
    named = [i for i, each in enumerate(lists) if len(each) > 1] or [0]
    names = [("+".join(parts[i].name for i in named), parts) for parts in product(*lists)]
    if len(policies := {name: Policy(name, *parts) for name, parts in names}) < len(names):
        raise InputError("two policies would have one name; rename the rules whose names hold a +")
    return policies


def decider_of(entry: Entry, system: System, scenario: Scenario) -> Decider:
    """`optimal` is not for here: it takes a solver."""
    kind, names, second = entry.kind, system.names, 1 / (scenario.unit or 1)
    if is_stored(entry):
        return replace(_stored(entry, system, scenario.folder), name=entry.label)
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


def is_stored(entry: Entry) -> bool:
    return isinstance(entry.function, QueuePolicy) or entry.file is not None


def digest(policy: Decider, system: System) -> str:
    return hashlib.sha256(repr(QueuePolicy(policy, system.names).document()).encode()).hexdigest()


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


def mixture(name: str, given: Mapping[str, float], listed: Sequence[Decider]) -> Mixture:
    weights, dwell = weights_of(given, [part.name for part in listed])
    parts = tuple(part for part, weight in zip(listed, weights, strict=True) if weight)
    if len({rule.interval for part in parts for rule in rules_in(part)} - {math.inf}) > 1:
        raise InputError(f"mixtures.{name}: its scalers must have the same interval")
    return Mixture(name, parts, weights[weights > 0], dwell=dwell)


def weights_of(given: Mapping[str, float], parts: Sequence[str]) -> tuple[Floats, int]:
    """A fixed mixture's weight for every part, and its dwell."""
    weights = normalised([given.get(part, 0.0) for part in parts])
    return np.array(weights), int(given.get("dwell", 1))


def _stored(entry: Entry, system: System, folder: Path) -> Decider:
    stored, names = entry.function or read_policy(folder / str(entry.file)), system.names
    if not isinstance(stored, QueuePolicy) or len(stored.queues) != len(names):
        raise InputError(f"{entry.file or entry.label} is no policy for {len(names)} queues")
    if stored.queues != names and set(stored.queues) == set(names):
        order = ", ".join(stored.queues)
        raise InputError(f"{entry.file or entry.label} needs the queues in the order {order}")
    return _with_memory(stored.policy, system)


def _with_memory(policy: Decider, system: System) -> Decider:
    """A built-in scheduler may need more here than where it was stored."""
    if not isinstance(policy, Rule):
        return replace(policy, parts=tuple(_with_memory(part, system) for part in policy.parts))
    record = record_of(policy)
    return replace(policy, memory=max(policy.memory, record.memory(system) if record else 0))
