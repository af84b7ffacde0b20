"""The command line."""

from queuesim.cli import exits
from queuesim.cli.commands import app


def main() -> None:
    with exits.guarded():
        app(prog_name="queuesim")
