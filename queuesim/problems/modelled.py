"""What the exact model of queues offers a learner."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from queuesim import limits
from queuesim.errors import InputError
from queuesim.model.scheduling.policy import Policy
from queuesim.model.system import System
from queuesim.model.tabular import Tabular
from queuesim.model.types import Keys
from queuesim.problems.problem import Problem

if TYPE_CHECKING:
    from queuesim.engines.exact import QueueChain
    from queuesim.problems.trajectory import Trajectory


class Modelled(Problem):
    _system: System
    _schedulers: tuple[Policy, ...]
    _key: Keys

    def model(self) -> Tabular:
        return self._model

    def trajectory(self, controllers: bool = False) -> "Trajectory":
        from queuesim.engines.exact import count_states, fitting_buffer
        from queuesim.problems.trajectory import Trajectory

        given = self._system, self._schedulers
        unlimited = [queue.name for queue in self._system.queues if queue.buffer is None]
        if unlimited or count_states(*given) > limits.ONLINE_STATES:
            cause = f"queue {unlimited[0]} has no buffer" if unlimited else "the buffers are large"
            fits = fitting_buffer(*given, limits.ONLINE_STATES)
            raise InputError(
                f"an online learner takes at most {limits.ONLINE_STATES:,} states, and {cause}; "
                + (f"buffers of {fits} fit" if fits > 0 else "no buffer is small enough")
            )
        if self.chain.hidden and not controllers:
            raise InputError("an online learner cannot see the phase of Markov-modulated arrivals")
        return Trajectory(self._model, self._key, spend=self.spend)

    @cached_property
    def chain(self) -> "QueueChain":
        from queuesim.engines.exact import QueueChain

        return QueueChain(self._system, self._schedulers)

    @cached_property
    def _model(self) -> Tabular:
        return self.chain.tabular.over(np.stack(list(map(self.chain.actions, self._schedulers))))
