"""Numbers with their units. Times are stored in the scenario's unit, and shown in ms, s or min."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from queuesim.findings import SECONDS, number, time_unit
from queuesim.model import metrics


class Scale(NamedTuple):
    """A stored number times `factor` is in `unit`."""

    factor: float
    unit: str

    def label(self, what: str) -> str:
        return f"{what} ({self.unit})" if self.unit else what


@dataclass(frozen=True)
class Units:
    seconds: float | None  # in one unit of the scenario's time, if it says
    continuous: bool
    discounted: bool
    queues: bool  # without them, there are steps and rewards

    @property
    def step(self) -> str:
        """The scenario's own unit of time, as it reads after "per"."""
        if self.seconds is None:
            return "time unit" if self.continuous else "slot" if self.queues else "step"
        factor, unit = self.time([1])
        return unit if factor == 1 else f"{number(factor)} {unit}"

    @property
    def score(self) -> str:
        return "cost" if self.queues else "reward"

    def time(self, values: Iterable[float | None]) -> Scale:
        """The unit in which the largest of these times reads best."""
        if self.seconds is None:
            return Scale(1, f"{self.step}s")
        unit = time_unit((_largest(values) or 1) * self.seconds)
        return Scale(self.seconds / SECONDS[unit], unit)

    def rate(self, values: Iterable[float | None]) -> Scale:
        if self.seconds is None:
            return Scale(1, f"jobs per {self.step}")
        largest = (_largest(values) or self.seconds) / self.seconds
        unit = next((u for u in ("s", "min") if largest * SECONDS[u] >= 0.5), "h")
        return Scale(SECONDS[unit] / self.seconds, f"jobs per {unit}")

    def of(self, metric: str, values: Iterable[float | None] = ()) -> Scale:
        """The scale for these values of a metric, or of the score."""
        record = metrics.find(metric)
        if record is None:
            return Scale(1, "discounted total" if self.discounted else f"per {self.step}")
        if record.unit in ("time", "rate"):
            return self.time(values) if record.unit == "time" else self.rate(values)
        return Scale(100, "%") if record.unit == "share" else Scale(1, "jobs")

    def label(self, metric: str) -> str:
        if metric == "difference":
            return f"{self.score} less the best policy's"
        return record.label if (record := metrics.find(metric)) else metric

    def text(self, metric: str, value: float | None, half: float | None = None) -> str:
        """Such as "4.5 ± 0.2 s". Only times in seconds and the like, and shares, name a unit."""
        if value is None or value != value:
            return number(None)
        kind = record.unit if (record := metrics.find(metric)) else None
        factor, unit = self.of(metric, [value, half]) if kind in ("time", "share") else (1, "")
        if kind == "share" and 0 < value < 1e-6:
            return "< 0.0001%"
        shown = rounded(value * factor, 3 if kind in ("share", "time") else 4)
        if half and value:  # the value stops at the second digit of its error
            digits = 2 + _magnitude(value * factor) - _magnitude(half * factor)
            shown = (
                f"{rounded(value * factor, min(max(digits, 1), 4))} ± {rounded(half * factor, 2)}"
            )
        named = kind == "time" and self.seconds is not None and value
        return f"{shown}%" if kind == "share" else f"{shown} {unit}" if named else shown

    def amount(self, metric: str, value: float) -> str:
        """With its unit always named, for a sentence."""
        kind = metrics.metric(metric).unit
        if kind == "share":
            return self.text(metric, value)
        if kind == "cost" or (kind == "time" and self.seconds and not value):
            return number(value)
        factor, unit = self.of(metric, [value])
        one = value == 1 and unit in ("slots", "time units", "jobs")
        return f"{number(value * factor)} {unit[:-1] if one else unit}"

    def of_key(self, key: str) -> str:
        """A varied key with the unit of its values, where its name tells."""
        times = ("switchover", "patience", "deadline", "horizon", "warmup", "mean", "period")
        known = dict.fromkeys(times, f"× {self.step}" if self.seconds else f"{self.step}s")
        known |= dict.fromkeys(times if self.seconds == 1 else (), "s")
        known |= dict.fromkeys(("arrivals", "rate"), f"jobs per {self.step}")
        known |= dict.fromkeys(("success", "connected"), "probability")
        known |= {"traffic": "× the rates", "count": "servers", "budget": "slots"}
        known |= {"buffer": "jobs", "initial": "jobs", "dwell": "decisions"}
        return Scale(1, known.get(key.rpartition(".")[2], "")).label(key)


def rounded(value: float, digits: int) -> str:
    return number(
        round(value) if abs(value) >= 1e3 and digits > 2 else float(f"{value:.{digits}g}")
    )


def _largest(values: Iterable[float | None]) -> float:
    return max((abs(v) for v in values if v is not None and math.isfinite(v)), default=0)


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
