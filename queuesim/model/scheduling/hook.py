"""The scheduling hook: what a scheduler sees, and what it may answer."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Final, NamedTuple

import numpy as np

from queuesim.errors import SchedulerError
from queuesim.model.types import Bools, Floats, Ints

IDLE: Final = -1


class State(NamedTuple):
    """What a scheduler sees. Only `memory` may be written to."""

    lengths: Ints  # packets in each queue
    connected: Bools  # whether each queue can be served now
    position: int  # the queue that the server last chose
    time: float  # the slot, as an int, or the clock
    random: float  # uniform in [0, 1), new at each decision
    params: Floats  # the scheduler's `params` in the scenario
    memory: Floats  # zero at first, and kept for one replication
    ages: Floats  # the delay so far of each queue's oldest packet; 0 where there is none


Rule = Callable[[State], Any]


@dataclass(frozen=True, eq=False)
class Scheduler:
    """A rule under the name and with the numbers that a scenario gave it."""

    name: str
    kind: str  # what the rule itself is called, built in or plugged in
    rule: Rule
    params: tuple[float, ...] = ()
    memory: int = 16

    def ask(self, state: State, queues: int) -> int:
        """Call the rule in Python, and check its answer."""
        try:
            choice = self.rule(state)
        except Exception as error:
            raise self.failure(error, state.time) from error
        if type(choice) is int and IDLE <= choice < queues:
            return choice
        # Whole floats pass, because `params` and `memory` hold floats.
        numeric = isinstance(choice, Real) and not isinstance(choice, bool)
        if numeric and IDLE <= choice < queues and choice == int(choice):
            return int(choice)
        raise self.bad_choice(choice, state.time, queues)

    def failure(self, error: Exception, time: float) -> SchedulerError:
        cause = f"raised {type(error).__name__}: {error}"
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
