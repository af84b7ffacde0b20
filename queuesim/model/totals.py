"""What a simulation counts, and the contract that both simulation engines keep."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.jit import helper
from queuesim.model.scheduling.policy import Policy
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys

# Delays are binned by rounding them to 8 significant bits: whole numbers up to 256 stay exact,
# and nothing moves by more than 0.4%.
_DROPPED_BITS = 45


class Totals(NamedTuple):
    """Sums since time 0, as [queue, lane]. Without `detail`, only the first four are kept."""

    lengths: Ints
    area: Floats  # under the queue's length, discounted if the simulation is
    dropped: Floats  # likewise discounted
    arrived: Floats
    served: Floats
    busy: Floats  # time spent on this queue's packets
    delay: Floats  # of those served
    histogram: Ints  # [queue, lane, bin] of those delays; the reader may clear it
    first_bin: int

    @classmethod
    def start(cls, system: System, lanes: int, detail: float) -> "Totals":
        """`detail` is the longest delay that must be binned, or 0 for none."""
        shortest = min(s.mean for s in system.services) / 2**10 if system.continuous else 1.0
        first = int(bin_of(shortest))
        bins = int(bin_of(max(detail, shortest))) - first + 1 if detail else 0
        shape = len(system.queues), lanes
        lengths = system.initial.repeat(lanes).reshape(shape)
        area, dropped, arrived, served, busy, delay = np.zeros((6, *shape))
        histogram = np.zeros((*shape, bins), np.int64)
        return cls(lengths, area, dropped, arrived, served, busy, delay, histogram, first)

    def cost(self, system: System) -> Floats:
        return system.costs @ self.area + system.drop_costs @ self.dropped


class Simulation(Protocol):
    """Replications of one policy, which can be paused and read."""

    totals: Totals

    def advance(self, until: float) -> None: ...

    def remix(self, mixtures: Floats) -> None:
        """Give each lane its own `numbers` for the outermost mixture, as [lane, ...]."""


class Engine(Protocol):
    def __init__(self, system: System, policy: Policy) -> None: ...

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> Simulation:
        """One lane a key."""


@helper
def bin_of(delay: Any) -> Any:
    return (np.float64(delay).view(np.int64) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS


def delay_of(bins: Ints) -> Floats:
    return (bins << _DROPPED_BITS).view(np.float64)


@helper
def discounted(start: float, stop: float, log_discount: float) -> float:
    """The integral of the discount factor over a stretch of continuous time."""
    if log_discount == 0:
        return stop - start
    return math.exp(log_discount * start) * math.expm1(log_discount * (stop - start)) / log_discount


def check_waiting(packets: int, queue: str, time: float) -> None:
    if packets > limits.WAITING:
        raise InputError(
            f"by time {time:,.0f}, queue {queue} holds more packets than can be tracked "
            f"({limits.WAITING:,} in all); give it a buffer, or shorten the horizon"
        )
