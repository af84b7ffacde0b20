"""`init --from`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import queuesim
from queuesim.model import capacity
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
    scenario = queuesim.load(file, {"simulate.replications": 1})
    system = prepare_queues(scenario).system
    assert len(system.queues) == queues
    assert system.rates.sum() == pytest.approx(20, rel=0.1)
    assert capacity.load(system) == pytest.approx(0.8, abs=0.03)
    for policy in queuesim.run(scenario).document["policies"].values():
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
