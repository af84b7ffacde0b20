"""What the kernels draw: durations, and the rule that a mixture lets decide."""

from typing import Any

import numpy as np

from queuesim.compiled.intrinsics import call, stretch
from queuesim.compiled.tree import RULE, part_drawn
from queuesim.jit import helper, subroutine
from queuesim.model.durations import Durations, duration, exponential
from queuesim.model.streams import uniform
from queuesim.policies.policy import ONLINE


@subroutine
def draw(sim: Any, which: Any, key: Any, position: int) -> Any:
    durations = Durations(sim.distribution_starts, sim.distribution_numbers)
    return duration(durations, which, key, position)


@helper
def draw_size(sim: Any, queue: Any, number: int) -> Any:
    if queue.exponential_mean:  # the usual case is worth its own line
        return exponential(queue.exponential_mean, queue.size_key, number)
    return draw(sim, queue.number, queue.size_key, number) if sim.continuous else 1.0


@subroutine
def draw_rule(sim: Any, root: Any, step: int, position: int) -> Any:
    """The node of the rule that decides now."""
    index = np.uint32(root)
    while sim.nodes[index].kind != RULE:
        node = sim.nodes[index]
        if node.left == 0 and node.kind == ONLINE:
            node.held, node.left = int(ask(sim, index, 0, step, 0)), node.dwell
        elif node.left == 0:
            shape = stretch(sim.shapes, node.shape, node.axes)
            numbers = stretch(sim.numbers, params_at(sim, node), node.params_count)
            seen = sim.backlog, sim.connected, position
            random = uniform(node.key, step)
            node.held = part_drawn(node.kind, shape, numbers, random, *seen, sim.weights)
            node.left = node.dwell
        node.left -= 1
        index = np.uint32(node.first + node.held)
    return index


@helper
def params_at(sim: Any, node: Any) -> Any:
    return node.params + sim.replication * node.stride


@helper
def ask(sim: Any, index: Any, subject: Any, step: int, options: int) -> Any:
    """Call a rule's hook, about a server, a job or a pool."""
    sim.asking, sim.subject, sim.step, sim.options = index, subject, step, options
    call(sim.nodes[index].address, sim, np.int64(index))
    sim.asking = -1
    return sim.answer
