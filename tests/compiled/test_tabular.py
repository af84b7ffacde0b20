from dataclasses import replace

import numpy as np
import pytest

from queuesim.compiled import tabular
from queuesim.compiled.tabular import TabularEngine
from queuesim.learners.problems.problem import NO_QUEUES
from queuesim.model.streams import children, root
from queuesim.model.tabular import Mdp

PURE = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])
# Action 0 goes to state 0. Action 1 enters state 1 half the time, and stays there for certain.
CLIMB = Mdp(
    transitions=[[[1, 0], [0.5, 0.5]], [[1, 0], [0, 1]]], rewards=[[0, 0], [3, 3]]
).tabular()


def keys(count):
    return children(root(1), np.arange(count))


def rewards(weights, keys, length, discount=None, dwell=1, skip=0, model=CLIMB, controllers=PURE):
    """The discounted total, or else the average from step `skip` on."""
    engine = TabularEngine(NO_QUEUES, model, controllers, np.ones(len(controllers)), dwell)
    walks = engine.start(keys, discount or 1)
    walks.set_params(np.array(weights, float))
    walks.advance(skip)
    before = walks.totals.cost(NO_QUEUES)
    walks.advance(length)
    return (before - walks.totals.cost(NO_QUEUES)) / (1 if discount else length - skip)


def run(weights, count, *arguments, **options):
    return rewards([weights] * count, keys(count), *arguments, **options)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 4 * samples.std() / np.sqrt(len(samples))


def test_the_average_of_a_mixture():
    # It climbs with probability 0.3 and falls with probability 0.4.
    assert_mean(run([0.4, 0.6], 400, 1_000, None, skip=50), 3 * 0.3 / 0.7)


def test_the_discounted_total():
    # At step t it is up with probability 1 − 2⁻ᵗ.
    assert_mean(run([0.0, 1], 4_000, 300, 0.9), 3 * (1 / 0.1 - 1 / 0.55))


def test_a_controller_is_kept_for_its_dwell():
    assert_mean(run([0.5, 0.5], 20_000, 3, None, dwell=2, skip=2), 3 * 0.5 * 0.75)
    assert_mean(run([0.5, 0.5], 20_000, 3, None, dwell=1, skip=2), 3 * (0.25 * 0.5 + 0.75 * 0.25))


def test_the_first_state_is_drawn():
    assert_mean(
        run([1.0, 0], 4_000, 1, None, model=replace(CLIMB, start=np.array([0.8, 0.2]))), 0.6
    )


def test_noisy_rewards_are_coins_under_a_randomised_controller():
    arms = Mdp(transitions=[[[1], [1]]], rewards=[[0.9, 0.1]], noise="bernoulli").tabular()
    found = run([1], 10_000, 1, model=arms, controllers=np.array([[[0.25, 0.75]]]))
    assert set(found) == {0, 1}
    assert_mean(found, 0.3)


def test_equal_keys_meet_equal_numbers():
    weights = np.array([[0.5, 0.5], [0.5, 0.5], [0.49, 0.51], [0.5, 0.5]])
    same, again, nearby, other = rewards(weights, keys(2)[[0, 0, 0, 1]], 999)
    assert same == again != other
    assert nearby > same  # on common numbers, climbing more often can only help


@pytest.mark.parametrize("discount", [None, 0.99])
def test_returning_to_python_changes_nothing(discount, monkeypatch):
    whole = run([0.5, 0.5], 3, 100, discount, dwell=3, skip=10)
    monkeypatch.setattr(tabular, "STEPS_A_CALL", 21)
    assert run([0.5, 0.5], 3, 100, discount, dwell=3, skip=10) == pytest.approx(whole, rel=1e-12)


def test_weights_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="shape"):
        run([0.2, 0.3, 0.5], 2, 10, None)
