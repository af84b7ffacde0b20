import numpy as np
import pytest
from online_domains import bundled, gain, queues

from queuesim import limits
from queuesim.compiled import tabular
from queuesim.errors import InputError
from queuesim.learners.problems.trajectory import Trajectory
from queuesim.model.streams import root
from queuesim.model.tabular import Mdp


def start(mdp, seed=0, **options):
    return Trajectory(mdp.tabular(), root(seed), **options)


def evenly(run):
    return run.allowed / run.allowed.sum(axis=1, keepdims=True)


def test_counts_estimate_the_model():
    model = bundled("three_state").tabular()
    run = Trajectory(model, root(0))
    assert run.play(evenly(run), 200_000) == run.steps == run.visits.sum() == 200_000
    p, n = np.stack([rows.toarray() for rows in model.transitions], 1), run.visits[..., None]
    assert (np.abs(run.moves - n * p) <= 4 * np.sqrt(n * p * (1 - p))).all()
    r, n = model.rewards, run.visits
    assert (np.abs(run.reward_sums - n * r) <= 4 * np.sqrt(n * r * (1 - r))).all()
    assert np.array_equal(run.support, run.moves > 0)


def test_both_regrets_grow_by_the_lost_gain():
    runs = [start(queues(3), seed) for seed in range(10)]
    for run in runs:
        run.play(evenly(run), 100_000)
    lost = 0.824771 - gain(queues(3), evenly(runs[0]))
    for rates in np.array([(run.regret, run.gap_regret) for run in runs]).T / 100_000:
        assert abs(rates.mean() - lost) < 4 * rates.std(ddof=1) / np.sqrt(len(rates))


def test_rewards_are_scaled():
    run = start(Mdp(transitions=[[[1], [1], [1]]], rewards=[[-10, 0, 30]]))
    run.play(np.array([[0, 1, 0]]), 8)
    assert (run.reward_sums[0, 1], run.reward_squares[0, 1]) == (2, 0.5)
    assert (run.regret, run.gap_regret) == pytest.approx((6, 6))


def test_a_wrong_turn_for_good_keeps_costing():
    ends = Mdp(
        transitions=[[[0, 1, 0], [0, 0, 1]], [[0, 1, 0]], [[0, 0, 1]]],
        rewards=[[0, 0], [0.25], [1]],
    )
    run = start(ends)
    run.play(np.array([[1, 0]] * 3), 1_000)
    assert (run.regret, run.gap_regret) == pytest.approx((750, 750), abs=1)


def test_controllers_draw_their_own_actions():
    arms = Mdp(transitions=[[[1], [1]]], rewards=[[0, 1]])
    run = start(arms, controllers=np.array([[[0.5, 0.5]], [[0.2, 0.8]]]))
    run.play(np.array([[1, 0]]), 10_000)
    assert run.reward_sums[0, 0] == run.reward_squares[0, 0] == pytest.approx(5_000, abs=4 * 50)
    assert run.gap_regret == pytest.approx(3_000)  # against the best controller, not the best arm


def test_an_episode_stops_before_a_pair_passes_its_limit():
    spent = []
    run = start(bundled("riverswim"), spend=spent.append)
    taken = run.play(evenly(run), 10_000, np.full((6, 2), 7))
    assert run.visits.max() == 7
    assert taken == run.steps == sum(spent)
    assert run.visits[run.state].max() == 7


def test_how_steps_are_split_changes_nothing(monkeypatch):
    whole, pieces = start(queues(3)), start(queues(3))
    whole.play(evenly(whole), 1_000)
    monkeypatch.setattr(tabular, "STEPS_A_CALL", 7)
    for steps in (1, 0, 499, 500):
        pieces.play(evenly(pieces), steps)
    assert np.array_equal(whole.moves, pieces.moves)


def test_observations_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        start(queues(1)).visits[0, 0] = 1


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([[1, 0]], "shape"),
        ([[1, 0], [1, 0], [0.5, 0.6]], "sum to 1"),
        ([[1, 0], [1, 0], [2, -1]], "sum to 1"),
        ([[1, 0], [1, 0], [np.nan, 1]], "sum to 1"),
        ([[0.5, 0.5]] * 3, "allowed"),
    ],
)
def test_bad_policies_are_refused(policy, message):
    with pytest.raises(InputError, match=message):
        start(bundled("three_state")).play(policy, 1)


@pytest.mark.parametrize(
    ("states", "actions"), [(limits.ONLINE_STATES + 1, 1), (1, limits.ONLINE_PAIRS + 1)]
)
def test_large_models_are_refused(states, actions):
    row = [1] + [0] * (states - 1)
    with pytest.raises(InputError, match="too many to learn online"):
        start(Mdp(transitions=[[row] * actions] * states, rewards=[[0] * actions] * states))
