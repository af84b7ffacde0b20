"""What the simulations of all kernels share: a policy's arrays, and traffic a block at a time.

A block takes about a millisecond, which keeps it in cache and lets Ctrl-C through.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from queuesim.compiled.hooks import BadChoice
from queuesim.compiled.tree import NUMBERS, STRIDE, Layout
from queuesim.compiled.views import Sight, View
from queuesim.model.arrivals.sources import Arrived
from queuesim.model.system import System
from queuesim.model.types import Floats, Ints, Keys
from queuesim.policies.hook import Scheduler
from queuesim.simulation.totals import Simulation, Totals

EVENTS_A_CALL = 2**16  # over all lanes


class Lanes(Simulation):
    def __init__(
        self,
        system: System,
        layout: Layout,
        reads: frozenset[str],
        keys: Keys,
        discount: float,
        detail: float,
    ) -> None:
        self.system, self.layout, self.reads, self.keys = system, layout, reads, keys
        self.discount, self.detail, self.time = discount, detail, 0.0
        self.totals, self.tree = Totals.start(system, len(keys), detail), layout.tree(keys)
        self.stride = system.stride(max(EVENTS_A_CALL // len(keys), 16))
        self._prepare()

    def advance(self, until: float) -> None:
        while self.time < until:
            stop = min(self.time + self.stride, until)
            self._play(stop)
            self.time = stop

    def remix(self, mixtures: Floats) -> None:
        if mixtures.ndim == 2:
            self.tree.bounds[1 : 1 + mixtures.shape[1]] = mixtures.cumsum(axis=1).T
            return
        nodes, shared = self.layout.nodes.copy(), self.layout.numbers
        nodes[0, NUMBERS], nodes[0, STRIDE] = len(shared), mixtures[0].size
        self.tree = self.tree._replace(nodes=nodes, numbers=np.append(shared, mixtures))

    def copy_lanes(self, sources: Ints, targets: Ints) -> None:
        histograms = (each.swapaxes(0, 1) for each in (self.totals.histogram, self.totals.waits))
        for array in [self.tree.held.T, self.tree.left.T, *histograms, *self._by_lane()]:
            array[targets] = array[sources]

    def sample_view(self) -> View | Sight:
        """One that has the types of those that the kernel shows its schedulers."""
        raise NotImplementedError

    def _prepare(self) -> None:
        raise NotImplementedError

    def _play(self, stop: float) -> None:
        raise NotImplementedError

    def _by_lane(self) -> list[Any]:
        """The rest of the state, as arrays whose first axis runs over the lanes."""
        raise NotImplementedError

    def _asking(self) -> tuple[int, float]:
        """The node that was last asked, or -1, and the time."""
        raise NotImplementedError

    def _call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except Exception as error:
            node, time = self._asking()
            if node < 0 or not isinstance(scheduler := self.layout.policies[node], Scheduler):
                raise
            if isinstance(error, BadChoice):
                raise scheduler.bad_choice(error.args[0], time, len(self.system.queues)) from None
            raise scheduler.failure(error, time) from error


def joined(arrived: list[Arrived], lanes: int) -> tuple[Floats, Ints, Ints]:
    """Several sources' times in one array, and each one's first place and count in each lane."""
    edges = np.array([each.starts for each in arrived], np.int64).reshape(-1, lanes + 1)
    firsts = edges[:, :-1] + (edges[:, -1].cumsum() - edges[:, -1])[:, None]
    times = [each.times for each in arrived] or [np.zeros(0)]
    return (
        times[0] if len(times) == 1 else np.concatenate(times),
        firsts,
        edges[:, 1:] - edges[:, :-1],
    )
