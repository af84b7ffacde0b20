"""Every joint choice of the free servers, one asking at a time, and the best of them.

The optimum does not wait for the instant at which a job abandons to take it. It is asked again in
the steps in which nothing happens, to no gain, as it could have made the same choice before.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from queuesim.exact.network import events
from queuesim.exact.network.chain import (
    NetworkChain,
    check_states,
    close,
    costs,
    jumps,
    step_discount,
)
from queuesim.exact.network.deciding import abandoned
from queuesim.exact.network.layout import HELD, Layout, Team
from queuesim.exact.network.spread import Spread, stacked, summed, union
from queuesim.exact.solver.staged import Staged
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints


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
        wastes = any(move and pool.count > 1 for pool, move in pools)
        self.layout = layout = Layout(system, limits, frozenset(["waste"] * wastes))
        self.most, self.tolls = most, tolls
        if system.rates.any():
            check_states(math.prod(digit.size for digit in layout.backlog), backlogs)
        self.asked, self.decided, self.steps, self.costs = close(
            layout, lambda keys: self._stages(keys)[1], self._step, most
        )
        self.stages = self._stages(self.asked)[0]
        self.firsts = np.cumsum([0, *(len(stage.keys) for stage in self.stages)])
        self._numbers = {
            (stage.team, int(layout.teams[stage.team].free(stage.keys[:1])[0])): n
            for n, stage in enumerate(self.stages)
        }

    def staged(self, discount: float | None, usual: Floats | None) -> Staged:
        layout = self.layout
        after = np.full((self.firsts[-1], len(layout.queues) + 1), -1, np.int32)
        for first, (t, keys) in zip(self.firsts, self.stages, strict=False):
            for choice, rows, reached, following in self._options(t, keys):
                after[first + rows, choice] = self._number(following, reached)
        return Staged(
            self._number(0, self.asked),
            after,
            self.steps,
            -self.costs,
            step_discount(layout, discount),
            layout.backlogs(self.decided),
            jumps(layout),
            usual,
        )

    def chain(self, ends: Ints) -> NetworkChain:
        """With one action, which leads from each asked state to this decided one."""
        layout, (used, columns) = self.layout, np.unique(ends, return_inverse=True)
        decided = self.decided[used]
        spread, dropped = events.steps(layout, decided)
        asked = union([spread.keys, self.asked])
        rows = self.asked.searchsorted(self._seen(asked)).clip(max=len(self.asked) - 1)
        entries = np.ones(len(asked)), columns[rows], np.arange(len(asked) + 1)
        decision = csr_array(entries, (len(asked), len(used)))
        steps, leaving = stacked([decided], [spread], asked), layout.ringing.of(asked) > 0
        return NetworkChain(
            layout, asked, decided, steps, dropped, [decision], [leaving.astype(float)]
        )

    def carried(self, smaller: "Choices", bias: Floats) -> Floats:
        """A guess at the bias, from that of a smaller truncation, stretched over this one.

        Far out, the bias grows as the square of the backlogs.
        """
        old, new = smaller.layout, self.layout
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
        layout, system = self.layout, self.layout.system
        own = all(np.count_nonzero(system.speeds[:, served]) == 1 for served in team.serving)
        if not (team.preemptive and own) or layout.laws.leaving.any() or system.rivals[q]:
            return 1
        return np.maximum(np.minimum(team.free(keys), layout.available(keys, q)), 1)

    def _seen(self, keys: Ints) -> Ints:
        """The state in which the optimum is asked after an event, or a change of phase."""
        return self.layout.put_back(self.layout.turn.set(abandoned(self.layout, keys)))

    def _step(self, keys: Ints) -> tuple[Spread, Floats]:
        layout = self.layout
        spread, dropped = events.steps(layout, keys)
        running = costs(layout, keys, dropped, self.tolls)
        if not layout.system.continuous:
            return spread, running
        prices = np.append(0, layout.system.drop_costs)[layout.ringing.of(spread.keys)]
        running += spread.matrix @ prices * events.pace(layout)
        # Asking again would be a gain where it could start more jobs, which then never abandon.
        same = layout.turn.set(keys, HELD) if layout.counts_started else layout.put_back(keys)
        staying = Spread.of([(same, 1 - spread.matrix.sum(axis=1))])
        return summed([spread.to(self._seen(spread.keys)), staying]), running

    def _options(self, t: int, keys: Ints) -> Iterator[tuple[int, Ints, Ints, int]]:
        """Each choice, the rows that have it, their next keys, and the team that is asked next."""
        layout, team = self.layout, self.layout.teams[t]
        for q, digit in team.serving.items():
            after, takes, moves = layout.choose(keys, team, q)
            after += takes * (self.takes(team, keys, q) - 1) * digit.stride
            allowed, wasting = takes | moves, team.wasting.get(q) or team.wasting.get(team.home)
            if wasting and team.moving.size > 1 and layout.system.counts[team.pool] > 1:
                after, allowed = after + ~allowed * wasting.stride, np.ones_like(allowed)
            yield q, np.flatnonzero(allowed), after[allowed], t
        following = sum(other.pool <= team.pool for other in layout.teams)
        yield len(layout.queues), np.arange(len(keys)), keys, following

    def _sorted(self, t: int, keys: Ints) -> Iterator[tuple[int, int, Ints, Ints]]:
        """By the first team from `t` on that has free servers, and how many: rows and keys."""
        layout, rows = self.layout, np.arange(len(keys))
        asking = layout.turn.of(keys) != HELD
        for number, team in enumerate(layout.teams[t:], t):
            free = team.free(keys) * asking
            for count in np.flatnonzero(np.bincount(free)[1:]).tolist():
                yield number, count + 1, rows[free == count + 1], keys[free == count + 1]
            rows, keys, asking = rows[free == 0], keys[free == 0], asking[free == 0]
        yield len(layout.teams), 0, rows, layout.turn.set(keys)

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
