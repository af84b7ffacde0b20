"""Exact answers from sparse matrices: any policy's value, the best mixture and the optimum."""

from queuesim.exact.evaluation import Evaluation
from queuesim.exact.mdp.optimal import Optimum, diameter, optimum
from queuesim.exact.mdp.values import Value, best_mixture, evaluate, gradient
from queuesim.exact.network.chain import NetworkChain
from queuesim.exact.scope import TooLarge, Unsettled, Unsolvable
from queuesim.exact.single_server import QueueChain, count_states, fitting_buffer, solvable
from queuesim.exact.solver import CHEAP_STATES, Best, Network, is_cheap, is_one_server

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
