"""A scenario made ready to run: its files read, its systems built and its names resolved."""

from queuesim.setup.prepared import Setup
from queuesim.setup.preparing import prepare, prepare_queues

__all__ = ["Setup", "prepare", "prepare_queues"]
