"""The command line."""

from queuesim.cli.commands import app, main

__all__ = ["app", "main"]
