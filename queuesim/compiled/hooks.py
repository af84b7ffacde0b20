"""Compile a rule into a function that the kernels call by its address."""

import re
import warnings
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from queuesim import numba_internals
from queuesim.compiled import slotted_kernel, states
from queuesim.compiled.batch import BadAnswer
from queuesim.compiled.intrinsics import showing, sim_type
from queuesim.errors import SchedulerError
from queuesim.fingerprint import fingerprint, is_library, mentions, names_in
from queuesim.jit import compiled, helper
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import DISPATCHER, IDLE, SCHEDULER, Rule

Fields = frozenset[str]
# Makes `ask(pointer, node)` of a function, the fields that it reads, and what hides the others.
Maker = Callable[[Any, Fields, Any], Any]


class CannotCompile(SchedulerError):
    pass


class Compiled(NamedTuple):
    address: int
    reads: Fields
    function: Any  # a user's own, which Python can call too
    keeper: Any  # of the code at that address


_made: dict[tuple[Any, ...], Compiled | str] = {}


def named_fields(rule: Rule) -> Fields:
    """Those of the state that it reads by name. A user's function may reach others by place."""
    if record := record_of(rule):
        return frozenset(record.reads)
    return frozenset(name for name in rule.hook.fields if mentions(rule.function, name))


def for_sim(rule: Rule, continuous: bool) -> Compiled:
    hook, clock = rule.hook, np.float64 if continuous else np.int64
    schedules, dispatches, least = hook == SCHEDULER, hook == DISPATCHER, hook.least
    state_of = getattr(states, f"{hook.name}_state")

    def make(function: Any, reads: Fields, show: Any) -> Any:
        def step(action: Any, needed: Any) -> Any:
            return action if needed else _nothing

        own_lines = step(states.add_own_lines, schedules)
        next_jobs = step(states.show_next_jobs, reads & {"ages", "sizes"})
        work_taken = step(states.show_work_taken, schedules and "work" in reads)
        servers = step(states.show_servers, "positions" in reads)
        team = step(states.show_team, dispatches and reads & {"work", "speeds"})

        def ask(sim: Any, node: int) -> None:
            own_lines(sim, 1)
            next_jobs(sim)
            work_taken(sim)
            servers(sim)
            team(sim)
            state = state_of(sim, sim.nodes[np.uint32(node)], clock(sim.now))
            sim.answer = _checked(function(show(state)), least, sim.options)
            own_lines(sim, -1)

        return ask

    return _compiled(rule, make, sim_type(), frozenset(hook.fields), (hook.name, continuous))


@cache
def for_selector(select: Callable[..., int]) -> tuple[int, Any]:
    """As `addressed`, for the function of a mixture that learns while it runs."""
    arguments = states.selector_arguments

    def ask(sim: Any, node: int) -> None:
        sim.answer = select(*arguments(sim, sim.nodes[np.uint32(node)]))

    return addressed(ask, sim_type(), cache=True)


def for_fast_path(rule: Rule, pointer: Any) -> Compiled:
    state_of = slotted_kernel.state_of

    def make(function: Any, reads: Fields, show: Any) -> Any:
        def ask(pointer: Any, node: int) -> None:
            view = pointer[0]
            view.asking[0], about = node, view.nodes[node]
            for i in range(view.sizes[node]):
                view.asking[1] = r = int(np.int64(view.members[node, i]))
                answer = function(show(state_of(view, about, r)))
                view.choice[r] = _checked(answer, IDLE, len(view.lengths))

        return ask

    return _compiled(rule, make, pointer, slotted_kernel.FIELDS & set(SCHEDULER.fields), ())


def forget(rule: Rule) -> None:
    """Have a user's function compiled afresh."""
    for key in [key for key in _made if key[0] == fingerprint(rule.function)]:
        del _made[key]


def addressed(function: Any, pointer: Any, cache: bool) -> tuple[int, Any]:
    """Where `function(pointer, index)` is, once compiled, and what keeps it there."""
    dispatcher = compiled(
        function, cache, pointer != sim_type() or not cache, _nrt=False, no_cpython_wrapper=True
    )
    with warnings.catch_warnings(action="ignore"):
        dispatcher.compile((pointer, numba.int64))
    return numba_internals.address(dispatcher, (pointer, numba.int64)), dispatcher


def _compiled(rule: Rule, make: Maker, pointer: Any, fields: Fields, use: Any) -> Compiled:
    built_in = record_of(rule) is not None
    key = rule.function if built_in else fingerprint(rule.function), use
    if key not in _made and built_in:
        reads = named_fields(rule)
        address, keeper = addressed(make(rule.function, reads, _same), pointer, cache=True)
        _made[key] = Compiled(address, reads, None, keeper)
    elif key not in _made:
        _made[key] = _compile_own(rule, make, pointer, fields)
    if isinstance(made := _made[key], str):
        raise CannotCompile(f"{rule.hook.name} '{rule.name}' cannot be compiled: {made}")
    return made


def _compile_own(rule: Rule, make: Maker, pointer: Any, fields: Fields) -> Compiled | str:
    """With only the fields that it names, which lets the kernel skip work; or else with all.

    A user's globals are frozen into the code, so it is never cached on disk.
    """
    for reads in dict.fromkeys([named_fields(rule), fields]):
        try:
            function = _jitted(rule.function, {}, ())
            address, keeper = addressed(make(function, reads, showing(reads)), pointer, cache=False)
            return Compiled(address, reads, function, keeper)
        except Exception as error:
            reason = _reason(error)
    return reason


@helper
def _nothing(sim: Any, sign: int = 0) -> None:
    pass


@helper
def _same(state: Any) -> Any:
    return state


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
        # It is also called on its own, to be checked, and must then let Ctrl-C's thread run.
        safe = {"boundscheck": True, "error_model": "python", "_nrt": True, "nogil": True}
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
    cause = re.sub(
        r" of type \w*State\(.*", " of the state", telling[0] if telling else repr(error)
    )
    call = next((line for line in lines if line.startswith(">>>")), "").removeprefix(">>>")
    place = re.search(r'File "([^"]*)", line (\d+)', text)
    where = f" (line {place[2]})" if place and place[1] != __file__ else ""
    return f"{(cause + call)[:200]}{where}"


def _checked(answer: Any, least: int | None, options: int) -> Any:
    """As `Rule.ask` checks it."""
    raise NotImplementedError("for compiled code only")


@cache
def _refuse() -> Any:
    def refuse(answer: Any) -> None:
        raise BadAnswer(answer)

    return compiled(refuse, cache=False, _nrt=True, no_cpython_wrapper=True)


def _check_by_type(answer, least, options):  # type: ignore[no-untyped-def]
    refuse, kinds = _refuse(), numba.types
    inner = answer.type if isinstance(answer, kinds.Optional) else answer

    def choice(answer, least, options):  # type: ignore[no-untyped-def]
        if answer is None:
            raise BadAnswer(None)
        value = answer + 0
        if not (least <= value < options and value == np.int64(value)):
            refuse(value)
        return np.int64(value)

    def number(answer, least, options):  # type: ignore[no-untyped-def]
        if answer is None:
            raise BadAnswer(None)
        value = answer + 0.0
        if np.isnan(value):
            refuse(value)
        return value

    def never(answer, least, options):  # type: ignore[no-untyped-def]
        refuse(answer)
        return 0

    if not isinstance(inner, kinds.Integer | kinds.Float):
        return never
    return number if isinstance(least, kinds.NoneType) else choice


overload(_checked, jit_options={"forceinline": True})(_check_by_type)
