"""`solve`: the exact score of every policy, the best mixture and the optimum."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from queuesim.errors import InputError
from queuesim.experiments.candidates import OnMdp, OnQueues, candidates_of
from queuesim.experiments.setup import MdpSetup, QueueSetup
from queuesim.learners.protocol import Record
from queuesim.measurement.findings import Findings, Progress, number, recipe, silent
from queuesim.model.tabular import Tabular
from queuesim.model.types import Floats
from queuesim.storage.records.run import Run

if TYPE_CHECKING:
    from queuesim.engines.exact import Optimum

BLIND = (
    "The optimum sees the phase of the Markov-modulated arrivals, which no scheduler can. "
    "It is a bound, and cannot be simulated."
)


def solve(setup: QueueSetup | MdpSetup, progress: Progress) -> Findings:
    candidates = candidates_of(setup)
    policies, best = exact_scores(candidates, progress)
    found = Findings({"policies": policies, "states": len(candidates.tabular.start)})
    notes = list(setup.notes)
    if "best_mixture" in policies:
        candidates.add(
            "best_mixture", Record(np.array([*policies["best_mixture"]["weights"].values()]))
        )
        found.policies["best_mixture"] = candidates.stored("best_mixture")
    if candidates.add_optimal(best.policy):
        found.policies["optimal"] = candidates.stored("optimal")
        found.tables |= candidates.pictures("optimal")
    else:
        notes.append(BLIND)
    if best.span is not None:
        found.document["diagnostics"] = _diagnostics(candidates.tabular, best)
        notes += span_warnings(candidates)
    rows = [
        {"policy": name, **{k: v for k, v in policy.items() if k not in ("queues", "weights")}}
        for name, policy in policies.items()
    ]
    numbers = dict.fromkeys(set(rows[0]) - {"policy"}, float)
    found.tables = {"summary": pd.DataFrame(rows).astype(numbers), **found.tables}
    if isinstance(candidates, OnQueues):
        each = [
            {"policy": n, "queue": q["name"], **q} for n, p in policies.items() for q in p["queues"]
        ]
        found.tables["queues"] = pd.DataFrame(each).drop(columns="name").astype({"loss": float})
    found.document |= {"finding": _finding(candidates, policies), "notes": notes}
    return found


def add_exact(candidates: OnQueues | OnMdp, found: Findings[Run]) -> None:
    """Give a run its exact scores."""
    if exact := _exact(candidates):
        found.document["exact"] = exact
        columns = [candidates.score, "gap", "gap_to_best_mixture"]
        rows = [(name, *map(policy.get, columns)) for name, policy in exact.items()]
        table = pd.DataFrame(rows, columns=["policy", *columns])
        found.tables["exact"] = table.astype(dict.fromkeys(columns, float))


def _exact(candidates: OnQueues | OnMdp) -> dict[str, dict[str, Any]]:
    """Exact scores, where they cost little. The run stands without them."""
    dwelling = frozenset(n for n, p in candidates.policies.items() if getattr(p, "dwell", 1) > 1)
    if dwelling & set(candidates.parts) or not candidates.cheap():
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            scores, _ = exact_scores(candidates, silent, dwelling)
    except InputError:  # such as a scheduler with memory
        return {}
    mixed = scores.get("best_mixture", {}).get(candidates.score)
    for policy in scores.values():
        better = mixed is not None and candidates.sign * (policy[candidates.score] - mixed) > 0
        behind = None if mixed is None else gap(policy[candidates.score], mixed)
        policy["gap_to_best_mixture"] = behind and (-behind if better else behind)
    return scores


def exact_scores(
    candidates: OnQueues | OnMdp, progress: Progress, skip: frozenset[str] = frozenset()
) -> tuple[dict[str, dict[str, Any]], "Optimum"]:
    """Each policy's score and gap, with `best_mixture` and `optimal` among them."""
    from queuesim.engines.exact import best_mixture, optimum

    discount = candidates.setup.scenario.discount
    progress("solving each policy", 0)
    # Every scheduler is asked first, so that one that must be refused wastes no solving.
    tables: dict[str, Floats] = {
        name: candidates.actions(name) for name in candidates.policies if name not in skip
    }
    scores: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        scores[name] = candidates.exactly(table)
        progress("solving each policy", len(scores) / len(tables))
    if candidates.parts:
        parts, label = (
            np.stack([tables[name] for name in candidates.parts]),
            "searching the mixtures",
        )
        weights, _ = best_mixture(
            candidates.tabular.over(parts), discount, lambda: progress(label, None)
        )
        scores["best_mixture"] = candidates.exactly(np.tensordot(weights, parts, 1))
        scores["best_mixture"]["weights"] = dict(
            zip(candidates.parts, weights.tolist(), strict=True)
        )
        progress(label, 1)
    best = optimum(candidates.tabular, discount, lambda: progress("finding the optimum", None))
    scores.pop("optimal", None)  # listed as a scheduler, it is this same policy
    scores["optimal"] = candidates.exactly(best.policy)
    scores["optimal"]["residual"] = max(scores["optimal"]["residual"], best.residual)
    progress("finding the optimum", 1)
    rounding = 1e-13 * np.abs(candidates.tabular.rewards).max()
    for score in scores.values():
        score[candidates.score] = (
            score[candidates.score] if abs(score[candidates.score]) > rounding else 0.0
        )
    for score in scores.values():
        score["gap"] = gap(score[candidates.score], scores["optimal"][candidates.score])
    return scores, best


def gap(score: float, best: float) -> float | None:
    """How far a score is from a better one, as a share of that."""
    if math.isclose(score, best, rel_tol=1e-9):
        return 0.0
    return abs(score - best) / abs(best) if best else None


def span_warnings(candidates: OnQueues | OnMdp) -> list[str]:
    """A warning for each learner whose `span` is under that of the model that it learns on."""
    bounds = {
        s for learner in candidates.setup.learners.values() if (s := getattr(learner, "span", None))
    }
    if not bounds or candidates.setup.scenario.discount:
        return []
    from queuesim.engines.exact import optimum

    model = candidates.tabular
    if isinstance(candidates, OnQueues):  # there, its actions are the schedulers
        model = model.over(np.stack([candidates.actions(name) for name in candidates.parts]))
    span = (optimum(model, None).span or 0) / _range(model)
    return [
        f"Warning: learn.span = {bound:g} is below the true bias span, {span:.4g}, "
        "so the regret may grow linearly."
        for bound in sorted(bounds)
        if bound < span - 1e-9
    ]


def _range(model: Tabular) -> float:
    return model.bounds[1] - model.bounds[0] or 1


def _diagnostics(model: Tabular, best: "Optimum") -> dict[str, Any]:
    """In rewards scaled to [0, 1], as the online learners see them."""
    from queuesim.engines.exact import diameter

    travel = diameter(model)
    return {
        "gain": (best.value - model.bounds[0]) / _range(model),
        "span": (best.span or 0) / _range(model),
        "diameter": None if travel == math.inf else travel,
        "diameter_is_infinite": None if travel is None else travel == math.inf,
    }


def _finding(candidates: OnQueues | OnMdp, policies: dict[str, dict[str, Any]]) -> str:
    score = candidates.score
    optimal = f"The optimal {score} is {number(policies['optimal'][score])}."
    if not candidates.parts:
        return optimal

    def short(name: str) -> str:
        behind = policies[name]["gap"]
        if behind == 0:
            return "which is optimal"
        return f"with a {score} of {number(policies[name][score])}" + (
            f", {behind:.2%} from the optimum" if behind else ""
        )

    single = max(candidates.parts, key=lambda name: candidates.sign * policies[name][score])
    if gap(policies[single][score], policies["best_mixture"][score]) == 0:
        return f"{optimal} No mixture beats {single}, {short(single)}."
    mixture = f"{recipe(policies['best_mixture']['weights'])}, {short('best_mixture')}"
    return f"{optimal} The best mixture is {mixture}; the best alone is {single}, {short(single)}."
