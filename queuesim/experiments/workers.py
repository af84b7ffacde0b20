"""Worker processes on this machine's other cores."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from queuesim import limits
from queuesim.errors import InputError

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs != -1 and not 1 <= jobs <= limits.JOBS:
        raise InputError(f"jobs must be from 1 to {limits.JOBS}, not {jobs}")


def count(jobs: int | None) -> int:
    """How many workers `jobs` stands for: by default, one a core."""
    if jobs == 1:
        return 1
    from joblib import effective_n_jobs

    return int(effective_n_jobs(jobs or -1))


def in_parallel(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    jobs: int | None = None,
    ordered: bool = False,
) -> Iterator[T]:
    """Yield each task's result as it comes."""
    tasks = list(tasks)
    if (workers := min(count(jobs), len(tasks))) <= 1:
        yield from (function(*task) for task in tasks)
        return
    with pool(workers) as executor:
        futures = [executor.submit(function, *task) for task in tasks]
        yield from (future.result() for future in (futures if ordered else as_completed(futures)))


@contextmanager
def pool(workers: int) -> Iterator[Executor]:
    """Processes that take functions by value, and are ended on leaving, even in mid-task."""
    from joblib.externals.loky import ProcessPoolExecutor

    with _quiet_trackers():
        executor = ProcessPoolExecutor(
            workers, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
        )
    try:
        with _holding_back_ctrl_c():
            executor.submit(int)  # which starts the workers
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _quiet_trackers() -> Iterator[None]:
    """Python and loky each start a process that frees semaphores after Ctrl-C or a kill.

    They warn of a leak as they do so, and only their environment can tell them not to.
    """
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, [before, "ignore:resource_tracker"]))
    try:
        if os.name == "posix":
            resource_tracker.ensure_running()
        yield
    finally:
        if before is None:
            del os.environ["PYTHONWARNINGS"]
        else:
            os.environ["PYTHONWARNINGS"] = before


@contextmanager
def _holding_back_ctrl_c() -> Iterator[None]:
    """Workers inherit this, or one that is still starting would print a traceback."""
    if os.name != "posix":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # standard output is for the answer, which the parent prints
    warnings.simplefilter("ignore")  # the parent has done such work, and given them once
    if os.name == "posix":  # elsewhere, a process keeps the id of a parent that has gone
        threading.Thread(target=watch, daemon=True).start()
