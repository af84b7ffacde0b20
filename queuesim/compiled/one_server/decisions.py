"""Pass each lane's decision down a policy's mixtures to a scheduler."""

from typing import Any

import numpy as np

from queuesim.compiled.intrinsics import call
from queuesim.compiled.tree import (
    ADDRESS,
    ALWAYS,
    DEPTH,
    DWELL,
    FIRST,
    KIND,
    LEAF,
    PARTS,
    VARIES,
    Tree,
    part_by_state,
)
from queuesim.compiled.views import View
from queuesim.jit import helper
from queuesim.model.streams import uniform
from queuesim.policies.policy import FIXED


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
        for i in range(count):
            own: Any = np.int64(members[i])
            seen = view.lengths[:, own], view.connected[:, own], view.position[own]
            drawn[own] = part_by_state(tree, node, own, random[own], *seen)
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
