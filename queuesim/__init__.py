"""Simulate queueing systems and networks, solve them exactly, and learn their scheduling rules."""

import lazy_loader as _lazy

# The exports are in __init__.pyi. Each is imported on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
