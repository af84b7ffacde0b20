"""A scenario's list of schedulers."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from queuesim import limits
from queuesim.config.plugins import own_schedulers
from queuesim.errors import InputError, suggest
from queuesim.model.types import Count, File, Name, NonNegative, Number, Settings, normalised
from queuesim.policies.built_in import built_ins
from queuesim.policies.hook import Rule

_NOT_RULES = {
    "optimal": "The exact solver's policy.",
    "policy": "A stored policy, from its `file`.",
}
# Every kind that comes with queuesim, apart from serve_<queue>, and what it is.
KINDS = {
    name: str(record.rule.__doc__).partition("\n")[0]
    for name, record in built_ins().items()
    if record.listed
} | _NOT_RULES


class Entry(Settings):
    """One of `schedulers`: a name, a table or, from Python, a function or a loaded policy."""

    kind: Name
    name: Name | None = None
    shares: tuple[NonNegative, ...] | None = None
    order: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    ties: Literal["lowest", "random"] | None = None
    file: File | None = None
    params: tuple[Number, ...] | None = None
    ranges: tuple[tuple[Number, Number], ...] | None = None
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

    @field_validator("shares")
    @classmethod
    def _chances(cls, shares: tuple[float, ...] | None, info: ValidationInfo) -> Any:
        return normalised(shares) if shares and info.data.get("kind") == "random" else shares

    @property
    def own_rule(self) -> Rule | None:
        """The user's function, which takes the place of any built-in of its name."""
        return self.function or own_schedulers().get(self.kind)

    @property
    def label(self) -> str:
        return self.name or self.kind

    def check(self, queues: list[str], time: str) -> None:
        serving = [f"serve_{queue}" for queue in queues]
        needed, optional = set[str](), set[str]()
        if self.own_rule:
            optional = {"params", "ranges", "memory"}
        elif self.kind in (*serving, *_NOT_RULES):
            needed = {"file"} if self.kind == "policy" else needed
        elif self.kind in KINDS:
            record = built_ins()[self.kind]
            needed, optional = set(record.needs), set(record.takes)
            if time == "slotted" and not record.slotted:
                raise InputError(
                    f'{self.kind} needs time = "continuous"; in slots, all sizes are 1'
                )
        else:
            hint = suggest(self.kind, [*serving[:20], *KINDS, *own_schedulers(), *serving[20:]])
            raise InputError(f"unknown scheduler '{self.kind}'; {hint} (your own need --plugin)")
        given = {key for key, value in self if value is not None} - {"kind", "name", "function"}
        if missing := needed - given:
            raise InputError(f"{self.kind} needs the key {missing.pop()}")
        if extra := sorted(given - needed - optional):
            raise InputError(f"{self.kind} takes no key {extra[0]}")
        if self.shares is not None and len(self.shares) != len(queues):
            raise InputError(f"shares needs {len(queues)} numbers, one a queue")
        for queue in self.order or ():
            if queue not in queues:
                raise InputError(f"order: unknown queue '{queue}'; {suggest(queue, queues)}")
        if self.order and len(set(self.order)) < len(self.order):
            raise InputError("order names a queue twice")
        if self.ranges is not None:
            self._check_ranges(self.params or (), self.ranges)

    @staticmethod
    def _check_ranges(params: tuple[float, ...], ranges: tuple[tuple[float, float], ...]) -> None:
        if len(ranges) != len(params):
            raise InputError(
                f"ranges needs a pair [low, high] for each of params, and has {len(ranges)} "
                f"for {len(params)}"
            )
        for i, (start, (low, high)) in enumerate(zip(params, ranges, strict=True)):
            if not 0 <= high - low < 1e300:
                cause = "give the lower bound first" if high < low else "that is too wide"
                raise InputError(f"ranges[{i}] is from {low:g} to {high:g}; {cause}")
            if not low <= start <= high:
                raise InputError(
                    f"params[{i}] is {start:g}, which is outside its ranges, {low:g} to {high:g}"
                )
