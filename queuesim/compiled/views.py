"""What the kernels show a scheduler, and the state that is made of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuesim.compiled.intrinsics import (
    column,
    make_state,
    stretch,
    writeable_column,
    writeable_stretch,
)
from queuesim.jit import helper
from queuesim.model.streams import uniform, word
from queuesim.model.types import Bools, Floats, Ints, Keys

# The fields that a `View` can give. For any other, a plain system takes the general kernel.
IN_VIEW = {*("lengths", "connected", "position", "time", "random", "params", "memory", "ages")}
IN_VIEW |= {"backlog", "server", "pool", "rates", "_free"}
QUESTION = np.dtype(
    [
        ("key", "u8"),
        *((name, "i8") for name in ("step", "server", "pool", "free", "node", "choice")),
    ],
    align=True,
)


class View(NamedTuple):
    """Every lane of a plain system. Nodes number the parts of a policy."""

    lengths: Ints  # [queue, lane]
    connected: Bools
    ages: Floats
    position: Ints  # [lane]
    time: NDArray[Any]  # whole in slotted time
    step: Ints  # addresses the decision's random numbers
    keys: Keys
    choice: Ints
    members: Keys  # [node, i]: the lanes whose decision is now with that node
    sizes: Ints  # [node]: how many those are
    rates: Floats  # [queue]
    params: Floats  # [lane, row], or one for all lanes
    memory: Floats  # [row, lane]
    rows: Ints  # [node, 0 for params or 1 for memory]: its first row
    asking: Ints  # the node and the lane, for the message if the scheduler fails


class Sight(NamedTuple):
    """One lane of any system."""

    question: Any  # one `QUESTION`
    time: NDArray[Any]  # likewise one; whole in slotted time
    lengths: Ints  # [pool, queue], as are the next three
    ages: Floats
    sizes: Floats
    rates: Floats
    spans: Ints  # [pool, 2]: a range that holds all its queues
    backlog: Ints  # [queue]
    connected: Bools
    work: Floats
    positions: Ints  # [server]
    activities: Ints
    params: Floats  # [row]
    memory: Floats
    rows: Ints


@helper
def lane_state(view: View, node: int, lane: int) -> Any:
    queues, rows = len(view.lengths), view.rows
    lengths, rates = column(view.lengths, 0, queues, lane), stretch(view.rates, 0, queues)
    params = (len(view.params) > 1) * lane * view.params.shape[1] + rows[node, 0]
    fields = (
        lengths,
        column(view.connected, 0, queues, lane),
        view.position[lane],
        view.time[lane],
        uniform(view.keys[lane], view.step[lane]),
        stretch(view.params, params, rows[node + 1, 0] - rows[node, 0]),
        writeable_column(view.memory, rows[node, 1], rows[node + 1, 1], lane),
        column(view.ages, 0, queues, lane),
    )
    return make_state(fields, (lengths, 0, 0, rates, rates, 1, rates, lengths, lengths, 0, queues))


@helper
def server_state(sight: Sight, node: int) -> Any:
    asked, queues, rows = sight.question[0], len(sight.backlog), sight.rows
    server, row, servers = asked["server"], asked["pool"] * queues, len(sight.positions)
    fields = (
        stretch(sight.lengths, row, queues),
        stretch(sight.connected, 0, queues),
        sight.positions[server],
        sight.time[0],
        uniform(word(asked["key"], server), asked["step"]),
        stretch(sight.params, rows[node, 0], rows[node + 1, 0] - rows[node, 0]),
        writeable_stretch(sight.memory, rows[node, 1], rows[node + 1, 1] - rows[node, 1]),
        stretch(sight.ages, row, queues),
    )
    attributes = (
        stretch(sight.backlog, 0, queues),
        server,
        asked["pool"],
        stretch(sight.rates, row, queues),
        stretch(sight.sizes, row, queues),
        asked["free"],
        stretch(sight.work, 0, queues),
        stretch(sight.positions, 0, servers),
        stretch(sight.activities, 0, servers),
        sight.spans[np.uint64(asked["pool"]), 0],
        sight.spans[np.uint64(asked["pool"]), 1],
    )
    return make_state(fields, attributes)
