"""The private parts of Numba that queuesim uses. setup.cfg bounds its version.

Numba's own cache lives beside the source, watches only the kernel's own file, and fails on a
damaged entry. This one is keyed by a fingerprint of all that the kernel refers to.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled even under NUMBA_DISABLE_JIT, since kernels wrap integers as Python does not."""
    numba.config.DISABLE_JIT = False
    return numba.jit(function, nopython=True, **options)


def cache_on_disk(dispatcher: Any, digest: str, on_miss: Callable[[], None]) -> None:
    dispatcher._cache = _Cache(dispatcher.py_func.__name__, digest, on_miss)


class _Cache(NullCache):  # type: ignore[misc]
    """One file a signature. A file that cannot be read or written only costs a compilation."""

    def __init__(self, name: str, digest: str, on_miss: Callable[[], None]) -> None:
        self.name, self.digest, self.on_miss = name, digest, on_miss
        self.folder = Path(numba.config.CACHE_DIR or user_cache_path("queuesim"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            stored = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        self.on_miss()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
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
