"""Each release's bundled scenarios, as it stored them with its defaults, still load and run."""

import json
from pathlib import Path

import pytest

import queuesim
from queuesim.config.bundle import bundled
from queuesim.config.scenario import from_file
from queuesim.setup import prepare

FILES = sorted((Path(__file__).parents[1] / "stored" / "scenarios").glob("*.json"))
STORED = {f"{f.stem} {name}": s for f in FILES for name, s in json.loads(f.read_text()).items()}
LOGS = bundled()["two_queues"].parent


def is_within(stored, now):
    if isinstance(stored, dict):
        return all(key in now and is_within(item, now[key]) for key, item in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(now) and all(map(is_within, stored, now))
    return stored == now


@pytest.mark.parametrize("name", STORED)
def test_it_loads_with_every_value_kept(name):
    assert is_within(STORED[name], queuesim.Scenario(**STORED[name]).document())


@pytest.mark.slow
@pytest.mark.parametrize("name", STORED)
def test_it_runs(name, monkeypatch):
    monkeypatch.setattr("queuesim.experiments.solving.add_exact", lambda *_: None)  # for speed
    scenario = from_file(STORED[name], None, LOGS)
    prepare(scenario).check_learners()
    listed = [entry for entry in scenario.schedulers if entry.kind != "optimal"]
    short = {"learn": None, "simulate": {"horizon": 40, "replications": 2}}
    short |= {} if scenario.mdp else {"schedulers": listed[:1] or ["lqf"], "mixtures": {}}
    if scenario.mdp and not scenario.mdp.controllers:
        assert queuesim.solve(scenario).finding
    else:
        engine = "auto" if scenario.mdp else "simpy"
        assert queuesim.run(scenario.replace(short), engine=engine).document["policies"]
