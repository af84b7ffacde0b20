"""The record of a built-in rule: all that loading, storing, tuning and the engines know of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.policies.hooks import SCHEDULER, Function, Hook, Rule

F = TypeVar("F", bound=Function)
Table = Any  # a rule's table in a scenario, with each of its keys as an attribute
RECORDS: dict[Function, "BuiltIn"] = {}


class Key(NamedTuple):
    """A number in a built-in rule's table, which becomes one of its first `params`."""

    default: float | None = None  # None if the table must give it
    # The range in which it is tuned by default. The keys that have one come first.
    tunable: Callable[[Table, System], tuple[float, float]] | None = None
    seconds: bool = False  # whether it is a time, with its default and its range in seconds
    whole: bool = False  # whether it acts as if rounded up


@dataclass(frozen=True)
class BuiltIn:
    function: Function
    reads: tuple[str, ...]  # the fields of the state, apart from `params` and `queues`
    hook: Hook = SCHEDULER
    keys: Mapping[str, Key] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # other keys of its table
    takes: tuple[str, ...] = ()  # and those that it may have
    params: Callable[[Table, System], Iterable[float]] = lambda table, system: ()  # after `keys`
    # Whether stored params are safe on this many queues. Compiled code checks no bounds.
    fits: Callable[[Sequence[float], int], bool] = lambda params, queues: True
    # The places of the params after `keys` that are times, given all of them and the queues.
    times: Callable[[Sequence[float], int], Iterable[int]] = lambda params, queues: ()
    memory: Callable[[System], int] = lambda system: 1
    # Another built-in that does its job with this table or on this system.
    variant: Callable[[Table, System], str | None] = lambda table, system: None
    listed: bool = True  # whether a scenario may name it
    wastes: bool = False  # whether it may name an empty queue
    non_idling: bool = False  # whether it takes a job whenever it can, which theory relies on
    greedy: bool = False  # whether it does so with any params, and remembers nothing
    slotted: bool = True  # whether it has a meaning in slotted time
    shares_lines: bool = False  # whether a dispatcher never sends a job to a server's own line
    rejects: bool = False  # whether a dispatcher may turn a job away

    @property
    def tunable(self) -> dict[str, Key]:
        return {name: key for name, key in self.keys.items() if key.tunable}


def built_in(*reads: str, **facts: Any) -> Callable[[F], F]:
    """Make a function a built-in rule. `facts` are the other fields of its record."""

    def register(function: F) -> F:
        RECORDS[function] = BuiltIn(function, reads, **facts)
        return helper(function)

    return register


def record_of(rule: Rule) -> BuiltIn | None:
    """None for a user's own rule, whatever it is called."""
    return next((record for function, record in RECORDS.items() if function is rule.function), None)


def one_each(params: Sequence[float], queues: int) -> bool:
    return len(params) == queues
