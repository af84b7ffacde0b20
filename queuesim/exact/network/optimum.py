"""Every joint choice of the free servers, one asking at a time, and the best as a scheduler.

The optimum does not wait for the instant at which a job abandons to take it. It is asked again in
the steps in which nothing happens, to no gain, as it could have made the same choice before.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from queuesim.exact.mdp.staged import Staged
from queuesim.exact.network import events
from queuesim.exact.network.chain import (
    NetworkChain,
    check_states,
    close,
    costs,
    jumps,
    step_discount,
)
from queuesim.exact.network.decisions import abandoned
from queuesim.exact.network.states import (
    HELD,
    Digit,
    Encoding,
    Spread,
    Team,
    stacked,
    summed,
    union,
)
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints
from queuesim.policies import lookup_rules as rules
from queuesim.policies.hooks import IDLE, Function, Rule

_WHOLE: Final = 2**53  # a float holds every whole number up to this
# What a stride multiplies: a slot of the header, a row and a queue, or a digit of some team's.
Field = int | tuple[str, int, int] | Digit


class Stage(NamedTuple):
    """The states in which a team with one number of free servers is asked."""

    team: int
    keys: Ints


class Choices:
    """Askings are numbered stage by stage, and the decided states after them."""

    def __init__(
        self, system: System, limits: Ints, tolls: Floats, most: int, backlogs: int
    ) -> None:
        # A server that wastes a turn, unlike one that idles, lets the rest of its pool be asked.
        pools = zip(system.pools, system.moves, strict=True)
        wastes = any(move and pool.most > 1 for pool, move in pools)
        self.encoding = encoding = Encoding(system, limits, frozenset(["waste"] * wastes))
        self.most, self.tolls = most, tolls
        if system.rates.any():
            check_states(math.prod(digit.size for digit in encoding.backlog), backlogs)
        self.asked, self.decided, self.steps, self.costs = close(
            encoding, lambda keys: self._stages(keys)[1], self._step, most
        )
        self.stages = self._stages(self.asked)[0]
        self.firsts = np.cumsum([0, *(len(stage.keys) for stage in self.stages)])
        self._numbers = {
            (stage.team, int(encoding.teams[stage.team].free(stage.keys[:1])[0])): n
            for n, stage in enumerate(self.stages)
        }

    def staged(self, discount: float | None, usual: Floats | None) -> Staged:
        encoding = self.encoding
        after = np.full((self.firsts[-1], len(encoding.queues) + 1), -1, np.int32)
        for first, (t, keys) in zip(self.firsts, self.stages, strict=False):
            for choice, rows, reached, following in self._options(t, keys):
                after[first + rows, choice] = self._number(following, reached)
        return Staged(
            self._number(0, self.asked),
            after,
            self.steps,
            -self.costs,
            step_discount(encoding, discount),
            encoding.backlogs(self.decided),
            jumps(encoding),
            usual,
        )

    def chain(self, ends: Ints) -> NetworkChain:
        """With one action, which leads from each asked state to this decided one."""
        encoding, (used, columns) = self.encoding, np.unique(ends, return_inverse=True)
        decided = self.decided[used]
        spread, dropped = events.steps(encoding, decided)
        asked = union([spread.keys, self.asked])
        rows = self.asked.searchsorted(self._seen(asked)).clip(max=len(self.asked) - 1)
        entries = np.ones(len(asked)), columns[rows], np.arange(len(asked) + 1)
        decision = csr_array(entries, (len(asked), len(used)))
        steps, leaving = stacked([decided], [spread], asked), encoding.expired.of(asked) > 0
        return NetworkChain(
            encoding, asked, decided, steps, dropped, [decision], [leaving.astype(float)]
        )

    def carried(self, smaller: "Choices", bias: Floats) -> Floats:
        """A guess at the bias, from that of a smaller truncation, stretched over this one.

        Far out, the bias grows as the square of the backlogs.
        """
        old, new = smaller.encoding, self.encoding
        backlogs = new.backlogs(self.decided)
        stretch = np.maximum((backlogs / np.maximum(old.limits, 1)).max(axis=1), 1)
        keys = np.zeros(len(backlogs), np.int64)
        for before, digit in zip(old.digits, new.digits, strict=True):
            values = digit.of(self.decided)
            if digit in new.backlog:
                values = np.ceil(values / stretch).astype(np.int64)
            keys += before.stride * np.minimum(values, before.size - 1)
        rows = smaller.decided.searchsorted(keys).clip(max=len(bias) - 1)
        return np.asarray((bias[rows] - bias.max()) * stretch**2)

    def takes(self, team: Team, keys: Ints, q: int) -> Ints | int:
        """How many servers follow one that takes a job.

        With pre-emption, the rate of gain is linear in the servers at each queue. So a pool that
        has its queues to itself does best to give each all that it can take, or none.
        """
        encoding, system = self.encoding, self.encoding.system
        own = all(np.count_nonzero(system.speeds[:, served]) == 1 for served in team.serving)
        if not (team.preemptive and own) or encoding.leaving.any() or system.rivals[q]:
            return 1
        return np.maximum(np.minimum(team.free(keys), encoding.available(keys, q)), 1)

    def _seen(self, keys: Ints) -> Ints:
        """The state in which the optimum is asked after an event, or a change of phase."""
        return self.encoding.put_back(self.encoding.turn.set(abandoned(self.encoding, keys)))

    def _step(self, keys: Ints) -> tuple[Spread, Floats]:
        encoding = self.encoding
        spread, dropped = events.steps(encoding, keys)
        running = costs(encoding, keys, dropped, self.tolls)
        if not encoding.system.continuous:
            return spread, running
        prices = np.append(0, encoding.system.drop_costs)[encoding.expired.of(spread.keys)]
        running += spread.matrix @ prices * events.event_rate(encoding)
        # Asking again would be a gain where it could start more jobs, which then never abandon.
        same = encoding.turn.set(keys, HELD) if encoding.counts_started else encoding.put_back(keys)
        staying = Spread.of([(same, 1 - spread.matrix.sum(axis=1))])
        return summed([spread.to(self._seen(spread.keys)), staying]), running

    def _options(self, t: int, keys: Ints) -> Iterator[tuple[int, Ints, Ints, int]]:
        """Each choice, the rows that have it, their next keys, and the team that is asked next."""
        encoding, team = self.encoding, self.encoding.teams[t]
        for q, digit in team.serving.items():
            after, takes, moves = encoding.choose(keys, team, q)
            after += takes * (self.takes(team, keys, q) - 1) * digit.stride
            allowed, wasting = takes | moves, team.wasting.get(q) or team.wasting.get(team.home)
            if wasting and team.moving.size > 1 and encoding.system.counts[team.pool] > 1:
                after, allowed = after + ~allowed * wasting.stride, np.ones_like(allowed)
            yield q, np.flatnonzero(allowed), after[allowed], t
        following = sum(other.pool <= team.pool for other in encoding.teams)
        yield len(encoding.queues), np.arange(len(keys)), keys, following

    def _sorted(self, t: int, keys: Ints) -> Iterator[tuple[int, int, Ints, Ints]]:
        """By the first team from `t` on that has free servers, and how many: rows and keys."""
        encoding, rows = self.encoding, np.arange(len(keys))
        asking = encoding.turn.of(keys) != HELD
        for number, team in enumerate(encoding.teams[t:], t):
            free = team.free(keys) * asking
            for count in np.flatnonzero(np.bincount(free)[1:]).tolist():
                yield number, count + 1, rows[free == count + 1], keys[free == count + 1]
            rows, keys, asking = rows[free == 0], keys[free == 0], asking[free == 0]
        yield len(encoding.teams), 0, rows, encoding.turn.set(keys)

    def _stages(self, asked: Ints) -> tuple[list[Stage], Ints]:
        waiting: dict[tuple[int, int], list[Ints]] = defaultdict(list)
        stages, count = [], 0

        def send(t: int, keys: Ints) -> None:
            for team, free, _, some in self._sorted(t, keys):
                waiting[team, -free].append(some)

        send(0, asked)
        while (turn := min(waiting))[1]:
            stages.append(Stage(turn[0], union(waiting.pop(turn))))
            check_states(count := count + len(stages[-1].keys), self.most)
            for _, _, keys, following in self._options(*stages[-1]):
                send(following, keys)
        return stages, union(waiting[turn])

    def _number(self, t: int, keys: Ints) -> Ints:
        numbers = np.zeros(len(keys), np.int32)
        for team, free, rows, some in self._sorted(t, keys):
            n = self._numbers.get((team, free), len(self.stages))
            known = self.stages[n].keys if free else self.decided
            numbers[rows] = self.firsts[n] + known.searchsorted(some)
        return numbers  # type: ignore[return-value]


def scheduler_of(choices: Choices, staged: Staged, choice: Ints, shares: Floats) -> Rule | None:
    """`shares` weigh the asked states, should a scheduler be unable to tell some of them apart."""
    encoding, system = choices.encoding, choices.encoding.system
    teams, keys, answers, weights = map(
        np.concatenate, zip(*_askings(choices, staged, choice, shares), strict=True)
    )
    answers[answers == len(encoding.queues)] = IDLE
    for rule, fields in _lookups(encoding):
        index, strides, size = np.zeros(len(keys), np.int64), {}, 1
        for field in fields[::-1]:  # so that the backlogs count fastest, and runs are long
            column, count = _column(encoding, field, teams, keys, rule is rules.lookup)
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
            teamed = encoding.teams if rule is rules.lookup_servers else []
            header = [encoding.moves.any(), len(system.compatible_sets), len(teamed), runs.sum()]
            header += [strides.get(slot, 0) for slot in range(rules.BY_POOL, rules.HEADER)]
            params = [*header, *_rows(encoding, strides)]
            for team in teamed:
                busy = [
                    each.get(q) for each in (team.serving, team.wasting) for q in encoding.queues
                ]
                if team.wasting and not system.continuous:
                    busy[len(encoding.queues) :] = [team.wasting[team.home]] * len(encoding.queues)
                digits = [team.position, team.moving, *busy]
                params += [team.first, *((digit and strides.get(digit)) or 0 for digit in digits)]
            table = np.concatenate([np.array(params, float), index[runs], chosen[runs]])
            return Rule("optimal", rule.__name__, rule, tuple(table.tolist()), 0)
    return None


def _askings(
    choices: Choices, staged: Staged, choice: Ints, shares: Floats
) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
    """The team, key, answer and weight of each asking that the optimum comes to."""
    size = len(staged.after) + len(staged.rewards)
    weights = np.bincount(staged.entries, shares + 1e-200, size)
    for first, (t, keys) in zip(choices.firsts, choices.stages, strict=False):
        team, rows = choices.encoding.teams[t], np.flatnonzero(weights[first : first + len(keys)])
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


def _lookups(encoding: Encoding) -> Iterator[tuple[Function, list[Field]]]:
    """Rules and the fields that they may go by, from the least to the most."""
    backlogs, lengths, channels = (
        [("queue", row, q) for q in encoding.queues]
        for row in (rules.BY_BACKLOG, rules.BY_LENGTH, rules.BY_CHANNEL)
    )
    system, seen = encoding.system, [*channels, *backlogs]
    # Busy servers are not asked, so a team's number is known only if all are free together.
    numbered = all(t.servers == 1 or t.preemptive or not system.continuous for t in encoding.teams)
    who: list[Field] = [rules.BY_SERVER if numbered else rules.BY_POOL]
    placed = [team.position.size > 1 for team in encoding.teams]
    # The chain must know every position that the scheduler would read.
    if any(placed) and all(
        p or len(t.serving) == 1 for p, t in zip(placed, encoding.teams, strict=True)
    ):
        who.append(rules.BY_POSITION)
    yield rules.lookup, [*who, *seen]
    yield rules.lookup, [*who, *lengths, *seen]
    doing = [
        digit
        for team in encoding.teams
        for digit in (team.position, team.moving, *team.serving.values(), *team.wasting.values())
    ]
    yield rules.lookup_servers, [rules.BY_SERVER, *doing, *seen]


def _column(
    encoding: Encoding, field: Field, teams: Ints, keys: Ints, public: bool
) -> tuple[Ints, int]:
    """A field in each asking, and how many values it may take."""
    if isinstance(field, Digit):
        return field.of(keys), field.size
    if isinstance(field, tuple) and field[1] == rules.BY_BACKLOG:
        return _column(encoding, encoding.backlog[field[2]], teams, keys, public)
    if isinstance(field, tuple) and field[1] == rules.BY_CHANNEL:
        return 1 - encoding.down[field[2]].of(keys), encoding.down[field[2]].size
    if not public:
        return teams, len(encoding.teams)
    column = np.zeros(len(keys), np.int64)
    for t, team in enumerate(encoding.teams):
        own = keys[teams == t]
        if isinstance(field, tuple):
            column[teams == t] = encoding.available(own, field[2]) * (field[2] in team.serving)
        elif field == rules.BY_POSITION:
            column[teams == t] = team.at(own)
        else:
            number = team.first + team.servers - team.free(own)
            column[teams == t] = team.pool if field == rules.BY_POOL else number
    return column, int(column.max(initial=0)) + 1


def _rows(encoding: Encoding, strides: dict[Field, int]) -> list[float]:
    system = encoding.system
    # Pressure leaves a queue that costs nothing to grow, unless it is given some weight.
    costs = np.where(system.costs > 0, system.costs, system.costs[system.costs > 0].min(initial=1))
    rows = [*encoding.limits, *costs]
    for row in range(rules.BY_BACKLOG, rules.ROWS):
        rows += [strides.get(("queue", row, q), 0) for q in encoding.queues]
    rows += [*system.routing.ravel()]
    for members in system.compatible_sets:
        rows += [q in members or not system.rivals[q] for q in encoding.queues]
    return rows
