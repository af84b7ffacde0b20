"""Stored policies as callables, for a user's own program."""

from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from queuesim.arguments import checked
from queuesim.errors import InputError
from queuesim.interfaces.fleet import Fleet
from queuesim.interfaces.inputs import (
    INPUTS,
    Missing,
    checked_input,
    made_for_channels,
    plainly_read,
)
from queuesim.model.streams import root
from queuesim.model.types import Floats
from queuesim.policies.chooser import Asker, Mixer, chooser
from queuesim.policies.hooks import IDLE, DispatcherState, ScalerState, State, frozen
from queuesim.policies.policy import Policy
from queuesim.storage.policies import ControllerMixture, QueuePolicy, Setting, read_policy


class StoredPolicy(QueuePolicy):
    """A policy for queues. Call it for a free server's next queue, or `dispatch`, or `scale`.

    It may also go in a scenario's `schedulers`, where it runs at compiled speed.
    """

    def __init__(
        self, policy: Policy, queues: Sequence[str], seed: int = 0, setting: Setting | None = None
    ) -> None:
        super().__init__(policy, list(queues), setting)
        self.__name__, self._seed, self._step = "policy", seed, 0
        scheduler, self.interval = policy.scheduler, policy.interval
        self._needs = [name for name in INPUTS if name in plainly_read(scheduler)]
        self._channels = setting.channels if setting else made_for_channels(scheduler, len(queues))
        self._fleet = Fleet(policy, len(queues), setting, root(seed))
        self._positions: dict[int, int] = {}
        self._work = np.zeros(len(queues))
        self._chooser: Asker | Mixer | None = None

    def __call__(
        self,
        lengths: Sequence[int] | State | DispatcherState | ScalerState,
        connected: Sequence[bool] | None = None,
        position: int | None = None,
        time: float | None = None,
        ages: Sequence[float] | None = None,
        *,
        backlog: Sequence[int] | None = None,
        server: int | None = None,
        sizes: Sequence[float] | None = None,
        free: int | None = None,
    ) -> int:
        """Give the fields of the state that its schedulers read; one that is missing is named.

        By default the server is where it last chose. `free` is how many servers of its pool are
        still to be asked, with this one.
        """
        if isinstance(lengths, DispatcherState | ScalerState):
            ask = self._fleet.scale if isinstance(lengths, ScalerState) else self._fleet.dispatch
            return ask(lengths._asdict())
        given: dict[str, Any] = {"lengths": lengths, "connected": connected, "position": position}
        given |= {"time": time, "ages": ages, "backlog": backlog, "server": server, "sizes": sizes}
        if isinstance(lengths, State):
            given = {name: getattr(lengths, name) for name in given}
        given = {
            name: checked_input(name, value, len(self.queues))
            for name, value in (given | {"free": free}).items()
            if value is not None or name == "lengths"
        }
        fields = self._completed(given)
        for name in self._needs:
            if isinstance(fields[name], Missing):
                fields[name].refuse()
        self._chooser = self._chooser or chooser(self.policy.scheduler, root(self._seed))
        seen = fields["backlog"], fields["connected"], fields["position"]
        asker = self._chooser.draw(self._step, *seen, given.get("time", 0))
        random = asker.random(given.get("server", 0), self._step)
        fields |= {"random": random, "params": asker.params, "memory": asker.memory}
        state = State(**fields)
        choice: int = asker.rule.ask(state, len(self.queues))
        self._step += 1
        if choice != IDLE:
            self._positions[given.get("server", 0)] = choice
            self._work[choice] += given["sizes"][choice] if "sizes" in given else 1
        return choice

    def dispatch(
        self,
        *,
        queue: int | None = None,
        size: float | None = None,
        jobs: Sequence[int] | None = None,
        work: Sequence[float] | None = None,
        speeds: Sequence[float] | None = None,
        servers: Sequence[int] | None = None,
        backlog: Sequence[int] | None = None,
        time: float | None = None,
    ) -> int:
        """Where a job goes: a place in the lists of servers on duty, or SHARED or REJECT."""
        given: dict[str, Any] = {"queue": queue, "size": size, "jobs": jobs, "work": work}
        given |= {"speeds": speeds, "servers": servers, "backlog": backlog, "time": time}
        return self._fleet.dispatch(given)

    def scale(
        self,
        count: int,
        *,
        ready: int | None = None,
        backlog: int | Sequence[int] | None = None,
        utilisation: float | None = None,
        load: float | None = None,
        time: float | None = None,
        pool: int | None = None,
    ) -> int:
        """How many servers a pool should have. Call it every `interval`."""
        given: dict[str, Any] = {"count": count, "ready": ready, "backlog": backlog, "pool": pool}
        return self._fleet.scale(given | {"utilisation": utilisation, "load": load, "time": time})

    def _completed(self, given: dict[str, Any]) -> dict[str, Any]:
        """With the fields that follow from those given, and the rest marked as missing."""
        queues, setting, server = len(self.queues), self.setting, given.get("server", 0)
        counts = np.array(setting.counts if setting else [server + 1])
        if given.get("position", 0) >= queues:
            raise InputError(f"position must be a queue's index, not {given['position']}")
        if server >= counts.sum():
            raise InputError(f"server must be from 0 to {counts.sum() - 1}, not {server}")
        known: dict[str, Any] = {name: Missing(name) for name in INPUTS}
        known["work"], known["position"] = self._work, self._positions.get(server, 0)
        if not self._channels:
            known["connected"] = frozen(np.ones(queues, np.bool_))
        if counts.sum() == 1:
            known |= {"backlog": given["lengths"], "server": 0, "free": 1}
        if "server" not in given and len(counts) > 1:
            return known | dict.fromkeys(["pool", "rates"], Missing("server")) | given
        pool = int(counts.cumsum().searchsorted(server, "right"))
        rates = np.array(setting.rates[pool]) if setting else np.ones(queues)
        return known | {"pool": pool, "rates": frozen(rates)} | given


class ControllerPolicy(ControllerMixture):
    """A mixture of controllers, for an MDP or a Gymnasium environment: observation to action."""

    def __init__(
        self, controllers: dict[str, Any], weights: Floats, dwell: int = 1, seed: int = 0
    ) -> None:
        super().__init__(controllers, weights, dwell)
        self._rng, self._calls, self._held = np.random.default_rng(seed), 0, 0

    def __call__(self, observation: Any) -> Any:
        if self._calls % self.dwell == 0:
            self._held = int(self._rng.choice(len(self.weights), p=self.weights))
        self._calls += 1
        controller = list(self.controllers.values())[self._held]
        if callable(controller):
            return controller(observation)
        if not isinstance(observation, Integral) or observation not in range(len(controller)):
            states = f"0 to {len(controller) - 1}"
            raise InputError(f"this policy needs a state, {states}, not {observation!r:.60}")
        return int(self._rng.choice(len(controller[observation]), p=controller[observation]))


@checked
def load_policy(
    path: str | Path, controllers: Sequence[Callable[[Any], Any]] = (), seed: int = 0
) -> StoredPolicy | ControllerPolicy:
    """Read a stored policy, or the learned one of a folder of results.

    Users' rules are stored by name and must be registered again. For a Gymnasium
    environment, pass the same `controllers`, in the same order.
    """
    if not 0 <= seed < 2**64:
        raise InputError(f"seed must be 0 or more, not {seed}")
    stored = read_policy(path, controllers)
    if isinstance(stored, QueuePolicy):
        return StoredPolicy(stored.policy, stored.queues, seed, stored.setting)
    return ControllerPolicy(stored.controllers, stored.weights, stored.dwell, seed)
