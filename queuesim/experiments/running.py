"""`run`: learn, and then compare every policy on random numbers that no learner saw."""

import warnings
from typing import Any

import pandas as pd

from queuesim.errors import InputError
from queuesim.experiments import training
from queuesim.experiments.candidates import OnMdp, OnQueues, candidates_of
from queuesim.experiments.setup import MdpSetup, QueueSetup
from queuesim.experiments.solving import exact_scores, gap, span_warnings
from queuesim.measurement.findings import Findings, Progress, listed, number, recipe, silent
from queuesim.measurement.statistics import estimate
from queuesim.measurement.summary import COUNTS, Judged


def run(setup: QueueSetup | MdpSetup, jobs: int | None, progress: Progress) -> Findings:
    scenario, candidates = setup.scenario, candidates_of(setup)
    if not candidates.policies and not scenario.learn:
        raise InputError("mdp: there is nothing to run; add controllers or [learn], or use solve")
    starting = "starting (a first run also compiles)"
    progress(starting, None)
    setup.choose_engine()
    progress(starting, 1)
    found = Findings({"engine": setup.engine_used, "policies": {}, "learning": None})
    notes = list(setup.notes)
    trained = {name: training.train(setup, name, jobs, progress) for name in setup.learners}
    for name, trials in trained.items():
        assert scenario.learn is not None
        candidates.add(name, training.answer(trials))
        learning = training.describe(
            scenario.learn.methods()[name].method, trials, candidates.parts
        )
        notes += training.notes(name, trials)
        if name == "learned":
            found.document["learning"] = learning
            found.policies["policy"] = candidates.stored(name)
            found.tables |= candidates.pictures(name) | training.histories(
                trained, candidates.parts
            )
        else:
            found.document.setdefault("compared", {})[name] = learning
    judged = {name: candidates.judge(name, progress) for name in candidates.policies}
    best = compare(judged, candidates.score, candidates.sign, found)
    notes += [note for policy in judged.values() for note in policy.notes]
    notes += span_warnings(candidates)
    if (left_out := (scenario.discount or 0) ** setup.horizon) > 1e-3:
        notes.append(
            f"The discounted {candidates.score} is summed only up to the horizon, which leaves out "
            f"{left_out:.1%} of the discount's weight. Raise simulate.horizon for the whole sum."
        )
    if exact := _exact(candidates):
        found.document["exact"] = exact
        columns = [candidates.score, "gap", "gap_to_best_mixture"]
        rows = [(name, *map(policy.get, columns)) for name, policy in exact.items()]
        table = pd.DataFrame(rows, columns=["policy", *columns])
        found.tables["exact"] = table.astype(dict.fromkeys(columns, float))
    found.document |= {"finding": finding(found.document, best, candidates.score), "notes": notes}
    return found


def compare(judged: dict[str, Judged], score: str, sign: int, found: Findings) -> str:
    """Add each policy's statistics and its paired difference from the best, which is returned."""

    def merit(name: str) -> tuple[bool, float]:
        policy = judged[name].document
        # A growing queue's average may look small only because the run was short.
        unbounded = policy.get("status") == "unstable" and policy[score]["low"] is None
        return not unbounded, sign * policy[score]["mean"]

    best = max(judged, key=merit)
    for name, policy in judged.items():
        difference = estimate(policy.scores - judged[best].scores)
        if None in (policy.document[score]["low"], judged[best].document[score]["low"]):
            difference = difference._replace(low=None, high=None)
        found.document["policies"][name] = policy.document | {"difference": difference._asdict()}
    found.document["best"] = best
    replications = [
        pd.DataFrame({"policy": name, "replication": range(len(p.scores)), score: p.scores})
        for name, p in judged.items()
    ]
    tables = _tables(found.document["policies"])
    found.tables = (
        tables | {"replications": pd.concat(replications, ignore_index=True)} | found.tables
    )
    return best


def finding(document: dict[str, Any], best: str, score: str) -> str:
    policies, learning = document["policies"], document["learning"]

    def with_status(status: str) -> list[str]:
        return [name for name, policy in policies.items() if policy.get("status") == status]

    def are(names: list[str]) -> str:
        return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"

    mean, low, high = policies[best][score].values()
    if len(with_status("unstable")) == len(policies) and low is None:
        return f"No policy keeps these queues stable: {are(with_status('unstable'))} unstable."
    title = "The learned policy" if best == "learned" else best
    if best == "learned" and learning["weights"]:
        dwell = f", with a dwell of {learning['dwell']}" if learning["dwell"] > 1 else ""
        title = f"The learned mixture ({recipe(learning['weights'])}{dwell})"
    interval = "" if low is None else f" (95% interval {number(low)} to {number(high)})"
    steady = (
        "is stable and "
        if best in with_status("stable") and len(with_status("stable")) < len(policies)
        else ""
    )
    verb = "is best, with" if len(policies) > 1 else "has"
    clauses = [f"{title} {steady}{verb} a {score} of {number(mean)}{interval}"]
    spans = {name: policy["difference"] for name, policy in policies.items() if name != best}
    if ties := [n for n, d in spans.items() if _holds_zero(**d)]:
        clauses.append(f"{listed(ties)} cannot be told from it")
    if learning and "learned" not in (best, *ties, *with_status("unstable")):
        clauses.append(f"the learned policy has {number(policies['learned'][score]['mean'])}")
    if with_status("unstable"):
        clauses.append(f"{are(with_status('unstable'))} unstable")
    if with_status("saturated"):
        clauses.append(
            f"{are(with_status('saturated'))} saturated, with a queue that stays near its buffer"
        )
    text = "; ".join(clauses) + "."
    subject = "learned" if learning else best
    if (exact := document.get("exact", {}).get(subject)) and exact["gap"] is not None:
        gaps = [f"{exact['gap']:.2%} from the optimum"]
        if learning and learning["weights"] and exact["gap_to_best_mixture"] is not None:
            gaps.insert(0, f"{exact['gap_to_best_mixture']:.2%} from the best mixture")
        text += f" Solved exactly, {subject} is {listed(gaps)}."
    return text


def _holds_zero(mean: float, low: float | None, high: float) -> bool:
    return mean == 0 if low is None else low <= 0 <= high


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


def _tables(policies: dict[str, dict[str, Any]]) -> dict[str, pd.DataFrame]:
    def estimates(part: dict[str, Any], **where: str) -> list[dict[str, Any]]:
        state = {"status": part["status"]} if "status" in part else {}
        return [
            {**where, **state, "metric": k, **v} for k, v in part.items() if isinstance(v, dict)
        ]

    def table(rows: list[dict[str, Any]]) -> pd.DataFrame:
        return pd.DataFrame(rows).astype({"mean": float, "low": float, "high": float})

    tables = {
        "summary": table([row for n, p in policies.items() for row in estimates(p, policy=n)])
    }
    queues = [
        (name, queue) for name, policy in policies.items() for queue in policy.get("queues", ())
    ]
    if queues:
        tables["queues"] = table(
            [r for n, q in queues for r in estimates(q, policy=n, queue=q["name"])]
        )
        counts = [(name, queue["name"], *map(queue.get, COUNTS)) for name, queue in queues]
        tables["counts"] = pd.DataFrame(counts, columns=["policy", "queue", *COUNTS])
    return tables
