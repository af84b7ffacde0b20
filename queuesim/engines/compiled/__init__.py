"""The compiled engine: the same model, with many replications ("lanes") at a call."""

from queuesim.engines.compiled.engine import CompiledEngine
from queuesim.engines.compiled.hooks import CannotCompile

__all__ = ["CannotCompile", "CompiledEngine"]
