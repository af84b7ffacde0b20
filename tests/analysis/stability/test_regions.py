import numpy as np
import pytest
from cases import SERVE, scenario

import queuesim
from queuesim.analysis.stability import theory
from queuesim.analysis.stability.inflow import Inflow
from queuesim.setup import prepare_queues

QUICK = {"longest": 2**16, "tolerance": 0.01}


def holds(estimate, truth, width):
    return estimate["low"] <= truth <= estimate["high"] + 1e-9 < estimate["low"] + width


@pytest.mark.slow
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


@pytest.mark.slow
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
    setup = prepare_queues(scenario((0, 0), SERVE, each=each, time="continuous", mixtures=mixtures))
    rates, inflow = np.array([0.2, 0.3]), Inflow(setup.system)
    # Each queue gets one service in every 3 units of time.
    assert theory.of_policy(setup.policies["half"], inflow)(rates) == pytest.approx(0.9)
    parts = [setup.policies[name] for name in SERVE]
    assert theory.of_best_mixture(parts, inflow)(rates) == pytest.approx(0.7)


def test_the_finding_names_ties_and_says_what_headroom_means():
    keys = {"points": [[0.1, 0.1]], "rays": [], "longest": 2**14, "tolerance": 0.05}
    case = scenario((0.2, 0.2), ["serve_q1", "lqf", "exhaustive"], 100, sweep=keys)
    plain = queuesim.sweep(case, jobs=1).finding
    assert plain.startswith("lqf and exhaustive can each take ")
    assert plain.endswith("That limit is about stability, not delay.")
    targeted = queuesim.sweep(case.replace({"targets.delay": 3, "sweep.rays": 0}), jobs=1).finding
    assert targeted.startswith("lqf and exhaustive are each stable at 1 of the 1 points")
    assert "use study" in targeted


def test_means_have_intervals_where_they_are_steady():
    keys = QUICK | {"points": [[0.3, 0.4], [0.6, 0.6]]}
    table = queuesim.sweep(scenario((0.1, 0.1), horizon=5000, sweep=keys), jobs=1).sweep
    assert list(table.columns[-9:-6]) == ["theory", "backlog_low", "backlog_high"]
    steady, growing = table.iloc[0], table.iloc[1]
    for name, truth in ("backlog", 1.1), ("cost", 1.1), ("delay", 1.1 / 0.7):
        assert abs(steady[name] - truth) < steady[f"{name}_high"] - steady[f"{name}_low"] < 0.1
    assert growing[-8:].isna().all()


def test_a_start_that_has_not_drained_gets_no_interval():
    keys = QUICK | {"points": [[0.1], [0.9]]}
    result = queuesim.sweep(
        scenario([0.1], horizon=5000, each={"initial": 900}, sweep=keys), jobs=1
    )
    assert list(result.sweep["backlog_low"].isna()) == [False, True]
    assert "had not settled" in result.notes[0]


def test_a_rush_hour_is_neither_warm_up_nor_growth():
    day = {"kind": "timetable", "rates": [0.2, 1.5, 0.2], "starts": [0, 420, 600], "period": 1440}
    keys = {"points": [[0.3625], [0.95], [1.05]]}
    case = scenario([day | {"poisson": True}], horizon=1440, each={"buffer": 50}, sweep=keys)
    table = queuesim.sweep(case, jobs=1).sweep
    assert list(table["verdict"]) == ["stable", "stable", "unstable"]
    assert abs(table["loss"][0] - 0.074) < table["loss_high"][0] - table["loss_low"][0] < 0.04


@pytest.mark.slow
def test_headroom_is_of_the_whole_log_with_or_without_learning(tmp_path):
    times = np.concatenate([np.arange(0, 70, 1 / 8), np.arange(70, 100, 1 / 2)])
    np.savetxt(tmp_path / "log.csv", times, "%g", header="t", comments="")
    queue = {"arrivals": {"kind": "trace", "file": tmp_path / "log.csv", "time": "t"}}
    queue["service"] = {"kind": "deterministic", "mean": 0.1}
    keys = {"points": [[6]], "rays": [], "longest": 2**16, "tolerance": 0.05}
    case = queuesim.Scenario(time="continuous", queues=[queue], schedulers=["lqf"], sweep=keys)
    alone, learning = (
        queuesim.sweep(each, jobs=1) for each in (case, case.replace({"learn.budget": 500}))
    )
    assert alone.document["policies"]["lqf"] == learning.document["policies"]["lqf"]
    assert holds(alone.document["policies"]["lqf"]["scale"], 1 / 0.62, 0.3)
    assert alone.sweep["backlog"][0] == learning.sweep["backlog"][0]


@pytest.mark.filterwarnings("error")
def test_a_hundred_queues_raise_no_warning():
    keys = {"rays": [], "longest": 1024, "tolerance": 0.25, "points": [[0.001] * 110]}
    result = queuesim.sweep(scenario([0.001] * 110, horizon=50, sweep=keys), jobs=1)
    assert result.sweep["load"][0] == 0.11
