"""The SimPy model of a scenario, for a user's own environment, and its log of packets."""

from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
import simpy

from queuesim.config.entries import Entry
from queuesim.config.loading import as_scenario
from queuesim.config.scenario import Scenario
from queuesim.engines.simpy import Model as BareModel
from queuesim.errors import InputError, suggest
from queuesim.experiments.policies import policy_of
from queuesim.experiments.setup import QueueSetup
from queuesim.model.scheduling.hook import Rule
from queuesim.model.streams import Phase, children, root


class Model(BareModel):
    """One replication of a scenario, started in `env`. It meets the traffic that `run` does.

    `policy` is the name of a scheduler or mixture, or any callable; by default, the first
    scheduler. `lengths` and `position` show the present state.
    """

    def __init__(
        self,
        env: simpy.Environment,
        scenario: Scenario | str | Path,
        policy: str | Rule | None = None,
        replication: int = 0,
    ) -> None:
        scenario = as_scenario(scenario)
        if scenario.mdp:
            raise InputError("the SimPy model is of queues, not of an [mdp] scenario")
        setup = QueueSetup(scenario)
        if callable(policy):
            chosen = policy_of(Entry.model_validate(policy), setup.system, scenario.folder)
        elif policy is None or policy in setup.policies:
            chosen = setup.policies[policy] if policy else setup.schedulers[0]
        else:
            raise InputError(f"unknown policy '{policy}'; {suggest(policy, setup.policies)}")
        key = children(root(scenario.seed, Phase.EVALUATE), np.array([replication]))
        super().__init__(env, setup.system, chosen, key)
        self.horizon = setup.horizon
        self._ended: deque[tuple[int, float, float, str]] = deque()

    def served(self, q: int, came: float, time: float) -> None:
        self._ended.append((q, came, time, "served"))

    def dropped(self, q: int, packets: int, time: float) -> None:
        self._ended.extend([(q, time, np.nan, "dropped")] * packets)

    def log(self) -> pd.DataFrame:
        """One row a packet so far, in order of arrival: queue, arrival, departure, delay, outcome.

        In slotted time these are slots, and the initial packets arrived in slot −1.
        """
        waiting = [
            (q, t, np.nan, "waiting") for q, line in enumerate(self.lines) for t in line.packets
        ]
        columns = ["queue", "arrival", "departure", "outcome"]
        log = pd.DataFrame([*self._ended, *waiting], columns=columns)
        log = log.astype({"arrival": float, "departure": float})
        log = log.sort_values(["arrival", "queue"], kind="stable", ignore_index=True)
        log[["arrival", "departure"]] -= 0 if self.system.continuous else 1
        log.insert(3, "delay", log["departure"] - log["arrival"])
        return log.assign(queue=[self.system.names[q] for q in log["queue"]])


def event_log(
    scenario: Scenario | str | Path, policy: str | Rule | None = None, replication: int = 0
) -> pd.DataFrame:
    """Run one replication in SimPy to the scenario's horizon, and give one row a packet."""
    env = simpy.Environment()
    model = Model(env, scenario, policy, replication)
    env.run(until=model.horizon)
    return model.log()
