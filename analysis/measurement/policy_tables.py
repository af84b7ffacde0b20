"""Policies that depend on the state, as tables that can be read and drawn."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies import dispatch_index, index_rule
from queuesim.policies.hooks import Rule
from queuesim.policies.policy import Decider, Mixture, Policy, features
from queuesim.simulation.totals import Engine

LONGEST = 40  # packets; a map shows the corner in which a stable system lives
STATES = 5000  # the most visited are kept
LOOKS = 300  # at each replication that is watched


def is_fixed(policy: Decider) -> bool:
    return isinstance(policy, Mixture) and policy.kind == "fixed"


def of_mixture(policy: Decider, system: System) -> dict[str, pd.DataFrame]:
    if isinstance(policy, Rule) or policy.kind == "fixed":
        return {}
    tables = {"gate": _gate(policy, system)} if policy.kind == "gated" else {}
    return tables | ({"map": _map(policy, system)} if len(system.queues) == 2 else {})


def of_indices(policy: Policy, system: System) -> dict[str, pd.DataFrame]:
    """The coefficients of its index rules, by name."""
    tables: dict[str, pd.DataFrame] = {}
    for rule in policy.deciders:
        if isinstance(rule, Rule) and rule.function is index_rule.index:
            tables |= _of_index_rule(rule, system)
        if isinstance(rule, Rule) and rule.function is dispatch_index.dispatch_index:
            tables["dispatch_coefficients"] = _of_dispatch_index(rule, system)
    return tables


def _of_dispatch_index(rule: Rule, system: System) -> pd.DataFrame:
    """`place` runs from 0 at a queue's first server on duty to 1 at its last."""
    numbers = dispatch_index.coefficients(np.array(rule.params), len(system.queues))
    axes = system.names, np.linspace(0, 1, numbers.shape[1]), dispatch_index.FEATURES
    index = pd.MultiIndex.from_product([list(a) for a in axes], names=["queue", "place", "feature"])
    return pd.DataFrame({"coefficient": numbers.ravel()}, index).reset_index()


def _of_index_rule(policy: Rule, system: System) -> dict[str, pd.DataFrame]:
    """Pools that have no choice are left out."""
    names = index_rule.features(system.names)
    pools, rows = index_rule.rows_of(np.array(policy.params), len(system.queues))
    choices = [*system.names, "(idle)"]  # IDLE is -1
    found = [
        (system.pools[pool].name, choices[int(row[index_rule.QUEUE])], feature, value)
        for pool, row in zip(pools, rows, strict=True)
        if np.count_nonzero(pools == pool) > 1
        for column, (feature, value) in enumerate(zip(names, row[1:], strict=True), 1)
        if value or column != index_rule.HERE
    ]
    columns = ["pool", "queue", "feature", "coefficient"]
    return {"coefficients": pd.DataFrame(found, columns=columns)} if found else {}


def of_table(table: Floats, allowed: Bools) -> dict[str, pd.DataFrame]:
    states, actions = allowed.nonzero()
    columns = {"state": states, "action": actions, "probability": table[allowed]}
    return {"actions": pd.DataFrame(columns)}


def visits(
    policy: str, queues: Sequence[str], backlogs: Ints, serving: Floats, occupancy: Floats
) -> pd.DataFrame:
    """The share of time spent at each backlog, and the mean servers at work on each queue there.

    `backlogs` and `serving` are [state, queue], and states may repeat. Empty unless there are two
    or three queues, as no more can be drawn.
    """
    if len(queues) not in (2, 3):
        return pd.DataFrame()
    states, rows = np.unique(backlogs, axis=0, return_inverse=True)
    time = np.bincount(rows.ravel(), occupancy)
    kept = np.sort(np.argsort(-time, kind="stable")[:STATES])
    kept = kept[time[kept] > 1e-7 * time.sum()]
    columns = {f"backlog_{name}": states[kept, q].astype(np.int64) for q, name in enumerate(queues)}
    for q, name in enumerate(queues):
        work = np.bincount(rows.ravel(), occupancy * serving[:, q])
        columns[f"serving_{name}"] = (work[kept] / time[kept]).round(4)
    return pd.DataFrame({"policy": policy, **columns, "share": time[kept] / time.sum()})


def watch(
    name: str,
    policy: Decider,
    system: System,
    engine: Engine,
    key: Keys,
    horizon: float,
    slow: bool,
) -> dict[str, pd.DataFrame]:
    """What any policy does in the states that a short simulation visits. `slow` shortens it."""
    gated = isinstance(policy, Mixture) and policy.kind == "gated"
    if len(system.queues) not in (2, 3) and not gated:
        return {}
    replications, slots = (2, 2000) if slow else (min(system.side_by_side, 100), 10_000)
    backlogs, serving, positions = _looks(
        system, engine, key, replications, min(horizon, slots * system.tick)
    )
    tables = {"visits": visits(name, system.names, backlogs, serving, np.ones(len(backlogs)))}
    if gated and isinstance(policy, Mixture):
        tables["draws"] = _draws(policy, system, backlogs, positions)
    return {name: table for name, table in tables.items() if len(table)}


def _looks(
    system: System, engine: Engine, key: Keys, replications: int, span: float
) -> tuple[Ints, Floats, Ints]:
    """Backlogs, the servers at work on each queue, and the first server's position, a row a look.

    The busy time that a queue gains in a moment shows who serves it, whatever the engine or policy.
    """
    simulation = engine.start(children(key, np.arange(replications)), detail=span)
    moment = 1e-4 * system.tick if system.continuous else 1
    # The golden ratio spreads the looks evenly, and out of step with any period.
    times = np.sort(np.arange(1, LOOKS + 1) * (5**0.5 - 1) / 2 % 1) * (span - moment)
    backlogs, serving, positions = [], [], []
    for time in times if system.continuous else np.unique(times.astype(int)):
        simulation.advance(time)
        busy = simulation.totals.busy.copy()
        backlogs.append(simulation.totals.lengths.copy())
        positions.append(simulation.positions()[0].copy())
        simulation.advance(time + moment)
        serving.append((simulation.totals.busy - busy) / moment)
    return np.hstack(backlogs).T, np.hstack(serving).T, np.hstack(positions)


def _draws(policy: Mixture, system: System, backlogs: Ints, positions: Ints) -> pd.DataFrame:
    """A gate's mean weights at each backlog of each queue, over the states that were seen."""
    chances = [queue.connected for queue in system.queues]
    connected = np.random.default_rng(0).random(backlogs.shape) < chances
    weights = policy.weights(backlogs, connected, positions)
    table = pd.DataFrame(
        weights, columns=pd.Index([p.name for p in policy.parts], name="scheduler")
    )
    frames = []
    for name, lengths in zip(system.names, backlogs.T, strict=True):
        step = 1 + lengths.max(initial=0) // (2 * LONGEST)
        groups = table.groupby(pd.Series(lengths // step * step, name="backlog"))
        often = groups.mean()[groups.size() >= 1e-3 * len(table)]
        frames.append(often.melt(value_name="probability", ignore_index=False).assign(queue=name))
    return pd.concat(frames).reset_index()[["queue", "backlog", "scheduler", "probability"]]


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
