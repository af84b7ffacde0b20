"""Rollouts of one policy whose numbers differ from lane to lane, shared among threads.

Lanes are grouped by the amount of work alone, so no result depends on the number of threads.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from threading import Event

import numpy as np

from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.outcome import Outcome, needs_detail, usage
from queuesim.model.streams import children
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.hook import Scheduler
from queuesim.policies.policy import Policy
from queuesim.simulation.tally import Mark, Tally
from queuesim.simulation.totals import Engine, Simulation

EngineFactory = Callable[[System, Policy], Engine]
WARM_UP = 0.2  # of a fresh rollout
_GROUP = 30_000  # slots of the general kernel that are worth a thread
_STRETCH = 2**19  # slots between looks at whether to stop


@dataclass
class Rollouts:
    """`numbers` are a scheduler's params or a mixture's numbers. Lengths are in slots.

    Costs are per unit of time; or with a discount, totals from the system's `initial` state.
    """

    system: System
    emptied: System  # where runs for the long-run average start
    policy: Policy
    open: EngineFactory
    goal: Goal
    key: Keys
    spend: Callable[[int], None]
    threads: int = 1
    _engines: dict[bool, Engine] = field(default_factory=dict)
    _groups: list[Simulation] = field(default_factory=list)
    _age: int = 0  # of the pairs, in slots
    _life: float = 0
    _seeds: int = 0
    _stop: Event = field(default_factory=Event)

    def paired(self, numbers: Floats, length: int) -> Outcome:
        """Rollouts i and n + i, of 2n, meet the same jobs.

        Both go on from where the last call left rollout i, so that short ones see a loaded system.
        """
        labels = np.tile(np.arange(len(numbers) // 2), 2)
        return self._towards_goal(numbers, labels, length, lambda n: self._go_on(numbers, n))

    def compared(self, numbers: Floats | None, lanes: int, length: int) -> list[Outcome]:
        """Each row of `numbers`, or else the policy itself, on the same fresh `lanes`."""
        count = 1 if numbers is None else len(numbers)
        each = None if numbers is None else numbers.repeat(lanes, axis=0)
        labels = np.tile(np.arange(lanes), count)
        found = self._towards_goal(each, labels, length, lambda n: self._afresh(each, labels, n))
        return [found.of(slice(i * lanes, (i + 1) * lanes)) for i in range(count)]

    def _towards_goal(
        self, numbers: Floats | None, labels: Ints, length: int, run: Callable[[int], Outcome]
    ) -> Outcome:
        self.spend(len(labels) * length)
        if self.goal.discount is None:
            return run(length)
        if not self.goal.targets:
            return Outcome.of_costs(self._discounted(numbers, labels, length))
        # Targets are on the long run, whatever the cost is.
        costs = self._discounted(numbers, labels, max(length // 2, 1))
        return run(max(length // 2, 1))._replace(cost=costs)

    def _go_on(self, numbers: Floats, length: int) -> Outcome:
        pairs = len(numbers) // 2
        if self._age + length > self._life:
            keys = self._keys(np.arange(pairs))
            self._age, self._life = 0, max(self._lifetime(length), length)
            shares = np.array_split(keys, min(self._group_count(2 * pairs * length), pairs))
            self._groups = [self._start(np.tile(share, 2), self._life) for share in shares]
        self._age += length
        edges = np.cumsum([0, *(len(group.totals.area[0]) // 2 for group in self._groups)])
        rows = [np.r_[a:b, pairs + a : pairs + b] for a, b in pairwise(edges)]

        def run(number: int) -> Outcome:
            simulation, half = self._groups[number], len(rows[number]) // 2
            if simulation.time:
                simulation.copy_lanes(np.arange(half), half + np.arange(half))
            self._set(simulation, numbers[rows[number]])
            return self._measured(simulation, self._age)

        return self._shared(run, len(rows)).of(np.concatenate(rows).argsort())

    def _lifetime(self, length: int) -> float:
        """Pairs start afresh now and then, or one unstable spell would burden them for good."""
        if not self.system.stationary:
            return self.goal.span
        return max(2**18, 8 * length, 50 * self.system.time_scale)

    def _afresh(self, numbers: Floats | None, labels: Ints, length: int) -> Outcome:
        keys, rows = self._keys(labels), self._split(len(labels), length, self.system.lanes)

        def run(number: int) -> Outcome:
            simulation = self._start(keys[rows[number]], length)
            self._set(simulation, None if numbers is None else numbers[rows[number]])
            self._advance(simulation, int(WARM_UP * length))
            return self._measured(simulation, length)

        self._engine(discounted=False)
        return self._shared(run, len(rows))

    def _discounted(self, numbers: Floats | None, labels: Ints, length: int) -> Floats:
        """The mean of as many whole runs as fit in the length."""
        discount, system = self.goal.discount or 1.0, self.system
        whole = min(math.ceil(math.log(1e-4) / math.log(discount) / system.tick), length)
        runs, engine = length // whole, self._engine(discounted=True)
        keys = self._keys((labels[:, None] * runs + np.arange(runs)).ravel())
        rows = self._split(len(keys), whole, 4 * system.lanes)

        def run(number: int) -> Outcome:
            simulation = engine.start(keys[rows[number]], discount)
            self._set(simulation, None if numbers is None else numbers[rows[number] // runs])
            self._advance(simulation, whole)
            return Outcome.of_costs(simulation.totals.cost(system))

        return np.asarray(self._shared(run, len(rows)).cost.reshape(-1, runs).mean(axis=1))

    def _measured(self, simulation: Simulation, until: int) -> Outcome:
        system, targets, began = self.system, self.goal.targets, simulation.time
        mark = Mark(simulation) if targets else None
        cost, lengths = simulation.totals.cost(system), simulation.totals.lengths.copy()
        self._advance(simulation, until)
        cost = (simulation.totals.cost(system) - cost) / (simulation.time - began)
        found = Outcome.of_costs(cost)._replace(growth=1.0 * (simulation.totals.lengths - lengths))
        if not targets:
            return found
        used, allowed = usage(system, Tally(simulation, mark), targets)
        return found._replace(used=used, allowed=allowed)

    def _advance(self, simulation: Simulation, slots: int) -> None:
        tick, lanes = self.system.tick, len(simulation.totals.area[0])
        while simulation.time < slots * tick:
            if self._stop.is_set():
                raise InterruptedError
            simulation.advance(min(simulation.time + (_STRETCH // lanes + 1) * tick, slots * tick))

    def _shared(self, run: Callable[[int], Outcome], count: int) -> Outcome:
        if min(self.threads, count) == 1:
            return Outcome.joined([run(number) for number in range(count)])
        with ThreadPoolExecutor(min(self.threads, count)) as pool:
            try:
                return Outcome.joined(list(pool.map(run, range(count))))
            except BaseException:  # as on Ctrl-C: the other threads must not run on
                self._stop.set()
                raise

    def _split(self, lanes: int, length: int, widest: int) -> list[Ints]:
        count = max(min(self._group_count(lanes * length), lanes), math.ceil(lanes / widest))
        return np.array_split(np.arange(lanes), count)

    def _group_count(self, slots: int) -> int:
        """A power of two. A plain system's kernel is faster, and more so with many lanes."""
        worth, most = (8 * _GROUP, 2) if self.system.plain else (_GROUP, 16)
        return min(1 << max(slots // worth, 1).bit_length() - 1, most)

    def _keys(self, labels: Ints) -> Keys:
        first, self._seeds = self._seeds, self._seeds + int(labels.max()) + 1
        return children(self.key, first + labels)

    def _start(self, keys: Keys, slots: float) -> Simulation:
        """A simulation that will run for at most so many slots."""
        detail = slots * self.system.tick * needs_detail(self.system, self.goal.targets)
        return self._engine(discounted=False).start(keys, detail=detail)

    def _engine(self, discounted: bool) -> Engine:
        if discounted not in self._engines:
            system = self.system if discounted else self.emptied
            self._engines[discounted] = self.open(system, self.policy)
        return self._engines[discounted]

    def _set(self, simulation: Simulation, numbers: Floats | None) -> None:
        if numbers is not None:
            (simulation.retune if isinstance(self.policy, Scheduler) else simulation.remix)(numbers)
