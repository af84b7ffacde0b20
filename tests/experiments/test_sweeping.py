"""However the work is shared or interrupted, the table is the same."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from clusters import local_cluster

import queuesim

pytestmark = pytest.mark.slow

SCENARIO = """
schedulers = ["serve_q1", "serve_q2", "threshold"]
queues = [{ arrivals = 0.1, buffer = 20 }, { arrivals = 0.1, buffer = 20 }, { arrivals = 0 }]
simulate = { horizon = 2000 }
learn = { budget = 1e5 }
sweep = { rates = [0, 0.2, 0.6], longest = 16384 }
"""
PLUGIN = """
import queuesim

@queuesim.scheduler
def threshold(state):
    return 1 if state.lengths[1] > 3 else 0
"""
SWEEP = ["sweep", "s.toml", "--plugin", "mine.py", "--out", "o"]


def prepare(folder):
    (folder / "s.toml").write_text(SCENARIO)
    (folder / "mine.py").write_text(PLUGIN)


def start(folder, *flags):
    return subprocess.Popen([sys.executable, "-m", "queuesim", *SWEEP, *flags], cwd=folder)


def finished(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("o/.points-*"))


def pause_midway(folder, process):
    while finished(folder) < 8:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGSTOP)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    prepare(folder := tmp_path_factory.mktemp("alone"))
    assert start(folder, "--jobs", "1").wait() == 0
    return folder


def same(folder, alone):
    return (folder / "o/sweep.csv").read_bytes() == (alone / "o/sweep.csv").read_bytes()


def test_the_columns(alone):
    header, *rows = (alone / "o/sweep.csv").read_text().splitlines()
    assert header.startswith("rate_q1,rate_q2,rate_q3,policy,verdict,backlog,loss,weight_serve_q1,")
    assert len(rows) == 27 * 4
    assert [row.split(",")[7] != "" for row in rows[:4]] == [False, False, False, True]


def test_two_workers_killed_and_resumed(alone, tmp_path, command):
    prepare(tmp_path)
    process = start(tmp_path, "--jobs", "2")
    pause_midway(tmp_path, process)
    assert "another queuesim" in command(*SWEEP).err
    process.kill()
    process.wait()
    assert finished(tmp_path) < 108
    assert "different run" in command(*SWEEP, "--seed", 5).err
    with next(tmp_path.glob("o/.points-*")).open("a") as journal:
        journal.write('\n[107, {"verdict": "sta')
    assert command(*SWEEP, "--jobs", 1).status == 0
    assert same(tmp_path, alone)
    assert finished(tmp_path) <= 110  # nothing was done twice, but for a line that was cut off


def test_dask_with_a_worker_lost(alone, tmp_path):
    prepare(tmp_path)
    with local_cluster(2) as cluster:
        process = start(tmp_path, "--cluster", cluster.scheduler_address)
        pause_midway(tmp_path, process)
        cluster.sync(cluster.workers[0].process.process.kill)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert same(tmp_path, alone)


def test_a_changed_plugin_is_not_mixed_with_old_points(alone, tmp_path, command):
    shutil.copytree(alone, tmp_path, dirs_exist_ok=True)
    Path("mine.py").write_text(PLUGIN.replace("3", "4"))
    assert "different run" in command(*SWEEP).err


def test_a_failed_point_spares_the_rest(command):
    Path("s.toml").write_text(SCENARIO)
    Path("mine.py").write_text(
        PLUGIN.replace("1 if state.lengths[1] > 3", "9 if state.lengths[0] > 15")
    )
    points = "sweep={points=[[0.1, 0, 0], [0.45, 0, 0], [0.2, 0.1, 0]], longest=16384}"
    outcome = command(*SWEEP, "--set", points, "--set", "queues.success=0.5", "--jobs", 1)
    assert outcome.status == 1
    assert "threshold at rates [0.45, 0.0, 0.0]: at time" in outcome.err
    table = queuesim.load_results("o").sweep
    assert list(table.query("policy == 'threshold'")["rate_q1"]) == [0.1, 0.2]
    assert len(table.query("policy == 'serve_q1'")) == 3
