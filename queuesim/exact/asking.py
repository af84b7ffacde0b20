"""Turn a scheduler into a table of probabilities by calling it, or say why that cannot be done."""

import pickle
import random
from dataclasses import replace
from typing import Any, Final, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from queuesim.errors import InputError, SchedulerError
from queuesim.exact.compiling import choices, compiles, params_of
from queuesim.exact.laws import RUN
from queuesim.exact.spy import Notes, Refused, Spy
from queuesim.fingerprint import fingerprint, mentions
from queuesim.model.types import Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import Scheduler, State
from queuesim.policies.policy import Mixture

_PIECES: Final = 1_000
_REPEATS: Final = 64
_COMPILED: Final = 40_000  # the calls from which a built-in scheduler is worth compiling
_ENTROPY: Final = ("default_rng", "SystemRandom", "urandom")
_NO_STATE: Final = State._make([0] * len(State._fields))  # `Scheduler.ask` reads only its time
_OWN_RANDOM: Final = "draws random numbers of its own rather than compare state.random"
_calls: WeakKeyDictionary[Scheduler, int] = WeakKeyDictionary()


class Seen(Protocol):
    """What a scheduler may see. Each field of `State` is an attribute, with one row a state."""

    @property
    def backlog(self) -> Ints: ...


class Unsolvable(InputError):
    """One policy has no exact value, which does not keep the others from theirs."""

    for_size = False  # whether more states might have given it one


def tabulate(scheduler: Scheduler, seen: Seen) -> tuple[Floats, set[str]]:
    """The [state, action] probabilities, and the fields that they depend on."""
    asker, own = _Asker(scheduler, seen), record_of(scheduler) is None
    if own and any(mentions(asker.rule, name) for name in _ENTROPY):
        raise refusal(scheduler, _OWN_RANDOM)
    before = _surroundings(asker.rule) if own else None
    asker.answer(0)
    asker.check(before)  # now too, as a counter may have come round again by the end
    while True:
        # States that agree on all that the scheduler reads need one call between them.
        fields = set(asker.notes.shown)
        rows, groups = _distinct(seen, fields)
        _calls[scheduler] = _calls.get(scheduler, 0) + len(rows)
        if _calls[scheduler] > _COMPILED and len(rows) > 200 and compiles(scheduler):
            return np.eye(asker.queues + 1)[choices(scheduler, seen)], fields
        answers = np.zeros((len(rows), asker.queues + 1))
        for k, row in enumerate(rows.tolist()):
            answers[k] = asker.answer(row)
            if len(asker.notes.shown) > len(fields):
                break
        else:
            break
    sample = np.random.default_rng(0).integers(
        len(groups), size=own * min(_REPEATS, 4 * len(groups))
    )
    steady = all(asker.answer(row) == answers[groups[row]].tolist() for row in sample.tolist())
    asker.check(before)
    if not steady:
        raise refusal(scheduler, "gives different answers in the same state")
    return answers[groups], fields


def refusal(scheduler: Scheduler, cause: str) -> Unsolvable:
    return Unsolvable(f"scheduler '{scheduler.name}' cannot be solved exactly: it {cause}; {RUN}")


def refuse_dwell(mixture: Mixture) -> None:
    if mixture.dwell > 1:
        raise Unsolvable(
            f"mixture '{mixture.name}' cannot be solved exactly: with dwell = {mixture.dwell} "
            f"it remembers its last draw; {RUN}"
        )


class _Asker:
    def __init__(self, scheduler: Scheduler, seen: Seen) -> None:
        self.rule = rule = getattr(scheduler.rule, "py_func", scheduler.rule)  # under Numba's jit
        self.notes, self.queues = Notes(params_of(scheduler), seen), seen.backlog.shape[1]
        spy: Any = Spy(self.notes)
        self.scheduler = replace(scheduler, rule=lambda _: rule(spy))

    def answer(self, row: int) -> list[float]:
        """The chance of each action in one state. IDLE, being −1, lands on the last."""
        notes, chances = self.notes, [0.0] * (self.queues + 1)
        notes.row, notes.high = row, 0.0
        for _ in range(_PIECES):
            notes.low, notes.high = notes.high, 1.0
            try:
                choice = self.scheduler.ask(_NO_STATE, self.queues)
            except Refused:
                break
            except SchedulerError as error:
                if notes.refusal:
                    break
                place = f"with lengths {notes.show('lengths').tolist()}"
                raise SchedulerError(str(error).replace("at time 0", place, 1)) from error.__cause__
            if notes.refusal:
                break
            chances[choice] += notes.high - notes.low
            if notes.high == 1:
                return chances
        if notes.missing:
            raise notes.missing
        cause = notes.refusal or f"cuts state.random into over {_PIECES:,} pieces"
        raise refusal(self.scheduler, cause)

    def check(self, before: tuple[bytes, str] | None) -> None:
        if before is None:
            return
        generators, own = _surroundings(self.rule)
        if generators != before[0]:
            raise refusal(self.scheduler, _OWN_RANDOM)
        if own != before[1]:
            cause = "changes something between calls, such as a counter or a generator of its own"
            raise refusal(self.scheduler, cause)


def _surroundings(rule: object) -> tuple[bytes, str]:
    return pickle.dumps((random.getstate(), np.random.get_state())), fingerprint(rule)


def _distinct(seen: Seen, fields: set[str]) -> tuple[Ints, Ints]:
    """One row for each combination of these fields, and every state's place among those rows."""
    key, size = np.zeros(len(seen.backlog), np.int64), 1
    for name in sorted(fields - {"rates", "sizes"} | ({"lengths"} if "sizes" in fields else set())):
        for column in getattr(seen, name).reshape(len(key), -1).T:
            if size * (values := int(column.max()) + 1) > 2**62:
                key, size = np.unique(key, return_inverse=True)[1], len(key)
            key, size = key * values + column, size * values
    _, rows, groups = np.unique(key, return_index=True, return_inverse=True)
    return rows, groups
