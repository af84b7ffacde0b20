"""Pass each lane's decision down a policy's mixtures to a scheduler."""

from typing import Any, NamedTuple

import numpy as np

from queuesim.engines.compiled.hooks import View
from queuesim.engines.compiled.intrinsics import call
from queuesim.jit import helper
from queuesim.model.scheduling.hook import Scheduler
from queuesim.model.scheduling.policy import CODES, FIXED, Policy, weigh
from queuesim.model.scheduling.rules import serve
from queuesim.model.streams import uniform
from queuesim.model.types import Floats, Ints, Keys

LEAF = -1
# The columns of `Tree.nodes`.
KIND, ADDRESS, DEPTH, FIRST, PARTS, DWELL, NUMBERS, STRIDE, SHAPE, AXES, ALWAYS = range(11)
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
            node, memory = np.zeros(11, np.int64), 0
            node[[KIND, DEPTH, ALWAYS]] = LEAF, depth, VARIES
            if isinstance(part, Scheduler):
                params += part.params
                memory = part.memory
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
        self.bounds, self.params = np.array(bounds)[:, None], np.array(params, float).reshape(-1, 1)


@helper
def decide(tree: Tree, view: View, pointer: Any) -> None:
    """Set `view.choice` for the lanes that are members of node 0."""
    for node in range(len(tree.nodes)):
        if tree.nodes[node, KIND] != LEAF:
            _draw(tree, view, node)
        elif view.sizes[node]:
            call(tree.nodes[node, ADDRESS], pointer, node)


@helper
def _draw(tree: Tree, view: View, node: int) -> None:
    about, drawn, random = tree.nodes[node], tree.drawn, tree.random
    first, parts, dwell, count = about[FIRST], about[PARTS], about[DWELL], view.sizes[node]
    keys, members = tree.keys[about[DEPTH]], view.members[node]
    # Across all lanes, members or not, because such loops vectorise.
    for lane in range(len(drawn)):
        random[lane] = uniform(keys[lane], view.step[lane])
        drawn[lane] = 0
    if about[KIND] == FIXED:
        for part in range(first, first + parts - 1):
            bounds = tree.bounds[part]
            for lane in range(len(drawn)):
                drawn[lane] += random[lane] >= bounds[lane]
    else:
        _draw_by_state(tree, view, node)
    if dwell > 1:
        for i in range(count):
            member = members[i]
            fresh = tree.left[node, member] == 0
            drawn[member] = drawn[member] if fresh else tree.held[node, member]
            tree.held[node, member] = drawn[member]
            tree.left[node, member] += dwell * fresh - 1
    for part in range(parts):
        always = tree.nodes[first + part, ALWAYS]
        if always != VARIES:  # no need to ask it
            for lane in range(len(drawn)):
                view.choice[lane] = always if drawn[lane] == part else view.choice[lane]
            continue
        size, chosen = np.uint64(0), view.members[first + part]
        for i in range(count):
            chosen[size] = members[i]  # overwritten unless it drew this part: no branch to miss
            size += np.uint64(drawn[members[i]] == part)
        view.sizes[first + part] = size


@helper
def _draw_by_state(tree: Tree, view: View, node: int) -> None:
    about = tree.nodes[node]
    shape = tree.shapes[about[SHAPE] : about[SHAPE] + about[AXES]]
    for i in range(view.sizes[node]):
        lane = np.int64(view.members[node, i])
        numbers = tree.numbers[about[NUMBERS] + lane * about[STRIDE] :]
        lengths, connected = view.lengths[:, lane], view.connected[:, lane]
        weigh(about[KIND], shape, numbers, lengths, connected, view.position[lane], tree.weights)
        total = 0.0
        for part in range(about[PARTS] - 1):
            total += tree.weights[part]
            tree.drawn[lane] += tree.random[lane] >= total
