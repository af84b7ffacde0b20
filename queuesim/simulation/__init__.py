"""The SimPy engine: the model as it reads, with real packets and any Python scheduler."""

from queuesim.simulation.model import Model
from queuesim.simulation.simulation import SimpyEngine

__all__ = ["Model", "SimpyEngine"]
