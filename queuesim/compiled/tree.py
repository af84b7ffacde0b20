"""A policy as arrays: its mixtures and schedulers are the nodes of a tree."""

from typing import NamedTuple

import numpy as np

from queuesim.jit import helper
from queuesim.model.streams import MIXTURE, stream
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hook import Scheduler
from queuesim.policies.policy import CODES, Policy, weigh
from queuesim.policies.rules import serve

LEAF = -1
# The columns of `Tree.nodes`.
KIND, ADDRESS, DEPTH, FIRST, PARTS, DWELL, NUMBERS, STRIDE, SHAPE, AXES, ALWAYS, IDLES = range(12)
VARIES = -2  # in place of the one queue that a scheduler always serves


class Tree(NamedTuple):
    nodes: Ints  # [node, column], parents first, with each mixture's parts together
    shapes: Ints
    numbers: Floats  # of gates and tables, laid flat; a lane's own start STRIDE further on
    bounds: Floats  # [node, lane]: in a fixed mixture, the weight up to and including this part
    keys: Keys  # [depth, lane]
    held: Ints  # [node, lane]: the part that a mixture has drawn
    left: Ints  # and for how many more decisions
    drawn: Ints  # [lane], scratch
    random: Floats  # [lane], scratch
    weights: Floats  # [part], scratch


class Layout:
    """A policy, flattened."""

    def __init__(self, policy: Policy) -> None:
        self.policies: list[Policy] = [policy]
        depths, numbers, bounds, nodes, rows = [0], [np.zeros(0)], [1.0], [], [(0, 0)]
        shapes: list[int] = []
        params: list[float] = []
        for part, depth in zip(self.policies, depths, strict=True):  # both grow as we go
            node, memory = np.zeros(12, np.int64), 0
            node[[KIND, DEPTH, ALWAYS]] = LEAF, depth, VARIES
            if isinstance(part, Scheduler):
                params += part.params
                memory, record = part.memory, record_of(part)
                # Then there is no need to ask it for a server that could take nothing.
                node[IDLES] = bool(record and not record.wastes and "memory" not in record.reads)
                if part.rule is serve and depth == 1:
                    node[ALWAYS] = part.params[0]
            else:
                count, fixed = len(part.parts), part.kind == "fixed"
                node[[KIND, FIRST, PARTS]] = CODES[part.kind], len(self.policies), count
                node[[DWELL, NUMBERS]] = part.dwell, sum(map(len, numbers))
                node[[SHAPE, AXES]] = len(shapes), part.numbers.ndim
                self.policies += part.parts
                depths += [depth + 1] * count
                shapes += part.numbers.shape
                numbers.append(part.numbers.ravel())
                bounds += part.numbers.cumsum().tolist() if fixed else [1.0] * count
            nodes.append(node)
            rows.append((len(params), rows[-1][1] + memory))
        self.nodes, self.rows, self.depth = np.array(nodes), np.array(rows), max(depths)
        self.shapes, self.numbers = np.array(shapes, np.int64), np.concatenate(numbers)
        self.bounds, self.params = np.array(bounds)[:, None], np.array([params], float)

    def tree(self, keys: Keys) -> Tree:
        nodes, lanes = len(self.nodes), len(keys)
        return Tree(
            self.nodes,
            self.shapes,
            self.numbers,
            self.bounds.repeat(lanes, axis=1),
            np.array([stream(keys, MIXTURE, depth) for depth in range(self.depth or 1)]),
            np.zeros((nodes, lanes), np.int64),
            np.zeros((nodes, lanes), np.int64),
            np.zeros(lanes, np.int64),
            np.zeros(lanes),
            np.zeros(nodes),
        )


@helper
def part_by_state(
    tree: Tree, node: int, lane: int, random: float, lengths: Ints, connected: Bools, position: int
) -> int:
    """The part that a gate or a table draws with this random number."""
    about = tree.nodes[node]
    shape = tree.shapes[about[SHAPE] : about[SHAPE] + about[AXES]]
    numbers = tree.numbers[about[NUMBERS] + lane * about[STRIDE] :]
    weigh(about[KIND], shape, numbers, lengths, connected, position, tree.weights)
    drawn, total = 0, 0.0
    for part in range(about[PARTS] - 1):
        total += tree.weights[part]
        drawn += random >= total
    return drawn
