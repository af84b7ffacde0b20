"""Turn a scheduler into a table of probabilities by calling it, or say why that cannot be done."""

import pickle
import random
from dataclasses import replace
from functools import cache
from typing import Any, Final, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from queuesim.errors import SchedulerError
from queuesim.exact.scope import RUN, Unsolvable
from queuesim.exact.tracer import Missing, Reads, Refused, Tracer
from queuesim.fingerprint import fingerprint, mentions
from queuesim.jit import compiled
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.built_in import record_of
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import Function, Rule, State, frozen
from queuesim.policies.policy import Mixture

_PIECES: Final = 1_000
_REPEATS: Final = 64
_COMPILED: Final = 40_000  # the calls from which a built-in scheduler is worth compiling
_ENTROPY: Final = ("default_rng", "SystemRandom", "urandom")
_NO_STATE: Final = State._make([0] * len(State._fields))  # `Rule.ask` reads only its time
_OWN_RANDOM: Final = "draws random numbers of its own rather than compare state.random"
_calls: WeakKeyDictionary[Rule, int] = WeakKeyDictionary()
_params: WeakKeyDictionary[Rule, Floats] = WeakKeyDictionary()


class Observed(Protocol):
    """What a scheduler may see. Each field of `State` is an attribute, with one row a state."""

    @property
    def backlog(self) -> Ints: ...


def tabulate(scheduler: Rule, observed: Observed) -> tuple[Floats, set[str]]:
    """The [state, action] probabilities, and the fields that they depend on."""
    asker, own = _Asker(scheduler, observed), record_of(scheduler) is None
    if own and any(mentions(asker.rule, name) for name in _ENTROPY):
        raise refusal(scheduler, _OWN_RANDOM)
    before = _surroundings(asker.rule) if own else None
    asker.answer(0)
    asker.check(before)  # now too, as a counter may have come round again by the end
    while True:
        # States that agree on all that the scheduler reads need one call between them.
        fields = set(asker.reads.shown)
        rows, groups = _distinct(observed, fields)
        _calls[scheduler] = _calls.get(scheduler, 0) + len(rows)
        if _calls[scheduler] > _COMPILED and len(rows) > 200 and compiles(scheduler):
            return np.eye(asker.queues + 1)[choices(scheduler, observed)], fields
        answers = np.zeros((len(rows), asker.queues + 1))
        for k, row in enumerate(rows.tolist()):
            answers[k] = asker.answer(row)
            if len(asker.reads.shown) > len(fields):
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


def refusal(scheduler: Rule, cause: str) -> Unsolvable:
    return Unsolvable(f"scheduler '{scheduler.name}' cannot be solved exactly: it {cause}; {RUN}")


def refuse_memory(mixture: Mixture) -> None:
    if mixture.selector:
        raise Unsolvable(
            f"mixture '{mixture.name}' cannot be solved exactly: it learns while it runs; {RUN}"
        )
    if mixture.dwell > 1:
        raise Unsolvable(
            f"mixture '{mixture.name}' cannot be solved exactly: with dwell = {mixture.dwell} "
            f"it remembers its last draw; {RUN}"
        )


class _Asker:
    def __init__(self, scheduler: Rule, observed: Observed) -> None:
        self.rule = rule = getattr(
            scheduler.function, "py_func", scheduler.function
        )  # under Numba's jit
        self.reads, self.queues = Reads(params_of(scheduler), observed), observed.backlog.shape[1]
        tracer: Any = Tracer(self.reads)
        self.scheduler = replace(scheduler, function=lambda _: rule(tracer))

    def answer(self, row: int) -> list[float]:
        """The chance of each action in one state. IDLE, being −1, lands on the last."""
        reads, chances = self.reads, [0.0] * (self.queues + 1)
        reads.row, reads.high = row, 0.0
        for _ in range(_PIECES):
            reads.low, reads.high = reads.high, 1.0
            try:
                choice = self.scheduler.ask(_NO_STATE, self.queues)
            except Refused:
                break
            except SchedulerError as error:
                if reads.refusal:
                    break
                place = f"with lengths {reads.show('lengths').tolist()}"
                raise SchedulerError(str(error).replace("at time 0", place, 1)) from error.__cause__
            if reads.refusal:
                break
            chances[choice] += reads.high - reads.low
            if reads.high == 1:
                return chances
        if reads.missing:
            raise reads.missing
        cause = reads.refusal or f"cuts state.random into over {_PIECES:,} pieces"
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


def _distinct(observed: Observed, fields: set[str]) -> tuple[Ints, Ints]:
    """One row for each combination of these fields, and every state's place among those rows."""
    key, size = np.zeros(len(observed.backlog), np.int64), 1
    for name in sorted(fields - {"rates", "sizes"} | ({"lengths"} if "sizes" in fields else set())):
        for column in getattr(observed, name).reshape(len(key), -1).T:
            if size * (values := int(column.max()) + 1) > 2**62:
                key, size = np.unique(key, return_inverse=True)[1], len(key)
            key, size = key * values + column, size * values
    _, rows, groups = np.unique(key, return_index=True, return_inverse=True)
    return rows, groups


class _State(NamedTuple):
    lengths: Ints
    connected: Bools
    backlog: Ints
    rates: Floats
    position: Any
    server: Any
    pool: Any
    params: Floats
    queues: Any = None


def params_of(scheduler: Rule) -> Floats:
    """As an array, which is kept, since a table's may be long."""
    if scheduler not in _params:
        _params[scheduler] = frozen(np.array(scheduler.params, np.float64))
    return _params[scheduler]


def compiles(scheduler: Rule) -> bool:
    record = record_of(scheduler)
    return record is not None and set(record.reads) <= set(_State._fields)


def choices(scheduler: Rule, observed: Any) -> Ints:
    """Each state's choice. A field that the states lack is tried with several values."""
    fields: dict[str, Any] = {"params": params_of(scheduler)}
    lacking, reads = [], built_ins()[scheduler.kind].reads
    for name in _State._fields[:-2]:
        try:
            fields[name] = np.array(getattr(observed, name), order="C")
        except Missing:
            fields[name] = np.zeros(len(observed.backlog), np.int64)
            lacking += [name] * (name in reads)
    ask = _loop(scheduler.function)
    found: Ints = ask(_State(**fields))
    for name in lacking:
        for value in range(1, observed.backlog.shape[1] if name == "position" else 2):
            if (ask(_State(**fields | {name: fields[name] + value})) != found).any():
                raise Missing(name)
    return found


@cache
def _loop(rule: Function) -> Any:
    def ask_all(every: Any) -> Ints:
        found = np.empty(len(every.pool), np.int64)
        for s in range(len(found)):
            state: Any = _State(
                every.lengths[s],
                every.connected[s],
                every.backlog[s],
                every.rates[s],
                every.position[s],
                every.server[s],
                every.pool[s],
                every.params,
                range(every.lengths.shape[1]),
            )
            found[s] = rule(state)
        return found

    return compiled(ask_all)
