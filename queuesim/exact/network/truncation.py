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

from queuesim.exact.evaluation import Evaluation, Truncation
from queuesim.exact.mdp.linear import Unsolved
from queuesim.exact.scope import RUN, TooLarge, Unsettled, distributions_of
from queuesim.model import capacity
from queuesim.model.system import System
from queuesim.model.types import Bools, Floats, Ints

# The errors that are aimed at, as shares of the answer: in small models and in large ones; and the
# most that is accepted where the model can grow no more.
FINE, COARSE, ACCEPTED = 2e-8, 2e-5, 1e-3
_LARGE: Final = 400_000  # backlogs, from which the aim is coarse
_TELLING: Final = 15_000  # states, from which a tail that does not shrink never will
_MANY: Final = 5  # queues without buffers
_ROUNDS: Final = 40
# From the limits, and the backlogs that were usual at the last ones.
Solve = Callable[[Ints, Floats | None], Evaluation]


class _Tails(NamedTuple):
    outer: Floats  # [queue]: the share of time in the last quarter before the cut
    decay: Floats  # what the tail is multiplied by with each further job
    errors: Floats  # as shares of the answer


def open_ended(system: System) -> Bools:
    """The queues that can grow without end."""
    return system.unbuffered & system.downstream(system.rates > 0)


def first_limits(system: System) -> Ints:
    """Buffers; all the jobs that a queue without arrivals could get; or else a first cut."""
    limits, growing = system.buffers.copy(), open_ended(system)
    for q, arrivals in enumerate(distributions_of(system).arrivals):
        upstream = system.upstream(np.arange(len(limits)) == q)
        if not system.rates[upstream].any():
            limits[q] = min(limits[q], system.initial[upstream].sum())
        elif growing[q]:
            rate = system.pool_rates[:, q].max()
            busy = min(system.flows[q] / rate if rate else 0, system.servers)
            likely = arrivals.chances.reshape(-1, len(arrivals.sizes)).max(axis=0) > 1e-3
            batch, room = arrivals.sizes[likely].max(initial=1), 8 if growing.sum() < 4 else 4
            limits[q] = room + system.initial[q] + int(1.5 * busy) + batch - 1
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
    patient = distributions_of(system).leaving == 0
    tail = math.log(FINE) / math.log(load) if 0 < load < 1 else 100
    return np.asarray(limits + growing * np.where(patient, tail, limits))


def settle(
    system: System, discount: float | None, solve: Solve, most: int, rough: bool = False
) -> Evaluation:
    """Grow the limits to at most `most` backlogs. A `rough` answer stops at the coarse aim."""
    limits, growing = first_limits(system), open_ended(system)
    if not growing.any():
        return solve(limits, None)
    # A discounted cost settles even where the queues do not. Then only the cost is pursued.
    endless = _overloaded(system, growing)
    if endless and discount is None:
        if cause := capacity.stranded(system):
            raise Unsettled(f"no policy is stable, as {cause}")
        raise Unsettled(f"no policy is stable at a load of {capacity.load(system):.1%}")
    if discount is None:
        _check_reach(system, growing, most)
    last, before = _Attempt(system, discount, limits, solve(limits, None)), None
    for _ in range(_ROUNDS):
        tails, aim = last.tails(endless), COARSE if rough else aim_at(last.limits)
        if before and tails.errors.sum() <= aim and last.moved(before) <= 50 * aim:
            break
        larger = _grown(last.limits, growing, tails, most)
        if (larger == last.limits).all() or (before and last.hopeless(before, endless, most)):
            if endless or discount is None:
                break
            endless = True
            continue
        try:
            found = solve(larger, last.usual())
        except TooLarge:
            if _size(larger) <= 1.5 * _size(last.limits):
                break
            most = int((_size(larger) * _size(last.limits)) ** 0.5)
        except Unsolved:
            break
        else:
            last, before = _Attempt(system, discount, larger, found), last
    return last.accepted(before)


class _Attempt:
    """One truncation, and its tails as they bear on the cost and on the long-run backlog."""

    def __init__(
        self, system: System, discount: float | None, limits: Ints, found: Evaluation
    ) -> None:
        self.system, self.discount, self.limits, self.found = system, discount, limits, found
        rate = found.cost * (1 if discount is None else _decay(system, discount))
        self.cost = self._tails(found.visits.weights, system.costs.max() / rate if rate else 0)
        self.backlog = self._tails(found.visits.shares, 1 / (found.backlog.sum() or 1))

    def tails(self, endless: bool) -> _Tails:
        return self.cost if endless else _Tails(*np.maximum(self.cost, self.backlog))

    def moved(self, before: "_Attempt") -> float:
        return abs(1 - before.found.cost / self.found.cost) if self.found.cost else 0.0

    def usual(self) -> Floats | None:
        """The commonest backlogs, unless a wider cut would move them."""
        backlogs, _, shares, _ = self.found.visits
        return backlogs[shares.argmax()].astype(float) if self.backlog.outer.max() < 0.2 else None

    def hopeless(self, before: "_Attempt", endless: bool, most: int) -> bool:
        """Whether a tail does not shrink, or even a rough answer is far out of reach."""
        now, grew = self.tails(endless), self.limits >= 1.5 * before.limits
        stuck = grew & (now.outer > 0.9 * before.tails(endless).outer) & (now.outer > 0.01)
        thinning = now._replace(errors=now.errors * (now.outer < 0.05))  # a pile may yet clear
        far = _size(_needed(self.limits, thinning, 10 * ACCEPTED)) > 4 * most
        return self.found.states > _TELLING and bool(stuck.any() or far)

    def accepted(self, before: "_Attempt | None") -> Evaluation:
        names, tails = self.system.names, self.tails(self.discount is not None)
        if before and tails.errors.sum() <= ACCEPTED and self.moved(before) <= 10 * ACCEPTED:
            cuts = {names[q]: int(self.limits[q]) for q in np.flatnonzero(open_ended(self.system))}
            change, error = self.found.cost - before.found.cost, float(self.cost.errors.sum())
            long_run = bool(self.backlog.errors.sum() <= ACCEPTED)
            return replace(self.found, truncation=Truncation(cuts, change, error, long_run))
        q = int(tails.errors.argmax())
        where = f"with queue {names[q]} cut off at {self.limits[q]:,} jobs"
        if tails.outer[q] > 0.4 and self.discount is None:
            raise Unsettled(f"it looks unstable: {where}, that queue is mostly near the cut")
        unsettled = Unsettled(
            f"its cost has not settled {where}, so it is unstable or needs more states than the "
            f"solver can take; give the queues buffers, or {RUN}"
        )
        unsettled.for_size = True
        raise unsettled

    def _tails(self, weights: Floats, scale: float) -> _Tails:
        outer, decay, errors = np.zeros((3, len(self.limits)))
        for q in np.flatnonzero(open_ended(self.system)):
            limit, backlogs = self.limits[q], self.found.visits.backlogs[:, q]
            beyond = np.bincount(backlogs, weights, limit + 1)[::-1].cumsum()[::-1]
            beyond[beyond < 1e-14] = 0  # which is rounding
            far = (3 * limit + 3) // 4
            near, outer[q] = min((5 * limit + 4) // 8, far - 1), beyond[far]
            decay[q] = (beyond[far] / beyond[near]) ** (1 / (far - near)) if beyond[far] else 0
            errors[q] = (
                max(beyond[-1], beyond[far] * decay[q] ** (limit - far)) * (limit + 1) * scale
            )
        return _Tails(outer, decay, errors)


def _overloaded(system: System, growing: Bools) -> bool:
    """Whether more work must be done than can be. Where jobs may be lost, the chain must tell."""
    unserved = [not (queue.success and queue.connected) for queue in system.queues]
    if (growing & unserved & (system.rates > 0)).any():  # in slots, so no job abandons
        return True
    # At a load of just 1, only traffic that never varies can be carried.
    return _loses_none(system, growing) and capacity.load(system) > 1 + 1e-9


def _loses_none(system: System, growing: Bools) -> bool:
    return bool(
        (growing | (system.flows == 0)).all() and not distributions_of(system).leaving.any()
    )


def _check_reach(system: System, growing: Bools, most: int) -> None:
    """Refuse many long queues at once, as even their first cuts take minutes to solve.

    The guess is that each queue's tail is geometric, as it is when servers are shared evenly.
    """
    if growing.sum() < _MANY or not _loses_none(system, growing):
        return
    shares = system.flows[growing] / (system.counts @ system.pool_rates)[growing]
    serves = system.speeds[:, growing] > 0
    spare = np.maximum(1 - np.minimum((serves.T @ serves) @ shares, capacity.load(system)), 1e-3)
    # Fixed services and Bernoulli arrivals about halve the tails.
    lengths = -math.log(ACCEPTED) / np.log1p(spare / shares) / (1 if system.continuous else 2)
    if (states := _size(lengths)) > 20 * most:
        digits = round(math.log10(states))
        raise TooLarge(f"about 10^{digits} states before its {len(shares)} queues settle")


def _needed(limits: Ints, tails: _Tails, aim: float) -> Floats:
    """The limits at which the tails would be thin enough, if they went on as they begin."""
    excess = np.log(np.maximum(tails.errors * 3 * len(limits) / aim, 1))
    return np.asarray(limits + excess / -np.log(np.clip(tails.decay, 0.1, 1 - 1e-9)))


def _grown(limits: Ints, growing: Bools, tails: _Tails, most: int) -> Ints:
    """The next limits. Where no tail asks for more, every cut moves, to give a change."""
    wanted = _needed(limits, tails, FINE)
    if _size(np.minimum(wanted, 2 * limits)) > _LARGE:
        wanted = _needed(limits, tails, COARSE)
    moving = wanted > limits if (wanted > limits).any() else growing
    steps = moving * (np.clip(wanted, 1.15 * limits + 1, 2 * limits) - limits)
    while _size(larger := limits + steps.astype(np.int64)) > most and steps.max() >= 1:
        steps *= 0.9
    return larger if (larger > 1.08 * limits).any() else limits


def aim_at(limits: Ints) -> float:
    return FINE if _size(limits) <= _LARGE / 2 else COARSE


def _size(limits: Ints | Floats) -> float:
    return float(np.prod(limits + 1.0))


def _decay(system: System, discount: float) -> float:
    """One over the discount's total weight."""
    return -math.log(discount) if system.continuous else 1 - discount
