"""When a run is read: its batches, its whole periods, and the stretches of its timeline."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from queuesim.model.arrivals.varying import Timetable
from queuesim.model.system import System
from queuesim.model.types import Floats

BATCHES, BRIEF_BATCHES = 128, 16
STRETCHES = 512
TIMELINE_ROWS = 2**15  # for one policy, so that many queues get fewer stretches
EVENTS_A_STRETCH = 2**18  # enough that pausing to read costs next to nothing


class Marks(NamedTuple):
    """The windows in which a status compares like with like, as times or as readings at them."""

    origin: float  # since when the traffic has been of its final kind
    early: float  # the early window: an eighth to a quarter of the way from there
    early_end: float
    late: float  # the late window: the second half
    last: float  # and its second half
    end: float


@dataclass(frozen=True)
class Schedule:
    horizon: float
    end: float  # of the statistics: the horizon, or that of its last whole period
    period: float | None  # of the traffic, if the horizon holds a whole one
    one_off: bool  # the traffic neither stays of one kind nor repeats within the horizon
    batches: Floats  # their edges, for choosing a warm-up; none if there is no choice
    warmups: list[float]  # to choose from
    marks: Marks
    stretches: Floats  # their edges; none without detail


def plan(
    system: System, horizon: float, replications: int, warmup: float | None, detail: bool
) -> Schedule:
    period, most = common_period(system, horizon), BATCHES if detail else BRIEF_BATCHES
    cycles = whole_periods(horizon, period) if period else 0
    one_off = not system.stationary or (bool(periods(system)) and cycles < 2)
    end, batches = horizon, np.zeros(0)
    if period and system.stationary:
        last = min(cycles * period, horizon)
        last = horizon if math.isclose(last, horizon) else last
        end, count = last if warmup is None else horizon, min(cycles, most)
        batches = np.append(np.arange(count) * cycles // count * period, last)
        early = max(cycles // 8, cycles > 2)  # the first period is unlike the rest
        early_end = max(cycles // 4, early + 1) if cycles > 1 else 0
        late = max(cycles // 2, early_end)
        starts = np.array([0, early, early_end, late, (late + cycles) // 2]) * period
        marks = Marks._make([*starts.tolist(), last])
    else:
        count = 2 ** int(math.log2(np.clip(horizon / system.tick / 5, 1, most)))
        origin = last_change(system, horizon)
        shares = [0, 1 / 8, 1 / 4, 1 / 2, 3 / 4] if count >= 8 else [0, 0, 0, 1 / 2, 3 / 4]
        starts = _on_clock(system, origin + (horizon - origin) * np.array(shares))
        marks = Marks._make([*np.minimum(starts, _last_start(system, horizon)).tolist(), horizon])
        if count >= 8:
            batches = _on_clock(system, np.linspace(0, horizon, count + 1))
    if warmup is not None or one_off or not len(batches):
        batches, warmups = np.zeros(0), [warmup or 0.0]
    else:
        half = (len(batches) - 1) // 2
        warmups = sorted({*batches[[0, half, *2 ** np.arange(half.bit_length())]].tolist()})
    stretches = _stretches(system, horizon, replications, batches) if detail else np.zeros(0)
    return Schedule(horizon, end, period, one_off, batches, warmups, marks, stretches)


def periods(system: System) -> list[float]:
    """Those of its timetables, the longest first."""
    return sorted({p for source in system.sources if (p := source.cycle())}, reverse=True)


def common_period(system: System, horizon: float) -> float | None:
    """The least time that holds whole periods of every timetable, or of as many as fit."""
    found: Fraction | None = None
    for period in periods(system):
        if not whole_periods(horizon, period):
            return None
        own = Fraction(f"{period:.12g}")
        if found is not None:
            own = Fraction(
                math.lcm(own.numerator, found.numerator),
                math.gcd(own.denominator, found.denominator),
            )
        if own <= horizon * (1 + 1e-9):
            found = own
    return None if found is None else float(found)


def whole_periods(time: float, period: float) -> int:
    return int(time / period * (1 + 1e-9))


def last_change(system: System, horizon: float) -> float:
    """When a timetable that does not repeat last changes its rate before the horizon."""
    steps = [s for s in system.sources if isinstance(s, Timetable) and not s.stationary()]
    return max((start for step in steps for start in step.starts if start < horizon), default=0)


def _last_start(system: System, horizon: float) -> float:
    """The latest that a window may start."""
    return horizon if system.continuous else horizon - 1


def _on_clock(system: System, times: Floats) -> Floats:
    return times if system.continuous else times.round()


def _stretches(system: System, horizon: float, replications: int, batches: Floats) -> Floats:
    """As many as there is something to show in, while pausing for them stays cheap."""
    varies = periods(system) or not system.stationary
    fewest = 64 if varies or system.initial.any() else 8
    groups = math.ceil(replications / system.lanes)
    events = system.pace * horizon * min(replications, system.lanes)
    pauses = 4 * STRETCHES if varies else BATCHES if len(batches) else BATCHES // 2
    most = max(pauses // groups, events / EVENTS_A_STRETCH, fewest)
    most = int(min(most, STRETCHES if varies else BATCHES, TIMELINE_ROWS / len(system.queues)))
    count = 2 ** int(math.log2(most))  # whose edges are those of batches too
    if not system.continuous and (varies or horizon < 256 * count):
        # Where one slot more would show, the stretches divide the horizon if they can.
        count = most = min(most if varies else min(most, 64), int(horizon))
        count = next((n for n in range(most, most // 4, -1) if horizon % n == 0), most)
    return _on_clock(system, np.linspace(0, horizon, count + 1))
