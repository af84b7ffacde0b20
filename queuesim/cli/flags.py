"""The flags that commands share, and what they mean. `--help` must load nothing heavy."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from queuesim.errors import InputError

if TYPE_CHECKING:
    from queuesim import Scenario

File = Annotated[str, Argument(metavar="FILE", help="A scenario file, or a bundled one's name.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to store the results.")]
Json = Annotated[bool, Option("--json", help="Print JSON; without --out, store nothing.")]
Seed = Annotated[int | None, Option(metavar="N", help="In place of the scenario's seed.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key, such as queues.q1.arrivals=0.2."),
]
Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Vary a key, such as traffic=1,1.5,2 or seed={from=1,to=9}."),
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file of your schedulers or learners."),
]
Engine = Annotated[str, Option(metavar="auto|simpy|compiled", help="What simulates.")]
Force = Annotated[bool, Option("--force", help="Replace what is already there.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Processes; by default, one a core.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")]


def load_scenario(
    file: str, seed: int | None, changes: list[str] | None, plugins: list[Path] | None
) -> "Scenario":
    from queuesim.config.loading import load, parse_change

    keys = dict(map(parse_change, changes or ())) | ({} if seed is None else {"seed": seed})
    return load(file, keys, plugins or ())


def varied(
    scenario: "Scenario", flags: list[str], changes: list[str], seed: int | None
) -> "Scenario":
    """The scenario with `flags` added to its study. `changes` and `seed` are already in it."""
    from queuesim.analysis.studies.planning import varying
    from queuesim.config.changes import steps_of
    from queuesim.config.loading import parse_change

    vary: dict[str, Any] = {}
    for key, values in map(_parse_vary, flags):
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


def _parse_vary(flag: str) -> tuple[str, Any]:
    """As `--set` does, but a list needs no brackets, and its words no quotes."""
    from queuesim.config.loading import parse_change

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
