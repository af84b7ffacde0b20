"""What was run, and its id, by which a folder or a journal is known to be this run's."""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import BaseModel

FORMAT = 1
_PACKAGES = ("queuesim-learn", "numba", "numpy", "pandas", "scipy", "simpy")


def provenance(
    kind: str,
    scenario: BaseModel,
    plugins: Mapping[str, str],
    inputs: Mapping[str, str],
    environment: str | None = None,
) -> dict[str, Any]:
    """What was run. Equal `id`s mean equal numbers; the engine and the workers play no part.

    With the name of a Gymnasium `environment`, `scenario` holds the settings of a run on it.
    """
    name = {} if environment is None else {"name": environment}
    keys = scenario.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    given = {"scenario": name | keys, "plugins": dict(plugins), "inputs": dict(inputs)}
    digest = hashlib.sha256(json.dumps([kind, given]).encode()).hexdigest()
    about = {"format": FORMAT, "kind": kind, "id": digest, "seed": keys["seed"]}
    return about | given | {"versions": versions()}


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: installed(name) for name in _PACKAGES}


@cache
def installed(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
