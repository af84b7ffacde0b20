import numpy as np
import pytest
from online_domains import bundled, records

from queuesim.errors import InputError
from queuesim.learners import bandit_pg
from queuesim.learners.bandit_pg import BanditPg
from queuesim.learners.problems.problem import Problem
from queuesim.model.streams import root
from queuesim.model.tabular import Mdp


@pytest.mark.slow
def test_each_tenfold_of_rounds_adds_the_same_regret(monkeypatch):
    monkeypatch.setattr(bandit_pg, "checkpoints", lambda _: [10**4, 10**5, 10**6])
    trials = [records(BanditPg(rounds=1e6, step=0.25), bundled("bandit"), s) for s in range(30)]
    added = np.diff([[record.gap_regret for record in trial] for trial in trials])
    # A losing controller's log weight falls as −ln t, by α·r* − r·ln(1 + α) for each draw of it.
    expected = np.log(10) * sum((0.8 - r) / (0.25 * 0.8 - r * np.log(1.25)) for r in (0.6, 0.4))
    error = added.std(axis=0, ddof=1) / np.sqrt(len(added))
    assert (error < expected / 6).all()
    assert (np.abs(added.mean(axis=0) - expected) < 4 * error).all()
    assert min(trial[-1].weights[0] for trial in trials) > 0.99


def test_one_round_follows_the_update_rule():
    sure = Mdp(transitions=[[[1]]], rewards=[[0.5]], controllers={k: [[1]] for k in "abcd"})
    seen = {
        tuple(records(BanditPg(rounds=1, step=0.8), sure, s)[0].weights.round(9)) for s in range(40)
    }
    assert seen == {
        (0.55, 0.15, 0.15, 0.15),
        (0.15, 0.35, 0.25, 0.25),
        (0.15, 0.25, 0.35, 0.25),
        (0.15, 0.25, 0.25, 0.35),
    }


def test_weights_stay_probabilities_with_the_largest_step():
    weights = np.array([r.weights for r in records(BanditPg(step=0.999), bundled("bandit"))])
    assert weights.min() > 0
    assert weights.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "rounds"),
    [({"rounds": 500, "budget": 70}, 70), ({"rounds": 50, "budget": 70}, 50), ({"budget": 9}, 9)],
)
def test_the_budget_limits_the_rounds(keys, rounds):
    assert records(BanditPg(**keys), bundled("bandit"))[-1].round == rounds


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("non_concave", "one state, not 5"),
        ("riverswim", "controllers"),
    ],
)
def test_refusals(name, message):
    problem = Problem(root(0), mdp=bundled(name))
    with pytest.raises(InputError, match=message):
        next(BanditPg().learn(problem, np.random.default_rng(0)))
