"""What the solver finds of one policy on queues."""

from dataclasses import dataclass
from typing import NamedTuple

from queuesim.model.types import Floats, Ints

PHASES = "the phase of Markov-modulated arrivals"  # which a state holds, and no scheduler sees


class Visits(NamedTuple):
    """Where the chain is found. Several states may have one backlog."""

    backlogs: Ints  # [state, queue]
    serving: Floats  # [state, queue]: the mean number of servers at work on its jobs
    shares: Floats  # [state]: of time, in the long run
    weights: Floats  # [state]: likewise, but discounted where a truncation is to be judged by that


class Truncation(NamedTuple):
    limits: dict[str, int]  # the most jobs, in each queue that has no buffer
    change: float  # in the cost, from the truncation before
    error: float  # an estimate of what is left, as a share of the cost
    long_run: bool  # whether backlog and loss have settled too; a discounted cost may do so alone


@dataclass(frozen=True, eq=False)
class Evaluation:
    cost: float  # the discounted total from `initial`, or the long-run average
    backlog: Floats  # [queue]; this and the next two are always long-run means
    drops: Floats  # [queue], in a unit of time; with the jobs that abandon
    arrivals: Floats  # [queue], in a unit of time; with the jobs from other queues
    residual: float  # how far the equations are from holding, relative to their largest term
    states: int
    visits: Visits
    truncation: Truncation | None = None
