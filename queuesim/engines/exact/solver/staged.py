"""The optimum of a process whose joint actions are too many to list, and are made in stages.

A step leads to an asking. Each answer leads at once to a later asking, or to a decided state, which
earns its reward and takes the next step. Values are kept for the decided states, and to policy
iteration the askings are the states that have actions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from queuesim.engines.exact.solver.chains import Solution, analyse
from queuesim.engines.exact.solver.linear import Progress
from queuesim.engines.exact.solver.optimal import Bellman, improve
from queuesim.jit import kernel
from queuesim.model.types import Bools, Floats, Ints


class Staged(NamedTuple):
    """Askings are numbered from 0, and the decided states after them."""

    entries: Ints  # [state]: the first asking, or the decided state if no one is asked
    after: Any  # [asking, answer]: a later number, or −1 where there is no such answer
    steps: csr_array  # [decided, state]
    rewards: Floats  # [decided]
    discount: float | None
    pivot_order: Callable[[Ints], Ints]  # of some decided states


class Answers(NamedTuple):
    choice: Ints  # [asking]
    ends: Ints  # [state]: the decided state that it comes to
    bias: Floats  # [decided]


def best_answers(process: Staged, guess: Floats | None, progress: Progress) -> Answers:
    """`guess` is a bias to start the search from."""
    stages = Stages(process)
    bias = np.zeros(len(process.rewards)) if guess is None else guess
    choice, solution = improve(stages, stages.preferred(stages.foresee(bias, 0)), progress)
    return Answers(choice, stages.ends(choice), solution.bias)


class Stages(Bellman):
    def __init__(self, process: Staged) -> None:
        allowed, scale = np.ascontiguousarray(process.after.T >= 0), np.abs(process.rewards).max()
        super().__init__(allowed, float(scale), len(process.entries), process.discount)
        self.process, self.after = process, process.after

    def ends(self, choice: Ints) -> Ints:
        return _ends(self.after, choice, self.process.entries)

    def chain(self, choice: Ints) -> tuple[Ints, Ints, csr_array]:
        """The decided states that are chosen, each state's place among them, and their chain."""
        process, ends = self.process, self.ends(choice)
        chosen = np.zeros(len(process.rewards), np.bool_)
        chosen[ends] = True
        used, places = np.flatnonzero(chosen), (chosen.cumsum(dtype=np.int32) - 1)[ends]
        rows = process.steps[used]
        chain = csr_array((rows.data, places[rows.indices], rows.indptr), (len(used), len(used)))
        chain.sum_duplicates()
        return used, places, chain

    def evaluate(self, choice: Ints) -> Solution:
        process, (used, places, chain) = self.process, self.chain(choice)
        found = analyse(chain, self.discount, process.pivot_order(used)).solve(
            process.rewards[used]
        )
        gain = process.steps @ found.gain[places]
        return found._replace(gain=gain, bias=self.ahead(found.bias[places]) - gain)

    def expected(self, gain: Floats) -> Floats:
        return self.worth(gain)

    def worth(self, bias: Floats, among: Bools | None = None) -> Floats:
        after = self.after if among is None else np.where(among.T, self.after, np.int32(-1))
        return _best(np.ascontiguousarray(after), bias)[after.T]

    def backup(self, bias: Floats) -> Floats:
        return self.ahead(_best(self.after, bias)[self.process.entries])

    def ahead(self, values: Floats) -> Floats:
        """The decided states' values, from those of the states that they step to."""
        ahead: Floats = self.process.steps @ (
            values if self.discount is None else self.discount * values
        )
        ahead += self.process.rewards
        return ahead


@kernel
def _best(after: Any, decided: Floats) -> Floats:
    """The most that can be had from each asking and decided state; and last, for −1, −∞."""
    values = np.empty(len(after) + len(decided) + 1)
    for state in range(len(decided)):
        values[len(after) + state] = decided[state]
    values[-1] = -np.inf
    for asking in range(len(after) - 1, -1, -1):
        best = -np.inf
        for answer in range(after.shape[1]):
            best = max(best, values[after[asking, answer]])
        values[asking] = best
    return values


@kernel
def _ends(after: Any, choice: Ints, entries: Ints) -> Ints:
    ends = np.empty(len(entries), np.int64)
    for state in range(len(entries)):
        at = entries[state]
        while at < len(after):
            at = after[at, choice[at]]
        ends[state] = at - len(after)
    return ends
