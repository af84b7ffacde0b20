"""Queues without buffers."""

import pytest
from cases import SERVE, scenario

import queuesim


def solved(*arguments, **keys):
    return queuesim.solve(scenario(*arguments, **keys)).document["policies"]


def test_unstable_schedulers_get_no_number_and_their_mixture_does():
    found = solved((0.2, 0.2), SERVE)
    for name in SERVE:
        assert found[name]["cost"] is None
        assert "unstable" in found[name]["reason"]
    assert found["best_mixture"]["cost"] == pytest.approx(2 * 0.2 * 0.8 / 0.3, abs=1e-6)
    assert found["optimal"]["cost"] == pytest.approx(0.4 + 0.2 * 0.2 / 0.6, abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1, 1.2])
def test_nothing_is_stable_at_or_over_capacity(rate):
    found = solved((rate,), time="continuous")
    assert [policy["cost"] for policy in found.values()] == [None] * 3


def test_the_estimated_error_covers_the_true_one():
    found = solved((0.99,), time="continuous")["lqf"]
    assert abs(found["cost"] / 99 - 1) < 3 * found["truncation"]["error"] + 1e-10 < 1e-7


def test_the_optimum_does_not_park_jobs_at_the_cut():
    """Up to a cut of about 60, it would pay never to serve the cheap queue."""
    found = solved((0.3, 0.3), ["c_mu"], each={"cost": (1, 0.002)}, time="continuous")
    assert found["optimal"]["cost"] == pytest.approx(found["c_mu"]["cost"], rel=1e-6)


def test_a_discounted_cost_settles_where_the_backlog_does_not():
    found = solved((0.3, 0.4), ["serve_q1"], discount=0.9)["serve_q1"]
    assert found["cost"] == pytest.approx(0.3 * 9 + 0.4 * 0.9 / 0.1**2, rel=1e-7)
    assert found["backlog"] is None


@pytest.mark.slow
@pytest.mark.parametrize("server", [{"count": 2}, {"switchover": 1}])
def test_a_stored_optimum_drains_a_backlog_far_past_its_cut(server, tmp_path):
    queuesim.solve(scenario((0.2, 0.2), server=server), out=tmp_path)
    stored = queuesim.load_policy(tmp_path / "optimal.json")
    assert stored([1, 0], backlog=[1, 0], server=0) == 0
    loaded = scenario((0.2, 0.2), [stored], 2000, 2, each={"initial": 300}, server=server)
    for engine in "compiled", "simpy":
        (found,) = queuesim.run(loaded, engine=engine).document["policies"].values()
        assert sum(queue["remaining"] for queue in found["queues"]) < 30


def test_many_long_queues_are_refused_before_any_is_built(monkeypatch):
    monkeypatch.setattr("queuesim.exact.network.chain.close", pytest.fail)
    with pytest.raises(queuesim.InputError, match=r"about 10\^8 states before its 6 queues"):
        queuesim.solve("reentrant_6")


def test_many_short_queues_are_solved():
    found = solved((0.002,) * 5, ["c_mu"], time="continuous", server={"preemptive": True})
    assert found["optimal"]["cost"] == pytest.approx(0.01 / 0.99, rel=1e-6)
