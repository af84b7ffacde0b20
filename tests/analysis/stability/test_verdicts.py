import pytest
from cases import SERVE, scenario

import queuesim
from queuesim.experiments.probes import bisect

SHARES = [{"kind": "random", "shares": [0.1, 0.9]}]


def verdicts(schedulers, points, **keys):
    case = scenario((0.1, 0.1), schedulers, 100, 2, sweep={"points": points}, **keys)
    return queuesim.sweep(case, jobs=1).sweep


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schedulers", "inside", "outside"),
    [
        (SHARES, [[0.09, 0.5], [0.05, 0.89], [0.09, 0.89]], [[0.105, 0.5], [0.05, 0.905]]),
        (["lqf"], [[0.495, 0.495], [0.1, 0.89]], [[0.5, 0.505], [0.905, 0.1]]),
    ],
)
def test_close_to_the_boundary(schedulers, inside, outside):
    table = verdicts(schedulers, inside + outside, each={"buffer": 10})
    assert list(table["verdict"]) == ["stable"] * len(inside) + ["unstable"] * len(outside)
    assert table["verdict"].equals(table["theory"])
    assert (table["backlog"] <= 20).all()


def test_slots_go_where_the_answer_is_unclear():
    table = verdicts(["lqf"], [[0.2, 0.2], [0.9, 0.9], [0.5, 0.5]])
    assert list(table["slots"]) == [2**14, 2**14, 2**20]
    assert table["verdict"][2] == "undecided"


def test_a_scheduler_that_waits_for_a_long_queue_is_stable():
    def patient(state):
        return 0 if state.lengths[0] > 400 else 1

    assert list(verdicts([patient], [[0.02, 0.3]])["verdict"]) == ["stable"]


def test_continuous_time():
    each = {"service": {"kind": "gamma", "mean": 0.1, "scv": 0.5}}
    table = verdicts(["lqf"], [[4, 5], [5, 6]], each=each, time="continuous")
    assert list(table["verdict"]) == ["stable", "unstable"]


@pytest.mark.parametrize("band", [0, 0.03])
def test_bisection_brackets_the_undecided_band(band):
    def verdict(load):
        return "stable" if load < 0.61 - band else "undecided" if load < 0.61 + band else "unstable"

    low, high = bisect(verdict, 1, 0.004)
    assert 0 < 0.61 - band - low <= 0.004
    assert 0 <= high - 0.61 - band <= 0.004


@pytest.mark.slow
def test_a_learner_that_buffers_mislead_learns_again_without_them():
    table = verdicts(SERVE, [[0.494, 0.494]], each={"buffer": 20}, learn={})
    assert list(table["verdict"]) == ["unstable", "unstable", "stable"]


@pytest.mark.slow
def test_a_tuned_scheduler_has_no_weights_and_no_theory():
    table = verdicts(["lqf"], [[0.2, 0.2]], learn={"tune": "index", "budget": 2000})
    assert list(table["verdict"]) == ["stable", "stable"]
    assert list(table["theory"]) == ["stable", "unknown"]
    assert "weight_lqf" not in table
