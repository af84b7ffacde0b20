"""The scheduling hook: what a scheduler sees, and what it may answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Final, NamedTuple, Self

import numpy as np

from queuesim.errors import SchedulerError
from queuesim.model.types import Bools, Floats, Ints

IDLE: Final = -1


# What a server is doing. In slotted time, a move with n more slots to go after this is MOVING + n.
FREE, SERVING, WASTING, MOVING = range(4)


class _Tuple(NamedTuple):
    lengths: Ints  # the jobs in each queue that this server could take now
    connected: Bools  # whether each queue can be served now
    position: int  # the queue that this server last chose
    time: float  # the slot, as an int, or the clock
    random: float  # uniform in [0, 1), new each time that the hook is asked
    params: Floats  # the scheduler's `params` in the scenario
    memory: Floats  # zero at first, kept for one replication, and shared by all servers
    ages: Floats  # the time in each queue of the job that it would take; 0 where there is none


class State(_Tuple):
    """What a scheduler sees. Only `memory` may be written to.

    It is a tuple of its first eight fields. The others are attributes, which may be given by
    keyword and by default describe one server.
    """

    server: int = 0  # the number of the server that is asked
    pool: int = 0  # and of its pool
    # For built-in schedulers only:
    _free: int = 1  # the pool's servers that are still to be asked, with this one
    _work: Floats  # each queue's sizes that servers have taken on, less what they have put back
    _positions: Ints  # of every server
    _activities: Ints  # of every server: FREE, SERVING, WASTING or MOVING

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        more: dict[str, Any] = {name: named.pop(name) for name in ATTRIBUTES if name in named}
        state = super().__new__(cls, *fields, **named)
        vars(state).update(more)
        return state

    @cached_property
    def backlog(self) -> Ints:
        """All the jobs in each queue, with those in service."""
        return self.lengths

    @cached_property
    def rates(self) -> Floats:
        """This server's rate of service at each queue; 0 where it does not serve."""
        return np.ones(len(self.lengths))

    @cached_property
    def sizes(self) -> Floats:
        """The size still to do of the job that it would take; 0 where there is none."""
        return np.minimum(self.lengths, 1.0)

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("can't set attribute")


PUBLIC_ATTRIBUTES: Final = ("backlog", "server", "pool", "rates", "sizes")
ATTRIBUTES: Final = (*PUBLIC_ATTRIBUTES, "_free", "_work", "_positions", "_activities")


def own_queues(state: State) -> range:
    """A range that holds all the queues that this server serves. Compiled, it is the least such."""
    return range(len(state.lengths))


class _Division:
    """Makes NumPy raise on division by zero, as Python and compiled code do."""

    def write(self, message: str) -> None:
        if message.split()[-1] in ("divide", "floor_divide", "remainder", "divmod"):
            raise ZeroDivisionError


_DIVISION = _Division()
Rule = Callable[[State], Any]


@dataclass(frozen=True, eq=False)
class Scheduler:
    """A rule under the name and with the numbers that a scenario gave it."""

    name: str
    kind: str  # what the rule itself is called, built in or plugged in
    rule: Rule
    params: tuple[float, ...] = ()
    memory: int = 16

    def ask(self, state: State, queues: int, built_in: bool = False) -> int:
        """Call the rule in Python, and check its answer."""
        try:
            if built_in:  # none divides by zero, and the guard takes longer than the rule
                choice = self.rule(state)
            else:
                with np.errstate(divide="log", invalid="log", call=_DIVISION):
                    choice = self.rule(state)
        except (Exception, SystemExit) as error:
            raise self.failure(error, state.time) from error
        if type(choice) is int and IDLE <= choice < queues:
            return choice
        # Whole floats pass, because `params` and `memory` hold floats.
        numeric = isinstance(choice, Real) and not isinstance(choice, bool)
        if numeric and IDLE <= choice < queues and choice == int(choice):
            return int(choice)
        raise self.bad_choice(choice, state.time, queues)

    def failure(self, error: BaseException, time: float) -> SchedulerError:
        cause = f"raised {type(error).__name__}: {error}"
        if isinstance(error, ZeroDivisionError):
            cause = "raised ZeroDivisionError: division by zero"
        if "read-only" in str(error) or "can't set attribute" in str(error):
            cause = "wrote to the state, which is read-only apart from state.memory"
        return SchedulerError(f"at time {time:.12g}, scheduler '{self.name}' {cause}")

    def bad_choice(self, choice: object, time: float, queues: int) -> SchedulerError:
        shown = choice.item() if isinstance(choice, np.generic) else choice
        return SchedulerError(
            f"at time {time:.12g}, scheduler '{self.name}' returned {shown!r:.60}; "
            f"it must return a queue's index, 0 to {queues - 1}, or queuesim.IDLE"
        )


def frozen(array: Any) -> Any:
    """A read-only view, which follows later changes to the array."""
    view = array.view()
    view.flags.writeable = False
    return view
