"""The compiled engine: the same model, with many replications ("lanes") at a call."""

from queuesim.compiled.engine import CompiledEngine
from queuesim.compiled.hooks import CannotCompile

__all__ = ["CannotCompile", "CompiledEngine"]
