"""What was run, and its id, which a key added in a later release must leave alone.

The id is a digest of the scenario without the keys that are at their defaults. Format 1 wrote its
defaults into the digest, so the keys that it knew stay in, and in its order.
"""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pydantic import BaseModel

from queuesim.config.plugins import BUILT_IN_LEARNERS
from queuesim.config.tables.sections import Method
from queuesim.learners.protocol import Learner

FORMAT = 1
_PACKAGES = ("queuesim-learn", "numba", "numpy", "pandas", "scipy", "simpy")

# Frozen: never add to these. A table goes by the key that holds it, or else by its kind.
_FORMAT_1_TABLES = {
    "scenario": "name seed time discount slot queues server schedulers mdp mixtures simulate "
    "learn sweep",
    "environment": "discount horizon replications seed learn",
    "queues": "name arrivals buffer cost drop_cost initial success connected service",
    "server": "switchover",
    "schedulers": "kind name shares order ties file params memory",
    "mdp": "transitions rewards noise start controllers",
    "simulate": "horizon replications warmup block",
    "learn": "method name trials over holdout compare",
    "compare": "method name",
    "sweep": "rates points rays tolerance screen longest",
    "rates": "from to step",
    "deterministic": "kind mean",
    "exponential": "kind mean",
    "gamma": "kind mean scv",
    "lognormal": "kind mean scv",
    "empirical": "kind values",
    "bernoulli": "kind rate",
    "poisson": "kind rate",
    "batch": "kind probabilities sizes",
    "markov": "rates poisson kind transitions",
    "timetable": "rates poisson kind starts period",
    "on_off": "kind rate on off poisson",
    "renewal": "kind gaps",
    "trace": "kind file time counts where unit dates decimal",
}
_FORMAT_1_LEARNERS = {
    "spsa": "budget mixture dwell",
    "spge": "budget rounds step runs rollouts rollout_length perturbation",
    "exact_pg": "budget rounds step",
    "bandit_pg": "budget rounds step",
    "ucrl2": "budget support intervals shrink delta",
    "scal": "budget support intervals shrink delta span greedy",
    "psrl": "budget support",
}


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
    essence = _essence(scenario, keys, "environment" if name else "scenario")
    given = {"scenario": name | essence, "plugins": dict(plugins), "inputs": dict(inputs)}
    digest = hashlib.sha256(json.dumps([kind, given]).encode()).hexdigest()
    about = {"format": FORMAT, "kind": kind, "id": digest, "seed": keys["seed"]}
    return about | given | {"scenario": name | keys, "versions": versions()}


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: installed(name) for name in _PACKAGES}


@cache
def installed(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"


def _essence(value: Any, written: Any, holder: str) -> Any:
    """`written`, which is `value` as plain data, less the newer keys that are at their defaults."""
    if isinstance(value, list | tuple) and isinstance(written, list):
        return [_essence(*pair, holder) for pair in zip(value, written, strict=True)]
    if isinstance(value, Mapping) and isinstance(written, dict):
        return {key: _essence(value.get(key), item, "") for key, item in written.items()}
    if not (isinstance(value, BaseModel) and isinstance(written, dict)):
        return written
    old = _FORMAT_1_TABLES.get(holder) or _FORMAT_1_TABLES.get(written.get("kind", ""), "kind")
    kept = _kept(value, written, old.split())
    if isinstance(value, Method):
        learner = value.learner()
        old_keys = _FORMAT_1_LEARNERS.get(value.method, "budget").split()
        if value.method not in BUILT_IN_LEARNERS:  # its defaults are the user's to change
            old_keys += [
                key for key in type(learner).model_fields if key not in Learner.model_fields
            ]
        own = _kept(learner, written, old_keys)
        kept |= {key: own[key] for key in written if key in own and key in old_keys} | own
    return kept


def _kept(table: BaseModel, written: dict[str, Any], old: list[str]) -> dict[str, Any]:
    fields = {f.alias or name: (name, f) for name, f in type(table).model_fields.items()}
    keys = [key for key in old if key in written and key in fields]
    for key in sorted(fields.keys() - old):
        name, field = fields[key]
        if not field.exclude and getattr(table, name) != field.get_default(
            call_default_factory=True
        ):
            keys.append(key)
    return {key: _essence(getattr(table, fields[key][0]), written.get(key), key) for key in keys}
