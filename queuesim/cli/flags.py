"""The flags that commands share, and what they mean."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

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


def storage(out: Path | None, json: bool, force: bool) -> dict[str, Any]:
    return {"out": out or (None if json else True), "force": force, "progress": True}
