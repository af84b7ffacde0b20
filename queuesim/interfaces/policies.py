"""Stored policies as callables, for a user's own program."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from queuesim.errors import InputError
from queuesim.model.scheduling.chooser import Chooser
from queuesim.model.scheduling.hook import IDLE, State, frozen
from queuesim.model.scheduling.policy import Policy
from queuesim.model.streams import root
from queuesim.model.types import Floats
from queuesim.storage.policies import ControllerMixture, QueuePolicy, read_policy


class StoredPolicy(QueuePolicy):
    """A policy for queues. Call it at each decision; it returns a queue's index or IDLE.

    It may also go in a scenario's `schedulers`, where it runs at compiled speed.
    """

    def __init__(self, policy: Policy, queues: Sequence[str], seed: int = 0) -> None:
        super().__init__(policy, list(queues))
        self.__name__ = "policy"
        self._seed, self._step, self._position = seed, 0, 0
        self._choose: Chooser | None = None

    def __call__(
        self,
        lengths: Sequence[int] | State,
        connected: Sequence[bool] | None = None,
        position: int | None = None,
        time: float | None = None,
        ages: Sequence[float] | None = None,
    ) -> int:
        """By default all are connected, the server is where it last chose, and calls are slots."""
        if isinstance(state := lengths, State):
            seen: Any = state.lengths, state.connected, state.ages
            position, time = state.position, state.time
        else:
            ones = np.ones(len(self.queues))
            seen = (
                lengths,
                ones if connected is None else connected,
                0 * ones if ages is None else ages,
            )
        arrays = [
            frozen(np.array(a, t)) for a, t in zip(seen, (np.int64, bool, float), strict=True)
        ]
        position = self._position if position is None else position
        if any(a.shape != (len(self.queues),) or (a < 0).any() for a in arrays):
            raise InputError(f"this policy needs {len(self.queues)} lengths, none negative")
        if not 0 <= position < len(self.queues):
            raise InputError(f"position must be a queue's index, not {position}")
        self._choose = self._choose or Chooser(self.policy, root(self._seed))
        when = self._step if time is None else time
        choice = self._choose(self._step, when, arrays[0], arrays[1], position, arrays[2])
        self._step, self._position = self._step + 1, position if choice == IDLE else choice
        return choice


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
        return int(self._rng.choice(len(controller[observation]), p=controller[observation]))


def load_policy(
    path: str | Path, controllers: Sequence[Callable[[Any], Any]] = (), seed: int = 0
) -> StoredPolicy | ControllerPolicy:
    """Read a stored policy, or the learned one of a folder of results.

    Users' schedulers are stored by name and must be registered again. For a Gymnasium
    environment, pass the same `controllers`, in the same order.
    """
    stored = read_policy(path, controllers)
    if isinstance(stored, QueuePolicy):
        return StoredPolicy(stored.policy, stored.queues, seed)
    return ControllerPolicy(stored.controllers, stored.weights, stored.dwell, seed)
