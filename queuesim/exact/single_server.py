"""One server in slots, with buffers, as a Markov decision process that holds every action.

Once it is known which queue the server works on, the queues move independently. So an action's
matrix is Σ_w S_w ⊗ K_1 ⊗ … ⊗ K_n, where S_w holds the server's moves that work on queue w, and
K_q is queue q's own kernel: served if q = w, and otherwise not.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from queuesim import limits
from queuesim.errors import InputError
from queuesim.exact.evaluation import PHASES, Evaluation, Visits
from queuesim.exact.mdp.grid import QueueTabular, dissect
from queuesim.exact.mdp.values import SolvedPolicy
from queuesim.exact.scope import RUN, distributions_of
from queuesim.exact.tabulating import refusal, refuse_memory, tabulate
from queuesim.fingerprint import mentions
from queuesim.model import objective
from queuesim.model.arrivals.sources import SlotBatches
from queuesim.model.dynamics import admit, steer
from queuesim.model.queues import Queue
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.model.types import Bools, Floats, Ints
from queuesim.policies.hooks import IDLE, Rule, frozen
from queuesim.policies.policy import Decider, Mixture, actions, rules_in


class Observations:
    def __init__(self, system: System, lengths: Ints, connected: Bools, position: Ints) -> None:
        self.lengths, self.backlog, self.connected = lengths, lengths, connected
        self.position, self.positions = position, position[:, None]
        self.server = self.pool = np.broadcast_to(0, position.shape)
        self.free = np.broadcast_to(1, position.shape)
        self.activities = self.server[:, None]
        self.rates = np.broadcast_to(system.pool_rates[0], lengths.shape)

    @property
    def sizes(self) -> object:
        return np.minimum(self.lengths, 1.0)


@dataclass(frozen=True)
class Space:
    """A state is the server's position and move, then each queue's length, phase and channel."""

    system: System
    arrivals: tuple[SlotBatches, ...]
    buffers: tuple[int, ...]
    positions: int

    @classmethod
    def of(cls, system: System, policies: Sequence[Decider]) -> Self:
        """The space, with no regard to its size. An unlimited buffer counts as a huge one."""
        assert system.single_server
        assert not system.continuous
        arrivals = cast(list[SlotBatches], distributions_of(system).arrivals)
        placed = _reads_position(system, policies) or system.switchover > 0
        positions = len(system.queues) if placed else 1
        return cls(system, tuple(arrivals), tuple(system.buffers.tolist()), positions)

    @property
    def moves(self) -> int:
        return max(self.system.switchover, 1) if self.positions > 1 else 1

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """For each queue, how many lengths, phases and channel states it has."""
        return [
            (buffer + 1, len(arrivals.start), 1 + (queue.connected < 1))
            for buffer, arrivals, queue in zip(
                self.buffers, self.arrivals, self.system.queues, strict=True
            )
        ]

    @property
    def states(self) -> int:
        return self.positions * self.moves * math.prod(map(math.prod, self.shapes))

    @property
    def transitions(self) -> int:
        """About how many numbers the matrices of all the actions take to build."""
        counts, serving, building = [], 1.0, 0
        for (lengths, _, channel), arrivals, queue in zip(
            self.shapes, self.arrivals, self.system.queues, strict=True
        ):
            sizes = (arrivals.chances > 0).sum(axis=1)
            phases = (arrivals.transitions > 0).sum(axis=1)
            counts.append(lengths * int(np.minimum(sizes, lengths) @ phases) * channel**2)
            building += lengths * int(sizes.sum())
            serving = max(serving, 1 + (queue.success < 1) / sizes.mean())
        each = self.positions * self.moves * math.prod(counts)
        return max(building, each * (len(counts) + 1) * round(100 * serving) // 100)

    def fitting_buffer(self, states: int) -> int:
        """The largest common buffer within `states` and the limits; 0 also where none is."""
        low, high = 0, states
        while low < high:
            middle = (low + high + 1) // 2
            trial = replace(self, buffers=(middle,) * len(self.buffers))
            fits = trial.states <= states and trial.transitions <= limits.EXACT_TRANSITIONS
            low, high = (middle, high) if fits else (low, middle - 1)
        return low

    def bounded(self) -> Self:
        """Itself, unless it is too large to build."""
        if self.states > limits.EXACT_STATES:
            cause = _too_many("states", self.states, limits.EXACT_STATES)
        elif self.transitions > limits.EXACT_TRANSITIONS:
            cause = _too_many("transitions", self.transitions, limits.EXACT_TRANSITIONS)
        else:
            return self
        buffer = self.fitting_buffer(limits.EXACT_STATES)
        advice = f"set every buffer to {buffer} or less" if buffer else "use fewer queues"
        raise InputError(f"{cause}; {advice}, or {RUN}")


def count_states(system: System, policies: Sequence[Decider]) -> int:
    """The states of `QueueChain(system, policies)`, or the InputError that it would raise."""
    return Space.of(system, policies).bounded().states


def fitting_buffer(system: System, policies: Sequence[Decider], states: int) -> int:
    """The largest buffer, common to all queues, that gives at most this many states; else 0."""
    return Space.of(system, policies).fitting_buffer(states)


def solvable(system: System, policies: Iterable[Decider]) -> list[Decider]:
    """Those that the chain can hold, as far as can be told without building it."""
    kept = []
    for policy in policies:
        with suppress(InputError):
            count_states(system, [policy])
            kept.append(policy)
    return kept


def _too_many(things: str, count: int, limit: int) -> str:
    shown = f"{count:,}" if count < 10**15 else f"about 1e{len(str(count)) - 1}"
    return f"the exact model would have {shown} {things}, and the limit is {limit:,}"


def _mixtures_in(policy: Decider) -> Iterator[Mixture]:
    if isinstance(policy, Mixture):
        yield policy
        for part in policy.parts:
            yield from _mixtures_in(part)


def _reads_position(system: System, policies: Sequence[Decider]) -> bool:
    """Try each scheduler on a few states, which also brings most refusals forward."""
    found = False
    for mixture in (each for policy in policies for each in _mixtures_in(policy)):
        refuse_memory(mixture)
        found |= mixture.kind != "fixed" and len(mixture.numbers) > 1
    rng, queues = np.random.default_rng(0), len(system.queues)
    tops = np.minimum(system.buffers, np.repeat([0, 1, 3, 1000], 8)[:, None])
    sample = Observations(
        system,
        rng.integers(tops + 1),
        rng.random(tops.shape) < [queue.connected for queue in system.queues],
        rng.integers(queues, size=len(tops)),
    )
    for scheduler in dict.fromkeys(each for policy in policies for each in rules_in(policy)):
        found |= "position" in tabulate(scheduler, sample)[1]
        found |= mentions(scheduler.function, "position")
    return found


class Kernel(NamedTuple):
    """One queue's slot, over its (length, phase, channel)."""

    moves: csr_array
    drops: Floats  # expected


def queue_kernel(
    queue: Queue, arrivals: SlotBatches, shape: tuple[int, int, int], served: bool
) -> Kernel:
    count, phases, channels = shape
    lengths, channel = np.arange(count), channel_chances(queue)
    moves, drops = [], np.zeros(shape)
    shorter = csr_array((np.ones(count), (lengths, np.maximum(lengths - 1, 0))), (count, count))
    for phase, chances in enumerate(arrivals.chances):
        sizes, chances = arrivals.sizes[chances > 0], chances[chances > 0]
        kept, lost = admit(lengths[:, None], sizes, count - 1)
        entries = np.tile(chances, count), (lengths.repeat(len(sizes)), kept.ravel())
        arrive = csr_array(entries, (count, count))
        for state in range(channels):
            success = queue.success * (served and state == channels - 1)
            depart = success * shorter + (1 - success) * eye_array(count)
            rest = np.zeros((phases * channels, phases * channels))
            rest[phase * channels + state] = np.kron(arrivals.transitions[phase], channel)
            moves.append(_product([depart @ arrive, csr_array(rest)]))
            drops[:, phase, state] = depart @ (lost @ chances)
    return Kernel(sum(moves[1:], moves[0]), drops.ravel())


def channel_chances(queue: Queue) -> Floats:
    """The chance of each channel state. The last is the connected one."""
    return np.array([1 - queue.connected, queue.connected] if queue.connected < 1 else [1.0])


def action_matrix(
    space: Space, kernels: list[tuple[Kernel, Kernel]], choice: int
) -> tuple[csr_array, Ints]:
    """A choice's transitions, and the queue that it works on in each of the server's states."""
    servers = np.arange(space.positions * space.moves)
    position, moving = np.divmod(servers, space.moves)
    position, moving, working = steer(choice, position, moving, space.system.switchover)
    after = position % space.positions * space.moves + moving
    terms = []
    for worked in {choice, IDLE} & set(working.tolist()):
        rows = servers[working == worked]
        server = csr_array((np.ones(len(rows)), (rows, after[rows])), (len(servers),) * 2)
        queues = [pair[q == worked].moves for q, pair in enumerate(kernels)]
        terms.append(_product([server, *queues]))
    return sum(terms[1:], terms[0]), working


def _product(factors: list[Any]) -> csr_array:
    matrix = csr_array(reduce(lambda a, b: kron(a, b, format="csr"), factors), dtype=np.float64)
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


class QueueChain:
    """The actions serve each queue, and then idle. Rewards are minus the slot's expected cost.

    The server's position is part of the state only if switch-over or one of `policies` needs it.
    """

    def __init__(self, system: System, policies: Sequence[Decider]) -> None:
        self.system = system
        self.space = space = Space.of(system, policies).bounded()
        self.hidden = PHASES * any(phases > 1 for _, phases, _ in space.shapes)
        # Each state's number within the server, and within each queue.
        sizes = space.positions * space.moves, *map(math.prod, space.shapes)
        server, *own = np.unravel_index(np.arange(space.states), sizes)
        local, (_, phases, channels) = np.stack(own, axis=1), np.transpose(space.shapes)
        self.positions, self.moving = np.divmod(server, space.moves)
        self.lengths: Ints = local // (phases * channels)
        self.connected = local % channels == channels - 1
        self._tables: dict[Rule, Floats] = {}
        self.tabular: Tabular = self._build(server, local)

    def actions(self, policy: Decider) -> Floats:
        """What a policy does, as [state, action] probabilities."""
        if isinstance(policy, Rule):
            if policy not in self._tables:
                observed = Observations(self.system, self.lengths, self.connected, self.positions)
                table, fields = tabulate(policy, observed)
                if fields & {"position", "positions"} and self._unplaced:
                    cause = "reads state.position, which this model was built without"
                    raise refusal(policy, cause)
                self._tables[policy] = frozen(table)
            return self._tables[policy]
        refuse_memory(policy)
        if policy.kind == "fixed":
            weights = policy.numbers.reshape(1, -1)
        elif len(policy.numbers) > 1 and self._unplaced:
            raise InputError(
                f"mixture '{policy.name}' reads the position, which this model was built without"
            )
        else:
            weights = policy.weights(self.lengths, self.connected, self.positions)
        table = np.zeros(self.tabular.allowed.shape)
        for weight, part in zip(weights.T, policy.parts, strict=True):
            table += weight[:, None] * self.actions(part)
        return table

    def table(self, probabilities: Floats) -> Floats:
        """Lay out [state, part] probabilities as the `numbers` of a `Mixture(kind="table")`."""
        lengths, phases, channels = zip(*self.space.shapes, strict=True)
        if self.hidden:
            name = self.system.names[int(np.argmax(phases))]
            raise InputError(
                f"the arrivals of queue {name} have hidden phases, which no scheduler can see; "
                "a policy that depends on them cannot be made a table"
            )
        table = np.zeros((self.space.positions, *lengths, *channels, probabilities.shape[1]))
        bits = self.connected * (np.array(channels) - 1)
        deciding = self.moving == 0
        index = np.column_stack([self.positions, self.lengths, bits])[deciding]
        table[tuple(index.T)] = probabilities[deciding]
        return table

    def policy(self, name: str, probabilities: Floats) -> Mixture:
        """The inverse of `actions`: a policy that the simulators can run."""
        return Mixture(name, actions(self.system.names), self.table(probabilities), "table")

    def evaluate(self, policy: Decider, discount: float | None) -> Evaluation:
        return self.evaluate_actions(self.actions(policy), discount)

    def evaluate_actions(self, probabilities: Floats, discount: float | None) -> Evaluation:
        solved = SolvedPolicy(self.tabular, probabilities, None)
        shares, residual = solved.occupancy(), solved.residual
        served = probabilities[:, :-1] * self._works
        drops = shares @ (self._drops[0] * (1 - served) + self._drops[1] * served)
        if discount is not None:
            del solved  # and its factors, before the next are made
            solved = SolvedPolicy(self.tabular, probabilities, discount)
        residual = max(residual, solved.residual)
        means = shares @ self.lengths, drops, self.system.rates
        serving = served * self.connected * (self.lengths > 0)
        visits = Visits(self.lengths, serving, shares, shares)
        return Evaluation(0.0 - solved.value, *means, residual, len(shares), visits)

    @property
    def _unplaced(self) -> bool:
        return self.space.positions < len(self.system.queues)

    def _build(self, server: Ints, local: Ints) -> QueueTabular:
        system, space = self.system, self.space
        parts = list(zip(system.queues, space.arrivals, space.shapes, strict=True))
        kernels = [(queue_kernel(*part, False), queue_kernel(*part, True)) for part in parts]
        queues = np.arange(len(parts))
        built = [action_matrix(space, kernels, choice) for choice in [*queues.tolist(), IDLE]]
        # [state, queue]: whether choosing the queue works on it, and its drops if not and if so.
        self._works = np.stack([built[q][1][server] == q for q in queues], axis=1)
        self._drops = [
            np.stack([kernels[q][served].drops[local[:, q]] for q in queues], axis=1)
            for served in (0, 1)
        ]
        idling = objective.cost(system, self.lengths.T, self._drops[0].T)
        saved = self._works * (self._drops[0] - self._drops[1]) * system.drop_costs
        costs = np.column_stack([idling[:, None] - saved, idling])
        firsts = [np.eye(1, space.positions * space.moves)[0]]
        for queue, arrivals, shape in parts:
            firsts += [
                np.eye(1, shape[0], queue.initial)[0],
                arrivals.start,
                channel_chances(queue),
            ]
        # In a tie, idling reads better than serving in vain, and worse than serving.
        useful = (self.lengths > 0) & (self.connected | ~self._works)
        ranks = np.where(useful, queues, len(queues) + 1 + queues)
        return QueueTabular(
            tuple(matrix for matrix, _ in built),
            -costs,
            np.ones(costs.shape, np.bool_),
            reduce(lambda a, b: np.outer(a, b).ravel(), firsts),
            (-float(costs.max()), 0.0),
            lengths=self.lengths,
            pivot_order=dissect(
                self.lengths,
                np.array([arrivals.sizes.max(initial=1) for arrivals in space.arrivals]),
            ),
            ranks=np.column_stack([ranks, np.full(len(ranks), len(queues))]),
        )
