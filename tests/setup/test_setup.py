"""Traces, from the file to the engines."""

import numpy as np
import pytest
from cases import policies, scenario

import queuesim
from queuesim.model.arrivals.traffic import Traffic
from queuesim.model.streams import children, root
from queuesim.setup import prepare_queues


def trace(folder, counts):
    (folder / "log.csv").write_text("n\n" + "\n".join(map(str, counts)))
    return {"kind": "trace", "file": str(folder / "log.csv"), "counts": "n"}


def arrivals(system, slots=2000):
    return Traffic(system, children(root(0), np.arange(50))).block(0, slots).arrivals[0]


def test_a_replay_follows_lindleys_recursion(tmp_path):
    counts = np.random.default_rng(0).poisson(0.9, 500)
    length = area = dropped = 0
    for count in counts:
        area, length = area + length, max(length - 1, 0) + count
        dropped, length = dropped + max(length - 6, 0), min(length, 6)
    (queue,) = policies([trace(tmp_path, counts)], ["lqf"], 500, 1, {"buffer": 6})["lqf"]["queues"]
    assert (queue["arrived"], queue["dropped"], queue["remaining"]) == (
        sum(counts),
        dropped,
        length,
    )
    assert queue["backlog"]["mean"] == pytest.approx(area / 500)


def test_learning_never_sees_the_part_that_judges_it(tmp_path):
    setup = prepare_queues(scenario([trace(tmp_path, [1] * 70 + [2] * 30)], horizon=None, learn={}))
    assert (arrivals(setup.training) == 1).all()
    assert (arrivals(setup.system, 30) == 2).all()


def test_resampling_keeps_bursts_and_scales(tmp_path):
    keys = trace(tmp_path, ([1] * 20 + [0] * 30) * 40)
    system = prepare_queues(scenario([keys])).training
    assert (np.diff(arrivals(system), axis=0) != 0).mean() < 0.05  # 0.48 if shuffled
    assert arrivals(system.at_rates([0.9])).mean() == pytest.approx(0.9, abs=0.02)


def test_a_replayed_trace_can_be_swept(tmp_path):
    keys = trace(tmp_path, np.random.default_rng(0).poisson(0.5, 1000))
    case = scenario([keys], ["lqf"], None, 1, sweep={"rates": [0.9, 1.1]})
    assert list(queuesim.sweep(case, jobs=1).sweep["verdict"]) == ["stable", "unstable"]


def test_a_log_is_swept_with_a_tuned_rule_alone(tmp_path):
    keys = {
        "learn": {"tune": "index", "budget": 100},
        "sweep": {"points": [[0.1]], "longest": 1024},
    }
    found = queuesim.sweep(scenario([trace(tmp_path, [1, 0, 0] * 20)], [], None, 2, **keys), jobs=1)
    assert list(found.sweep["verdict"]) == ["stable"]
