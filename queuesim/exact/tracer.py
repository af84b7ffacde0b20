"""A state that notes what a scheduler reads, and a random number that is never drawn.

The number stands for all of [low, high). A comparison that falls inside lowers `high`, so one
call covers an interval on which the answer is constant, and the next call starts where it ends.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from queuesim.model.types import Floats
from queuesim.policies.hooks import State, frozen

_HIDDEN = {
    "time": "reads state.time, which the exact model has no place for",
    "memory": "uses state.memory, which the exact model has no place for",
    "ages": "reads state.ages, but the exact model keeps only the queues' lengths",
    "sizes": "reads state.sizes, but the exact model keeps only the queues' lengths",
    "work": "goes by the work done so far, which the exact model has no place for",
}
_RANDOM = (
    "does more with state.random than compare it with numbers (<, <=, >, >=), "
    "which is all that the solver can follow"
)
_BELOW: dict[Any, bool] = {
    np.less: True,
    np.less_equal: True,
    np.greater: False,
    np.greater_equal: False,
}


class Missing(Exception):
    """The states lack something that a policy needs, and could be laid out anew to hold it."""


class Refused(BaseException):
    """Stops the scheduler. Should it catch even this, `Reads.refusal` still tells."""


class Reads:
    """What the scheduler is shown, and what it has done with it."""

    def __init__(self, params: Floats, observed: Any) -> None:
        self.params, self.observed = params, observed
        self.shown: dict[str, Any] = {}  # each field that was read, in every state
        self.row = 0
        self.low, self.high = 0.0, 1.0
        self.refusal: str | None = None
        self.missing: Missing | None = None

    def show(self, name: str) -> Any:
        if name not in self.shown:
            try:
                values = getattr(self.observed, name, None)
            except Missing as missing:
                self.missing = missing
                self.refuse(f"reads state.{name}, which this model was built without")
            if values is None:
                self.refuse(_HIDDEN[name])
            self.shown[name] = values.tolist() if values.ndim == 1 else frozen(values)
        return self.shown[name][self.row]

    def refuse(self, cause: str) -> NoReturn:
        self.refusal = self.refusal or cause
        raise Refused


class Uniform:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads

    def __lt__(self, bound: Any) -> Any:
        reads = self._reads
        if bound is self:  # np.searchsorted asks this
            return False
        if isinstance(bound, np.ndarray):
            return np.array([self < each for each in bound.flat]).reshape(bound.shape)
        if not isinstance(bound, float | int | Real | np.bool_) or bound != bound:
            reads.refuse(_RANDOM)
        if reads.low < float(bound) < reads.high:
            reads.high = float(bound)
        return reads.low < float(bound)

    def __gt__(self, bound: Any) -> Any:
        return bound is not self and (self < bound) ^ True

    def __le__(self, bound: Any) -> Any:
        return bound is self or self < bound  # no other equality has a chance

    def __ge__(self, bound: Any) -> Any:
        return bound is self or self > bound

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc not in _BELOW or method != "__call__" or options:
            self._refuse()
        first = inputs[0] is self
        bound = np.asarray(inputs[first])
        return (self < bound if _BELOW[ufunc] == first else self > bound)[()]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # NumPy looks for its protocols
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: Any) -> NoReturn:
        self._reads.refuse(_RANDOM)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow"):
    setattr(Uniform, f"__{_name}__", Uniform._refuse)
    setattr(Uniform, f"__r{_name}__", Uniform._refuse)
for _name in ("eq", "ne", "hash", "bool", "int", "float", "index", "neg", "pos", "abs", "round"):
    setattr(Uniform, f"__{_name}__", Uniform._refuse)
for _name in ("trunc", "floor", "ceil", "str", "format"):
    setattr(Uniform, f"__{_name}__", Uniform._refuse)


def _watched(name: str) -> property:
    return property(lambda tracer: tracer._reads.show(name))


class Tracer:
    """Stands in for `State`."""

    _reads: Reads
    _fields = State._fields

    def __init__(self, reads: Reads) -> None:
        queues = range(reads.observed.backlog.shape[1])
        vars(self).update(_reads=reads, params=reads.params, random=Uniform(reads), queues=queues)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"'State' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("can't set attribute")

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return tuple(getattr(self, name) for name in State._fields[index])
        return getattr(self, State._fields[index])

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in State._fields)

    def _replace(self, **fields: Any) -> Any:
        """As on a named tuple: a rule may hand another one an altered state."""
        return type(
            "Tracer", (type(self),), {k: property(_constant(v)) for k, v in fields.items()}
        )(self._reads)


for _name in set(State._fields) - {"params", "random", "queues"}:
    setattr(Tracer, _name, _watched(_name))


def _constant(value: Any) -> Any:
    return lambda _: value
