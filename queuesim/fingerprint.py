"""A digest of what a function does: its code, and every function and value that it refers to.

It tells one version of a plug-in from another in a result's id, so that a study never resumes from
points that other code made. Compiled code is cached under it too, since Numba freezes globals and
callees when it compiles, and notices no later change to them.
"""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = {"numpy", "numba", "llvmlite", "scipy", "pandas", "pydantic"}


def fingerprint(function: object) -> str:
    digest = hashlib.sha256()
    for part in _Walk().parts(function):
        digest.update(part if isinstance(part, bytes) else part.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()


def mentions(function: object, name: str) -> bool:
    """Whether the function, or one that it calls, uses this name."""
    return repr(name) in _Walk().parts(function)


def is_library(value: object) -> bool:
    """Whether a function, class or module comes with Python or with a numerical library."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    top = (name or "").partition(".")[0]
    if top in sys.stdlib_module_names:  # unless a user's own file has taken the name
        file = getattr(sys.modules.get(top), "__file__", None)
        return file is None or file.startswith((sysconfig.get_path("stdlib"), sys.base_prefix))
    return top in _LIBRARIES


def names_in(code: CodeType) -> list[str]:
    inner = (names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return sorted(set(code.co_names).union(*inner))


class _Walk:
    """Visits all that a value is made of, breadth first.

    Of a module, a class or a function, it takes the attributes that any code on the way names. So
    it follows `package.config.LIMIT`, also where a helper is handed `config` and reads the limit.
    """

    def __init__(self) -> None:
        self.numbers: dict[int, tuple[int, object]] = {}  # held, so that no id is used again
        self.names: set[str] = set()
        self.unread: list[dict[str, object]] = []  # the attributes that are not yet visited

    def parts(self, root: object) -> Iterator[str | bytes]:
        waiting = deque([root])
        while waiting:
            value = waiting.popleft()
            if isinstance(value, bytes):
                yield value
            elif value is None or isinstance(value, int | float | str):
                yield repr(value)
            elif id(value) in self.numbers:
                yield f"object {self.numbers[id(value)][0]}"
            else:
                if not isinstance(value, tuple):  # equal tuples are shared, or not, by chance
                    self.numbers[id(value)] = len(self.numbers), value
                waiting += (children := self._children(value))
                yield f"{type(value).__name__} of {len(children)}"
            if not waiting:
                for attributes in self.unread:
                    named = sorted(attributes.keys() & self.names)
                    waiting += [(name, attributes.pop(name)) for name in named]

    def _children(self, value: Any) -> list[object]:
        if type(value) in (tuple, list):
            return list(value)
        if isinstance(value, set | frozenset):
            return [*sorted(map(fingerprint, value))]
        if isinstance(value, Mapping) and is_library(type(value)):
            return list(value.items())
        if isinstance(value, CodeType):
            texts = (const for const in value.co_consts if isinstance(const, str))  # for getattr
            self.names.update(value.co_names, texts)
            return [value.co_code, *value.co_names, *value.co_consts]
        if isinstance(value, ModuleType):
            # What one of our packages holds depends on what has been imported so far.
            if not (is_library(value) or (_is_ours(value.__name__) and hasattr(value, "__path__"))):
                self._offer(vars(value))
            return [value.__name__]
        if isinstance(value, type | FunctionType) and is_library(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, type):
            return self._of_class(value)
        return _of_object(value)

    def _of_function(self, function: FunctionType) -> list[object]:
        self._offer(vars(function))
        code, scope = function.__code__, function.__globals__
        used = [(name, scope[name]) for name in names_in(code) if name in scope]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                used.append((name, cell.cell_contents))
        imported = [] if _is_ours(function.__module__) else _imports(code, scope)
        return [code, function.__defaults__, function.__kwdefaults__, *used, *imported]

    def _of_class(self, cls: type) -> list[object]:
        """Its methods always count, as Python calls some of them unnamed."""
        methods = {name: each for name, each in vars(cls).items() if isinstance(each, FunctionType)}
        self._offer({name: each for name, each in vars(cls).items() if name not in methods})
        bases = [base for base in cls.__bases__ if not _is_ours(base.__module__)]
        return [cls.__qualname__, getattr(cls, "_fields", None), *methods.items(), *bases]

    def _offer(self, attributes: Mapping[str, object]) -> None:
        self.unread.append({n: each for n, each in attributes.items() if not n.startswith("__")})


def _of_object(value: Any) -> list[object]:
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if wrapped := inspect.getattr_static(value, "__wrapped__", None) and value.__wrapped__:
        return [wrapped]
    try:
        # What pickle would store, which is walked here since pickle stores a function's name alone.
        recipe = value.__reduce_ex__(4)
    except Exception:  # such as an open file
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(recipe, str):
        return [getattr(value, "__module__", None), recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _imports(code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
    """The modules that code imports as it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(Exception):  # which the function will meet too, if it gets there
                yield __import__(step.argval, scope, None, names.argval, level.argval)
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield from _imports(const, scope)


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "queuesim"
