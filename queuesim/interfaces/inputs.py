"""What a caller gives a stored policy: checked where it is given, and named where it is missing."""

from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from queuesim.errors import InputError
from queuesim.fingerprint import mentions
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import State, frozen
from queuesim.policies.policy import Decider, Mixture

INPUTS = [name for name in State._fields if name not in ("random", "params", "memory", "queues")]
_LISTS = {"lengths": int, "backlog": int, "connected": bool, "ages": float, "sizes": float}


class Missing:
    """Stands for a field that was not given, and fails when it is used."""

    def __init__(self, name: str, what: str | None = None) -> None:
        self.name, self.what = name, what or name

    def __format__(self, _: str) -> str:
        return "unknown"

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        if self.name in ("positions", "activities"):
            raise InputError(
                "this policy sees all servers at once; list it in a scenario to run it"
            )
        raise InputError(f"this policy reads {self.what}; pass {self.name}= when you call it")

    def __getattr__(self, name: str) -> NoReturn:
        self.refuse()


_OPERATORS = "add sub mul truediv floordiv mod pow and or"
_USES = "getitem iter len array bool int float index lt le gt ge eq ne neg abs invert"
for _use in [*_USES.split(), *(side + name for side in ("", "r") for name in _OPERATORS.split())]:
    setattr(Missing, f"__{_use}__", Missing.refuse)


def checked_input(name: str, value: Any, queues: int) -> Any:
    kind = _LISTS.get(name, float if name == "time" else int)
    return as_numbers(name, value, kind, queues if name in _LISTS else None)


def as_numbers(name: str, value: Any, kind: type, count: int | None) -> Any:
    """A list of `count` numbers, or with None a single one. None may be negative."""
    shape = () if count is None else (count,)
    with suppress(TypeError, ValueError):
        numbers = np.array(value, np.float64)
        sound = numbers.shape == shape and np.isfinite(numbers).all() and (numbers >= 0).all()
        if sound and (kind is float or not (numbers % 1).any()) and not isinstance(value, str):
            return frozen(numbers.astype(kind)) if shape else value if kind is float else int(value)
    wanted = f"{count} {name}, none negative" if shape else f"a number for {name}"
    raise InputError(f"this policy needs {wanted}, not {value!r:.60}")


def plainly_read(policy: Decider) -> set[str]:
    """A user's scheduler may read more, by indexing the state."""
    if isinstance(policy, Mixture):
        own = {"fixed": set(), "online": {"backlog"}}.get(policy.kind, {"backlog", "connected"})
        return own.union(*map(plainly_read, policy.parts))
    record = record_of(policy)
    return set(
        record.reads if record else (n for n in policy.hook.fields if mentions(policy.function, n))
    )


def made_for_channels(policy: Decider, queues: int) -> bool:
    """As far as can be told of a policy that was stored without its setting."""
    if not isinstance(policy, Mixture):
        return policy.kind == "lcq" if record_of(policy) else mentions(policy.function, "connected")
    shape = policy.numbers.shape
    gated = policy.kind == "gated" and shape[1] > 1 + 2 * queues
    tabled = policy.kind == "table" and max(shape[1 + queues : -1]) > 1
    return gated or tabled or any(made_for_channels(part, queues) for part in policy.parts)
