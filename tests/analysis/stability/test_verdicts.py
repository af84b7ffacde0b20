import numpy as np
import pytest
from cases import SERVE, scenario
from hypothesis import given, settings
from hypothesis import strategies as st

import queuesim
from queuesim.analysis.stability.drift import Drift
from queuesim.analysis.stability.rays import boundary
from queuesim.analysis.stability.verdicts import Verdict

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
    assert list(table["slots"]) == [2**14, 0, 2**20]
    assert table["verdict"][2] == "undecided"


def test_a_scheduler_that_waits_for_a_long_queue_is_stable():
    def patient(state):
        return 0 if state.lengths[0] > 400 else 1

    assert list(verdicts([patient], [[0.02, 0.3]])["verdict"]) == ["stable"]


def test_a_policy_that_ignores_the_queues_need_not_wait_for_a_long_one():
    table = verdicts(SHARES, [[0.11, 0.5]])  # which gains 1,000 jobs in 100,000 slots
    assert table["verdict"][0] == "unstable"
    assert table["slots"][0] <= 2**15


def test_continuous_time():
    each = {"service": {"kind": "gamma", "mean": 0.1, "scv": 0.5}}
    table = verdicts(["lqf"], [[4, 5], [5, 6]], each=each, time="continuous")
    assert list(table["verdict"]) == ["stable", "unstable"]


def traced(edge, band, growth):
    """The ends that a search finds, and the loads that it judges."""
    tried = []

    def judge(load):
        tried.append(load)
        if load < edge + band:
            return Verdict("stable" if load < edge - band else "undecided", 1)
        return Verdict("unstable", 1, np.array([growth(load - edge), np.nan]))

    return *boundary(judge, 1, 0.004), tried


@settings(derandomize=True)
@given(st.floats(0.05, 0.95), st.floats(0, 0.04), st.sampled_from([-1, 0, 0.3, 1, 5]))
def test_a_ray_brackets_the_undecided_band_however_growth_misleads(edge, band, power):
    low, high, tried = traced(edge, band, lambda past: (past + 1e-9) ** power)
    assert 0 < edge - band - low <= 0.00401
    assert -1e-12 <= high - edge - band <= 0.00401
    assert len(tried) < 30


@pytest.mark.parametrize("edge", [0.13, 0.4, 0.77, 1])
def test_a_ray_takes_two_verdicts_near_the_boundary(edge):
    *_, tried = traced(edge, 0, lambda past: past)
    assert sum(abs(load - edge) < 0.008 for load in tried) <= 2


@pytest.mark.parametrize("mean", [-0.2, 0, 0.2])
def test_the_drift_of_a_reflected_walk(mean):
    steps = np.random.default_rng(1).normal(mean / 16, 1 / 4, (64 * 16 + 1, 200, 32))
    free = steps.cumsum(axis=0)
    drift = Drift(200)
    drift.add((free - np.minimum.accumulate(free))[::16])
    assert drift.falls.mean() > 0.8 if mean < 0 else not drift.falls.any()
    assert drift.rises.mean() > 0.8 if mean > 0 else not drift.rises.any()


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
