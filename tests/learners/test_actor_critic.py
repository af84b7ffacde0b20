"""A mixture that learns while it runs, against the best shares of two queues in closed form."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agreement import agree
from support.cases import SERVE, scenario

import queuesim
from queuesim.model.streams import root
from queuesim.policies.chooser import chooser
from queuesim.setup import prepare

LEARN = {"method": "actor_critic"}


def best(rates):
    """The first queue's share, and the backlog."""
    deviations, spare = np.sqrt([r * (1 - r) for r in rates]), 1 - sum(rates)
    return rates[0] + spare * deviations[0] / deviations.sum(), deviations.sum() ** 2 / spare


def weight(result, name, start, stop=np.inf):
    rows = result.weights.query("scheduler == @name and @start < time <= @stop")
    return rows["weight"].mean()


@pytest.fixture(scope="module")
def shifted():
    """Both phases overload a queue under the other's best weights, and fill its buffer."""
    rates = [(0.2, 0.6), (0.6, 0.2)]
    tables = [{"kind": "timetable", "starts": [0, 1e5], "rates": each} for each in rates]
    return queuesim.run(scenario(tables, SERVE, 2e5, 4, {"buffer": 100}, learn=LEARN))


@pytest.fixture(scope="module")
def stored(shifted, tmp_path_factory):
    shifted.save(folder := tmp_path_factory.mktemp("stored") / "run")
    return folder


def test_it_starts_even_and_follows_the_load(shifted):
    assert (shifted.weights.query("time == 0")["weight"] == 0.5).all()
    for start, rates in (5e4, (0.2, 0.6)), (1.5e5, (0.6, 0.2)):
        share, backlog = best(rates)
        assert weight(shifted, "serve_q1", start, start + 5e4) == pytest.approx(share, abs=0.02)
        rows = shifted.timeline.query("policy == 'learned' and @start <= time < @start + 5e4")
        assert 2 * rows["backlog"].mean() == pytest.approx(backlog, rel=0.1)


def test_the_figure_draws_the_weights_against_time(shifted):
    ax = queuesim.plot.weights(shifted)
    assert len(ax.lines) == 2
    assert ax.get_xlim() == (0, 2e5)
    ax.figure.clear()


def test_its_statistics_include_what_it_paid_while_learning():
    result = queuesim.run(scenario((0.1, 0.7), SERVE, 4e4, 4, learn=LEARN))
    learned = result.document["policies"]["learned"]
    path = result.timeline.query("policy == 'learned'").groupby("time")["backlog"].sum()
    assert learned["warmup"] == 0
    assert learned["backlog"]["mean"] == pytest.approx(path.mean(), 1e-3)  # of uneven intervals
    assert learned["backlog"]["mean"] > 2 * best((0.1, 0.7))[1]


@pytest.mark.parametrize(
    ("rates", "schedulers", "keys"),
    [
        ((0.2, 0.7), [*SERVE, "lqf"], {"each": {"buffer": 5}}),
        ((0.1, 0.3), SERVE, {"server": {"switchover": 1}, "learn": LEARN | {"dwell": 2}}),
        ((0.3, 0.6), SERVE, {"time": "continuous", "each": {"cost": (3, 1)}}),
        ((1.0, 1.5), ["lqf", "oldest_first"], {"time": "continuous", "server": {"count": 3}}),
        ((0.05,) * 14, ["lqf", "serve_q14"], {}),  # more queues than the critic has groups
    ],
)
def test_the_engines_agree(rates, schedulers, keys):
    setup = prepare(scenario(rates, schedulers, **{"learn": LEARN} | keys))
    agree(setup, setup.learners["learned"]._online(setup.problem(root(0)), "learned"))


def test_both_engines_give_the_same_weights():
    case = scenario((0.2, 0.7), SERVE, 1000, 2, learn=LEARN)
    slow, fast = (queuesim.run(case, engine=engine).weights for engine in ("simpy", "compiled"))
    assert slow["weight"].nunique() > 10
    np.testing.assert_allclose(slow["weight"], fast["weight"], 1e-9)


def test_a_loaded_policy_goes_on_learning(stored):
    policy, rng, rates = queuesim.load_policy(stored), np.random.default_rng(0), (0.15, 0.6)
    lengths, choices = np.zeros(2, int), []
    for arrivals in rng.random((15_000, 2)) < rates:
        choices.append(q := policy(lengths))
        lengths[q] -= lengths[q] > 0
        lengths += arrivals
    assert rates[1] < np.mean(choices[-5000:]) < 1 - rates[0]  # so both queues are stable
    assert lengths.sum() < 50  # even weights would have left 1,500


def test_a_stored_policy_learns_again_in_another_scenario(stored):
    listed = [{"kind": "policy", "file": str(stored), "name": "again"}]
    found = queuesim.run(scenario((0.6, 0.1), listed, 1e5, 2, {"buffer": 100}))
    again = found.document["policies"]["again"]
    assert again["warmup"] == 0
    assert again["loss"]["mean"] < 0.005  # even weights lose a seventh


@pytest.fixture(scope="module")
def learner():
    setup = prepare(scenario((0.1, 0.1), [*SERVE, "lqf"], each={"buffer": (0, 9)}, learn=LEARN))
    return setup.learners["learned"]._online(setup.problem(root(0)), "learned")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 10**9)] * 2, st.floats(0, 1e12)), min_size=1))
def test_the_weights_stay_probabilities_whatever_it_is_shown(learner, states):
    mixer = chooser(learner, root(0))
    for step in range(500):
        *backlog, time = states[step % len(states)]
        mixer.draw(step, np.array(backlog), None, 0, time * step)
    weights = learner.weights_in(mixer.memory)
    assert weights.min() > 1e-5
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("numbers", [[1.0] * 11, [0.0] * 12, [-1.0] * 12, [[1.0] * 12]])
def test_damaged_constants_are_refused(stored, tmp_path, numbers):
    document = json.loads((stored / "policy.json").read_text())
    document["policy"]["numbers"] = numbers
    (path := tmp_path / "damaged.json").write_text(json.dumps(document))
    with pytest.raises(queuesim.InputError, match="do not fit an online mixture"):
        queuesim.load_policy(path)


def test_it_has_no_exact_score():
    result = queuesim.run(scenario((0.2, 0.3), SERVE, 500, 2, {"buffer": 3}, learn=LEARN))
    assert "learns while it runs" in result.document["exact"]["learned"]["reason"]


def test_it_runs_beside_a_learner_that_trains():
    learn = {"budget": 1e4, "compare": [LEARN]}
    result = queuesim.run(scenario((0.2, 0.3), SERVE, 2000, 2, learn=learn))
    assert result.document["compared"]["actor_critic"]["online"]
    assert set(result.weights["policy"]) == {"learned", "actor_critic"}


def test_it_meets_the_whole_of_a_log():
    log = {"kind": "trace", "data": pd.DataFrame({"jobs": [1, 0, 0] * 300}), "counts": "jobs"}
    result = queuesim.run(scenario((log, 0.3), SERVE, None, 2, learn=LEARN))
    assert result.weights["time"].max() >= 900
    assert result.finding.startswith("On this log, ")


def test_a_stored_policy_takes_its_constants_from_the_new_system(stored):
    listed = [{"kind": "policy", "file": str(stored), "name": "again"}]
    keys = {"each": {"cost": (9, 1)}, "time": "continuous"}
    again = prepare(scenario((0.6, 0.1), listed, **keys)).policies["again"].scheduler
    setup = prepare(scenario((0.6, 0.1), SERVE, learn=LEARN, **keys))
    fresh = setup.learners["learned"]._online(setup.problem(root(0)), "learned")
    np.testing.assert_array_equal(again.numbers, fresh.numbers)


def test_the_backlog_that_it_builds_while_learning_does_not_decide_a_verdict():
    case = scenario((0.1, 0.1), SERVE, 100, 2, learn=LEARN, sweep={"points": [[0.1, 0.8]]})
    rows = queuesim.sweep(case, jobs=1).sweep
    assert list(rows["verdict"]) == ["unstable", "unstable", "stable"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learn": LEARN | {"budget": 1000}}, "leave budget out"),
        ({"learn": LEARN | {"trials": 2}}, "learn.trials: has no effect"),
        ({"dispatchers": [{"kind": "admit", "below": 2}, "shared"]}, "turn every job away"),
        ({"scalers": ["hpa", "square_root"], "server": {"max_count": 3, "cost": 1}}, "scalers"),
    ],
)
def test_what_it_cannot_do_is_refused(keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        queuesim.run(scenario((0.2,), time="continuous", **{"learn": LEARN} | keys))


def test_it_needs_queues():
    with pytest.raises(queuesim.InputError, match="needs a scenario of queues"):
        queuesim.run(queuesim.load("bandit", {"learn": LEARN}))
