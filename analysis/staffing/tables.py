"""A plan's own tables, in the form that a roster's file is read in."""

from datetime import datetime
from typing import Any

import pandas as pd
import tomlkit

from queuesim.analysis.staffing.scope import Request
from queuesim.analysis.staffing.shifts import Staffing
from queuesim.model.arrivals.trace import Trace
from queuesim.model.intervals import Intervals, divides
from queuesim.model.types import Ints


def columns(request: Request, staffing: Staffing, erlang: Ints | None) -> dict[str, list[Any]]:
    """All but `start`."""
    found: dict[str, list[Any]] = {"count": staffing.counts.tolist()}
    found["erlang_c"] = [None] * len(staffing.counts) if erlang is None else erlang.tolist()
    if request.keys.shrinkage:
        found["paid"] = staffing.paid.tolist()
    return found


def of_plan(request: Request, staffing: Staffing, erlang: Ints | None) -> dict[str, pd.DataFrame]:
    starts = written(request.intervals)
    plan = pd.DataFrame({"start": starts} | columns(request, staffing, erlang))
    tables = {"plan": plan.astype({"erlang_c": "Int64"})}
    if staffing.shifts:
        rows = [(starts[first], length, people) for first, length, people in staffing.shifts]
        tables["shifts"] = pd.DataFrame(rows, columns=["start", "length", "people"])
    return tables


def written(intervals: Intervals) -> list[Any]:
    """Their starts, as the log would write them. With no log, they are in the scenario's unit."""
    timebase, starts = intervals.timebase, intervals.starts
    if timebase.shows is None:
        return list(starts.tolist())
    if timebase.shows == "numbers":
        zero = timebase.period_start(intervals.period) if intervals.period else timebase.zero
        numbers = (zero + (starts * timebase.step).round()) / timebase.number
        return list(numbers.tolist())
    moments = [timebase.moment(start, intervals.period) for start in starts.tolist()]
    digits = "microseconds" if any(moment.microsecond for moment in moments) else "seconds"

    def text(moment: datetime) -> str:
        dated = timebase.shows == "dates"
        return moment.isoformat(" ", digits) if dated else moment.time().isoformat(digits)

    return list(map(text, moments))


def line_to_paste(request: Request, file: str) -> str:
    keys: dict[str, Any] = {"file": file, "time": "start", "counts": "count"}
    if period := request.period:
        # A unit in any key makes the scenario's time seconds, unless it names another itself.
        unit = request.setup.scenario.unit or (request.setup.unit == 1)
        sizes = {"d": 86_400, "h": 3_600, "min": 60}
        names = [name for name, size in sizes.items() if unit and divides(size, period * unit)]
        keys["period"] = f"{round(period * unit / sizes[names[0]])}{names[0]}" if names else period
    arrivals = [queue.arrivals for queue in request.setup.scenario.queues]
    units = [each.unit for each in arrivals if isinstance(each, Trace) and each.unit]
    if units and request.intervals.timebase.shows == "numbers":
        keys["unit"] = units[0]
    pairs = (f"{key} = {tomlkit.item(value).as_string()}" for key, value in keys.items())
    return f"count = {{ {', '.join(pairs)} }}"
