"""Targets, their verdicts, and the choice of the best policy."""

import math

import numpy as np
import pytest
from cases import SERVE, TOML, covers, policies, scenario

import queuesim

FIRST, SECOND = (
    {"kind": "priority", "name": name, "order": order}
    for name, order in (("first", ["q1", "q2"]), ("second", ["q2", "q1"]))
)


def verdicts(result):
    """On the targets that the scenario sets."""
    each = (t for policy in result.document["policies"].values() for t in policy["verdicts"])
    return [target["verdict"] for target in each if not target.get("implied")]


def continuous(*queues, servers=1, schedulers=("oldest_first",), **keys):
    keys |= {"time": "continuous", "server": {"count": servers}, "schedulers": schedulers}
    return queuesim.run(queuesim.Scenario(queues=queues, **keys))


@pytest.mark.parametrize(
    ("agents", "within", "verdict"), [(27, None, "missed"), (37, 0.821, "met")]
)
def test_callers_who_hang_up_are_not_in_time(agents, within, verdict):
    times = {"service": {"kind": "exponential", "mean": 4}, "targets": {"wait_p80": 1 / 3}}
    calls = {"arrivals": 10, "patience": {"kind": "exponential", "mean": 0.5}} | times
    (row,) = continuous(calls, servers=agents, simulate={"horizon": 2000}).targets.itertuples()
    assert row.verdict == verdict
    assert row.within == pytest.approx(within, abs=0.009) if within else row.within < 0.67


@pytest.mark.parametrize(
    ("queue", "servers", "loss"),
    [
        ({"buffer": 15, "targets": {"wait_p95": 3, "waited": 0.4}}, 5, 0.5),
        (
            {"discipline": "lifo", "patience": 30, "targets": {"wait_p95": 2, "delay_p50": 9}},
            1,
            0.9,
        ),
    ],
)
def test_lost_jobs_are_over_any_limit(queue, servers, loss):
    result = continuous({"arrivals": 10} | queue, servers=servers, simulate={"horizon": 1000})
    assert verdicts(result) == ["missed"] * 2
    assert (result.targets["within"] < 1.02 - loss).all()
    assert math.isnan(result.targets["mean"][0])  # the percentile lies among the lost jobs
    assert covers(result.document["policies"]["oldest_first"]["loss"], loss + (servers > 1) * 5e-4)


@pytest.mark.parametrize(
    ("queue", "overall", "implied"),
    [
        ({"buffer": 2, "targets": {"wait": 9}}, {}, ["q1"]),
        ({"buffer": 2}, {"backlog": 9, "delay": 9}, [None]),
        ({"buffer": 2, "targets": {"delay": 9}}, {"loss": 0.5}, []),
        ({"buffer": 2, "targets": {"loss": 0.5}}, {"delay": 9}, []),
        ({"patience": 1, "targets": {"wait": 9, "abandonment": 0.5}}, {}, []),
        ({"patience": 1, "buffer": 2, "targets": {"wait": 9, "abandonment": 0.5}}, {}, ["q1"]),
    ],
)
def test_a_target_on_a_mean_brings_one_on_loss(queue, overall, implied):
    result = continuous({"arrivals": 0.8} | queue, targets=overall, simulate={"horizon": 500})
    found = result.document["policies"]["oldest_first"]
    added = [target for target in found["verdicts"] if target.get("implied")]
    assert [(t["queue"], t["metric"], t["limit"]) for t in added] == [
        (name, "loss", 0.01) for name in implied
    ]
    assert found["targets"] == ("missed" if implied else "met")


@pytest.mark.parametrize(
    ("second", "overall", "best"),
    [({}, {}, "oldest_first"), ({"drop_cost": 0}, {}, "priority"), ({}, {"loss": 0.9}, "priority")],
)
@pytest.mark.parametrize("order", [["q1"], ["q1", "q2"]], ids=["starving", "shedding"])
def test_losing_jobs_makes_a_policy_best_only_if_the_user_says_so(order, second, overall, best):
    queues = {"arrivals": 0.5, "cost": 3}, {"arrivals": 0.4, "patience": 2} | second
    rules = "oldest_first", {"kind": "priority", "order": order}
    run = continuous(
        *queues, schedulers=rules, targets=overall, simulate={"horizon": 2000}
    ).document
    costs = [policy["cost"]["mean"] for policy in run["policies"].values()]
    assert costs[1] < costs[0]
    assert run["best"] == best


@pytest.mark.parametrize(
    ("queue", "servers", "horizon"),
    [
        ({"arrivals": 0.9, "buffer": 73, "targets": {"loss": 4e-5}}, 1, 2e4),  # truly 4.6e-5
        ({"arrivals": 0.9, "deadline": 70, "targets": {"late": 8e-4}}, 1, 2e4),  # 9.1e-4
        ({"arrivals": 100, "targets": {"waited": 1.2e-4}}, 139, 50),  # 1.4e-4
    ],
)
@pytest.mark.slow
def test_rare_events_that_come_in_clusters_are_not_missed_by_luck(queue, servers, horizon):
    # At 2.5% each, three of 20 would come once in 80. As independent jobs, a third are met.
    runs = (
        continuous(queue, servers=servers, simulate={"horizon": horizon}, seed=seed)
        for seed in range(20)
    )
    assert sum(run.document["policies"]["oldest_first"]["targets"] == "met" for run in runs) < 3


def test_a_few_lucky_jobs_do_not_meet_a_target_on_their_mean():
    queues = {"arrivals": 0.5}, {"arrivals": 5e-5, "targets": {"wait": 0.5}}  # truly 1
    for seed in range(10):
        result = continuous(*queues, simulate={"horizon": 2000}, seed=seed)
        assert result.document["policies"]["oldest_first"]["targets"] != "met"


def test_a_verdict_goes_by_the_whole_interval():
    # In M/M/1 at a load of 1/2, the wait is over t with chance exp(−t/2)/2, and 1 on average.
    targets = {"wait_p80": 2.5, "delay_p99.9": 10, "wait": 1, "waited": 0.6, "cost": 2}
    result = queuesim.run(scenario((0.5,), horizon=2e4, time="continuous", targets=targets))
    found = result.document["policies"]["lqf"]
    assert verdicts(result) == ["met", "missed", "unclear", "met", "met"]
    assert found["targets"] == "missed"
    assert covers(found["wait_p80"], 2 * math.log(2.5))
    assert covers(found["delay_p99.9"], 2 * math.log(1000))
    assert result.finding.startswith("lqf misses a target on the ")


def test_the_best_policy_is_the_cheapest_that_meets_them():
    def run(limit):
        each = {"cost": (5, 1), "targets": (None, {"delay": limit})}
        return queuesim.run(scenario((0.3, 0.4), [FIRST, "lqf", SECOND], 1e4, each=each))

    assert [run(limit).document["best"] for limit in (3, 1.95, 1)] == ["first", "lqf", "second"]
    result = run(0.5)
    assert result.document["best"] == "second"
    assert result.finding.startswith(
        "No policy tried meets the target; second comes nearest, on the mean delay of q2: "
        "1 slot, against a limit of 0.5 slots."
    )


@pytest.mark.parametrize("buffer", [None, 5])
def test_a_starved_queue_meets_no_target(buffer):
    limits = {"delay": 1e9, "delay_p99": 1e9, "backlog": 1e9, "loss": 1, "late": 1}
    each = {"targets": (None, limits), "buffer": buffer, "deadline": 1e9}
    result = queuesim.run(scenario((0.3, 0.4), SERVE[:1], 2000, each=each, targets={"delay": 9}))
    assert verdicts(result) == ["missed"] * 6


def test_an_unstable_queue_misses_on_delay_and_not_on_loss():
    result = queuesim.run(scenario((0.6, 0.6), horizon=2000, targets={"delay": 1e9, "loss": 0}))
    assert verdicts(result) == ["missed", "met"]


def test_one_replication_shows_nothing():
    assert verdicts(queuesim.run(scenario((0.3,), ["lqf"], 1000, 1, targets={"delay": 9}))) == [
        "unclear"
    ]


@pytest.mark.parametrize("service", [0.3, 0.1, 0.7, 257 / 256, 3e-6])
def test_a_fixed_delay_meets_a_limit_of_just_that(replay, service):
    stamps, simulate = (
        np.arange(0, 200, 2) * max(service, 1e-4),
        {"horizon": 300 * max(service, 1e-4)},
    )
    for share, expected in (1, "met"), (0.99, "missed"):
        targets = dict.fromkeys(["delay", "delay_p99", "delay_p100"], share * service)
        result = replay(
            stamps, service=service, simulate=simulate, targets=targets | {"wait_p99": 0}
        )
        assert verdicts(result) == [expected] * 3 + ["met"]


def test_whole_slots_are_not_rounded_into_a_limit():
    (found,) = policies((0.3,), horizon=1000, targets={"delay_p99": 0.999}).values()
    assert found["targets"] == "missed"


@pytest.mark.parametrize(("limit", "expected"), [(5, "missed"), (30, "unclear")])
def test_unfinished_jobs_past_the_limit_count_as_over_it(replay, limit, expected):
    # Last in, first out: 20 jobs from time 80 stay buried, and all the rest are served at once.
    stamps = [*range(100), *[80] * 20]
    keys = {"each": {"discipline": "lifo"}, "simulate": {"horizon": 130}}
    result = replay(
        [*stamps[:10], *(s + 30 for s in stamps[10:])], **keys, targets={"delay_p95": limit}
    )
    assert result.document["policies"]["lqf"]["delay_p95"]["mean"] == 1
    assert verdicts(result) == [expected]


def test_times_take_units_and_the_finding_names_them():
    each = {"service": {"kind": "deterministic", "mean": "20ms"}, "targets": {"delay_p99": "250ms"}}
    result = queuesim.run(scenario((10,), horizon=200, each=each, time="continuous"))
    assert list(result.targets.iloc[0][["queue", "limit", "verdict"]]) == ["q1", 0.25, "met"]
    assert "within 250 ms" in result.finding


def test_a_rank_with_a_point_needs_no_quotes(tmp_path):
    (tmp_path / "s.toml").write_text(TOML + "[targets]\ndelay_p99.9 = 40\n")
    assert queuesim.load(tmp_path / "s.toml").targets == {"delay_p99.9": 40}


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"dealy": 1}, "targets.dealy: unknown key; did you mean delay"),
        ({"delay_p101": 1}, "rank is over 0 and at most 100"),
        ({"throughput": 1}, "less is better"),
        ({"wait_p99": 1}, "targets.wait_p99: needs time = .continuous.; in slots, use delay_p99"),
        ({"late": 0.1}, "without a deadline"),
        ({"loss": 5}, "0.01 for 1%"),
        ({"delay": "2s"}, "needs the length of a slot"),
        ({"delay": -1}, "targets.delay: must be"),
        (5, "must be a table"),
    ],
)
def test_a_target_that_cannot_apply_is_refused(targets, message):
    for keys in {"targets": targets}, {"each": {"targets": targets}}:
        with pytest.raises(queuesim.InputError, match=message):
            scenario((0.3,), **keys)
