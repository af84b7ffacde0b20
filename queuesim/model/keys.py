"""The keys that a system uses, for code that models only some of them.

Such code lists the keys that it accepts, and not those that it refuses. A key that is added to
scenarios later is then turned away until someone models it, and is never silently ignored.
"""

from collections.abc import Collection, Iterable
from functools import cache
from typing import Protocol

from queuesim.model.types import Settings


class Tables(Protocol):
    """The parts of a `System` that a scenario's keys fill in."""

    @property
    def queues(self) -> Iterable[Settings]: ...
    @property
    def pools(self) -> Iterable[Settings]: ...
    @property
    def conflicts(self) -> Collection[object]: ...


def changed_keys(table: Settings) -> list[str]:
    """The keys of one table that are not at their defaults."""
    return [key for name, key, default in _fields(type(table)) if getattr(table, name) != default]


@cache
def _fields(kind: type[Settings]) -> list[tuple[str, str, object]]:
    return [
        (name, field.alias or name, field.get_default(call_default_factory=True))
        for name, field in kind.model_fields.items()
    ]


def unaccepted(system: Tables, accepted: Collection[str]) -> list[str]:
    """The keys in use that are not among these, such as "queues.deadline" or "server.count"."""
    used = [f"queues.{key}" for queue in system.queues for key in changed_keys(queue)]
    used += [f"server.{key}" for pool in system.pools for key in changed_keys(pool)]
    if system.conflicts:
        used.append("conflicts")
    return [key for key in dict.fromkeys(used) if key not in accepted]
