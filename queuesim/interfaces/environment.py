"""The SimPy model, stepped from one asking to the next."""

from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
import simpy
from gymnasium import spaces

from queuesim.arguments import checked
from queuesim.config.loading import as_scenario
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError, suggest
from queuesim.model import objective
from queuesim.model.streams import Phase, children, root
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.chooser import chooser
from queuesim.policies.policy import Decider, Policy
from queuesim.policies.policy import actions as queue_actions
from queuesim.setup import prepare_queues
from queuesim.simulation.accounts import settle_counts, settle_queue
from queuesim.simulation.calendar import Process
from queuesim.simulation.entities import Server
from queuesim.simulation.model import Model
from queuesim.simulation.states import lengths_for

Observation = dict[str, Any]


class Stepped(Model):
    """A model that waits, at each asking, to be told which of some schedulers is to answer."""

    def __init__(
        self, system: System, policy: Policy, options: tuple[Decider, ...], key: Keys
    ) -> None:
        super().__init__(simpy.Environment(), system, policy, key)
        self.options = [chooser(option, key, depth=1) for option in options]
        self.asked: Server | None = None

    def ask(self, server: Server) -> Process[int]:
        self.asked, self.answer = server, self.env.event()
        option = self.options[(yield self.answer)]
        self.asker = option.draw(
            self.draws_made - 1, self.backlog, self.connected, server.position, self.now
        )
        return (yield from super().ask(server))


class QueuesEnv(gymnasium.Env[Observation, Any]):
    """A step is one asking of a server, and its reward is minus the cost until the next.

    With `actions="queues"`, action `i` serves queue `i` and the last one idles. With
    `actions="schedulers"`, it lets the scenario's scheduler `i` decide. An episode is truncated at
    the scenario's horizon. After `reset(seed=s)`, episodes meet the traffic of replications 0, 1, …
    of `run` with that seed.
    """

    @checked
    def __init__(
        self,
        scenario: Scenario | str | Path = "two_queues",
        actions: Literal["queues", "schedulers"] = "queues",
        render_mode: None = None,
    ) -> None:
        if actions not in (kinds := ("queues", "schedulers")):
            raise InputError(f"unknown actions '{actions}'; {suggest(str(actions), kinds)}")
        setup = prepare_queues(as_scenario(scenario), use="Queues-v0")
        self._system, self._horizon = system, _ = setup.system, setup.horizon
        self._several = system.servers > 1 or system.pools[0].shares_time  # jobs at once
        self._masked = actions == "queues"
        self._options = queue_actions(system.names) if self._masked else tuple(setup.schedulers)
        self._policy = setup.policy_with(queue_actions(system.names)[-1])
        if not self._options:
            raise InputError('actions="schedulers" needs a scenario that lists some')
        self._seed: int | None = None
        self._model: Stepped | None = None
        self._taken: list[int] = []
        self._episode, self._paid, self._time = 0, 0.0, 0.0
        self.action_space = spaces.Discrete(len(self._options))
        jobs = spaces.Box(0, np.maximum(system.buffers, 1), dtype=np.int64)
        fields: dict[str, Any] = {
            "lengths": jobs,
            "connected": spaces.MultiBinary(len(system.queues)),
            "position": spaces.Discrete(len(system.queues)),
        }
        if self._several:
            fields |= {"backlog": jobs, "server": spaces.Discrete(system.servers)}
        self.observation_space = spaces.Dict(**fields)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None and self._seed is None:
            seed = int(self.np_random.integers(2**63))
        self._seed, self._episode = (self._seed, self._episode + 1) if seed is None else (seed, 0)
        return self._start()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if (model := self._model) is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not any(np.array_equal(action, each) for each in range(len(self._options))):
            raise InputError(f"action {action!r:.60} is not in {self.action_space}")
        if self._time < self._horizon:
            self._taken.append(int(action))
            model.asked = None
            model.answer.succeed(int(action))
        observation, info, cost = self._advance(model)
        return observation, -cost, False, bool(self._time >= self._horizon), info

    def __getstate__(self) -> dict[str, Any]:
        """SimPy's processes cannot be copied, so a copy plays the episode's actions again."""
        return vars(self) | {"_model": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._seed is not None:
            self._start()
            for action in state["_taken"]:
                self.step(action)

    def _start(self) -> tuple[Observation, dict[str, Any]]:
        key = children(root((self._seed or 0) % 2**64, Phase.EVALUATE), np.array([self._episode]))
        self._model = Stepped(self._system, self._policy, self._options, key)
        self._taken, self._paid = [], 0.0
        observation, info, _ = self._advance(self._model)
        self._paid = 0.0  # so the first step pays for any jobs that were lost before it
        return observation, info

    def _advance(self, model: Stepped) -> tuple[Observation, dict[str, Any], float]:
        """Run up to the next asking or the horizon, and give the cost since the last."""
        system = self._system
        while not model.asked and model.env.peek() <= system.through(self._horizon):
            model.env.step()
        self._time = min(model.now, self._horizon) if model.asked else self._horizon
        for queue in model.queues:
            settle_queue(model, queue, self._time)
        for pool in model.pools:
            settle_counts(model, pool, self._time)
        rent = system.server_costs @ [pool.paid for pool in model.pools]
        sums = [
            (each.area + each.retry_area, each.dropped + each.abandoned) for each in model.queues
        ]
        area, lost = np.transpose(sums)
        before, self._paid = self._paid, float(objective.cost(system, area, lost) + rent)
        server = model.asked or model.servers[0]
        lengths = np.array(lengths_for(model, server), np.int64)
        observation = {
            "lengths": lengths if self._several else model.backlog.copy(),
            "connected": model.connected.astype(np.int8),
            "position": np.int64(server.position),
        }
        if self._several:
            observation |= {"backlog": model.backlog.copy(), "server": np.int64(server.number)}
        mask = np.ones(len(self._options), np.int8)
        if self._masked:  # idling is always open
            mask[:-1] = (lengths > 0) & model.connected
        return observation, {"time": float(self._time), "action_mask": mask}, self._paid - before
