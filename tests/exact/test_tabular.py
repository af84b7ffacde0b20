"""Generated processes against dense brute force, and chains that rounding would spoil."""

import itertools

import numpy as np
import pytest
from exact_cases import Q1, Q2, dense_values, mdp, mdps, mix, system
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.sparse import csr_array, diags_array
from scipy.special import softmax

from queuesim import limits
from queuesim.errors import InputError
from queuesim.exact import QueueChain, best_mixture, evaluate, gradient, optimum
from queuesim.exact.mdp import linear
from queuesim.model.tabular import Tabular

DISCOUNTS = st.sampled_from([None, None, 0.9])


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


def everywhere(model, weights):
    return np.tile(weights, (len(model.start), 1))


@examples(120)
@given(mdps(), DISCOUNTS)
def test_the_optimum_is_the_best_of_all_policies(model, discount):
    one_hot = np.eye(len(model.transitions))
    choices = itertools.product(*map(np.flatnonzero, model.allowed))
    truth = np.max([dense_values(model, one_hot[list(c)], discount) for c in choices], axis=0)
    best = optimum(model, discount)
    assert best.value == approx(model.start @ truth, abs=1e-9)
    assert dense_values(model, best.policy, discount) == approx(truth, abs=1e-9)
    if discount is None:
        assert best.gain == approx(truth, abs=1e-9)
        assert best.gaps[best.policy > 0] == approx(0, abs=1e-9)


@examples(60)
@given(mdps(ragged=False), DISCOUNTS, st.integers(0, 99))
def test_value_and_gradient(model, discount, seed):
    def truth(theta):
        return model.start @ dense_values(model, everywhere(model, softmax(theta)), discount)

    theta = np.random.default_rng(seed).normal(size=len(model.transitions))
    value, slope = gradient(model, softmax(theta), discount)
    assert value == approx(truth(theta), abs=1e-10)
    nudges = 1e-5 * np.eye(len(theta))
    assert slope == approx([(truth(theta + n) - truth(theta - n)) / 2e-5 for n in nudges], abs=1e-7)


def test_the_gradient_of_where_the_chain_ends():
    good, bad = [0, 1, 0], [0, 0, 1]
    fork = mdp([[good, bad], [good, good], [bad, bad]], [[0, 0], [1, 1], [0, 0]])
    value, slope = gradient(fork, np.array([0.25, 0.75]), None)
    assert [value, *slope] == approx([0.25, 3 / 16, -3 / 16])


@pytest.mark.slow
@examples(20)
@given(mdps(ragged=False), DISCOUNTS)
def test_no_mixture_on_a_grid_beats_the_best(model, discount):
    weights, value = best_mixture(model, discount)
    grid = [w for w in itertools.product(range(7), repeat=len(weights)) if sum(w) == 6]
    truths = [dense_values(model, everywhere(model, w) / 6, discount) @ model.start for w in grid]
    assert max(truths) - 1e-7 <= value <= optimum(model, discount).value + 1e-9
    assert evaluate(model, everywhere(model, weights), discount).value == approx(value)


def test_the_best_mixture_beside_a_face():
    """The second controller pays more, but without the first it never gets going."""
    model = mdp([[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[0, 0], [0.5, 1]])
    weights, value = best_mixture(model, None)
    assert weights[0] > 0
    assert value == approx(1, abs=1e-5)


def test_many_controllers_and_progress():
    means, solves = np.random.default_rng(1).random(40), []
    weights, value = best_mixture(
        mdp([[[1]] * 40], [means.tolist()]), None, lambda: solves.append(1)
    )
    assert (weights[means.argmax()], value) == (1, means.max())
    assert 40 < len(solves) < 150


def walk(ups, downs, start=0):
    """A birth-and-death chain that pays its state's number."""
    count = len(ups) + 1
    moves = diags_array([ups, downs], offsets=[1, -1])
    chain = csr_array(moves + diags_array(1 - moves.sum(axis=1)))
    rewards, first = np.arange(float(count))[:, None], np.eye(1, count, start)[0]
    return Tabular((chain,), rewards, np.ones((count, 1), bool), first, (0, count))


def slope(*stretches):
    return np.concatenate([np.full(length, up) for length, up in stretches])


@pytest.mark.parametrize(
    "ups",
    [
        slope((500, 0.8)),  # the first state's mass is 1e-301
        slope((2000, 0.5)),
        slope((30, 0.1), (600, 0.6)),  # a shallow well, far from the deep one
        slope((60, 0.2), (60, 0.8)),  # two wells of equal depth, 1e36 steps apart
        slope((40, 0.2), (41, 0.8), (70, 0.2), (69, 0.8)),
    ],
)
def test_ill_conditioned_chains(ups):
    masses = softmax(np.append(0, np.log(ups / (1 - ups)).cumsum()))
    value, residual = evaluate(walk(ups, 1 - ups), np.ones((len(masses), 1)), None)
    assert value == approx(masses @ np.arange(len(masses)), rel=1e-9)
    assert residual < 1e-10


def test_a_transient_well_between_two_classes():
    ups = slope((1, 0), (49, 0.8), (50, 0.2))
    downs = np.append(1 - ups[1:], 0)
    odds = np.append(1, np.cumprod(downs[:-1] / ups[1:]))  # the gambler's ruin
    value = evaluate(walk(ups, downs, start=50), np.ones((101, 1)), None).value
    assert value == approx(100 * odds[:50].sum() / odds.sum(), rel=1e-9)


def test_wells_too_deep_for_floats_are_refused():
    ups = slope((400, 0.1), (400, 0.9))
    with pytest.raises(InputError, match="too rarely to measure"):
        evaluate(walk(ups, 1 - ups), np.ones((801, 1)), None)


def test_an_optimum_that_rounding_could_hide_is_refused():
    ups = slope((60, 0.2), (60, 0.8))
    with pytest.raises(InputError, match="cannot be compared"):
        optimum(walk(ups, 1 - ups), None)


def test_iteration_that_stalls_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FILL", 0)
    for method in ("bicgstab", "gmres"):
        monkeypatch.setattr(linear, method, lambda matrix, b, **_: (0 * b, 1))
    with pytest.raises(InputError, match="too large to factorise"):
        QueueChain(system((0.3, 0.4), 40), []).evaluate(mix([Q1, Q2], 0.5, 0.5), None)


@pytest.mark.parametrize("policy", [[[0.5, 0.4]], [[1.5, -0.5]], [[np.nan, 1]], [[1.0]]])
def test_a_malformed_policy_is_refused(policy):
    with pytest.raises(InputError, match="a policy"):
        evaluate(mdp([[[1], [1]]], [[0, 1]]), np.array(policy), None)
