"""What a policy makes of an instant: the free servers are asked in turn, as in the simulators."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from queuesim.exact.network.states import (
    ASKING,
    HELD,
    IDLED,
    Branch,
    Encoding,
    Spread,
    Team,
    summed,
)
from queuesim.exact.tabulating import refuse_memory, tabulate
from queuesim.exact.tracer import Missing
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import MOVING, SERVING, WASTING, Rule
from queuesim.policies.policy import Decider


class Observations:
    """What a team's next free server is shown. `alike` numbers its busy servers first."""

    def __init__(self, encoding: Encoding, keys: Ints, team: Team, alike: bool = False) -> None:
        self.encoding, self.keys, self.team, self.alike = encoding, keys, team, alike
        self.backlog, self.pool = encoding.backlogs(keys), np.broadcast_to(team.pool, keys.shape)
        self.rates = np.broadcast_to(encoding.system.pool_rates[team.pool], self.backlog.shape)

    @cached_property
    def lengths(self) -> Ints:
        lengths = np.zeros_like(self.backlog)
        for q in self.team.serving:
            lengths[:, q] = self.encoding.available(self.keys, q)
        return lengths

    @cached_property
    def connected(self) -> Bools:
        return self.encoding.connected(self.keys)

    @cached_property
    def position(self) -> Ints:
        return self.team.at(self.keys)

    @cached_property
    def server(self) -> Ints:
        team = self.team
        if (
            self.encoding.system.continuous
            and team.servers > 1
            and not (team.preemptive or self.alike)
        ):
            raise Missing("server")
        return team.first + team.servers - team.free(self.keys)

    @property
    def sizes(self) -> Floats | None:
        return None if self.encoding.system.continuous else np.minimum(self.lengths, 1.0)

    @cached_property
    def free(self) -> Any:
        later = (
            t
            for t in self.encoding.teams
            if t.pool == self.team.pool and t.first >= self.team.first
        )
        return sum(team.free(self.keys) for team in later)

    @property
    def positions(self) -> Ints:
        return self._servers[0]

    @property
    def activities(self) -> Ints:
        return self._servers[1]

    @cached_property
    def _servers(self) -> tuple[Ints, Ints]:
        keys = self.keys
        found = np.zeros((2, len(keys), self.encoding.system.servers), np.int64)
        for team in self.encoding.teams:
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


def decide(encoding: Encoding, policy: Decider, keys: Ints) -> Decided:
    spreads, abandoning = [], np.zeros(len(keys))
    for scheduler, weights in _draws(encoding, policy, keys, np.ones(len(keys))):
        spread = _ask_all(encoding, scheduler, Spread.of([(keys, weights)]))
        if encoding.expired.of(spread.keys).any():
            spread, gone = _abandon(encoding, keys, spread)
            spread, abandoning = _ask_all(encoding, scheduler, spread), abandoning + gone
        spreads.append(spread)
    return Decided(summed(spreads), abandoning)


def _draws(
    encoding: Encoding, policy: Decider, keys: Ints, weights: Floats
) -> Iterator[tuple[Rule, Floats]]:
    """Each scheduler, and its chance of being the one that all servers follow at this instant."""
    if isinstance(policy, Rule):
        yield policy, weights
        return
    refuse_memory(policy)
    shares = policy.numbers.reshape(1, -1)
    if policy.kind != "fixed":
        position = np.zeros(len(keys), np.int64)
        for team in encoding.teams[::-1] if len(policy.numbers) > 1 else ():
            position = np.where(team.free(keys) > 0, team.at(keys), position)
        shares = policy.weights(encoding.backlogs(keys), encoding.connected(keys), position)
    for part, share in zip(policy.parts, shares.T, strict=True):
        if (weights * share).any():
            yield from _draws(encoding, part, keys, weights * share)


def _ask_all(encoding: Encoding, scheduler: Rule, spread: Spread) -> Spread:
    turn, alike = encoding.turn, "activities" in getattr(record_of(scheduler), "reads", ())
    for team, following in zip(encoding.teams, [*encoding.teams[1:], None], strict=True):
        while (asked := (team.free(spread.keys) > 0) & (turn.of(spread.keys) == ASKING)).any():
            chances = np.zeros((len(asked), len(encoding.queues) + 1))
            chances[asked] = tabulate(
                scheduler, Observations(encoding, spread.keys[asked], team, alike)
            )[0]
            spread = spread.then(
                [(spread.keys, ~asked), *_acting(encoding, spread.keys, team, chances)]
            )
        if following and following.pool != team.pool:
            spread = spread.to(turn.set(spread.keys, HELD * (turn.of(spread.keys) == HELD)))
    return spread.to(turn.set(spread.keys))


def _acting(encoding: Encoding, keys: Ints, team: Team, chances: Floats) -> Iterator[Branch]:
    idling = IDLED * encoding.turn.stride
    yield keys + idling, np.delete(chances, list(team.serving), axis=1).sum(axis=1)
    for q in team.serving:
        if chances[:, q].any():
            after, takes, moves = encoding.choose(keys, team, q)
            vain = ~takes & ~moves & (chances[:, q] > 0)
            if vain.any() and not (team.preemptive or team.wasting):
                raise Missing("waste")
            wasting = team.wasting.get(q) or team.wasting.get(team.home)
            yield after + vain * (wasting.stride if wasting else idling), chances[:, q]


def _abandon(encoding: Encoding, origins: Ints, spread: Spread) -> tuple[Spread, Floats]:
    """The job leaves unless it was just taken. It is any of those that were waiting, alike."""
    left = []
    for keys in origins, spread.keys:
        expired = encoding.expired.of(keys)
        left.append(sum((expired == q + 1) * encoding.impatient(keys, q) for q in encoding.queues))
    entries, keys = spread.matrix.tocoo(), spread.keys
    chances = np.asarray(left[1])[entries.col] / np.maximum(left[0], 1)[entries.row]
    goes, stays = (
        csr_array((entries.data * share, (entries.row, entries.col)), entries.shape)
        for share in (chances, 1 - chances)
    )
    held = encoding.turn.set(encoding.expired.set(keys), HELD)
    gone = Spread(goes, keys).then(
        [(encoding.put_back(abandoned(encoding, keys)), np.asarray(left[1]) > 0)]
    )
    both = summed([gone, Spread(stays, keys).to(held)])
    both.matrix.eliminate_zeros()
    used = np.unique(both.matrix.indices)
    return Spread(both.matrix[:, used], both.keys[used]), goes.sum(axis=1)


def abandoned(encoding: Encoding, keys: Ints) -> Ints:
    """The keys without the job whose patience has run out."""
    strides = np.array([0, *(digit.stride for digit in encoding.backlog)])
    return np.asarray(encoding.expired.set(keys) - strides[encoding.expired.of(keys)])
