"""Smaller versions of the cases in `benchmarks/`, and the manual's example of a user's learner."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import queuesim

pytestmark = pytest.mark.slow


def learned(case, metric):
    found = queuesim.run(case, jobs=1).document
    assert found["learning"]["kept"] is None
    return [found["policies"][name][metric]["mean"] for name in ("learned", "oldest_first")]


def by_size_delay(cut, rate=1.4):
    """Pollaczek and Khinchine's, where exponential sizes under `cut` have their own server."""
    below = stats.gamma.cdf(cut, [1, 2, 3]) * [1, 1, 2]  # the partial moments
    waits = [p * rate * square / 2 / (1 - rate * m) for p, m, square in (below, [1, 1, 2] - below)]
    return 1 + sum(waits)


def test_the_manual_s_learner_tunes_a_user_s_dispatcher(capsys):
    page = (Path(__file__).parents[2] / "docs/own-learner.md").read_text()
    scope = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", page)[:2]:
        exec(code, scope)
    cut = float(capsys.readouterr().out.splitlines()[-1].strip("[]"))
    best = optimize.minimize_scalar(by_size_delay, bounds=(1.2, 2.3))
    assert 1.2 < cut < 2.3  # where both servers are stable, as they are not at the start
    assert by_size_delay(cut) < 1.1 * best.fun


@pytest.mark.parametrize(
    ("speeds", "share"), [([1] * 4, 0.55), (np.linspace(0.15, 1.05, 10).tolist(), 0.8)]
)
def test_the_dispatch_index_on_heavy_tails(speeds, share):
    sizes = np.minimum(((np.arange(2**15) + 0.5) / 2**15) ** (-2 / 3), 1000)
    service = {"kind": "empirical", "values": sizes.tolist()}
    case = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 0.8 * sum(speeds) / sizes.mean(), "service": service}],
        servers=[{"serves": {"q1": speed}} for speed in speeds],
        dispatchers=["least_work"],
        simulate={"horizon": 2e5, "replications": 8},
        learn={"tune": "dispatch_index", "budget": 1.2e7},
    )
    ours, least_work = learned(case, "delay")
    assert ours < share * least_work


def test_the_dispatch_index_on_exponential_sizes():
    case = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 1.8}],
        server={"count": 2},
        dispatchers=["least_work"],
        simulate={"horizon": 1e5, "replications": 8},
        learn={"tune": "dispatch_index", "budget": 6e6},
    )
    ours, least_work = learned(case, "wait")
    assert least_work == pytest.approx(4.263, rel=0.06)  # Erlang's
    assert ours < 0.77 * least_work


@pytest.mark.parametrize("scaler", [{"kind": "hpa", "target": 0.5}, {"kind": "square_root"}])
def test_a_tuned_scaler_follows_a_wave_of_traffic(scaler):
    """A fixed fleet needs 48 servers."""
    steps = np.arange(48)
    rates = 2.5 + 2 * np.sin(2 * np.pi * steps / 48)
    arrivals = {"kind": "timetable", "rates": rates, "starts": 300 * steps, "period": 300 * 48}
    service = {"kind": "exponential", "mean": 10}
    case = queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": arrivals, "service": service, "targets": {"wait_p99": 10}}],
        server={"count": 30, "max_count": 100, "startup": 60},
        scalers=[scaler],
        learn={"tune": scaler["kind"]},
    )
    policy = queuesim.run(case, jobs=1).document["policies"]["learned"]
    assert policy["targets"] == "met"
    assert policy["server_count"]["mean"] < 35


def test_with_long_moves_the_index_rule_is_near_the_optimum():
    queues = [{"arrivals": rate, "buffer": 40, "drop_cost": 1000} for rate in (0.3, 0.4)]
    keys = {"queues": queues, "server": {"switchover": 5}, "simulate": {"horizon": 100}}
    case = queuesim.Scenario(**keys, schedulers=["lqf"], learn={"tune": "index", "budget": 1e7})
    params = queuesim.run(case, jobs=1).document["learning"]["params"]
    tuned = queuesim.Scenario(**keys, schedulers=[{"kind": "index", "params": params}])
    assert queuesim.solve(tuned).document["policies"]["index"]["gap"] < 0.02


def test_a_gate_leads_out_of_the_overload_that_it_starts_in():
    """Serving q1 alone is a local optimum, at four times the least cost."""
    changes = {"queues.q1.arrivals": 0.4, "queues.q2.arrivals": 0.2, "queues.buffer": 20}
    changes |= {"queues.q1.cost": 3, "server.switchover": 2, "simulate.horizon": 100}
    exact = queuesim.run(queuesim.load("setup_gated", changes), jobs=1).document["exact"]
    assert exact["learned"]["cost"] < 1.02 * exact["optimal"]["cost"]
