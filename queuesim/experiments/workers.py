"""Worker processes on this machine's other cores."""

import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from queuesim import limits
from queuesim.errors import InputError

T = TypeVar("T")

AHEAD = 2  # tasks under way for each worker, so that none waits for its next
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
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], jobs: int | None = None
) -> Iterator[T]:
    """Yield each task's result, in order."""
    tasks = list(tasks)
    if (workers := min(count(jobs), len(tasks))) <= 1:
        yield from (function(*task) for task in tasks)
        return
    waiting, unread = deque(tasks), deque[Future[T]]()
    with pool(workers) as submit:
        while waiting or unread:
            while waiting and sum(not future.done() for future in unread) < AHEAD * workers:
                unread.append(submit(function, *waiting.popleft()))
            if unread[0].done():
                yield unread.popleft().result()
            else:
                wait([future for future in unread if not future.done()], 0.1, FIRST_COMPLETED)


@contextmanager
def pool(workers: int) -> Iterator[Callable[..., Future[Any]]]:
    """Processes that take functions by value, and are ended on leaving, even in mid-task.

    This gives their `submit`. Keep at most `AHEAD` tasks a worker under way.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    # loky replaces a worker that has grown by 300 MB, and warns although no work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
    with _quiet_trackers():
        executor = ProcessPoolExecutor(
            workers, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
        )
    futures: deque[Future[Any]] = deque(maxlen=1)

    def submit(*call: Any) -> Future[Any]:
        futures.append(executor.submit(*call))
        return futures[-1]

    try:
        with _holding_back_ctrl_c():
            submit(int)  # which starts the workers
        yield submit
    finally:
        # loky's own thread crashes if workers are killed before it has queued the last task.
        deadline = time.monotonic() + 5
        while any(not (f.running() or f.done()) for f in futures) and time.monotonic() < deadline:
            time.sleep(0.002)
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
