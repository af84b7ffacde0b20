"""What the simulations of both kernels share: replications of one policy, a block at a time.

A block takes about a millisecond, which keeps it in cache and lets Ctrl-C through.
"""

from collections.abc import Callable
from typing import Any

from queuesim.compiled.tree import Tree
from queuesim.model.system import System
from queuesim.model.types import Ints, Keys
from queuesim.policies.hooks import Rule
from queuesim.simulation.totals import Simulation, Totals

EVENTS_A_CALL = 2**16  # over all replications


class BadAnswer(Exception):
    """Raised by compiled code, with what a rule returned."""


class Batch(Simulation):
    stride: float  # the length of a block

    def __init__(self, system: System, tree: Tree, keys: Keys, detail: float) -> None:
        self.system, self.tree, self.keys, self.time = system, tree, keys, 0.0
        self.totals = Totals.start(system, len(keys), detail)

    def advance(self, until: float) -> None:
        while self.time < until:
            stop = min(self.time + self.stride, until)
            self._play(stop)
            self.time = stop

    def copy(self, sources: Ints, targets: Ints) -> None:
        histograms = (each.swapaxes(0, 1) for each in (self.totals.histogram, self.totals.waits))
        for array in *histograms, *self._by_replication():
            array[targets] = array[sources]

    def _play(self, stop: float) -> None:
        raise NotImplementedError

    def _by_replication(self) -> list[Any]:
        """The rest of the state, as arrays whose first axis runs over the replications."""
        raise NotImplementedError

    def _asking(self) -> tuple[int, float, int]:
        """The node that is being asked, or -1; the time; and how many options it has."""
        raise NotImplementedError

    def _call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except Exception as error:
            node, time, options = self._asking()
            if node < 0 or not isinstance(rule := self.tree.deciders[node], Rule):
                raise
            if isinstance(error, BadAnswer):
                raise rule.bad_answer(error.args[0], time, options) from None
            raise rule.failure(error, time) from error
