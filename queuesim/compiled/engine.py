"""Choose the kernel for a system and a policy, and compile the policy's schedulers for it."""

import numpy as np

from queuesim import numba_internals
from queuesim.compiled.general.lanes import GeneralLanes
from queuesim.compiled.hooks import address
from queuesim.compiled.lanes import Lanes
from queuesim.compiled.one_server.lanes import ContinuousLanes, SlottedLanes
from queuesim.compiled.tree import ADDRESS, Layout
from queuesim.compiled.views import IN_VIEW
from queuesim.fingerprint import fingerprint, mentions
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import ATTRIBUTES, Scheduler, State
from queuesim.policies.policy import Policy, schedulers_in

_fields: dict[str, frozenset[str]] = {}


class CompiledEngine:
    """Raises `CannotCompile` at once for a scheduler that Numba does not accept.

    `general` takes the general kernel even where one for a plain system would do.
    """

    def __init__(self, system: System, policy: Policy, general: bool = False) -> None:
        self.system, self.layout = system, Layout(policy)
        self.reads = frozenset[str]().union(*map(fields_read, schedulers_in(policy)))
        self.kind: type[Lanes] = GeneralLanes
        if system.plain and self.reads <= IN_VIEW and not general:
            self.kind = ContinuousLanes if system.continuous else SlottedLanes
        view = self.start(np.zeros(1, np.uint64)).sample_view()
        for node, part in zip(self.layout.nodes, self.layout.policies, strict=True):
            if isinstance(part, Scheduler):
                node[ADDRESS] = address(part, view)

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> Lanes:
        return self.kind(self.system, self.layout, self.reads, keys, float(discount), detail)


def fields_read(scheduler: Scheduler) -> frozenset[str]:
    """Every field of the state, but for those that the scheduler provably ignores."""
    if record := record_of(scheduler):
        return frozenset(record.reads)
    if (digest := fingerprint(scheduler.rule)) not in _fields:
        named = {name for name in (*ATTRIBUTES, "random") if mentions(scheduler.rule, name)}
        read = numba_internals.attributes_read(scheduler.rule)
        # Indexing or unpacking reaches any of the first eight, but the others only go by name.
        _fields[digest] = frozenset(named.union(State._fields if read is None else read))
    return _fields[digest]
