"""`init --from`."""

import re
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import queuesim
from queuesim.model import capacity
from queuesim.model.arrivals.trace import Trace
from queuesim.setup import prepare_queues

CLASSES = ["web", 'say "hi"\\', "two\nlines", "", "λ"]


@pytest.fixture
def init(command):
    random = np.random.default_rng(0)
    stamps = 1_700_000_000_000 + random.exponential(50, 2000).cumsum().astype(int)
    columns = {"at": stamps, "the kind": random.choice(CLASSES, 2000), "id": range(2000)}
    pd.DataFrame(columns | {"tokens": random.integers(0, 90, 2000)}).to_csv("log.csv.gz")
    return lambda *flags: command("init", "mine", "--from", "log.csv.gz", *flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "queues"),
    [
        ([], 1),
        (["--class", "the kind", "--size", "tokens=20ms", "--out", "elsewhere"], 5),
        (["--size", "tokens"], 1),
    ],
)
def test_the_scenario_runs_as_it_stands_at_a_load_near_0_8(init, flags, queues):
    assert init("--time", "at", *flags).status == 0
    (file,) = Path().rglob("mine.toml")
    scenario = queuesim.load(file)
    system = prepare_queues(scenario).system
    assert len(system.queues) == queues
    assert system.rates.sum() == pytest.approx(20, rel=0.1)
    assert capacity.load(system) == pytest.approx(0.8, abs=0.03)
    for policy in (
        queuesim.run(scenario.replace({"simulate.replications": 1})).document["policies"].values()
    ):
        assert sum(queue["arrived"] for queue in policy["queues"]) == 2000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --time"),
        (["--time", "when"], "no column 'when'"),
        (["--time", "at", "--class", "id"], "over 100 different values"),
        (["--time", "at", "--size", "tokens=1h"], "give their factor"),
        (["--time", "at", "--size", "the kind"], "line "),
    ],
)
def test_nothing_is_written_for_bad_input(init, flags, message):
    outcome = init(*flags)
    assert (outcome.status, message in outcome.err, Path("mine.toml").exists()) == (2, True, False)


def test_a_file_is_not_replaced_unasked(init):
    Path("mine.toml").write_text("mine")
    assert (init("--time", "at").status, Path("mine.toml").read_text()) == (2, "mine")


def written(command, *flags):
    outcome = command("init", "mine", "--force", *flags)
    assert outcome.status == 0, outcome.err
    return prepare_queues(queuesim.load("mine.toml")).system


def test_there_is_a_flag_for_every_key_of_a_trace(command):
    flags = set(re.findall(r"--([a-z-]+)", command("init", "--help").out))
    keys = {key.replace("_", "-") for key in Trace.model_fields}
    assert keys - flags == {"kind", "file", "data"}


def test_each_file_becomes_a_queue(command):
    Path("a.csv").write_text("t,work_ms,kind\n0,500,x\n7,1500,y\n9,1,z\n")
    Path("b.jsonl").write_text('{"t": 3, "work_ms": 250, "kind": "x"}')
    flags = "--from", "a.csv", "--from", "b.jsonl", "--time", "t", "--size", "work_ms"
    system = written(command, *flags)
    assert system.names == ["a", "b"]
    assert [each.sizes.tolist() for each in system.sources] == [[0.5, 1.5, 0.001], [0.25]]
    assert written(command, *flags, "--class", "kind", "--where", "kind=x").names == ["a x", "b x"]


def test_the_pool_is_sized_for_the_open_hours(command):
    random = np.random.default_rng(0)
    seconds = random.integers(0, 10, 4000) * 86_400 + random.uniform(9 * 3600, 17 * 3600, 4000)
    # 50 calls an hour of 200 s each keep 2.8 agents busy, though only 0.9 over the whole day.
    pd.DataFrame({"t": 1_704_067_200 + seconds, "talk": 200}).to_csv("log.csv", index=False)
    assert written(command, "--from", "log.csv", "--time", "t", "--size", "talk").servers == 4


@cache
def served_by_four():
    """Exact times in seconds, at a load of 0.8."""
    queue = {"arrivals": 1 / 60, "service": {"kind": "exponential", "mean": 192}}
    keys = {"time": "continuous", "server": {"count": 4}, "simulate": {"horizon": 300_000}}
    case = queuesim.Scenario(queues=[queue], schedulers=["oldest_first"], **keys)
    jobs = queuesim.event_log(case).dropna(subset="departure")
    return jobs.assign(wait=jobs["start"] - jobs["arrival"])


@pytest.mark.parametrize("step", [1, 60])
@pytest.mark.parametrize(
    "flags",
    [
        "--start start --end departure",
        "--start start --end departure --size size",
        "--start start --size size",
        "--wait wait --size size",
        "--wait wait --end departure",
    ],
)
def test_a_log_of_waits_gets_the_servers_that_it_had_however_it_is_rounded(command, flags, step):
    jobs = served_by_four()
    stamps = jobs[["arrival", "start", "departure"]] // step * step + 1_704_067_200
    stamps.join((jobs[["wait", "size"]] / step).round() * step).to_csv("log.csv", index=False)
    assert written(command, "--from", "log.csv", "--time", "arrival", *flags.split()).servers == 4


@pytest.mark.parametrize(
    ("flags", "throughput", "count"),
    [
        ("--concurrency 4 --slowdown 0", 4, 6),
        ("--concurrency 8 --slowdown 0.05", 8 / 1.35, 4),
        ("--concurrency inf --slowdown 1", 1, 25),
        ("--concurrency 3 --slowdown 1,1,2", 2, 13),  # at its best with two
    ],
)
def test_the_count_is_of_replicas_at_their_best_throughput(command, flags, throughput, count):
    times = np.sort(np.random.default_rng(0).uniform(0, 500, 5000))  # 20 servers' worth of work
    pd.DataFrame({"t": times, "s": 2}).to_csv("log.csv", index=False)
    flags = ["--from", "log.csv", "--time", "t", *flags.split()]
    sized = written(command, *flags, "--size", "s")
    assert sized.servers == count
    assert capacity.load(sized) == pytest.approx(20 / throughput / count, rel=0.01)
    assert capacity.load(written(command, *flags)) == pytest.approx(0.8, rel=0.01)


def test_replicas_hold_the_most_jobs_that_a_log_had_in_service(command):
    served_by_four().to_csv("log.csv")
    flags = ["--from", "log.csv", "--time", "arrival", "--start", "start", "--end", "departure"]
    flags += ["--concurrency", "3"]
    assert "slowdown: is missing" in command("init", *flags).err
    assert written(command, *flags, "--slowdown", "0").servers == 2
    assert written(command, *flags, "--slowdown", "1").servers == 4


@pytest.mark.parametrize(
    ("log", "jobs", "size"),
    [
        ('t,s\n0,"2,840"\n9,"1,160"', 2, 2000),
        ("t,s\n01/02/2024 09:00:01,1\n01/02/2024 09:00:09,3", 2, 2),
        ("t,s\n0,4:30\n9,1:30", 2, 180),
        ("t,s,calls\n0,2,5\n60,2,9\n120,2,1", 15, 2),
        ("day,t,s\n2024-01-30,17:00:01,2\n2024-01-31,08:00:00,2", 2, 2),
        ("t,s,w,fate\n0,4,0,ok\n1,0,2,hung up\n7,2,0,ok", 3, 3),
    ],
)
def test_advice_is_in_flags_that_work(command, log, jobs, size):
    Path("log.csv").write_text(log)
    flags = ["--from", "log.csv", "--size", "s", *["--wait", "w"] * (",w," in log)]
    advice = shlex.split(re.search("`(--.*?)`", command("init", *flags, "--time", "t").err)[1])
    system = written(command, *flags, *advice, *["--time", "t"] * ("--time" not in advice))
    assert (system.sources[0].jobs, system.mean_sizes[0]) == (jobs, size)
