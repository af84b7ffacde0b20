"""What happens between one asking of the servers and the next. Only this differs by the clock.

Continuous time is uniformised: steps come at a constant `event_rate`, and each is an event with the
chance of that event's share of it. In any other step nothing happens, and no server is asked.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import eye_array
from scipy.special import gammaln, xlog1py, xlogy

from queuesim.exact.network.states import HELD, Branch, Digit, Encoding, Spread
from queuesim.model.arrivals.sources import Modulation, SlotBatches
from queuesim.model.dynamics import admit
from queuesim.model.types import Floats, Ints


class Steps(NamedTuple):
    """One step from each decided state. The chance that a row lacks is that of staying there."""

    spread: Spread
    dropped: Floats  # [state, queue], in a unit of time; with those turned away by a truncation


def steps(encoding: Encoding, keys: Ints) -> Steps:
    dropped = np.zeros((len(keys), len(encoding.queues)))
    if not encoding.system.continuous:
        return Steps(_slot(encoding, keys, dropped), dropped)
    spread = Spread.of(_events(encoding, keys, dropped))
    spread.matrix.data /= event_rate(encoding)
    return Steps(spread, dropped)


def event_rate(encoding: Encoding) -> float:
    """Steps in a unit of time: a little more than any state's rate of events."""
    system = encoding.system
    if not system.continuous:
        return 1.0
    total = float(encoding.leaving @ encoding.limits)
    for arrivals in encoding.arrivals:
        assert isinstance(arrivals, Modulation)
        total += (arrivals.rates - arrivals.generator.diagonal()).max()
    moving = np.divide(1, encoding.moves, np.zeros(len(encoding.moves)), where=encoding.moves > 0)
    return 1.01 * float(total + system.counts @ np.maximum(system.pool_rates.max(axis=1), moving))


def _events(encoding: Encoding, keys: Ints, dropped: Floats) -> Iterator[Branch]:
    system, asked = encoding.system, encoding.put_back(keys)

    def joining(keys: Ints, q: int, jobs: int, rate: Floats) -> Branch:
        kept, lost = admit(encoding.backlog[q].of(keys), jobs, encoding.limits[q])
        dropped[:, q] += rate * lost
        return encoding.backlog[q].set(keys, kept), rate

    for q, arrivals in enumerate(encoding.arrivals):
        assert isinstance(arrivals, Modulation)
        phase = encoding.phases[q].of(keys)
        for size, chance in zip(arrivals.sizes.tolist(), arrivals.chances, strict=True):
            if size and chance and arrivals.rates.any():
                yield joining(asked, q, size, chance * arrivals.rates[phase])
        for other in range(len(arrivals.rates)) if len(arrivals.rates) > 1 else ():
            unseen = encoding.turn.set(encoding.phases[q].set(keys, other), HELD)
            yield unseen, arrivals.generator[phase, other] * (phase != other)
        if encoding.leaving[q]:
            yield (
                encoding.expired.set(asked, q + 1),
                encoding.leaving[q] * encoding.impatient(keys, q),
            )
    for team in encoding.teams:
        rates = system.pool_rates[team.pool]
        for q, digit in team.serving.items():
            rate, done = digit.of(keys) * rates[q], asked - encoding.backlog[q].stride
            done -= digit.stride * (not team.preemptive)
            done -= encoding.started[q].stride * (encoding.started[q].size > 1)
            for onward, chance in _routes(encoding, q):
                yield (
                    (done, rate * chance)
                    if onward is None
                    else joining(done, onward, 1, rate * chance)
                )
        for q, digit in team.wasting.items():
            yield asked - digit.stride, digit.of(keys) * rates[q]
        if team.moving.size > 1:
            yield asked - team.moving.stride, team.moving.of(keys) / encoding.moves[team.pool]


def _routes(encoding: Encoding, q: int) -> Iterator[tuple[int | None, float]]:
    """Each next queue with its chance. None stands for leaving."""
    onward, bounds = encoding.system.routes(q)
    for queue, chance in zip([*onward, None], np.diff([0, *bounds, 1]), strict=True):
        if chance > 0:
            yield queue, chance


def _slot(encoding: Encoding, keys: Ints, dropped: Floats) -> Spread:
    system = encoding.system
    for team in encoding.teams:
        keys = keys - team.moving.stride * (team.moving.of(keys) > 0)
        for digit in team.wasting.values():
            keys = digit.set(keys)
    for digit in encoding.down:
        keys = digit.set(keys)
    spread = Spread.of([(keys, 1.0)])

    def joining(q: int, jobs: int, chance: Any, keys: Ints, lost: Floats) -> Branch:
        kept, over = admit(encoding.backlog[q].of(keys), jobs, encoding.limits[q])
        lost[:, q] += chance * over
        return encoding.backlog[q].set(keys, kept), chance

    # Every service ends before any job moves on. In between, `serving` counts those that will.
    busy = [(team.pool, q, digit) for team in encoding.teams for q, digit in team.serving.items()]
    for p, q, digit in busy:
        spread = spread.then(_finishing(encoding, spread.keys, q, digit, system.pool_rates[p, q]))
    for _, q, digit in busy:
        while (sending := digit.of(spread.keys) > 0).any():
            sent = spread.keys - sending * digit.stride
            lost = np.zeros((len(sending), len(encoding.queues)))
            branches: list[Branch] = [(sent, ~sending)]
            for onward, chance in _routes(encoding, q):
                some = sending * chance
                branches.append(
                    (sent, some) if onward is None else joining(onward, 1, some, sent, lost)
                )
            dropped += spread.matrix @ lost
            spread = spread.then(branches)
    for q, arrivals in enumerate(encoding.arrivals):
        assert isinstance(arrivals, SlotBatches)
        keys, phases, down = spread.keys, encoding.phases[q], encoding.down[q]
        lost, phase = np.zeros((len(keys), len(encoding.queues))), phases.of(keys)
        batches = zip(arrivals.sizes.tolist(), arrivals.chances.T, strict=True)
        arrived = spread.then(joining(q, n, each[phase], keys, lost) for n, each in batches)
        dropped += spread.matrix @ lost
        spread = arrived
        if phases.size > 1:
            keys, chances = spread.keys, arrivals.transitions[phases.of(spread.keys)].T
            spread = spread.then((phases.set(keys, n), each) for n, each in enumerate(chances))
        if down.size > 1:
            up = system.queues[q].connected
            spread = spread.then([(spread.keys, up), (spread.keys + down.stride, 1 - up)])
    return spread


def _finishing(
    encoding: Encoding, keys: Ints, q: int, digit: Digit, chance: float
) -> Iterator[Branch]:
    """How many of a team's services at one queue succeed, which is binomial."""
    serving, routed = digit.of(keys), bool(encoding.system.routing[q].any())
    most = int(serving.max())
    for done in [serving] if chance >= 1 else range(most + 1):
        after = digit.set(keys, done * routed) - done * encoding.backlog[q].stride
        if isinstance(done, int):
            failed = np.maximum(np.arange(most + 1) - done, 0)
            ways = gammaln(failed + done + 1) - gammaln(done + 1) - gammaln(failed + 1)
            chances = np.exp(ways + xlogy(done, chance) + xlog1py(failed, -chance))
            yield after, chances[serving] * (serving >= done)
        else:
            yield after, 1.0


def first_states(encoding: Encoding) -> Spread:
    """The start, before the servers are asked, as a spread from one origin."""
    key = sum(
        int(n) * digit.stride
        for n, digit in zip(encoding.system.initial, encoding.backlog, strict=True)
    )
    key += sum(
        team.home * team.position.stride * (team.position.size > 1) for team in encoding.teams
    )
    spread = Spread(eye_array(1, format="csr"), np.array([key]))
    for q, queue in enumerate(encoding.system.queues):
        channel = [queue.connected, 1 - queue.connected]
        for digit, chances in (
            (encoding.phases[q], encoding.arrivals[q].start),
            (encoding.down[q], channel),
        ):
            if digit.size > 1:
                spread = spread.then((digit.set(spread.keys, n), c) for n, c in enumerate(chances))
    return spread
