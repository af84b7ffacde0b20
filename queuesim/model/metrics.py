"""Every metric: its name, its label, its unit, and how it is computed. To add one, add a row."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from queuesim.errors import InputError, suggest
from queuesim.model.types import Floats

Unit = Literal["time", "share", "jobs", "rate", "cost", "servers", "ratio"]
BOTH, CONTINUOUS = ("slotted", "continuous"), ("continuous",)


@dataclass(frozen=True)
class Metric:
    """The sums named in `top` over those in `bottom`, or else the percentile `rank` of `top`."""

    name: str
    label: str
    unit: Unit
    top: tuple[str, ...]
    bottom: tuple[str, ...] = ()
    rank: float | None = None  # from 0 to 100
    less_is_better: bool = True
    clocks: tuple[str, ...] = BOTH
    of_served: bool = False  # it leaves out the jobs that were lost or are unfinished
    needs: tuple[str, ...] = ()  # keys of a queue, without any of which it says nothing
    whole_only: bool = False  # it is of the whole system, and no queue has its own

    @property
    def unbounded(self) -> bool:
        """Whether it grows with the horizon in an unstable queue."""
        return self.unit in ("time", "jobs", "cost")

    @property
    def over_time(self) -> bool:
        """Whether it is an average over time, and not over jobs."""
        return self.bottom in (("time",), ("server_time",))

    def parts(self, sums: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """The numerator and the denominator."""
        top, bottom = ([sums[name] for name in names] for names in (self.top, self.bottom))
        return sum(top[1:], top[0]), sum(bottom[1:], bottom[0])


def _percentile(time: str, suffix: str) -> Metric:
    rank = 50 if suffix == "median" else float(suffix[1:])
    clocks = CONTINUOUS if time == "wait" else BOTH
    name, label = f"{time}_{suffix}", f"{suffix} {time}"
    return Metric(name, label, "time", (time,), rank=rank, clocks=clocks, of_served=True)


def _of_fleet(name: str, label: str, unit: Unit, top: tuple[str, ...], per: str) -> Metric:
    needs = () if unit == "servers" else ("timeout", "retry")
    return Metric(name, label, unit, top, (per,), clocks=CONTINUOUS, needs=needs, whole_only=True)


_ROWS = [
    Metric("backlog", "backlog", "jobs", ("area",), ("time",)),
    Metric("delay", "mean delay", "time", ("delay",), ("served",), of_served=True),
    *(_percentile("delay", suffix) for suffix in ("median", "p95", "p99")),
    Metric("wait", "mean wait", "time", ("wait",), ("served",), clocks=CONTINUOUS, of_served=True),
    *(_percentile("wait", suffix) for suffix in ("p95", "p99")),
    Metric(
        "waited",
        "share that waited",
        "share",
        ("waited",),
        ("served",),
        clocks=CONTINUOUS,
        of_served=True,
    ),
    Metric("loss", "loss", "share", ("lost",), ("offered",)),
    Metric(
        "abandonment",
        "abandonment",
        "share",
        ("abandoned",),
        ("offered",),
        clocks=CONTINUOUS,
        needs=("patience", "timeout"),
    ),
    Metric("late", "share late", "share", ("missed",), ("due",), needs=("deadline",)),
    Metric("throughput", "throughput", "rate", ("served",), ("time",), less_is_better=False),
    Metric(
        "utilisation", "utilisation", "share", ("used",), ("server_time",), less_is_better=False
    ),
    _of_fleet("server_count", "servers paid for", "servers", ("paid",), per="time"),
    _of_fleet("attempts", "attempts for each request", "ratio", ("offered", "retries"), "offered"),
    _of_fleet("wasted", "service wasted", "share", ("wasted",), per="busy"),
]
METRICS = {metric.name: metric for metric in _ROWS}
COST = Metric("cost", "cost", "cost", ("cost",), ("time",), whole_only=True)
_PERCENTILE = re.compile(r"(delay|wait)_(median|p[0-9]{1,3}(?:\.[0-9]{1,9})?)")


def find(name: str) -> Metric | None:
    """A metric of the table, or a percentile of any rank, such as `delay_p99.9`."""
    if name in METRICS:
        return METRICS[name]
    found = _percentile(*match.groups()) if (match := _PERCENTILE.fullmatch(name)) else None
    return found if found and 0 < (found.rank or 0) <= 100 else None


def metric(name: str) -> Metric:
    """The same, or the cost, or else an error."""
    if found := COST if name == COST.name else find(name):
        return found
    if re.match(r"(delay|wait)_p[0-9]", name):
        raise InputError("a percentile's rank is over 0 and at most 100, as in delay_p99.9")
    raise InputError(f"unknown metric '{name}'; {suggest(name, METRICS)}")


def reported(
    continuous: bool, others: Iterable[Metric] = (), clients: bool = False
) -> list[Metric]:
    """The metrics of a run on this clock, with any other percentiles that are asked for.

    `clients` is whether any time out or retry.
    """
    found = {name: m for name, m in METRICS.items() if clients or "retry" not in m.needs}
    found |= {other.name: other for other in others if other.rank}
    return [m for m in found.values() if ("continuous" if continuous else "slotted") in m.clocks]
