"""What the one server is shown, in many states at once."""

import numpy as np

from queuesim.model.system import System
from queuesim.model.types import Bools, Ints


class Sight:
    def __init__(self, system: System, lengths: Ints, connected: Bools, position: Ints) -> None:
        self.lengths, self.backlog, self.connected = lengths, lengths, connected
        self.position, self._positions = position, position[:, None]
        self.server = self.pool = np.broadcast_to(0, position.shape)
        self._free = np.broadcast_to(1, position.shape)
        self._activities = self.server[:, None]
        self.rates = np.broadcast_to(system.pool_rates[0], lengths.shape)

    @property
    def sizes(self) -> object:
        return np.minimum(self.lengths, 1.0)
