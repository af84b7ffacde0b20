"""The three hooks: what each sees, and what it may answer.

In every state only `memory` may be written to. It starts as zeros, and lasts for one replication.
`random` is uniform in [0, 1) and new at each call, and `params` are the rule's own numbers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Final, NamedTuple, Self

import numpy as np

from queuesim.errors import SchedulerError
from queuesim.model.types import Bools, Floats, Ints

IDLE: Final = -1  # from a scheduler
SHARED: Final = -1  # from a dispatcher
REJECT: Final = -2  # likewise

# What a server is doing. In slotted time, a move with n more slots to go after this is MOVING + n.
FREE, SERVING, WASTING, MOVING = range(4)


class SchedulerState(NamedTuple):
    lengths: Ints  # the jobs in each queue that this server could take now
    connected: Bools  # whether each queue can be served now
    position: int  # the queue that this server last chose
    time: float  # the slot, as an int, or the clock
    random: float
    params: Floats
    memory: Floats
    ages: Floats  # the time in each queue of the job that it would take; 0 where there is none
    backlog: Any = None  # all the jobs in each queue, with those in service
    sizes: Any = None  # the size left of the job that it would take; 0 where there is none
    rates: Any = None  # its rate of service at each queue; 0 where it does not serve
    server: int = 0
    pool: int = 0
    # For built-in rules only:
    queues: Any = None  # a range that holds all the queues that it serves
    free: Any = None  # its pool's servers that are still to be asked, with this one
    work: Any = None  # each queue's sizes that servers have taken on, less what they have put back
    positions: Any = None  # of every server
    activities: Any = None  # of every server


class State(SchedulerState):
    """What a scheduler sees. The fields after the first eight describe one server by default."""

    __slots__ = ()

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        given = SchedulerState(*fields, **named)
        lengths = given.lengths
        defaults: dict[str, Any] = {"backlog": lengths, "sizes": np.minimum(lengths, 1.0)}
        defaults |= {"rates": np.ones(len(lengths)), "queues": range(len(lengths))}
        unset = {name: value for name, value in defaults.items() if getattr(given, name) is None}
        return cls._make(given._replace(**unset))


class DispatcherState(NamedTuple):
    """What a dispatcher sees. Its servers are those on duty that serve the job's queue."""

    queue: int  # the job's
    size: float
    jobs: Ints  # each server's own jobs, waiting and in service
    work: Floats  # and the size that they have left
    speeds: Floats  # each server's, at this queue
    servers: Ints  # each server's number, rising
    backlog: Ints  # all the jobs in each queue, without this one
    time: float
    random: float
    params: Floats
    memory: Floats
    # For built-in rules only:
    fewest: Any = None  # the first place that has the least `jobs`


class ScalerState(NamedTuple):
    """What a scaler sees of one pool."""

    pool: int
    count: int  # type: ignore[assignment]  # with the servers that are starting
    ready: int  # those on duty
    backlog: int  # the jobs now in the queues that it serves
    utilisation: float  # over the last interval
    load: float  # the size that arrived in that interval ÷ its length
    time: float
    random: float
    params: Floats
    memory: Floats


@dataclass(frozen=True)
class Hook:
    """One of the three decisions."""

    name: str
    fields: tuple[str, ...]  # of its state, that a user's function may read
    least: int | None  # it answers with a whole number from this up; or, if None, with any number
    answers: str  # in words, given the highest

    @property
    def key(self) -> str:
        """The list of a scenario that holds its rules."""
        return f"{self.name}s"


SCHEDULER: Final = Hook(
    "scheduler", State._fields[:13], IDLE, "a queue's index, 0 to {}, or queuesim.IDLE"
)
DISPATCHER: Final = Hook(
    "dispatcher",
    DispatcherState._fields[:-1],
    REJECT,
    "a place in the state's arrays, 0 to {}, or queuesim.SHARED or queuesim.REJECT",
)
SCALER: Final = Hook("scaler", ScalerState._fields, None, "a number of servers")
HOOKS: Final = SCHEDULER, DISPATCHER, SCALER

Function = Callable[[Any], Any]


class _Division:
    def write(self, message: str) -> None:
        if message.split()[-1] in ("divide", "floor_divide", "remainder", "divmod"):
            raise ZeroDivisionError


def strict_division() -> np.errstate:
    """Makes NumPy raise on division by zero, as Python and compiled code do."""
    return np.errstate(divide="log", invalid="log", call=_Division())


@dataclass(frozen=True, eq=False)
class Rule:
    """A hook's function, under the name and with the numbers that a scenario gave it."""

    name: str
    kind: str  # what the function itself is called, built in or plugged in
    function: Function
    params: tuple[float, ...] = ()
    memory: int = 16
    hook: Hook = SCHEDULER
    interval: float = math.inf  # between the askings of a scaler

    def ask(self, state: Any, options: int = 0, built_in: bool = False) -> Any:
        """Call the function in Python, and check that it names one of this many options."""
        try:
            if built_in:  # it needs no guard, which would take longer than the rule
                return self.function(state)
            with strict_division():
                answer = self.function(state)
        except (Exception, SystemExit) as error:
            raise self.failure(error, state.time) from error
        least, numeric = self.hook.least, isinstance(answer, Real) and not isinstance(answer, bool)
        if numeric:
            if least is None and answer == answer:
                return answer
            # Whole floats pass, because `params` and `memory` hold floats.
            if least is not None and least <= answer < options and answer % 1 == 0:
                return int(answer)
        raise self.bad_answer(answer, state.time, options)

    def failure(self, error: BaseException, time: float) -> SchedulerError:
        cause = f"raised {type(error).__name__}: {error}"
        if isinstance(error, ZeroDivisionError):
            cause = "raised ZeroDivisionError: division by zero"
        if "read-only" in str(error) or "can't set attribute" in str(error):
            cause = "wrote to the state, which is read-only apart from state.memory"
        return SchedulerError(f"at time {time:.12g}, {self.hook.name} '{self.name}' {cause}")

    def bad_answer(self, answer: object, time: float, options: int) -> SchedulerError:
        shown = answer.item() if isinstance(answer, np.generic) else answer
        return SchedulerError(
            f"at time {time:.12g}, {self.hook.name} '{self.name}' returned {shown!r:.60}; "
            f"it must return {self.hook.answers.format(options - 1)}"
        )


def frozen(array: Any) -> Any:
    """A read-only view, which follows later changes to the array."""
    view = array.view()
    view.flags.writeable = False
    return view
