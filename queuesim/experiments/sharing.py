"""Finish the numbered tasks of a sweep or a study: here, on other cores or on a cluster.

Each result goes into the journal as it comes, and what the journal already holds is not done again.
"""

import copy
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from queuesim.errors import InputError
from queuesim.experiments import workers
from queuesim.experiments.cluster import WorkersKilled, connect
from queuesim.storage.journal import Journal, Row

T = TypeVar("T")
Work = Callable[[], Row]
Batch = dict[int, Work]  # tasks that travel together, by their numbers
Outcomes = dict[int, Row | str]  # a result, or why there is none

HEAD_START = 1.0  # seconds of work here before workers are started
DEADLY = 3  # batches that may kill their Dask workers before the whole is given up


class Resources(NamedTuple):
    jobs: int | None = None  # processes; by default, one a core
    cluster: str | None = None  # the address of a Dask scheduler, in place of those
    journal: Path | None = None


def finish(
    batches: Iterable[Iterable[int]],
    task: Callable[[int], Work],
    label: Callable[[int], str],
    resources: Resources,
    progress: Callable[[float], None],
) -> tuple[dict[int, Row], dict[int, str]]:
    """The tasks' results, and the errors of those that failed, both in order of number.

    `batches` holds every task's number. `task` makes one ready when its turn comes, so that few are
    in memory at once, and `label` names it in an error. If all fail, the first error is raised.
    """
    agenda = _Agenda(batches, task, Journal(resources.journal), progress)
    if agenda.waiting and resources.cluster is not None:
        _on_cluster(agenda, resources.cluster)
    elif agenda.waiting and (count := workers.count(resources.jobs)) > 1:
        _here_then_on_workers(agenda, count)
    else:
        while batch := agenda.take(dict):
            agenda.keep(_attempt(batch))
    failed = {number: f"{label(number)}: {why}" for number, why in sorted(agenda.failed.items())}
    if not agenda.journal.done:
        raise (ChildProcessError if agenda.deadly else InputError)(failed[min(failed)])
    return dict(sorted(agenda.journal.done.items())), failed


class _Agenda:
    """What is left and what is done. Two threads may use it."""

    def __init__(
        self,
        batches: Iterable[Iterable[int]],
        task: Callable[[int], Work],
        journal: Journal,
        progress: Callable[[float], None],
    ) -> None:
        self.journal, self._task, self._progress = journal, task, progress
        left = ([number for number in batch if number not in journal.done] for batch in batches)
        self.waiting = deque(filter(None, left))
        self.failed: dict[int, str] = {}
        self.deadly = 0  # batches that killed their workers
        self._size = len(journal.done) + sum(map(len, self.waiting))
        self._lock = threading.Lock()
        self.keep({})

    def take(self, pack: Callable[[Batch], T]) -> T | None:
        """The next batch. Tasks share objects, so one thread at a time may `pack` a copy."""
        with self._lock:
            if not self.waiting:
                return None
            batch = {number: self._task(number) for number in self.waiting.popleft()}
            try:
                return pack(batch)
            except (TypeError, pickle.PicklingError) as error:
                raise InputError(
                    f"a scheduler or learner cannot be sent to workers ({error}); set jobs to 1"
                ) from None

    def keep(self, outcomes: Outcomes) -> None:
        with self._lock:
            for number, outcome in outcomes.items():
                if isinstance(outcome, str):
                    self.failed[number] = outcome
                else:
                    self.journal.add(number, outcome)
            self._progress((len(self.journal.done) + len(self.failed)) / self._size)


def _here_then_on_workers(agenda: _Agenda, count: int) -> None:
    """Workers take seconds to start, so this process works until one of them has a result."""
    relieved, finished, abandoned = threading.Event(), threading.Event(), threading.Event()

    def collect(future: Future[Outcomes], numbers: list[int]) -> Outcomes:
        relieved.set()
        return future.result()

    def room() -> int:
        if abandoned.is_set():
            raise InterruptedError  # which ends the workers; nobody reads it
        return workers.AHEAD * count

    def delegate() -> None:
        if finished.wait(HEAD_START) or not (left := len(agenda.waiting)):
            return
        with workers.pool(min(count, left)) as submit:
            ready = submit(_warm_up)
            while not ready.done():
                if finished.wait(0.02):
                    return
            _hand_out(agenda, partial(submit, _unpickled), collect, room)

    with ThreadPoolExecutor(1) as thread:
        helper = thread.submit(delegate)
        try:
            while not (relieved.is_set() or helper.done()) and (batch := agenda.take(_copied)):
                agenda.keep(_attempt(batch))
            finished.set()
            helper.result()
        finally:
            finished.set()
            abandoned.set()


def _on_cluster(agenda: _Agenda, address: str) -> None:
    """Dask blames all that a dead worker held, so each of those batches is tried again alone."""
    suspects: set[int] = set()  # by their first numbers

    def collect(future: Future[Outcomes], numbers: list[int]) -> Outcomes:
        alone = numbers[0] in suspects
        suspects.discard(numbers[0])
        try:
            outcomes: Outcomes = cluster.result(future)
        except WorkersKilled as error:
            if not alone:
                suspects.add(numbers[0])
                agenda.waiting.appendleft(numbers)
                return {}
            agenda.deadly += 1
            if agenda.deadly == DEADLY:
                raise WorkersKilled(f"gave up after {DEADLY} points; at each, {error}") from None
            outcomes = dict.fromkeys(numbers, str(error))
        return outcomes

    def room() -> int:
        threads = cluster.threads()
        return 1 if suspects else workers.AHEAD * threads

    with connect(address) as cluster:
        _hand_out(agenda, cluster.submit, collect, room)


def _hand_out(
    agenda: _Agenda,
    submit: Callable[[bytes], Future[Outcomes]],
    collect: Callable[[Future[Outcomes], list[int]], Outcomes],
    room: Callable[[], int],
) -> None:
    """Keep as many batches under way as there is `room` for, which raises to give up."""
    under_way: dict[Future[Outcomes], list[int]] = {}
    while True:
        most = room()
        while len(under_way) < most and (taken := agenda.take(_pickled)):
            numbers, pickled = taken
            under_way[submit(pickled)] = numbers
        if not under_way:
            return
        for future in wait(under_way, 0.1, FIRST_COMPLETED).done:
            agenda.keep(collect(future, under_way.pop(future)))


def _attempt(batch: Batch) -> Outcomes:
    outcomes: Outcomes = {}
    for number, work in batch.items():
        try:
            outcomes[number] = work()
        except (InputError, MemoryError) as error:  # one bad point must not lose the rest
            outcomes[number] = str(error) or "out of memory"
    return outcomes


def _copied(batch: Batch) -> Batch:
    return copy.deepcopy(batch)


def _pickled(batch: Batch) -> tuple[list[int], bytes]:
    return list(batch), cloudpickle.dumps(partial(_attempt, batch))


def _unpickled(pickled: bytes) -> Any:
    return pickle.loads(pickled)()


def _warm_up() -> None:
    for module in "queuesim.experiments.running", "queuesim.compiled":
        import_module(module)
