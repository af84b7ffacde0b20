import subprocess
import sys
import textwrap
from importlib import metadata
from pathlib import Path

import pytest
from cases import TOML

import queuesim


def test_the_json_of_run(command):
    Path("s.toml").write_text(TOML + "[learn]\nbudget = 1e4")
    found = command("run", "s.toml", "--json", "--seed", 3).json
    assert [path.name for path in Path().iterdir()] == ["s.toml"]
    assert (found["format"], found["engine"]) == (1, "compiled")
    assert list(found["policies"]) == ["serve_q1", "serve_q2", "lqf", "learned"]
    assert {"method", "slots", "weights", "regret"} <= set(found["learning"])
    for policy in found["policies"].values():
        assert all(list(policy[k]) == ["mean", "low", "high"] for k in ("cost", "delay", "loss"))
        for q in policy["queues"]:
            assert q["arrived"] == q["served"] + q["dropped"] + q["remaining"] > 0
    assert found == queuesim.run(queuesim.load("s.toml", {"seed": 3})).document


def test_the_json_of_solve(command):
    Path("s.toml").write_text(TOML)
    found = command("solve", "s.toml", "--json").json["policies"]
    assert found["optimal"]["cost"] == pytest.approx(1.093901, abs=1e-6)
    assert found["best_mixture"]["weights"]["lqf"] == pytest.approx(1)


def test_the_headline_fits_one_screen_and_ends_with_the_finding(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    outcome = command("run", "two_queues")
    *tables, finding = outcome.out.splitlines()
    assert outcome.out.count(finding[:20]) == 1
    assert max(map(len, tables)) <= 80
    assert len(tables) + len(outcome.err.splitlines()) + len(textwrap.wrap(finding, 80)) < 40
    assert finding.startswith("The learned mixture (")
    assert "is stable" in finding
    assert finding.endswith("serve_q1 and serve_q2 are unstable.")
    (folder,) = Path("results").iterdir()
    assert {"weights.png", "comparison.svg", "summary.csv"} <= {p.name for p in folder.iterdir()}


def test_figure3(command):
    assert command("figure3", "--set", "learn.rounds=20", "--jobs", 1, "--out", "o").status == 0
    assert "(d) rates (0.49, 0.49)" in Path("o/figure3.svg").read_text()


def test_init_keeps_an_edited_file(command):
    assert command("init").status == command("init").status == 0
    Path("two_queues.toml").write_text("mine")
    assert command("init").status == 2
    assert Path("two_queues.toml").read_text() == "mine"


def test_list(command):
    found = command("list", "--json").json
    assert all(all(found[part].values()) for part in ("scenarios", "schedulers", "learners"))
    assert all(name in command("list").out for name in ("figure1b", "oldest_first", "scal"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "two_queue"], "did you mean two_queues?"),
        (["run", "none.toml"], "none.toml: no such file"),
        (["run", "two_queues", "--engine", "fast"], "unknown engine"),
        (["sweep", "two_queues", "--jobs", "0"], "jobs must be from 1"),
        (["sweep", "bandit"], "an [mdp] scenario has none"),
        (["sweep", "grid", "--set", "sweep.rates=[0.5, 1.5]"], "cannot reach a rate of 1.5"),
        (["solve", "continuous"], "must be exponential"),
        (
            ["run", "grid", "--set", "learn.method=scal", "--set", "learn.span=5"],
            "buffers of 15 fit",
        ),
        (["sweep", "grid", "--set", "learn.method=psrl"], "buffers of 15 fit"),
        (["check", "grid", "--set", "learn.method=psrl"], "buffers of 15 fit"),
        (["check", "grid", "--set", "queues.q9.arrivals=.2"], "nothing there is called 'q9'"),
        (["solve", "capped_queues", "--set", "queues.buffer=5000"], "buffer"),
        (["report", "."], "no results are stored there"),
    ],
)
def test_bad_input_leaves_nothing_behind(command, arguments, message):
    outcome = command(*arguments)
    assert (outcome.status, outcome.out, list(Path().iterdir())) == (2, "", [])
    assert message in outcome.err


def test_start_up_loads_nothing_heavy():
    code = """
import sys, queuesim.cli
assert not {"numpy", "pandas"} & set(sys.modules)
queuesim.cli.app(["check", "two_queues"], standalone_mode=False)
assert not {"numba", "pandas", "seaborn", "scipy", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_exists():
    assert all(hasattr(queuesim, name) for name in queuesim.__all__)


def test_the_version_is_that_of_the_distribution(command):
    assert command("--version")[:2] == (0, f"queuesim {metadata.version('queuesim-learn')}\n")


def test_the_seed_flag_stands_for_the_key(command):
    Path("s.toml").write_text(TOML)
    flag, key, other = (
        command("run", "s.toml", "--json", "--engine", "simpy", *given).json
        for given in (["--seed", 5], ["--set", "seed=5"], ["--seed", 6])
    )
    assert flag == key != other
