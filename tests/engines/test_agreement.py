"""The SimPy model and the compiled engine tell the same story, step by step."""

from dataclasses import replace

import numpy as np
import pytest
from cases import covers, scenarios
from hypothesis import given, settings
from hypothesis import strategies as st

import queuesim
from queuesim.engines.compiled import CompiledEngine
from queuesim.engines.simpy import SimpyEngine
from queuesim.experiments.setup import QueueSetup
from queuesim.model.scheduling.policy import Mixture
from queuesim.model.streams import children, root

STOPS = [*range(1, 12), 100, 257, 700]
FIELDS = "lengths", "area", "dropped", "arrived", "served", "busy", "delay", "histogram"


def agree(setup, policy, discount=1.0):
    system, keys = setup.system, children(root(setup.scenario.seed), np.arange(3))
    slow, fast = (
        E(system, policy).start(keys, discount, 700) for E in (SimpyEngine, CompiledEngine)
    )
    exact = discount == 1 and not system.continuous
    for stop in STOPS:
        slow.advance(stop)
        fast.advance(stop)
        for field in FIELDS:
            ours, theirs = getattr(fast.totals, field), getattr(slow.totals, field)
            np.testing.assert_allclose(ours, theirs, 0 if exact else 1e-9, 1e-9, err_msg=field)
    totals = fast.totals
    if discount == 1:
        gone = totals.served + totals.dropped + totals.lengths
        assert (system.initial[:, None] + totals.arrived == gone).all()
        assert (totals.histogram.sum(axis=2) == totals.served).all()
    assert (totals.lengths <= system.buffers[:, None]).all()


@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=60)
@given(data=st.data(), discount=st.sampled_from([1.0, 1.0, 0.95]))
def test_mixtures(continuous, data, discount):
    setup = QueueSetup(queuesim.Scenario(**data.draw(scenarios(continuous))))
    agree(setup, setup.policies["mix"], discount)


@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=12)
@given(data=st.data())
def test_a_gate_over_a_mixture(continuous, data):
    setup = QueueSetup(queuesim.Scenario(**data.draw(scenarios(continuous))))
    parts = (*setup.schedulers, setup.policies["mix"])
    shape = (*setup.problem(root(0)).gate_shape()[:2], len(parts))
    gate = Mixture("gate", parts, np.random.default_rng(1).normal(size=shape), "gated")
    agree(setup, replace(gate, dwell=data.draw(st.integers(1, 2))))


@pytest.mark.parametrize("time", ["slotted", "continuous"])
@pytest.mark.parametrize("replications", [1, 3])
def test_traces(time, replications):
    changes = {"time": time, "simulate.replications": replications, "simulate.block": 50}
    setup = QueueSetup(queuesim.load("requests", changes))
    agree(setup, setup.policies["oldest_first"])


@pytest.mark.parametrize("time", ["slotted", "continuous"])
def test_a_users_scheduler_that_reads_every_field(time):
    def busybody(state):
        state.memory[0] += state.lengths[0] + state.params[0]
        if state.random < 0.2 or (state.ages[1] > 3.5 and state.connected[1]):
            return 1
        return state.position if int(state.time + state.memory[0]) % 3 else 0

    queues = [{"arrivals": 0.3}, {"arrivals": 0.3, "connected": 0.7 if time == "slotted" else 1}]
    schedulers = [{"kind": busybody, "params": [2]}]
    setup = QueueSetup(queuesim.Scenario(time=time, queues=queues, schedulers=schedulers))
    agree(setup, setup.schedulers[0])


def test_whole_runs_are_identical():
    changes = {"simulate.horizon": 1500, "simulate.replications": 3, "learn.budget": 5000}
    scenario = queuesim.load("dwell", changes | {"learn.dwell": 2})
    slow, fast = (queuesim.run(scenario, engine=e).document for e in ("simpy", "compiled"))
    assert (slow.pop("engine"), fast.pop("engine")) == ("simpy", "compiled")
    assert slow == fast


@settings(max_examples=25)
@given(scenarios(solvable=True), st.sampled_from([None, 0.9]))
def test_simulation_agrees_with_the_solver(keys, discount):
    scenario = queuesim.Scenario(**keys, discount=discount, simulate={"horizon": 2e4})
    result = queuesim.run(scenario).document
    exact = result.get("exact") or queuesim.solve(scenario).document["policies"]
    for name, policy in result["policies"].items():
        # A discounted sum is cut off at 1e-9, and a start can linger beyond the warm-up.
        truth = exact[name]["cost"]
        assert covers(policy["cost"], truth) or policy["cost"]["mean"] == pytest.approx(truth, 1e-3)
        assert exact["optimal"]["cost"] <= truth + 1e-7
