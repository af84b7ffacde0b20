"""The optimum of a process whose joint actions are too many to list, and are made in stages.

A step leads to an asking. Each answer leads at once to a later asking, or to a decided state, which
earns its reward and takes the next step. Values are kept for the decided states, and to policy
iteration the askings are the states that have actions.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from queuesim.exact.mdp.chains import Solution, analyse
from queuesim.exact.mdp.grid import Grid, around, dissect
from queuesim.exact.mdp.linear import Progress, roughly
from queuesim.exact.mdp.optimal import Bellman, improve
from queuesim.jit import kernel
from queuesim.model.types import Bools, Floats, Ints

_LARGE = 12_000  # states, from which rough rounds come first
_ROUGH, _SWEEPS = 40, 6  # rough rounds, and the steps of value iteration before each


class Staged(NamedTuple):
    """Askings are numbered from 0, and the decided states after them."""

    entries: Ints  # [state]: the first asking, or the decided state if no one is asked
    after: Any  # [asking, answer]: a later number, or −1 where there is no such answer
    steps: csr_array  # [decided, state]
    rewards: Floats  # [decided]
    discount: float | None
    lengths: Ints  # [decided, queue]
    jumps: Ints  # [queue]: the most by which a step changes its length
    usual: Floats | None  # a guess at the commonest lengths


class Answers(NamedTuple):
    choice: Ints  # [asking]
    ends: Ints  # [state]: the decided state that it comes to
    bias: Floats  # [decided]


def best_answers(
    process: Staged, guess: Floats | None, enough: float, progress: Progress
) -> Answers:
    """`guess` is a bias to start from. A large process may miss a share `enough` of its gain."""
    stages = Stages(process)
    bias = np.zeros(len(process.rewards)) if guess is None else guess
    if len(process.entries) > _LARGE:
        bias, near = stages.approach(bias, enough, progress)
        if near:
            choice = stages.greedy(bias)
            return Answers(choice, stages.ends(choice), bias)
    choice, solution = improve(stages, stages.preferred(stages.foresee(bias, 0)), progress)
    return Answers(choice, stages.ends(choice), solution.bias)


class Stages(Bellman):
    def __init__(self, process: Staged) -> None:
        allowed, scale = np.ascontiguousarray(process.after.T >= 0), np.abs(process.rewards).max()
        super().__init__(allowed, float(scale), len(process.entries), process.discount)
        self.process, self.after = process, process.after

    def approach(self, bias: Floats, enough: float, progress: Progress) -> tuple[Floats, bool]:
        """Policy iteration with rough values, and whether it came near enough.

        A round corrects the values for about 1 ÷ `damping` steps ahead, and further as it goes on,
        so that a poor early policy, from which some states hardly drain, does no harm.
        Whatever the values, the gain of the greedy policy and the best gain both lie between the
        least and the most that one step of value iteration adds to them (Odoni's bounds).
        """
        process, damping = self.process, 1e-2
        for _ in range(_ROUGH):
            for _ in range(_SWEEPS):
                bias = self.backup(bias)
            values = _best(self.after, bias)[process.entries]
            added = _best(self.after, self.ahead(values))[process.entries] - values
            step = added.max() if self.discount is None else values.max() * (1 - self.discount)
            if np.ptp(added) <= enough * abs(step) + 1e-14 * np.abs(values).max():
                return bias, True
            used, places, chain = self.chain(self.greedy(bias))
            matrix = csr_array(eye_array(len(used)) - (self.discount or 1) * chain)
            rest = process.rewards[used] - matrix @ bias[used]
            if self.discount is None:  # the gain only shifts all values, and is about this
                rest -= np.median(rest)
            change = roughly(
                csr_array(matrix + damping * eye_array(len(used))), process.lengths[used], rest
            )
            damping = 10 * damping if change is None else max(damping / 4, 1e-7)
            if change is not None:
                own = bias[used] + change
                bias = self.ahead(own[places] - own.max() * (self.discount is None))
            if progress:
                progress()
        return bias, False

    def greedy(self, bias: Floats) -> Ints:
        return _greedy(self.after, _best(self.after, bias))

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
        grid = Grid(lengths := process.lengths[used], dissect(lengths, process.jumps))
        found = analyse(chain, self.discount, grid, around(lengths, process.usual)).solve(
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
def _greedy(after: Any, values: Floats) -> Ints:
    choice = np.zeros(len(after), np.int64)
    for asking in range(len(after)):
        for answer in range(after.shape[1] - 1, -1, -1):
            if values[after[asking, answer]] == values[asking]:
                choice[asking] = answer
    return choice


@kernel
def _ends(after: Any, choice: Ints, entries: Ints) -> Ints:
    ends = np.empty(len(entries), np.int64)
    for state in range(len(entries)):
        at = entries[state]
        while at < len(after):
            at = after[at, choice[at]]
        ends[state] = at - len(after)
    return ends
