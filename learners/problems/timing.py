"""How long a rollout must be, where servers come and go. Times are in slots."""

import math
from typing import NamedTuple

from queuesim.model.system import System

_ASKINGS = 60  # of a scaler, by which it is taken to have forgotten the count that it began with
_ROLLOUTS = 2000  # that a search makes, roughly
_EVENTS = 5e7  # the most that a default budget is raised to


class Timing(NamedTuple):
    settling: int = 0  # after which a rollout from the start shows the long run
    cycle: int = 0  # in which a rollout meets all its traffic and all its changes of servers
    end: float = math.inf  # of a run that happens once, and is measured from its start
    affordable: float = 0

    @classmethod
    def of(cls, system: System, interval: float, horizon: float) -> "Timing":
        """`interval` is that of the policy's scaler, and `horizon` that of the run."""
        if interval == math.inf and not follows_clock(system):
            return cls()
        startup = max(pool.startup for pool in system.pools)
        settling = _ASKINGS * interval + 4 * startup if interval < math.inf else 0
        rosters = [roster.period or 0 for roster in system.rosters]
        end = math.inf
        if system.outages or not system.stationary:
            end = min((log.length for log in system.recordings.values()), default=horizon)
            settling = 0
        cycles = [system.time_scale * system.tick, 10 * settling, *rosters]
        cycle, events = end if end < math.inf else max(cycles), system.flows.sum() + 1 / interval
        settling, cycle = (math.ceil(time / system.tick) for time in (settling, cycle))
        return cls(settling, cycle, end / system.tick, _EVENTS / (events or 1) / system.tick)

    def budget(self, usual: int) -> int:
        """A default budget, raised so that each rollout of a search can last a cycle."""
        return int(max(usual, min(_ROLLOUTS * self.cycle, self.affordable)))

    def warm_up(self, length: int, share: float = 0) -> int:
        """The start of a rollout that is not measured, which is usually this share of it."""
        if self.end < math.inf:
            return 0
        return max(int(share * length), min(self.settling, length // 2))


def follows_clock(system: System) -> bool:
    """Whether servers come and go at set times, so that traffic must not be moved in time."""
    return bool(system.rosters or system.outages)
