"""A policy's value from the start, the gradient of a mixture's value, and the best mixture.

With a discount, ∂V/∂w_m = Σ_s d(s)·(r_m + γP_m·v)(s), where d counts discounted visits. In the
long run, d is the limiting distribution, the bias replaces γv, and Σ_s n(s)·(P_m·g)(s) is added for
the class that the chain ends in, with n the visits to transient states. For w = softmax(θ),
∂V/∂θ_m = w_m·(∂V/∂w_m − Σ_k w_k·∂V/∂w_k).
"""

from contextlib import suppress
from itertools import combinations
from typing import Final, NamedTuple

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import breadth_first_order

from queuesim.errors import InputError
from queuesim.exact.mdp.chains import LongRun, analyse
from queuesim.exact.mdp.grid import QueueTabular, grid_of, likely_of
from queuesim.exact.mdp.linear import Progress, Unsolved
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats, Ints

# A climb stays this far inside the simplex, since the long-run value can jump at a face.
_FLOOR: Final = 1e-6
_LARGE: Final = 20_000  # states from which fewer starts are tried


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


def best_mixture(
    tabular: Tabular, discount: float | None, progress: Progress = None
) -> tuple[Floats, float]:
    """The best weights found for the actions of `tabular`, and their value from the start.

    The value is not concave in the weights, so several starts are screened and the best are
    climbed. Where a queue sits at its buffer, the slope says to starve it further, and the stable
    mixtures may be a narrow ridge. So one start is the mixture that drains the worst queue fastest.
    """
    search = _Search(tabular, discount, progress)
    corners = np.eye(len(tabular.transitions))
    values = np.array([search.measure(corner)[0] for corner in corners])
    if len(corners) == 1:
        return search.best
    large = len(tabular.start) > _LARGE
    leaders = corners[np.argsort(-values, kind="stable")[: 3 if large else 4]]
    shares = [0.5] if large else [0.1, 0.3, 0.5, 0.7, 0.9] if len(corners) < 4 else [0.25, 0.75]
    starts = [corners.mean(axis=0), *_stabilising(tabular)]
    starts += [s * a + (1 - s) * b for a, b in combinations(leaders, 2) for s in shares]
    screened = {}
    for start in starts:
        with suppress(Unsolved):
            screened[tuple(start)] = search.measure(start)[0]
    spread = np.ptp([*values, *screened.values()])
    scale = min(abs(search.best[1]) or spread, spread) or 1.0
    ranked = sorted(screened, key=lambda start: -screened[start])
    for start in [*np.array(ranked[: 1 if large else 3]), *leaders[: 1 if large else 3]]:
        with suppress(Unsolved):
            search.climb(start, scale)
    with suppress(Unsolved):
        search.snap()
    return search.best


class _Search:
    """Remembers every mixture that it has measured, and the best of them."""

    def __init__(self, tabular: Tabular, discount: float | None, progress: Progress) -> None:
        self.tabular, self.discount, self.progress = tabular, discount, progress
        self.known: dict[bytes, tuple[float, Floats]] = {}
        self.best: tuple[Floats, float] = np.zeros(0), -np.inf

    def measure(self, weights: Floats) -> tuple[float, Floats]:
        key = weights.round(13).tobytes()
        if key not in self.known:
            solved = mixed(self.tabular, weights, self.discount)
            slopes = solved.slopes() if weights.all() else np.zeros(0)
            self.known[key] = solved.value, slopes
            # Rounding alone must not displace a corner.
            if solved.value - 1e-13 * abs(solved.value) > self.best[1]:
                self.best = weights.copy(), solved.value
            if self.progress:
                self.progress()
        return self.known[key]

    def climb(self, start: Floats, scale: float) -> None:
        def loss(point: Floats) -> tuple[float, Floats]:
            weights = np.maximum(point, _FLOOR)
            value, slopes = self.measure(weights / weights.sum())
            return -value / scale, (slopes.mean() - slopes) / scale

        start = np.maximum(start, _FLOOR)
        minimize(  # type: ignore[call-overload]
            loss,
            start / start.sum(),
            jac=True,
            method="SLSQP",
            bounds=[(_FLOOR, 1)] * len(start),
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-10, "maxiter": 60},
        )

    def snap(self) -> None:
        """Try the best mixture without the weights that only the floor holds up."""
        weights = np.where(self.best[0] > 2 * _FLOOR, self.best[0], 0)
        weights /= weights.sum()
        value = self.measure(weights)[0]
        if value + 1e-13 * abs(value) >= self.best[1]:
            self.best = weights, value


def _stabilising(tabular: Tabular) -> list[Floats]:
    """The mixtures with the least worst drift: over all queues, and with each one given up."""
    if not isinstance(tabular, QueueTabular) or not len(drifts := tabular.drifts()):
        return []
    queues, count = drifts.shape
    groups = [drifts, *(np.delete(drifts, q, axis=0) for q in range(queues) if queues > 2)]
    found = []
    for group in groups:
        worst = np.eye(count + 1)[-1]
        programme = linprog(
            worst,
            A_ub=np.column_stack([group, -np.ones(len(group))]),
            b_ub=np.zeros(len(group)),
            A_eq=[1 - worst],
            b_eq=[1],
            bounds=[(0, 1)] * count + [(None, None)],
        )
        if programme.success and programme.x is not None:  # or the search lacks this start
            weights = np.maximum(programme.x[:-1], 0)
            found.append(weights / weights.sum())
    return found
