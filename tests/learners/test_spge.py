"""The paper's experiments, on fewer trials. `benchmarks/learning.py` has all 25."""

import pytest

import queuesim


def learning(panel, **keys):
    changes = {f"learn.{key}": value for key, value in keys.items()} | {"simulate.horizon": 100}
    return queuesim.run(queuesim.load(f"figure3{panel}", changes)).document["learning"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("panel", "rounds", "trials", "name", "weight", "tolerance"),
    [
        # With two controllers, one trial's weight has a standard deviation of about 0.025.
        ("a", 2500, 12, "serve_q1", 0.5, 4 * 0.025 / 12**0.5),
        ("b", 2500, 12, "serve_q1", 0.43, 4 * 0.025 / 12**0.5),
        ("d", 3000, 8, "lqf", 0.55, 0.07),
    ],
)
def test_the_papers_weights(panel, rounds, trials, name, weight, tolerance):
    found = learning(panel, rounds=rounds, trials=trials)
    assert found["weights"][name] == pytest.approx(weight, abs=tolerance)
    assert found["slots"] == rounds * (10 * 10 * 31 + 1)


@pytest.mark.parametrize("trials", [1, 3])
def test_the_budget_is_each_trials_own(trials):
    assert 10_000 - 3101 < learning("a", budget=10_000, trials=trials)["slots"] <= 10_000
