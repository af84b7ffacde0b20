"""A sweep in words: its finding, its notes and its tables."""

from collections.abc import Callable

import pandas as pd

from queuesim.analysis.reporting.source import Source
from queuesim.analysis.reporting.tables import Table, plain, table
from queuesim.analysis.reporting.units import percent, rounded
from queuesim.findings import listed, number
from queuesim.storage.records.sweep import Bracket, Region, SweepFailure, SweepRecord


def finding(
    document: SweepRecord, points: pd.DataFrame, rays: pd.DataFrame, capped: bool, targets: bool
) -> str:
    """`capped` says whether capacity bounds the regions, and `targets` whether there are any."""
    policies = document["policies"]
    bound = "at least " if len(rays) and rays["cut_short"].any() else ""
    sentences = []
    if any(policy["share_of_capacity"] for policy in policies.values()):
        sentences.append(_coverage(document, bound))
    if any(policy["scale"]["mean"] for policy in policies.values()):
        sentences += [_headroom(policies, bound), "That limit is about stability, not delay."]
    else:
        sentences.append(_count(points, capped))
    if targets:
        sentences.append(
            "A sweep does not judge the targets; to find the most traffic that meets them, "
            "use study, with --vary traffic."
        )
    return " ".join(sentences)


def notes(
    points: pd.DataFrame, rays: pd.DataFrame, failed: list[SweepFailure], capped: bool
) -> list[str]:
    said = []
    if not capped:
        said.append(
            "With patience, a load over 1 can be stable, so no boundary is traced. "
            "A study shows how the loss grows with the traffic."
        )
    short = rays[rays["cut_short"]] if len(rays) else pd.DataFrame(columns=["policy", "high"])
    if names := list(short.loc[short["high"].notna(), "policy"].unique()):
        said.append(
            f"On some rays the arrivals cannot be scaled far enough to overload {listed(names)}, "
            "so those regions are larger than shown. Arrivals with poisson = true have no ceiling."
        )
    if names := list(short.loc[short["high"].isna(), "policy"].unique()):
        said.append(
            f"Under {listed(names)}, jobs may be turned away or lost, so a load over 1 can be "
            "stable. Rays end at a load of 1, and the table sweep gives the loss."
        )
    intervals = points.loc[points["verdict"] == "stable", "backlog_low"]
    if intervals.notna().any() and (unsettled := intervals.isna().sum()):
        said.append(
            f"Stable points whose means had not settled by the horizon, and so have no interval: "
            f"{unsettled:,}. Raise simulate.horizon for those."
        )
    return said + failures("Points or rays", len(failed))


def failures(what: str, count: int) -> list[str]:
    advice = "They are listed under failures, and the same command tries them again."
    return [f"{what} that failed: {count:,}. {advice}"] if count else []


def _coverage(document: SweepRecord, bound: str) -> str:
    policies, capacity = document["policies"], document["capacity_area"] or 1
    names = _leaders(policies, lambda policy: policy["area"])
    share = _span([policies[name]["share_of_capacity"] or 0 for name in names], "{:.0%}".format)
    text = f"{_subject(names, 'covers', 'each cover')} {bound}{share} of the capacity region"
    rest = {name: p["share_of_capacity"] for name, p in policies.items() if name not in names}
    if (added := document["area_added_by_learning"]) is not None:
        alone = (document["schedulers_area"]["mean"] or 0) / capacity
        text += (
            f"; the schedulers that are mixed cover {alone:.0%} between them, "
            f"and learning adds {added / capacity:.0%}"
        )
    elif others := [f"{share:.0%} for {name}" for name, share in rest.items() if share is not None]:
        text += f", against {listed(others, 4)}"
    return f"{text}."


def _headroom(policies: dict[str, Region], bound: str) -> str:
    names = _leaders(policies, lambda policy: policy["scale"])
    scales = [policies[name]["scale"] for name in names]
    mean = min(scale["mean"] or 0 for scale in scales)
    low, high = min(s["low"] or 0 for s in scales), max(s["high"] or 0 for s in scales)
    amount = f"{mean - 1:.1%} more than" if mean >= 1 else f"{mean:.1%} of"
    ended = all(scale["high"] is not None for scale in scales)
    return (
        f"{_subject(names, 'can', 'can each')} take {bound}{amount} the scenario's traffic "
        f"and stay stable{f' ({low:.3g} to {high:.3g} times it)' * ended}."
    )


def _count(points: pd.DataFrame, capped: bool) -> str:
    within = points[points["load"] < 1] if capped else points
    where = " within capacity" if capped else ""
    if len(points) and within.empty:
        return "None of the points tried is within capacity."
    stable = (
        (within["verdict"] == "stable").groupby(within["policy"], sort=False).agg(["sum", "size"])
    )
    if most := stable["sum"].max() if len(stable) else 0:
        best = stable[stable["sum"] == most]
        count = f"{most:,} of the {best['size'].max():,} points{where}"
        return f"{_subject(list(best.index), 'is', 'are each')} stable at {count}."
    undecided = (points["verdict"] == "undecided").sum()
    more = f"; {undecided:,} verdicts are undecided, and a larger sweep.longest may settle them"
    return f"None of the policies tried was found stable at a point{where}{more * bool(undecided)}."


def _leaders(policies: dict[str, Region], measure: Callable[[Region], Bracket]) -> list[str]:
    """The best, with those that are within 2% of it and whose brackets overlap its own."""
    found = {name: measure(policy) for name, policy in policies.items()}
    best = max(found.values(), key=lambda bracket: bracket["mean"] or 0)
    return [
        name
        for name, bracket in found.items()
        if (bracket["high"] is None or bracket["high"] >= (best["low"] or 0))
        and (bracket["mean"] or 0) >= 0.98 * (best["mean"] or 0)
    ]


def _subject(names: list[str], singular: str, plural: str) -> str:
    names = sorted(names, key=lambda name: name != "learned")
    titles = ["The learned policy" if name == "learned" else name for name in names]
    return f"{listed(titles)} {singular if len(names) == 1 else plural}"


def _span(values: list[float], form: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([form(min(values)), form(max(values))]))


def tables(source: Source, brief: bool) -> list[Table]:
    sweep, units = source.sweep, source.units
    policies = sweep["policies"]
    verdicts = [plain(v, v, "{:,}".format) for v in ("stable", "undecided", "unstable")]
    verdicts.append(plain("agree with theory", "agreement", percent))
    areas = [
        plain("area found", "area", _bracket),
        plain("area in theory", "theoretical_area"),
        plain("share of the capacity region", "share_of_capacity", percent),
    ]
    scale = [plain("times the scenario's traffic", "scale", _bracket)]
    return [
        table("The most traffic that stays stable", policies, scale, leading=True),
        table(
            f"Stability regions, with areas in ({units.job.many} per {units.step})²",
            policies,
            areas,
        ),
        table(f"Verdicts at {sweep['points']:,} points", policies, verdicts),
    ]


def _bracket(found: Bracket) -> str:
    """Its ends are what was found stable and unstable, and need not lie evenly about it."""
    mean, low, high = found["mean"], found["low"], found["high"]
    if mean is None or low is None or low == high:
        return number(mean)
    if high is None:
        return f"at least {rounded(low, 3)}"
    return f"{rounded(mean, 3)} ({rounded(low, 3)} to {rounded(high, 3)})"
