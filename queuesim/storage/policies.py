"""Policies as plain JSON. Loading runs no code."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from queuesim import limits
from queuesim.config.files import describe, read_text
from queuesim.config.plugins import own_functions
from queuesim.errors import InputError
from queuesim.learners import actor_critic
from queuesim.model.system import System
from queuesim.model.types import (
    Count,
    Dwell,
    Floats,
    Name,
    NonNegative,
    Number,
    Positive,
    Settings,
    Shares,
)
from queuesim.policies.built_in import record_of
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import HOOKS, SCALER, SCHEDULER, Hook, Rule
from queuesim.policies.policy import Decider, Kind, Mixture, Policy
from queuesim.storage.manifest import MANIFEST, read_file, read_manifest

FORMAT = 1
# Where a stored scheduler does not say whether it is built in, it is if it has one of these names.
_BUILT_IN_UNLESS_SAID = (
    *("serve", "lqf", "lcq", "max_weight", "random_ties", "random", "priority"),
    *("exhaustive", "round_robin", "oldest_first"),
)


class Setting(Settings):
    """What a policy's system told its rules, so that a caller need not."""

    channels: bool
    counts: tuple[Annotated[Count, Field(ge=1)], ...]  # the most servers of each pool
    rates: tuple[tuple[float, ...], ...]  # [pool, queue]
    # Only with a dispatcher or a scaler:
    speeds: tuple[tuple[NonNegative, ...], ...] | None = None  # [pool, queue]
    min_counts: tuple[Count, ...] | None = None
    unit: Positive | None = None  # the seconds in a unit of time


@dataclass(eq=False)
class QueuePolicy:
    """A policy, and the queues that it was made for. Release 0.1 stored no `setting`.

    A file has the keys for a dispatcher and a scaler only if it needs them. Releases that lack
    those decisions refuse the keys, and can still read the other files.
    """

    policy: Policy
    queues: list[str]
    setting: Setting | None = None

    @classmethod
    def on(cls, system: System, policy: Policy, unit: float | None = None) -> "QueuePolicy":
        keys = {"counts": system.counts.tolist(), "rates": system.pool_rates.tolist()}
        if policy.dispatches or policy.interval < math.inf:
            least = [pool.min_count if pool.max_count else pool.most for pool in system.pools]
            keys |= {"speeds": system.speeds.tolist(), "min_counts": least, "unit": unit}
        return cls(policy, system.names, Setting(channels=system.channels, **keys))

    def document(self) -> dict[str, Any]:
        policy = self.policy
        found = {"format": FORMAT, "queues": self.queues, "policy": encode(policy.scheduler)}
        if policy.dispatches:
            found["dispatcher"] = encode(policy.dispatcher)
        if policy.interval < math.inf:
            found["scaler"] = encode(policy.scaler)
        if self.setting:
            found["setting"] = self.setting.model_dump(mode="json", exclude_none=True)
        return found


@dataclass(eq=False)
class ControllerMixture:
    """A controller is a function, or a table of probabilities as [state, action]."""

    controllers: dict[str, Any]
    weights: Floats
    dwell: int = 1

    def document(self) -> dict[str, Any]:
        tables = {
            n: None if callable(c) else np.array(c).tolist() for n, c in self.controllers.items()
        }
        weights = self.weights.tolist()
        return {"format": FORMAT, "controllers": tables, "weights": weights, "dwell": self.dwell}


def read_policy(
    path: str | Path, controllers: Sequence[Callable[[Any], Any]] = ()
) -> QueuePolicy | ControllerMixture:
    path = Path(path)
    if (path / "optimal.json").exists():
        raise InputError(f"{path}: name one of its policies, optimal.json or best_mixture.json")
    path = path / "policy.json" if path.is_dir() else path
    text = read_text(path, limits.POLICY_BYTES)
    if path.with_name(MANIFEST).exists():  # then it must be the one that was stored with it
        manifest = read_manifest(path.parent)
        text = (
            read_file(path.parent, manifest, path.name) if path.name in manifest["files"] else text
        )
    try:
        document = json.loads(text)
        if not isinstance(document, dict) or "format" not in document:
            raise InputError("this is not a stored policy")
        if document["format"] != FORMAT:
            raise InputError(f"format {document['format']} needs a newer queuesim")
        if "controllers" in document:
            return _Controllers.model_validate(document).policy(controllers)
        stored = _Queues.model_validate(document)
        return QueuePolicy(stored.decode(), list(stored.queues), stored.setting)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error, keys=document)}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def encode(policy: Decider) -> dict[str, Any]:
    if isinstance(policy, Rule):
        key = "scheduler" if policy.hook == SCHEDULER else "rule"
        rule = {key: policy.kind, "params": list(policy.params), "memory": policy.memory}
        if policy.interval < math.inf:
            rule["interval"] = policy.interval
        return {"name": policy.name, **rule, "built_in": record_of(policy) is not None}
    return {
        "name": policy.name,
        "mixture": policy.kind,
        "dwell": policy.dwell,
        "parts": [encode(part) for part in policy.parts],
        "numbers": policy.numbers.tolist(),
    }


class _Node(Settings):
    name: Name
    scheduler: Name | None = None
    rule: Name | None = None  # in place of that, for a dispatcher or a scaler
    interval: Positive | None = None
    params: tuple[Number, ...] = ()
    memory: Annotated[Count, Field(le=4 * limits.POOLS * limits.QUEUES)] = 1
    built_in: bool | None = None
    mixture: Kind = "fixed"
    dwell: Dwell = 1
    parts: Annotated[tuple["_Node", ...], Field(max_length=limits.SCHEDULERS + 1)] = ()
    numbers: Any = ()

    def decode(self, hook: Hook, queues: int, depth: int = 0) -> Decider:
        """Compiled code trusts what this lets through."""
        if kind := self.scheduler or self.rule:
            return self._rule(hook, kind, queues)
        if depth >= limits.POLICY_DEPTH:
            raise InputError(f"mixtures are nested over {limits.POLICY_DEPTH} deep")
        numbers = np.array(self.numbers, np.float64)
        parts = tuple(part.decode(hook, queues, depth + 1) for part in self.parts)
        if self.mixture == "online":
            if not (parts and actor_critic.fits(numbers, queues)):
                raise InputError(f"the numbers of '{self.name}' do not fit an online mixture")
            return actor_critic.mixture(self.name, parts, numbers, self.dwell)
        axes = {"fixed": 1, "gated": 3, "table": 2 + 2 * queues}[self.mixture]
        sound = numbers.size and numbers.ndim == axes and numbers.shape[-1] == len(self.parts)
        if sound and self.mixture == "gated":
            sound = numbers.shape[1] in (1 + 2 * queues, 1 + 3 * queues)
            sound = sound and bool((np.abs(numbers) < 1e100).all())
        elif sound:
            sound = (numbers >= 0).all() and np.allclose(numbers.sum(axis=-1), 1)
        if not sound:
            raise InputError(f"the numbers of '{self.name}' do not fit a {self.mixture} mixture")
        return Mixture(self.name, parts, numbers, self.mixture, self.dwell)

    def _rule(self, hook: Hook, kind: str, queues: int) -> Rule:
        built_in = kind in _BUILT_IN_UNLESS_SAID if self.built_in is None else self.built_in
        if (hook == SCALER and not (built_in and kind == "fixed")) != bool(self.interval):
            raise InputError(f"'{self.name}' must have an interval if, and only if, it scales")
        numbers = self.params, self.memory, hook, self.interval or math.inf
        if not built_in:
            if kind not in own_functions(hook):
                raise InputError(
                    f"the {hook.name} '{kind}' is not built in; load its plug-in first"
                )
            if self.memory > limits.MEMORY:
                raise InputError(f"the memory of '{self.name}' is over {limits.MEMORY:,}")
            return Rule(self.name, kind, own_functions(hook)[kind], *numbers)
        if (record := built_ins(hook).get(kind)) is None:
            raise InputError(f"the {hook.name} '{kind}' needs a newer queuesim")
        if not record.fits(self.params, queues) or ("memory" in record.reads and not self.memory):
            raise InputError(f"the params of '{self.name}' do not fit {kind} on {queues} queues")
        return Rule(self.name, kind, record.function, *numbers)


class _Queues(Settings):
    format: Literal[1]
    queues: Annotated[tuple[Name, ...], Field(min_length=1)]
    policy: _Node
    dispatcher: _Node | None = None
    scaler: _Node | None = None
    setting: Setting | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        rates, counts = (self.setting.rates, self.setting.counts) if self.setting else ((), ())
        if list(map(len, rates)) != [len(self.queues)] * len(counts):
            raise ValueError("setting: needs a count and a rate for each queue, for every pool")
        if self.dispatcher or self.scaler:
            setting = self.setting
            speeds, least = (setting.speeds, setting.min_counts) if setting else (None, None)
            shapes = list(map(len, speeds or ())), len(least or ())
            if not counts or shapes != (list(map(len, rates)), len(counts)):
                raise ValueError("setting: needs speeds and min_counts for every pool")
        return self

    def decode(self) -> Policy:
        nodes = zip(HOOKS, [self.policy, self.dispatcher, self.scaler], strict=True)
        deciders = {hook.name: node.decode(hook, len(self.queues)) for hook, node in nodes if node}
        return Policy(self.policy.name, **deciders)


class _Controllers(Settings):
    format: Literal[1]
    controllers: dict[Name, tuple[Shares, ...] | None]
    weights: Shares
    dwell: Dwell = 1

    def policy(self, given: Sequence[Callable[[Any], Any]]) -> ControllerMixture:
        parts: list[Any] = [*(given or self.controllers.values())]
        if None in parts or not len(parts) == len(self.weights) == len(self.controllers):
            raise InputError(f"pass its controllers, in order: {', '.join(self.controllers)}")
        named = dict(zip(self.controllers, parts, strict=True))
        return ControllerMixture(named, np.array(self.weights), self.dwell)
