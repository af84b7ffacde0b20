"""Exact answers from sparse matrices: any policy's value, the best mixture and the optimum."""

from queuesim.engines.exact.one_server.queues import Evaluation, QueueChain
from queuesim.engines.exact.one_server.space import count_states, fitting_buffer, is_cheap
from queuesim.engines.exact.solver.diameter import diameter
from queuesim.engines.exact.solver.mixing import best_mixture
from queuesim.engines.exact.solver.optimal import Optimum, optimum
from queuesim.engines.exact.solver.values import Value, evaluate, gradient

__all__ = [
    "Evaluation",
    "Optimum",
    "QueueChain",
    "Value",
    "best_mixture",
    "count_states",
    "diameter",
    "evaluate",
    "fitting_buffer",
    "gradient",
    "is_cheap",
    "optimum",
]
