"""The `--vary` flag of `study`."""

import warnings
from typing import Any

from queuesim.analysis.studies.planning import varying
from queuesim.config.changes import steps_of
from queuesim.config.loading import parse_change
from queuesim.config.scenario import Scenario
from queuesim.errors import InputError


def with_flags(
    scenario: Scenario, flags: list[str], changes: list[str], seed: int | None
) -> Scenario:
    """The scenario with `flags` added to its study. `changes` and `seed` are already in it."""
    vary: dict[str, Any] = {}
    for key, values in map(_parse, flags):
        if key in vary:
            raise InputError(f"--vary {key}: is given twice; list its values in one flag")
        vary[key] = values
    scenario = varying(scenario, vary) if vary else scenario
    fixed = [parse_change(change)[0] for change in changes] + ["seed"] * (seed is not None)
    for key in scenario.study.vary if scenario.study else ():
        if steps_of(key) in map(steps_of, fixed):
            warnings.warn(
                f"the study varies {key}, so setting it does nothing; use --vary", stacklevel=1
            )
    return scenario


def _parse(flag: str) -> tuple[str, Any]:
    """As `--set` does, but a list needs no brackets, and its words no quotes."""
    key, _, text = (part.strip() for part in flag.partition("="))
    if not (key and text):
        raise InputError(f"--vary {flag}: write KEY=VALUE, such as traffic=1,1.5,2")
    for attempt in text, f"[{text}]":
        if (value := parse_change(f"value={attempt}")[1]) != attempt:
            return key, value
    items = [item.strip() for item in text.removeprefix("[").removesuffix("]").split(",")]
    if not all(items) or set(text) & set("{}"):
        raise InputError(
            f"--vary {flag}: write a list such as 1,1.5,2, or a range such as "
            "{from=30,to=60,step=2}, in quotes"
        )
    return key, [parse_change(f"value={item}")[1] for item in items]
