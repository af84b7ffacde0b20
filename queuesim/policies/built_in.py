"""The record of a built-in scheduler: all that loading, storing and the engines know of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, Protocol, TypeVar

from queuesim.jit import helper
from queuesim.model.system import System
from queuesim.policies.hook import Rule, Scheduler

R = TypeVar("R", bound=Rule)
_MODULES = ("rules", "network_rules", "job_rules", "index_rule", "lookup_rules")
_records: dict[str, "BuiltIn"] = {}


class Options(Protocol):
    """A scheduler's table in a scenario."""

    @property
    def kind(self) -> str: ...
    @property
    def shares(self) -> Sequence[float] | None: ...
    @property
    def params(self) -> Sequence[float] | None: ...
    @property
    def order(self) -> Sequence[str] | None: ...
    @property
    def ties(self) -> Literal["lowest", "random"] | None: ...


@dataclass(frozen=True)
class BuiltIn:
    rule: Rule
    reads: tuple[str, ...]  # the fields of the state, apart from `params`
    needs: tuple[str, ...] = ()  # keys of its table
    takes: tuple[str, ...] = ()  # and those that it may have
    params: Callable[[Options, System], Iterable[float]] = lambda options, system: ()
    # Whether stored params are safe on this many queues. Compiled code checks no bounds.
    fits: Callable[[Sequence[float], int], bool] = lambda params, queues: True
    memory: Callable[[System], int] = lambda system: 1
    # Another built-in that does its job with these options or on this system.
    variant: Callable[[Options, System], str | None] = lambda options, system: None
    listed: bool = True  # whether a scenario may name it
    wastes: bool = False  # whether it may name an empty queue
    non_idling: bool = False  # whether it takes a job whenever it can, which theory relies on
    slotted: bool = True  # whether it has a meaning in slotted time

    def scheduler(self, name: str, options: Options, system: System) -> Scheduler:
        record = built_ins()[other] if (other := self.variant(options, system)) else self
        params = tuple(map(float, record.params(options, system)))
        return Scheduler(name, record.rule.__name__, record.rule, params, record.memory(system))


def built_in(*reads: str, **facts: Any) -> Callable[[R], R]:
    """Make a function a built-in scheduler. `facts` are the other fields of its record."""

    def register(rule: R) -> R:
        _records[rule.__name__] = BuiltIn(rule, reads, **facts)
        return helper(rule)

    return register


def built_ins() -> dict[str, BuiltIn]:
    for module in _MODULES:
        import_module(f"{__package__}.{module}")
    return _records


def record_of(scheduler: Scheduler) -> BuiltIn | None:
    """None for a user's own scheduler, whatever it is called."""
    record = built_ins().get(scheduler.kind)
    return record if record and record.rule is scheduler.rule else None


def one_each(params: Sequence[float], queues: int) -> bool:
    return len(params) == queues
