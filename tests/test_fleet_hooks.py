"""A user's dispatcher and scaler can do all that a user's scheduler can."""

import importlib.metadata
import json
from pathlib import Path

import pytest

import queuesim
from queuesim.config import plugins

PLUGIN = '''
import queuesim

@queuesim.dispatcher
def shortest_line(state):
    """My own balancer."""
    return state.jobs.argmin()

@queuesim.scaler
def always_three(state):
    """My own scaler."""
    return 3
'''
SCENARIO = """
time = "continuous"
dispatchers = ["fewest_jobs", "shortest_line"]
scalers = ["fixed", "always_three"]
server = { count = 3, max_count = 5, cost = 1 }
queues = [{ arrivals = 2 }]
simulate = { horizon = 100, replications = 2, warmup = 0 }
"""


def fleet(**keys):
    return queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 2}],
        server={"count": 3, "max_count": 5, "cost": 1},
        simulate={"horizon": 50, "replications": 2},
        **keys,
    )


@pytest.mark.parametrize("engine", ["simpy", pytest.param("compiled", marks=pytest.mark.slow)])
def test_they_come_from_a_plug_in(command, engine):
    Path("mine.py").write_text(PLUGIN)
    Path("fleet.toml").write_text(SCENARIO)
    found = command("run", "fleet.toml", "--plugin", "mine.py", "--engine", engine, "--json").json
    pairs = [(d, s) for d in ("fewest_jobs", "shortest_line") for s in ("fixed", "always_three")]
    assert list(found["policies"]) == ["+".join(pair) for pair in pairs]
    delays = [policy["delay"]["mean"] for policy in found["policies"].values()]
    assert delays == pytest.approx(delays[:1] * 4)


def test_they_come_from_an_installed_package_and_are_listed(command, monkeypatch, tmp_path):
    Path("installed_rules.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    entry = importlib.metadata.EntryPoint("mine", "installed_rules", plugins.ENTRY_POINTS)
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [entry])
    monkeypatch.setattr(plugins, "_load_installed", plugins._load_installed.__wrapped__)
    dispatchers, scalers = command("list").out.split("Dispatchers")[1].split("Scalers")
    assert "My own balancer." in dispatchers
    assert "My own scaler." in scalers


def reads_json(state):
    return json.loads("1")


def second(state):
    return 1


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["dispatcher", "scaler"])
def test_what_cannot_compile_runs_on_simpy(hook):
    with pytest.warns(UserWarning, match=f"{hook} 'reads_json'"):
        slow = queuesim.run(fleet(**{f"{hook}s": [reads_json]})).document
    fast = queuesim.run(fleet(**{f"{hook}s": [second]})).document
    assert (slow["engine"], fast["engine"]) == ("simpy", "compiled")
    costs = [each["policies"]["oldest_first"]["cost"]["mean"] for each in (slow, fast)]
    assert costs[0] == pytest.approx(costs[1])


def past_the_end(state):
    return len(state.jobs)


def not_a_number(state):
    return state.load * float("nan")


@pytest.mark.slow
def test_the_checks():
    queuesim.check_dispatcher(second)
    queuesim.check_scaler(second)
    with pytest.raises(queuesim.SchedulerError, match=r"time [\d.]+, .*'past_the_end' returned 4"):
        queuesim.check_dispatcher(past_the_end)
    with pytest.raises(queuesim.SchedulerError, match=r"time 15, .*'not_a_number' returned nan"):
        queuesim.check_scaler(not_a_number)
