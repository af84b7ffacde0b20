"""The private parts of Numba that queuesim uses. setup.cfg bounds its version.

Numba's own cache lives beside the source, watches only the kernel's own file, and fails on a
damaged entry. This one is keyed by a fingerprint of all that the kernel refers to.
"""

import hashlib
import operator
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import ir
from numba.core.caching import NullCache
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder, run_frontend
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.untyped_passes import IRProcessing
from numba.extending import overload
from platformdirs import user_cache_path


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled even under NUMBA_DISABLE_JIT, since kernels wrap integers as Python does not."""
    numba.config.DISABLE_JIT = False
    return numba.jit(function, nopython=True, **options)


def address(dispatcher: Any, signature: Any) -> int:
    result = dispatcher.overloads[signature]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def attributes_read(function: Any, place: int = 0, depth: int = 0) -> set[str] | None:
    """The attributes of one argument that a function reads; None if it may do more with it."""
    function = getattr(function, "py_func", function)
    if (
        not isinstance(function, FunctionType)
        or place >= function.__code__.co_argcount
        or depth > 8
    ):
        return None
    try:
        code = run_frontend(function)
    except Exception:  # it will not compile either
        return None
    name, found = function.__code__.co_varnames[place], set[str]()
    for statement in (each for block in code.blocks.values() for each in block.body):
        value: Any = getattr(statement, "value", None)
        if isinstance(value, ir.Arg) or name not in [each.name for each in statement.list_vars()]:
            continue
        if not isinstance(statement, ir.Assign) or statement.target.name == name:
            return None
        if getattr(value, "op", "") == "getattr":
            found.add(value.attr)
        elif getattr(value, "op", "") == "call" and not (value.kws or value.vararg):
            (definition, *others) = code._definitions[value.func.name]
            callee = None if others else getattr(definition, "value", None)
            places = [i for i, argument in enumerate(value.args) if argument.name == name]
            for inner in [attributes_read(callee, i, depth + 1) for i in places] or [None]:
                if inner is None:
                    return None
                found |= inner
        else:
            return None
    return found


def cache_on_disk(dispatcher: Any, digest: str, tell: Callable[[bool], None]) -> None:
    dispatcher._cache = _Cache(dispatcher.py_func.__name__, digest, tell)


class StrictDivision(CompilerBase):  # type: ignore[misc]
    """A pipeline in which dividing an array by zero raises, as dividing a number does."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckDivisors, IRProcessing)
        passes.finalize()
        return [passes]


class _CheckDivisors(FunctionPass):  # type: ignore[misc]
    _name = "check_divisors"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                value, place = statement.value, statement.loc
                if (
                    getattr(value, "op", "") in ("binop", "inplace_binop")
                    and value.fn in _DIVISIONS
                ):
                    check, unused = (block.scope.make_temp(place) for _ in range(2))
                    call = ir.Expr.call(check, [value.lhs, value.rhs], (), place)
                    at = [each is statement for each in block.body].index(True)
                    block.body[at:at] = [
                        ir.Assign(ir.Global("check", _check_divisor, place), check, place),
                        ir.Assign(call, unused, place),
                    ]
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


def _check_divisor(dividend, divisor):  # type: ignore[no-untyped-def]
    """Called with types, it gives the check for them."""
    if not any(isinstance(each, numba.types.Array) for each in (dividend, divisor)):
        return lambda dividend, divisor: None

    def check(dividend, divisor):  # type: ignore[no-untyped-def]
        if np.any(divisor == 0):
            raise ZeroDivisionError

    return check


_DIVISIONS = {getattr(operator, i + op) for i in ("", "i") for op in ("truediv", "floordiv", "mod")}
register_pass(mutates_CFG=False, analysis_only=False)(_CheckDivisors)
overload(_check_divisor, jit_options={"forceinline": True})(_check_divisor)


class _Cache(NullCache):  # type: ignore[misc]
    """One file a signature. A file that cannot be read or written only costs a compilation."""

    def __init__(self, name: str, digest: str, tell: Callable[[bool], None]) -> None:
        self.name, self.digest, self.tell = name, digest, tell
        self.folder = Path(numba.config.CACHE_DIR or user_cache_path("queuesim"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            stored = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        self.tell(False)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        self.tell(True)
        if result.library.has_dynamic_globals:
            return
        data = numba.core.serialize.dumps(result._reduce())
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(file.name, self._path(signature, result.codegen))

    def _path(self, signature: Any, codegen: Any) -> Path:
        machine = numba.__version__, sys.version, codegen.magic_tuple()
        key = repr([self.digest, machine, [_layout(kind) for kind in signature]])
        return self.folder / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


def _layout(kind: Any) -> Any:
    """A type in full: Numba's name for a named tuple leaves out its fields and its module."""
    if isinstance(kind, numba.types.CPointer):
        return _layout(kind.dtype)
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class.__module__, kind.fields, [_layout(each) for each in kind]
    return str(kind)
