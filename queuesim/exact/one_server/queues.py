"""The queues as a Markov decision process, and any policy's exact cost on them."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from queuesim.errors import InputError
from queuesim.exact.asking import refusal, refuse_dwell, tabulate
from queuesim.exact.evaluation import PHASES, Evaluation, Visits
from queuesim.exact.one_server.kernels import action_matrix, channel_chances, queue_kernel
from queuesim.exact.one_server.sight import Sight
from queuesim.exact.one_server.space import Space
from queuesim.exact.solver.hints import QueueTabular, dissect
from queuesim.exact.solver.values import SolvedPolicy
from queuesim.model import objective
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints
from queuesim.policies.hook import IDLE, Scheduler, frozen
from queuesim.policies.policy import Mixture, Policy, actions


class QueueChain:
    """The actions serve each queue, and then idle. Rewards are minus the slot's expected cost.

    The server's position is part of the state only if switch-over or one of `policies` needs it.
    """

    def __init__(self, system: System, policies: Sequence[Policy]) -> None:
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
        self._tables: dict[Scheduler, Floats] = {}
        self.tabular: Tabular = self._build(server, local)

    def actions(self, policy: Policy) -> Floats:
        """What a policy does, as [state, action] probabilities."""
        if isinstance(policy, Scheduler):
            if policy not in self._tables:
                seen = Sight(self.system, self.lengths, self.connected, self.positions)
                table, fields = tabulate(policy, seen)
                if fields & {"position", "_positions"} and self._unplaced:
                    cause = "reads state.position, which this model was built without"
                    raise refusal(policy, cause)
                self._tables[policy] = frozen(table)
            return self._tables[policy]
        refuse_dwell(policy)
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

    def evaluate(self, policy: Policy, discount: float | None) -> Evaluation:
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
        parts = list(zip(system.queues, space.laws, space.shapes, strict=True))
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
        for queue, law, shape in parts:
            firsts += [np.eye(1, shape[0], queue.initial)[0], law.start, channel_chances(queue)]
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
                self.lengths, np.array([law.sizes.max(initial=1) for law in space.laws])
            ),
            ranks=np.column_stack([ranks, np.full(len(ranks), len(queues))]),
        )
