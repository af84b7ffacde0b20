"""What the hook is shown."""

from typing import Any

import numpy as np

from queuesim.model.types import Bools
from queuesim.policies.chooser import Asker
from queuesim.policies.hook import FREE, State, frozen
from queuesim.simulation.parts import Server
from queuesim.simulation.queues import Queues


class States:
    def __init__(self, queues: Queues, connected: Bools) -> None:
        self.queues, self.connected = queues, frozen(connected)
        self.backlog, self.rates = frozen(queues.lengths), frozen(queues.system.pool_rates)
        self.zeros = frozen(np.zeros(len(connected)))

    def lengths(self, server: Server) -> list[int]:
        available, speeds = self.queues.available, self.queues.speeds[server.pool]
        return [available(q) if speed else 0 for q, speed in enumerate(speeds)]

    def of(self, server: Server, asker: Asker, step: int) -> State:
        """Of the fields that take time to work out, a built-in scheduler gets those it reads."""
        time, lengths, reads = self.queues.time, self.lengths(server), asker.reads
        eight = (
            lengths if asker.built_in else _array(lengths, np.int64),
            self.connected,
            server.position,
            time,
            asker.random(server.number, step) if "random" in reads else 0.0,
            asker.params,
            asker.memory,
            self.field("ages", server, lengths) if "ages" in reads else self.zeros,
        )
        state = tuple.__new__(State, eight)
        for name in asker.attributes:
            vars(state)[name] = self.field(name, server, lengths)
        return state

    def field(self, name: str, server: Server, lengths: list[int]) -> Any:
        queues = self.queues
        lines, servers = zip(queues.lines, lengths, strict=True), queues.servers
        match name:
            case "ages":  # in slots, with the present one
                end = queues.time + (not queues.system.continuous)
                return _array([end - line.first().joined if n else 0 for line, n in lines], float)
            case "sizes":
                return _array([line.first().left if n else 0 for line, n in lines], float)
            case "backlog":
                return self.backlog
            case "rates":
                return self.rates[server.pool]
            case "server":
                return server.number
            case "pool":
                return server.pool
            case "_free":
                later = servers[server.number :]
                return sum(each.pool == server.pool and each.activity == FREE for each in later)
            case "_work":
                return np.array([line.work for line in queues.lines])
            case "_positions":
                return np.array([each.position for each in servers])
            case _:
                return np.array([each.activity for each in servers])


def _array(values: list[Any], kind: Any) -> Any:
    array = np.array(values, kind)
    array.flags.writeable = False
    return array
