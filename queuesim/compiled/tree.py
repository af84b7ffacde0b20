"""A policy as arrays: its mixtures and rules are the nodes of a tree for each decision."""

from typing import Any, Final

import numpy as np

from queuesim.compiled.records import NODE
from queuesim.jit import helper
from queuesim.model.streams import MIXTURES, RULES, word
from queuesim.model.types import Bools, Floats, Ints, Keys
from queuesim.policies.built_in import record_of
from queuesim.policies.hooks import HOOKS, Rule
from queuesim.policies.policy import CODES, FIXED, Decider, Policy, hook_of, params_of, weigh
from queuesim.policies.schedulers import serve

RULE: Final = -1  # the kind of a node that is no mixture
VARIES: Final = -2  # in place of the one queue that a scheduler always serves


class Tree:
    """Parents come first, with each mixture's parts together. Node 0 is the scheduler's root."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.deciders, self.roots = policy, list[Decider](), list[int]()
        rows: list[dict[str, Any]] = []
        for root in policy.deciders:
            self.roots.append(len(self.deciders))
            self.deciders.append(root)
            depths = {len(rows): 0}
            while len(rows) < len(self.deciders):
                part, depth = self.deciders[len(rows)], depths[len(rows)]
                rows.append(self._fields(part, depth))
                for child in () if isinstance(part, Rule) else part.parts:
                    depths[len(self.deciders)] = depth + 1
                    self.deciders.append(child)
        self.nodes = np.array(
            [tuple(row.get(n, 0) for n in NODE.names or ()) for row in rows], NODE
        )
        for start, count in (
            ("params", "params_count"),
            ("memory", "memory_count"),
            ("shape", "axes"),
        ):
            self.nodes[start] = self.nodes[count].cumsum() - self.nodes[count]
        self.numbers = np.concatenate([params_of(part) for part in self.deciders])
        shapes = (() if isinstance(part, Rule) else part.numbers.shape for part in self.deciders)
        self.shapes = np.array([size for shape in shapes for size in shape], np.int64)
        self.memory = int(self.nodes["memory_count"].sum())
        purposes = [
            (RULES if isinstance(part, Rule) else MIXTURES)[HOOKS.index(hook_of(part))]
            for part in self.deciders
        ]
        self._purposes = np.array(purposes)

    def _fields(self, part: Decider, depth: int) -> dict[str, Any]:
        fields = {"depth": depth, "always": VARIES}
        if not isinstance(part, Rule):
            fields |= {"kind": CODES[part.kind], "first": len(self.deciders), "dwell": part.dwell}
            fields |= {"parts": len(part.parts), "axes": part.numbers.ndim}
            fields["memory_count"] = part.selector.memory if part.selector else 0
            return fields | {"params_count": part.numbers.size}
        if part.function is serve and depth == 1:
            fields["always"] = int(part.params[0])
        record = record_of(part)
        # Then there is no need to ask it for a server that could take nothing.
        idles = bool(record and not record.wastes and "memory" not in record.reads)
        fields |= {"kind": RULE, "idles": idles or self.policy.own_lines}
        fields["greedy"] = bool(record and record.greedy)
        return fields | {"params_count": len(part.params), "memory_count": part.memory}

    def keys(self, keys: Keys) -> Keys:
        """[replication, node]: a mixture's stream, or the key of all a rule's streams."""
        by_purpose: Keys = word(keys[:, None], self._purposes)
        by_depth: Keys = word(by_purpose, self.nodes["depth"])
        return np.where(self.nodes["kind"] == RULE, by_purpose, by_depth)

    def with_rows(self, nodes: Any, params: Floats) -> Floats:
        """Point the roots among these nodes at a row for each replication, after `numbers`."""
        params = self.policy.rows(params)
        for root, span in zip(self.roots, self.policy.spans, strict=True):
            nodes["params"][..., root] = len(self.numbers) + span.start
            nodes["stride"][..., root] = params.shape[1]
        return np.append(self.numbers, params)


@helper
def part_drawn(
    kind: int,
    shape: Ints,
    numbers: Floats,
    random: float,
    backlog: Ints,
    connected: Bools,
    position: int,
    weights: Floats,
) -> int:
    """The part that a mixture draws with this random number. `weights` is scratch."""
    if kind != FIXED:
        weigh(kind, shape, numbers, backlog, connected, position, weights)
    drawn, total = 0, 0.0
    for part in range(shape[-1] - 1):
        total += numbers[part] if kind == FIXED else weights[part]
        drawn += random >= total
    return drawn
