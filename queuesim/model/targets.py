"""Targets: limits on metrics, for one queue or for the whole system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator

from queuesim.model.arrivals.trace import Trace
from queuesim.model.metrics import COST, METRICS, Metric, find, metric
from queuesim.model.types import NonNegative, Settings
from queuesim.model.units import in_units

_LIMITABLE = [name for name, each in METRICS.items() if each.less_is_better]
_FLATTERED_BY_LOSS = {"wait", "delay", "backlog"}
IMPLIED_LOSS = 0.01


class _Queue(Protocol):
    @property
    def targets(self) -> Mapping[str, float] | None: ...
    @property
    def buffer(self) -> int | None: ...


@dataclass(frozen=True)
class Target:
    """`metric` is to be at most `limit`."""

    queue: int | None  # None for the whole system
    metric: Metric
    limit: float
    implied: bool = False  # by another target, and not set by the user

    @property
    def row(self) -> int:
        """Its place in a tally, whose last row is the whole system's."""
        return -1 if self.queue is None else self.queue

    @property
    def of_all_jobs(self) -> bool:
        """Whether it limits the share of the jobs offered that pass some wait or delay."""
        return bool(self.metric.rank) or self.metric.name == "waited"


def targets_of(
    queues: Sequence[_Queue], overall: Mapping[str, float] | None, drops: bool = False
) -> list[Target]:
    """Each queue's targets, then those of the whole system, and then those that they imply.

    `drops` is whether jobs can be dropped even where there is no buffer.
    """
    tables = [*((q, queue.targets or {}) for q, queue in enumerate(queues)), (None, overall or {})]
    given = [Target(q, metric(name), limit) for q, each in tables for name, limit in each.items()]

    def limits_loss(queue: _Queue) -> bool:
        names = {*(queue.targets or ()), *(overall or ())}
        return "loss" in names or ("abandonment" in names and queue.buffer is None and not drops)

    # Losing jobs lowers a mean, so a target on one comes with a limit on the loss.
    implied = [
        Target(q, METRICS["loss"], IMPLIED_LOSS, implied=True)
        for q, table in tables
        if _FLATTERED_BY_LOSS & table.keys()
        and not all(map(limits_loss, queues if q is None else [queues[q]]))
    ]
    return given + implied


def check_targets(queues: Sequence[_Queue], overall: Mapping[str, float] | None, time: str) -> None:
    """Refuse a target that could never be measured."""
    for target in targets_of(queues, overall):
        name, q = target.metric.name, target.queue
        key = f"targets.{name}" if q is None else f"queues[{q}].targets.{name}"
        if q is not None and target.metric.whole_only:
            raise ValueError(f"{key}: is the whole system's; put it under [targets] at the top")
        if time not in target.metric.clocks and target.metric.whole_only:
            raise ValueError(f'{key}: needs time = "continuous"')
        if time not in target.metric.clocks:
            other = "loss" if name == "abandonment" else name.replace("waited", "wait")
            raise ValueError(
                f'{key}: needs time = "continuous"; in slots, use {other.replace("wait", "delay")}'
            )
        needs, own = target.metric.needs, queues if q is None else [queues[q]]
        if needs and not any(_has(each, need) for each in own for need in needs):
            whom = "a queue" if q is None else "this queue"
            lacking = " or a ".join(needs)
            raise ValueError(f"{key}: has no meaning without a {lacking}; give {whom} one")


def _has(queue: Any, key: str) -> bool:
    logged = key == "patience" and isinstance(queue.arrivals, Trace) and queue.arrivals.may_abandon
    return logged or getattr(queue, key) is not None


def _limits(table: Any) -> Any:
    if not isinstance(table, dict):
        raise ValueError("must be a table of metrics and their limits, such as { delay_p99 = 2 }")
    flat: dict[str, Any] = {}
    for name, limit in table.items():
        # TOML and --set read the unquoted key delay_p99.9 as a table.
        ranks = limit if isinstance(limit, dict) and limit and find(str(name)) else {"": limit}
        flat |= {f"{name}.{decimals}".rstrip("."): each for decimals, each in ranks.items()}
    for name, limit in flat.items():
        if not find(name) and not name.startswith(("delay_p", "wait_p")):
            Settings.refuse_unknown({name: limit}, [COST.name, *_LIMITABLE])
        try:
            flat[name] = _limit(metric(name), limit)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return flat


def _limit(limited: Metric, limit: Any) -> Any:
    if not limited.less_is_better:
        raise ValueError(f"a target is on a metric where less is better: {', '.join(_LIMITABLE)}")
    if limited.unit == "share" and (
        isinstance(limit, str) or (isinstance(limit, int | float) and limit > 1)
    ):
        raise ValueError(f"must be a share from 0 to 1, such as 0.01 for 1%, not {limit!r:.60}")
    return in_units(limit) if limited.unit == "time" else limit


Targets = Annotated[dict[str, NonNegative], BeforeValidator(_limits)]
