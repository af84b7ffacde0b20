"""How an entry of a scenario's `schedulers` becomes a policy."""

from dataclasses import replace
from pathlib import Path

from queuesim.config.tables.schedulers import Entry
from queuesim.errors import InputError
from queuesim.model.scheduling.built_in import built_ins, record_of
from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Policy
from queuesim.model.scheduling.rules import serve
from queuesim.model.system import System
from queuesim.storage.policies import QueuePolicy, read_policy


def policy_of(entry: Entry, system: System, folder: Path) -> Policy:
    """The entry as a policy. `optimal` is not for here: it takes a solver."""
    kind, names = entry.kind, system.names
    if isinstance(entry.function, QueuePolicy) or entry.file:
        return replace(_stored(entry, system, folder), name=entry.label)
    if entry.function is None and kind[6:] in names and kind.startswith("serve_"):
        return Scheduler(entry.label, "serve", serve, (names.index(kind[6:]),), 0)
    if rule := entry.own_rule:
        memory = max(16, len(names)) if entry.memory is None else entry.memory
        return Scheduler(entry.label, kind, rule, entry.params or (), memory)
    return built_ins()[kind].scheduler(entry.label, entry, system)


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
