import json
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import SERVE, scenario
from released import pinned

import queuesim
from queuesim.experiments import training
from queuesim.experiments.candidates import Candidates
from queuesim.findings import silent
from queuesim.setup import prepare_queues


class Given(queuesim.Learner):
    """Each trial answers with one of these weights, at random."""

    choices: list[list[float]]

    def learn(self, problem, rng):
        yield queuesim.Record(weights=np.array(self.choices[rng.integers(len(self.choices))]))


def run(choices, schedulers=SERVE, trials=1, rates=(0.3, 0.4), **keys):
    learn = {"method": Given, "choices": choices, "trials": trials}
    return queuesim.run(scenario(rates, schedulers, 1e4, 10, learn=learn, **keys))


def cost(result, name="learned"):
    return result.document["policies"][name]["cost"]


def test_trials_at_two_optima_are_not_averaged():
    """Each order is good alone, but a mixture of the two keeps the server moving."""
    orders = [{"kind": "priority", "name": o[0], "order": o} for o in (["q1", "q2"], ["q2", "q1"])]
    ends = [[0.999, 0.001], [0.001, 0.999]]
    result = run(ends, orders, 8, (0.2, 0.2), server={"switchover": 1})
    assert max(result.document["learning"]["weights"].values()) == 0.999
    assert cost(result)["mean"] < 1.02 * result.trials["cost"].median()
    assert any("the trials disagree" in note for note in result.notes)


def test_trials_that_agree_are_averaged():
    result = run([[0.44, 0.56], [0.45, 0.55]], trials=8)
    mean = result.weights.query("scheduler == 'serve_q1'")["weight"].mean()
    assert 0.44 < mean < 0.45
    assert result.document["learning"]["weights"]["serve_q1"] == pytest.approx(mean)
    assert not any("disagree" in note for note in result.notes)


def test_a_learner_s_interval_takes_in_the_variation_between_trials():
    result = run([[0.36, 0.64], [0.445, 0.555]], trials=6)
    trials, found = result.trials["cost"], cost(result)
    assert trials.round(6).nunique() == 2
    assert found["high"] >= trials.mean() + 2.57 * trials.sem()  # Student's t for 6
    assert found["low"] < found["mean"] < trials.max()


def test_a_better_scheduler_is_kept():
    result = run([[0.45, 0.45, 0.1]], [*SERVE, "lqf"])
    learning = result.document["learning"]
    assert cost(result) == cost(result, "lqf")
    assert (learning["kept"], learning["slots"]) == ("lqf", 0)
    assert learning["choosing_slots"] > 0
    assert any("lqf did better" in note for note in result.notes)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"mixture": "gated"}, {"tune": "index"}])
def test_spsa_on_a_tiny_budget_is_no_step_back(keys):
    case = queuesim.load("path_graph", {"learn": {"budget": 100} | keys, "simulate.horizon": 5000})
    result = queuesim.run(case)
    assert cost(result) == cost(result, "max_weight")
    assert result.document["learning"]["weights"] == {"max_weight": 1, "lqf": 0}


def test_a_scheduler_that_starves_a_quiet_queue_is_not_kept():
    """Over the horizon it is the cheaper, but its backlog grows without end."""
    result = run([[0.7, 0.3]], rates=(0.6, 0.002), each={"cost": (10, 0.1)})
    assert cost(result, "serve_q1")["mean"] < cost(result)["mean"]
    assert result.document["learning"]["kept"] is None


def test_on_an_mdp_a_better_controller_is_kept():
    learn = {"method": Given, "choices": [[0.5, 0.5]]}
    policies = queuesim.run(queuesim.load("non_concave", {"learn": learn})).document["policies"]
    rewards = [policy["reward"]["mean"] for policy in policies.values()]
    assert policies["learned"]["reward"]["mean"] == max(rewards) > min(rewards)


@pytest.mark.parametrize("name", ["switch-over and a gate", "continuous switch-over and a gate"])
def test_before_choosing_a_gate_is_the_released_one(name):
    setup = prepare_queues(pinned.CASES[name]())
    candidates = Candidates(setup)
    candidates.add("learned", training.train(setup, "learned", 1, silent)[0].answer)
    released = json.loads(Path(pinned.__file__).with_name("format1.json").read_text())
    found = candidates.judge("learned", silent).document["cost"]["mean"]
    assert found == pytest.approx(released["numbers"][name]["learned"]["means"][0], rel=1e-10)


def test_curves_count_every_slot_and_end_at_the_answer():
    rivals = [{"name": "by_index", "tune": "index", "budget": 1e5}]
    learn = {"budget": 1e5, "trials": 2, "compare": rivals}
    result = queuesim.run(scenario((0.3, 0.4), SERVE, 1e4, 10, learn=learn))
    ends = result.curves.groupby(["policy", "trial"]).last()
    learning = result.document["learning"]
    assert ends.loc["learned", "slots"].max() == learning["slots"] + learning["choosing_slots"] // 2
    assert ends.loc["learned", "cost"].tolist() == pytest.approx([2.9967] * 2, rel=0.08)
    assert ends.loc["by_index", "cost"].tolist() == pytest.approx([1.1] * 2, rel=0.04)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"weights": "abc"}, "weights = 'abc', which must be an array"),
        ({"dwell": "x"}, "dwell = 'x', which must be a number"),
        ({"dwell": 1.5}, "make no policy"),
        ({"value": [1, 2]}, "value = .* must be a number"),
        ({"round": "a"}, "round = 'a'"),
        (None, "raised SystemExit"),
    ],
)
def test_a_learner_s_faults_are_named(fields, cause):
    class Faulty(queuesim.Learner):
        def learn(self, problem, rng):
            yield queuesim.Record(**{"weights": [0.5, 0.5]} | (fields or sys.exit(0)))

    with pytest.raises(queuesim.InputError, match=f"learner Faulty .*{cause}"):
        queuesim.run(scenario((0.3, 0.4), SERVE, 100, learn=Faulty))


def test_compared_learners_are_ranked_by_their_means_over_trials():
    """One is optimal now and then, and otherwise poor. The other is always fair."""
    steady = {"name": "steady", "method": Given, "choices": [[0.5, 0.5]]}
    learn = {"method": Given, "choices": [[0.445, 0.555], [0.25, 0.75]], "trials": 6}
    each = {"buffer": 12, "drop_cost": 30}
    case = scenario((0.3, 0.4), SERVE, 1e4, 10, each=each, learn=learn | {"compare": [steady]})
    result = queuesim.run(case)
    trials = result.trials.query("policy == 'learned'")["cost"]
    assert trials.min() < cost(result, "steady")["mean"] < trials.mean()
    assert cost(result)["mean"] == pytest.approx(trials.mean())
    assert cost(result)["high"] > trials.mean() + 2.57 * trials.sem()
    assert result.document["best"] == "steady"
    exact = result.document["exact"]
    assert result.curves.query("policy == 'steady'")["cost"].max() == exact["steady"]["cost"]
    assert result.curves["cost"].min() > exact["optimal"]["cost"]
    (legend,) = result.figures()["curves"].legends
    assert "the optimum" in [text.get_text() for text in legend.texts]
