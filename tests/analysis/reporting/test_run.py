"""A run's finding, from made-up records."""

import pytest

from queuesim.analysis.reporting.run import finding

SCENARIO = {"queues": [{"name": "q1"}], "labels": {"job": "call"}}


def about(mean, half=0.0):
    return {"mean": mean, "low": mean - half, "high": mean + half}


def policy(cost, behind=0.0, half=0.1, loss=0.0, **keys):
    difference = about(behind, half if behind else 0)
    measures = {"cost": about(cost, half), "difference": difference, "loss": about(loss)}
    return {"status": "stable", "queues": [{"name": "q1"}], **measures, **keys}


def said(policies, **keys):
    run = {"policies": policies, "best": next(iter(policies)), "learning": None, "unit": 1.0}
    return finding(run | keys, SCENARIO)


def learning(kept=None):
    return {"weights": {"a": 0.5, "b": 0.5}, "dwell": 1, "kept": kept}


@pytest.mark.parametrize(
    ("verdict", "within", "words"),
    [
        ("missed", 0.762, "a misses the target on the wait: 76% within 20 s, against 80%."),
        ("met", 0.821, "a meets the target on the wait: 82% within 20 s, against 80%."),
        (
            "unclear",
            0.801,
            "It is unclear whether a meets the target on the wait: 79.8% to 80.4% within 20 s, "
            "against 80%. The value is too near the limit to tell; a longer run may decide it.",
        ),
    ],
)
def test_a_percentile_is_told_as_a_share_of_all_jobs_with_the_loss(verdict, within, words):
    target = {"queue": None, "metric": "wait_p80", "limit": 20, "mean": None, "verdict": verdict}
    target |= {"within": within, "within_low": within - 0.003, "within_high": within + 0.003}
    only = policy(3, loss=0.12, targets=verdict, verdicts=[target | {"needed": 0.8}])
    assert said({"a": only}) == f"{words} 12% of all calls are lost."


def test_a_replay_is_said_to_be_of_this_log():
    assert said({"a": policy(3, half=0)}, replay=True) == (
        "On this log, a has 3 calls in the system."
    )
    learned = said({"learned": policy(3, half=0)}, replay=True, learning=learning())
    assert learned.startswith("On this log's held-out end, ")


@pytest.mark.parametrize("order", [("learned", "a", "b"), ("a", "learned", "b")])
@pytest.mark.parametrize("kept", ["a", None])
def test_a_learner_that_came_to_its_start_does_not_tie_with_it(order, kept):
    policies = {"learned": policy(3), "a": policy(3), "b": policy(4, 1)}
    assert said({name: policies[name] for name in order}, learning=learning(kept)) == (
        "a is best, with 3 calls in the system (95% interval 2.9 to 3.1). "
        "Learning found nothing better than the policies that it started from."
    )


def test_a_learner_of_its_own_can_tie():
    text = said({"a": policy(3), "learned": policy(3.01, 0.01)}, learning=learning())
    assert text.startswith("a and learned cannot be told apart as the best")


def test_the_best_is_the_documents_and_a_cheaper_policy_is_explained():
    starving = policy(1, -2, loss=0.4, sheds=True, queues=[{"name": "q2", "starved": True}])
    text = said({"a": policy(3), "b": policy(2.99, -0.01, loss=0.2, sheds=True), "c": starving})
    assert text.startswith("a is best, with 3 calls")
    assert text.endswith("b is cheaper only by losing more calls; c starves q2.")


@pytest.mark.parametrize(
    "keys", [{"status": "unstable"}, {"heavy_tail": "infinite"}, {"heavy_tail": "inestimable"}]
)
def test_a_cost_that_tells_only_the_horizon_is_not_given(keys):
    assert "777" not in said({"a": policy(777, **keys)})
