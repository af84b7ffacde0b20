"""What `solve` finds, and its `--json` prints. `NotRequired` marks what a result may lack."""

from typing import NotRequired

from typing_extensions import TypedDict


class Truncation(TypedDict):
    limits: dict[str, int]  # where each queue without a buffer was cut off
    change: float  # in the cost, from the truncation before
    error: float  # an estimate of what is left, as a share of the cost


class ExactQueue(TypedDict):
    name: str
    backlog: float | None
    loss: float | None


class ExactPolicy(TypedDict, total=False):
    """A policy without a number has a `reason`, and None for its cost."""

    cost: float | None
    reward: float | None  # in place of the cost, where there are no queues
    reason: str
    backlog: float | None
    loss: float | None
    residual: float
    queues: list[ExactQueue]
    states: int
    truncation: Truncation
    weights: dict[str, float]  # of the best mixture
    gap: float | None  # from the optimum, as a share of it; None if that sheds more jobs for free
    bound: bool  # on an optimum that sees more than a scheduler can
    gap_to_best_mixture: float | None  # in `run` only


class Diagnostics(TypedDict):
    """In rewards scaled to [0, 1], as the online learners see them."""

    gain: float
    span: float
    diameter: float | None
    diameter_is_infinite: bool | None


class Solve(TypedDict):
    format: NotRequired[int]  # added when it becomes a result
    policies: dict[str, ExactPolicy]
    states: int  # of the largest model
    diagnostics: NotRequired[Diagnostics]
    finding: str
    notes: list[str]
