"""The best fixed mixture of controllers.

The value is not concave in the weights, so several starts are screened and the best are climbed.
Where a queue sits at its buffer, the slope says to starve it further, and the stable mixtures may
be a narrow ridge. One start is therefore the mixture that drains the worst-off queue fastest.
"""

from contextlib import suppress
from itertools import combinations
from typing import Final

import numpy as np
from scipy.optimize import linprog, minimize

from queuesim.exact.solver.hints import QueueTabular
from queuesim.exact.solver.linear import Progress, Unsolved
from queuesim.exact.solver.values import mixed
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats

# A climb stays this far inside the simplex, since the long-run value can jump at a face.
_FLOOR: Final = 1e-6
_LARGE: Final = 20_000  # states from which fewer starts are tried


def best_mixture(
    tabular: Tabular, discount: float | None, progress: Progress = None
) -> tuple[Floats, float]:
    """The best weights found for the actions of `tabular`, and their value from the start."""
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
        plan = linprog(
            worst,
            A_ub=np.column_stack([group, -np.ones(len(group))]),
            b_ub=np.zeros(len(group)),
            A_eq=[1 - worst],
            b_eq=[1],
            bounds=[(0, 1)] * count + [(None, None)],
        )
        if plan.x is not None:
            weights = np.maximum(plan.x[:-1], 0)
            found.append(weights / weights.sum())
    return found
