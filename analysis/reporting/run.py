"""A run in words: its finding, which claims no more than was shown, and its tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuesim.analysis.measurement.statistics import Estimate
from queuesim.analysis.measurement.verdicts import furthest, ties_with_best
from queuesim.analysis.reporting import fleet
from queuesim.analysis.reporting.observed import observed_tables, on_observed
from queuesim.analysis.reporting.source import (
    Policies,
    Source,
    endless,
    measured,
    ranked,
    targets_of,
)
from queuesim.analysis.reporting.tables import (
    NOTHING,
    Column,
    Part,
    Table,
    loss_column,
    metric_column,
    plain,
    precise,
    table,
)
from queuesim.analysis.reporting.targets import doubt, on_whole_log, standing, target_tables
from queuesim.analysis.reporting.units import Units, percent
from queuesim.findings import listed, number, recipe
from queuesim.model import metrics
from queuesim.storage.records.run import PolicyRecord, Run, estimates

FEW = 4  # queues; a terminal shows more of them only together
_TROUBLES = {
    "unstable": "is unstable",
    "unsettled": "is not settled by the horizon",
    "saturated": "is saturated, with a queue that stays near its buffer",
}
_PLURALS = {"is": "are", "starves": "starve"}


def finding(run: Run, scenario: Mapping[str, Any]) -> str:
    """The answer, and then whatever a reader must know before acting on it."""
    units, best = Units.read(scenario, run.get("unit")), run["policies"][run["best"]]
    answer = _on_targets(run, units) if "targets" in best else _on_score(run, units)
    sentences = [
        opening(answer, [run]),
        on_whole_log(units, leaders(run)[0], run["policies"][leaders(run)[0]]),
        _on_jobs(best, units),
        *(
            sentence(distinct(run), leaders(run)[0], units)
            for sentence in (fleet.on_server_time, fleet.on_recovery, fleet.on_balance)
        ),
        _on_troubles(run, units),
        _on_learning(run, units),
        _on_exact(run),
        on_observed(run, scenario, units),
    ]
    return " ".join(filter(None, sentences))


def opening(answer: str, runs: Sequence[Mapping[str, Any]]) -> str:
    """A replay speaks only for its log, and after learning only for the end of that."""
    if not all(run.get("replay") for run in runs):
        return capital(answer)
    learners = [p for run in runs for p in (run.get("learning"), *run.get("compared", {}).values())]
    part = "'s held-out end" * any(each and not each.get("online") for each in learners)
    return f"On this log{part}, {answer}"


def capital(text: str) -> str:
    """Only our own first words: a policy's name keeps its case."""
    ours = text.startswith(("the ", "no policy ", "at ", "with ", "it is "))
    return text[0].upper() + text[1:] if ours else text


def distinct(run: Mapping[str, Any]) -> dict[str, PolicyRecord]:
    """The policies, less each learner that came to nothing but one of the others."""
    policies, learners = run["policies"], _learners(run)
    own = [name for name in policies if name not in learners]

    def copies(name: str) -> bool:
        same = any(estimates(policies[name]) == estimates(policies[other]) for other in own)
        return same or learners[name].get("kept") in own

    return {name: each for name, each in policies.items() if name in own or not copies(name)}


def leaders(run: Mapping[str, Any]) -> list[str]:
    """The best policy, and then those that cannot be told from it."""
    policies = distinct(run)
    name = ranked(policies, run["best"])[0]

    def alike(policy: PolicyRecord) -> tuple[Any, ...]:
        unstable = policy.get("status") == "unstable"
        return policy.get("targets"), unstable, bool(policy.get("sheds")), bool(_starved(policy))

    rivals = [n for n, each in policies.items() if alike(each) == alike(policies[name])]
    return [name, *(n for n in rivals if n != name and ties_with_best(policies[n]))]


def _on_targets(run: Run, units: Units) -> str:
    policies, (name, *ties) = distinct(run), leaders(run)
    title, best = _title(run, name), policies[name]
    target, count = furthest(best), len(targets_of(policies))
    them = {1: "the target", 2: "both targets"}.get(count, f"all {count} targets")
    one, how = "a target" if count > 1 else them, standing(units, target)
    if best["targets"] == "met":
        met = sum(policy["targets"] == "met" for policy in policies.values())
        if ties:
            answer = f"{listed([title, *ties])} meet {them}, and cannot be told apart"
        elif met > 1 and "extra_servers" in best:
            least = f"needs the least {units.server.one} time"
            answer = f"{title} {least} of the {met} policies that meet {them}"
        elif met > 1:
            answer = f"{title} is the best of {met} policies that meet {them}"
        elif len(policies) > 1:
            answer = f"{title} is the only policy shown to meet {them}"
        elif count == 1:
            return f"{title} meets the target on {how}."
        else:
            answer = f"{title} meets {them}"
        under = f"Under {name}, the" if ties else "The"
        return f"{answer}. {under} {'tightest' if count > 1 else 'target'} is on {how}."
    unclear = best["targets"] == "unclear"
    answer = f"it is unclear whether {title} meets {one}" if unclear else f"{title} misses {one}"
    if len(policies) > 1:
        meets = "is shown to meet" if unclear else "meets"
        answer = f"no policy tried {meets} {them}; {title} comes nearest,"
    return f"{answer} on {how}.{doubt(target)}"


def _on_score(run: Run, units: Units) -> str:
    policies, (name, *ties) = distinct(run), leaders(run)
    title, best = _title(run, name), policies[name]
    if endless(units, best, units.score) == "unstable":
        if run.get("overloaded"):
            load = f": the load is {percent(share)}" if (share := run.get("load") or 0) >= 1 else ""
            return f"no policy keeps these queues stable{load}."
        if len(policies) > 1:
            return "no policy tried keeps these queues stable."
        return f"{title} does not keep these queues stable."
    score = _score(best, units)
    if best.get("heavy_tail") and not units.discounted:
        mean = "is infinite" if best["heavy_tail"] == "infinite" else "cannot be estimated"
        return f"the sizes have so heavy a tail that the mean delay under {title} {mean}."
    if best.get("status") == "unsettled":
        score += " over this horizon"
    if len(policies) == 1:
        return f"{title} has {score}."
    if not ties:
        others_fail = any(policy.get("status") == "unstable" for policy in policies.values())
        stable = "is stable and " * (others_fail and best.get("status") == "stable")
        return f"{title} {stable}is best, with {score}."
    if any(policies[other]["difference"]["mean"] for other in ties):
        return f"{listed([title, *ties])} cannot be told apart as the best; {name} has {score}."
    return f"{listed([title, *ties])} tie for best, with {score}."


def _on_jobs(best: PolicyRecord, units: Units) -> str:
    """What the best policy comes to for a job: its delay, and the chance that it has none."""
    mean, tail, loss = (measured(best, name)["mean"] for name in ("delay", "delay_p99", "loss"))
    told = furthest(best)["metric"] if "targets" in best else None
    clauses = []
    if (units.seconds or best.get("heavy_tail")) and not told and mean and tail:
        served = f" of served {units.job.many}" if loss else ""
        _, low, high = Estimate(**measured(best, "delay_p99"))
        ends = [low, high] if best.get("heavy_tail") and low and high else [tail]
        amounts = " to ".join(units.amount("delay", end) for end in ends)
        clauses.append(f"the p99 delay{served} is {amounts}")
        if not best.get("heavy_tail"):
            clauses[0] += f", and the mean {units.amount('delay', mean)}"
    if loss and told != "loss":
        clauses.append(f"{percent(loss)} of all {units.job.many} are lost")
    if best.get("unfinished") and best.get("status") != "unstable":
        parts: list[Any] = [best["requests"]] if "requests" in best else best["queues"]
        arrived = sum(part["arrived"] for part in parts)
        left = percent(best["unfinished"] / max(arrived, best["unfinished"]))
        clauses.append(f"the delays leave out the {left} of {units.job.many} that were unfinished")
    return capital("; ".join(clauses) + ".") if clauses else ""


def _on_troubles(run: Run, units: Units) -> str:
    policies, clauses = distinct(run), []
    best = policies[leaders(run)[0]]
    if "targets" not in best and endless(units, best, units.score) == "unstable":
        return ""  # the answer has said it
    troubles: dict[str, list[str]] = {}
    for name, policy in policies.items():
        trouble = _TROUBLES.get(policy.get("status", ""))
        if (starved := _starved(policy)) and policy.get("status") != "unstable":
            trouble = f"starves {listed(starved, 3)}"
        elif not trouble and policy.get("sheds") and (policy["difference"]["mean"] or 0) < 0:
            trouble = f"is cheaper only by losing more {units.job.many}"
        if trouble:
            troubles.setdefault(trouble, []).append(name)
    for trouble, names in troubles.items():
        verb, rest = trouble.split(" ", 1)
        clauses.append(f"{listed(names)} {_PLURALS[verb] if names[1:] else verb} {rest}")
    if run.get("overloaded"):
        clauses = [f"the {units.server.many} cannot keep up under any policy"]
    return capital("; ".join(clauses) + ".") if clauses else ""


def _on_learning(run: Run, units: Units) -> str:
    if not run["learning"] or "learned" in leaders(run):
        return ""
    if "learned" not in distinct(run):
        if run.get("compared"):
            return "The first learner found nothing better than the policies that it started from."
        return "Learning found nothing better than the policies that it started from."
    learned = run["policies"]["learned"]
    if endless(units, learned, units.score):
        return ""
    paid = ", with what it paid while learning" * run["learning"].get("online", False)
    return f"The learned policy has {_score(learned, units)}{paid}."


def _on_exact(run: Run) -> str:
    subject = "learned" if run["learning"] and "learned" in distinct(run) else leaders(run)[0]
    exact = run.get("exact", {}).get(subject, {})
    if exact.get("gap") is None:
        return ""
    at_most = "at most " * run["exact"]["optimal"].get("bound", False)
    gaps = [f"{at_most}{exact['gap']:.2%} from the optimum"]
    mixed = subject == "learned" and run["learning"] and run["learning"]["weights"]
    if mixed and exact.get("gap_to_best_mixture") is not None:
        gaps.insert(0, f"{exact['gap_to_best_mixture']:.2%} from the best mixture")
    ignoring = ", which ignores the targets" * ("targets" in run["policies"][run["best"]])
    return f"Solved exactly, {subject} is {listed(gaps)}{ignoring}."


def _title(run: Run, name: str) -> str:
    if name != "learned" or not (learning := run["learning"]):
        return name
    if learning.get("online"):
        return "the mixture that learns while it runs"
    if kept := learning.get("kept"):
        return f"the learned policy (which is {kept})"
    if "keys" in learning:
        return f"the learned policy ({_keys(learning['keys'])})"
    if 0 < len(params := learning.get("params") or ()) <= 6:
        return f"the learned policy (params {', '.join(map(number, params))})"
    if not (weights := learning["weights"]):
        return "the learned policy"
    dwell = f", with a dwell of {learning['dwell']}" if learning["dwell"] > 1 else ""
    return f"the learned mixture ({recipe(weights)}{dwell})"


def _score(policy: PolicyRecord, units: Units) -> str:
    found = measured(policy, units.score)
    score, low, high = units.scoring(found["mean"]), number(found["low"]), number(found["high"])
    return score if low == high else f"{score} (95% interval {low} to {high})"


def _starved(policy: Part) -> list[str]:
    return [queue["name"] for queue in policy.get("queues", ()) if queue.get("starved")]


def _learners(run: Mapping[str, Any]) -> dict[str, Any]:
    main = {"learned": run["learning"]} if run.get("learning") else {}
    return {**main, **run.get("compared", {})}


def tables(source: Source, brief: bool) -> list[Table]:
    run, units = source.run, source.units
    policies = {name: run["policies"][name] for name in ranked(run["policies"], run["best"])}
    share = None if fleet.scaled(policies) else run.get("load")  # which is at `max_count`
    load = f" at a load of {percent(share)}" if share else ""
    return [
        *target_tables(units, policies),
        *observed_tables(source),
        scores(units, policies, load),
        fleet.fleet_table(units, policies),
        *_times(source, policies, brief),
        *([] if brief or not units.queues else [_work(units, policies)]),
        _pools(policies),
        _learning(run, brief),
        _exact(run, units),
    ]


def scores(units: Units, policies: Policies, where: str) -> Table:
    def status(policy: Part) -> str:
        starved = _starved(policy) if policy.get("status") != "unstable" else []
        return f"starves {listed(starved, 2)}" if starved else policy.get("status", NOTHING)

    # The score's own cell says "unstable", unless it is discounted.
    usual = {"stable"} if units.discounted else {"stable", "unstable"}
    several = len(policies) > 1
    by_score = several and not any("extra_servers" in policy for policy in policies.values())
    columns = [
        plain("targets", "targets", str),
        *([("status", status)] if set(map(status, policies.values())) - usual else []),
        *([metric_column(units, "server_count", True)] if fleet.scaled(policies) else []),
        metric_column(units, units.score, True, units.score_label),
        *([metric_column(units, "difference", True, "against the best")] if by_score else []),
        loss_column(units),
        metric_column(units, "utilisation", False),
    ]
    sure = any(measured(policy, units.score)["low"] is not None for policy in policies.values())
    title = f"Policies{where}, best first" if several else f"Result{where}"
    return table(title + " (± is the 95% interval)" * sure, policies, columns, leading=True)


def _times(source: Source, policies: Policies, brief: bool) -> list[Table]:
    units, queues = source.units, len(source.queues)
    if not queues:
        return []
    each: dict[Any, Part] = {}
    for name, policy in policies.items():
        each |= {(name, queue["name"]): queue for queue in policy["queues"]}
        if policy.get("status") != "unstable":
            each[name, "(all)"] = policy
    usual = ["wait", "wait_p99"] if units.continuous else ["delay_p95"]
    usual += ["backlog", "delay", "delay_p99", "loss", "late"]
    columns = [
        metric_column(units, name, not brief)
        for name in dict.fromkeys(name for part in each.values() for name in estimates(part))
        if (record := metrics.find(name)) and record.less_is_better and not record.whole_only
        if name in usual or not brief
        if record.unit != "share" or any(measured(p, name)["mean"] for p in policies.values())
    ]
    times = "times" if units.seconds else f"times ({units.step}s)"
    lost = any(measured(policy, "loss")["mean"] for policy in policies.values())
    title = f"Backlog, and {times} of served {units.job.many}" if lost else f"Backlog and {times}"
    whole = table(title, policies, columns)
    by_queue = table(f"{title}, by queue", each, columns, ("policy", "queue"))
    if brief:
        return [by_queue if 1 < queues <= FEW else whole]
    return [whole, by_queue] if queues > 1 else [whole]


def _work(units: Units, policies: Policies) -> Table:
    factor, unit = units.rate(measured(p, "throughput")["mean"] for p in policies.values())

    def time(title: str, key: str) -> Column:
        return title, lambda part: units.amount("delay", part[key]) if part.get(key) else NOTHING

    def unfinished(policy: Part) -> str:
        return f"{sum(queue['remaining'] for queue in policy['queues']):,}"

    columns: list[Column] = [
        (unit, lambda policy: number((measured(policy, "throughput")["mean"] or 0) * factor)),
        metric_column(units, "utilisation", True),
        time("warm-up", "warmup"),
        time("measured until", "until"),
        time("horizon", "horizon"),
        (f"unfinished {units.job.many}, in all", unfinished),
    ]
    return table("Work done", policies, columns)


def _pools(policies: Policies) -> Table:
    pools: dict[str, dict[str, Any]] = {}
    for name, policy in policies.items():
        for pool in policy.get("servers", ()):
            pools.setdefault(pool["name"], {})[name] = pool["utilisation"]["mean"]
    columns = [plain(name, name, percent) for name in policies]
    return table("Utilisation of each pool", pools if len(pools) > 1 else {}, columns, ("pool",))


def _learning(run: Run, brief: bool) -> Table:
    columns: list[Column] = [
        plain("method", "method", str),
        plain("slots", "slots", "{:,}".format),
        ("trials", lambda p: str(p["trials"]) if p["trials"] > 1 else NOTHING),
        *([] if brief else [plain("slots to choose", "choosing_slots", "{:,}".format)]),
        plain("kept instead", "kept", str),
        ("weights", _weights),
        ("tuned params", lambda p: _keys(p["keys"]) if "keys" in p else _params(p.get("params"))),
        ("dwell", lambda p: str(p["dwell"]) if p["dwell"] > 1 else NOTHING),
        plain("regret", "regret"),
        plain("gap regret", "gap_regret"),
    ]
    return table("Learning", _learners(run), columns)


def _exact(run: Run, units: Units) -> Table:
    solved = {name: each for name, each in run.get("exact", {}).items() if "reason" not in each}
    columns = [
        plain(units.label(units.score), units.score, precise),
        plain("from the optimum", "gap", percent),
        plain("from the best mixture", "gap_to_best_mixture", percent),
        ("loss", lambda policy: units.text("loss", policy.get("loss") or None)),
    ]
    # The optimum says little unless some policy that was run stands beside it.
    return table("Solved exactly", solved if solved.keys() & run["policies"] else {}, columns)


def _weights(learning: Part) -> str:
    at_the_end = ", at the end" * learning.get("online", False)
    return recipe(learning["weights"]) + at_the_end if learning["weights"] else NOTHING


def _keys(rules: Mapping[str, Mapping[str, float]]) -> str:
    return "; ".join(
        f"{rule} with {listed([f'{key} {number(value)}' for key, value in keys.items()])}"
        for rule, keys in rules.items()
    )


def _params(params: Sequence[float] | None) -> str:
    if params and len(params) > 8:
        return "in policy.json"
    return listed([number(each) for each in params], 8) if params else NOTHING
