"""Policies as plain JSON. Loading runs no code."""

import json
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
from queuesim.model.system import System
from queuesim.model.types import Count, Dwell, Floats, Name, Number, Settings, Shares
from queuesim.policies.built_in import record_of
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import SCHEDULER, Rule
from queuesim.policies.policy import Decider, Kind, Mixture
from queuesim.storage.manifest import MANIFEST, read_file, read_manifest

FORMAT = 1
# Where a stored scheduler does not say whether it is built in, it is if it has one of these names.
_BUILT_IN_UNLESS_SAID = (
    *("serve", "lqf", "lcq", "max_weight", "random_ties", "random", "priority"),
    *("exhaustive", "round_robin", "oldest_first"),
)


class Setting(Settings):
    """What a policy's system told its schedulers, so that a caller need not."""

    channels: bool
    counts: tuple[Annotated[Count, Field(ge=1)], ...]  # of each pool's servers
    rates: tuple[tuple[float, ...], ...]  # [pool, queue]


@dataclass(eq=False)
class QueuePolicy:
    """A policy, and the queues that it was made for. Release 0.1 stored no `setting`."""

    policy: Decider
    queues: list[str]
    setting: Setting | None = None

    @classmethod
    def on(cls, system: System, policy: Decider) -> "QueuePolicy":
        counts, rates = system.counts.tolist(), system.pool_rates.tolist()
        return cls(
            policy, system.names, Setting(channels=system.channels, counts=counts, rates=rates)
        )

    def document(self) -> dict[str, Any]:
        setting = {"setting": self.setting.model_dump(mode="json")} if self.setting else {}
        return {"format": FORMAT, "queues": self.queues, "policy": _encode(self.policy), **setting}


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
        return QueuePolicy(
            stored.policy.decode(len(stored.queues)), list(stored.queues), stored.setting
        )
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error, keys=document)}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _encode(policy: Decider) -> dict[str, Any]:
    if isinstance(policy, Rule):
        rule = {"scheduler": policy.kind, "params": list(policy.params), "memory": policy.memory}
        return {"name": policy.name, **rule, "built_in": record_of(policy) is not None}
    return {
        "name": policy.name,
        "mixture": policy.kind,
        "dwell": policy.dwell,
        "parts": [_encode(part) for part in policy.parts],
        "numbers": policy.numbers.tolist(),
    }


class _Node(Settings):
    name: Name
    scheduler: Name | None = None
    params: tuple[Number, ...] = ()
    memory: Annotated[Count, Field(le=4 * limits.POOLS * limits.QUEUES)] = 1
    built_in: bool | None = None
    mixture: Kind = "fixed"
    dwell: Dwell = 1
    parts: Annotated[tuple["_Node", ...], Field(max_length=limits.SCHEDULERS + 1)] = ()
    numbers: Any = ()

    def decode(self, queues: int, depth: int = 0) -> Decider:
        """Compiled code trusts what this lets through."""
        if self.scheduler is not None:
            return self._scheduler(self.scheduler, queues)
        if depth >= limits.POLICY_DEPTH:
            raise InputError(f"mixtures are nested over {limits.POLICY_DEPTH} deep")
        numbers = np.array(self.numbers, np.float64)
        axes = {"fixed": 1, "gated": 3, "table": 2 + 2 * queues}[self.mixture]
        sound = numbers.size and numbers.ndim == axes and numbers.shape[-1] == len(self.parts)
        if sound and self.mixture == "gated":
            sound = numbers.shape[1] in (1 + 2 * queues, 1 + 3 * queues)
            sound = sound and bool((np.abs(numbers) < 1e100).all())
        elif sound:
            sound = (numbers >= 0).all() and np.allclose(numbers.sum(axis=-1), 1)
        if not sound:
            raise InputError(f"the numbers of '{self.name}' do not fit a {self.mixture} mixture")
        parts = tuple(part.decode(queues, depth + 1) for part in self.parts)
        return Mixture(self.name, parts, numbers, self.mixture, self.dwell)

    def _scheduler(self, kind: str, queues: int) -> Rule:
        if not (kind in _BUILT_IN_UNLESS_SAID if self.built_in is None else self.built_in):
            if kind not in own_functions(SCHEDULER):
                raise InputError(f"the scheduler '{kind}' is not built in; load its plug-in first")
            if self.memory > limits.MEMORY:
                raise InputError(f"the memory of '{self.name}' is over {limits.MEMORY:,}")
            return Rule(self.name, kind, own_functions(SCHEDULER)[kind], self.params, self.memory)
        if (record := built_ins().get(kind)) is None:
            raise InputError(f"the scheduler '{kind}' needs a newer queuesim")
        if not record.fits(self.params, queues) or ("memory" in record.reads and not self.memory):
            raise InputError(f"the params of '{self.name}' do not fit {kind} on {queues} queues")
        return Rule(self.name, kind, record.function, self.params, self.memory)


class _Queues(Settings):
    format: Literal[1]
    queues: Annotated[tuple[Name, ...], Field(min_length=1)]
    policy: _Node
    setting: Setting | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        rates, counts = (self.setting.rates, self.setting.counts) if self.setting else ((), ())
        if list(map(len, rates)) != [len(self.queues)] * len(counts):
            raise ValueError("setting: needs a count and a rate for each queue, for every pool")
        return self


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
