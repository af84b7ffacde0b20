"""What the solver found, and what it could not, in words."""

from typing import TYPE_CHECKING

from queuesim.errors import InputError
from queuesim.experiments.candidates import Candidates
from queuesim.findings import listed, number, recipe
from queuesim.storage.records.solve import ExactPolicy

if TYPE_CHECKING:
    from queuesim.experiments.solving.scorer import Scorer


def in_a_run(error: InputError) -> str:
    """The reason, without the advice to simulate."""
    if getattr(error, "for_size", False):
        return "it takes more states than a run spends on it; try `queuesim solve`"
    return str(error).rpartition("; ")[0] if "`queuesim run`" in str(error) else str(error)


def reasons(solved: "Scorer") -> list[str]:
    names: dict[str, list[str]] = {}
    for name, policy in solved.scores.items():
        if "reason" in policy:
            names.setdefault(policy["reason"], []).append(name)
    return [f"No exact value for {listed(some)}: {reason}." for reason, some in names.items()]


def notes(solved: "Scorer") -> list[str]:
    said = [*reasons(solved), *solved.notes]
    cuts = {n: found.truncation for n, found in solved.found.items() if found.truncation}
    if cuts:
        roughest = max(cuts, key=lambda name: cuts[name].error)
        for name in dict.fromkeys(["optimal"] * ("optimal" in cuts) + [roughest]):
            cut = cuts[name]
            if name == "optimal" or not said or cut.error > 1e-6 or "optimal" not in cuts:
                where = listed([f"{queue} at {limit:,}" for queue, limit in cut.limits.items()])
                said.append(
                    f"For {name}, the queues without buffers were cut off: {where} jobs. The last "
                    f"step outward changed its cost by {cut.change:.1e}, and the error left "
                    f"is estimated at {cut.error * solved.found[name].cost:.1e}."
                )
    if endless := [name for name, cut in cuts.items() if not cut.long_run]:
        said.append(
            f"Under {listed(endless)} the discounted cost settles, but the backlog does not."
        )
    return said


def finding(solved: "Scorer") -> str:
    candidates: Candidates = solved.candidates
    policies, score = solved.scores, candidates.score
    optimal = f"The optimal {score} is {number(policies['optimal'][score])}."
    if "reason" in policies["optimal"]:
        optimal = f"The optimum has no exact {score}: {policies['optimal']['reason']}."

    def short(name: str) -> str:
        behind = policies[name]["gap"]
        if behind == 0:
            return "which is optimal"
        return f"with a {score} of {number(policies[name][score])}" + (
            f", {behind:.2%} from the optimum" if behind else ""
        )

    if policies.get("best_mixture", ExactPolicy()).get(score) is None:
        return optimal
    mixture = f"{recipe(policies['best_mixture']['weights'])}, {short('best_mixture')}"
    known = [name for name in candidates.parts if policies[name][score] is not None]
    if not known:
        return f"{optimal} The best mixture is {mixture}; no scheduler settles alone."
    single = max(known, key=lambda name: candidates.sign * (policies[name][score] or 0))
    if solved.gap(single, "best_mixture") == 0:
        return f"{optimal} No mixture beats {single}, {short(single)}."
    return f"{optimal} The best mixture is {mixture}; the best alone is {single}, {short(single)}."
