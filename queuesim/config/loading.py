"""Read a scenario file, with changes from the command line."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from queuesim import limits
from queuesim.arguments import checked
from queuesim.config.bundle import bundled
from queuesim.config.changes import change, in_order
from queuesim.config.files import describe, read_text
from queuesim.config.plugins import load_plugin
from queuesim.config.scenario import Invalid, Scenario, from_file
from queuesim.errors import InputError, at, suggest


@checked
def load(
    path: str | Path,
    changes: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Scenario:
    """Read a scenario file, or a bundled scenario by its name.

    `changes` are as `--set` takes them, such as `{"queues.q1.arrivals": 0.2, "seed": 3}`.
    """
    for plugin in plugins:
        load_plugin(plugin)
    file = _find(path)
    text = read_text(file, limits.SCENARIO_BYTES)
    with at(path):
        keys = {"name": file.stem[:200], **_parse(text)}
        for key, value in in_order({} if changes is None else changes):
            with at(f"--set {key}"):
                change(Scenario, keys, key, value)
        try:
            return from_file(keys, str(path), file.parent.absolute())
        except Invalid as invalid:
            cause = describe(invalid.error, "" if changes else text, invalid.keys)
            raise InputError(cause) from None


def as_scenario(given: Scenario | str | Path) -> Scenario:
    if not isinstance(given, Scenario | str | os.PathLike):
        raise InputError(f"expected a queuesim.Scenario or a path, not {given!r:.60}")
    return given if isinstance(given, Scenario) else load(given)


def parse_change(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--set {text}: write KEY=VALUE, such as simulate.horizon=1e6")
    try:
        parsed = _parse(f"value = {'0' * value.startswith('.')}{value}")["value"]
    except InputError:
        return key, value
    is_name = key.rpartition(".")[2] == "name"
    return key, value if is_name and not isinstance(parsed, str) else parsed


def _find(path: str | Path) -> Path:
    file, names = Path(path), bundled()
    try:
        if file.is_file():
            return file
    except OSError as error:
        raise InputError(f"{path!s:.200}: {error.strerror}") from None
    if str(path) in names:
        return names[str(path)]
    if file.suffix or file.exists() or len(file.parts) > 1:
        return file  # reading it says what is wrong
    raise InputError(f"{path}: no such file or bundled scenario; {suggest(str(path), names)}")


def _parse(text: str) -> dict[str, Any]:
    too_deep = InputError(f"tables or lists are nested over {limits.NESTING} deep")
    if re.search(rf"(?m)^[ \t\[]*(?:[\w-]++[ \t]*+\.[ \t]*+){{{limits.NESTING}}}", text):
        raise too_deep  # before parsing, which is slow on a long dotted key
    try:
        keys = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        cause = str(error).replace("Cannot overwrite a value", "a key is given twice")
        cause = cause.replace("at end of document", f"at line {len(text.rstrip().splitlines())}")
        line = line.replace("\xa0", "<no-break space>")
        raise InputError(f"not valid TOML: {cause}: {line.strip()[:80]}") from None
    level: list[Any] = [keys]
    for _ in range(limits.NESTING):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return keys
