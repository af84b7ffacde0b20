"""Which chain a system takes, and whether it is small enough to solve in passing."""

import math
from collections.abc import Sequence
from typing import Final

from queuesim.exact.network import truncation
from queuesim.exact.network.layout import Layout, TooLarge
from queuesim.exact.one_server.space import Space, solvable
from queuesim.model.system import System
from queuesim.policies.policy import Policy

CHEAP_STATES: Final = 20_000  # the most that any one policy may take, where the guess was wrong


def is_one_server(system: System) -> bool:
    """Whether `QueueChain` takes it. `Network` takes these too, but is slower to optimise."""
    return system.plain and not (system.continuous or system.unbuffered.any())


def is_cheap(system: System, policies: Sequence[Policy]) -> bool:
    """Whether every policy, the best mixture and the optimum take a few seconds in all.

    Refuses a system that has no exact model.
    """
    solves = 50 + 8 * len(policies)
    if is_one_server(system):
        space = Space.of(system, solvable(system, policies)).bounded()
        states, longest = float(space.states), max(space.buffers) + 1.0
        entries = space.transitions / (len(system.queues) + 1)
    else:
        try:
            layout = Layout(system, truncation.first_limits(system))
        except TooLarge:
            return False
        lengths = truncation.likely_lengths(system)
        states, longest = float(lengths.prod()), float(lengths.max())
        states *= math.prod(digit.size for digit in (*layout.phases, *layout.down))
        for team in layout.teams:
            busy = min(team.servers, int(lengths.sum()))
            ways = math.comb(busy + len(team.serving), busy) * team.position.size * team.moving.size
            states *= math.sqrt(min(ways, 10**30))
        queues = len(system.queues)
        entries = states * (2 * queues + 1 if system.continuous else 2.5**queues)
        solves *= 2 if truncation.open_ended(system).any() else 1
    across = states / longest  # the states that cut the chain in two
    return bool(solves * (3e-3 + 8e-7 * entries + 1e-8 * states * across) < 3)
