"""A scenario's numbers and keys as people read them: in ms, s or min, and with its own nouns."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from queuesim.analysis.studies.values import written
from queuesim.config.changes import steps_of
from queuesim.findings import SECONDS, number, time_unit
from queuesim.model import metrics
from queuesim.model.pools import Pool
from queuesim.model.queues import Queue

_TIME_KEYS = ("switchover", "patience", "deadline", "horizon", "warmup", "mean", "period")


class Scale(NamedTuple):
    """A stored number times `factor` is in `unit`."""

    factor: float
    unit: str

    def label(self, what: str) -> str:
        return f"{what} ({self.unit})" if self.unit else what


class Noun(NamedTuple):
    one: str
    many: str

    @classmethod
    def of(cls, labels: Mapping[str, str], word: str) -> Self:
        one = labels.get(word, word)
        stem = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(s|x|z|ch|sh)$", r"\1e", one))
        return cls(one, labels.get(f"{word}s", f"{stem}s"))

    def after(self, count: object) -> str:
        return self.one if count == 1 else self.many


@dataclass(frozen=True)
class Units:
    seconds: float | None  # in one unit of the scenario's time, if it says
    continuous: bool
    discounted: bool
    queues: bool  # without them, there are steps and rewards
    counts_jobs: bool  # the cost is just the number of jobs in the system
    job: Noun
    server: Noun

    @classmethod
    def read(cls, scenario: Mapping[str, Any], seconds: float | None) -> Self:
        """From a scenario as it is stored."""
        queues, labels = scenario.get("queues", ()), scenario.get("labels", {})
        pools = [scenario.get("server", {}), *scenario.get("servers", ())]
        priced = (
            scenario.get("discount")
            or any(queue.get("cost", 1) != 1 or queue.get("drop_cost") for queue in queues)
            or any(pool.get("cost") for pool in pools)
            or re.search("cost|discount", str(scenario.get("study")))
        )
        return cls(
            seconds,
            continuous=scenario.get("time") == "continuous",
            discounted=bool(scenario.get("discount")),
            queues=bool(queues),
            counts_jobs=bool(queues) and not priced,
            job=Noun.of(labels, "job"),
            server=Noun.of(labels, "server"),
        )

    @property
    def step(self) -> str:
        """The scenario's own unit of time, as it reads after "per"."""
        if self.seconds is None:
            return "time unit" if self.continuous else "slot" if self.queues else "step"
        factor, unit = self.time([1])
        named = {size: name.replace("days", "day") for name, size in SECONDS.items()}
        return named.get(self.seconds, f"{number(factor)} {unit}")

    @property
    def score(self) -> str:
        """The key by which policies are compared."""
        return "cost" if self.queues else "reward"

    @property
    def score_label(self) -> str:
        """With its unit, to head a column or an axis."""
        return self.of(self.score).label(self.label(self.score))

    def time(self, values: Iterable[float | None]) -> Scale:
        """The unit in which the largest of these times reads best."""
        if self.seconds is None:
            return Scale(1, f"{self.step}s")
        unit = time_unit((_largest(values) or 1) * self.seconds)
        return Scale(self.seconds / SECONDS[unit], unit)

    def rate(self, values: Iterable[float | None]) -> Scale:
        if self.seconds is None:
            return Scale(1, f"{self.job.many} per {self.step}")
        largest = (_largest(values) or self.seconds) / self.seconds
        unit = next((u for u in ("s", "min") if largest * SECONDS[u] >= 0.5), "h")
        return Scale(SECONDS[unit] / self.seconds, f"{self.job.many} per {unit}")

    def of(self, metric: str, values: Iterable[float | None] = ()) -> Scale:
        """The scale for these values of a metric, or of the score."""
        match _kind(metric):
            case "time":
                return self.time(values)
            case "rate":
                return self.rate(values)
            case "share":
                return Scale(100, "%")
            case "jobs":
                return Scale(1, self.job.many)
            case "servers" | "ratio":
                return Scale(1, "")
        if self.counts_jobs:  # which its label says
            return Scale(1, "")
        return Scale(1, "discounted total" if self.discounted else f"per {self.step}")

    def label(self, metric: str, queue: str | None = None) -> str:
        label = record.label if (record := metrics.find(metric)) else metric
        if metric == "cost" and self.counts_jobs:
            label = f"{self.job.many} in the system"
        elif metric == "server_count":
            label = f"{self.server.many} paid for"
        elif metric == "extra_servers":
            label = f"{self.server.many} paid for, less the best policy's"
        elif metric == "difference":
            label = f"{self.label(self.score)} less the best policy's"
        return label if queue is None else f"{label} of {queue}"

    def text(self, metric: str, value: float | None, half: float | None = None) -> str:
        """For a table, such as "4.5 ± 0.2 s". Only shares and times on the clock name a unit."""
        if value is None or value != value:
            return number(None)
        kind = _kind(metric)
        factor, unit = self.of(metric, [value, half]) if kind in ("time", "share") else (1, "")
        if kind == "share" and 0 < value < 1e-6:
            return "< 0.0001%"
        shown = rounded(value * factor, 3 if kind in ("share", "time") else 4)
        if half and value:  # the value stops at the second digit of its error
            digits = 2 + _magnitude(value * factor) - _magnitude(half * factor)
            shown = rounded(value * factor, min(max(digits, 1), 4))
            shown += f" ± {rounded(half * factor, 2)}"
        named = kind == "time" and self.seconds is not None and value
        return f"{shown}%" if kind == "share" else f"{shown} {unit}" if named else shown

    def amount(self, metric: str, value: float) -> str:
        """For a sentence, with its unit always named."""
        kind = _kind(metric)
        if kind == "share":
            return percent(value)
        if kind == "jobs":
            return f"{number(value)} {self.job.after(value)}"
        if kind == "servers":
            return f"{number(value)} {self.server.after(value)}"
        if kind in (None, "ratio") or (kind == "time" and not value):
            return number(value)
        factor, unit = self.of(metric, [value])
        one = value == 1 and unit in ("slots", "time units")
        return f"{number(value * factor)} {unit[:-1] if one else unit}"

    def scoring(self, value: float | None, bound: bool = False) -> str:
        """What a policy has, such as "a cost of 3.5"."""
        size = "at least " * bound + number(value)
        return f"{size} {self.label('cost')}" if self.counts_jobs else f"a {self.score} of {size}"

    def key(self, key: str) -> str:
        """A study's key in words: `queues.chat.service.mean` is "service mean of chat"."""
        first, *rest = map(str, steps_of(key))
        if first not in ("queues", "server", "servers") or not rest:
            return " ".join([first, *rest])
        owner = ""
        if rest[1:] and rest[0] not in (Queue if first == "queues" else Pool).model_fields:
            name = rest.pop(0)
            owner = f" of {first}[{name}]" if name.isdecimal() else f" of {name}"
        if counts_servers(key):
            return self.server.many + owner
        return " ".join(rest).replace("drop_cost", "drop cost") + owner

    def axis(self, key: str) -> str:
        """The same with the unit of its values, where its name tells."""
        time = f"{self.step}s" if self.seconds is None else re.sub(r"^(?=\d)", "× ", self.step)
        known = dict.fromkeys(_TIME_KEYS, time)
        known |= dict.fromkeys(("arrivals", "rate"), f"{self.job.many} per {self.step}")
        known |= dict.fromkeys(("buffer", "initial"), self.job.many)
        known |= dict.fromkeys(("success", "connected"), "probability")
        known |= {"traffic": "× the rates", "budget": "slots", "dwell": "decisions"}
        return Scale(1, known.get(key.rpartition(".")[2], "")).label(self.key(key))

    def point(self, values: Mapping[str, Any]) -> str:
        """A study's point, such as "1.5× the traffic and 12 servers"."""

        def one(key: str, value: Any) -> str:
            if key == "traffic":
                return f"{shown(value)}× the traffic"
            if counts_servers(key):
                pool = self.key(key).removeprefix(self.server.many)
                return f"{shown(value)} {self.server.after(value)}{pool}"
            return f"{self.key(key)} = {shown(value):.80}"

        return " and ".join(one(key, value) for key, value in values.items())


def counts_servers(key: str) -> bool:
    steps = steps_of(key)
    return steps[0] in ("server", "servers") and steps[-1] == "count"


def shown(value: Any) -> str:
    """A value of a study's key."""
    return f"{value:.10g}" if isinstance(value, float) else written(value)


def percent(share: float) -> str:
    if 0 < share < 1e-6:
        return "< 0.0001%"
    return f"{100 * share:.3g}%" if abs(share) < 9.99 else f"{share:,.0%}"


def percent_beside(share: float, goal: float) -> str:
    """With the fewest decimals that keep it from reading as the goal, or as all."""
    for places in range(9):
        reads = round(100 * share, places)
        if all(
            (share > mark, share < mark) == (reads > level, reads < level)
            for mark, level in ((goal, round(100 * goal, 9)), (1, 100))
        ):
            break
    return f"{share:.{places}%}"


def rounded(value: float, digits: int) -> str:
    return number(
        round(value) if abs(value) >= 1e3 and digits > 2 else float(f"{value:.{digits}g}")
    )


def _kind(metric: str) -> metrics.Unit | None:
    """None for a score, and for a difference of scores."""
    metric = "server_count" if metric == "extra_servers" else metric
    return record.unit if (record := metrics.find(metric)) else None


def _largest(values: Iterable[float | None]) -> float:
    return max((abs(v) for v in values if v is not None and math.isfinite(v)), default=0)


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
