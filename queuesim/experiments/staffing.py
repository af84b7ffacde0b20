"""`plan`: search for the least roster, cover it with shifts, and check it on fresh numbers."""

import itertools
import os
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from queuesim import limits
from queuesim.analysis.measurement import intervals as by_interval
from queuesim.analysis.measurement.counting import Counts
from queuesim.analysis.measurement.statistics import USUAL
from queuesim.analysis.measurement.tables import by_policy
from queuesim.analysis.reporting.plan import finding
from queuesim.analysis.staffing import tables
from queuesim.analysis.staffing.erlang import erlang_roster
from queuesim.analysis.staffing.planner import Planner
from queuesim.analysis.staffing.scope import Request
from queuesim.analysis.staffing.shifts import Staffing, staffed
from queuesim.analysis.staffing.trials import Trials
from queuesim.config.bundle import bundled
from queuesim.experiments import running, workers
from queuesim.experiments.judging import PRECISE
from queuesim.findings import Findings, Progress, silent
from queuesim.model.streams import Phase, root
from queuesim.model.types import Bools, Ints
from queuesim.storage.journal import Journal
from queuesim.storage.records.plan import PlanRecord, PlanRow, Rival, ShiftRow
from queuesim.storage.records.run import Run, TargetRecord

ATTEMPTS = 4  # checks, each on numbers of its own
LONGER = 16  # times the search's jobs, at the most, that a check adds to decide
LOOKS = 4  # the same for a log's first check, where adding a few servers costs less than going on
NARROW = 0.9999  # after a failed check, any interval that passed less surely gets a server too


class _Check(NamedTuple):
    found: Findings[Run]  # what `run` gives with this roster, but the check's own `intervals`
    verdicts: list[TargetRecord]
    short: Bools  # the intervals that were not shown to meet the targets


def plan(
    request: Request, jobs: int | None, journal: Path | None, progress: Progress
) -> Findings[PlanRecord]:
    keys, intervals, system = request.keys, request.intervals, request.setup.system
    steps, stage = itertools.count(1), "searching"

    def step() -> None:
        progress(stage, 1 - 0.93 ** next(steps))  # how many it will take is not known

    planner = Planner(request, workers.count(jobs), Journal(journal), step)

    @lru_cache(1)
    def cover(*need: int) -> Staffing:
        return staffed(np.array(need), intervals, keys.shifts or (), keys.shrinkage)

    need = planner.need()
    fixed = planner.least_fixed(need)
    if fixed is not None and fixed.sum() <= need.sum():
        need = fixed
    progress(stage, 1)
    steps, stage = itertools.count(1), "checking"
    for attempt in range(ATTEMPTS):
        step()
        if system.recordings:
            need = planner.enough_for_the_log(need, lambda counts: cover(*counts).counts)
        staffing = cover(*need)
        check = (_check_a_log if system.recordings else _check)(planner, staffing.counts, attempt)
        if not check.short.any():
            break
        need = np.where(check.short, staffing.counts + 1, need)
    found = _findings(planner, staffing, fixed, check, journal and journal.parent)
    progress(stage, 1)
    return found


def _check(planner: Planner, counts: Ints, attempt: int) -> _Check:
    """As `run` would. A horizon that is too short to decide gets more replications."""
    request, scenario = planner.request, planner.request.setup.scenario

    @cache
    def run(seed: int, replications: int) -> Findings[Run]:
        changes = {"seed": seed, "simulate.replications": replications}
        setup = request.staffed(counts, changes | {"period": request.intervals.period})
        return running.run(setup, 1, silent, exact=False)

    replications = scenario.simulate.replications
    while True:
        planner.step()
        found = run((scenario.seed + attempt * 10**9) % 10**18, replications)
        (policy,) = found.document["policies"].values()
        undecided = [t for t in policy["verdicts"] if t["verdict"] != "met" and "doubt" not in t]
        jobs, replications = sum(queue["arrived"] for queue in policy["queues"]), 4 * replications
        most = min(limits.REPLICATIONS, limits.QUEUE_REPLICATIONS // len(scenario.queues))
        if not (scenario.simulate.horizon and undecided and policy["targets"] == "unclear"):
            break
        if 4 * jobs > LONGER * planner.budget or replications > most:
            break
    short, table = np.zeros(len(counts), np.bool_), found.tables["intervals"]
    for target in undecided:
        name, own = target["metric"], table[table["queue"] == (target["queue"] or "")]
        if "cause" in target:
            short |= planner.open
        elif "needed" in target:
            own = own[(own["metric"] == f"within_{name}") & (own["low"] < target["needed"])]
        else:
            own = own[(own["metric"] == name) & (own["high"] > target["limit"])]
        short |= np.isin(request.intervals.starts, own["start"])
    if not short.any():
        found = run(scenario.seed, scenario.simulate.replications)
        found.tables["intervals"] = table
    return _Check(found, policy["verdicts"], short)


def _check_a_log(planner: Planner, counts: Ints, attempt: int) -> _Check:
    """The log as a whole by `run`, and each interval on fresh traffic at the log's rates."""
    request = planner.request
    setup = request.staffed(counts, {"every": None, "period": None, "plan": None})
    found = running.run(setup, 1, silent, exact=False)
    ((name, policy),) = found.document["policies"].items()
    # Where nothing can be lost, no number of jobs need show it.
    sure = [t["metric"] == "loss" and t["high"] == 0 for t in policy["verdicts"]]
    total: Counts | None = None
    for look in range(LOOKS * (attempt + 1)):
        planner.step()
        trials = _fresh(planner, attempt, look)
        total = total.plus(trials.run(counts)) if total else trials.run(counts, averages=True)
        stretches = trials.stretches(total)
        verdicts = {each.verdict(PRECISE) for each, s in zip(stretches, sure, strict=True) if not s}
        if "missed" in verdicts or "unclear" not in verdicts:
            break
    assert total
    records, short, narrow = [], *np.zeros((2, len(counts)), np.bool_)
    for record, each, known in zip(policy["verdicts"], stretches, sure, strict=True):
        if worst := each.worst(total):
            verdict = "met" if known else each.verdict(USUAL)
            judged = {"intervals": len(each.firsts), "missed": int(each.missed().sum())}
            records.append(
                cast(TargetRecord, {**record, "verdict": verdict, "worst": worst, **judged})
            )
            short |= each.intervals_of(each.unmet() & (not known))
            narrow |= each.intervals_of(each.unmet(NARROW) & (not known))
    found.tables["intervals"] = _table(trials, total, name)
    return _Check(found, records, narrow if short.any() else short)


def _fresh(planner: Planner, *path: int) -> Trials:
    """Like those of the search, on numbers that it never saw."""
    return replace(planner.fine, key=root(planner.fine.setup.scenario.seed, Phase.VERDICT, *path))


def _table(trials: Trials, counts: Counts, name: str) -> pd.DataFrame:
    visits, setup = trials.visits(), trials.setup
    return by_policy({name: by_interval.table(counts, setup.targets, setup.system.names, visits)})


def _findings(
    planner: Planner, staffing: Staffing, fixed: Ints | None, check: _Check, folder: Path | None
) -> Findings[PlanRecord]:
    request, run = planner.request, check.found.document
    setup, intervals, found = request.setup, request.intervals, dict(check.found.tables)
    erlang = erlang_roster(setup.system, request.pool, setup.targets, planner.rates)
    erlang_c = None
    if erlang is not None and erlang.any():
        trials = _fresh(planner, ATTEMPTS)
        counts = trials.run(erlang)
        missed = np.any(
            [each.intervals_of(each.missed()) for each in trials.stretches(counts)], axis=0
        )
        erlang_c = _rival(request, erlang, int(missed.sum()))
        table = _table(trials, counts, "erlang_c")
        found["erlang_intervals"] = table[table["metric"] != "server_count"].reset_index(drop=True)
    columns = {"start": intervals.starts.tolist()} | tables.columns(request, staffing, erlang)
    rows = [
        cast(PlanRow, dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]
    line = tables.line_to_paste(request, _path(request, folder))
    document = cast(PlanRecord, {"plan": rows, **run})
    document["every"] = {"length": intervals.every, "period": intervals.period}
    document["when"] = [intervals.when(start) for start in intervals.starts.tolist()]
    document["pool"], document["roster"] = setup.system.pools[request.pool].name, line
    document["check"], document["judged"] = check.verdicts, int(planner.open.sum())
    document["fixed"] = None if fixed is None else _rival(request, fixed, 0)
    document["erlang_c"] = erlang_c
    if staffing.shifts:
        document["need"] = staffing.need.tolist()
        document["shifts"] = [
            ShiftRow(
                start=rows[first]["start"],
                length=length,
                people=people,
                when=intervals.when(rows[first]["start"], rows[first]["start"] + length),
            )
            for first, length, people in staffing.shifts
        ]
    document["notes"] = [note for note in run["notes"] if not note.startswith(request.key)]
    if not staffing.optimal:
        document["notes"].append("The solver ran out of time, so shifts of fewer hours may exist.")
    document["finding"] = finding(document, setup.scenario.document())
    return Findings(document, tables.of_plan(request, staffing, erlang) | found)


def _rival(request: Request, counts: Ints, missed: int) -> Rival:
    time = float(counts.sum() * request.intervals.every)
    return {"time": time, "most": int(counts.max()), "missed": missed}


def _path(request: Request, folder: Path | None) -> str:
    """Of plan.csv, from the scenario's own folder. A bundled one is copied out to this folder."""
    if not folder:
        return "plan.csv"
    home = request.setup.scenario.folder
    home = Path() if any(home == path.parent for path in bundled().values()) else home
    return Path(os.path.relpath(folder.resolve() / "plan.csv", home.resolve())).as_posix()
