"""The solver against the simulators, on generated small networks."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import queuesim
from queuesim.exact import Network, QueueChain
from queuesim.model.streams import children, root
from queuesim.policies.policy import Mixture
from queuesim.setup import prepare

means = st.sampled_from([0.5, 1, 2])
exponentials = means.map(lambda mean: {"kind": "exponential", "mean": mean})


def odd_one_out(state):
    """A user's rule that reads what only several servers have."""
    if state.server % 2 and state.backlog[0] > state.lengths[0]:
        return queuesim.IDLE
    return int(np.argmax(state.lengths * state.rates)) if state.random < 0.8 else 0


@st.composite
def small_networks(draw, continuous):
    names = [f"q{q + 1}" for q in range(draw(st.integers(1, 3)))]
    queues = []
    for _ in names:
        buffer = draw(st.integers(1, 5 - len(names)))
        queue = {"buffer": buffer, "initial": draw(st.integers(0, buffer))}
        queue |= {"cost": draw(st.integers(1, 3)), "drop_cost": draw(st.integers(0, 4))}
        if onward := draw(st.lists(st.sampled_from(names), unique=True, max_size=2)):
            queue["next"] = dict.fromkeys(onward, 0.4)
        bursts = {"kind": "on_off", "rate": 0.8, "on": 2, "off": 3}
        batches = {"kind": "poisson", "rate": 0.7}
        queue["arrivals"] = draw(st.sampled_from([0.2, 0.4, 0.6, 0.9, 0.3, bursts, batches]))
        if continuous:
            queue |= {"service": draw(exponentials), "patience": draw(st.none() | exponentials)}
        else:
            queue |= {key: draw(st.sampled_from([1, 1, 0.6])) for key in ("success", "connected")}
        queues.append(queue)
    pools, servers = draw(st.integers(1, 2)), []
    for p in range(pools):
        serves = [*names[p::pools], draw(st.sampled_from(names))]
        moves = exponentials if continuous else st.integers(1, 2)
        servers.append(
            {
                "count": draw(st.integers(1, 1 if p else 2)),
                "serves": {name: draw(st.sampled_from([1, 0.5])) for name in serves},
                "preemptive": continuous and draw(st.booleans()),
                "switchover": draw(st.just(0) | st.just(0) | moves),
            }
        )
    kinds = ["lqf", "max_weight", "c_mu", "max_pressure", "exhaustive", "serve_q1"]
    entries = [{"kind": kind} for kind in kinds] + [
        {"kind": "odd_one_out", "function": odd_one_out},
        {"kind": "lqf", "ties": "random"},
        {"kind": "random", "shares": [1 / len(names)] * len(names)},
        {"kind": "priority", "order": names[::-1]},
    ]
    chosen = draw(st.lists(st.sampled_from(entries), min_size=2, max_size=2))
    groups = st.lists(st.sampled_from(names), min_size=1, max_size=2, unique=True)
    return queuesim.Scenario(
        time="continuous" if continuous else "slotted",
        discount=draw(st.sampled_from([None, 0.9])),
        queues=queues,
        servers=servers,
        conflicts=draw(st.none() | st.lists(groups, min_size=1, max_size=1)),
        schedulers=[entry | {"name": f"s{i}"} for i, entry in enumerate(chosen)],
        mixtures={"mix": {"s0": 0.3, "s1": 0.7}},
    )


def simulated(setup, policy):
    """The cost and its standard error. The long run leaves out a start."""
    system, discount = setup.system, setup.scenario.discount
    replications, warm, span = (12, 30, 300) if setup.engine == "simpy" else (200, 200, 1000)
    if discount:
        replications, warm, span = 4 * replications, 0, 100
    keys = children(root(1), np.arange(replications))
    simulation = setup.open(system, setup.policy_with(policy)).start(keys, discount or 1.0)
    simulation.advance(warm)
    before = simulation.totals.cost(system).copy()
    simulation.advance(warm + span)
    costs = (simulation.totals.cost(system) - before) / (1 if discount else span)
    return costs.mean(), costs.std(ddof=1) / replications**0.5


def check(scenario, engine):
    setup = prepare(scenario, engine)
    network, mix = Network(setup.system, scenario.discount), setup.policies["mix"].scheduler
    shape = len(setup.system.queues), 1 + 2 * len(setup.system.queues), 2
    gate = Mixture("gate", mix.parts, np.random.default_rng(0).normal(size=shape), "gated")
    best = network.optimum()
    costs = {policy: network.evaluate(policy).cost for policy in (mix, gate)}
    # The process whose actions are the schedulers must hold a draw as the mixture does.
    together = network.chain(mix.parts).evaluate(mix.numbers, scenario.discount)
    assert together.cost == pytest.approx(costs[mix], rel=1e-8)
    if not any(queue.patience for queue in scenario.queues):
        assert best.found.cost <= min(costs.values()) * (1 + 1e-9)
    if best.scheduler:
        costs[best.scheduler] = network.evaluate(best.scheduler).cost
        assert best.started or costs[best.scheduler] == pytest.approx(best.found.cost, rel=1e-8)
    for policy, cost in costs.items():
        mean, error = simulated(setup, policy)
        assert abs(mean - cost) <= 5 * error + 2e-3 * cost, policy.name


def examples(count):
    return settings(
        max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
@examples(8)
@given(st.data())
def test_the_compiled_engine_agrees(continuous, data):
    check(data.draw(small_networks(continuous)), "compiled")


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
@examples(8)
@given(st.data())
def test_simpy_agrees(continuous, data):
    check(data.draw(small_networks(continuous)), "simpy")


@pytest.mark.parametrize("discount", [None, 0.9])
def test_both_chains_of_one_server_agree(discount):
    bursts = {"kind": "on_off", "rate": 0.5, "on": 2, "off": 3}
    queues = [
        {"arrivals": bursts, "buffer": 4, "drop_cost": 3, "connected": 0.7, "initial": 2},
        {"arrivals": {"kind": "poisson", "rate": 0.3}, "buffer": 3, "success": 0.8, "cost": 2},
    ]
    keys = {"queues": queues, "schedulers": ["c_mu", "exhaustive"], "server": {"switchover": 2}}
    scenario = queuesim.Scenario(**keys, discount=discount)
    setup, solved = prepare(scenario), queuesim.solve(scenario).document["policies"]
    network, chain = Network(setup.system, discount), QueueChain(setup.system, setup.parts)
    assert network.optimum().found.cost == pytest.approx(solved["optimal"]["cost"], rel=1e-9)
    for policy in setup.parts:
        ours, theirs = network.evaluate(policy), chain.evaluate(policy, discount)
        assert [ours.cost, *ours.drops] == pytest.approx([theirs.cost, *theirs.drops], rel=1e-9)
