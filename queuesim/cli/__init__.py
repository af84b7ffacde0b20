"""The command line."""

import atexit
import gc

from queuesim.cli import exits
from queuesim.cli.commands import app


def main() -> None:
    atexit.register(gc.freeze)  # Python would spend a tenth of a small run on garbage as it exits
    with exits.guarded():
        app(prog_name="queuesim")
