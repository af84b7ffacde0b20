"""What a study found, in words. It claims only what the points that were run have shown."""

from typing import Any, NamedTuple

from queuesim.analysis.studies import ranking, shortfalls
from queuesim.analysis.studies.lines import Line
from queuesim.analysis.studies.values import place, written
from queuesim.config.changes import steps_of
from queuesim.findings import listed
from queuesim.storage.records.run import PolicyRecord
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
        return ranking.finding(points), None
    if not any(map(_edge, lines)):
        return shortfalls.nearest(points)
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
        missed = shortfalls.unmet(line.points[at], leader)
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
        targets = shortfalls.unmet(line.points[missed[0]], leader)
        sentences.append(f"At {written(line.values[missed[0]])}, {leader} misses {targets}.")
    if unclear := [written(line.values[s]) for s in steps if line.verdict(leader, s) == "unclear"]:
        sentences.append(f"The verdict on {leader} is unclear at {listed(unclear)}.")
    if len(lines) > 1:
        sentences.append("The table limits covers the other keys' values.")
    return " ".join(sentences), line.held | {key: line.values[met[0]]}


def _cost(policy: PolicyRecord) -> float:
    return policy["cost"]["mean"] or 0


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
