"""What a policy makes of an instant: the free servers are asked in turn, as in the simulators."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from queuesim.exact.asking import refuse_dwell, tabulate
from queuesim.exact.network.layout import ASKING, HELD, IDLED, Layout, Team
from queuesim.exact.network.spread import Branch, Spread, summed
from queuesim.exact.spy import Missing
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import MOVING, SERVING, WASTING, Scheduler
from queuesim.policies.policy import Policy


class Sight:
    """What a team's next free server is shown. `alike` numbers its busy servers first."""

    def __init__(self, layout: Layout, keys: Ints, team: Team, alike: bool = False) -> None:
        self.layout, self.keys, self.team, self.alike = layout, keys, team, alike
        self.backlog, self.pool = layout.backlogs(keys), np.broadcast_to(team.pool, keys.shape)
        self.rates = np.broadcast_to(layout.system.pool_rates[team.pool], self.backlog.shape)

    @cached_property
    def lengths(self) -> Ints:
        lengths = np.zeros_like(self.backlog)
        for q in self.team.serving:
            lengths[:, q] = self.layout.available(self.keys, q)
        return lengths

    @cached_property
    def connected(self) -> Bools:
        return self.layout.connected(self.keys)

    @cached_property
    def position(self) -> Ints:
        return self.team.at(self.keys)

    @cached_property
    def server(self) -> Ints:
        team = self.team
        if (
            self.layout.system.continuous
            and team.servers > 1
            and not (team.preemptive or self.alike)
        ):
            raise Missing("server")
        return team.first + team.servers - team.free(self.keys)

    @property
    def sizes(self) -> Floats | None:
        return None if self.layout.system.continuous else np.minimum(self.lengths, 1.0)

    @cached_property
    def _free(self) -> Any:
        later = (
            t for t in self.layout.teams if t.pool == self.team.pool and t.first >= self.team.first
        )
        return sum(team.free(self.keys) for team in later)

    @property
    def _positions(self) -> Ints:
        return self._servers[0]

    @property
    def _activities(self) -> Ints:
        return self._servers[1]

    @cached_property
    def _servers(self) -> tuple[Ints, Ints]:
        keys = self.keys
        found = np.zeros((2, len(keys), self.layout.system.servers), np.int64)
        for team in self.layout.teams:
            positions, activities = found[:, :, team.first : team.first + team.servers]
            busy, moving = np.zeros((len(keys), 1), np.int64), team.moving.of(keys)[:, None]
            activities += (moving > 0) * (MOVING + moving - 1)
            for activity, digits in (SERVING, team.serving), (WASTING, team.wasting):
                for q, digit in digits.items():
                    own = np.arange(team.servers) >= busy
                    own &= np.arange(team.servers) < (busy := busy + digit.of(keys)[:, None])
                    positions[own], activities[own] = q, activity
            if team.position.size > 1:
                positions[:] = team.position.of(keys)[:, None]
        return found[0], found[1]


class Decided(NamedTuple):
    spread: Spread  # to the states that last until the next event
    abandoning: Floats  # [origin]: the chance that the job whose patience ran out does leave


def decide(layout: Layout, policy: Policy, keys: Ints) -> Decided:
    spreads, abandoning = [], np.zeros(len(keys))
    for scheduler, weights in _draws(layout, policy, keys, np.ones(len(keys))):
        spread = _ask_all(layout, scheduler, Spread.of([(keys, weights)]))
        if layout.ringing.of(spread.keys).any():
            spread, gone = _abandon(layout, keys, spread)
            spread, abandoning = _ask_all(layout, scheduler, spread), abandoning + gone
        spreads.append(spread)
    return Decided(summed(spreads), abandoning)


def _draws(
    layout: Layout, policy: Policy, keys: Ints, weights: Floats
) -> Iterator[tuple[Scheduler, Floats]]:
    """Each scheduler, and its chance of being the one that all servers follow at this instant."""
    if isinstance(policy, Scheduler):
        yield policy, weights
        return
    refuse_dwell(policy)
    shares = policy.numbers.reshape(1, -1)
    if policy.kind != "fixed":
        position = np.zeros(len(keys), np.int64)
        for team in layout.teams[::-1] if len(policy.numbers) > 1 else ():
            position = np.where(team.free(keys) > 0, team.at(keys), position)
        shares = policy.weights(layout.backlogs(keys), layout.connected(keys), position)
    for part, share in zip(policy.parts, shares.T, strict=True):
        if (weights * share).any():
            yield from _draws(layout, part, keys, weights * share)


def _ask_all(layout: Layout, scheduler: Scheduler, spread: Spread) -> Spread:
    turn, alike = layout.turn, "_activities" in getattr(record_of(scheduler), "reads", ())
    for team, following in zip(layout.teams, [*layout.teams[1:], None], strict=True):
        while (asked := (team.free(spread.keys) > 0) & (turn.of(spread.keys) == ASKING)).any():
            chances = np.zeros((len(asked), len(layout.queues) + 1))
            chances[asked] = tabulate(scheduler, Sight(layout, spread.keys[asked], team, alike))[0]
            spread = spread.then(
                [(spread.keys, ~asked), *_acting(layout, spread.keys, team, chances)]
            )
        if following and following.pool != team.pool:
            spread = spread.to(turn.set(spread.keys, HELD * (turn.of(spread.keys) == HELD)))
    return spread.to(turn.set(spread.keys))


def _acting(layout: Layout, keys: Ints, team: Team, chances: Floats) -> Iterator[Branch]:
    idling = IDLED * layout.turn.stride
    yield keys + idling, np.delete(chances, list(team.serving), axis=1).sum(axis=1)
    for q in team.serving:
        if chances[:, q].any():
            after, takes, moves = layout.choose(keys, team, q)
            vain = ~takes & ~moves & (chances[:, q] > 0)
            if vain.any() and not (team.preemptive or team.wasting):
                raise Missing("waste")
            wasting = team.wasting.get(q) or team.wasting.get(team.home)
            yield after + vain * (wasting.stride if wasting else idling), chances[:, q]


def _abandon(layout: Layout, origins: Ints, spread: Spread) -> tuple[Spread, Floats]:
    """The job leaves unless it was just taken. It is any of those that were waiting, alike."""
    left = []
    for keys in origins, spread.keys:
        ringing = layout.ringing.of(keys)
        left.append(sum((ringing == q + 1) * layout.impatient(keys, q) for q in layout.queues))
    entries, keys = spread.matrix.tocoo(), spread.keys
    chances = np.asarray(left[1])[entries.col] / np.maximum(left[0], 1)[entries.row]
    goes, stays = (
        csr_array((entries.data * share, (entries.row, entries.col)), entries.shape)
        for share in (chances, 1 - chances)
    )
    held = layout.turn.set(layout.ringing.set(keys), HELD)
    gone = Spread(goes, keys).then(
        [(layout.put_back(abandoned(layout, keys)), np.asarray(left[1]) > 0)]
    )
    both = summed([gone, Spread(stays, keys).to(held)])
    both.matrix.eliminate_zeros()
    used = np.unique(both.matrix.indices)
    return Spread(both.matrix[:, used], both.keys[used]), goes.sum(axis=1)


def abandoned(layout: Layout, keys: Ints) -> Ints:
    """The keys without the job whose patience has run out."""
    strides = np.array([0, *(digit.stride for digit in layout.backlog)])
    return np.asarray(layout.ringing.set(keys) - strides[layout.ringing.of(keys)])
