"""What a study found, in words. It claims only what the points that were run have shown."""

import math
from collections import Counter
from typing import Any, NamedTuple

from queuesim.analysis.studies.lines import Line
from queuesim.analysis.studies.planning import place, written
from queuesim.config.changes import steps_of
from queuesim.measurement.findings import listed, number
from queuesim.model.metrics import metric
from queuesim.storage.records.run import PolicyRecord, TargetRecord, estimates
from queuesim.storage.records.study import StudyPoint, Values

LINES = 4  # values of the other keys that the finding has room for


class Question(NamedTuple):
    """Which end of the last key is sought, and the words for it."""

    least: bool
    opening: str  # which the answer completes
    further: str  # values past the answer
    amount: str = "{}"

    def at(self, value: Any) -> str:
        return self.amount.format(written(value))


def finding(
    keys: list[str], lines: list[Line], points: list[StudyPoint]
) -> tuple[str, Values | None]:
    """The sentences, and the point that they rest on."""
    if not (lines := [line for line in lines if line.policies()]):
        return _without_targets(points), None
    if not any(map(_edge, lines)):
        return _nearest(points)
    question = _question(keys[-1], lines)
    if question is None:
        return _both_ends(keys[-1], lines)
    lines = lines if question.least else [line.reversed() for line in lines]
    line, (step, leaders) = next((line, edge) for line in lines if (edge := _edge(line)))
    held = f"At {place(line.held)}, " if line.held else ""
    opening = held + question.opening if held else _capital(question.opening)
    sentences = [f"{opening} {question.at(line.values[step])}, under {listed(leaders)}."]
    sentences += _doubts(line, step, leaders[0], question)
    if len(lines) > 1:
        sentences.append(_other_lines([each for each in lines if each is not line], question))
    elif others := [name for name in line.policies() if name not in leaders]:
        sentences.append(_other_policies(line, others, question))
    return " ".join(sentences), line.held | {keys[-1]: line.values[step]}


def _question(key: str, lines: list[Line]) -> Question | None:
    """For most keys, only the verdicts tell which way is the hard one."""
    steps = steps_of(key)
    if steps[0] in ("server", "servers") and steps[-1] == "count":
        pool = "" if key == "server.count" else f" ({key})"
        return Question(True, f"the fewest servers{pool} that meet the targets are", "fewer")
    if key == "traffic":
        return Question(False, "the most traffic that meets the targets is", "more", "{}×")
    if not all(_is_amount(value) for value in lines[0].values):
        return None
    ends = {
        (line.verdict(name, 0) == "met", line.verdict(name, -1) == "met")
        for line in lines
        for name in line.policies()
    }
    if ((False, True) in ends) == ((True, False) in ends):
        return None
    least = (False, True) in ends
    opening = f"the {'least' if least else 'greatest'} {key} that meets the targets is"
    return Question(least, opening, "less" if least else "more")


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit())


def _edge(line: Line) -> tuple[int, list[str]] | None:
    """The first step at which the targets are met, and by which policies, from the cheapest."""
    for step in range(len(line.values)):
        if names := [name for name in line.policies() if line.verdict(name, step) == "met"]:
            return step, sorted(names, key=lambda name: _cost(line.record(name, step)))
    return None


def _doubts(line: Line, step: int, leader: str, question: Question) -> list[str]:
    """What happens beyond the answer, and whatever makes the answer less than sure."""
    said, harder = [], range(step - 1, -1, -1)
    if not harder:
        said.append(f"That is the end of the range, so {question.further} may meet them too.")
    elif line.points[step - 1] is None:
        said.append(f"The point at {question.at(line.values[step - 1])} failed, and may meet them.")
    if unclear := _unclear(line, harder):
        at, names = unclear[-1]
        said.append(
            f"At {question.at(line.values[at])} the verdict on {listed(names)} is unclear, so "
            f"{question.further} may meet them too; a longer simulation would tell."
        )
    if misses := [s for s in harder if line.verdict(leader, s) == "missed"]:
        at = misses[0]
        missed = _misses(line.record(leader, at), line.points[at])
        said.append(f"At {question.at(line.values[at])}, {leader} misses {missed}.")
    easier = range(step + 1, len(line.values))
    for verdict, words in ("missed", "misses them again"), ("unclear", "is unclear again"):
        if again := [
            question.at(line.values[s]) for s in easier if line.verdict(leader, s) == verdict
        ]:
            said.append(f"The verdicts are not monotone: {leader} {words} at {listed(again)}.")
            break
    return said


def _unclear(line: Line, steps: range) -> list[tuple[int, list[str]]]:
    names = line.policies()
    found = ((s, [name for name in names if line.verdict(name, s) == "unclear"]) for s in steps)
    return [(step, which) for step, which in found if which]


def _brief(line: Line, step: int, names: list[str], question: Question) -> str:
    """An answer with its doubts in a few words."""
    verdicts = [{line.verdict(name, s) for name in names} for s in range(len(line.values))]
    doubts = {
        "the end of the range": step == 0,
        f"unclear with {question.further}": any(v & {"unclear", None} for v in verdicts[:step]),
        "not monotone": any("met" not in v for v in verdicts[step:]),
    }
    said = ", ".join(doubt for doubt, holds in doubts.items() if holds)
    return question.at(line.values[step]) + (f" ({said})" if said else "")


def _other_policies(line: Line, names: list[str], question: Question) -> str:
    firsts = sorted((met[0], i) for i, name in enumerate(names) if (met := line.met(name)))
    clauses = []
    if firsts:
        each = [f"{_brief(line, s, [names[i]], question)} under {names[i]}" for s, i in firsts]
        clauses.append(f"it is {listed(each)}")
    if never := [name for name in names if not line.met(name)]:
        clauses.append(f"no value tried is shown to meet them under {listed(never)}")
    return f"By comparison, {'; '.join(clauses)}."


def _other_lines(lines: list[Line], question: Question) -> str:
    clauses = []
    for line in lines[: LINES - 1]:
        if edge := _edge(line):
            brief = _brief(line, edge[0], line.policies(), question)
            clauses.append(f"at {place(line.held)} it is {brief}, under {listed(edge[1])}")
        else:
            clauses.append(f"at {place(line.held)} no value tried is shown to meet them")
    rest = "; the table limits has the rest" if len(lines) >= LINES else ""
    return f"{_capital('; '.join(clauses))}{rest}."


def _both_ends(key: str, lines: list[Line]) -> tuple[str, Values]:
    """Where neither end is the hard one: the values that meet the targets."""
    line = next(line for line in lines if _edge(line))
    most = max(len(line.met(name)) for name in line.policies())
    leader = min(
        (name for name in line.policies() if len(line.met(name)) == most),
        key=lambda name: sum(_cost(line.record(name, step)) for step in line.met(name)),
    )
    met = line.met(leader)
    equals = [name for name in line.policies() if line.met(name) == met]
    values = listed([written(line.values[step]) for step in met])
    where = f"every {key} tried ({values})" if most == len(line.values) else f"{key} = {values}"
    held = f"At {place(line.held)}, the" if line.held else "The"
    sentences = [f"{held} targets are met at {where}, under {listed(equals)}."]
    steps = sorted(range(len(line.values)), key=lambda step: min(abs(step - m) for m in met))
    if missed := [step for step in steps if line.verdict(leader, step) == "missed"]:
        targets = _misses(line.record(leader, missed[0]), line.points[missed[0]])
        sentences.append(f"At {written(line.values[missed[0]])}, {leader} misses {targets}.")
    if unclear := [written(line.values[s]) for s in steps if line.verdict(leader, s) == "unclear"]:
        sentences.append(f"The verdict on {leader} is unclear at {listed(unclear)}.")
    if len(lines) > 1:
        sentences.append("The table limits covers the other keys' values.")
    return " ".join(sentences), line.held | {key: line.values[met[0]]}


def _nearest(points: list[StudyPoint]) -> tuple[str, Values]:
    def distance(each: tuple[StudyPoint, str, PolicyRecord]) -> tuple[bool, float]:
        return each[2]["targets"] == "missed", max(map(_excess, each[2]["verdicts"]))

    tried = [(p, n, r) for p in points for n, r in p["policies"].items() if r.get("targets")]
    point, name, policy = min(tried, key=distance)
    if policy["targets"] == "missed":
        opening, how = "No policy tried meets", f"misses {_misses(policy, point)}"
    else:
        opening = "No policy tried is shown to meet"
        how = f"is unclear on {_misses(policy, point, 'unclear')}; a longer simulation would tell"
    text = f"{opening} the targets at any point. The nearest is {name} at {place(point['values'])}"
    return f"{text}, which {how}.", point["values"]


def _without_targets(points: list[StudyPoint]) -> str:
    wins, lost = Counter[str](), 0
    for point in points:
        policies = point["policies"]
        if policies[point["best"]].get("status") == "unstable":
            lost += 1
        else:
            wins.update(name for name, p in policies.items() if _holds_zero(p))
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


def _holds_zero(policy: PolicyRecord) -> bool:
    mean, low, high = (estimates(policy)["difference"].get(end) for end in ("mean", "low", "high"))
    return low <= 0 <= high if isinstance(low, float) and isinstance(high, float) else mean == 0


def _misses(policy: PolicyRecord, point: StudyPoint | None, verdict: str = "missed") -> str:
    """The targets with this verdict, from the furthest out."""
    targets = [target for target in policy["verdicts"] if target["verdict"] == verdict]
    unit = point["unit"] if point else None
    return listed([_target(t, policy, unit) for t in sorted(targets, key=_excess)[::-1]], 3)


def _target(target: TargetRecord, policy: PolicyRecord, unit: float | None) -> str:
    measured = metric(target["metric"])

    def amount(value: float) -> str:
        if measured.unit == "share":
            return f"{100 * value:.3g}%"
        return f"{number(value * unit)} s" if unit and measured.unit == "time" else number(value)

    whose = "the whole system" if target["queue"] is None else target["queue"]
    mean, limit = target["mean"], target["limit"]
    if mean is None or (mean <= limit and target["verdict"] == "missed"):
        return f"the {measured.label} of {whose} (its jobs pile up or go unserved)"
    return f"the {measured.label} of {whose} ({amount(mean)} against {amount(limit)})"


def _excess(target: TargetRecord) -> float:
    """How many times its limit a metric is."""
    mean, limit = target["mean"], target["limit"]
    if mean is None or (mean <= limit and target["verdict"] == "missed"):
        return math.inf
    return mean / max(limit, 1e-12)


def _cost(policy: PolicyRecord) -> float:
    return policy["cost"]["mean"] or 0


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
