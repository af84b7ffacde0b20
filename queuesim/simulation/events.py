"""The kinds of event, in the order in which those of one instant happen."""

from typing import Final

COMPLETION: Final = 0  # a server's service, wasted service or move ends
# Then servers come and go.
RECOVERY: Final = 1  # from an outage
REPAIR: Final = 2
STARTUP: Final = 3
ROSTER: Final = 4
FAILURE: Final = 5
OUTAGE: Final = 6
SCALING: Final = 7
# Then jobs join queues: first those that were displaced or served, and then these.
START: Final = 8  # the initial jobs
RETRY: Final = 9
ARRIVAL: Final = 10
# Then the free servers are asked, and last of all patience runs out and clients time out.
IMPATIENCE: Final = 11
