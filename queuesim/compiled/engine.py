"""Choose the kernel for a system and a policy, and compile the policy's rules for it."""

from functools import cache
from typing import Any

import numba
import numpy as np

from queuesim.compiled import hooks, slotted_kernel
from queuesim.compiled.batch import Batch
from queuesim.compiled.fleet import change_servers
from queuesim.compiled.general import GeneralBatch
from queuesim.compiled.initial import InitialState
from queuesim.compiled.intrinsics import sim_type
from queuesim.compiled.slotted import SlottedBatch, view_of
from queuesim.compiled.tree import Tree
from queuesim.model.arrivals.processes import Bernoulli
from queuesim.model.queues import Queue
from queuesim.model.system import System
from queuesim.model.types import Keys
from queuesim.policies.hooks import HOOKS, SCHEDULER, Rule
from queuesim.policies.policy import Policy, actions


class CompiledEngine:
    """Raises `CannotCompile` at once for a rule that Numba does not accept.

    `general` takes the general kernel even where the fast path would do.
    """

    def __init__(self, system: System, policy: Policy, general: bool = False) -> None:
        self.system, self.tree = system, Tree(policy)
        rules = {
            node: rule
            for node, rule in enumerate(self.tree.deciders)
            if isinstance(rule, Rule) and _is_asked(policy, node, self.tree)
        }
        self.fast = system.single_server and not (system.continuous or policy.dispatches or general)
        self.fast &= not policy.learns and all(
            hooks.named_fields(rule) <= slotted_kernel.FIELDS for rule in rules.values()
        )
        if self.fast:
            made = {node: hooks.for_fast_path(rule, _view_type()) for node, rule in rules.items()}
        else:
            made = {node: hooks.for_sim(rule, system.continuous) for node, rule in rules.items()}
        reads = {hook.name: frozenset[str]() for hook in HOOKS}
        for node, hook in made.items():
            self.tree.nodes[node]["address"] = hook.address
            reads[rules[node].hook.name] |= hook.reads
        for node, mixture in enumerate(self.tree.deciders):
            if not isinstance(mixture, Rule) and mixture.selector:
                self.tree.nodes[node]["address"] = hooks.for_selector(mixture.selector.function)[0]
        self.functions = {rules[node]: hook.function for node, hook in made.items()}
        self.aged = "ages" in reads[SCHEDULER.name]
        if not self.fast:
            self.initial = InitialState(system, self.tree, reads)
            if self.initial.changes:
                self.initial.sim["change_servers"] = _fleet()[0]

    def start(self, keys: Keys, discount: float = 1.0, detail: float = 0) -> Batch:
        if self.fast:
            return SlottedBatch(self.system, self.tree, self.aged, keys, float(discount), detail)
        return GeneralBatch(self.initial, self.tree, keys, float(discount), detail)


def _is_asked(policy: Policy, node: int, tree: Tree) -> bool:
    _, dispatcher, scaler = tree.roots
    return node < dispatcher or (policy.dispatches if node < scaler else policy.interval < np.inf)


@cache
def _view_type() -> Any:
    """It is the same for every system, and slow to work out, so the smallest stands for all."""
    system, tree = System((Queue(),), (Bernoulli(rate=0),)), Tree(Policy.of(actions([])[0]))
    view = view_of(system, tree, np.zeros(1, np.uint64), np.zeros((1, 1), np.int64))
    return numba.types.CPointer(numba.typeof(view))


@cache
def _fleet() -> tuple[int, Any]:
    return hooks.addressed(change_servers, sim_type(), cache=True)
