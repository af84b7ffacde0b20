"""Workers on a Dask cluster. Whatever goes wrong there is told in one line."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any

from queuesim.errors import InputError
from queuesim.storage.journal import code_version

ANSWER = 10  # seconds for the scheduler to answer, and for a first worker to join
RETURN = 30  # and for either to come back, once work has begun


class WorkersKilled(ChildProcessError):
    """Every worker that tried a task died."""


class Cluster:
    def __init__(self, address: str, client: Any) -> None:
        self.address, self._client = address, client
        self._executor = client.get_executor(pure=False)
        self._call = _checked_call(code_version())
        self._threads = 0
        self._asked, self._deadline = -float("inf"), time.monotonic() + ANSWER

    def submit(self, pickled: bytes) -> Future[Any]:
        future: Future[Any] = self._executor.submit(self._call, pickled)
        return future

    def result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise WorkersKilled(
                "every Dask worker that tried it died; a crash or a want of memory can do that, "
                "and their logs say which"
            ) from None
        except CancelledError:
            raise self.lost() from None

    def threads(self) -> int:
        """How many tasks can run at once. It raises once there have long been no workers."""
        if self._client.status != "running":
            raise self.lost()
        if (now := time.monotonic()) > self._asked + 1:
            self._asked, threads = now, None
            # A busy scheduler may answer next time. A closed client raises the last two.
            with suppress(OSError, AttributeError, RuntimeError):
                threads = sum(self._client.nthreads(callback_timeout=3).values())
            if threads:
                self._threads, self._deadline = threads, time.monotonic() + RETURN
            elif now > self._deadline:
                cause = "has lost all its workers" if self._threads else "has no workers"
                empty = ChildProcessError(f"the Dask cluster at {self.address} {cause}")
                raise self.lost() if threads is None else empty
        return max(self._threads, 1)  # an adaptive cluster starts workers only for a task

    def check_workers(self) -> None:
        """Refuse other code at once. Each task checks again, for workers that join later."""
        self._client.run(self._call, None)

    def lost(self) -> ConnectionError:
        return ConnectionError(
            f"the Dask scheduler at {self.address} has stopped, or has cancelled the work"
        )


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError(
            f'a cluster needs Dask ({error}): in the checkout, pip install ".[cluster]"'
        ) from None
    with _unlogged("distributed", "tornado", "asyncio"):
        try:
            client = Client(address, timeout=ANSWER, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        cluster = Cluster(address, client)
        try:
            cluster.check_workers()
            yield cluster
        except ImportError as error:
            raise InputError(f"the Dask workers at {address} cannot be used: {error}") from None
        except Exception as error:  # what a closed client raises differs between Dask's versions
            if isinstance(error, CommClosedError) or client.status != "running":
                raise cluster.lost() from None
            raise
        finally:
            with suppress(OSError):
                client.close(timeout=2)


def _checked_call(wanted: str) -> Callable[[bytes | None], Any]:
    """A nested function travels by value, so it runs where queuesim is older, or missing."""

    def call(pickled: bytes | None) -> Any:
        import pickle
        from importlib import import_module

        try:
            found = "queuesim " + import_module("queuesim.storage.journal").code_version()
        except (ImportError, AttributeError) as error:
            found = f"an older queuesim or none ({error})"
        if found != f"queuesim {wanted}":
            raise ImportError(
                f"one has {found}, and this is version {wanted}. Install the same on each"
            )
        try:
            work = pickle.loads(pickled) if pickled else int
        except Exception as error:
            raise ChildProcessError(
                f"a Dask worker cannot load the work: {type(error).__name__}: {error}. "
                "Whatever a plug-in imports must be installed on each worker"
            ) from None
        return work()

    return call


@contextmanager
def _unlogged(*names: str) -> Iterator[None]:
    """Dask logs a traceback for each fault that it also raises."""
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
