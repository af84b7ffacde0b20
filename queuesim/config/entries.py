"""A scenario's list of schedulers."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from queuesim import limits
from queuesim.config.plugins import own_schedulers
from queuesim.errors import InputError, suggest
from queuesim.model.types import Count, File, Name, Number, Settings, Shares

# For each built-in kind, the keys that it needs and those that it may have.
KINDS: dict[str, tuple[set[str], set[str]]] = {
    "lqf": (set(), {"ties"}),
    "lcq": (set(), {"ties"}),
    "max_weight": (set(), {"ties"}),
    "random": ({"shares"}, set()),
    "priority": ({"order"}, set()),
    "exhaustive": (set(), set()),
    "round_robin": (set(), set()),
    "oldest_first": (set(), set()),
    "optimal": (set(), set()),
    "policy": ({"file"}, set()),
}


class Entry(Settings):
    """One of `schedulers`: a name, a table or, from Python, a function or a loaded policy."""

    kind: Name
    name: Name | None = None
    shares: Shares | None = None
    order: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    ties: Literal["lowest", "random"] | None = None
    file: File | None = None
    params: tuple[Number, ...] | None = None
    memory: Annotated[Count, Field(le=limits.MEMORY)] | None = None
    function: Callable[..., Any] | None = Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _as_table(cls, entry: Any) -> Any:
        entry = {"kind": entry} if isinstance(entry, str) or callable(entry) else entry
        if isinstance(entry, dict) and callable(function := entry.get("kind")):
            name = getattr(function, "__name__", type(function).__name__)
            return {**entry, "kind": name, "function": function}
        return entry

    @property
    def label(self) -> str:
        return self.name or self.kind

    def check(self, queues: list[str]) -> None:
        serving = [f"serve_{queue}" for queue in queues]
        if self.function is None and (self.kind in KINDS or self.kind in serving):
            needed, optional = KINDS.get(self.kind, (set(), set()))
        elif self.function or self.kind in own_schedulers():
            needed, optional = set(), {"params", "memory"}
        else:
            hint = suggest(self.kind, [*serving[:20], *KINDS, *own_schedulers(), *serving[20:]])
            raise InputError(f"unknown scheduler '{self.kind}'; {hint} (your own need --plugin)")
        given = {key for key, value in self if value is not None} - {"kind", "name", "function"}
        if missing := needed - given:
            raise InputError(f"{self.kind} needs the key {missing.pop()}")
        if extra := sorted(given - needed - optional):
            raise InputError(f"{self.kind} takes no key {extra[0]}")
        if self.shares and len(self.shares) != len(queues):
            raise InputError(f"shares needs {len(queues)} numbers, one a queue")
        for queue in self.order or ():
            if queue not in queues:
                raise InputError(f"order: unknown queue '{queue}'; {suggest(queue, queues)}")
        if self.order and len(set(self.order)) < len(self.order):
            raise InputError("order names a queue twice")
