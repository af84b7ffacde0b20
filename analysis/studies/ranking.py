"""The finding of a study without targets: which policy is best where, and at what cost."""

from collections import Counter

from queuesim.analysis.measurement.verdicts import ties_with_best
from queuesim.analysis.studies.values import place
from queuesim.findings import listed, number
from queuesim.storage.records.run import estimates
from queuesim.storage.records.study import StudyPoint


def finding(points: list[StudyPoint]) -> str:
    wins, lost = Counter[str](), 0
    for point in points:
        policies = point["policies"]
        if policies[point["best"]].get("status") == "unstable":
            lost += 1
        else:
            wins.update(name for name, p in policies.items() if ties_with_best(p))
    total, clauses = len(points), []
    if len({name for point in points for name in point["policies"]}) > 1 and wins:
        (leader, most), *rest = wins.most_common()
        counts = [f"{most:,} of the {total:,} points", *(f"{name} at {n:,}" for name, n in rest)]
        clauses.append(f"{leader} is the best, or cannot be told from it, at {listed(counts)}")
    if steady := [p for p in points if p["policies"][p["best"]].get("status") != "unstable"]:
        score = "cost" if "cost" in steady[0]["policies"][steady[0]["best"]] else "reward"
        scores = [(estimates(p["policies"][p["best"]])[score]["mean"] or 0, p) for p in steady]
        ends = (end(scores, key=lambda each: each[0]) for end in (min, max))
        span = dict.fromkeys(f"{number(mean)} at {place(p['values'])}" for mean, p in ends)
        verb = "runs from" if len(span) > 1 else "is"
        clauses.append(f"The best {score} {verb} {' to '.join(span)}")
    if lost:
        clauses.append(f"At {lost:,} of the {total:,} points, the best policy tried is unstable")
    return ". ".join(clauses) + "."
