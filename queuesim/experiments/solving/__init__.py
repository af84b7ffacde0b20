"""`solve`: the exact score of every policy, the best mixture and the optimum."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from queuesim.analysis.measurement import policy_tables
from queuesim.errors import InputError
from queuesim.experiments.candidates import (
    Candidates,
)
from queuesim.experiments.solving import words
from queuesim.findings import Findings, Progress, silent
from queuesim.learners.problems.problem import Answer
from queuesim.model.keys import changed_keys
from queuesim.policies.policy import Mixture
from queuesim.setup import Setup
from queuesim.storage.records.run import Run
from queuesim.storage.records.solve import ExactPolicy, Solve

if TYPE_CHECKING:
    from queuesim.experiments.solving.scorer import Scorer

_COLUMNS = "cost", "backlog", "loss", "reward", "residual", "gap"
# The top-level keys that the solver models, or that have no bearing on a policy's cost.
ACCEPTED = {
    *("name", "labels", "seed", "time", "discount", "slot", "traffic"),
    *("queues", "server", "servers", "conflicts", "schedulers", "mdp", "mixtures"),
    *("targets", "simulate", "learn", "sweep", "study"),
}


def solve(setup: Setup, progress: Progress) -> Findings[Solve]:
    candidates = Candidates(setup)
    solved = _scored(candidates, progress)
    policies, notes = solved.scores, [*setup.notes, *words.notes(solved)]
    document = Solve(
        policies=policies, states=solved.states, finding=words.finding(solved), notes=notes
    )
    found = Findings(document, {"summary": _summary(policies, candidates.score)})
    if weights := policies.get("best_mixture", ExactPolicy()).get("weights"):
        candidates.add("best_mixture", Answer(np.array([*weights.values()])))
        found.policies["best_mixture"] = candidates.stored("best_mixture")
    if solved.stored:
        found.policies["optimal"] = candidates.stored("optimal")
        found.tables |= candidates.tables("optimal")
    if diagnostics := solved.diagnostics():
        document["diagnostics"] = diagnostics
        notes += span_warnings(candidates)
    if not setup.scenario.mdp:
        rows = [
            (name, queue["name"], queue["backlog"], queue["loss"])
            for name, policy in policies.items()
            for queue in policy.get("queues", ())
        ]
        table = pd.DataFrame(rows, columns=["policy", "queue", "backlog", "loss"])
        found.tables["queues"] = table.astype({"backlog": float, "loss": float})
        _add_visits(found.tables, solved, ["optimal", *_rival(setup, solved)])
    return found


def add_exact(candidates: Candidates, found: Findings[Run]) -> None:
    """Give a run its exact scores where they cost little, or else the reason why it has none."""
    try:
        candidates.check_cheap()
        with warnings.catch_warnings(action="ignore"):
            solved = _scored(candidates.copy(), silent, cheaply=True)  # which the optimum joins
    except InputError as error:
        # Not a note, which most runs would print.
        found.document["no_exact"] = words.in_a_run(error)
        return
    for name, policy in solved.scores.items():
        policy["gap_to_best_mixture"] = solved.gap(name, "best_mixture")
        if "reason" in policy:
            policy["reason"] = words.in_a_run(solved.refused[name])
    found.document["exact"] = solved.scores
    # Without buffers few users look for exact values, and each policy still has its `reason`.
    if not candidates.system.unbuffered.any():
        found.document["notes"] += words.reasons(solved)
    columns = [candidates.score, "gap", "gap_to_best_mixture"]
    rows = [(name, *map(policy.get, columns)) for name, policy in solved.scores.items()]
    table = pd.DataFrame(rows, columns=["policy", *columns])
    found.tables["exact"] = table.astype(dict.fromkeys(columns, float))
    _add_visits(found.tables, solved, ["optimal"])


def _scored(candidates: Candidates, progress: Progress, cheaply: bool = False) -> "Scorer":
    from queuesim.exact import CHEAP_STATES, is_one_server  # most runs never need these
    from queuesim.experiments.solving.network import NetworkScorer
    from queuesim.experiments.solving.tabular import MdpScorer, OneServerScorer

    for key in changed_keys(candidates.setup.scenario):
        if key not in ACCEPTED:
            raise InputError(f"{key} has no exact model; simulate it with `queuesim run`")
    scorer: Scorer
    match candidates:
        case _ if candidates.mdp:
            scorer = MdpScorer(candidates, progress)
        case _ if is_one_server(candidates.system):
            scorer = OneServerScorer(candidates, progress)
        case _:
            scorer = NetworkScorer(candidates, progress, most=CHEAP_STATES if cheaply else None)
    scorer.score_all()
    return scorer


def _summary(policies: dict[str, ExactPolicy], score: str) -> pd.DataFrame:
    table = pd.DataFrame([{"policy": name, **policy} for name, policy in policies.items()])
    numbers = [c for c in _COLUMNS if c in table or (score == "cost" and c != "reward")]
    table = table.reindex(columns=["policy", *numbers]).astype(dict.fromkeys(numbers, float))
    if any("reason" in policy for policy in policies.values()):
        table["reason"] = [policy.get("reason") for policy in policies.values()]
    return table


def _rival(setup: Setup, solved: "Scorer") -> list[str]:
    """The policy to draw beside the optimum: a stored one if there is any, or else the best."""
    names = sorted(
        set(solved.found) - {"optimal"},
        key=lambda n: (solved.found[n].cost, n == "best_mixture", n),
    )
    mixed = [policy.name for policy in setup.schedulers if isinstance(policy, Mixture)]
    return ([name for name in names if name in setup.inputs or name in mixed] or names)[:1]


def _add_visits(tables: dict[str, pd.DataFrame], solved: "Scorer", names: list[str]) -> None:
    frames = [tables.get("visits", pd.DataFrame())]
    for name in names:
        found = solved.found.get(name)
        if found and (found.truncation is None or found.truncation.long_run):
            frames.append(
                policy_tables.visits(name, solved.candidates.system.names, *found.visits[:3])
            )
    if frames := [frame for frame in frames if len(frame)]:
        tables["visits"] = pd.concat(frames, ignore_index=True)


def span_warnings(candidates: Candidates) -> list[str]:
    """A warning for each learner whose `span` is under that of the model that it learns on."""
    setup = candidates.setup
    bounds = {s for learner in setup.learners.values() if (s := learner._span())}
    if not bounds or setup.scenario.discount:
        return []
    from queuesim.exact import optimum

    model = candidates.model()
    span = (optimum(model, None).span or 0) / model.reward_range
    return [
        f"Warning: learn.span = {bound:g} is below the true bias span, {span:.4g}, "
        "so the regret may grow linearly."
        for bound in sorted(bounds)
        if bound < span - 1e-9
    ]
