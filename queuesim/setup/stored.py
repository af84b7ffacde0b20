"""A stored policy that a scenario lists, fitted to that scenario's system.

It makes the decision of its list. In `schedulers` it brings its other decisions with it, and in
another list it brings those for which the scenario gives no list.
"""

import hashlib
from dataclasses import replace

import numpy as np

from queuesim.config.scenario import Scenario, check_worth, entries, scales
from queuesim.config.tables.rules import Entry
from queuesim.errors import InputError, at
from queuesim.learners import actor_critic
from queuesim.model.keys import changed_keys
from queuesim.model.system import System
from queuesim.policies import index_rule
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import DISPATCHER, HOOKS, SCALER, SCHEDULER, Hook, Rule
from queuesim.policies.policy import Decider, hook_of
from queuesim.policies.schedulers import oldest_first
from queuesim.storage.policies import QueuePolicy, encode, read_policy


def is_stored(entry: Entry) -> bool:
    return isinstance(entry.function, QueuePolicy) or entry.file is not None


def brings_scaler(scenario: Scenario) -> bool:
    """Whether pools need room to grow although no scaler is listed."""
    if scales(scenario) or not any(p.max_count for p in scenario.servers or [scenario.server]):
        return False
    for hook in SCHEDULER, DISPATCHER:
        for i, entry in enumerate(entries(scenario, hook)):
            with at(f"{hook.key}[{i}]"):
                if is_stored(entry) and SCALER in _hooks(entry, _read(entry, scenario), scenario):
                    return True
    return False


def deciders_of(entry: Entry, system: System, scenario: Scenario) -> list[Decider]:
    """For the decision of its list, and then for any that it brings."""
    stored = _read(entry, scenario)
    hooks, policy = _hooks(entry, stored, scenario), stored.policy
    if hooks != [SCHEDULER] and not system.continuous:
        raise InputError('its dispatcher or scaler needs time = "continuous"')
    if DISPATCHER in hooks and policy.own_lines and system.conflicts:
        raise InputError("its dispatcher chooses a server, which conflicts do not allow")
    if SCALER in hooks and policy.interval < np.inf:
        if not any(pool.max_count for pool in system.pools):
            raise InputError("its scaler needs server.max_count")
        check_worth(scenario)
    # With no unit, times count as seconds, as they do for a scaler's defaults.
    factor = ((stored.setting and stored.setting.unit) or 1) / (scenario.unit or 1)
    fitted = (_fitted(getattr(policy, hook.name), system, factor) for hook in hooks)
    return [replace(decider, name=entry.label) for decider in fitted]


def digest(deciders: list[Decider]) -> str:
    return hashlib.sha256(repr([encode(each) for each in deciders]).encode()).hexdigest()


def notes(deciders: list[Decider], scenario: Scenario) -> list[str]:
    own, *brought = deciders
    return [
        f"{own.name} has its own {hook.name}, so it is not combined with the {hook.key} listed."
        for hook in map(hook_of, brought)
        if hook.key in changed_keys(scenario)
    ]


def _read(entry: Entry, scenario: Scenario) -> QueuePolicy:
    stored = entry.function or read_policy(scenario.folder / str(entry.file))
    names = [queue.name for queue in scenario.queues]
    if not isinstance(stored, QueuePolicy) or len(stored.queues) != len(names):
        raise InputError(f"{entry.file or entry.label} is no policy for {len(names)} queues")
    if stored.queues != names and set(stored.queues) == set(names):
        order = ", ".join(stored.queues)
        raise InputError(f"{entry.file or entry.label} needs the queues in the order {order}")
    return stored


def _hooks(entry: Entry, stored: QueuePolicy, scenario: Scenario) -> list[Hook]:
    """The decisions that it makes. One that it leaves at the default is the scenario's to make."""
    policy, given = stored.policy, [] if entry.hook == SCHEDULER else changed_keys(scenario)
    usual = isinstance(policy.scheduler, Rule) and policy.scheduler.function is oldest_first
    held = zip(HOOKS, [not usual, policy.dispatches, policy.interval < np.inf], strict=True)
    return [entry.hook, *(h for h, own in held if own and h != entry.hook and h.key not in given)]


def _fitted(decider: Decider, system: System, factor: float) -> Decider:
    """With its times multiplied by `factor`, and what a built-in rule knows of its system anew."""
    if not isinstance(decider, Rule):
        parts = tuple(_fitted(part, system, factor) for part in decider.parts)
        if decider.selector:
            return actor_critic.on_system(system, decider.name, parts, decider.dwell)
        return replace(decider, parts=parts)
    rule = replace(decider, interval=decider.interval * factor)
    if (record := record_of(rule)) is None:
        return rule
    if rule.hook == SCHEDULER:  # whose params are the policy itself, such as the costs of c_mu
        if rule.kind == "index":
            index_rule.check_covers(np.array(rule.params), system)
        return replace(rule, memory=max(rule.memory, record.memory(system)))
    params = np.array(rule.params)
    times = [i for i, key in enumerate(record.keys.values()) if key.seconds]
    params[[*times, *record.times(rule.params, len(system.queues))]] *= factor
    if "params" not in record.takes:
        params = np.append(params[: len(record.keys)], list(record.params(None, system)))
    return replace(rule, params=tuple(params.tolist()), memory=record.memory(system))
