"""Compile a scheduler into a function that the kernels call by its address."""

import re
import warnings
from functools import cache
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from queuesim import numba_internals
from queuesim.compiled.views import Sight, View, lane_state, server_state
from queuesim.errors import SchedulerError
from queuesim.fingerprint import fingerprint, is_library, names_in
from queuesim.jit import compiled
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import IDLE, Scheduler


class BadChoice(Exception):
    pass


class CannotCompile(SchedulerError):
    pass


_loops: dict[tuple[str, type, Any], tuple[int, Any] | str] = {}


def address(scheduler: Scheduler, view: View | Sight) -> int:
    """Where the code is that asks the scheduler in such a view."""
    built_in = record_of(scheduler) is not None
    key = scheduler.kind if built_in else fingerprint(scheduler.rule), type(view), view.time.dtype
    if key not in _loops:
        try:
            _loops[key] = _compile(scheduler.rule, built_in, view)
        except Exception as error:
            if built_in:
                raise
            _loops[key] = _reason(error)
    if isinstance(loop := _loops[key], str):
        raise CannotCompile(f"scheduler '{scheduler.name}' cannot be compiled: {loop}")
    return loop[0]


def _compile(rule: Any, built_in: bool, view: View | Sight) -> tuple[int, Any]:
    if not built_in:
        rule = _jitted(rule, {}, ())

    def ask_lanes(pointer: Any, node: int) -> None:
        view = pointer[0]
        view.asking[0] = node
        for i in range(view.sizes[node]):
            lane: Any = np.int64(view.members[node, i])
            view.asking[1] = lane
            view.choice[lane] = _checked(rule(lane_state(view, node, lane)), len(view.lengths))

    def ask_server(pointer: Any, node: int) -> None:
        sight = pointer[0]
        sight.question[0]["choice"] = _checked(rule(server_state(sight, node)), len(sight.backlog))

    # A user's globals are frozen into the code, so only built-in rules are cached on disk.
    asking = ask_lanes if isinstance(view, View) else ask_server
    dispatcher = compiled(asking, cache=built_in, _nrt=False, no_cpython_wrapper=True)
    kinds = numba.types.CPointer(numba.typeof(view)), numba.int64
    with warnings.catch_warnings(action="ignore"):
        dispatcher.compile(kinds)
    return numba_internals.address(dispatcher, kinds), dispatcher


def _jitted(function: Any, done: dict[Any, Any], callers: tuple[Any, ...]) -> Any:
    """A user's function, compiled along with the plain functions that it calls."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise TypeError("it is not a plain function")
    if function in callers:
        raise TypeError(f"{function.__name__} calls itself")
    if function not in done:

        def swap(value: Any) -> Any:
            plain = isinstance(value, FunctionType) and not is_library(value)
            return _jitted(value, done, (*callers, function)) if plain else value

        scope = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        safe = {"boundscheck": True, "error_model": "python", "_nrt": True}
        safe["pipeline_class"] = numba_internals.StrictDivision
        done[function] = numba_internals.dispatcher(copy, forceinline=True, **safe)
        scope.update({n: swap(scope[n]) for n in names_in(function.__code__) if n in scope})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = swap(original.cell_contents)
    return done[function]


def _reason(error: Exception) -> str:
    """The one telling line of a compiler's message."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    if re.search(r"setitem\(readonly|Cannot modify readonly|setattr|read-only", text):
        return "it writes to the state or to a global, and only state.memory may be written to"
    lines = [line.strip() for line in text.splitlines()]
    telling = [line for line in lines if line and not line.startswith("Failed in")]
    cause = re.sub(r" of type State\(.*", " of the state", telling[0] if telling else repr(error))
    call = next((line for line in lines if line.startswith(">>>")), "").removeprefix(">>>")
    place = re.search(r'File "([^"]*)", line (\d+)', text)
    where = f" (line {place[2]})" if place and place[1] != __file__ else ""
    return f"{(cause + call)[:200]}{where}"


def _checked(choice: Any, queues: int) -> int:
    raise NotImplementedError("for compiled code only")


@cache
def _refuse() -> Any:
    def refuse(choice: Any) -> None:
        raise BadChoice(choice)

    return compiled(refuse, cache=False, _nrt=True, no_cpython_wrapper=True)


def _check_by_type(choice, queues):  # type: ignore[no-untyped-def]
    refuse, kinds = _refuse(), numba.types
    inner = choice.type if isinstance(choice, kinds.Optional) else choice
    numeric = isinstance(inner, kinds.Integer | kinds.Float)

    def check(choice, queues):  # type: ignore[no-untyped-def]
        if choice is None:
            raise BadChoice(None)
        value = choice + 0
        if not (IDLE <= value < queues and value == np.int64(value)):
            refuse(value)
        return np.int64(value)

    def never(choice, queues):  # type: ignore[no-untyped-def]
        refuse(choice)
        return IDLE

    return check if numeric else never


overload(_checked, jit_options={"forceinline": True})(_check_by_type)
