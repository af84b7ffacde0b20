"""Policies that depend on the state, as tables that can be read and drawn."""

import itertools

import numpy as np
import pandas as pd

from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import Mixture, Policy, features
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats

LONGEST = 40  # packets; a map shows the corner in which a stable system lives


def of_mixture(policy: Policy, system: System) -> dict[str, pd.DataFrame]:
    if isinstance(policy, Scheduler) or policy.kind == "fixed":
        return {}
    tables = {"gate": _gate(policy, system)} if policy.kind == "gated" else {}
    return tables | ({"map": _map(policy, system)} if len(system.queues) == 2 else {})


def of_table(table: Floats, allowed: Bools) -> dict[str, pd.DataFrame]:
    states, actions = allowed.nonzero()
    columns = {"state": states, "action": actions, "probability": table[allowed]}
    return {"actions": pd.DataFrame(columns)}


def _gate(policy: Mixture, system: System) -> pd.DataFrame:
    axes = {
        "position": system.names if len(policy.numbers) > 1 else ["any"],
        "feature": features(system.names, system.channels),
        "scheduler": [part.name for part in policy.parts],
    }
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({"coefficient": policy.numbers.ravel()}, index).reset_index()


def _map(policy: Mixture, system: System) -> pd.DataFrame:
    """One row a state and a part. `when` names the position and the channels, where they matter."""
    longest = LONGEST if policy.kind == "table" else LONGEST // 2
    lengths = np.indices(list(np.minimum(system.buffers, longest) + 1)).reshape(2, -1).T
    channels = [[True, False] if queue.connected < 1 else [True] for queue in system.queues]
    frames = []
    for position, *connected in itertools.product(range(len(policy.numbers)), *channels):
        when = [f"server at {system.names[position]}"] * (len(policy.numbers) > 1)
        if system.channels:
            down = [name for name, up in zip(system.names, connected, strict=True) if not up]
            when.append(f"{' and '.join(down)} disconnected" if down else "both connected")
        states = len(lengths)
        weights = policy.weights(
            lengths, np.tile(connected, (states, 1)), np.full(states, position)
        )
        for part, column in zip(policy.parts, weights.T, strict=True):
            columns = {"when": ", ".join(when) or "always", "length_1": lengths[:, 0]}
            columns |= {"length_2": lengths[:, 1], "choice": part.name, "probability": column}
            frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
