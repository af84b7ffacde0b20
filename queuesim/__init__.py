"""Simulate queueing systems and networks, solve them exactly, and learn their scheduling rules."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from queuesim import plot
    from queuesim.analysis.result import Result, load_results
    from queuesim.api import run, solve, study, sweep
    from queuesim.config.loading import load
    from queuesim.config.plugins import learner, scheduler
    from queuesim.config.scenario import Scenario
    from queuesim.errors import InputError, SchedulerError
    from queuesim.interfaces.conformance import check_scheduler
    from queuesim.interfaces.policies import load_policy
    from queuesim.interfaces.simpy_model import Model, event_log
    from queuesim.learners.protocol import Learner, Record
    from queuesim.policies.hook import IDLE, State

__all__ = [
    "IDLE",
    "InputError",
    "Learner",
    "Model",
    "Record",
    "Result",
    "Scenario",
    "SchedulerError",
    "State",
    "check_scheduler",
    "event_log",
    "learner",
    "load",
    "load_policy",
    "load_results",
    "plot",
    "run",
    "scheduler",
    "solve",
    "study",
    "sweep",
]

# Each is imported on first use, so that `import queuesim` and `--help` are instant.
_HOMES = {
    "analysis.result": ("Result", "load_results"),
    "api": ("run", "solve", "study", "sweep"),
    "errors": ("InputError", "SchedulerError"),
    "interfaces.conformance": ("check_scheduler",),
    "config.loading": ("load",),
    "interfaces.simpy_model": ("Model", "event_log"),
    "config.plugins": ("learner", "scheduler"),
    "config.scenario": ("Scenario",),
    "interfaces.policies": ("load_policy",),
    "learners.protocol": ("Learner", "Record"),
    "model.scheduling.hook": ("IDLE", "State"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name == "plot":
            return import_module("queuesim.plot")
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"queuesim.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'queuesim' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
