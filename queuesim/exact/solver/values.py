"""A policy's value from the start, and the gradient of a mixture's value.

With a discount, ∂V/∂w_m = Σ_s d(s)·(r_m + γP_m·v)(s), where d counts discounted visits. In the
long run, d is the limiting distribution, the bias replaces γv, and Σ_s n(s)·(P_m·g)(s) is added for
the class that the chain ends in, with n the visits to transient states. For w = softmax(θ),
∂V/∂θ_m = w_m·(∂V/∂w_m − Σ_k w_k·∂V/∂w_k).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import breadth_first_order

from queuesim.errors import InputError
from queuesim.exact.solver.chains import LongRun, analyse
from queuesim.exact.solver.hints import grid_of, likely_of
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints


class Value(NamedTuple):
    value: float  # the discounted total, or the long-run average
    residual: float  # how far the equations are from holding, relative to their largest term


class SolvedPolicy:
    """A policy, solved on the states that it can reach: the others cannot affect its value."""

    def __init__(self, tabular: Tabular, policy: Floats, discount: float | None) -> None:
        self.tabular, self.discount = tabular, discount
        chain, rewards = tabular.chain(checked(tabular, policy))
        self.states = _reachable(chain, tabular.start)
        if len(self.states) < len(rewards):
            chain = chain[self.states][:, self.states]
        self.start, grid = tabular.start[self.states], grid_of(tabular, self.states)
        self.analysis = analyse(chain, discount, grid, likely_of(tabular, self.states))
        self.solution = self.analysis.solve(rewards[self.states])
        worth = self.solution.gain if discount is None else self.solution.bias
        self.value, self.residual = float(self.start @ worth), self.solution.residual

    def occupancy(self) -> Floats:
        return self._everywhere(self.analysis.occupancy(self.start))

    def slopes(self) -> Floats:
        """∂V/∂w for each action, up to a constant. Only right for actions that are in use."""
        tabular, occupancy = self.tabular, self.occupancy()
        later = self._everywhere(self.solution.bias)
        later *= 1 if self.discount is None else self.discount
        slopes = occupancy @ tabular.rewards
        slopes += [occupancy @ (step @ later - later) for step in tabular.transitions]
        if isinstance(self.analysis, LongRun) and len(self.analysis.pins) > 1:
            visits = self._everywhere(self.analysis.passage.visits(self.start))
            gain = self._everywhere(self.solution.gain)
            slopes += [visits @ (step @ gain - gain) for step in tabular.transitions]
        return slopes

    def _everywhere(self, values: Floats) -> Floats:
        spread = np.zeros(len(self.tabular.start))
        spread[self.states] = values
        return spread


def evaluate(tabular: Tabular, policy: Floats, discount: float | None) -> Value:
    """The value from `tabular.start` of a policy, given as [state, action] probabilities."""
    solved = SolvedPolicy(tabular, policy, discount)
    return Value(solved.value, solved.residual)


def gradient(tabular: Tabular, weights: Floats, discount: float | None) -> tuple[float, Floats]:
    """The value of mixing the actions with these weights, and its gradient in their logits."""
    solved = mixed(tabular, weights, discount)
    slopes = solved.slopes()
    return solved.value, weights * (slopes - weights @ slopes)


def mixed(tabular: Tabular, weights: Floats, discount: float | None) -> SolvedPolicy:
    return SolvedPolicy(tabular, np.tile(weights, (len(tabular.start), 1)), discount)


def checked(tabular: Tabular, policy: Floats) -> Floats:
    """The policy, rid of rounding in its sums, which would act as a discount."""
    policy = np.asarray(policy, np.float64)
    if policy.shape != tabular.allowed.shape:
        raise InputError(f"a policy must be shaped {tabular.allowed.shape}, not {policy.shape}")
    totals = policy.sum(axis=1, keepdims=True)
    if not (policy.min() >= 0 and np.abs(totals - 1).max() < 1e-6):
        raise InputError("a policy needs probabilities that sum to 1 in every state")
    if policy[~tabular.allowed].any():
        raise InputError("a policy takes an action that its state does not have")
    return np.asarray(policy / totals)


def _reachable(chain: csr_array, start: Floats) -> Ints:
    states = len(start)
    rows = csr_array(vstack([chain, csr_array(start[None])]))  # one more state leads to the start
    graph = csr_array((rows.data, rows.indices, rows.indptr), (states + 1, states + 1))
    found = breadth_first_order(graph, states, return_predecessors=False)
    return np.sort(found[1:]).astype(np.int64)
