"""The private parts of Numba that queuesim uses. setup.cfg bounds its version.

Numba's own cache lives beside the source, watches only the kernel's own file, and fails on a
damaged entry. This one is keyed by a fingerprint of all that the kernel refers to.
"""

import gc
import hashlib
import operator
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import ir
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompilerBase, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.untyped_passes import IRProcessing
from numba.extending import overload
from platformdirs import user_cache_path


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with _own_settings():
        made = numba.jit(function, nopython=True, **options)
    made.compile = _own_settings()(made.compile)
    return made


@contextmanager
def _own_settings() -> Iterator[None]:
    """Ignore two of the user's settings while we compile, and leave them as they were.

    Kernels wrap integers as Python does not, and a user's function must have its bounds checked.
    """
    with global_compiler_lock:
        numba.config.reload_config()
        theirs = numba.config.DISABLE_JIT, numba.config.BOUNDSCHECK
        numba.config.DISABLE_JIT, numba.config.BOUNDSCHECK = False, None
        collecting = gc.isenabled()
        gc.disable()  # which would take a tenth of the time, and find little
        try:
            yield
        finally:
            numba.config.DISABLE_JIT, numba.config.BOUNDSCHECK = theirs
            if collecting:
                gc.enable()


def address(dispatcher: Any, signature: Any) -> int:
    result = dispatcher.overloads[signature]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def cache_on_disk(dispatcher: Any, digest: str, tell: Callable[[bool], None]) -> None:
    dispatcher._cache = _Cache(dispatcher.py_func.__name__, digest, tell)


class Linked(Compiler):  # type: ignore[misc]
    """A pipeline for a function that only compiled code calls.

    Numba would optimise it, with all that it calls, and make machine code of that. Each caller
    would then do the same again, which takes five times as long as doing it once, in the kernel.
    """

    inlined = False

    def define_pipelines(self) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.inlined = self.inlined
        return super().define_pipelines()


class Inlined(Linked):
    inlined = True


class _Part(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        """With no machine code, there is nowhere to note the function's Python environment."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in () if self.inlined else module.functions:
            function.attributes.discard("alwaysinline")
        _keep_apart(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _keep_apart(module: Any) -> None:
    """Tell LLVM that no two fields of records overlap, nor arrays of two types, as C does.

    Otherwise it must read every field afresh after each write.
    """
    root, zero = module.add_metadata(["queuesim"]), llvm.IntType(64)(0)
    for access in (i for f in module.functions for block in f.blocks for i in block.instructions):
        if access.opname in ("load", "store") and (place := _place(access.operands[-1])):
            kind = module.add_metadata([place, root, zero])
            access.set_metadata("tbaa", module.add_metadata([kind, kind, zero]))


def _place(pointer: Any) -> str | None:
    """The field or the type of array that a pointer is into, by the way that Numba forms each."""
    if isinstance(pointer, llvm.GEPInstr):
        scalar = not isinstance(pointer.type.pointee, llvm.Aggregate)
        return str(pointer.type.pointee) if scalar and len(pointer.indices) == 1 else None
    if isinstance(pointer, llvm.CastInstr) and isinstance(at := pointer.operands[0], llvm.GEPInstr):
        record, offset = at.pointer.type.pointee, at.indices[-1]
        if isinstance(record, llvm.ArrayType) and isinstance(offset, llvm.Constant):
            return f"{record} + {offset.constant}"
    return None


class Branching(Compiler):  # type: ignore[misc]
    """A pipeline for a kernel whose loops mostly go round once, so that unrolling slows them."""

    def define_pipelines(self) -> Any:
        self.state.library = _Rolled(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _Rolled(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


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
