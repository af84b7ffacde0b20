"""A sweep's finished work, a line each, so that any interruption loses only what was under way."""

import json
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.done: dict[int, dict[str, Any]] = {}
        stored = path.read_bytes() if path and path.exists() else b""
        for line in stored.splitlines():
            try:
                number, row = json.loads(line)
                self.done[int(number)] = dict(row)
            except (ValueError, TypeError):  # cut off by a kill or a full disk: do it again
                continue

    def add(self, number: int, row: dict[str, Any]) -> None:
        self.done[number] = row
        if self.path:
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([number, row]))  # never on a cut-off line
