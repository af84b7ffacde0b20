"""What a run found, in words."""

from queuesim.measurement.findings import listed, number, recipe
from queuesim.measurement.statistics import Estimate
from queuesim.storage.records.run import Run, estimates


def finding(document: Run, score: str) -> str:
    policies, learning, best = document["policies"], document["learning"], document["best"]

    def with_status(status: str) -> list[str]:
        return [name for name, policy in policies.items() if policy.get("status") == status]

    def are(names: list[str]) -> str:
        return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"

    mean, low, high = Estimate(**estimates(policies[best])[score])
    if len(with_status("unstable")) == len(policies) and low is None:
        return f"No policy keeps these queues stable: {are(with_status('unstable'))} unstable."
    title = "The learned policy" if best == "learned" else best
    if best == "learned" and learning and learning["weights"]:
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
        clauses.append(
            f"the learned policy has {number(estimates(policies['learned'])[score]['mean'])}"
        )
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


def _holds_zero(mean: float | None, low: float | None, high: float | None) -> bool:
    return mean == 0 if low is None or high is None else low <= 0 <= high
