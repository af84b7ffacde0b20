"""The commands: parse, call, print. Each imports what it needs, so that start-up stays quick."""

import atexit
import gc
import inspect
import shutil
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import queuesim
from queuesim import terminal
from queuesim.cli.exits import guarded
from queuesim.cli.flags import (
    Changes,
    Cluster,
    Engine,
    File,
    Force,
    Jobs,
    Json,
    Out,
    Plugins,
    Seed,
    Vary,
    load_scenario,
    varied,
)
from queuesim.cli.init import init

app = typer.Typer(
    help="Simulate queueing systems, solve them exactly, and learn their scheduling rules.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def main() -> None:
    atexit.register(gc.freeze)  # Python would spend a tenth of a small run on garbage as it exits
    with guarded():
        app(prog_name="queuesim")


def _experiment(name: str, summary: str, *own: str) -> None:
    """Offer `queuesim.<name>` as a command, with the shared flags and those of `own`."""

    def command(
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
        passed = {"engine": engine, "jobs": jobs, "cluster": cluster}
        with redirect_stdout(sys.stderr):  # a plug-in's own printing must not spoil the JSON
            scenario = load_scenario(file, seed, changes, plugins)
            if "vary" in own:
                scenario = varied(scenario, vary or [], changes or [], seed)
            result = getattr(queuesim, name)(
                scenario,
                out=out or (None if json else True),
                force=force,
                progress=True,
                **{flag: value for flag, value in passed.items() if flag in own},
            )
        show(result, json)
        if failures := result.document.get("failures"):
            terminal.say(f"error: {failures[0]['error']}", "red", error=True)
            raise typer.Exit(1)

    if "engine" not in own:  # every command takes it, even one that simulates nothing
        command.__annotations__["engine"] = Annotated[str, Option(hidden=True)]
    signature, others = inspect.signature(command), {"vary", "jobs", "cluster"} - set(own)
    flags = [flag for flag in signature.parameters.values() if flag.name not in others]
    vars(command)["__signature__"] = signature.replace(parameters=flags)
    app.command(name, help=summary)(command)


_SHARED = "engine", "jobs", "cluster"
_experiment("run", "Learn, then compare every policy on fresh random numbers.", "engine", "jobs")
_experiment("solve", "Give exact costs, the best mixture and the optimum.")
_experiment("sweep", "Map the loads that each policy sustains. Repeat it to resume.", *_SHARED)
_experiment(
    "study", "Run at every combination of some keys' values. Repeat it to resume.", "vary", *_SHARED
)
_experiment("plan", "Find the least roster that meets the targets in every interval.", *_SHARED[:2])


def show(result: "queuesim.Result", json: bool) -> None:
    """The tables, and last the finding, on standard output; the rest on standard error."""
    from queuesim.analysis import report
    from queuesim.analysis.reporting.tables import fitted
    from queuesim.analysis.result import reading
    from queuesim.storage.tables import records

    width = shutil.get_terminal_size().columns
    if json:
        # A sweep's own rows are too many for the stored document, but they are its answer.
        tables = {n: t for n, t in result.tables.items() if n in ("sweep", "rays")}
        terminal.dump(result.document | {name: records(table) for name, table in tables.items()})
    else:
        with reading(result) as source:
            pieces = [
                p for table in report.tables(source, brief=True) for p in fitted(table, width)
            ]
        terminal.say(f"{result.name}\n", "bold")
        for piece in pieces:
            terminal.table(textwrap.fill(piece.title, width), piece.columns, piece.rows)
        if result.kind == "plan":
            terminal.say(f"To run this roster, give its pool:\n{result.document['roster']}\n")
    for note in result.notes:
        terminal.paragraph(note, "yellow", error=True)
    if result.folder:
        terminal.say(f"The report is {result.folder / 'report.html'}", "dim", error=True)
    if not json:
        terminal.paragraph(result.finding, "bold")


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
    show(result, json)


@app.command()
def figure3(
    out: Out = None,
    seed: Seed = None,
    changes: Changes = None,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Redraw Figure 3 of the improper-learning paper, over 25 trials."""
    from queuesim.experiments import paper

    scenarios = {panel: load_scenario(f"figure3{panel}", seed, changes, None) for panel in "abcd"}
    with terminal.bars() as bar:
        files = paper.save(scenarios, out or Path("results", "figure3"), jobs, force, bar)
    terminal.say(f"Wrote {', '.join(map(str, files))}")


app.command()(init)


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
    from queuesim.errors import at
    from queuesim.setup import prepare

    with redirect_stdout(sys.stderr):
        scenario, engine = load_scenario(file, seed, changes, plugins), engine.lower()
    with at(scenario.source), redirect_stdout(sys.stderr):
        setup = prepare(scenario, engine)
        setup.check_learners()
        if engine == "compiled":
            setup.compiled()
        if scenario.study and scenario.study.vary:
            from queuesim.analysis.studies.planning import plan

            plan(scenario, engine)
    for note in setup.notes:
        terminal.say(note, "yellow", error=True)
    if json:
        checked = {"scenario": scenario.document(), **setup.loads(), "notes": setup.notes}
        terminal.dump({"format": 1, **checked})
    else:
        terminal.say(f"{file} is valid: {scenario.name}, with {setup.outline()}.")


@app.command("list")
def list_(json: Json = False, plugins: Plugins = None) -> None:
    """List the bundled scenarios, the schedulers and the learners."""
    from queuesim.config.bundle import catalogue

    with redirect_stdout(sys.stderr):
        found = catalogue(plugins or ())
    if json:
        terminal.dump({"format": 1, **found})
        return
    for title, entries in found.items():
        terminal.table(title.capitalize(), ["name", "what it is"], entries.items())


@app.command()
def schema() -> None:
    """Print the JSON Schema of a scenario, so that an editor can complete its keys."""
    from queuesim.config.json_schema import json_schema

    terminal.dump(json_schema())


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
