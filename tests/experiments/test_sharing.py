import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from types import ModuleType

import dask
import pytest
from clusters import local_cluster

import queuesim
from queuesim.experiments import cluster, sharing
from queuesim.experiments.sharing import Resources

ENDLESS = """
import multiprocessing, os, sys, time
from queuesim.cli import exits
from queuesim.experiments import sharing

def work(parent=os.getpid(), early=sys.argv[1] == "starting"):
    while not (os.getpid() != parent or (early and multiprocessing.active_children())):
        time.sleep(0.01)
    open("now", "w").close()
    time.sleep(1000)

sharing.HEAD_START = 0
with exits.guarded():
    sharing.finish([[0], [1], [2]], lambda n: work, str, sharing.Resources(2), lambda done: None)
"""


def finish(work, count, **resources):
    batches = [[number] for number in range(count)]
    task, label = partial(partial, work), "task {}".format
    return sharing.finish(batches, task, label, Resources(**resources), lambda done: None)


def pids(done):
    return {row["pid"] for row in done.values()}


def test_short_work_starts_no_workers(monkeypatch):
    monkeypatch.setattr(sharing.workers, "pool", lambda count: pytest.fail("workers started"))
    done, _ = finish(lambda n: {"pid": os.getpid()}, 50, jobs=2)
    assert list(done) == list(range(50))
    assert pids(done) == {os.getpid()}


def test_work_that_ends_while_workers_start_does_not_wait_for_them(monkeypatch):
    monkeypatch.setattr(sharing, "HEAD_START", 0)
    monkeypatch.setattr(sharing, "_warm_up", partial(time.sleep, 1000))
    done, _ = finish(lambda n: time.sleep(0.05) or {"pid": os.getpid()}, 4, jobs=2)
    assert pids(done) == {os.getpid()}


def test_failures_are_named_and_tried_again(tmp_path):
    def work(n):
        if n == 1:
            raise queuesim.InputError("no good")
        return {"try": 1}

    assert finish(work, 3, journal=tmp_path / "j")[1] == {1: "task 1: no good"}
    done, failed = finish(lambda n: {"try": 2}, 3, journal=tmp_path / "j")
    assert ([row["try"] for row in done.values()], failed) == ([1, 2, 1], {})


def test_what_cannot_travel_runs_on_one_job():
    work = partial(lambda lock, n: {}, threading.Lock())
    with pytest.raises(queuesim.InputError, match="set jobs to 1"):
        finish(work, 2, jobs=2)
    assert len(finish(work, 2, jobs=1)[0]) == 2


@pytest.mark.slow
def test_workers_join_while_a_first_long_task_is_under_way(tmp_path):
    def work(n):
        deadline = time.monotonic() + 120
        while n == 0 and not (tmp_path / "5").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        (tmp_path / str(n)).touch()
        return {"pid": os.getpid()}

    done, _ = finish(work, 6, jobs=2)
    assert [row["pid"] == os.getpid() for row in done.values()] == [True] + [False] * 5


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["starting", "working"])
def test_ctrl_c_prints_one_word_and_leaves_no_process(tmp_path, moment):
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    process = subprocess.Popen([sys.executable, "-c", ENDLESS, moment], **options)
    while not (tmp_path / "now").exists():
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=60)[1]  # which waits for all that share the pipe
    assert process.returncode == 130
    assert said.split() == ["interrupted"], said


@pytest.fixture(scope="module")
def address():
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), local_cluster(1) as one:
        yield one.scheduler_address


@pytest.mark.slow
class TestDask:
    def test_one_thread_is_used(self, address):
        done, _ = finish(lambda n: {"pid": os.getpid()}, 3, cluster=address)
        assert len(done) == 3
        assert os.getpid() not in pids(done)

    def test_a_module_that_the_workers_lack_is_named(self, address, monkeypatch):
        monkeypatch.setitem(sys.modules, "only_here", module := ModuleType("only_here"))
        module.__file__ = "only_here.py"
        with pytest.raises(ChildProcessError, match="No module named 'only_here'"):
            finish(lambda n: {"name": module.__name__}, 3, cluster=address)

    def test_a_task_that_kills_its_workers_fails_alone(self, address):
        done, failed = finish(lambda n: os._exit(1) if n == 1 else {}, 4, cluster=address)
        assert list(done) == [0, 2, 3]
        assert "task 1: every Dask worker that tried it died" in failed[1]

    def test_workers_with_other_source_are_refused(self, tmp_path):
        source = Path(queuesim.__file__).parent
        shutil.copytree(source, tmp_path / "queuesim", ignore=shutil.ignore_patterns("__pycache__"))
        with (tmp_path / "queuesim/model/streams.py").open("a") as file:
            file.write("ROUNDS = 1\n")
        with local_cluster(0) as empty:
            address = empty.scheduler_address
            command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
            command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            worker = subprocess.Popen([*command, "--no-dashboard"], cwd=tmp_path)
            try:
                empty.wait_for_workers(1, timeout=120)
                with pytest.raises(queuesim.InputError, match=r"one has queuesim .*\(source"):
                    finish(lambda n: {}, 2, cluster=address)
            finally:
                worker.kill()
                worker.wait()

    def test_no_workers_and_then_no_scheduler(self, tmp_path, monkeypatch, capfd):
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--no-dashboard"]
        command += ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", file := tmp_path / "scheduler.json"]
        scheduler = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        try:
            while not (file.exists() and file.read_text().endswith("}")):
                assert scheduler.poll() is None
                time.sleep(0.05)
            address = json.loads(file.read_text())["address"]
            monkeypatch.setattr(cluster, "ANSWER", 2)
            with pytest.raises(ChildProcessError, match="has no workers"):
                finish(lambda n: {}, 2, cluster=address)

            def fatal(number):
                scheduler.kill()
                return dict

            with pytest.raises(ConnectionError, match="has stopped"):
                sharing.finish([[0]], fatal, str, Resources(cluster=address), lambda done: None)
        finally:
            scheduler.kill()
            scheduler.wait()
        assert not capfd.readouterr().err
