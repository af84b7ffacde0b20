"""What `run` finds, and its `--json` prints. `NotRequired` marks what a result may lack."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from queuesim.storage.records.solve import ExactPolicy

Status = Literal["stable", "saturated", "unsettled", "unstable"]  # from best to worst
Verdict = Literal["met", "unclear", "missed"]  # likewise
Cause = Literal["unstable", "starved", "infinite"]
# The run is too short to trust; its unfinished jobs could overturn the verdict; sizes have so
# heavy a tail that no run can estimate this mean; or the limit allows no job at all to pass it.
Doubt = Literal["short", "unfinished", "heavy_tail", "never"]


class Interval(TypedDict):
    """A mean and its 95% interval. What is undefined is None."""

    mean: float | None
    low: float | None
    high: float | None


class Measured(TypedDict):
    """Each metric of `model.metrics` that applies is a further key, which `estimates` finds."""

    status: NotRequired[Status]  # an MDP has none
    # Its mean delay, wait, backlog and cost are infinite in theory, or beyond any run to estimate.
    heavy_tail: NotRequired[Literal["infinite", "inestimable"]]


class QueueRecord(Measured):
    """The counts cover the whole horizon, summed over replications."""

    name: str
    starved: NotRequired[bool]  # it has jobs, and next to none is served
    arrived: int
    served: int
    dropped: int
    abandoned: NotRequired[int]
    remaining: int


class PoolRecord(TypedDict):
    name: str
    utilisation: Interval


class Worst(Interval):
    """The stretch of time in which a target fares worst: its `within`, or else its metric."""

    start: float
    end: float
    when: str  # the same in words


class RecoveryRecord(TypedDict):
    """How a policy got over the outages. With several, each replication's slowest counts."""

    recovered: float  # the share of the replications that did
    time: float | None  # that they took on average, from the end of the outage
    watched: float  # from the end of the last outage to the horizon
    draining: bool  # whether the others were catching up


class Balance(TypedDict):
    """The utilisation of the least and of the most used server."""

    least: float
    most: float


class TargetRecord(Interval):
    """A target on a percentile or on `waited` is over all jobs offered, and a lost job is over it.

    Its verdict then goes by `within`. A percentile that lands among the lost jobs has no value.
    """

    queue: str | None  # None for the whole system
    metric: str
    limit: float
    verdict: Verdict
    cause: NotRequired[Cause]  # why it is missed whatever its value
    within: NotRequired[float | None]  # the share of jobs within the limit, or that did not wait
    within_low: NotRequired[float | None]  # and its interval
    within_high: NotRequired[float | None]
    needed: NotRequired[float]  # the least `within` that meets the target
    implied: NotRequired[bool]  # a limit on loss that came with a target on a mean
    doubt: NotRequired[Doubt]  # why it is unclear, if not just that its interval holds the limit
    worst: NotRequired[Worst]  # with `every`, or where the traffic varies
    intervals: NotRequired[int]  # with `every`: how many were judged, once thin ones were joined
    missed: NotRequired[int]  # and in how many of those its value is past the limit


class PolicyRecord(Measured):
    warmup: NotRequired[float]
    horizon: NotRequired[float]  # how long each replication ran
    replications: NotRequired[int]  # more than the run's, where traffic that ends needed them
    cut_short: NotRequired[bool]  # by a study, whose answer it could not change
    whole_log: NotRequired[TargetRecord]  # its worst there, if it meets all on the held-out end
    until: NotRequired[float]  # where the statistics stop, if short of the horizon
    cost: NotRequired[Interval]
    reward: NotRequired[Interval]  # in place of the cost, where there are no queues
    difference: NotRequired[Interval]  # from the best policy, paired by replication
    queues: NotRequired[list[QueueRecord]]
    servers: NotRequired[list[PoolRecord]]
    requests: NotRequired[dict[str, int]]  # a queue's counts, where those are of attempts
    scales: NotRequired[bool]  # it has a scaler other than `fixed`
    # Where policies are ranked by server time, its `server_count` less the best one's, paired.
    extra_servers: NotRequired[Interval]
    recovery: NotRequired[RecoveryRecord]
    balance: NotRequired[Balance]  # where the run compares dispatchers
    unfinished: NotRequired[int]  # jobs left at the horizon, if enough to flatter the delays
    sheds: NotRequired[bool]  # it cannot be best, as it loses over a point more than another
    targets: NotRequired[Verdict]
    verdicts: NotRequired[list[TargetRecord]]  # one a target


class Learning(TypedDict):
    method: str
    trials: int
    slots: int
    weights: dict[str, float] | None
    dwell: int
    regret: float | None
    gap_regret: float | None
    params: NotRequired[list[float] | None]
    keys: NotRequired[dict[str, dict[str, float]]]  # those of `params` that have names, by rule
    choosing_slots: NotRequired[int]  # for all trials, beyond their own
    averaged: NotRequired[bool]  # whether its policy's figures are the means over its trials
    kept: NotRequired[str | None]  # what did better than the learner, and is its policy
    online: NotRequired[bool]  # whether it learned while it was judged; `weights` are its last


class NetworkQueue(TypedDict):
    name: str
    rate: float  # from outside
    next: dict[str, float]


class NetworkPool(TypedDict):
    name: str
    count: int
    load: float | None
    serves: dict[str, float]  # each queue's speed


class Network(TypedDict):
    queues: list[NetworkQueue]
    pools: list[NetworkPool]
    conflicts: list[list[str]]


class Observed(TypedDict):
    """What a log says became of its jobs. The waits are of those that were served."""

    jobs: int
    wait: float | None
    wait_p95: float | None
    abandonment: float | None


class ObservedQueue(Observed):
    name: str


class ObservedLogs(Observed):
    policy: str  # the first, which is set beside them
    queues: list[ObservedQueue]


class Every(TypedDict):
    length: float
    period: float | None  # whose like intervals are pooled


class Run(TypedDict):
    format: NotRequired[int]  # added when it becomes a result
    engine: str
    policies: dict[str, PolicyRecord]
    learning: Learning | None
    compared: NotRequired[dict[str, Learning]]
    best: str
    replay: NotRequired[bool]  # the logs were played as recorded, so the figures are of them alone
    replications: NotRequired[int]  # 1 where a replay draws nothing
    overloaded: NotRequired[bool]  # no policy at all could keep up, tried or not
    exact: NotRequired[dict[str, ExactPolicy]]
    no_exact: NotRequired[str]  # why `exact` is missing
    load: NotRequired[float | None]  # None where no speed would be enough
    unit: NotRequired[float | None]  # seconds in a unit of time, if units are to be named
    every: NotRequired[Every]
    observed: NotRequired[ObservedLogs]
    origin: NotRequired[str]  # what the clocks showed at time 0, if the logs have dates
    timezone: NotRequired[str]  # of those clocks, as a name or as an offset, if it is known
    network: NotRequired[Network]
    finding: str
    notes: list[str]


def estimates(part: Mapping[str, Any]) -> dict[str, Interval]:
    """Every interval of a policy or a queue, by name."""
    return {
        name: Interval(mean=value["mean"], low=value["low"], high=value["high"])
        for name, value in part.items()
        if isinstance(value, dict) and "mean" in value
    }
