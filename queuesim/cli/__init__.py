"""The command line."""

from queuesim.cli import commands, exits


def main() -> None:
    with exits.guarded():
        commands.app(prog_name="queuesim")
