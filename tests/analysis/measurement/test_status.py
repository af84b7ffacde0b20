import numpy as np
import pytest
from cases import HALF, SERVE, covers, policies, scenario

import queuesim

CONTINUOUS = {"time": "continuous"}


def timetable(rates, starts, **keys):
    return {"kind": "timetable", "rates": rates, "starts": starts, "poisson": True} | keys


def statuses(*arguments, **keys):
    return [policy["status"] for policy in policies(*arguments, **keys).values()]


def only(result):
    (policy,) = result.document["policies"].values()
    return policy


@pytest.mark.slow
@pytest.mark.parametrize("replications", [1, 20])
@pytest.mark.parametrize(
    ("arrivals", "status"),
    [
        (timetable([0.5, 0.9], [0, 5000]), "stable"),
        (timetable([0.1, 0.5, 0.9], [0, 3000, 9900]), "stable"),
        (timetable([1.5, 0.5], [0, 7000]), "stable"),
        (timetable([0.5, 3], [0, 20_000]), "stable"),
        (timetable([0.5, 1.2], [0, 9000]), "unstable"),
        (timetable([0.2, 1.5], [0, 3500], period=5000), "stable"),
        (timetable([0.2, 2], [0, 2000], period=3000), "stable"),
        (timetable([0.2, 2], [0, 1000], period=2000), "unstable"),
    ],
)
def test_changing_traffic_is_compared_with_its_like(arrivals, status, replications):
    assert statuses((arrivals,), horizon=1e4, replications=replications) == [status]


@pytest.mark.parametrize("periods", [1, 2, 5, 40])
def test_a_policy_that_falls_behind_periodic_traffic_is_unstable(periods):
    arrivals = timetable([0.4, 0.9], [0, 600], period=1000), 0.1
    found = statuses(arrivals, [*SERVE, "lqf"], 1000 * periods, mixtures=HALF)
    assert found[:3] == ["unstable", "unstable", "stable"]
    assert periods == 1 or found[3] != "stable"
    assert periods < 40 or found[3] == "unstable"


@pytest.mark.parametrize(
    ("rate", "initial", "replications", "keys"),
    [
        (0.3, 10_000, 20, {}),
        (0.3, 10_000, 1, {}),
        (0.3, 4000, 20, CONTINUOUS),
        (0.3, 3000, 20, {"simulate": {"warmup": 0}}),
        (0.99, 10**5, 2, CONTINUOUS),
        (timetable([0.1, 0.5], [0, 500], period=1000), 10_000, 20, {}),
        (timetable([0.1, 0.5], [0, 500]), 10_000, 20, {}),
    ],
)
def test_a_start_that_is_not_forgotten_has_no_interval(rate, initial, replications, keys):
    result = queuesim.run(
        scenario((rate,), ["lqf"], 1e4, replications, {"initial": initial}, **keys)
    )
    found = only(result)
    assert found["status"] == found["queues"][0]["status"] == "unsettled"
    assert result.summary.query("metric != 'difference'")["low"].isna().all()
    assert "not settled" in result.finding


def test_a_queue_behind_a_loaded_one_is_not_called_unstable():
    first = {"kind": "priority", "order": ["q1", "q2"]}
    (found,) = policies((0.3, 0.3), [first], 1e4, each={"initial": (10_000, 0)}).values()
    assert [queue["status"] for queue in found["queues"]] == ["unsettled"] * 2
    assert statuses((0.6, 0.6), horizon=1e4, each={"initial": 10_000}) == ["unstable"]


def test_a_loaded_start_hides_no_instability():
    assert statuses((0.3, 0.2), SERVE[:1], 5000, each={"initial": 1000}) == ["unstable"]


@pytest.mark.slow
def test_a_closed_network_warms_up_though_its_total_never_moves():
    each = {"initial": (500, 0), "next": ("q2", "q1")}
    servers = [{"serves": {"q1": 2}}, {"serves": ["q2"]}]
    (found,) = policies(
        (None, None), horizon=4000, each=each, servers=servers, **CONTINUOUS
    ).values()
    assert found["status"] == "stable"
    assert covers(found["queues"][0]["backlog"], 1)  # M/M/1 at a load of 1/2


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        {"rates": (0.98,), "horizon": 5e4},
        {"rates": (900,), "horizon": 12, "replications": 5, "server": {"count": 1000}},
        {"rates": (3,), "horizon": 3000, "each": {"patience": 100}},
        {"rates": (8,), "horizon": 500, "each": {"buffer": 10}, "server": {"count": 10}},
        {"rates": (None, None), "horizon": 1e4, "each": {"initial": (40, 0), "next": ("q2", "q1")}},
        {"rates": (45,), "horizon": 200, "each": {"initial": 60}, "server": {"count": 50}},
    ],
    ids=["high load", "filling servers", "patience", "a loss system", "closed", "a fair start"],
)
def test_ordinary_systems_are_not_flagged(case):
    (found,) = policies(**case, **CONTINUOUS).values()
    assert found["status"] == "stable"
    assert found["backlog"]["low"] is not None


def test_a_queue_that_patience_bounds_is_unsettled_and_never_unstable():
    assert statuses((2,), horizon=1000, each={"patience": 5000}, **CONTINUOUS) == ["unsettled"]


@pytest.mark.parametrize("replications", [1, 10])
def test_growth_that_swings_between_queues_is_found(replications):
    means = 0.1, 0.6, 0.1, 0.6
    each = {"next": ("q2", None, "q4", None)}
    each["service"] = tuple({"kind": "exponential", "mean": mean} for mean in means)
    servers = [{"serves": own, "preemptive": True} for own in (["q1", "q4"], ["q2", "q3"])]
    rules = [{"kind": "priority", "order": ["q2", "q4", "q1", "q3"]}, "max_pressure"]
    found = statuses(
        (1, None, 1, None), rules, 1e4, replications, each, servers=servers, **CONTINUOUS
    )
    assert found == ["unstable", "stable"]


@pytest.mark.parametrize("rate", [1.05, 3])
def test_an_overloaded_replay_is_unstable(replay, rate):
    result = replay(np.arange(0, 1000, 1 / rate))
    assert only(result)["status"] == "unstable"
    assert result.document["overloaded"]


@pytest.mark.parametrize("start", [0, 400, 800])
def test_a_replay_with_a_passing_burst_is_stable(replay, start):
    stamps = [*np.arange(0, 1000, 2), *np.linspace(start, start + 100, 300)]
    assert only(replay(stamps))["status"] == "stable"


def test_a_replay_shows_which_policy_falls_behind(replay):
    stamps = np.arange(0, 1000, 1.6), np.arange(300, 1000, 5)
    result = replay(*stamps, schedulers=[*SERVE, "lqf"], mixtures=HALF)
    found = [policy["status"] for policy in result.document["policies"].values()]
    assert found == ["unstable", "unstable", "stable", "unstable"]


def test_unfinished_jobs_are_counted_wherever_delays_are_read(replay, tmp_path):
    result = replay([*range(100), *[100] * 30], service=0.5, simulate={"horizon": 101})
    assert (only(result)["status"], only(result)["unfinished"]) == ("stable", 28)
    result.save(tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    for text in result.finding, page:
        assert "delays leave out the 21.5% of jobs that were unfinished" in text


def test_the_few_jobs_left_in_a_steady_run_go_unmentioned():
    result = queuesim.run(scenario((0.8,), horizon=1e4, **CONTINUOUS))
    assert covers(only(result)["backlog"], 4)
    assert "unfinished" not in str([result.finding, result.notes, only(result)])


@pytest.mark.parametrize(("gap", "status"), [(1.98, "unstable"), (1.99, "unstable"), (2, "stable")])
def test_a_replay_that_falls_behind_slowly_is_unstable(replay, gap, status):
    """Each job takes a move and a service, so 1 in all, though the load is a half."""
    stamps = np.arange(4000) * gap
    keys = {"service": 0.5, "schedulers": ["oldest_first"], "server": {"switchover": 0.5}}
    assert only(replay(stamps, stamps + 1, **keys))["status"] == status


@pytest.mark.parametrize(("rate", "trusted"), [(0.303, False), (0.27, True)])
def test_a_rise_that_is_too_slow_to_prove_meets_no_target(rate, trusted):
    shares = {"kind": "random", "shares": [0.3, 0.7]}
    (found,) = policies((rate, 0.4), [shares], 2e4, targets={"backlog": 1000}).values()
    assert (found["status"] == "stable") == (found["targets"] == "met") == trusted
