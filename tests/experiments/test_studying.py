import json
import subprocess
import sys
import time
from pathlib import Path

import cloudpickle
import pytest
from cases import SERVE, TOML, scenario
from clusters import local_cluster
from pandas.testing import assert_frame_equal

import queuesim
from queuesim.config import plugins
from queuesim.config.logs import reading
from queuesim.experiments import running
from queuesim.findings import silent
from queuesim.setup import prepare


def test_each_point_equals_its_own_run():
    vary = {"traffic": [1.2, 0.5], "queues.buffer": [3, "none"]}
    case = scenario((0.3, 0.4), SERVE, 500, 3, learn={"budget": 5000}, targets={"delay": 9})
    points = queuesim.study(case, vary=vary, jobs=1).document["points"]
    assert [list(point["values"].values()) for point in points] == [
        [1.2, 3], [1.2, "none"], [0.5, 3], [0.5, "none"]
    ]  # fmt: skip
    for point in points:
        alone = queuesim.run(case.replace(point["values"])).document
        assert (point["policies"], point["learning"]) == (alone["policies"], alone["learning"])


@pytest.mark.slow
def test_the_command_and_its_files(command):
    Path("s.toml").write_text(f"{TOML}[targets]\nloss = 0.01\n[study]\nvary.traffic = [1, 9]")
    flags = "--vary", "queues.q1.buffer=1,none", "--vary", "traffic={from=1,to=2}"
    found = command("study", "s.toml", *flags, "--json", "--out", "o").json
    assert found["keys"] == ["traffic", "queues.q1.buffer"]
    rows = Path("o/study.csv").read_text().splitlines()
    assert rows[0] == "traffic,queues.q1.buffer,policy,queue,metric,mean,low,high,status,targets"
    assert rows[1].startswith("1,1,serve_q1,,cost,")
    assert rows[-1].startswith("2,none,lqf,q2,")
    limits = Path("o/limits.csv").read_text().splitlines()
    assert limits[0] == "traffic,policy,least,greatest"
    assert limits[3:5] == ["1,lqf,none,none", "2,serve_q1,,"]
    assert found["limits"][2] == {
        "policy": "lqf", "values": {"traffic": 1}, "least": "none", "greatest": "none"
    }  # fmt: skip
    assert queuesim.load_results("o").document == found


def test_stored_tables_open_as_they_were(tmp_path):
    case = scenario((0.3, 0.4), ["lqf", "serve_q1"], 500, 3, targets={"loss": 0.1})
    result = queuesim.study(case, vary={"queues.buffer": [4, 8]}, out=tmp_path)
    assert (tmp_path / "limits.csv").read_text().endswith("lqf,4,8\nserve_q1,,\n")
    for name, table in queuesim.load_results(tmp_path).tables.items():
        assert_frame_equal(table, result.tables[name])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "nothing to vary"),
        (["--vary", "traffic"], "write KEY=VALUE"),
        (["--vary", "traffic=1,,2"], "write a list"),
        (["--vary", "seed=1", "--vary", "seed=2"], "given twice"),
        (["--vary", "trafic=1,2"], "did you mean traffic"),
        (["--vary", "traffic=1,2,3"], "at traffic = 3: "),
        (["--vary", "queues.q1.cost=1,2", "--vary", "queues.cost=3"], "overwrites"),
        (["--vary", "seed={from=1,to=10000}", "--set", "learn={}"], "limit of 100,000"),
    ],
)
def test_nothing_runs_unless_every_point_is_valid(command, monkeypatch, flags, cause):
    monkeypatch.setattr(running, "run", lambda *_, **__: pytest.fail("a point was run"))
    Path("s.toml").write_text(TOML)
    outcome = command("study", "s.toml", *flags)
    assert outcome.status == 2
    assert cause in outcome.err
    assert not Path("results").exists()


def test_check_covers_every_point(command):
    Path("s.toml").write_text(f"{TOML}[study]\nvary.queues.buffer = [1, -1]")
    assert "at queues.buffer = -1" in command("check", "s.toml").err


def test_setting_a_varied_key_is_not_passed_over(command):
    Path("s.toml").write_text(TOML)
    outcome = command("study", "s.toml", "--vary", "seed=1,2", "--seed", 3, "--json")
    assert "varies seed" in outcome.err


def test_a_log_is_read_once_and_every_log_counts_in_the_id(tmp_path, monkeypatch):
    def study():
        trace = {"kind": "trace", "file": "unused", "time": "t"}
        vary = {"queues.q1.arrivals.file": [tmp_path / "a", tmp_path / "b"], "seed": [1, 2, 3]}
        return queuesim.study(scenario([trace], horizon=9, replications=1), vary=vary)

    reads, read = [], reading.read_traces
    monkeypatch.setattr(reading, "read_traces", lambda *how: reads.append(how) or read(*how))
    (tmp_path / "a").write_text("t\n0\n4\n8\n")
    (tmp_path / "b").write_text("t\n0\n5\n8\n")
    before = study().provenance["id"]
    assert len(reads) == 2
    (tmp_path / "b").write_text("t\n0\n6\n8\n")
    assert study().provenance["id"] != before


def test_a_failed_point_spares_the_rest():
    def fragile(state):
        return 9 if state.lengths[0] > 20 else 0

    case = scenario([0.3], [fragile], 300, 2, each={"success": 0.5}, targets={"delay": 50})
    result = queuesim.study(case, vary={"traffic": [0.5, 3]}, engine="simpy")
    assert set(result.study["traffic"]) == {0.5}
    assert result.failures["error"][0].startswith("at traffic = 3: ")
    assert "with more, a point failed" in result.finding


def test_an_mdp():
    case = queuesim.load("three_state", {"learn.budget": 200, "simulate.horizon": 100})
    result = queuesim.study(case, vary={"seed": [1, 2]}, jobs=1)
    assert set(result.study["metric"]) == {"reward", "difference"}
    assert "The reward runs from" in result.finding


PLUGIN = """
import queuesim

@queuesim.scheduler
def threshold(state):
    return 1 if state.lengths[1] > state.params[0] else 0

@queuesim.learner
class Lazy(queuesim.Learner):
    def learn(self, problem, rng):
        import os, time

        time.sleep(float(os.environ.get("PAUSE", 0)))
        open(f"{FOLDER}/pid-{os.getpid()}", "w").close()
        yield queuesim.Record(weights=rng.dirichlet([1, 1]))
"""
STUDY = """
schedulers = ["lqf", { kind = "threshold", params = [2] }]
queues = [{ arrivals = 0.3, targets = { delay_p95 = 9 } }, { arrivals = 0.4 }]
simulate = { horizon = 2000 }
learn = { method = "lazy" }
study.vary = { "schedulers.threshold.params.0" = [0, 3], traffic = [0.2, 0.5, 1, 1.1, 1.2] }
"""


def write_plugin(folder):
    path = folder / "mine.py"
    path.write_text(f"FOLDER = {str(folder)!r}\n{PLUGIN}")
    return path


@pytest.mark.slow
def test_the_files_are_the_same_however_the_work_is_shared(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(STUDY)
    write_plugin(tmp_path)

    def start(out, *flags):
        command = [sys.executable, "-m", "queuesim", "study", "s.toml", "--plugin", "mine.py"]
        return subprocess.Popen([*command, "--out", out, *flags], cwd=tmp_path)

    def files(out):
        return {path.name: path.read_bytes() for path in (tmp_path / out).glob("[!.]*")}

    def journal():
        return [line for p in tmp_path.glob("two/.points-*") for line in p.read_text().split("\n")]

    assert start("one", "--jobs", "1").wait() == 0
    with local_cluster(2) as cluster:
        assert start("dask", "--cluster", cluster.scheduler_address).wait() == 0
    for path in tmp_path.glob("pid-*"):
        path.unlink()
    with monkeypatch.context() as slowly:
        slowly.setenv("PAUSE", "4")
        process = start("two", "--jobs", "2")
    while len(list(tmp_path.glob("pid-*"))) < 3 or len(journal()) < 5:
        assert process.poll() is None
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert start("two", "--jobs", "2").wait() == 0
    assert sorted(json.loads(line)[0] for line in journal() if line) == list(range(10))
    assert {"study.csv", "limits.csv", "report.html", "result.json"} <= set(files("one"))
    assert files("one") == files("two") == files("dask")


def mean_wait(rate, servers):
    """Erlang C, from the recursion for Erlang B."""
    blocked = 1.0
    for n in range(1, servers + 1):
        blocked = rate * blocked / (n + rate * blocked)
    spare = servers - rate
    return servers * blocked / (spare + rate * blocked) / spare if spare > 0 else float("inf")


@pytest.mark.slow
def test_the_fewest_servers_are_those_of_erlang_c():
    rates, counts, limit = [1.2, 3, 4, 5.7, 6.6], range(10, 1, -1), 0.25
    case = scenario([1], horizon=1500, time="continuous", targets={"wait": limit})
    result = queuesim.study(case, vary={"queues.arrivals": rates, "server.count": counts}, jobs=1)
    truth = [min(n for n in counts if mean_wait(rate, n) <= limit) for rate in rates]
    assert list(result.limits["least"]) == truth == [3, 5, 6, 8, 9]
    assert set(result.limits["greatest"]) == {10}
    assert "the fewest servers that meet the targets are 3" in result.finding


def test_times_are_ordered_by_their_length():
    case = scenario([0.5], horizon=2000, time="continuous", targets={"wait": "1s"})
    means = ["3s", "100ms", "0.5s", 0.2]
    result = queuesim.study(
        case.replace({"queues.service.kind": "exponential"}), vary={"queues.service.mean": means}
    )
    assert list(result.limits.iloc[0]) == ["lqf", "100ms", "0.5s"]
    assert "The greatest service mean that meets the targets is 0.5s" in result.finding


def test_plugins_travel_to_a_worker_that_has_not_loaded_them(tmp_path, monkeypatch):
    plugins.load_plugin(write_plugin(tmp_path))
    learn = {"method": "lazy", "compare": [{"tune": "threshold", "budget": 500}]}
    case = scenario((0.3, 0.4), ["lqf", {"kind": "threshold", "params": [2]}], 50, 2, learn=learn)
    sent, here = cloudpickle.dumps(prepare(case, "simpy")), queuesim.run(case, engine="simpy")
    for registry in "_functions", "_learners":
        monkeypatch.setattr(plugins, registry, {})
    there = running.run(cloudpickle.loads(sent), 1, silent)
    assert there.document["policies"] == here.document["policies"]
