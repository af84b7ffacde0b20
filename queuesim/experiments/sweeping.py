"""`sweep`: plan the points and rays, share them among workers, and gather the tables."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from queuesim.analysis.stability import regions, trial
from queuesim.analysis.stability.inflow import Inflow
from queuesim.config.tables.sections import Sweep
from queuesim.errors import InputError, at
from queuesim.experiments import probes, sharing
from queuesim.findings import Findings, Progress
from queuesim.model.system import System
from queuesim.model.types import Floats
from queuesim.setup import Setup, prepare_queues
from queuesim.storage.journal import Row
from queuesim.storage.records.sweep import SweepFailure, SweepRecord

LOADS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
OVERLOADS = (1.1, 1.5, 2)  # which are tried too where jobs abandon
RAYS = 21


class Task(NamedTuple):
    probe: Callable[[Setup, list[float], str], Row]
    rates: list[float]
    policy: str


def sweep(setup: Setup, resources: sharing.Resources, progress: Progress) -> Findings[SweepRecord]:
    if setup.scenario.mdp:
        raise InputError("a sweep varies arrival rates, and an [mdp] scenario has none")
    _check_open(setup.system)
    _check_lasting(setup.system)
    keys = setup.scenario.sweep or Sweep()
    setup = _on_whole_logs(setup)
    setup = replace(setup, scenario=setup.scenario.model_copy(update={"sweep": keys}))
    points, rays = _plan(setup, keys)
    setup.check_learners()
    setup = setup.compiled()
    policies = [*setup.policies, *setup.learners]
    # Rays take longest, so they go first and the workers finish together.
    tasks = [Task(probes.along_ray, ray, name) for name in policies[::-1] for ray in rays]
    tasks += [Task(probes.at_point, point, name) for point in points for name in policies]
    # A ray travels alone, and a point's policies together.
    batches = [range(n, n + 1) for n in range(len(rays) * len(policies))]
    batches += [range(n, n + len(policies)) for n in range(len(batches), len(tasks), len(policies))]
    done, failures = sharing.finish(
        batches,
        lambda n: partial(tasks[n].probe, setup, tasks[n].rates, tasks[n].policy),
        lambda n: f"{tasks[n].policy} at rates {tasks[n].rates!s:.80}",
        resources,
        partial(progress, "sweeping"),
    )
    columns = Inflow(setup.system).columns

    def where(task: Task) -> Row:
        return {**dict(zip(columns, task.rates, strict=True)), "policy": task.policy}

    def table(probe: object) -> pd.DataFrame:
        finished = [(task, done.get(n)) for n, task in enumerate(tasks)]
        return pd.DataFrame([where(t) | row for t, row in finished if row and t.probe is probe])

    failed = [cast(SweepFailure, where(tasks[n]) | {"error": failures[n]}) for n in failures]
    return regions.analyse(setup, table(probes.at_point), table(probes.along_ray), failed)


def _check_open(system: System) -> None:
    """A verdict starts from empty, so it would miss any jobs that go round for ever."""
    if not system.open_queues:
        raise InputError(
            "a sweep varies arrival rates, and a closed network has none; "
            "to vary its jobs, use study with a queue's initial"
        )
    if (closed := system.downstream(system.initial > 0) & ~system.has_exit).any():
        raise InputError(
            f"queues.initial: jobs in queue {system.names[closed.argmax()]} never leave, "
            "and a sweep cannot judge a network that is partly closed; use study"
        )


def _check_lasting(system: System) -> None:
    """Stability is about the long run, which what happens only once does not describe."""
    for pool in system.pools:
        if pool.outages:
            raise InputError(
                f"outages: those of pool {pool.name} happen once, and a sweep is about the long "
                "run; give uptime and repair instead, or use study"
            )
        if pool.roster and not pool.roster.period:
            raise InputError(
                f"count: the roster of pool {pool.name} has no period, and a sweep is about the "
                "long run; give it one, or use study"
            )
    if system.rosters and (system.recordings or not system.stationary):
        raise InputError(
            "count: a roster has a long run only with steady traffic or a timetable that repeats, "
            "and not with a log; use study"
        )
    for queue, patience in zip(system.queues, system.patiences, strict=True):
        endless = queue.retry and queue.retry.attempts == np.inf
        if endless and queue.timeout and not patience and queue.buffer is None:
            raise InputError(
                f"retry.attempts: with inf, a timeout and no buffer, one long backlog in queue "
                f"{queue.name} feeds itself faster than a sweep can follow; give a number"
            )


def _on_whole_logs(setup: Setup) -> Setup:
    """Headroom is about all of a log, so a learner's holdout must not change what is judged."""
    scenario = setup.scenario
    if not (scenario.learn and scenario.learn.trains() and setup.system.recordings):
        return setup
    # Not validated again, since the schedulers may be missing or have ranges, for the learner.
    whole = prepare_queues(scenario.model_copy(update={"learn": None}), setup.engine)
    seen = f"Learning saw the first {1 - scenario.learn.holdout:.0%} of the log."
    notes = *whole.notes, f"{seen} Every policy is judged on all of it."
    return replace(setup, system=whole.system, horizon=whole.horizon, notes=notes)


def _plan(setup: Setup, keys: Sweep) -> tuple[list[list[float]], list[list[float]]]:
    """The points' rates, and each ray's at full load. What cannot work is refused now."""
    inflow = Inflow(setup.system)
    queues = len(inflow.names)
    judged = setup.system.without_buffers()
    for policy in setup.policies.values():
        trial.lengths(judged, policy, keys.longest)
    points = list(map(list, dict.fromkeys(keys.points or itertools.product(*keys.axes(queues)))))
    rays = keys.rays
    if not inflow.capped and rays not in (None, 0):
        raise InputError(
            "sweep.rays: a ray ends at capacity, but with patience a greater load can be stable; "
            "give rates or points"
        )
    listed = keys.points is not None or keys.rates is not None
    endless = any(pool.concurrency == np.inf and not pool.slowdown for pool in setup.system.pools)
    if endless and (rays not in (None, 0) or not listed):
        raise InputError(
            "sweep: rays and default points are shares of capacity, but with concurrency = inf "
            "and slowdown = 0 there is no end to it; give rates or points, and no rays"
        )
    if not listed:
        if rays is None and inflow.capped:
            rays = RAYS if queues == 2 else ()
        with at("sweep"):
            own = _at_full_load(inflow, inflow.own)
        loads = LOADS if inflow.capped else (*LOADS, *OVERLOADS)
        points = [[round(load * rate, 12) for rate in own] for load in loads]
        points = [point for point in points if probes.reachable(setup, point)]
        points = points or [inflow.own.tolist()]
    with at("sweep"):
        for rates in np.max(points, axis=0), np.min(points, axis=0):
            setup.at_rates(rates.tolist())
        if rays is None or rays == 0:
            return points, []
        if isinstance(rays, int):
            shares = np.linspace(0, 1, rays)
            directions = list(np.column_stack([1 - shares, shares]) * inflow.spans)
        else:
            directions = list(np.array(rays))
        directions += [inflow.own] * bool(inflow.own.any())
        distinct = dict.fromkeys(tuple(_at_full_load(inflow, each)) for each in directions)
    return points, list(map(list, distinct))


def _at_full_load(inflow: Inflow, direction: Floats) -> list[float]:
    if not 0 < (load := inflow.load(direction)) < np.inf:
        raise InputError(
            f"no ray runs through the rates {direction.tolist()}: they are all 0, or a queue can "
            "never be served. Give rates or points"
        )
    return [round(rate, 12) for rate in (direction / load).tolist()]
