"""Compile with Numba on first use, so that importing a module costs nothing.

Python calls a `kernel`; kernels call `helper`s, which stay plain functions in Python.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

from queuesim.fingerprint import fingerprint

F = TypeVar("F", bound=Callable[..., Any])

_unregistered: list[tuple[Callable[..., Any], bool]] = []  # each with whether it is inlined
_watchers: list[Callable[[bool], None]] = []


@contextmanager
def watched(watcher: Callable[[bool], None]) -> Iterator[None]:
    """Call `watcher` with False when the cache lacks a kernel, and with True once it is built."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def _tell(done: bool) -> None:
    for watcher in _watchers:
        watcher(done)


def helper(function: F) -> F:
    """Let kernels call this function. It is inlined there."""
    _unregistered.append((function, True))
    return function


def subroutine(function: F) -> F:
    """A helper that is long and called from many places, where inlining would slow compiling."""
    _unregistered.append((function, False))
    return function


def kernel(function: F) -> F:
    """Compile this function when it is first called, and cache it on disk."""
    return cast(F, _Kernel(function))


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return cast(F, _Kernel(function, _nrt=False))


def event_kernel(function: F) -> F:
    """A lean kernel that handles one event at a time, and has no long loops."""
    return cast(F, _Kernel(function, _nrt=False, unroll=False))


def compiled(
    function: Callable[..., Any], cache: bool = True, unroll: bool = True, **options: Any
) -> Any:
    """The Numba dispatcher of a function."""
    from numba.extending import register_jitable

    from queuesim import numba_internals

    while _unregistered:
        callee, inlined = _unregistered.pop()
        pipeline = numba_internals.Inlined if inlined else numba_internals.Linked
        # Numba compiles a function anew for each set of options that its callers have.
        register_jitable(error_model="numpy", forceinline=True, pipeline_class=pipeline)(callee)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    digest = fingerprint((function, options))
    if not unroll:
        options["pipeline_class"] = numba_internals.Branching
    # Machine code is linked by name, so two versions of a function must not share one.
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    dispatcher = numba_internals.dispatcher(function, **options)
    if cache:
        numba_internals.cache_on_disk(dispatcher, digest, _tell)
    return dispatcher


class _Kernel:
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, options

    @cached_property
    def dispatcher(self) -> Any:
        return compiled(self.function, **self.options)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    def __reduce__(self) -> str:
        return self.function.__name__
