"""The SimPy model, stepped from one decision to the next."""

from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
import simpy
from gymnasium import spaces

from queuesim.config.loading import as_scenario
from queuesim.config.scenario import Scenario
from queuesim.engines.simpy import Model
from queuesim.errors import InputError, suggest
from queuesim.experiments.setup import QueueSetup
from queuesim.model.scheduling.policy import Mixture, actions
from queuesim.model.streams import Phase, children, root

Observation = dict[str, Any]


class QueuesEnv(gymnasium.Env[Observation, Any]):
    """A step is one decision, and its reward is minus the cost until the next.

    With `actions="queues"`, action `i` serves queue `i` and the last one idles. With
    `actions="schedulers"`, it lets the scenario's scheduler `i` decide. An episode is truncated at
    the scenario's horizon. After `reset(seed=s)`, episodes meet the traffic of replications 0, 1, …
    of `run` with that seed.
    """

    def __init__(
        self,
        scenario: Scenario | str | Path = "two_queues",
        actions: Literal["queues", "schedulers"] = "queues",
        render_mode: None = None,
    ) -> None:
        scenario = as_scenario(scenario)
        if scenario.mdp:
            raise InputError("Queues-v0 takes a scenario of queues, not an [mdp]")
        if actions not in (kinds := ("queues", "schedulers")):
            raise InputError(f"unknown actions '{actions}'; {suggest(str(actions), kinds)}")
        self._setup = setup = QueueSetup(scenario)
        self._choices = _policy(setup, actions)
        self._seed, self._episode = scenario.seed, -1
        self._model: Model | None = None
        self._paid = self._time = 0.0
        system = setup.system
        self.action_space = spaces.Discrete(len(self._choices.parts))
        self.observation_space = spaces.Dict(
            lengths=spaces.Box(0, np.maximum(system.buffers, 1), dtype=np.int64),
            connected=spaces.MultiBinary(len(system.queues)),
            position=spaces.Discrete(len(system.queues)),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._seed, self._episode = (self._seed, self._episode + 1) if seed is None else (seed, 0)
        key = children(root(self._seed % 2**64, Phase.EVALUATE), np.array([self._episode]))
        self._model = Model(simpy.Environment(), self._setup.system, self._choices, key)
        self._paid = 0.0
        return self._advance(self._model)[:2]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if (model := self._model) is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not 0 <= int(action) == action < len(self._choices.parts):
            raise InputError(f"action {action!r} is not in {self.action_space}")
        model.choose.remix(np.eye(1, len(self._choices.parts), int(action))[0])
        if self._time < self._setup.horizon:
            model.env.step()
        observation, info, cost = self._advance(model)
        return observation, -cost, False, bool(self._time >= self._setup.horizon), info

    def _advance(self, model: Model) -> tuple[Observation, dict[str, Any], float]:
        """Run up to the next decision or the horizon, and give the cost since the last."""
        system, horizon = model.system, self._setup.horizon
        while model.env.peek() <= horizon and not model.deciding():
            model.env.step()
        self._time = min(model.env.peek(), horizon)
        if not system.continuous:
            model.observe(int(self._time))
        for line in model.lines:
            model.settle(line, self._time)
        before, totals = self._paid, np.array([(line.area, line.dropped) for line in model.lines])
        self._paid = float(system.costs @ totals[:, 0] + system.drop_costs @ totals[:, 1])
        observation = {
            "lengths": model.lengths.copy(),
            "connected": model.connected.astype(np.int8),
            "position": np.int64(model.position),
        }
        return observation, {"time": float(self._time)}, self._paid - before


def _policy(setup: QueueSetup, kind: str) -> Mixture:
    parts = actions(setup.system.names) if kind == "queues" else tuple(setup.schedulers)
    return Mixture("agent", parts, np.eye(1, len(parts))[0])
