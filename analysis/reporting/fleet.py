"""What a fleet adds to a finding and its tables: server time, recovery and balance."""

from queuesim.analysis.reporting.source import Policies, measured, ranked
from queuesim.analysis.reporting.tables import NOTHING, Column, Part, Table, metric_column, table
from queuesim.analysis.reporting.units import Units, percent, rounded
from queuesim.findings import listed
from queuesim.storage.records.run import RecoveryRecord

EVEN = 0.02  # the most by which the utilisations of evenly loaded servers differ
_UNDER = "{under}"  # where a clause names its policies


def scaled(policies: Policies) -> bool:
    return any(policy.get("scales") for policy in policies.values())


def server_time(units: Units, policy: Part) -> str:
    count = float(rounded(measured(policy, "server_count")["mean"] or 0, 3).replace(",", ""))
    return units.amount("server_count", count) + " on average" * bool(policy.get("scales"))


def on_server_time(policies: Policies, best: str, units: Units) -> str:
    """The best policy's, against that of the best one of the other kind: fixed, or scaled."""
    if not scaled(policies):
        return ""
    own = policies[best]
    said = f"{best} pays for {server_time(units, own)}"
    others = [n for n in ranked(policies, best) if policies[n].get("scales") != own.get("scales")]
    if not others:
        return f"{said}."
    other = policies[others[0]]
    ours, theirs = (measured(each, "server_count")["mean"] or 0 for each in (own, other))
    fails = {"missed": ", which misses a target", "unclear": ", whose verdict is unclear"}
    than = f"{others[0]}{fails.get(other.get('targets', ''), '')}"
    change = round(ours / theirs - 1, 2) if theirs else 0
    if not change:
        return f"{said}, against {server_time(units, other)} under {than}."
    return f"{said}, {abs(change):.0%} {'more' if change > 0 else 'less'} than {than}."


def on_recovery(policies: Policies, best: str, units: Units) -> str:
    """The best policy's, and then the slowest or the failures among the others."""
    records = {
        name: record
        for name in ranked(policies, best)
        if (record := policies[name].get("recovery"))
        # One that cannot keep up anyway has nothing to return to.
        if record["recovered"] < 1 or policies[name]["status"] != "unstable"
    }
    if not records:
        return ""
    if not any(record["watched"] for record in records.values()):
        return "The run ends before the outage does, so it shows no recovery."
    first, *rest = records
    slowest = sorted(rest, key=lambda name: records[name]["time"] or 0)[-1:]
    told: dict[str, list[str]] = {}
    for name in first, *([name for name in rest if records[name]["recovered"] < 1] or slowest):
        told.setdefault(_recovery(units, records[name]), []).append(name)
    clauses = [
        how.replace(_UNDER, f" under {listed(names, 3)}" * (len(policies) > 1))
        for how, names in told.items()
    ]
    return f"After the outage, recovery {', and '.join(clauses[:3])}."


def _recovery(units: Units, record: RecoveryRecord) -> str:
    if record["recovered"] == 1:
        return (
            f"takes {_time(units, record['time'])}{_UNDER}"
            if record["time"]
            else f"is immediate{_UNDER}"
        )
    some = f" in {percent(1 - record['recovered'])} of the replications" * (record["recovered"] > 0)
    watched = _time(units, record["watched"])
    if record["draining"]:
        return f"is unfinished{_UNDER}{some} when the run ends, {watched} later"
    return f"never comes{_UNDER}{some}, in the {watched} that the run goes on"


def _time(units: Units, time: float) -> str:
    factor, _ = units.time([time])
    return units.amount("delay", float(f"{time * factor:.2g}") / factor)


def on_balance(policies: Policies, best: str, units: Units) -> str:
    """Where the best policy gives its jobs to one of several servers."""
    policy = policies[best]
    if "balance" not in policy or "recovery" in policy or scaled(policies):
        return ""  # the table has it, and those have more to tell
    least, most = policy["balance"]["least"], policy["balance"]["most"]
    if (measured(policy, "server_count")["mean"] or 0) <= 1:
        return ""
    if most - least <= EVEN:
        return f"Under {best}, the {units.server.many} are evenly loaded."
    return f"Under {best}, the {units.server.many} are from {least:.0%} to {most:.0%} busy."


def fleet_table(units: Units, policies: Policies, where: str = "") -> Table:
    def utilisation(end: str) -> Column:
        title = f"{'busiest' if end == 'most' else 'idlest'} {units.server.one}"
        return title, lambda part: percent(part["balance"][end]) if "balance" in part else NOTHING

    def recovery(policy: Part) -> str:
        if not (record := policy.get("recovery")) or not record["watched"]:
            return NOTHING
        if record["recovered"] == 1 and policy["status"] == "unstable":
            return NOTHING  # it had nothing to return to
        if record["recovered"] == 1:
            return _time(units, record["time"]) if record["time"] else "at once"
        if record["recovered"]:
            return f"in {percent(record['recovered'])} of runs"
        return "unfinished" if record["draining"] else "never"

    columns = [
        ("recovery", recovery),
        metric_column(units, "attempts", False, "attempts"),
        metric_column(units, "wasted", False),
        *map(utilisation, ("least", "most")),
    ]
    title = f"The {units.server.many} and their clients"
    if not any("requests" in policy or "recovery" in policy for policy in policies.values()):
        title = f"Utilisation of the {units.server.many}"
    return table(title + where, policies, columns, leading=True)
