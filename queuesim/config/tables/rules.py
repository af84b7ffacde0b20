"""A scenario's lists of schedulers, dispatchers and scalers."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from queuesim import limits
from queuesim.config.files import describe
from queuesim.config.plugins import own_functions
from queuesim.errors import InputError, at, suggest
from queuesim.model.types import (
    Count,
    File,
    Name,
    NonNegative,
    Number,
    Positive,
    Settings,
    normalised,
)
from queuesim.model.units import PositiveTime, Time, in_units
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import DISPATCHER, SCALER, SCHEDULER, Function, Hook

Bound = Annotated[Number, BeforeValidator(in_units)]  # of a range, which may be of a time


def kinds(hook: Hook) -> dict[str, str]:
    """Every kind that comes with queuesim, apart from serve_<queue>, and what it is."""
    records = {name: record for name, record in built_ins(hook).items() if record.listed}
    found = {name: str(r.function.__doc__).partition("\n")[0] for name, r in records.items()}
    if hook == SCHEDULER:
        found["optimal"] = "The exact solver's policy."
    return found | {"policy": "A stored policy, from its `file`."}


class Entry(Settings):
    """One of a list: a name, a table or, from Python, a function or a loaded policy."""

    hook: ClassVar[Hook]

    kind: Name
    name: Name | None = None
    file: File | None = None
    params: tuple[Number, ...] | None = None
    ranges: tuple[tuple[Bound, Bound], ...] | None = None
    memory: Annotated[Count, Field(le=limits.MEMORY)] | None = None
    function: Callable[..., Any] | None = Field(default=None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _as_table(cls, entry: Any) -> Any:
        entry = {"kind": entry} if isinstance(entry, str) or callable(entry) else entry
        if isinstance(entry, dict) and callable(function := entry.get("kind")):
            name = getattr(function, "__name__", type(function).__name__)
            return {**entry, "kind": name, "function": function}
        return entry

    @property
    def own_rule(self) -> Function | None:
        """The user's function, which takes the place of any built-in of its name."""
        return self.function or own_functions(self.hook).get(self.kind)

    def __getstate__(self) -> dict[Any, Any]:
        """A worker has no plug-ins registered, so a user's function travels with its name."""
        return super().__getstate__() | {"__dict__": vars(self) | {"function": self.own_rule}}

    @property
    def label(self) -> str:
        return self.name or self.kind

    def is_built_in(self, *kinds: str) -> bool:
        return self.kind in kinds and not self.own_rule

    def number(self, key: str) -> float | None:
        """One of a built-in rule's `keys`, if it was given."""
        return getattr(self, key)  # type: ignore[no-any-return]

    def check(self, queues: list[str], time: str) -> None:
        given = {key for key, value in self if value is not None} - {"kind", "name", "function"}
        needed, optional = self._keys(queues, time)
        if missing := needed - given:
            raise InputError(f"{self.kind} needs the key {missing.pop()}")
        if extra := sorted(given - needed - optional):
            raise InputError(f"{self.kind} takes no key {extra[0]}")
        if self.ranges is not None:
            _check_ranges(self.ranges, self._starts())
            if not self.own_rule:
                self._check_bounds(queues, time)

    def _starts(self) -> dict[str, float | None]:
        """The numbers that `ranges` are for, by name, as far as the table gives them."""
        if self.own_rule:
            return {f"params[{i}]": start for i, start in enumerate(self.params or ())}
        return {key: self.number(key) for key in built_ins(self.hook)[self.kind].tunable}

    def _check_bounds(self, queues: list[str], time: str) -> None:
        """Each must be a value that its key could have."""
        table = self.model_dump(exclude_none=True, exclude={"ranges"})
        for bounds in zip(*self.ranges or (), strict=True):
            keys = table | dict(zip(self._starts(), bounds, strict=True))
            with at("ranges"):
                try:
                    self.model_validate(keys).check(queues, time)
                except ValidationError as error:
                    raise InputError(describe(error, keys=keys)) from None

    def _keys(self, queues: list[str], time: str) -> tuple[set[str], set[str]]:
        """Those that its kind needs, and those that it may have."""
        hook, others = self.hook, self._other_kinds(queues)
        if self.own_rule:
            return set(), {"params", "ranges", "memory", "interval"}
        if self.kind in (*others, "policy"):
            return {"file"} if self.kind == "policy" else set(), set()
        if self.kind not in kinds(hook):
            known = [*others[:20], *kinds(hook), *own_functions(hook), *others[20:]]
            hint = suggest(self.kind, known)
            raise InputError(f"unknown {hook.name} '{self.kind}'; {hint} (your own need --plugin)")
        record = built_ins(hook)[self.kind]
        if time == "slotted" and not record.slotted:
            raise InputError(f'{self.kind} needs time = "continuous"; in slots, all sizes are 1')
        needed = {name for name, key in record.keys.items() if key.default is None}
        tunable = {"ranges"} if record.tunable else set()
        return needed.union(record.needs), tunable.union(record.keys, record.takes)

    def _other_kinds(self, queues: list[str]) -> list[str]:
        return []


class SchedulerEntry(Entry):
    hook = SCHEDULER

    shares: tuple[NonNegative, ...] | None = None
    order: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    ties: Literal["lowest", "random"] | None = None

    @field_validator("shares")
    @classmethod
    def _chances(cls, shares: tuple[float, ...] | None, info: ValidationInfo) -> Any:
        return normalised(shares) if shares and info.data.get("kind") == "random" else shares

    def check(self, queues: list[str], time: str) -> None:
        super().check(queues, time)
        if self.shares is not None and len(self.shares) != len(queues):
            raise InputError(f"shares needs {len(queues)} numbers, one a queue")
        for queue in self.order or ():
            if queue not in queues:
                raise InputError(f"order: unknown queue '{queue}'; {suggest(queue, queues)}")
        if self.order and len(set(self.order)) < len(self.order):
            raise InputError("order names a queue twice")

    def _other_kinds(self, queues: list[str]) -> list[str]:
        return ["optimal", *(f"serve_{queue}" for queue in queues)]


class DispatcherEntry(Entry):
    hook = DISPATCHER

    choices: Annotated[Count, Field(ge=1, le=1000)] | None = None
    below: NonNegative | None = None


class ScalerEntry(Entry):
    hook = SCALER

    interval: PositiveTime | None = None
    target: Positive | None = None
    metric: Literal["utilisation", "backlog"] | None = None
    window: Time | None = None
    beta: Number | None = None

    def number(self, key: str) -> float | None:
        return self.metric == "backlog" if key == "metric" else super().number(key)

    def check(self, queues: list[str], time: str) -> None:
        super().check(queues, time)
        if self.metric == "backlog" and self.target is None:
            raise InputError('metric = "backlog" needs a target, in jobs for each server')
        if self.metric != "backlog" and (self.target or 0) > 1:
            raise InputError(f"target is a utilisation, from 0 to 1, not {self.target:g}")


def _check_ranges(ranges: tuple[tuple[float, float], ...], starts: dict[str, float | None]) -> None:
    if len(ranges) != len(starts):
        each = "params" if "params[0]" in starts or not starts else " and ".join(starts)
        raise InputError(
            f"ranges needs a pair [low, high] for each of {each}, and has {len(ranges)} "
            f"for {len(starts)}"
        )
    for i, ((name, start), (low, high)) in enumerate(zip(starts.items(), ranges, strict=True)):
        if not 0 <= high - low < 1e300:
            cause = "give the lower bound first" if high < low else "that is too wide"
            raise InputError(f"ranges[{i}] is from {low:g} to {high:g}; {cause}")
        if start is not None and not low <= start <= high:
            raise InputError(
                f"{name} is {start:g}, which is outside its ranges, {low:g} to {high:g}"
            )
