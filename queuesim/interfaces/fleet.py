"""A stored policy's dispatcher and scaler, asked with what a user's program gives them."""

import math
from collections import Counter
from collections.abc import Sized
from typing import Any

import numpy as np

from queuesim.errors import InputError
from queuesim.interfaces.inputs import Missing, as_numbers, plainly_read
from queuesim.model.types import Keys
from queuesim.policies.chooser import chooser
from queuesim.policies.hooks import SHARED, DispatcherState, ScalerState, frozen
from queuesim.policies.policy import Decider, Mixture, Policy
from queuesim.policies.scalers import rounded_up
from queuesim.storage.policies import Setting

_OF_SERVERS = {"jobs": int, "work": float, "speeds": float, "servers": int}
_OF_POOL = {"count": int, "ready": int, "utilisation": float, "load": float, "time": float}


class Fleet:
    """In what is given, None stands for a field that was left out."""

    def __init__(self, policy: Policy, queues: int, setting: Setting | None, key: Keys) -> None:
        self.policy, self.queues, self.setting = policy, queues, setting
        self.dispatcher = _Decision(policy.dispatcher, queues, key)
        self.scaler, self.asked = _Decision(policy.scaler, queues, key), Counter[int]()

    def dispatch(self, given: dict[str, Any]) -> int:
        if not self.policy.dispatches:
            return SHARED
        lists = [each for each in map(given.get, _OF_SERVERS) if each is not None]
        count = len(lists[0]) if lists and isinstance(lists[0], Sized) else len(lists)
        if lists and not count:  # no server is on duty
            return SHARED
        fields = {name: _field(given, name, kind, count) for name, kind in _OF_SERVERS.items()}
        fields |= {name: _field(given, name, float) for name in ("size", "time")}
        fields["backlog"] = _field(given, "backlog", int, self.queues)
        fields["queue"] = _index(given, "queue", self.queues)
        for name, usual in self._usual(fields["queue"], fields["servers"], count).items():
            fields[name] = usual if given[name] is None else fields[name]
        jobs, servers = fields["jobs"], fields["servers"]
        fields["fewest"] = jobs if given["jobs"] is None else int(jobs.argmin())
        options = count if isinstance(servers, Missing) else len(servers)
        return int(self.dispatcher.ask(DispatcherState, fields, fields["backlog"], options))

    def _usual(self, queue: Any, servers: Any, count: int) -> dict[str, Any]:
        """The servers' numbers and speeds, where the system that it was made on tells them."""
        assert self.setting
        speeds = np.array(self.setting.speeds).repeat(self.setting.counts, axis=0)
        if isinstance(queue, Missing) and np.ptp(speeds, axis=1).any():
            return {"servers": queue, "speeds": queue}
        speeds = speeds[:, 0 if isinstance(queue, Missing) else queue]
        if len(self.setting.counts) == 1 and count:  # all are alike, however many there are
            return {"servers": frozen(np.arange(count)), "speeds": frozen(speeds[:1].repeat(count))}
        team = np.flatnonzero(speeds)
        if isinstance(servers, Missing):
            if count != len(team) and (count or self.policy.interval < math.inf):
                return {}
            servers = team
        known = np.isin(servers, team).all()
        return {
            "servers": frozen(servers),
            **({"speeds": frozen(speeds[servers])} if known else {}),
        }

    def scale(self, given: dict[str, Any]) -> int:
        fields = {name: _field(given, name, kind) for name, kind in _OF_POOL.items()}
        if self.policy.interval == math.inf:
            return int(fields["count"])
        assert self.setting
        fields["pool"] = pool = _index(given, "pool", len(self.setting.counts))
        if isinstance(pool, Missing):
            pool.refuse()
        if given["time"] is None:
            fields["time"] = (self.asked[pool] + 1) * self.policy.interval
        if given["ready"] is None:
            fields["ready"] = fields["count"]
        # A gate sees each queue's backlog, and a rule the sum of those that its pool serves.
        backlog: Any = Missing("backlog", "each queue's backlog")
        if isinstance(given["backlog"], Sized):
            backlog = _field(given, "backlog", int, self.queues)
            fields["backlog"] = int(backlog @ np.greater(self.setting.rates[pool], 0))
        else:
            fields["backlog"] = _field(given, "backlog", int)
            if self.queues == 1 and given["backlog"] is not None:
                backlog = np.array([fields["backlog"]])
        answer = self.scaler.ask(ScalerState, fields, backlog)
        self.asked[pool] += 1
        least = (self.setting.min_counts or ())[pool]
        return int(min(max(rounded_up(answer), least), self.setting.counts[pool]))


class _Decision:
    def __init__(self, decider: Decider, queues: int, key: Keys) -> None:
        self.chooser, self.step, self.connected = chooser(decider, key), 0, np.ones(queues, bool)
        self.needs = plainly_read(decider)
        self.gated = isinstance(decider, Mixture) and decider.kind != "fixed"

    def ask(self, kind: Any, fields: dict[str, Any], backlog: Any, options: int = 0) -> Any:
        needed = [value for name, value in fields.items() if name in self.needs]
        for value in [*needed, backlog] if self.gated else needed:
            if isinstance(value, Missing):
                value.refuse()
        time = 0 if isinstance(fields["time"], Missing) else fields["time"]
        asker = self.chooser.draw(self.step, backlog, self.connected, 0, time)
        own = {"random": asker.random(0, self.step), "params": asker.params, "memory": asker.memory}
        self.step += 1
        return asker.rule.ask(kind(**fields, **own), options)


def _field(given: dict[str, Any], name: str, kind: type, count: int | None = None) -> Any:
    return Missing(name) if given[name] is None else as_numbers(name, given[name], kind, count)


def _index(given: dict[str, Any], name: str, count: int) -> Any:
    """Of one of `count` things, which goes without saying if that is 1."""
    if given[name] is None:
        return 0 if count == 1 else Missing(name)
    if (index := as_numbers(name, given[name], int, None)) >= count:
        raise InputError(f"{name} must be from 0 to {count - 1}, not {index}")
    return index
