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
    from queuesim.engines.exact import NetworkChain, QueueChain
    from queuesim.problems.trajectory import Trajectory


class Modelled(Problem):
    _system: System
    _schedulers: tuple[Policy, ...]
    _key: Keys

    def model(self) -> Tabular:
        return self._model

    def model_discount(self) -> float | None:
        from queuesim.engines.exact import QueueChain

        chain = self.chain
        return self.discount if isinstance(chain, QueueChain) else chain.discount(self._discount)

    def trajectory(self, controllers: bool = False) -> "Trajectory":
        from queuesim.problems.trajectory import Trajectory

        if self._system.continuous:
            raise InputError(
                "an online learner needs slots; in continuous time its steps would differ in length"
            )
        self._check_size()
        if self.chain.hidden and not controllers:
            raise InputError(f"an online learner cannot see {self.chain.hidden}")
        return Trajectory(self._model, self._key, spend=self.spend)

    @cached_property
    def chain(self) -> "QueueChain | NetworkChain":
        from queuesim.engines.exact import Network, QueueChain, is_one_server

        if is_one_server(self._system):
            return QueueChain(self._system, self._schedulers)
        return Network(self._system, self._discount).chain(self._schedulers)

    @property
    def _discount(self) -> float | None:
        """For a unit of time, where `discount` is for a slot."""
        return self.discount and self.discount ** (1 / self._system.tick)

    @cached_property
    def _model(self) -> Tabular:
        from queuesim.engines.exact import Network, QueueChain

        chain = self.chain
        if isinstance(chain, QueueChain):
            return chain.tabular.over(np.stack(list(map(chain.actions, self._schedulers))))
        tolls = Network(self._system, self._discount).tolls(chain.layout.limits)
        return chain.tabular(self._discount, tolls)

    def _check_size(self) -> None:
        from queuesim.engines.exact import Network, TooLarge, count_states, fitting_buffer

        system, most = self._system, limits.ONLINE_STATES
        unlimited, first = system.unbuffered.any(), system.names[system.unbuffered.argmax()]
        cause = f"queue {first} has no buffer" if unlimited else "the buffers are large"
        refusal = f"an online learner takes at most {most:,} states, and {cause}"
        if system.plain and (unlimited or count_states(system, self._schedulers) > most):
            fits = fitting_buffer(system, self._schedulers, most)
            advice = f"buffers of {fits} fit" if fits > 0 else "no buffer is small enough"
            raise InputError(f"{refusal}; {advice}")
        if not system.plain:
            if unlimited and system.rates.any():
                raise InputError(refusal)
            try:
                states = Network(system, None, most=50 * most).chain(self._schedulers).states
            except TooLarge:
                states = 50 * most
            if states > most:
                raise InputError(refusal)
