import pytest
from cases import scenario

import queuesim

ORDERS = [
    {"kind": "priority", "name": "dear", "order": ["q1", "q2"]},
    {"kind": "priority", "name": "cheap", "order": ["q2", "q1"]},
]
RATES = 0.3, 0.4
BACKLOG = 1.1  # of any rule that wastes no slot


def coin(state):
    """q2 goes first with a chance of 10,000 times the param."""
    first = state.random < 1e4 * state.params[0]
    return 1 if state.lengths[1] > 0 and (first or state.lengths[0] == 0) else 0


def run(second, first=None, schedulers=ORDERS, learn=None, **keys):
    each = {"cost": (3, 1), "targets": (first, second)}
    learn = {"budget": 3e6} | (learn or {})
    return queuesim.run(scenario(RATES, schedulers, each=each, learn=learn, **keys)).document


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delay", "keys"),
    [
        (1.2, {}),
        (1.8, {}),
        (1.5, {"learn": {"mixture": "gated"}}),
        (
            1.5,
            {
                "schedulers": [{"kind": coin, "params": [0], "ranges": [[0, 1e-3]]}],
                "learn": {"tune": "coin"},
            },
        ),
    ],
    ids=["tight", "loose", "a gate", "tuned"],
)
def test_a_delay_target_holds_near_the_least_cost(delay, keys):
    found = run({"delay": delay}, **keys)
    optimum = 3 * (BACKLOG - RATES[1] * delay) + RATES[1] * delay
    assert found["policies"]["learned"]["targets"] == "met"
    assert found["policies"]["learned"]["cost"]["mean"] < 1.03 * optimum
    assert found["learning"]["slots"] <= 3e6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ({"delay_p99": 6}, {}),
        ({"delay": 1.5}, {"discount": 0.9}),
        pytest.param({"wait_p95": 8}, {"time": "continuous"}, marks=pytest.mark.slow),
        pytest.param(
            {"wait_p95": 8},
            {"time": "continuous", "learn": {"tune": "index"}},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_meets_a_target_more_cheaply_than_the_order_that_does(target, keys):
    policies = run(target, **keys)["policies"]
    assert [policies[name]["targets"] for name in policies] == ["missed", "met", "met"]
    assert policies["learned"]["cost"]["high"] < 0.95 * policies["cheap"]["cost"]["low"]


@pytest.mark.slow
def test_it_comes_back_from_far_outside_a_loss_target():
    """The loss levels off as `dear` gains weight, so the ascent runs on to that order alone."""
    each = {"cost": (5, 1), "buffer": 6, "targets": (None, {"loss": 0.01})}
    found = queuesim.run(scenario((0.45, 0.45), ORDERS, each=each, learn={})).document["policies"]
    assert found["learned"]["targets"] == "met"
    assert found["learned"]["cost"]["mean"] < 7.3  # exactly, 6.5 at the limit; `cheap` has 10.2


def test_a_target_that_does_not_bind_changes_nothing():
    assert run({"delay": 5})["learning"]["weights"]["dear"] > 0.99


def test_where_none_meets_them_it_gives_the_nearest():
    found = run({"delay": 1.2}, {"delay": 1.2})
    delays = [queue["delay"]["mean"] for queue in found["policies"]["learned"]["queues"]]
    assert delays == pytest.approx([BACKLOG / sum(RATES)] * 2, rel=0.04)
    assert found["best"] == "learned"
    assert "nearest" in found["finding"]


@pytest.mark.slow
def test_the_nearest_is_by_the_percentiles_and_not_by_the_share_of_jobs_over_them():
    """Both limits are far off, and the answer misses them by the same factor."""
    each = {"targets": ({"wait_p95": 0.5}, {"wait_p95": 2})}
    case = scenario(RATES, ORDERS, 2e4, each=each, time="continuous", learn={"budget": 1e6})
    found = queuesim.run(case).document
    first, second = (t["mean"] / t["limit"] for t in found["policies"]["learned"]["verdicts"])
    assert first == pytest.approx(second, rel=0.15)


def test_a_learner_that_ignores_targets_says_so_and_gives_way_to_an_order_that_meets_them():
    found = run({"delay": 1.2}, learn={"method": "spge", "rounds": 5})
    assert found["learning"]["kept"] == "cheap"
    assert any("no regard to the targets" in note for note in found["notes"])
