"""Exact answers from sparse matrices: any policy's value, the best mixture and the optimum."""

from queuesim.exact.asking import Unsolvable
from queuesim.exact.evaluation import Evaluation
from queuesim.exact.models import CHEAP_STATES, is_cheap, is_one_server
from queuesim.exact.network.chain import NetworkChain
from queuesim.exact.network.layout import TooLarge
from queuesim.exact.network.questions import Best, Network
from queuesim.exact.network.truncation import Unsettled
from queuesim.exact.one_server.queues import QueueChain
from queuesim.exact.one_server.space import count_states, fitting_buffer, solvable
from queuesim.exact.solver.diameter import diameter
from queuesim.exact.solver.mixing import best_mixture
from queuesim.exact.solver.optimal import Optimum, optimum
from queuesim.exact.solver.values import Value, evaluate, gradient

__all__ = [
    "CHEAP_STATES",
    "Best",
    "Evaluation",
    "Network",
    "NetworkChain",
    "Optimum",
    "QueueChain",
    "TooLarge",
    "Unsettled",
    "Unsolvable",
    "Value",
    "best_mixture",
    "count_states",
    "diameter",
    "evaluate",
    "fitting_buffer",
    "gradient",
    "is_cheap",
    "is_one_server",
    "optimum",
    "solvable",
]
