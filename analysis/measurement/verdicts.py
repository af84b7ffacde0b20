"""Whether a target is met, and how near a policy came to its targets."""

import math
from collections.abc import Sequence

from queuesim.analysis.measurement.statistics import Estimate
from queuesim.simulation.tally import SLACK
from queuesim.storage.records.run import PolicyRecord, TargetRecord, Verdict


def verdict(measured: Estimate, limit: float, replay: bool) -> Verdict:
    """A replay is judged on its value; anything else, on the whole of its interval."""
    low, high = (measured.mean, measured.mean) if replay else (measured.low, measured.high)
    if low is None or high is None:
        return "unclear"
    return "met" if high <= limit * SLACK else "missed" if low > limit * SLACK else "unclear"


def overall(targets: Sequence[TargetRecord]) -> Verdict:
    found = {target["verdict"] for target in targets}
    return "missed" if "missed" in found else "unclear" if "unclear" in found else "met"


def excess(target: TargetRecord) -> float:
    """The value as a multiple of its limit. Without end if it is missed whatever its value."""
    mean, limit = target["mean"], target["limit"]
    if target["verdict"] == "missed" and (mean is None or mean <= limit or "cause" in target):
        return math.inf
    # A limit of 0 still has to rank those that miss it.
    return (mean or 0) / max(limit, 1e-12)


def furthest(policy: PolicyRecord) -> TargetRecord:
    """The target that a policy is furthest from meeting, or meets most narrowly."""
    targets = [t for t in policy["verdicts"] if t["verdict"] == policy["targets"]]
    return max(targets, key=excess)


def shortfall(policy: PolicyRecord) -> tuple[int, float]:
    """What ranks policies before their cost does: the less the better, and 0 if all are met."""
    if policy.get("targets", "met") == "met":
        return 0, 0.0
    return 1 + (policy["targets"] == "missed"), excess(furthest(policy))


def ties_with_best(policy: PolicyRecord) -> bool:
    """Whether its paired difference from the best policy may be 0."""
    mean, low, high = Estimate(**policy["difference"])
    return mean == 0 if low is None or high is None else low <= 0 <= high
