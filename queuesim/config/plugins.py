"""Users' own rules and learners: from a decorator, a file or an installed entry point."""

import hashlib
import re
import runpy
import sys
import traceback
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from queuesim.arguments import checked
from queuesim.config.schema import spelled
from queuesim.errors import InputError, suggest
from queuesim.fingerprint import fingerprint
from queuesim.learners.protocol import Learner
from queuesim.policies.hooks import DISPATCHER, SCALER, SCHEDULER, Function, Hook

R = TypeVar("R", bound=Function)
L = TypeVar("L", bound=type[Learner])

ENTRY_POINTS = "queuesim.plugins"
# Named, not imported, so that a scenario pays only for the learner that it uses.
BUILT_IN_LEARNERS = {
    "spsa": "spsa.Spsa",
    "spge": "spge.Spge",
    "exact_pg": "exact_pg.ExactPg",
    "bandit_pg": "bandit_pg.BanditPg",
    "actor_critic": "actor_critic.ActorCritic",
    "ucrl2": "scal.Ucrl2",
    "scal": "scal.Scal",
    "psrl": "psrl.Psrl",
}
RESERVED = {"learned", "best_mixture", "optimal", "policy", "dwell"}

_functions: dict[tuple[Hook, str], Function] = {}
_learners: dict[str, type[Learner]] = {}
_files: dict[str, str] = {}


def scheduler(function: R) -> R:
    """Offer `function(state)` to scenarios, under its own name. It returns a queue's index or IDLE.

    ```python
    @queuesim.scheduler
    def threshold(state):
        return 1 if state.lengths[1] > 10 else 0
    ```
    """
    return _offer(SCHEDULER, function)


def dispatcher(function: R) -> R:
    """Offer `function(state)` as a dispatcher. It returns a server's place, SHARED or REJECT.

    ```python
    @queuesim.dispatcher
    def shortest_line(state):
        return state.jobs.argmin()
    ```
    """
    return _offer(DISPATCHER, function)


def scaler(function: R) -> R:
    """Offer `function(state)` as a scaler. It returns how many servers a pool should have.

    ```python
    @queuesim.scaler
    def headroom(state):
        return 1.2 * state.load
    ```
    """
    return _offer(SCALER, function)


def _offer(hook: Hook, function: R) -> R:
    name = getattr(function, "__name__", None)
    if not (isinstance(name, str) and callable(function)):
        raise InputError(f"@queuesim.{hook.name} goes directly above a function, with no arguments")
    if name in RESERVED:
        raise InputError(f"'{name}' is a reserved name; call your {hook.name} something else")
    _functions[hook, name] = function
    return function


def learner(cls: L) -> L:
    """Offer a subclass of `Learner` to scenarios. `CrossEntropy` is the method `cross_entropy`."""
    if not (isinstance(cls, type) and issubclass(cls, Learner)):
        raise InputError("@queuesim.learner goes directly above a subclass of queuesim.Learner")
    if (name := method_name(cls)) in BUILT_IN_LEARNERS:
        raise InputError(f"'{name}' is a built-in method; call your learner something else")
    _learners[name] = cls
    return cls


def method_name(cls: type[Learner]) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()


def learner_table(given: Any) -> Any:
    """A learner's class or instance, alone or as the `method`, as keys whose method is a class."""
    table = {"method": given} if isinstance(given, type | Learner) else given
    if isinstance(table, dict) and isinstance(chosen := table.get("method"), Learner):
        own = {key: value for key, value in chosen if key in chosen.model_fields_set}
        return own | table | {"method": type(chosen)}
    return table


@checked
def load_plugin(file: str | Path) -> None:
    """Run a file, whose decorators register what it offers."""
    path = Path(file)
    if not path.is_file():
        raise InputError(f"{file}: no such plug-in file")
    if (folder := str(path.parent.resolve())) not in sys.path:
        sys.path.append(folder)  # it may import its neighbours, as a script can
    try:
        # Not kept as a module, so its functions travel to workers by value and need no file there.
        runpy.run_path(str(path), run_name="queuesim_plugin")
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise InputError(f"{file}{line}: {_failure(error)}") from error
    _files[str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()


def own_functions(hook: Hook) -> dict[str, Function]:
    _load_installed()
    return {name: function for (own, name), function in _functions.items() if own == hook}


def learner_names() -> list[str]:
    _load_installed()
    return [*BUILT_IN_LEARNERS, *_learners]


def find_learner(method: Any) -> type[Learner]:
    """The learner with this name, or the class that is given in place of a name."""
    if isinstance(method, type) and issubclass(method, Learner) and method is not Learner:
        if (name := method_name(method)) in BUILT_IN_LEARNERS and find_learner(name) is not method:
            raise InputError(f"'{name}' is a built-in method; call your learner something else")
        return method
    if not isinstance(method, str):
        raise InputError(f"method must be a name or a subclass of Learner, not {method!r:.60}")
    method = spelled(method, BUILT_IN_LEARNERS)
    if method not in BUILT_IN_LEARNERS:
        method = spelled(method, learner_names())
    if method in BUILT_IN_LEARNERS:
        module, name = BUILT_IN_LEARNERS[method].split(".")
        found: type[Learner] = getattr(import_module(f"queuesim.learners.{module}"), name)
        return found
    if method not in learner_names():
        raise InputError(f"unknown method '{method}'; {suggest(method, learner_names())}")
    return _learners[method]


def hashes(name: str, plugin: Callable[..., Any]) -> dict[str, str]:
    """What identifies a plug-in: its code with all it refers to, and the file that it came from."""
    code = getattr(getattr(plugin, "learn", plugin), "__code__", None)
    file = code.co_filename if code else ""
    return {name: fingerprint(plugin)} | ({Path(file).name: _files[file]} if file in _files else {})


@cache
def _load_installed() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            raise InputError(f"the installed plug-in {entry.value}: {_failure(error)}") from error


def _failure(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        advice = 'put a script\'s own work under `if __name__ == "__main__":`'
        return f"it called sys.exit({error.code!r}) while it was loaded; {advice}"
    return f"{type(error).__name__}: {error}"
