import numpy as np
import pytest
from cases import SERVE, scenario

import queuesim
from queuesim.analysis.stability import theory
from queuesim.experiments.setup import QueueSetup

QUICK = {"longest": 2**16, "tolerance": 0.01}


def holds(estimate, truth, width):
    return estimate["low"] <= truth <= estimate["high"] + 1e-9 < estimate["low"] + width


def test_two_rectangles_and_the_triangle_that_learning_adds():
    rays = [[1, 0], [9, 1], [1, 1], [1, 9], [0, 1]]  # through every corner
    changes = {"sweep": QUICK | {"rays": rays}, "learn.budget": 1e6, "simulate.horizon": 1e3}
    result = queuesim.sweep(queuesim.load("figure1b", changes), jobs=1)
    found = result.document
    assert holds(found["schedulers_area"], 0.17, 0.05)
    assert holds(found["policies"]["learned"]["area"], 0.49, 0.05)
    assert holds(found["policies"]["learned"]["scale"], 1 / 0.7, 0.08)
    assert found["area_added_by_learning"] == pytest.approx(0.32, abs=0.02)
    assert list(result.regions["theoretical_area"]) == pytest.approx([0.09, 0.09, 0.49])
    assert {"regions", "headroom", "delay"} <= set(result.figures())


def test_a_grid_recovers_the_region_of_lcq():
    keys = QUICK | {"rates": {"from": 0.02, "to": 0.82, "step": 0.1}}
    case = scenario((0.1, 0.1), ["lcq"], 100, each={"connected": (0.6, 0.7)}, sweep=keys)
    result = queuesim.sweep(case, jobs=1)
    first, second = result.sweep["rate_q1"], result.sweep["rate_q2"]
    inside = (first < 0.6) & (second < 0.7) & (first + second < 0.88)
    assert list(result.sweep["verdict"]) == list(np.where(inside, "stable", "unstable"))
    assert result.document["capacity_area"] == pytest.approx(0.42 - 0.42**2 / 2, abs=1e-4)


def test_lqf_loses_capacity_to_switch_over_and_exhaustive_does_not():
    case = scenario((0.2,) * 3, ["lqf", "exhaustive"], 100, server={"switchover": 1}, sweep=QUICK)
    loads = queuesim.sweep(case, jobs=1).rays.set_index("policy")
    assert loads.loc["lqf", "high"] < 0.8 < 0.95 < loads.loc["exhaustive", "low"]


def test_traffic_that_gives_out_first_leaves_a_lower_bound():
    bursts = {"kind": "on_off", "rate": 0.9, "on": 5, "off": 20}
    result = queuesim.sweep(scenario([bursts], horizon=100, sweep=QUICK), jobs=1)
    assert "can take at least" in result.finding
    assert result.document["policies"]["lqf"]["scale"]["high"] == pytest.approx(1 / 0.18)


def test_the_finding_counts_each_point_within_capacity_once():
    keys = QUICK | {"rates": np.array([0, 0.5, 0.5, 1])}
    result = queuesim.sweep(scenario([0.3], horizon=1000, sweep=keys), jobs=1)
    assert result.finding == "lqf is stable at 2 of the 2 points within capacity."
    assert result.sweep["delay"].min() >= 1


def test_theory_of_blind_mixtures_in_continuous_time():
    each = {"service": ({"kind": "exponential", "mean": 2}, {"kind": "exponential", "mean": 1})}
    mixtures = {"half": dict.fromkeys(SERVE, 0.5)}
    setup = QueueSetup(scenario((0, 0), SERVE, each=each, time="continuous", mixtures=mixtures))
    rates = np.array([0.2, 0.3])
    # Each queue gets one service in every 3 units of time.
    assert theory.of_policy(setup.policies["half"], setup.system)(rates) == pytest.approx(0.9)
    assert theory.of_best_mixture(setup.parts, setup.system)(rates) == pytest.approx(0.7)
