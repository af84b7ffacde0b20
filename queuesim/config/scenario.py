"""A scenario: every key, its default, and the checks that span several keys."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from queuesim import limits
from queuesim.config.changes import change, in_order
from queuesim.config.files import describe
from queuesim.config.frozen import copied, frozen
from queuesim.config.spelling import respell
from queuesim.config.tables.fleet import check_fleet
from queuesim.config.tables.network import check_network
from queuesim.config.tables.rules import DispatcherEntry, Entry, ScalerEntry, SchedulerEntry
from queuesim.config.tables.sections import Labels, Learn, Plan, Simulate, Sweep
from queuesim.config.tables.study import Study
from queuesim.config.tables.tuning import check_tuning, tuned, tuned_entries
from queuesim.errors import InputError, at, suggest
from queuesim.model.arrivals.trace import Trace
from queuesim.model.keys import changed_keys
from queuesim.model.pools import Pool, Server
from queuesim.model.queues import Queue
from queuesim.model.tabular import Mdp
from queuesim.model.targets import Targets, check_targets
from queuesim.model.types import Count, Name, NonNegative, Positive, Settings, normalised
from queuesim.model.units import SECOND, Clock, PositiveTime, on_clock, slot_nanoseconds
from queuesim.policies.hooks import DISPATCHER, HOOKS, SCHEDULER, Hook

Group = Annotated[tuple[Name, ...], Field(min_length=1, max_length=limits.QUEUES)]
_SOME = Field(min_length=1, max_length=limits.SCHEDULERS)


@dataclass(frozen=True)
class _Origin:
    """The keys as the user gave them, and the file that held them."""

    keys: dict[str, Any] = field(default_factory=dict, compare=False)
    source: str | None = None
    folder: Path = Path()


class Scenario(Settings):
    """The keys of a scenario file, as keyword arguments. A scheduler may also be a function.

    ```python
    Scenario(queues=[{"arrivals": 0.3}, {"arrivals": 0.4}], schedulers=["lqf"], learn={})
    ```
    """

    name: Name = "scenario"
    labels: Labels | None = None
    seed: Count = 0
    time: Literal["slotted", "continuous"] = "slotted"
    discount: Annotated[Positive, Field(lt=1)] | None = None
    slot: str | float | None = None
    traffic: Positive = 1.0
    every: PositiveTime | None = None
    period: PositiveTime | None = None
    queues: Annotated[tuple[Queue, ...], Field(max_length=limits.QUEUES)] = ()
    server: Server = Field(default_factory=Server)
    servers: Annotated[tuple[Pool, ...], Field(min_length=1, max_length=limits.POOLS)] | None = None
    conflicts: Annotated[tuple[Group, ...], Field(max_length=limits.CONFLICT_GROUPS)] | None = None
    schedulers: Annotated[tuple[SchedulerEntry, ...], Field(max_length=limits.SCHEDULERS)] = Field(
        default_factory=lambda: (SchedulerEntry(kind="oldest_first"),)
    )
    dispatchers: Annotated[tuple[DispatcherEntry, ...], _SOME] = Field(
        default_factory=lambda: (DispatcherEntry(kind="shared"),)
    )
    scalers: Annotated[tuple[ScalerEntry, ...], _SOME] = Field(
        default_factory=lambda: (ScalerEntry(kind="fixed"),)
    )
    mdp: Mdp | None = None
    mixtures: Annotated[
        dict[Name, dict[Name, NonNegative]], Field(max_length=limits.SCHEDULERS)
    ] = {}
    targets: Targets | None = None
    simulate: Simulate = Field(default_factory=Simulate)
    learn: Learn | None = None
    sweep: Sweep | None = None
    study: Study | None = None
    plan: Plan | None = None
    _origin: _Origin = PrivateAttr(_Origin())
    _unit: float | None = PrivateAttr(None)

    def __init__(self, /, **keys: Any) -> None:
        keys = copied(keys)
        respell(Scenario, keys)
        clock = Clock(str(keys.get("time")) == "continuous", keys.get("slot"))
        try:
            with on_clock(clock):
                super().__init__(**copied(keys))
        except ValidationError as error:
            raise Invalid(error, keys) from None
        frozen(self)
        self._origin = _Origin(keys)
        if self.slot is not None or clock.named_unit:
            self._unit = clock.nanoseconds() / SECOND

    @property
    def unit(self) -> float | None:
        """The seconds in one unit of its time, or None if it gives no unit anywhere."""
        return self._unit

    @property
    def source(self) -> str | None:
        """The file or bundled name that it was loaded from."""
        return self._origin.source

    @property
    def folder(self) -> Path:
        """Where the files that it names are looked for."""
        return self._origin.folder

    def replace(self, changes: Mapping[str, Any]) -> "Scenario":
        """A validated copy, with keys changed as by `--set`: `replace({"server.count": 4})`."""
        keys = copied(self._origin.keys)
        for key, value in in_order(changes):
            with at(key):
                change(Scenario, keys, key, value)
        return from_file(keys, self.source, self.folder)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=dict(update or {}), deep=deep)
        keys = self._origin.keys | dict(update or {})  # or `replace` would undo the update
        copy._origin = _Origin(keys, self.source, self.folder)
        return copy

    def document(self) -> dict[str, Any]:
        """The scenario as plain data, with its defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)

    @field_validator("queues", "servers", mode="before")
    @classmethod
    def _numbered(cls, tables: Any, info: ValidationInfo) -> Any:
        if not isinstance(tables, list | tuple) or len(tables) > limits.QUEUES:
            return tables
        letter = str(info.field_name)[0]
        return [
            {"name": f"{letter}{i}", **table} if isinstance(table, dict) else table
            for i, table in enumerate(tables, 1)
        ]

    @field_validator("discount", mode="before")
    @classmethod
    def _discounts(cls, discount: Any) -> Any:
        if isinstance(discount, int | float) and discount == 1:
            raise ValueError("must be less than 1; for the long-run average, leave discount out")
        return discount

    @field_validator("slot", mode="before")
    @classmethod
    def _a_duration(cls, slot: Any) -> Any:
        if isinstance(slot, bool) or not isinstance(slot, str | int | float | None):
            raise ValueError('must be a duration such as "100ms", or a number of seconds')
        if slot is not None:
            slot_nanoseconds(slot)
        return slot

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mdp is None:
            self._check_queues()
            parts = [entry.label for entry in all_entries(self)]
        else:
            parts = self._check_mdp(self.mdp)
        for name, mixture in self.mixtures.items():
            with at(f"mixtures.{name}"):
                _check_mixture(mixture, parts)
        if self.mdp is None:
            self._check_lists()
        mixed = self.learn.over if self.learn else None
        with at("learn.over"):
            if mixed and self.mdp:
                raise ValueError("is for queues; an [mdp] mixes all its controllers")
            _check_names(mixed or (), parts)
        check_tuning(all_entries(self), self.learn, self.time, bool(self.mdp))
        dispatchers = [*self.dispatchers, *tuned_entries(all_entries(self), self.learn).values()]
        choosing = (e for e in dispatchers if e.hook == DISPATCHER)
        if self.conflicts and not all(e.is_built_in("shared", "admit") for e in choosing):
            raise ValueError("conflicts: cannot be combined with dispatchers that choose a server")
        rivals = [other.name or other.method for other in self.learn.compare] if self.learn else []
        optimal = [e.label for e in self.schedulers if e.kind == "optimal" and not e.function]
        taken = {"learned", "best_mixture", "optimal", "dwell"} - {"optimal"}.intersection(optimal)
        for name, count in Counter([*parts, *self.mixtures, *rivals]).items():
            if count > 1 or name in taken:
                cause = "is used twice" if count > 1 else "is reserved"
                lists = dict.fromkeys(e.hook.key for e in all_entries(self) if e.label == name)
                key = " and ".join(lists) or "schedulers"
                raise ValueError(f"{key}: the name '{name}' {cause}; give it another name")
        horizon, warmup = self.simulate.horizon, self.simulate.warmup
        for key in "horizon", "warmup", "block":
            if self.time == "slotted" and (value := getattr(self.simulate, key) or 0) % 1:
                raise ValueError(f"simulate.{key}: must be a whole number of slots, not {value}")
        if horizon and warmup and warmup >= horizon:
            raise ValueError("simulate.warmup: must be less than the horizon")
        if self.time == "slotted" and (horizon or 0) > limits.HORIZON:
            raise ValueError(f"simulate.horizon: is over the limit of {limits.HORIZON:,} slots")
        self._refuse_unused()
        return self

    def _refuse_unused(self) -> None:
        """A key that can change nothing was most likely meant to change something."""
        simulate, learn, causes = self.simulate, self.learn, dict[str, str]()
        arrivals = [queue.arrivals for queue in self.queues if queue.arrivals is not None]
        if not any(isinstance(each, Trace) for each in arrivals):
            if simulate.block:
                causes["simulate.block"] = "it is for resampling a log, and no queue has one"
            if learn and "holdout" in changed_keys(learn):
                causes["learn.holdout"] = "it is for splitting a log, and no queue has one"
        if learn and not learn.trains():
            for key in sorted({"holdout", "trials"}.intersection(changed_keys(learn))):
                causes[f"learn.{key}"] = f"{learn.method} learns while each replication runs"
        if learn and learn.name:
            causes["learn.name"] = "only the learners of compare can be named"
        if self.mdp and self.discount and simulate.warmup:
            causes["simulate.warmup"] = "a discounted reward counts from the start"
        if not arrivals and self.traffic != 1:
            causes["traffic"] = "it scales arrivals, and a closed network has none"
        for key, cause in causes.items():
            raise ValueError(f"{key}: has no effect, as {cause}; remove it")

    def _check_queues(self) -> None:
        only_tuning = self.learn and all("index" in each for each in tuned(self.learn).values())
        for key in ("queues",) if only_tuning else ("queues", "schedulers"):
            if not getattr(self, key):
                raise ValueError(f"{key}: is missing or empty")
        names = [queue.name for queue in self.queues]
        if self.servers and self.server != Server():
            raise ValueError(
                "server: give [server] for one pool or [[servers]] for several, not both"
            )
        keys = [f"servers[{i}]" for i in range(len(self.servers))] if self.servers else ["server"]
        pools = dict(zip(keys, _pools_given(self), strict=True))
        check_network(self.queues, pools, self.conflicts or (), self.time)
        check_targets(self.queues, self.targets, self.time)
        for hook in HOOKS:
            for i, entry in enumerate(entries(self, hook)):
                with at(f"{hook.key}[{i}]"):
                    entry.check(names, self.time)
        for key in "dispatchers", "scalers", "every", "period", "plan":
            if self.time == "slotted" and key in changed_keys(self):
                raise ValueError(f'{key}: need{"s" * (key[-1] != "s")} time = "continuous"')
        check_fleet(self.queues, pools, self.time, scales(self))
        if len(names) * self.simulate.replications > limits.QUEUE_REPLICATIONS:
            limit = f"{limits.QUEUE_REPLICATIONS:,}"
            raise ValueError(
                f"simulate.replications: times the queues is over the limit of {limit}"
            )
        if self.sweep:
            with at("sweep"):
                self.sweep.check(sum(queue.arrivals is not None for queue in self.queues))

    def _check_lists(self) -> None:
        named = all_entries(self)
        for name, mixture in self.mixtures.items():
            keys = list(dict.fromkeys(e.hook.key for e in named if e.label in mixture))
            if len(keys) > 1:
                raise ValueError(f"mixtures.{name}: has {keys[0]} and {keys[1]}; mix only one kind")
        if (policies := policy_count(self)) > limits.POLICIES:
            raise ValueError(
                f"schedulers, dispatchers and scalers: they combine into {policies:,} policies, "
                f"and the limit is {limits.POLICIES:,}"
            )
        if scales(self):
            check_worth(self)

    def _check_mdp(self, mdp: Mdp) -> list[str]:
        accepted = ("name", "labels", "seed", "time", "discount", "mdp", "mixtures", "simulate")
        for key in changed_keys(self):
            if key not in (*accepted, "learn", "study") and getattr(self, key):
                raise ValueError(f"{key}: has no place in a scenario with [mdp]")
        if self.time != "slotted":
            raise ValueError("time: an [mdp] has no continuous time")
        return list(mdp.controllers)


def entries(scenario: Scenario, hook: Hook) -> tuple[Entry, ...]:
    found: tuple[Entry, ...] = getattr(scenario, hook.key)
    return found


def named_entries(scenario: Scenario, hook: Hook) -> tuple[Entry, ...]:
    """A list that is left at its default gives up its name, such as `fixed`, to one of yours."""
    own = entries(scenario, hook)
    if hook == SCHEDULER or hook.key in changed_keys(scenario):
        return own
    taken = [entry.label for other in HOOKS if other != hook for entry in entries(scenario, other)]
    taken += [*scenario.mixtures, *(scenario.learn.methods() if scenario.learn else ())]
    return tuple(entry for entry in own if entry.label not in taken)


def all_entries(scenario: Scenario) -> list[Entry]:
    return [entry for hook in HOOKS for entry in named_entries(scenario, hook)]


def mixtures_of(scenario: Scenario, hook: Hook) -> dict[str, dict[str, float]]:
    """Those that join this hook's list."""
    labels = {entry.label for entry in named_entries(scenario, hook)}
    return {name: parts for name, parts in scenario.mixtures.items() if labels & parts.keys()}


def policy_count(scenario: Scenario) -> int:
    """How many a run compares, apart from those that it learns."""
    if scenario.mdp:
        return len(scenario.mdp.controllers) + len(scenario.mixtures)
    return math.prod(len(entries(scenario, h)) + len(mixtures_of(scenario, h)) for h in HOOKS)


def scales(scenario: Scenario) -> bool:
    return not all(entry.is_built_in("fixed") for entry in scenario.scalers)


def check_worth(scenario: Scenario) -> None:
    priced = any(pool.cost is not None for pool in _pools_given(scenario))
    if not (priced or scenario.targets or any(queue.targets for queue in scenario.queues)):
        raise InputError(
            "scalers: nothing says what fewer servers are worth; set targets, or server.cost"
        )


def pools_of(scenario: Scenario, grows: bool = False) -> tuple[Pool, ...]:
    """Where no scaler is listed, no pool has room to grow, unless a stored policy `grows` them."""
    pools = _pools_given(scenario)
    return pools if grows or scales(scenario) else tuple(pool.unscaled for pool in pools)


def _pools_given(scenario: Scenario) -> tuple[Pool, ...]:
    return scenario.servers or (Pool.model_construct(**dict(scenario.server)),)


def from_file(keys: dict[str, Any], source: str | None, folder: Path) -> Scenario:
    scenario = Scenario(**keys)
    scenario._origin = _Origin(scenario._origin.keys, source, folder)
    return scenario


class Invalid(InputError):
    def __init__(self, error: ValidationError, keys: dict[str, Any]) -> None:
        super().__init__(describe(error, keys=keys))
        self.error, self.keys = error, keys

    def __reduce__(self) -> tuple[Any, ...]:  # it may come back from a worker
        return InputError, self.args


def _check_names(names: Iterable[str], parts: list[str]) -> None:
    for name in names:
        if name not in parts:
            raise ValueError(f"'{name}' is not among those listed; {suggest(name, parts)}")


def _check_mixture(mixture: dict[str, float], parts: list[str]) -> None:
    _check_names((name for name in mixture if name != "dwell"), parts)
    if (dwell := mixture.get("dwell", 1)) % 1 or not 1 <= dwell <= 10**6:
        raise ValueError("dwell must be a whole number, from 1 to a million")
    with at("the weights"):
        normalised([weight for name, weight in mixture.items() if name != "dwell"])
