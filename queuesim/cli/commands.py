"""The commands: parse, call, print. Each imports what it needs, so that start-up stays quick."""

import shutil
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import queuesim
from queuesim import terminal

if TYPE_CHECKING:
    from queuesim import Result, Scenario

app = typer.Typer(
    help="Which mix of my schedulers is best, how close is it to optimal, and what can it sustain?",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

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


@app.command()
def run(
    file: File,
    out: Out = None,
    json: Json = False,
    seed: Seed = None,
    changes: Changes = None,
    plugins: Plugins = None,
    engine: Engine = "auto",
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Learn, then compare every policy on fresh random numbers."""
    with redirect_stdout(sys.stderr):  # a plug-in's own printing must not spoil the JSON
        scenario, storing = _load(file, seed, changes, plugins), _storing(out, json, force)
        result = queuesim.run(scenario, engine=engine, jobs=jobs, **storing)
    _show(result, json)


@app.command()
def solve(
    file: File,
    out: Out = None,
    json: Json = False,
    seed: Seed = None,
    changes: Changes = None,
    plugins: Plugins = None,
    engine: Annotated[str, Option(hidden=True)] = "auto",  # shared, but nothing is simulated
    force: Force = False,
) -> None:
    """Give exact costs, the best mixture and the optimum."""
    with redirect_stdout(sys.stderr):
        result = queuesim.solve(_load(file, seed, changes, plugins), **_storing(out, json, force))
    _show(result, json)


@app.command()
def sweep(
    file: File,
    out: Out = None,
    json: Json = False,
    seed: Seed = None,
    changes: Changes = None,
    plugins: Plugins = None,
    engine: Engine = "auto",
    jobs: Jobs = None,
    cluster: Cluster = None,
    force: Force = False,
) -> None:
    """Map the loads that each policy sustains. Repeat it to resume."""
    with redirect_stdout(sys.stderr):
        scenario, storing = _load(file, seed, changes, plugins), _storing(out, json, force)
        result = queuesim.sweep(scenario, engine=engine, jobs=jobs, cluster=cluster, **storing)
    _show(result, json)
    _report_failures(result)


@app.command()
def study(
    file: File,
    vary: Vary = None,
    out: Out = None,
    json: Json = False,
    seed: Seed = None,
    changes: Changes = None,
    plugins: Plugins = None,
    engine: Engine = "auto",
    jobs: Jobs = None,
    cluster: Cluster = None,
    force: Force = False,
) -> None:
    """Run at every combination of some keys' values. Repeat it to resume."""
    from queuesim.cli.varying import with_flags

    with redirect_stdout(sys.stderr):
        scenario, storing = _load(file, seed, changes, plugins), _storing(out, json, force)
        scenario = with_flags(scenario, vary or [], changes or [], seed)
        result = queuesim.study(scenario, engine=engine, jobs=jobs, cluster=cluster, **storing)
    _show(result, json)
    _report_failures(result)


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of results.")],
    out: Out = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Redraw the figures and report.html from stored results."""
    result = queuesim.load_results(folder)
    if out or not json:
        result.save(out or folder, force=force)
    _show(result, json)


@app.command()
def figure3(
    out: Out = None,
    seed: Seed = None,
    changes: Changes = None,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Redraw Figure 3 of the improper-learning paper, over 25 trials."""
    from queuesim.analysis import paper

    scenarios = {panel: _load(f"figure3{panel}", seed, changes, None) for panel in "abcd"}
    with terminal.bars() as bar:
        files = paper.save(scenarios, out or Path("results", "figure3"), jobs, force, bar)
    terminal.say(f"Wrote {', '.join(map(str, files))}")


@app.command()
def init(
    name: Annotated[str, Argument(help="A bundled scenario; see `queuesim list`.")] = "two_queues",
    path: Annotated[Path | None, Argument(help="The new file, or its folder.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The same as PATH.")] = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Copy out a bundled scenario, to start your own from."""
    from queuesim.config.bundle import copy_out

    files = copy_out(name, path or out or Path(), force)
    if json:
        terminal.dump({"format": 1, "files": list(map(str, files))})
    else:
        terminal.say(f"Wrote {' and '.join(map(str, files))}. Try: queuesim run {files[0]}")


@app.command()
def check(
    file: File,
    json: Json = False,
    seed: Seed = None,
    changes: Changes = None,
    plugins: Plugins = None,
    engine: Engine = "auto",
) -> None:
    """Validate a scenario and the files that it names, without running it."""
    from queuesim.config.scenario import at
    from queuesim.experiments.setup import prepare

    scenario = _load(file, seed, changes, plugins)
    with at(scenario.source):
        setup = prepare(scenario, engine)
        setup.check_learners()
        if engine == "compiled":
            setup.choose_engine()
        if scenario.study and scenario.study.vary:
            from queuesim.analysis.studies.planning import plan

            plan(scenario, engine)
    for note in setup.notes:
        terminal.say(note, "yellow", error=True)
    if json:
        terminal.dump({"format": 1, "scenario": scenario.document(), "notes": setup.notes})
    else:
        terminal.say(f"{file} is valid: {scenario.name}, with {setup.outline()}.")


@app.command("list")
def list_(json: Json = False, plugins: Plugins = None) -> None:
    """List the bundled scenarios, the schedulers and the learners."""
    from queuesim.config.bundle import catalogue

    found = catalogue(plugins or ())
    if json:
        terminal.dump({"format": 1, **found})
        return
    for title, entries in found.items():
        terminal.table(title.capitalize(), ["name", "what it is"], entries.items())


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"queuesim {version('queuesim-learn')}")
        raise typer.Exit


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[bool, Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    pass


def _load(
    file: str, seed: int | None, changes: list[str] | None, plugins: list[Path] | None
) -> "Scenario":
    from queuesim.config.loading import load, parse_change

    keys = dict(map(parse_change, changes or ())) | ({} if seed is None else {"seed": seed})
    return load(file, keys, plugins or ())


def _report_failures(result: "Result") -> None:
    if failures := result.document["failures"]:
        terminal.say(f"error: {failures[0]['error']}", "red", error=True)
        raise typer.Exit(1)


def _storing(out: Path | None, json: bool, force: bool) -> dict[str, Any]:
    return {"out": out or (None if json else True), "force": force, "progress": True}


def _show(result: "Result", json: bool) -> None:
    from queuesim.analysis.reporting.cells import fitted
    from queuesim.analysis.reporting.source import Source
    from queuesim.analysis.reporting.views import views
    from queuesim.storage.tables import records

    if json:
        # A sweep's own rows are too many for the stored document, but they are its answer.
        tables = {n: t for n, t in result.tables.items() if n in ("sweep", "rays")}
        terminal.dump(result.document | {name: records(table) for name, table in tables.items()})
    else:
        terminal.say(f"{result.name}\n", "bold")
        width = shutil.get_terminal_size().columns
        # A terminal would break the answer in the middle of a word. A program wants it whole.
        answer = textwrap.fill(result.finding, width) if sys.stdout.isatty() else result.finding
        terminal.say(f"{answer}\n", "bold")
        for view in views(Source(result), brief=True):
            for piece in fitted(view, width):
                terminal.table(textwrap.fill(piece.title, width), piece.columns, piece.rows)
    for note in result.notes:
        terminal.say(note, "yellow", error=True)
    if result.folder:
        terminal.say(f"Stored in {result.folder}; open report.html there.", "dim", error=True)
