"""Ask a built-in scheduler in very many states, at compiled speed."""

from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from queuesim.exact.spy import Missing
from queuesim.jit import compiled
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import built_ins, record_of
from queuesim.policies.hook import Rule, Scheduler, frozen, own_queues

_params: WeakKeyDictionary[Scheduler, Floats] = WeakKeyDictionary()


class _State(NamedTuple):
    lengths: Ints
    connected: Bools
    backlog: Ints
    rates: Floats
    position: Any
    server: Any
    pool: Any
    params: Floats


def params_of(scheduler: Scheduler) -> Floats:
    """As an array, which is kept, since a table's may be long."""
    if scheduler not in _params:
        _params[scheduler] = frozen(np.array(scheduler.params, np.float64))
    return _params[scheduler]


def compiles(scheduler: Scheduler) -> bool:
    record = record_of(scheduler)
    return record is not None and set(record.reads) <= set(_State._fields)


def choices(scheduler: Scheduler, seen: Any) -> Ints:
    """Each state's choice. A field that the states lack is tried with several values."""
    fields: dict[str, Any] = {"params": params_of(scheduler)}
    lacking, reads = [], built_ins()[scheduler.kind].reads
    for name in _State._fields[:-1]:
        try:
            fields[name] = np.array(getattr(seen, name), order="C")
        except Missing:
            fields[name] = np.zeros(len(seen.backlog), np.int64)
            lacking += [name] * (name in reads)
    ask = _loop(scheduler.rule)
    found: Ints = ask(_State(**fields))
    for name in lacking:
        for value in range(1, seen.backlog.shape[1] if name == "position" else 2):
            if (ask(_State(**fields | {name: fields[name] + value})) != found).any():
                raise Missing(name)
    return found


@cache
def _teach_own_queues() -> None:
    from numba.extending import overload

    def every_queue(state):  # type: ignore[no-untyped-def]
        ours = getattr(state, "instance_class", None) is _State
        return (lambda state: range(len(state.lengths))) if ours else None

    overload(own_queues)(every_queue)


@cache
def _loop(rule: Rule) -> Any:
    _teach_own_queues()

    def ask_all(every: Any) -> Ints:
        found = np.empty(len(every.pool), np.int64)
        for s in range(len(found)):
            state: Any = _State(
                every.lengths[s],
                every.connected[s],
                every.backlog[s],
                every.rates[s],
                every.position[s],
                every.server[s],
                every.pool[s],
                every.params,
            )
            found[s] = rule(state)
        return found

    return compiled(ask_all)
