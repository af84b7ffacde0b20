"""The SimPy model and the compiled engine tell the same story, step by step."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import SHORT, agree
from cases import covers, scenarios
from fleets import fleets
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import networks

import queuesim
from queuesim.compiled.engine import CompiledEngine
from queuesim.model.streams import root
from queuesim.policies.policy import Mixture
from queuesim.setup import prepare_queues
from queuesim.simulation.engine import SimpyEngine
from queuesim.simulation.totals import QUEUE_SUMS


@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=60)
@given(data=st.data(), discount=st.sampled_from([1.0, 1.0, 0.95]), mixed=st.booleans())
def test_networks(continuous, data, discount, mixed):
    setup = prepare_queues(queuesim.Scenario(**data.draw(networks(continuous))))
    agree(setup, setup.policies["mix"] if mixed else setup.schedulers[0], discount, SHORT)


@settings(max_examples=100)
@given(fleets(), st.sampled_from([1.0, 1.0, 0.95]))
def test_fleets(keys, discount):
    setup = prepare_queues(queuesim.Scenario(**keys))
    agree(setup, list(setup.policies.values())[-1], discount, SHORT)


@pytest.mark.slow
@settings(max_examples=20)
@given(fleets())
def test_a_copied_fleet_goes_on_as_its_source_does(keys):
    setup = prepare_queues(queuesim.Scenario(**keys))
    policy, areas = list(setup.policies.values())[-1], []
    for engine in SimpyEngine, CompiledEngine:
        simulation = engine(setup.system, policy).start(root(1).repeat(2), detail=40)
        simulation.set_params(np.array([policy.params] * 2))
        simulation.advance(20)
        simulation.copy(np.array([0]), np.array([1]))
        simulation.advance(40)
        areas += list(simulation.totals.area.T)
    np.testing.assert_allclose(areas, [areas[0]] * 4, 1e-9, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("generated", [scenarios, networks])
@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=8)
@given(data=st.data())
def test_a_copied_replication_goes_on_as_its_source_does(generated, continuous, data):
    setup = prepare_queues(queuesim.Scenario(**data.draw(generated(continuous))))
    mix, keys = setup.policies["mix"], root(1).repeat(2)
    for engine in SimpyEngine, CompiledEngine:
        simulation = engine(setup.system, mix).start(keys, detail=60)
        weights = mix.scheduler.numbers
        simulation.set_params(np.array([weights, np.eye(len(weights))[0]]))
        simulation.advance(30)
        simulation.copy(np.array([0]), np.array([1]))
        simulation.set_params(np.array([weights] * 2))
        simulation.advance(60)
        for name in "lengths", *QUEUE_SUMS, "histogram":
            sums = getattr(simulation.totals, name)
            np.testing.assert_allclose(sums[:, 0], sums[:, 1], 1e-9, 1e-9, err_msg=name)


@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=40)
@given(data=st.data(), discount=st.sampled_from([1.0, 1.0, 0.95]))
def test_mixtures(continuous, data, discount):
    setup = prepare_queues(queuesim.Scenario(**data.draw(scenarios(continuous))))
    agree(setup, setup.policies["mix"], discount)


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
@settings(max_examples=16)
@given(data=st.data())
def test_a_gate_over_a_mixture(continuous, data):
    setup = prepare_queues(
        queuesim.Scenario(**data.draw(scenarios(continuous) | networks(continuous)))
    )
    parts = (*setup.schedulers, setup.policies["mix"].scheduler)
    shape = (*setup.problem(root(0)).gate_shape()[:2], len(parts))
    gate = Mixture("gate", parts, np.random.default_rng(1).normal(size=shape), "gated")
    agree(setup, replace(gate, dwell=data.draw(st.integers(1, 2))), stops=SHORT)


@pytest.mark.parametrize("time", ["slotted", "continuous"])
@pytest.mark.parametrize("replications", [1, 3])
def test_traces(time, replications):
    changes = {"time": time, "simulate.replications": replications, "simulate.block": 50}
    setup = prepare_queues(queuesim.load("requests", changes))
    agree(setup, setup.policies["oldest_first"])


@pytest.mark.slow
@pytest.mark.parametrize("time", ["slotted", "continuous"])
def test_a_users_scheduler_that_reads_every_field(time):
    def busybody(state):
        state.memory[0] += state.lengths[0] + state.params[0]
        if state.random < 0.2 or (state.ages[1] > 3.5 and state.connected[1]):
            return 1
        return state.position if int(state.time + state.memory[0]) % 3 else 0

    queues = [{"arrivals": 0.3}, {"arrivals": 0.3, "connected": 0.7 if time == "slotted" else 1}]
    schedulers = [{"kind": busybody, "params": [2]}]
    setup = prepare_queues(queuesim.Scenario(time=time, queues=queues, schedulers=schedulers))
    agree(setup, setup.schedulers[0])


@pytest.mark.parametrize("time", ["slotted", "continuous"])
def test_a_users_scheduler_that_reads_every_field_of_a_network(time):
    def busybody(state):
        state.memory[state.pool] += state.sizes[0] + state.rates[1] + state.backlog[0]
        if state.random < 0.2 or state.ages[1] > 1.55 + state.server:
            return 1
        return state.position if int(1.37 * state.memory[state.pool]) % 3 else 0

    pools = [{"count": 2, "preemptive": time == "continuous"}, {"serves": {"q2": 0.5}}]
    queues = [{"arrivals": 0.5, "next": {"q2": 0.5}}, {"arrivals": 0.3}]
    scenario = queuesim.Scenario(time=time, queues=queues, servers=pools, schedulers=[busybody])
    setup = prepare_queues(scenario)
    agree(setup, setup.schedulers[0], stops=SHORT)


@pytest.mark.parametrize("name", ["reentrant_6", "n_model", "rybko_stolyar", "path_graph"])
def test_bundled_networks(name):
    setup = prepare_queues(queuesim.load(name))
    for policy in setup.schedulers:
        agree(setup, policy, stops=[30, 300])


@pytest.mark.slow
def test_whole_runs_are_identical():
    changes = {"simulate.horizon": 1500, "simulate.replications": 3, "learn.budget": 5000}
    scenario = queuesim.load("dwell", changes | {"learn.dwell": 2})
    slow, fast = (queuesim.run(scenario, engine=e).document for e in ("simpy", "compiled"))
    assert (slow.pop("engine"), fast.pop("engine")) == ("simpy", "compiled")
    assert slow == fast


@pytest.mark.slow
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
