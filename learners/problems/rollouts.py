"""Rollouts of one policy whose numbers differ between replications, shared among threads.

Replications are grouped by the amount of work alone, so no result depends on the threads.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from threading import Event

import numpy as np

from queuesim.learners.problems.goal import Goal, Outcome, needs_detail, usage
from queuesim.learners.problems.timing import Timing
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.simulation.tally import Mark, Tally
from queuesim.simulation.totals import Engine, Simulation

WARM_UP = 0.2  # of a rollout that is to measure the long run
_GROUP = 30_000  # slots of the general kernel that are worth a thread
_STRETCH = 2**19  # slots between looks at whether to stop


@dataclass
class Rollouts:
    """`numbers` are a policy's weights, gate or params, one row a rollout. Lengths are in slots.

    Costs are per unit of time; or with a discount, totals from the system's `initial` state.
    """

    system: System
    open: Callable[[System], Engine]
    as_params: Callable[[Floats], Floats]  # from `numbers` to what `set_params` takes
    goal: Goal
    key: Keys
    spend: Callable[[int], None]
    threads: int
    timing: Timing
    commits: bool  # whether every job is sent to a server, so that a pair is charged what it owes
    _groups: list[Simulation] = field(default_factory=list)
    _age: int = 0  # of the pairs, in slots
    _life: float = 0
    _seeds: int = 0
    _stop: Event = field(default_factory=Event)

    def seeded(self, numbers: Floats, seeds: Ints, length: int, discount: float | None) -> Outcome:
        """From the start, with no warm-up. This `discount` is for a slot."""
        self.spend(len(seeds) * length)
        keys, system = children(self.key, seeds), self.system
        if discount:
            a_unit = discount ** (1 / system.tick) or 1e-300
            return self._discounted(numbers, keys, length, a_unit)
        return self._from_empty(numbers, keys, length, self.timing.warm_up(length))

    def paired(self, numbers: Floats, length: int) -> Outcome:
        """Rollouts i and n + i, of 2n, meet the same jobs.

        Both go on from where the last call left rollout i, so that short ones see a loaded system.
        """
        labels = np.tile(np.arange(len(numbers) // 2), 2)
        length = math.ceil(min(length, self.timing.end))
        return self._towards_goal(numbers, labels, length, lambda n: self._go_on(numbers, n))

    def compared(self, numbers: Floats | None, replications: int, length: int) -> list[Outcome]:
        """Each row of `numbers`, or else the policy itself, on the same fresh replications."""
        count = 1 if numbers is None else len(numbers)
        each = None if numbers is None else numbers.repeat(replications, axis=0)
        labels = np.tile(np.arange(replications), count)

        def run(length: int) -> Outcome:
            skip = self.timing.warm_up(length, WARM_UP)
            return self._from_empty(each, self._keys(labels), length, skip)

        found = self._towards_goal(each, labels, math.ceil(min(length, self.timing.end)), run)
        return [found.of(slice(i * replications, (i + 1) * replications)) for i in range(count)]

    def _towards_goal(
        self, numbers: Floats | None, labels: Ints, length: int, run: Callable[[int], Outcome]
    ) -> Outcome:
        self.spend(len(labels) * length)
        if (discount := self.goal.discount) is None:
            return run(length)
        # Targets and losses are of the long run, whatever the cost is.
        both = bool(self.goal.targets) or self.goal.loss_limit is not None
        length = max(length // 2, 1) if both else length
        whole = min(math.ceil(math.log(1e-4) / math.log(discount) / self.system.tick), length)
        runs = length // whole  # as many whole ones as fit
        keys = self._keys((labels[:, None] * runs + np.arange(runs)).ravel())
        each = None if numbers is None else numbers.repeat(runs, axis=0)
        costs = self._discounted(each, keys, whole, discount).cost.reshape(-1, runs).mean(axis=1)
        return run(length)._replace(cost=costs) if both else Outcome.of_costs(costs)

    def _go_on(self, numbers: Floats, length: int) -> Outcome:
        pairs, skip = len(numbers) // 2, 0
        if self._age + length > self._life:
            keys, skip = self._keys(np.arange(pairs)), self.timing.warm_up(length)
            self._age, self._life = 0, max(self._lifetime(length), length)
            shares = np.array_split(keys, min(self._group_count(2 * pairs * length), pairs))
            self._groups = [self._start(np.tile(share, 2), self._life) for share in shares]
        self._age += length
        edges = np.cumsum([0, *(len(group.totals.area[0]) // 2 for group in self._groups)])
        rows = [np.r_[a:b, pairs + a : pairs + b] for a, b in pairwise(edges)]

        def run(number: int) -> Outcome:
            simulation, half = self._groups[number], len(rows[number]) // 2
            if simulation.time:
                simulation.copy(np.arange(half), half + np.arange(half))
            simulation.set_params(self.as_params(numbers[rows[number]]))
            self._advance(simulation, skip)
            if not self.commits:
                return self._measured(simulation, self._age)
            began, owed = simulation.time, self.goal.owed(simulation)
            found = self._measured(simulation, self._age)
            more = (self.goal.owed(simulation) - owed) / (simulation.time - began)
            return found._replace(cost=found.cost + more)

        return self._shared(run, len(rows)).of(np.concatenate(rows).argsort())

    def _lifetime(self, length: int) -> float:
        """Pairs start afresh now and then, or one unstable spell would burden them for good."""
        if self.timing.end < math.inf:
            return math.ceil(self.timing.end)
        if not self.system.stationary:
            return self.goal.span
        return max(2**18, 8 * length, 5 * self.timing.cycle, 50 * self.system.time_scale)

    def _from_empty(self, numbers: Floats | None, keys: Keys, length: int, skip: int) -> Outcome:
        groups = self._split(len(keys), length)

        def run(number: int) -> Outcome:
            simulation = self._start(keys[groups[number]], length)
            if numbers is not None:
                simulation.set_params(self.as_params(numbers[groups[number]]))
            self._advance(simulation, skip)
            return self._measured(simulation, length)

        _ = self._empty_engine  # compiled before the threads need it
        return self._shared(run, len(groups))

    def _discounted(
        self, numbers: Floats | None, keys: Keys, length: int, discount: float
    ) -> Outcome:
        engine, groups = self._engine, self._split(len(keys), length)

        def run(number: int) -> Outcome:
            simulation = engine.start(keys[groups[number]], discount)
            if numbers is not None:
                simulation.set_params(self.as_params(numbers[groups[number]]))
            self._advance(simulation, length)
            totals = simulation.totals
            found = Outcome.of_costs(totals.cost(self.system))
            if self.goal.loss_limit is None:
                return found
            lost, offered = totals.dropped + totals.abandoned, totals.whole("arrived")
            return found._replace(lost=lost, offered=offered)

        return self._shared(run, len(groups))

    def _measured(self, simulation: Simulation, until: int) -> Outcome:
        system, targets, began = self.system, self.goal.targets, simulation.time
        mark = Mark(simulation) if targets else None
        before = self._sums(simulation)
        self._advance(simulation, until)
        cost, growth, arrived, lost, offered = map(np.subtract, self._sums(simulation), before)
        found = Outcome.of_costs(cost / (simulation.time - began))
        found = found._replace(
            growth=growth, served=arrived - lost - growth, lost=lost, offered=offered
        )
        if not targets:
            return found
        used, allowed = usage(system, Tally(simulation, mark), targets)
        return found._replace(used=used, allowed=allowed)

    def _sums(self, simulation: Simulation) -> tuple[Floats, ...]:
        """Copies of the cost, the backlogs, and the jobs that came, were lost and were offered."""
        totals = simulation.totals
        lengths, lost = totals.lengths.astype(np.float64), totals.dropped + totals.abandoned
        return (
            self.goal.spent(simulation),
            lengths,
            totals.arrived.copy(),
            lost,
            totals.whole("arrived"),
        )

    def _advance(self, simulation: Simulation, slots: int) -> None:
        tick, stretch = self.system.tick, _STRETCH // len(simulation.totals.area[0]) + 1
        while simulation.time < slots * tick:
            if self._stop.is_set():
                raise InterruptedError
            simulation.advance(min(simulation.time + stretch * tick, slots * tick))

    def _shared(self, run: Callable[[int], Outcome], count: int) -> Outcome:
        if min(self.threads, count) == 1:
            return Outcome.joined([run(number) for number in range(count)])
        with ThreadPoolExecutor(min(self.threads, count)) as pool:
            try:
                return Outcome.joined(list(pool.map(run, range(count))))
            except BaseException:  # as on Ctrl-C: the other threads must not run on
                self._stop.set()
                raise

    def _split(self, rollouts: int, length: int) -> list[slice]:
        widest = self.system.side_by_side * (
            8 if length < 100 else 1
        )  # short ones are mostly setting up
        count = min(self._group_count(rollouts * length), rollouts)
        count = max(count, math.ceil(rollouts / widest))
        return [slice(rollouts * i // count, rollouts * (i + 1) // count) for i in range(count)]

    def _group_count(self, slots: int) -> int:
        """A power of two. The single server's kernel is faster, and more so with a wide group."""
        worth, most = (32 * _GROUP, 2) if self.system.single_server else (_GROUP, 16)
        return min(1 << max(slots // worth, 1).bit_length() - 1, most)

    def _keys(self, labels: Ints) -> Keys:
        first, self._seeds = self._seeds, self._seeds + int(labels.max()) + 1
        return children(self.key, first + labels)

    def _start(self, keys: Keys, slots: float) -> Simulation:
        """A simulation that will run for at most so many slots."""
        detail = slots * self.system.tick * needs_detail(self.system, self.goal.targets)
        return self._empty_engine.start(keys, detail=detail)

    @cached_property
    def _engine(self) -> Engine:
        return self.open(self.system)

    @cached_property
    def _empty_engine(self) -> Engine:
        """A long-run average forgets its start, which a rollout is too short to do.

        Jobs that circulate for ever are never forgotten, so they stay.
        """
        system = self.system
        if not system.initial.any():
            return self._engine
        queues = (
            queue if stays else queue.model_copy(update={"initial": 0})
            for queue, stays in zip(system.queues, system.upstream(~system.has_exit), strict=True)
        )
        return self.open(replace(system, queues=tuple(queues)))
