"""How policies fall short of their targets, in words."""

from math import inf

from queuesim.analysis.measurement.verdicts import excess, shortfall
from queuesim.analysis.studies.values import place
from queuesim.findings import Clock, listed
from queuesim.model.metrics import metric
from queuesim.storage.records.run import TargetRecord
from queuesim.storage.records.study import StudyPoint, Values

_CAUSES = {"unstable": "a queue is unstable", "starved": "a queue is left unserved"}


def nearest(points: list[StudyPoint]) -> tuple[str, Values]:
    """The finding where nothing meets the targets, and the point that it speaks of."""
    tried = [(p, name) for p in points for name, r in p["policies"].items() if r.get("targets")]
    # Among unstable points, all of which fall short without end, the least loaded is the nearest.
    point, name = min(
        tried, key=lambda each: (shortfall(each[0]["policies"][each[1]]), each[0]["load"] or inf)
    )
    if point["policies"][name]["targets"] == "missed":
        opening, how = "No policy tried meets", f"misses {unmet(point, name)}"
    else:
        opening = "No policy tried is shown to meet"
        how = f"is unclear on {unmet(point, name)}; a longer simulation would tell"
    text = f"{opening} the targets at any point. The nearest is {name} at {place(point['values'])}"
    return f"{text}, which {how}.", point["values"]


def unmet(point: StudyPoint | None, name: str) -> str:
    """The targets that decide a policy's verdict at a point, from the furthest out."""
    assert point is not None
    policy, clock = point["policies"][name], Clock(point["unit"], continuous=True)
    targets = [target for target in policy["verdicts"] if target["verdict"] == policy["targets"]]
    each = [_target(target, clock) for target in sorted(targets, key=excess, reverse=True)]
    return f"the target{'s' * (len(each) > 1)} on {listed(each, 3)}"


def _target(target: TargetRecord, clock: Clock) -> str:
    limited, mean = metric(target["metric"]), target["mean"]
    if "cause" in target or mean is None:
        how = _CAUSES.get(target.get("cause", ""), "it has no value")
    else:
        how = " against ".join(clock.amount(x, limited.unit) for x in (mean, target["limit"]))
    return f"{target['queue'] or 'the system'}'s {limited.label} ({how})"
