"""What the solver accepts, and the errors by which it refuses the rest."""

from typing import NamedTuple

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.arrivals.sources import Modulation, SlotBatches
from queuesim.model.durations import Duration, Exponential, Gamma
from queuesim.model.keys import unaccepted
from queuesim.model.system import System
from queuesim.model.types import Floats

RUN = "simulate it with `queuesim run`"
# The keys that the chains model. A system that sets any other is refused by that key's name.
ACCEPTED = {
    "queues.name",
    "queues.arrivals",
    "queues.buffer",
    "queues.cost",
    "queues.drop_cost",
    "queues.initial",
    "queues.success",
    "queues.connected",
    "queues.service",
    "queues.next",
    "queues.discipline",
    "queues.patience",
    "queues.targets",
    "server.name",
    "server.serves",
    "server.count",
    "server.switchover",
    "server.preemptive",
    "conflicts",
}


class Unsolvable(InputError):
    """One policy has no exact value, which does not keep the others from theirs."""

    for_size = False  # whether more states might have given it one


class TooLarge(Unsolvable):
    for_size = True

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the exact model would have {cause}; use smaller buffers or fewer queues, or {RUN}"
        )


class Unsettled(Unsolvable):
    """A policy is unstable, or too near to it."""


class Distributions(NamedTuple):
    """A system's arrivals and durations, as a Markov chain takes them."""

    arrivals: list[SlotBatches | Modulation]  # by the clock
    leaving: Floats  # [queue]: the rate at which one waiting job abandons
    moves: Floats  # [pool]: the mean time of a move; 0 where there are none


def distributions_of(system: System) -> Distributions:
    """Refuses a system that has no finite state."""
    try:
        if keys := unaccepted(system, ACCEPTED):
            raise InputError(f"{keys[0]} has no exact model")
        if len(system.queues) > limits.EXACT_QUEUES:
            raise InputError(f"over {limits.EXACT_QUEUES} queues have no exact model")
        arrivals, leaving = zip(
            *(_queue(system, q) for q in range(len(system.queues))), strict=True
        )
        moves = [_move(system, p) for p in range(len(system.pools))]
    except InputError as error:
        raise InputError(f"{error}; {RUN}") from None
    return Distributions(list(arrivals), np.array(leaving), np.array(moves))


def _queue(system: System, q: int) -> tuple[SlotBatches | Modulation, float]:
    queue, source, patience = system.queues[q], system.sources[q], system.patiences[q]
    try:
        arrivals = source.modulation() if system.continuous else source.slot_batches()
        if queue.discipline == "shortest" or q in system.logged_sizes:
            cause = (
                'discipline = "shortest"' if queue.discipline == "shortest" else "a log of sizes"
            )
            raise InputError(f"{cause} has no exact model, as the state holds no job's size")
        if system.continuous:
            _mean(system.services[q], "service")
        if patience and queue.discipline == "lifo" and system.preempted[q]:
            raise InputError(
                "lifo with patience and a pre-emptive server has no exact model, "
                "as the state holds no order of the jobs that have been started"
            )
        return arrivals, 1 / _mean(patience, "patience") if patience else 0.0
    except InputError as error:
        raise InputError(f"queue {queue.name}: {error}") from None


def _move(system: System, p: int) -> float:
    move = system.moves[p]
    if move is None or np.count_nonzero(system.speeds[p]) == 1:
        return 0.0
    return _mean(move, "switch-over") if system.continuous else move.mean


def _mean(duration: Duration, what: str) -> float:
    if isinstance(duration, Exponential) or (isinstance(duration, Gamma) and duration.scv == 1):
        return duration.mean
    raise InputError(
        f"{duration.kind} {what} has no exact model; in continuous time it must be exponential"
    )
