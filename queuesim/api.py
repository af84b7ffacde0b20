"""The experiments. The commands only call these."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from queuesim import terminal
from queuesim.analysis.result import Result, write
from queuesim.analysis.staffing.scope import Request, request
from queuesim.analysis.studies import planning
from queuesim.arguments import checked
from queuesim.config.loading import as_scenario
from queuesim.config.scenario import Scenario
from queuesim.errors import at
from queuesim.experiments import running, solving, staffing, studying, sweeping, workers
from queuesim.experiments.sharing import Resources
from queuesim.findings import Findings, Progress, silent
from queuesim.setup import Setup, prepare
from queuesim.setup.logs import reading_once
from queuesim.storage import folders, identity

# A folder, True for one under results/ that is named after the scenario, or None to store nothing.
Out = str | Path | bool | None


@runtime_checkable
class DaskCluster(Protocol):
    scheduler_address: str


@checked
def run(
    scenario: Scenario | str | Path,
    *,
    engine: str = "auto",
    jobs: int | None = None,
    out: Out = None,
    force: bool = False,
    progress: bool = False,
) -> Result:
    """Learn, and then compare every scheduler, mixture and learned policy on fresh numbers.

    `engine` is "auto", "simpy" or "compiled". Long trials are shared among `jobs` processes, by
    default one a core. `out` is a folder for the results; `force` replaces another run's there.
    """
    workers.check_jobs(jobs)

    def work(setup: Any, bar: Progress, journal: Path | None) -> Findings:
        return running.run(setup, jobs, bar)

    return _experiment("run", work, scenario, engine, out, force, progress)


@checked
def solve(
    scenario: Scenario | str | Path, *, out: Out = None, force: bool = False, progress: bool = False
) -> Result:
    """The exact cost of every scheduler and mixture, the best mixture, and the optimum."""

    def work(setup: Any, bar: Progress, journal: Path | None) -> Findings:
        return solving.solve(setup, bar)

    return _experiment("solve", work, scenario, "auto", out, force, progress)


@checked
def sweep(
    scenario: Scenario | str | Path,
    *,
    engine: str = "auto",
    jobs: int | None = None,
    cluster: str | DaskCluster | None = None,
    out: Out = None,
    force: bool = False,
    progress: bool = False,
) -> Result:
    """Find the loads that each policy can sustain, learning afresh at each.

    The work is shared among `jobs` processes, or among the workers of the Dask scheduler at
    `cluster`. With `out`, points are stored as they finish, and the same call resumes.
    """
    workers.check_jobs(jobs)

    def work(setup: Any, bar: Progress, journal: Path | None) -> Findings:
        return sweeping.sweep(setup, Resources(jobs, _address(cluster), journal), bar)

    return _experiment("sweep", work, scenario, engine, out, force, progress)


@checked
def study(
    scenario: Scenario | str | Path,
    *,
    vary: Mapping[str, Any] | None = None,
    engine: str = "auto",
    jobs: int | None = None,
    cluster: str | DaskCluster | None = None,
    out: Out = None,
    force: bool = False,
    progress: bool = False,
) -> Result:
    """Do what `run` does at every combination of some keys' values.

    `vary`, such as `{"server.count": range(30, 61)}`, adds to the keys of `[study]`. The work is
    shared and resumed as a sweep's is.
    """
    workers.check_jobs(jobs)
    if vary:
        scenario = planning.varying(as_scenario(scenario), vary)

    def work(plan: Any, bar: Progress, journal: Path | None) -> Findings:
        return studying.study(plan, Resources(jobs, _address(cluster), journal), bar)

    with reading_once():
        return _experiment("study", work, scenario, engine, out, force, progress, planning.plan)


@checked
def plan(
    scenario: Scenario | str | Path,
    *,
    engine: str = "auto",
    jobs: int | None = None,
    out: Out = None,
    force: bool = False,
    progress: bool = False,
) -> Result:
    """Find the roster with the least server time that meets the targets in every interval.

    It is for the first policy, and uses `jobs` threads. With `out`, the same call resumes it.
    """
    workers.check_jobs(jobs)

    def work(asked: Any, bar: Progress, journal: Path | None) -> Findings:
        return staffing.plan(asked, jobs, journal, bar)

    with reading_once():
        return _experiment("plan", work, scenario, engine, out, force, progress, request)


def _address(cluster: str | DaskCluster | None) -> str | None:
    return cluster.scheduler_address if isinstance(cluster, DaskCluster) else cluster


def _experiment(
    kind: str,
    work: Callable[[Any, Progress, Path | None], Findings],
    scenario: Scenario | str | Path,
    engine: str,
    out: Out,
    force: bool,
    progress: bool,
    prepare: Callable[[Scenario, str], Setup | planning.Plan | Request] = prepare,
) -> Result:
    scenario = as_scenario(scenario)
    with at(scenario.source):
        setup = prepare(scenario, engine.lower())
    about = identity.provenance(kind, scenario, setup.plugins, setup.inputs)
    folder = folders.default_folder(about) if out is True else Path(out) if out else None
    with (
        folders.claim(folder, about, force) if folder else nullcontext(),
        terminal.bars() if progress else nullcontext(silent) as bar,
    ):
        with at(scenario.source):
            found = work(setup, bar, folder and folders.journal(folder, about))
        document = {"format": identity.FORMAT, **found.document}
        result = Result(about, document, found.tables, found.policies)
        if folder:
            bar("drawing", None)
            write(result, folder, force)
    return result
