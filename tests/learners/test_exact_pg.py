import subprocess
import sys

import numpy as np
import pytest
from exact_cases import Q1, Q2, mdp, mdps, system
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from queuesim.errors import InputError
from queuesim.exact import QueueChain, best_mixture, evaluate
from queuesim.learners.exact_pg import ExactPg, safe_step
from queuesim.learners.problems.problem import Problem
from queuesim.model.streams import root

FEW = settings(max_examples=10, derandomize=True, deadline=None, database=None)


def learn(model, discount, **keys):
    problem = Problem(root(0))
    problem.model, problem.model_discount = lambda: model, lambda: discount
    return list(ExactPg(**keys).learn(problem, np.random.default_rng(0)))


def bandit(means):
    return mdp([[[1]] * len(means)], [means])


def queues(cost=1):
    chain = QueueChain(system((0.3, 0.4), 5, cost=cost), [])
    return chain.tabular.over(np.array([chain.actions(Q1), chain.actions(Q2)]))


@pytest.mark.slow
@settings(FEW, max_examples=6)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=3), st.sampled_from([0.1, 0.9]))
def test_the_bound_for_one_state_holds_at_every_round(means, discount):
    """It says nothing until round 5M², so the run must be well longer."""
    records = learn(bandit(means), discount, rounds=200, step="theory")
    gaps = np.array([max(means) - record.weights @ means for record in records]) / (1 - discount)
    assert (gaps <= 5 * len(means) ** 2 / ((1 - discount) * np.arange(1, 201))).all()


def test_first_rounds_by_hand():
    first, second = learn(bandit([1, 0]), 0.5, rounds=2, step="theory")
    weight = 1 / (1 + np.exp(-2 * 0.2 * 0.25 / 0.5))
    assert (first.weights[0], first.value, first.regret) == approx((weight, 2 * weight, 1))
    assert second.regret == approx(1 + 2 * (1 - weight))
    assert safe_step(2, 0.5) == approx(1 / 35)


@FEW
@given(mdps(ragged=False), st.sampled_from([0.3, 0.9]), st.sampled_from(["theory", "search"]))
def test_the_value_never_falls(model, discount, step):
    even = evaluate(model, model.allowed / len(model.transitions), discount).value
    values = [record.value for record in learn(model, discount, rounds=15, step=step)]
    assert np.diff([even, *values]).min() >= -1e-12


@pytest.mark.parametrize("discount", [None, 0.9])
def test_the_search_finds_the_best_mixture(discount):
    weights, value = best_mixture(queues(), discount)
    records = learn(queues(), discount)
    assert records[-1].weights == approx(weights, abs=1e-4)
    assert records[-1].value == approx(value)
    assert records[-1].regret == approx(records[20].regret)


def test_the_search_reaches_a_corner():
    assert learn(bandit([0.2, 0.8, 0.7]), None)[-1].weights == approx([0, 1, 0], abs=1e-6)


def test_a_step_ignores_the_scale_of_costs():
    small, large = (learn(queues(cost), None, rounds=3, step=2)[-1] for cost in (1, 1000))
    assert small.weights[0] < 0.49
    assert (large.weights[0], large.regret) == approx((small.weights[0], small.regret))


def test_theory_needs_a_discount():
    with pytest.raises(InputError, match="needs a discount"):
        learn(queues(), None, step="theory")


def test_importing_it_loads_no_solver():
    code = "import sys, queuesim.learners.exact_pg; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "numba", "pandas"} & set(loaded)
