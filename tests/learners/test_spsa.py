import numpy as np
import pytest
from cases import SERVE, scenario, setup_case

import queuesim
from queuesim.exact import gradient
from queuesim.experiments import training
from queuesim.findings import silent
from queuesim.learners.ascent import softmax
from queuesim.learners.spge import one_sided
from queuesim.learners.spsa import draw_directions, two_sided
from queuesim.model.streams import root
from queuesim.setup import prepare_queues


def learned(case):
    trials = training.train(prepare_queues(case), "learned", 1, silent)
    return np.array([trial.answer.weights for trial in trials])


def excess(rates, shares):
    """The closed-form backlog over that of the best mixture; infinite if unstable."""
    rates = np.array(rates)
    backlog = (rates * (1 - rates) / (shares - rates)).sum() if (shares > rates).all() else np.inf
    return backlog / (np.sqrt(rates * (1 - rates)).sum() ** 2 / (1 - rates.sum()))


@pytest.mark.slow
def test_the_whole_grid_on_a_small_budget():
    grid = [(a / 20, b / 20) for a in range(1, 20) for b in range(1, 20 - a)]
    found = [excess(r, learned(scenario(r, SERVE, learn={"budget": 1e6}))[0]) for r in grid]
    assert len(found) == 171
    assert np.median(found) < 1.005
    assert max(found) < 1.1


@pytest.mark.slow
def test_near_capacity():
    trials = learned(scenario((0.49, 0.49), SERVE, learn={"trials": 25}))
    assert max(excess((0.49, 0.49), shares) for shares in trials) < 1.1


def test_five_queues():
    rates = (0.02, 0.08, 0.15, 0.25, 0.4)
    (shares,) = learned(scenario(rates, [f"serve_q{q}" for q in range(1, 6)], learn={}))
    assert excess(rates, shares) < 1.02


def test_it_finds_lqf_quickly():
    case = scenario(
        (0.49, 0.49), [*SERVE, "lqf"], discount=0.9, learn={"budget": 1e5, "trials": 25}
    )
    assert learned(case)[:, 2].mean() >= 0.95


def test_a_mixture_beats_priority_and_exhaustive():
    exact = queuesim.run(queuesim.load("setup_times", {"simulate.horizon": 100})).exact
    costs = exact.set_index("policy")["cost"]
    assert costs["learned"] < 1.003 * 3.677438 < min(costs["priority"], costs["exhaustive"])


@pytest.mark.slow
def test_a_gate_nears_the_optimum():
    case = setup_case(SERVE, horizon=100, learn={"mixture": "gated", "budget": 5e7})
    result = queuesim.run(case)
    assert result.document["exact"]["learned"]["cost"] < 1.02 * 3.555093
    assert result.document["learning"]["slots"] <= 5e7
    assert {"gate", "map"} <= set(result.figures())


def test_it_learns_in_continuous_time():
    each = {"service": ({"kind": "exponential", "mean": 2}, {"kind": "exponential", "mean": 0.5})}
    case = scenario((0.1, 1), SERVE, each=each, time="continuous", learn={"budget": 1e6})
    times = learned(case)[0] * [2, 0.5]
    assert (times / times.sum() > [0.2 + 0.03, 0.5 + 0.03]).all()


@pytest.mark.parametrize("sides", [1, 2])
def test_an_estimator_averages_to_the_exact_gradient(sides):
    case = scenario((0.3, 0.4), SERVE, each={"buffer": 30}, discount=0.9)
    problem, rng, theta = (
        prepare_queues(case).problem(root(1)),
        np.random.default_rng(1),
        np.zeros(2),
    )
    value, truth = gradient(problem.model(), softmax(theta), 0.9)

    def estimate():
        seeds = rng.integers(2**62, size=4000)

        def values(thetas):  # less a constant, which changes no mean and spares samples
            paired = np.tile(seeds, sides)
            return problem.rollouts(softmax(thetas), 100, paired, 0.9) - value

        if sides == 1:
            return one_sided(values, theta, 0.15, len(seeds), rng)[0]
        return two_sided(values, theta, draw_directions(rng, len(seeds), theta), 0.15)[0] / 0.3

    found = np.array([estimate() for _ in range(25)])[:, 0]
    error = found.std(ddof=1) / 5
    assert error < 0.1 * abs(truth[0])
    assert abs(found.mean() - truth[0]) < 4 * error + 0.02 * abs(truth[0])  # smoothing's bias
