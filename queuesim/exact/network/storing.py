"""The optimum as a scheduler that the simulators can run, which reads as little as it can."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from queuesim.exact.network.choices import Choices
from queuesim.exact.network.layout import Digit, Layout
from queuesim.exact.solver.staged import Staged
from queuesim.model.types import Floats, Ints
from queuesim.policies import lookup_rules as rules
from queuesim.policies.hook import IDLE, Rule, Scheduler

_WHOLE: Final = 2**53  # a float holds every whole number up to this
# What a stride multiplies: a slot of the header, a row and a queue, or a digit of some team's.
Field = int | tuple[str, int, int] | Digit


def scheduler_of(
    choices: Choices, staged: Staged, choice: Ints, shares: Floats
) -> Scheduler | None:
    """`shares` weigh the asked states, should a scheduler be unable to tell some of them apart."""
    layout, system = choices.layout, choices.layout.system
    teams, keys, answers, weights = map(
        np.concatenate, zip(*_askings(choices, staged, choice, shares), strict=True)
    )
    answers[answers == len(layout.queues)] = IDLE
    for rule, fields in _views(layout):
        index, strides, size = np.zeros(len(keys), np.int64), {}, 1
        for field in fields[::-1]:  # so that the backlogs count fastest, and runs are long
            column, count = _column(layout, field, teams, keys, rule is rules.lookup)
            if count > 1 and (size := (stride := size) * count) <= _WHOLE:
                index, strides[field] = index + stride * column, stride
        if size > _WHOLE:
            continue
        order = np.lexsort((-weights, index))
        index, chosen = index[order], answers[order]
        first = np.diff(index, prepend=-1) > 0
        if rule is rules.lookup_servers or not np.diff(chosen)[~first[1:]].any():
            index, chosen = index[first], chosen[first]
            runs = np.diff(chosen, prepend=IDLE - 1) != 0
            teamed = layout.teams if rule is rules.lookup_servers else []
            header = [layout.laws.moves.any(), len(system.compatible_sets), len(teamed), runs.sum()]
            header += [strides.get(slot, 0) for slot in range(rules.BY_POOL, rules.HEADER)]
            params = [*header, *_rows(layout, strides)]
            for team in teamed:
                busy = [each.get(q) for each in (team.serving, team.wasting) for q in layout.queues]
                if team.wasting and not system.continuous:
                    busy[len(layout.queues) :] = [team.wasting[team.home]] * len(layout.queues)
                digits = [team.position, team.moving, *busy]
                params += [team.first, *((digit and strides.get(digit)) or 0 for digit in digits)]
            table = np.concatenate([np.array(params, float), index[runs], chosen[runs]])
            return Scheduler("optimal", rule.__name__, rule, tuple(table.tolist()), 0)
    return None


def _askings(
    choices: Choices, staged: Staged, choice: Ints, shares: Floats
) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
    """The team, key, answer and weight of each asking that the optimum comes to."""
    size = len(staged.after) + len(staged.rewards)
    weights = np.bincount(staged.entries, shares + 1e-200, size)
    for first, (t, keys) in zip(choices.firsts, choices.stages, strict=False):
        team, rows = choices.layout.teams[t], np.flatnonzero(weights[first : first + len(keys)])
        keys, answers, own = keys[rows], choice[first + rows], weights[first + rows]
        np.add.at(weights, staged.after[first + rows, answers], own)
        yield np.full(len(keys), t), keys, answers, own
        for q, digit in team.serving.items():
            takes = (answers == q) * choices.takes(team, keys, q)
            for later in range(1, takes.max(initial=0)):
                some = np.flatnonzero(takes > later)
                yield (
                    np.full(len(some), t),
                    keys[some] + later * digit.stride,
                    answers[some],
                    own[some],
                )


def _views(layout: Layout) -> Iterator[tuple[Rule, list[Field]]]:
    """Rules and the fields that they may go by, from the least to the most."""
    backlogs, lengths, channels = (
        [("queue", row, q) for q in layout.queues]
        for row in (rules.BY_BACKLOG, rules.BY_LENGTH, rules.BY_CHANNEL)
    )
    system, seen = layout.system, [*channels, *backlogs]
    # Busy servers are not asked, so a team's number is known only if all are free together.
    numbered = all(t.servers == 1 or t.preemptive or not system.continuous for t in layout.teams)
    who: list[Field] = [rules.BY_SERVER if numbered else rules.BY_POOL]
    placed = [team.position.size > 1 for team in layout.teams]
    # The chain must know every position that the scheduler would read.
    if any(placed) and all(
        p or len(t.serving) == 1 for p, t in zip(placed, layout.teams, strict=True)
    ):
        who.append(rules.BY_POSITION)
    yield rules.lookup, [*who, *seen]
    yield rules.lookup, [*who, *lengths, *seen]
    doing = [
        digit
        for team in layout.teams
        for digit in (team.position, team.moving, *team.serving.values(), *team.wasting.values())
    ]
    yield rules.lookup_servers, [rules.BY_SERVER, *doing, *seen]


def _column(
    layout: Layout, field: Field, teams: Ints, keys: Ints, public: bool
) -> tuple[Ints, int]:
    """A field in each asking, and how many values it may take."""
    if isinstance(field, Digit):
        return field.of(keys), field.size
    if isinstance(field, tuple) and field[1] == rules.BY_BACKLOG:
        return _column(layout, layout.backlog[field[2]], teams, keys, public)
    if isinstance(field, tuple) and field[1] == rules.BY_CHANNEL:
        return 1 - layout.down[field[2]].of(keys), layout.down[field[2]].size
    if not public:
        return teams, len(layout.teams)
    column = np.zeros(len(keys), np.int64)
    for t, team in enumerate(layout.teams):
        own = keys[teams == t]
        if isinstance(field, tuple):
            column[teams == t] = layout.available(own, field[2]) * (field[2] in team.serving)
        elif field == rules.BY_POSITION:
            column[teams == t] = team.at(own)
        else:
            number = team.first + team.servers - team.free(own)
            column[teams == t] = team.pool if field == rules.BY_POOL else number
    return column, int(column.max(initial=0)) + 1


def _rows(layout: Layout, strides: dict[Field, int]) -> list[float]:
    system = layout.system
    # Pressure leaves a queue that costs nothing to grow, unless it is given some weight.
    costs = np.where(system.costs > 0, system.costs, system.costs[system.costs > 0].min(initial=1))
    rows = [*layout.limits, *costs]
    for row in range(rules.BY_BACKLOG, rules.ROWS):
        rows += [strides.get(("queue", row, q), 0) for q in layout.queues]
    rows += [*system.routing.ravel()]
    for members in system.compatible_sets:
        rows += [q in members or not system.rivals[q] for q in layout.queues]
    return rows
