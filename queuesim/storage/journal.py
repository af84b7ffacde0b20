"""The finished work of a sweep or a study, so that an interruption loses only what was under way.

Each line holds a task's number, its result and a checksum. The checksum also covers the file's name
and queuesim's source, so a line counts only for the experiment and the code that made it.
"""

import hashlib
import json
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from queuesim.storage.identity import installed

Row = dict[str, Any]


class Journal:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.done: dict[int, Row] = {}
        stored = path.read_bytes() if path and path.exists() else b""
        doubtful = set()
        for line in stored.splitlines():
            try:
                number, row, *checksum = json.loads(line)
                if checksum == [self._checksum(number, row)]:
                    self.done[number] = row
                else:
                    doubtful.add(number)
            except (ValueError, TypeError, RecursionError):  # cut off by a kill or a full disk
                continue
        if again := len(doubtful - set(self.done)):
            warnings.warn(
                f"redoing stored results that are damaged or from another version: {again:,}",
                stacklevel=1,
            )

    def add(self, number: int, row: Row) -> None:
        self.done[number] = row = json.loads(json.dumps(row))  # as a resumed run would find it
        if self.path:
            line = json.dumps([number, row, self._checksum(number, row)])
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + line)  # never on a cut-off line

    def _checksum(self, number: int, row: Row) -> str:
        text = json.dumps([self.path and self.path.name, code_version(), number, row])
        return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def code_version() -> str:
    """queuesim's version and a digest of its source, however and wherever it is installed."""
    sources = {}
    for package in "queuesim", "queuesim.analysis", "queuesim.learners", "queuesim.scenarios":
        folder = Path(import_module(package).__path__[0])
        for file in folder.rglob("*.py"):
            parts = (*package.split("."), *file.relative_to(folder).with_suffix("").parts)
            if all(part.isidentifier() for part in parts):  # not an editor's copy
                sources[parts] = file.read_bytes().splitlines()
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()
    return f"{installed('queuesim-learn')} (source {digest[:12]})"
