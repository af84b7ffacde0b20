"""What a sweep found, in words."""

from collections.abc import Callable

import pandas as pd

from queuesim.measurement.findings import listed
from queuesim.storage.records.sweep import Region, SweepFailure, SweepRecord


def finding(document: SweepRecord, points: pd.DataFrame, rays: pd.DataFrame) -> str:
    policies = document["policies"]

    def leader(measure: Callable[[Region], float], close: float) -> str:
        """Of those that are about the best, the learned policy is the one to speak of."""
        most = max(map(measure, policies.values()))
        leaders = [name for name, policy in policies.items() if measure(policy) >= most * close]
        name = (
            "learned" if "learned" in leaders else max(leaders, key=lambda n: measure(policies[n]))
        )
        return str(name)

    sentences = [_count(points, leader(lambda p: p["stable"], 1))]
    bound = "at least " if len(rays) and rays["cut_short"].any() else ""
    if any(policy["share_of_capacity"] for policy in policies.values()):
        best = leader(lambda p: p["share_of_capacity"] or 0, 0.95)
        share = policies[best]["share_of_capacity"]
        text = f"{_title(best)} covers {bound}{share:.0%} of the capacity region"
        if (added := document["area_added_by_learning"]) is not None:
            alone = document["schedulers_area"]["mean"]
            text += f"; learning adds an area of {added:.3g} to the {alone:.3g} of its schedulers"
        sentences.insert(0, f"{text}.")
    if any(policy["scale"]["mean"] for policy in policies.values()):
        best = leader(lambda p: p["scale"]["mean"] or 0, 0.99)
        scale = policies[best]["scale"]
        mean, low, high = scale["mean"] or 0, scale["low"], scale["high"]
        amount = f"{mean - 1:.1%} more than" if mean >= 1 else f"{mean:.1%} of"
        span = f"{low:.3g} to {high:.3g} times it"
        sentences[-1] = f"{_title(best)} can take {bound}{amount} the scenario's traffic ({span})."
    return " ".join(sentences)


def _title(name: str) -> str:
    return "The learned policy" if name == "learned" else name


def _count(points: pd.DataFrame, best: str) -> str:
    within = points[(points["policy"] == best) & (points["load"] < 1)]["verdict"]
    if (within == "stable").any():
        count = f"{(within == 'stable').sum():,} of the {len(within):,}"
        return f"{_title(best)} is stable at {count} points within capacity."
    undecided = (points["verdict"] == "undecided").sum()
    more = f"; {undecided:,} verdicts are undecided, and a larger sweep.longest may settle them"
    return f"No policy was found stable within capacity{more if undecided else ''}."


def notes(rays: pd.DataFrame, failures: list[SweepFailure]) -> list[str]:
    said = []
    if len(rays) and rays["cut_short"].any():
        names = listed(list(rays.loc[rays["cut_short"], "policy"].unique()))
        said.append(
            f"On some rays the arrivals cannot be scaled far enough to overload {names}, "
            "so those regions are larger than shown. Arrivals with poisson = true have no ceiling."
        )
    if failures:
        said.append(
            f"Points or rays that failed: {len(failures):,}. They are listed under failures, "
            "and the same command tries them again."
        )
    return said
