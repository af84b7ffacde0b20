"""One slot as sparse matrices.

Once it is known which queue the server works on, the queues move independently. So an action's
matrix is Σ_w S_w ⊗ K_1 ⊗ … ⊗ K_n, where S_w holds the server's moves that work on queue w, and
K_q is queue q's own kernel: served if q = w, and otherwise not.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from queuesim.exact.one_server.space import Space
from queuesim.model.arrivals.sources import Law
from queuesim.model.dynamics import admit, steer
from queuesim.model.queues import Queue
from queuesim.model.types import Floats, Ints
from queuesim.policies.hook import IDLE


class Kernel(NamedTuple):
    """One queue's slot, over its (length, phase, channel)."""

    moves: csr_array
    drops: Floats  # expected


def queue_kernel(queue: Queue, law: Law, shape: tuple[int, int, int], served: bool) -> Kernel:
    count, phases, channels = shape
    lengths, channel = np.arange(count), channel_chances(queue)
    moves, drops = [], np.zeros(shape)
    shorter = csr_array((np.ones(count), (lengths, np.maximum(lengths - 1, 0))), (count, count))
    for phase, chances in enumerate(law.chances):
        sizes, chances = law.sizes[chances > 0], chances[chances > 0]
        kept, lost = admit(lengths[:, None], sizes, count - 1)
        entries = np.tile(chances, count), (lengths.repeat(len(sizes)), kept.ravel())
        arrive = csr_array(entries, (count, count))
        for state in range(channels):
            success = queue.success * (served and state == channels - 1)
            depart = success * shorter + (1 - success) * eye_array(count)
            rest = np.zeros((phases * channels, phases * channels))
            rest[phase * channels + state] = np.kron(law.transitions[phase], channel)
            moves.append(_product([depart @ arrive, csr_array(rest)]))
            drops[:, phase, state] = depart @ (lost @ chances)
    return Kernel(sum(moves[1:], moves[0]), drops.ravel())


def channel_chances(queue: Queue) -> Floats:
    """The chance of each channel state. The last is the connected one."""
    return np.array([1 - queue.connected, queue.connected] if queue.connected < 1 else [1.0])


def action_matrix(
    space: Space, kernels: list[tuple[Kernel, Kernel]], choice: int
) -> tuple[csr_array, Ints]:
    """A choice's transitions, and the queue that it works on in each of the server's states."""
    servers = np.arange(space.positions * space.moves)
    position, moving = np.divmod(servers, space.moves)
    position, moving, working = steer(choice, position, moving, space.system.switchover)
    after = position % space.positions * space.moves + moving
    terms = []
    for worked in {choice, IDLE} & set(working.tolist()):
        rows = servers[working == worked]
        server = csr_array((np.ones(len(rows)), (rows, after[rows])), (len(servers),) * 2)
        queues = [pair[q == worked].moves for q, pair in enumerate(kernels)]
        terms.append(_product([server, *queues]))
    return sum(terms[1:], terms[0]), working


def _product(factors: list[Any]) -> csr_array:
    matrix = csr_array(reduce(lambda a, b: kron(a, b, format="csr"), factors), dtype=np.float64)
    matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
