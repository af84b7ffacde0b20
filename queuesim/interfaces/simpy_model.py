"""The SimPy model of a scenario, for a user's own environment, and its log of jobs."""

from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import simpy

from queuesim.arguments import checked
from queuesim.config.loading import as_scenario
from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import SchedulerEntry
from queuesim.errors import InputError, suggest
from queuesim.model.streams import Phase, children, root
from queuesim.model.types import Keys
from queuesim.policies.hooks import Function
from queuesim.policies.policy import Policy
from queuesim.setup import prepare_queues, stored
from queuesim.setup.policies import decider_of
from queuesim.simulation import model as engine
from queuesim.simulation.entities import Job


class Model:
    """One replication of a scenario, started in `env`. It meets the traffic that `run` does.

    `policy` is the name of one that `run` compares, or any callable as the scheduler; by
    default, the first. `lengths`, `position` and `positions` show the present state.
    """

    @checked
    def __init__(
        self,
        env: simpy.Environment,
        scenario: Scenario | str | Path,
        policy: str | Function | None = None,
        replication: int = 0,
    ) -> None:
        scenario = as_scenario(scenario)
        if not 0 <= replication < 2**63:
            raise InputError(f"replication must be 0 or more, not {replication}")
        setup = prepare_queues(scenario, use="the SimPy model")
        if callable(policy):
            entry = SchedulerEntry.model_validate(policy)
            if stored.is_stored(entry):
                own = stored.deciders_of(entry, setup.system, scenario)
            else:
                own = [decider_of(entry, setup.system, scenario)]
            chosen = reduce(Policy.with_decider, own, setup.policy_with(own[0]))
        elif not setup.schedulers:
            raise InputError("this scenario lists no schedulers; pass a function as the policy")
        elif policy is None or policy in setup.policies:
            chosen = setup.policies[policy or next(iter(setup.policies))]
        else:
            raise InputError(f"unknown policy '{policy}'; {suggest(policy, setup.policies)}")
        key = children(root(scenario.seed, Phase.EVALUATE), np.array([replication]))
        self.env, self.system, self.horizon = env, setup.system, setup.horizon
        self._model = _Logged(self, chosen, key)
        self.lengths, self.connected = self._model.backlog, self._model.connected

    @property
    def now(self) -> float:
        """The time since the model was started."""
        return self.env.now - self._model.calendar.origin

    @property
    def time(self) -> float:
        """That of the last event."""
        return self._model.now

    @property
    def position(self) -> int:
        """The queue that server 0 last chose."""
        return self._model.servers[0].position

    @property
    def positions(self) -> list[int]:
        """The queue that each server last chose."""
        return [server.position for server in self._model.servers]

    def served(self, q: int, came: float, time: float) -> None:
        """Called for each job that a queue finishes; a subclass may record it."""

    def dropped(self, q: int, packets: int, time: float) -> None:
        """Called for jobs that find no room."""

    def log(self) -> pd.DataFrame:
        """One row for each visit of a job to a queue so far, in order of arrival.

        The columns are queue, arrival, departure, delay, outcome (served, dropped, abandoned or
        waiting), start, server, size and job. In slotted time these are slots, and the initial
        jobs arrived in slot −1.
        """
        visits = [
            *self._model.visits,
            *((job, np.nan, "waiting") for job in self._model.jobs() if not job.gone),
        ]
        rows = [
            (job.queue, job.joined, left, outcome, job.started, job.server, job.size, job.id)
            for job, left, outcome in visits
        ]
        kinds = {"queue": int, "arrival": float, "departure": float, "outcome": str}
        kinds |= {"start": float, "server": float, "size": float, "job": int}
        log = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
        log = log.sort_values(["arrival", "queue", "job"], kind="stable", ignore_index=True)
        log[["arrival", "departure"]] -= 0 if self.system.continuous else 1
        delays = (log["departure"] - log["arrival"]).where(log["outcome"] == "served")
        log.insert(3, "delay", delays)
        return log.assign(queue=[self.system.names[q] for q in log["queue"]])


class _Logged(engine.Model):
    """The engine is kept apart from `Model`, so that a user's subclass may use any other name."""

    def __init__(self, owner: Model, policy: Policy, key: Keys) -> None:
        self.owner, self.visits = owner, list[tuple[Job, float, str]]()
        super().__init__(owner.env, owner.system, policy, key)

    def ended(self, job: Job, outcome: str) -> None:
        self.visits.append((job, np.nan if outcome == "dropped" else self.now, outcome))
        if outcome == "served":
            self.owner.served(job.queue, job.joined, self.now)
        elif outcome == "dropped":
            self.owner.dropped(job.queue, 1, self.now)


@checked
def event_log(
    scenario: Scenario | str | Path, policy: str | Function | None = None, replication: int = 0
) -> pd.DataFrame:
    """Run one replication in SimPy to the scenario's horizon, and give `Model.log()`."""
    env = simpy.Environment()
    model = Model(env, scenario, policy, replication)
    env.run(until=model.system.through(model.horizon))
    return model.log()
