"""How an entry of a scenario's `schedulers` becomes a policy."""

from dataclasses import replace
from pathlib import Path

from queuesim.config.entries import KINDS, Entry
from queuesim.config.plugins import own_schedulers
from queuesim.errors import InputError
from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Policy
from queuesim.model.scheduling.rules import RULES
from queuesim.model.system import System
from queuesim.storage.policies import QueuePolicy, read_policy


def policy_of(entry: Entry, system: System, folder: Path) -> Policy:
    """The entry as a policy. `optimal` is not for here: it takes a solver."""
    kind, names = entry.kind, system.names
    if isinstance(entry.function, QueuePolicy) or entry.file:
        stored = entry.function or read_policy(folder / str(entry.file))
        if not isinstance(stored, QueuePolicy) or len(stored.queues) != len(names):
            raise InputError(f"{entry.file or entry.label} is no policy for {len(names)} queues")
        if stored.queues != names and set(stored.queues) == set(names):
            order = ", ".join(stored.queues)
            raise InputError(f"{entry.file or entry.label} needs the queues in the order {order}")
        return replace(stored.policy, name=entry.label)
    if entry.function is None and kind[6:] in names and kind.startswith("serve_"):
        return Scheduler(entry.label, "serve", RULES["serve"], (names.index(kind[6:]),), 0)
    if entry.function or kind not in KINDS:
        memory = max(16, len(names)) if entry.memory is None else entry.memory
        rule = entry.function or own_schedulers()[kind]
        return Scheduler(entry.label, kind, rule, entry.params or (), memory)
    params = list(entry.shares or map(names.index, entry.order or ()))
    if kind == "round_robin":
        params = [system.switches]
    if kind == "max_weight":
        params = list(system.costs * system.service_rates)
    if entry.ties == "random":
        kind, params = "random_ties", [*(params or [1] * len(names)), kind != "lqf"]
    return Scheduler(entry.label, kind, RULES[kind], tuple(map(float, params)), 1)
