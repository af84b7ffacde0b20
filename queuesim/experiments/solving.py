"""`solve`: the exact score of every policy, the best mixture and the optimum."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from queuesim.analysis.measurement import policy_tables
from queuesim.analysis.reporting.units import Units
from queuesim.errors import InputError
from queuesim.experiments.candidates import Candidates
from queuesim.findings import Findings, Progress, listed, recipe, silent
from queuesim.learners.problems.problem import Answer
from queuesim.model.keys import changed_keys
from queuesim.policies.policy import Mixture
from queuesim.setup import Setup
from queuesim.storage.records.run import Run
from queuesim.storage.records.solve import ExactPolicy, Solve

if TYPE_CHECKING:
    from queuesim.experiments.scoring import Scorer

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
    policies, notes = solved.scores, [*setup.notes, *_notes(solved)]
    finding = _finding(solved, Units.read(setup.scenario.document(), setup.unit))
    document = Solve(policies=policies, states=solved.states, finding=finding, notes=notes)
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
        found.document["no_exact"] = _in_a_run(error)
        return
    for name, policy in solved.scores.items():
        policy["gap_to_best_mixture"] = solved.gap(name, "best_mixture")
        if "reason" in policy:
            policy["reason"] = _in_a_run(solved.refused[name])
    found.document["exact"] = solved.scores
    columns = [candidates.score, "gap", "gap_to_best_mixture"]
    rows = [(name, *map(policy.get, columns)) for name, policy in solved.scores.items()]
    table = pd.DataFrame(rows, columns=["policy", *columns])
    found.tables["exact"] = table.astype(dict.fromkeys(columns, float))
    _add_visits(found.tables, solved, ["optimal"])


def exact_score(candidates: Candidates, name: str) -> float | None:
    """Of one policy, if it has one that costs little."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _scorer(candidates, silent, cheaply=True).policy(name).get(candidates.score)
    except InputError:
        return None


def _scored(candidates: Candidates, progress: Progress, cheaply: bool = False) -> "Scorer":
    (scorer := _scorer(candidates, progress, cheaply)).score_all()
    return scorer


def _scorer(candidates: Candidates, progress: Progress, cheaply: bool) -> "Scorer":
    from queuesim.experiments.scoring import scorer_of  # most runs never need the solver

    for key in changed_keys(candidates.setup.scenario):
        if key not in ACCEPTED:
            raise InputError(f"{key} has no exact model; simulate it with `queuesim run`")
    for name, policy in () if candidates.mdp else candidates.policies.items():
        if policy.dispatches or policy.interval < np.inf:  # it was learned or stored
            key = "dispatcher" if policy.dispatches else "scaler"
            raise InputError(
                f"the {key} of {name} has no exact model; simulate it with `queuesim run`"
            )
    return scorer_of(candidates, progress, cheaply)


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


def _in_a_run(error: InputError) -> str:
    """The reason, without the advice to simulate."""
    if getattr(error, "for_size", False):
        return "it takes more states than a run spends on it; try `queuesim solve`"
    return str(error).rpartition("; ")[0] if "`queuesim run`" in str(error) else str(error)


def _reasons(solved: "Scorer") -> list[str]:
    names: dict[str, list[str]] = {}
    for name, policy in solved.scores.items():
        if "reason" in policy:
            names.setdefault(policy["reason"], []).append(name)
    return [f"No exact value for {listed(some)}: {reason}." for reason, some in names.items()]


def _notes(solved: "Scorer") -> list[str]:
    said = [*_reasons(solved), *solved.notes]
    cuts = {n: found.truncation for n, found in solved.found.items() if found.truncation}
    if endless := [name for name, cut in cuts.items() if not cut.long_run]:
        said.append(
            f"Under {listed(endless)} the discounted cost settles, but the backlog does not."
        )
    return said


def _finding(solved: "Scorer", units: Units) -> str:
    candidates, policies, score = solved.candidates, solved.scores, solved.candidates.score
    said = [_of_optimum(solved, units)]
    if policies.get("best_mixture", ExactPolicy()).get(score) is None:
        return said[0]

    def standing(name: str) -> str:
        behind, value = policies[name]["gap"], f"with {units.scoring(policies[name][score])}"
        if not behind:
            return value if behind is None else "which is optimal"
        return f"{value}, {'at most ' * solved.bound}{behind:.2%} from the optimum"

    mixture = recipe(policies["best_mixture"]["weights"])
    known = [name for name in candidates.parts if policies[name][score] is not None]
    keeping = [name for name in known if not any(solved.sheds(name, other) for other in known)]
    single = max(keeping, key=lambda n: candidates.sign * (policies[n][score] or 0), default=None)
    if single and solved.sheds("best_mixture", single):
        said.append(f"The best scheduler is {single}, {standing(single)}.")
        loss = policies["best_mixture"]["loss"]
        said.append(f"The cheapest mixture, {mixture}, loses {loss:.1%} of the {units.job.many}.")
    elif single and solved.gap(single, "best_mixture") == 0:
        said.append(f"No mixture beats {single}, {standing(single)}.")
    else:
        alone = "no scheduler settles alone"
        if single:
            alone = f"the best alone is {single}, {standing(single)}"
        said.append(f"The best mixture is {mixture}, {standing('best_mixture')}; {alone}.")
    return " ".join(said)


def _of_optimum(solved: "Scorer", units: Units) -> str:
    optimum, score = solved.scores["optimal"], solved.candidates.score
    if "reason" in optimum:
        return f"The optimum has no exact {score}: {optimum['reason']}."
    value = f"The optimum has {units.scoring(optimum[score], solved.bound)}."
    return " ".join([value, *_shedding(solved, units)])


def _shedding(solved: "Scorer", units: Units) -> list[str]:
    losses = {name: policy.get("loss") or 0 for name, policy in solved.scores.items()}
    if not (keeping := [name for name in losses if solved.sheds("optimal", name)]):
        return []
    least = min(keeping, key=lambda name: losses[name])
    return [
        f"The optimum sheds {units.job.many}, losing {losses['optimal']:.1%} against "
        f"{losses[least]:.1%} under {least}; set `drop_cost` to price them."
    ]
