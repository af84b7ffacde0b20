from functools import partial

import numpy as np
import pytest
from online_domains import bundled, gain, gap_regret, queues, records
from pydantic import ValidationError

from queuesim.errors import InputError
from queuesim.learners import online, scopt
from queuesim.learners.problems.goal import Goal
from queuesim.learners.problems.problem import Problem
from queuesim.learners.psrl import Psrl
from queuesim.learners.scal import Scal, Ucrl2
from queuesim.model.streams import root
from queuesim.model.tabular import Mdp

EACH = pytest.mark.parametrize(
    "make", [Ucrl2, partial(Ucrl2, intervals="hoeffding"), partial(Scal, span=2), Psrl]
)


@pytest.mark.slow
def test_a_tighter_span_bound_loses_less():
    mdp = bundled("three_state")
    two, five, ten = (gap_regret(Scal(span=span), mdp) for span in (2, 5, 10))
    assert two < 5_000
    assert two < five < ten
    assert gap_regret(Ucrl2(), mdp) >= 5 * two


def test_only_scal_copes_with_an_infinite_diameter():
    mdp = bundled("three_state_d0")
    assert gap_regret(Ucrl2(), mdp) > 100_000
    assert gap_regret(Scal(span=2), mdp) < 5_000


@pytest.mark.slow
def test_scal_beats_ucrl2_on_larger_queues():
    scal = gap_regret(Scal(span=10, shrink=0.05, support="known"), queues(5))
    assert scal < 12_000
    assert gap_regret(Ucrl2(shrink=0.05, support="known"), queues(5)) >= 2.5 * scal


@pytest.mark.parametrize(
    ("learner", "mdp", "most"),
    [
        (Ucrl2(shrink=0.05), bundled("riverswim"), 1_500),
        (Ucrl2(shrink=0.05), queues(3), 7_500),
        (Psrl(), bundled("riverswim"), 1_000),
        (Psrl(), queues(3), 1_000),
    ],
)
@pytest.mark.slow
def test_a_million_steps_lose_little(learner, mdp, most):
    assert gap_regret(learner, mdp) < most


def test_the_greedy_option_survives_too_small_a_span():
    mdp = bundled("three_state")
    assert gap_regret(Scal(span=0.5), mdp, 3) > 10 * gap_regret(Scal(span=0.5, greedy=True), mdp, 3)


@pytest.mark.parametrize("support", ["unknown", "known"])
def test_the_intervals_follow_their_formulas(support):
    run = Problem(root(0), mdp=bundled("three_state")).trajectory()
    run.play(np.array([[1, 0], [1, 0], [0, 1]]), 50_000)
    possible = run.support | ~run.allowed[..., None] | (support == "unknown")
    n, odds = run.visits[2, 1], 2 * 2 * 50_001 / 0.1
    b, mean, p = np.log(3 * odds), run.reward_sums[2, 1] / n, run.moves[2, 1] / n

    def bernstein(variance):
        return np.sqrt(7 * b * variance / n) + 24.5 * b / (3 * (n - 1))

    box = Ucrl2(shrink=0.5, delta=0.1).plausible(run, possible)
    assert box.high_rewards[2, 1] - mean == pytest.approx(
        bernstein(mean * (1 - mean) * n / (n - 1))
    )
    assert box.lower[2, 1, 0] == pytest.approx(p[0] - bernstein(p[0] * (1 - p[0])))
    assert box.upper[2, 1, 2] == pytest.approx(bernstein(0) * (support == "unknown"))
    ball = Ucrl2(shrink=0.5, delta=0.1, intervals="hoeffding").plausible(run, possible)
    assert ball.high_rewards[2, 1] - mean == pytest.approx(0.5 * np.sqrt(3.5 * b / n))
    successors = 3 if support == "unknown" else 2
    assert ball.radius[2, 1] == pytest.approx(0.5 * np.sqrt(14 * successors * np.log(odds) / n))
    for models in (box, ball):  # staying in state 2 was never tried
        assert models.high_rewards[2, 0] == 1
        assert scopt.largest(models, np.array([0.0, 1, 0]))[2, 0] == pytest.approx(successors - 2)


@EACH
def test_records_line_up_and_spend_the_budget(make):
    problem = Problem(root(0), mdp=bundled("three_state"))
    problem.budget = 5_000
    found = list(make(budget=5_000).learn(problem, np.random.default_rng(0)))
    assert [record.round for record in found] == online.checkpoints(5_000)
    assert found[-1].round == problem.slots == 5_000
    assert found[-1].note is None
    assert len(records(make(budget=1), bundled("three_state"))) == 1


@EACH
def test_checkpoints_do_not_change_the_run(make, monkeypatch):
    often = records(make(budget=20_000), bundled("riverswim"))[-1]
    monkeypatch.setattr(online, "checkpoints", lambda steps: [steps])
    (once,) = records(make(budget=20_000), bundled("riverswim"))
    assert (once.regret, once.gap_regret) == (often.regret, often.gap_regret)


@EACH
def test_unknown_support_is_not_read(make):
    problem = Problem(root(0), mdp=bundled("riverswim"))
    run = problem.trajectory()
    del run.support
    problem.trajectory = lambda: run
    assert list(make(budget=100).learn(problem, np.random.default_rng(0)))[-1].round == 100


def test_the_answer_is_good_while_the_learner_still_explores():
    *_, exploring, last = records(Ucrl2(budget=50_000), queues(3))
    assert gain(queues(3), exploring.table) < 0.8
    assert gain(queues(3), last.table) == pytest.approx(0.824771, abs=0.002)


def test_the_answer_does_not_get_stuck_where_it_has_hardly_been():
    mdp = queues(8)
    # Stuck with one queue full, the gain is under 1/2.
    assert all(gain(mdp, records(Psrl(budget=500), mdp, s)[-1].table) > 0.6 for s in range(4))


def test_unfinished_planning_is_reported():
    # The end that is never reached still looks better, so there is no single gain to converge to.
    ends = Mdp(
        transitions=[[[0, 1, 0], [0, 0, 1]], [[0, 1, 0]], [[0, 0, 1]]], rewards=[[0, 0], [0], [0]]
    )
    last = records(Ucrl2(budget=2_000, shrink=0.05, support="known"), ends)[-1]
    assert "cap of 20,000 sweeps" in last.note


@EACH
def test_a_discount_is_refused(make):
    problem = Problem(root(0), Goal(0.9), mdp=bundled("riverswim"))
    with pytest.raises(InputError, match=f"{make().title} .*discount = 0.9"):
        next(make().learn(problem, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("learner", "keys"),
    [(Scal, {}), (Scal, {"span": 0}), (Ucrl2, {"span": 2}), (Ucrl2, {"delta": 1})],
)
def test_bad_settings_are_refused(learner, keys):
    with pytest.raises(ValidationError):
        learner(**keys)
