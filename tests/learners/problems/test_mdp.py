import numpy as np
import pytest
from online_domains import bundled

from queuesim.errors import InputError
from queuesim.learners.problems.problem import BudgetSpent, Problem
from queuesim.model.streams import root

EVEN = np.array([0.5, 0.5])


def problem(name="non_concave", seed=0):
    return Problem(root(seed), mdp=bundled(name))


@pytest.mark.parametrize(("first", "sixteenths"), [(1, 1), (0, 9), (0.5, 4)])
def test_rollouts_and_the_model_show_that_the_value_is_not_concave(first, sixteenths):
    weights, value = np.array([first, 1.0 - first]), 0.9 * sixteenths / 16
    totals = problem().rollouts(np.tile(weights, (20_000, 1)), 5, np.arange(20_000), 0.9)
    assert abs(totals.mean() - value) < 4 * totals.std() / np.sqrt(len(totals))
    chain, rewards = problem().model().chain(np.tile(weights, (5, 1)))
    assert np.linalg.solve(np.eye(5) - 0.9 * chain.toarray(), rewards)[0] == pytest.approx(value)


def test_a_rollout_depends_on_its_seed_and_trial_alone():
    def totals(seeds, trial=0):
        weights = np.full((len(seeds), 3), 1 / 3)
        return problem("bandit", trial).rollouts(weights, 50, np.array(seeds), 0.9)

    first, second, third = totals([4, 5, 4])
    assert first == third != second
    assert totals([5])[0] == second != totals([5], trial=1)[0]


def test_every_step_is_counted_and_held_to_the_budget():
    counted = problem()
    counted.rollouts(np.tile(EVEN, (3, 1)), 10, np.arange(3))
    counted.play(EVEN)
    run = counted.trajectory(controllers=True)
    run.play(np.tile(EVEN, (5, 1)), 100)
    assert counted.slots == 131
    counted.budget = 131
    with pytest.raises(BudgetSpent):
        counted.play(EVEN)
    with pytest.raises(BudgetSpent):
        run.play(np.tile(EVEN, (5, 1)), 10**12)


@pytest.mark.parametrize(
    "ask",
    [
        lambda p: p.rollouts(np.zeros((1, 0)), 1, np.arange(1)),
        lambda p: p.play(np.zeros(0)),
        lambda p: p.model(),
        lambda p: p.trajectory(controllers=True),
    ],
)
def test_mixing_needs_controllers(ask):
    with pytest.raises(InputError, match=r"\[mdp.controllers\]"):
        ask(problem("riverswim"))


@pytest.mark.parametrize("weights", [[1.0], [0.5, 0.6], [2, -1], [np.nan, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights must"):
        problem().play(np.array(weights))
