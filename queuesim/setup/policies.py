"""How a scenario's `schedulers` and `mixtures` become policies."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from queuesim.config.tables.schedulers import Entry
from queuesim.errors import InputError
from queuesim.model.system import System
from queuesim.model.types import Floats, normalised
from queuesim.policies.built_in import built_ins, record_of
from queuesim.policies.hook import Scheduler
from queuesim.policies.policy import Mixture, Policy
from queuesim.policies.rules import serve
from queuesim.storage.policies import QueuePolicy, read_policy

if TYPE_CHECKING:
    from queuesim.exact import Best


def policy_of(entry: Entry, system: System, folder: Path) -> Policy:
    """The entry as a policy. `optimal` is not for here: it takes a solver."""
    kind, names = entry.kind, system.names
    if is_stored(entry):
        return replace(_stored(entry, system, folder), name=entry.label)
    if not entry.own_rule and kind[6:] in names and kind.startswith("serve_"):
        return Scheduler(entry.label, "serve", serve, (names.index(kind[6:]),), 0)
    if rule := entry.own_rule:
        memory = max(16, len(names)) if entry.memory is None else entry.memory
        return Scheduler(entry.label, kind, rule, entry.params or (), memory)
    return built_ins()[kind].scheduler(entry.label, entry, system)


def is_stored(entry: Entry) -> bool:
    return isinstance(entry.function, QueuePolicy) or entry.file is not None


def digest(policy: Policy, system: System) -> str:
    return hashlib.sha256(repr(QueuePolicy(policy, system.names).document()).encode()).hexdigest()


def optimal(
    system: System, discount: float | None, known: "Best | None"
) -> "tuple[Policy, Best | None]":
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


def mixture(name: str, given: Mapping[str, float], schedulers: Sequence[Policy]) -> Mixture:
    weights, dwell = weights_of(given, [policy.name for policy in schedulers])
    parts = tuple(policy for policy, weight in zip(schedulers, weights, strict=True) if weight)
    return Mixture(name, parts, weights[weights > 0], dwell=dwell)


def weights_of(given: Mapping[str, float], parts: Sequence[str]) -> tuple[Floats, int]:
    """A fixed mixture's weight for every part, and its dwell."""
    weights = normalised([given.get(part, 0.0) for part in parts])
    return np.array(weights), int(given.get("dwell", 1))


def _stored(entry: Entry, system: System, folder: Path) -> Policy:
    stored, names = entry.function or read_policy(folder / str(entry.file)), system.names
    if not isinstance(stored, QueuePolicy) or len(stored.queues) != len(names):
        raise InputError(f"{entry.file or entry.label} is no policy for {len(names)} queues")
    if stored.queues != names and set(stored.queues) == set(names):
        order = ", ".join(stored.queues)
        raise InputError(f"{entry.file or entry.label} needs the queues in the order {order}")
    return _with_memory(stored.policy, system)


def _with_memory(policy: Policy, system: System) -> Policy:
    """A built-in scheduler may need more here than where it was stored."""
    if not isinstance(policy, Scheduler):
        return replace(policy, parts=tuple(_with_memory(part, system) for part in policy.parts))
    record = record_of(policy)
    return replace(policy, memory=max(policy.memory, record.memory(system) if record else 0))
