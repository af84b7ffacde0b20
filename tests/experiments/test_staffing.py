"""`plan`, against formulas, an independent simulation, and traffic that it never saw."""

import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import centres
import numpy as np
import pandas as pd
import pytest
from every_command import presentable

import queuesim
from queuesim.analysis.staffing import planner, trials

TIMETABLE = """
time = "continuous"
slot = "1min"
every = "6h"
labels = { server = "nurse", job = "patient" }

[[queues]]
arrivals = { kind = "timetable", rates = [0.05, 0.2], starts = ["0h", "12h"], period = "1d" }
service = { kind = "exponential", mean = "20min" }
targets = { wait_p80 = "5min" }
"""


@pytest.fixture
def coarse(monkeypatch):
    """Shorter simulations, for which a plan makes up with a wider margin."""
    monkeypatch.setattr(planner, "JOBS", 50_000)


def clinic(**changes):
    return queuesim.Scenario(**tomllib.loads(TIMETABLE)).replace(changes)


def given_back(scenario, result, key="server.count"):
    roster = tomllib.loads(result.document["roster"])["count"]
    return queuesim.run(scenario.replace({key: roster | {"file": result.folder / "plan.csv"}}))


def test_the_command_and_its_files(command, coarse):
    Path("s.toml").write_text(f'{TIMETABLE}[plan]\nshifts = ["12h"]\nshrinkage = 0.25')
    outcome = command("plan", "s.toml", "--out", "o", "--jobs", 1)
    assert outcome.status == 0, outcome.err
    plan, shifts = pd.read_csv("o/plan.csv"), pd.read_csv("o/shifts.csv")
    assert list(plan) == ["start", "count", "erlang_c", "paid"]
    assert list(plan["start"]) == [0, 360, 720, 1080]
    assert list(plan["erlang_c"]) == [centres.steady_count(load, 0.25) for load in (1, 1, 4, 4)]
    assert list(shifts) == ["start", "length", "people"]
    assert shifts["length"] @ shifts["people"] == 360 * plan["paid"].sum()
    assert (plan["count"] <= 0.75 * plan["paid"]).all()

    finding = outcome.out.splitlines()[-1]
    assert finding.startswith(f"The plan needs {6 * plan['count'].sum()} nurse-hours a day")
    assert "fresh patients, it meets the target" in finding
    assert finding.replace("'", "&#39;") in Path("o/report.html").read_text()

    stored = presentable(queuesim.load_results("o"))
    assert stored.document["plan"] == plan.to_dict("records")
    assert set(stored.figures()) == {"roster", "intervals"}
    (line,) = (line for line in outcome.out.splitlines() if line.startswith("count = "))
    Path("back.toml").write_text(f"{TIMETABLE}[server]\n{line}")
    assert command("run", "back.toml", "--json").json["policies"] == stored.document["policies"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"every": None}, "plan needs every"),
        ({"queues.targets": {}}, "plan needs targets"),
        ({"every": "7h"}, "must divide the period"),
        ({"queues.targets": {"delay_p90": "10min"}}, "the service itself takes too long"),
        ({"queues.targets": {"wait_p100": "1h"}}, "allows no job at all"),
        ({"targets": {"server_count": 3}}, "has the fewest anyway"),
        ({"plan.shifts": ["8h"]}, "not a multiple of every"),
        ({"plan.shifts": ["30h"]}, "longer than the period"),
        ({"plan.shrinkage": 1}, "plan.shrinkage"),
        ({"plan.pool": "night"}, "no pool is called 'night'"),
        ({"servers": [{"name": "a"}, {"name": "b"}]}, "plan.pool: is missing"),
        ({"queues.arrivals": 0}, "needs jobs that arrive"),
    ],
)
def test_what_cannot_be_planned_is_refused(coarse, changes, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        queuesim.plan(clinic(**changes))


@pytest.mark.slow
def test_a_day_to_staff():
    counts = queuesim.plan(centres.a_day(), jobs=1).plan["count"].tolist()
    assert sum(counts) <= 565
    assert centres.shares_in_time(counts, 4000).min() > 0.8 - 3 * 0.005  # three standard errors


@pytest.mark.slow
@pytest.mark.parametrize("giving_up", [0, 0.5])
def test_steady_traffic_gets_the_count_of_erlang_c_or_a(giving_up):
    (count,) = queuesim.plan(centres.steady(10, 0.1, giving_up), jobs=1).plan["count"]
    assert count - centres.steady_count(10, 0.1, giving_up) in (0, 1)


@pytest.mark.slow
def test_a_plan_from_one_fortnight_holds_on_the_next(tmp_path, coarse):
    keys = {"every": "2h", "period": "7d"}
    past = centres.centre(tmp_path / "past.csv", centres.calls(1500, 14, 0), **keys)
    result = queuesim.plan(past, out=tmp_path / "o", jobs=1)
    assert result.plan["start"][1] == "2025-03-03 02:00:00"
    pd.testing.assert_frame_equal(given_back(past, result).summary, result.summary)

    fresh = centres.calls(1500, 14, 1, "2025-03-17")
    found = given_back(centres.centre(tmp_path / "fresh.csv", fresh, **keys), result)
    shares = found.intervals.query("metric == 'within_wait_p80'")["mean"].dropna()
    assert found.targets["within"][0] > 0.8
    assert (shares >= 0.8).mean() >= 0.9


@pytest.mark.slow
def test_a_log_that_is_burstier_than_its_rates_gets_more(tmp_path, coarse):
    seconds = np.arange(0, 7200, 600).repeat(10) + np.tile(np.arange(10), 12) / 7
    log = pd.DataFrame({"time": pd.Timestamp("2025-03-03") + pd.to_timedelta(seconds, "s")})
    result = queuesim.plan(centres.centre(tmp_path / "log.csv", log.assign(talk=60), every="1h"))
    assert list(result.plan["erlang_c"]) == [3, 3]
    assert result.plan["count"].mean() >= 8  # as eight of each ten must be served at once
    assert list(result.targets["verdict"]) == ["met"]


@pytest.mark.slow
def test_one_of_two_pools_behind_a_dispatcher(tmp_path, coarse):
    days = {"counts": [0, 2], "starts": [0, "12h"], "period": "1d"}
    pools = [{"name": "days", "count": days}, {"name": "bank"}]
    scenario = clinic(servers=pools, dispatchers=["least_work"], plan={"pool": "bank"})
    result, alone = queuesim.plan(scenario, out=tmp_path), queuesim.plan(clinic())
    # With equal speeds, the least work is as good as one shared line.
    assert np.abs(result.plan["count"] + [0, 0, 2, 2] - alone.plan["count"]).max() <= 1
    assert result.plan["erlang_c"].isna().all()
    back = given_back(scenario, result, "servers.bank.count")
    assert back.document["policies"] == result.document["policies"]
    assert list(back.targets["verdict"]) == ["met"]


@pytest.mark.slow
def test_the_plan_is_the_same_on_either_engine_and_any_threads(coarse, monkeypatch):
    monkeypatch.setattr(planner, "JOBS", 10_000)
    monkeypatch.setattr(planner.limits, "SIMPY_EVENTS", planner.limits.EVENTS)
    scenario = clinic(**{"simulate.horizon": "12d"})
    ways = {"jobs": 1}, {"jobs": 2}, {"engine": "simpy"}
    first, *others = (queuesim.plan(scenario, **way).document["plan"] for way in ways)
    assert others == [first, first]


@pytest.mark.slow
def test_a_killed_plan_resumes(command, monkeypatch):
    Path("s.toml").write_text(TIMETABLE)
    words = ["plan", "s.toml", "--jobs", "1", "--out", "o"]
    process = subprocess.Popen([sys.executable, "-m", "queuesim", *words])

    def finished():
        return sum(path.read_bytes().count(b"\n") for path in Path("o").glob(".points-*"))

    while finished() < 3:
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "unfinished" in command("report", "o").err

    before, runs, run = finished(), [], trials.Trials.run
    monkeypatch.setattr(trials.Trials, "run", lambda *a, **k: runs.append(1) or run(*a, **k))
    resumed = command(*words, "--json").json
    again = len(runs)
    whole = command(*words[:4], "--json").json
    assert resumed | {"roster": ""} == whole | {"roster": ""}
    assert len(runs) - 2 * again == before


def test_a_day_that_ends_is_planned(coarse):
    arrivals = {"kind": "timetable", "rates": [7, 0], "starts": [0, 10]}
    keys = {"time": "continuous", "every": 5, "targets": {"wait_p80": 0.3}}
    plan = queuesim.plan(queuesim.Scenario(queues=[{"arrivals": arrivals}], **keys), jobs=1).plan
    # Starting empty, the day needs more than its load, and no more than a steady one would.
    assert plan["count"].between(8, centres.steady_count(7, 0.3)).all()
