"""How long a run lasts: the default horizon, one that is too short, and a replay's."""

import math
from pathlib import Path

import pandas as pd
import pytest
from cases import covers

import queuesim
from queuesim import limits


def run(*queues, servers=1, schedulers=("oldest_first",), **keys):
    keys |= {"time": "continuous", "server": {"count": servers}, "schedulers": schedulers}
    return queuesim.run(queuesim.Scenario(queues=queues, **keys))


def only(*queues, **keys):
    (policy,) = run(*queues, **keys).document["policies"].values()
    return policy


def log(stamps, **keys):
    rows = pd.DataFrame({"t": stamps, "size": 1.0})
    return {"kind": "trace", "data": rows, "time": "t"} | keys


def test_a_run_goes_on_until_the_mean_delay_is_known():
    found = only({"arrivals": 0.95})
    assert found["status"] == "stable"
    assert found["horizon"] > 1e5 >= found["warmup"]
    assert found["delay"]["high"] - found["delay"]["low"] < 0.1 * found["delay"]["mean"]
    assert covers(found["delay"], 1 / 0.05)
    assert covers(found["delay_p99"], math.log(100) / 0.05)
    fixed = {"horizon": found["horizon"], "warmup": found["warmup"]}
    assert only({"arrivals": 0.95}, simulate=fixed)["delay"] == pytest.approx(found["delay"])


@pytest.mark.slow
def test_many_replications_are_extended_alike():
    bursts = {"kind": "on_off", "rate": 0.002, "on": 5000, "off": 5000}
    queue = {"arrivals": bursts, "targets": {"wait": 0.00215}}  # the truth is 0.002
    found = only(queue, simulate={"replications": 130})
    fixed = {"replications": 130, "horizon": found["horizon"], "warmup": found["warmup"]}
    assert found["horizon"] > 160_000
    assert only(queue, simulate=fixed)["wait"] == pytest.approx(found["wait"])


def test_at_the_cap_a_target_is_unclear_and_keeps_its_interval(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 10**7)
    found = only({"arrivals": 0.5, "targets": {"delay": 2}})
    assert (found["status"], found["targets"], found["horizon"]) == ("stable", "unclear", 4e5)
    assert covers(found["delay"], 2)
    assert only({"arrivals": 0.999, "targets": {"delay": 900}})["status"] == "unsettled"


def test_only_the_policies_that_need_it_are_extended(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 2 * 10**7)
    queues = [{"arrivals": 0.49}] * 2
    case = queuesim.Scenario(queues=queues, schedulers=["serve_q1", "lqf"], seed=2)
    found = queuesim.run(case.replace({"queues.q1.arrivals": 0.5})).document["policies"]
    assert found["serve_q1"]["horizon"] == 1e5 < found["lqf"]["horizon"]
    assert [policy["status"] for policy in found.values()] == ["unstable", "stable"]
    # These two hold the same total at every moment, but need unlike horizons for the target.
    orders = [
        {"kind": "priority", "name": a, "order": [a, b]} for a, b in (("q1", "q2"), ("q2", "q1"))
    ]
    queues = [{"arrivals": 0.3, "targets": {"delay": 2.334}}, {"arrivals": 0.4}]
    found = queuesim.run(queuesim.Scenario(queues=queues, schedulers=orders)).document["policies"]
    assert found["q1"]["horizon"] < found["q2"]["horizon"]
    assert [policy["difference"]["mean"] for policy in found.values()] == [0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_horizon_that_is_too_short_meets_no_target(seed):
    # The truth is 460.5, but so short a run sees far less.
    queue = {"arrivals": 0.99, "targets": {"delay_p99": 430}}
    found = only(queue, simulate={"horizon": 1e4}, seed=seed)
    assert found["delay_p99"]["mean"] < 430
    assert (found["horizon"], found["targets"]) == (1e4, "unclear")


@pytest.mark.slow
def test_many_servers_do_not_shorten_the_horizon():
    queue = {"arrivals": 350, "service": {"kind": "lognormal", "scv": 10}}
    assert covers(only(queue, servers=500, simulate={"replications": 5})["delay"], 1)
    brief = only(queue | {"targets": {"delay": 0.95}}, servers=500, simulate={"horizon": 20})
    assert (brief["status"], brief["targets"]) == ("unsettled", "unclear")


@pytest.mark.slow
def test_long_bursts_are_seen_whole(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 4 * 10**7)
    bursts = {"kind": "on_off", "rate": 12, "on": 1800, "off": 7200}
    found = only({"arrivals": bursts, "service": {"kind": "deterministic", "mean": 0.1}})
    # As a fluid, the wait is exponential: it grows at 0.2 in a burst, and falls at 1 after it.
    assert covers(found["wait_p99"], math.log(100) / (1 / 360 - 1 / 7200))
    assert found["wait_p99"]["low"] > 1000


@pytest.mark.parametrize(
    ("shape", "keys", "heavy", "verdict"),
    [
        (2.1, {}, "inestimable", "unclear"),
        (1.5, {}, "infinite", "missed"),
        (1.5, {"buffer": 10**4}, None, "unclear"),
        (3.5, {}, None, "met"),
    ],
)
def test_a_mean_beyond_any_run_has_no_interval(shape, keys, heavy, verdict):
    queue = {"arrivals": 0.8, "service": {"kind": "pareto", "shape": shape}} | keys
    found = only(queue, targets={"wait": 1e6}, simulate={"horizon": 2e4})
    assert (found.get("heavy_tail"), found["targets"]) == (heavy, verdict)
    assert not heavy or found["wait"]["low"] is found["cost"]["high"] is None


def test_a_mean_that_cannot_be_estimated_is_not_shown(command):
    heavy = '{ arrivals = 0.4, service = { kind = "pareto", shape = 2.1 } }'
    queues = f"queues = [{heavy}, {{ arrivals = 0.4, targets = {{ wait = 100 }} }}]"
    Path("s.toml").write_text(f'time = "continuous"\nschedulers = ["oldest_first"]\n{queues}')
    found = command("run", "s.toml", "--json").json
    (policy,) = found["policies"].values()
    assert [queue["heavy_tail"] for queue in policy["queues"]] == ["inestimable"] * 2
    assert "the mean wait of q2: unknown, against a limit of 100" in found["finding"]


def test_spare_servers_make_a_heavy_tail_bearable():
    queue = {"arrivals": 0.5, "service": {"kind": "pareto", "shape": 1.9}}
    found = only(queue, servers=10)
    assert "heavy_tail" not in found
    assert covers(found["delay"], 1)


def test_unfinished_jobs_that_could_overturn_a_verdict_make_it_unclear():
    stamps = [*range(0, 1000, 2), *[1000] * 200]
    queue = {"arrivals": log(stamps, size="size"), "targets": {"wait_p99": 2, "wait": 2}}
    found = only(queue, simulate={"horizon": 1001})
    assert [target.get("doubt") for target in found["verdicts"]] == ["unfinished"] * 2 + [None]


def test_a_logs_jobs_are_followed_until_they_leave():
    stamps = [*range(0, 1000, 2), *(1000 + k / 100 for k in range(200))]
    result = run({"arrivals": log(stamps, size="size"), "targets": {"wait_p99": 2}})
    found = result.document["policies"]["oldest_first"]
    assert (result.document["replications"], len(result.replications)) == (1, 1)
    assert found["wait_p99"] == {"mean": pytest.approx(190, rel=0.004), "low": None, "high": None}
    assert (found["targets"], found["queues"][0]["served"]) == ("missed", 700)
    assert found["utilisation"]["mean"] == pytest.approx(0.5, abs=0.003)  # over the log's own span


def test_a_replay_ends_when_no_more_jobs_can_leave():
    queues = [{"arrivals": log(range(0, 100, 4), size="size")}] * 2
    found = only(*queues, schedulers=[{"kind": "priority", "order": ["q1"]}])
    assert [queue["remaining"] for queue in found["queues"]] == [0, 25]
    assert found["queues"][1]["starved"]


@pytest.mark.parametrize("coins", ["sizes", "policy"])
def test_a_replay_that_draws_anything_keeps_its_replications(coins):
    arrivals = log(range(0, 400, 4), **({"size": "size"} if coins == "policy" else {}))
    rule = {"kind": "lqf", "ties": "random"} if coins == "policy" else "lqf"
    result = run({"arrivals": arrivals}, {"arrivals": arrivals}, schedulers=["oldest_first", rule])
    assert result.document["replications"] == 20
    delay = result.document["policies"]["lqf"]["queues"][0]["delay"]
    assert delay["low"] < delay["high"]


def test_a_short_day_is_repeated_until_its_target_is_decided():
    day = {"kind": "timetable", "rates": [0.1, 0], "starts": [0, 480]}
    queue = {"arrivals": day, "service": {"kind": "exponential", "mean": 16}}
    result = run(queue, servers=2, targets={"wait_p99": 160}, schedulers=["lqf", "oldest_first"])
    found = result.document["policies"]["lqf"]
    assert (found["targets"], found["replications"] > 20) == ("met", True)
    assert covers(found["wait_p99"], 117.6)
    burst = {"arrivals": day | {"rates": [3, 0]}}  # which is worked off, and so is no instability
    assert only(burst)["status"] == "stable"


@pytest.mark.parametrize(("rate", "verdict"), [(0.9, "met"), (0.99, "unclear")])
def test_what_follows_a_timetables_last_change_must_settle_too(rate, verdict):
    # In the long run the p99 is 46 or 460.5.
    arrivals = {"kind": "timetable", "rates": [0.5, rate], "starts": [0, 100]}
    (found,) = only({"arrivals": arrivals, "targets": {"delay_p99": 430}})["verdicts"]
    assert (found["verdict"], found.get("doubt", "short")) == (verdict, "short")


def test_a_discounted_cost_goes_on_after_the_last_arrival():
    result = run({"arrivals": log([0] * 29 + [1], size="size")}, discount=0.99)
    stays = zip([0] * 29 + [1], range(1, 31), strict=True)
    truth = sum(0.99**left - 0.99**came for came, left in stays) / math.log(0.99)
    assert result.document["policies"]["oldest_first"]["cost"]["mean"] == pytest.approx(truth)
    assert not result.notes


@pytest.mark.parametrize("target", [{"loss": 0}, {"wait_p100": 60}])
def test_only_clockwork_meets_a_limit_that_no_job_may_pass(target):
    queue = {"arrivals": 0.5, "buffer": 40, "targets": target}
    found = only(queue)  # in which one job in 2e12 is dropped
    assert (found["targets"], found["verdicts"][0]["doubt"]) == ("unclear", "never")
    assert found["horizon"] <= 2e5
    assert only(queue | {"buffer": 10}, simulate={"horizon": 1e4})["targets"] == "missed"
    regular = {"kind": "renewal", "gaps": {"kind": "deterministic", "mean": 2}}
    queue |= {"arrivals": regular, "service": {"kind": "deterministic"}}
    assert only(queue)["targets"] == "met"


@pytest.mark.slow
def test_a_tail_in_heavy_traffic_is_not_flattered(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", limits.EVENTS // 4)
    found = only({"arrivals": 0.99, "targets": {"delay_p99": 430}})
    assert found["targets"] != "met"
    assert covers(found["delay_p99"], math.log(100) / 0.01)


@pytest.mark.slow
def test_a_large_pool_is_never_given_too_few_servers(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", limits.EVENTS // 16)
    queue = {"arrivals": 990, "targets": {"wait_p99": 0.3}}
    case = queuesim.Scenario(queues=[queue], time="continuous", schedulers=["oldest_first"])
    study = queuesim.study(case, vary={"server.count": [998, 1001, 1003, 1004, 1015]}, jobs=1)
    found = [point["policies"]["oldest_first"]["targets"] for point in study.document["points"]]
    assert "met" not in found[:3]  # by Erlang C, it takes 1,004
    assert (found[3] != "missed", found[4]) == (True, "met")


def test_a_day_that_ends_is_not_diluted_by_the_night():
    day = {"kind": "timetable", "rates": [0.5, 0], "starts": [0, 2000]}
    found = only({"arrivals": day})
    assert covers(found["utilisation"], 0.5)
    assert found["queues"][0]["remaining"] == 0


@pytest.mark.slow
def test_a_study_runs_long_only_next_to_its_answer(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 16 * 10**6)
    # The mean delay is 2 with 0.5 arrivals, so the limits on both sides of it are hard to decide.
    case = queuesim.Scenario(queues=[{"arrivals": 0.5, "success": 0.75}], schedulers=["lqf"])
    vary = {"targets.delay": [1.5, 1.9997, 1.9998, 1.9999, 2.0001, 2.5]}
    points = queuesim.study(case, vary=vary, jobs=1).document["points"]
    found = [point["policies"]["lqf"] for point in points]
    assert [policy["targets"] for policy in found] == ["missed", *["unclear"] * 4, "met"]
    assert [policy["horizon"] / 1e5 for policy in found] == [1, 4, 1, 1, 4, 1]


def test_a_quiet_held_out_end_does_not_hide_what_the_whole_log_needs():
    # Three jobs come together at first, and one at a time in the last 30%. None may wait.
    stamps = [*sorted([*range(0, 60, 2)] * 3), *range(60, 100, 2)]
    queue = {"arrivals": log(stamps, size="size", interval=0), "targets": {"wait_p95": 0.5}}
    keys = {"time": "continuous", "schedulers": ["oldest_first", "lqf"], "learn": {"budget": 100}}
    case = queuesim.Scenario(queues=[queue], **keys)
    study = queuesim.study(case, vary={"server.count": [2, 3]}, jobs=1)
    two, three = (point["policies"]["lqf"] for point in study.document["points"])
    assert (two["targets"], two["whole_log"]["within"]) == ("met", pytest.approx(80 / 110))
    assert three["whole_log"]["verdict"] == "met"
    assert "For the whole log too, it is 3, under oldest_first" in study.finding
    assert "But on the whole log, oldest_first misses" in study.document["points"][0]["finding"]


def test_a_study_staffs_for_the_callers_who_hang_up(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 3 * 10**6)
    # By Erlang A, 79.8% of all calls are in time with 36 agents, and 82.1% with 37.
    calls = {"arrivals": 10, "service": {"kind": "exponential", "mean": 4}}
    calls |= {"patience": {"kind": "exponential", "mean": 0.5}, "targets": {"wait_p80": 1 / 3}}
    case = queuesim.Scenario(queues=[calls], time="continuous", simulate={"replications": 10})
    study = queuesim.study(case, vary={"server.count": [36, 37]}, jobs=1)
    assert list(study.limits["least"]) == [37]


def test_a_price_on_lost_jobs_is_stored_only_if_it_is_set():
    case = queuesim.Scenario(queues=[{"arrivals": 0.3}, {"arrivals": 0.3, "drop_cost": 0}])
    assert [queue.get("drop_cost", "unset") for queue in case.document()["queues"]] == ["unset", 0]
