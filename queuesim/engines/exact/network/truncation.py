"""Queues without buffers: cut them off, and move each cut outward until the answer settles.

If a share T of the time would be spent at a limit L or past it, the cut takes about T·(L + 1) from
the mean backlog, as it does in M/M/1. T is extrapolated from the queue's tail well inside the cut,
since an optimum keeps away from the cut itself.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from queuesim.engines.exact.asking import Unsolvable
from queuesim.engines.exact.evaluation import Evaluation, Truncation
from queuesim.engines.exact.network.laws import RUN, laws_of
from queuesim.engines.exact.network.layout import TooLarge
from queuesim.engines.exact.solver.linear import Unsolved
from queuesim.model import capacity
from queuesim.model.system import UNLIMITED, System
from queuesim.model.types import Bools, Floats, Ints

# The errors that are aimed at, as shares of the answer: in small models and in large ones; and the
# most that is accepted where the model can grow no more.
FINE, COARSE, ACCEPTED = 2e-8, 2e-5, 1e-3
_LARGE: Final = 400_000  # backlogs, from which the aim is coarse
_TELLING: Final = 15_000  # states, from which a tail that does not shrink never will
_ROUNDS: Final = 40


class Unsettled(Unsolvable):
    """A policy is unstable, or too near to it."""


class _Tails(NamedTuple):
    outer: Floats  # [queue]: the share of time in the last quarter before the cut
    decay: Floats  # what the tail is multiplied by with each further job
    errors: Floats  # as shares of the answer


def open_ended(system: System) -> Bools:
    """The queues that can grow without end."""
    fed = capacity.reachable(system.routing > 0, system.rates > 0)
    return np.asarray((system.buffers == UNLIMITED) & fed)


def first_limits(system: System) -> Ints:
    """Buffers; all the jobs that a queue without arrivals could get; or else a first cut."""
    links, growing = system.routing > 0, open_ended(system)
    limits = system.buffers.copy()
    for q, law in enumerate(laws_of(system).arrivals):
        upstream = capacity.reachable(links.T, np.arange(len(links)) == q)
        if not system.rates[upstream].any():
            limits[q] = min(limits[q], system.initial[upstream].sum())
        elif growing[q]:
            rate = system.pool_rates[:, q].max()
            busy = min(system.flows[q] / rate if rate else 0, system.servers)
            batch = law.sizes[law.chances.reshape(-1, len(law.sizes)).max(axis=0) > 1e-3].max(
                initial=1
            )
            limits[q] = (
                (8 if growing.sum() < 4 else 4) + system.initial[q] + int(1.5 * busy) + batch - 1
            )
    return limits


def tolls(system: System, limits: Ints, discount: float | None) -> Floats:
    """What a search is charged for a job that a cut turns away: about the most it could have cost.

    One more job in a queue of n is felt for about n ÷ (service rate × spare capacity).
    """
    load, rates = capacity.load(system), system.service_rates
    spare = max(1 - load, 1e-3) if load < 1 else 0.1
    stay = (limits + 1) / (rates[rates > 0].min(initial=np.inf) * spare)
    if discount is not None:
        stay = np.minimum(stay, 1 / _decay(system, discount))
    return np.asarray(stay * system.costs.max() + system.drop_costs.max())


def likely_lengths(system: System) -> Floats:
    """A guess at the lengths that a good policy needs, made before anything is built."""
    limits, growing, load = first_limits(system) + 1.0, open_ended(system), capacity.load(system)
    patient = laws_of(system).leaving == 0
    tail = math.log(FINE) / math.log(load) if 0 < load < 1 else 100
    return np.asarray(limits + growing * np.where(patient, tail, limits))


def settle(
    system: System,
    discount: float | None,
    solve: Callable[[Ints], Evaluation],
    most: int,
    rough: bool = False,
) -> Evaluation:
    """`solve` takes the limits. They are grown no further than to `most` backlogs.

    A `rough` answer stops at the coarse aim.
    """
    limits, growing = first_limits(system), open_ended(system)
    if not growing.any():
        return solve(limits)
    overloaded = _overloaded(system, growing)
    if overloaded and discount is None:
        raise Unsettled(f"no policy is stable at a load of {capacity.load(system):.1%}")
    found, kept, endless = solve(limits), None, overloaded
    cost, backlog = _tails(system, found, limits, discount)
    for _ in range(_ROUNDS):
        # A discounted cost settles even where the queues do not.
        tails = cost if endless else _Tails(*np.maximum(cost, backlog))
        larger = _grown(limits, growing, tails, most)
        if (larger == limits).all() or (found.states > _TELLING and _hopeless(limits, tails, most)):
            if endless or discount is None or (larger == limits).all():
                break
            endless = True
            continue
        try:
            later = solve(larger)
        except (TooLarge, Unsolved) as failure:
            if isinstance(failure, TooLarge) and _size(larger) > 1.5 * _size(limits):
                most = int((_size(larger) * _size(limits)) ** 0.5)
                continue
            break
        change, before, aim = later.cost - found.cost, tails, COARSE if rough else _aim(larger)
        grew, found, limits = larger >= 1.5 * limits, later, larger
        cost, backlog = _tails(system, found, limits, discount)
        moved = abs(change) / abs(found.cost) if found.cost else 0.0
        error, long_run = cost.errors.sum(), bool(backlog.errors.sum() <= ACCEPTED)
        if error <= ACCEPTED and moved <= 10 * ACCEPTED and (long_run or discount is not None):
            cuts = {system.names[q]: int(limits[q]) for q in np.flatnonzero(growing)}
            kept = replace(found, truncation=Truncation(cuts, change, float(error), long_run))
        now = cost if endless else _Tails(*np.maximum(cost, backlog))
        stuck = grew & (now.outer > 0.9 * before.outer) & (now.outer > 0.01)
        if found.states > _TELLING and stuck.any():
            if discount is None or endless:
                break
            endless, now = True, cost
        if kept and now.errors.sum() <= aim and moved <= 50 * aim:
            break
    if kept is None:
        raise _unsettled(system, limits, backlog if discount is None else cost, discount)
    return kept


def _overloaded(system: System, growing: Bools) -> bool:
    """Whether more work must be done than can be. Where jobs may be lost, the chain must tell."""
    keeps = (growing | (system.flows == 0)).all() and not laws_of(system).leaving.any()
    # At a load of just 1, only traffic that never varies can be carried.
    return bool(keeps and capacity.load(system) > 1 + 1e-9)


def _tails(
    system: System, found: Evaluation, limits: Ints, discount: float | None
) -> tuple[_Tails, _Tails]:
    """As they bear on the cost, and on the long-run backlog."""
    visits, both = found.visits, []
    rate = found.cost * (1 if discount is None else _decay(system, discount))
    scales = system.costs.max() / rate if rate else 0, 1 / (found.backlog.sum() or 1)
    for weights, scale in zip((visits.weights, visits.shares), scales, strict=True):
        outer, decay, errors = np.zeros((3, len(limits)))
        for q in np.flatnonzero(open_ended(system)):
            beyond = np.bincount(visits.backlogs[:, q], weights, limits[q] + 1)[::-1].cumsum()[::-1]
            beyond[beyond < 1e-14] = 0  # which is rounding
            near, far = (5 * limits[q] + 4) // 8, (3 * limits[q] + 3) // 4
            near, outer[q] = min(near, far - 1), beyond[far]
            decay[q] = (beyond[far] / beyond[near]) ** (1 / (far - near)) if beyond[far] else 0
            cut = max(beyond[-1], beyond[far] * decay[q] ** (limits[q] - far))
            errors[q] = cut * (limits[q] + 1) * scale
        both.append(_Tails(outer, decay, errors))
    return both[0], both[1]


def _needed(limits: Ints, tails: _Tails, aim: float) -> Floats:
    """The limits at which the tails would be thin enough, if they went on as they begin."""
    excess = np.log(np.maximum(tails.errors * 3 * len(limits) / aim, 1))
    return np.asarray(limits + excess / -np.log(np.clip(tails.decay, 0.1, 1 - 1e-9)))


def _grown(limits: Ints, growing: Bools, tails: _Tails, most: int) -> Ints:
    """The next limits. The first step, which has a change to measure, moves every cut."""
    wanted = _needed(limits, tails, FINE)
    if _size(np.minimum(wanted, 2 * limits)) > _LARGE:
        wanted = _needed(limits, tails, COARSE)
    moving = wanted > limits if (wanted > limits).any() else growing
    steps = moving * (np.clip(wanted, 1.15 * limits + 1, 2 * limits) - limits)
    while _size(larger := limits + steps.astype(np.int64)) > most and steps.max() >= 1:
        steps *= 0.9
    return larger if (larger > 1.08 * limits).any() else limits


def _hopeless(limits: Ints, tails: _Tails, most: int) -> bool:
    """Whether even a rough answer is far out of reach. A pile at the cut may yet thin out."""
    thinning = tails._replace(errors=tails.errors * (tails.outer < 0.05))
    return _size(_needed(limits, thinning, 10 * ACCEPTED)) > 4 * most


def _unsettled(system: System, limits: Ints, tails: _Tails, discount: float | None) -> Unsettled:
    q = int(tails.errors.argmax())
    where = f"with queue {system.names[q]} cut off at {limits[q]:,} jobs"
    if tails.outer[q] > 0.4 and discount is None:
        return Unsettled(f"it looks unstable: {where}, that queue is mostly near the cut")
    return Unsettled(
        f"its cost has not settled {where}, so it is unstable or needs more states than the "
        f"solver can take; give the queues buffers, or {RUN}"
    )


def _aim(limits: Ints) -> float:
    return FINE if _size(limits) <= _LARGE / 2 else COARSE


def _size(limits: Ints | Floats) -> float:
    return float(np.prod(limits + 1.0))


def _decay(system: System, discount: float) -> float:
    """One over the discount's total weight."""
    return -math.log(discount) if system.continuous else 1 - discount
