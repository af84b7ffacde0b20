"""Small fleets worked by hand, one for each rule of the model. Both engines must give them."""

import math

import numpy as np
import pandas as pd
import pytest
from agreement import agree

import queuesim
from queuesim.model.streams import root
from queuesim.setup import prepare_queues

HORIZON = 40


def scenario(jobs, server=None, queue=None, **keys):
    """`jobs` are pairs of a time and a size."""
    table = pd.DataFrame(jobs, columns=["time", "size"], dtype=float)
    arrivals = {"kind": "trace", "data": table, "time": "time", "size": "size", "interval": 0}
    return queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": arrivals} | (queue or {})],
        server=server or {},
        simulate={"horizon": HORIZON, "replications": 1},
        **keys,
    )


def played(*arguments, **keys):
    """The log of attempts, once the engines have agreed."""
    setup = prepare_queues(given := scenario(*arguments, **keys))
    agree(setup, next(iter(setup.policies.values())), stops=range(1, HORIZON + 1))
    return queuesim.event_log(given)


def ends(*arguments, **keys):
    return pytest.approx(played(*arguments, **keys)["departure"].tolist(), nan_ok=True)


def totals(*arguments, **keys):
    setup = prepare_queues(scenario(*arguments, **keys))
    policy = next(iter(setup.policies.values()))
    agree(setup, policy, stops=[HORIZON])
    simulation = setup.open(setup.system, policy).start(root(0), detail=HORIZON)
    simulation.advance(HORIZON)
    return simulation.totals


def roster(counts, starts, **keys):
    return {"count": {"counts": counts, "starts": starts}} | keys


def outage(at, lasts, on_failure, servers=1, **keys):
    outages = [{"at": at, "servers": servers, "lasts": lasts}]
    return {"outages": outages, "on_failure": on_failure} | keys


def as_listed(state):
    """A scaler whose params are its answers. The last one stands."""
    state.memory[0] += 1
    return state.params[min(int(state.memory[0]), len(state.params)) - 1]


def scaled(answers, **server):
    scaler = {"kind": as_listed, "params": answers, "interval": 2}
    return {"server": {"max_count": 4, "cost": 1} | server, "scalers": [scaler]}


# Servers that share their time


def test_processor_sharing():
    assert ends([(0, 4), (1, 1)], {"concurrency": math.inf, "slowdown": 1}) == [5, 3]


def test_a_job_waits_for_a_place_and_measured_factors_slow_those_that_run():
    server = {"concurrency": 2, "slowdown": [1, 1.5]}
    assert ends([(0, 2), (0, 4), (0, 1)], server) == [3, 5.5, 4.5]


def test_the_server_that_runs_fewest_is_asked_first():
    log = played([(0, 9)] * 5, {"count": 2, "concurrency": 3, "slowdown": 0})
    assert log["server"].tolist() == [0, 1, 0, 1, 0]


# Dispatchers


@pytest.mark.parametrize(
    ("dispatcher", "servers"),
    [("round_robin", [0, 1, 0, 1]), ("fewest_jobs", [0, 1, 0, 1]), ("least_work", [0, 1, 1, 1])],
)
def test_jobs_of_one_instant_are_dispatched_one_after_another(dispatcher, servers):
    log = played([(0, 9), (0, 1), (0, 2), (0, 3)], {"count": 2}, dispatchers=[dispatcher])
    assert log["server"].tolist() == servers


def test_a_job_waits_for_its_own_server_while_another_idles():
    assert ends([(0, 9), (0, 1), (2, 1)], {"count": 2}, dispatchers=["round_robin"]) == [9, 1, 10]


def test_a_rejected_job_is_dropped():
    log = played([(0, 5), (1, 5), (2, 5)], dispatchers=[{"kind": "admit", "below": 2}])
    assert log["outcome"].tolist() == ["served", "served", "dropped"]


def test_a_server_takes_from_its_own_line_before_the_shared_one():
    def long_jobs_share(state):
        return queuesim.SHARED if state.size > 2 else 0

    assert ends([(0, 1), (0.2, 3), (0.4, 2)], dispatchers=[long_jobs_share]) == [1, 6, 3]


# Servers that come and go


def test_a_server_that_leaves_finishes_its_job():
    assert ends([(0, 4), (1, 5), (2, 2)], roster([2, 0, 1], [0, 3, 8])) == [4, 6, 10]


def test_the_line_of_a_server_that_leaves_is_dispatched_again_by_age():
    jobs = [(0, 5), (0, 5), (1, 1), (1.5, 1), (2, 1)]  # the fourth waits for server 1
    assert ends(jobs, roster([2, 1], [0, 3]), dispatchers=["round_robin"]) == [5, 5, 6, 7, 8]


def test_with_nobody_on_duty_a_job_joins_the_shared_line_unasked():
    dispatchers = [{"kind": "admit", "below": 0}]
    log = played([(0, 1), (6, 1)], roster([0, 1], [0, 5]), dispatchers=dispatchers)
    assert log["outcome"].tolist() == ["served", "dropped"]


def test_servers_change_after_services_end_and_before_jobs_join():
    jobs = [(0, 3), (1, 1), (3, 1)]
    assert ends(jobs, roster([1, 0, 1], [0, 3, 10])) == [3, 11, 12]
    assert ends([(0, 9), (3, 1)], roster([1, 2], [0, 3]), dispatchers=["fewest_jobs"]) == [9, 4]


def test_a_server_is_paid_until_its_last_job_ends():
    pools = totals([(0, 4), (1, 5), (2, 2)], roster([2, 0, 1], [0, 3, 8])).pools
    assert [each.item() for each in pools] == pytest.approx([3 + 2 + 2, 38, 38, 4 + 6 + 32])


# Scalers


def test_a_new_server_is_paid_at_once_and_on_duty_after_its_startup():
    keys = scaled([2], startup=3)
    assert ends([(0, 30), (1, 1)], **keys) == [30, 6]
    pools = totals([(0, 30), (1, 1)], **keys).pools
    assert (pools.paid.item(), pools.duty.item()) == (40 + 38, 40 + 35)


def test_a_server_that_is_still_finishing_is_back_at_once():
    keys = scaled([1, 2], count=2, startup=30)
    assert ends([(0, 20), (0, 5), (3, 1)], **keys) == [20, 5, 6]


@pytest.mark.parametrize(("answer", "count"), [(2 + 1e-12, 2), (2.01, 3), (-5, 1), (math.inf, 4)])
def test_an_answer_is_rounded_up_and_held_within_the_bounds(answer, count):
    def constant(state):
        return answer

    keys = scaled([0]) | {"scalers": [{"kind": constant, "interval": 2}]}
    assert totals([(0, 1), (1, 1)], **keys).pools.asked.item() == 2 + 38 * count


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
@pytest.mark.parametrize("answer", [None, math.nan, "many"])
def test_a_scaler_that_gives_no_number_is_named(engine, answer):
    def vague(state):
        return answer

    given = scenario(
        [(0, 1), (9, 1)], **scaled([0]) | {"scalers": [{"kind": vague, "interval": 2}]}
    )
    with pytest.raises(queuesim.SchedulerError, match=rf"time 2, scaler 'vague'.*{answer}"):
        queuesim.run(given, engine=engine)


@pytest.mark.parametrize("engine", ["simpy", "compiled"])
def test_a_dispatcher_that_gives_no_place_is_named(engine):
    def astray(state):
        return len(state.jobs)

    given = scenario([(0, 1), (9, 1)], {"count": 3}, dispatchers=[astray])
    with pytest.raises(queuesim.SchedulerError, match="time 0, dispatcher 'astray' returned 3"):
        queuesim.run(given, engine=engine)


def hpa_answers(readings, count, **keys):
    """`readings` are the ready servers, or None for all, and the utilisation, 15 s apart."""
    scalers = [{"kind": "hpa", "target": 0.5} | keys]
    given = scenario([(0, 1), (1, 1)], {"max_count": 99, "cost": 1}, scalers=scalers)
    rule, answers = prepare_queues(given).policies["oldest_first"].scaler, []
    params, memory = np.array(rule.params), np.zeros(rule.memory)
    for step, (ready, used) in enumerate(readings, 1):
        fields = 0, count, ready or count, 0, used, 0.0, 15.0 * step, 0.0, params, memory
        answers.append(count := int(rule.function(queuesim.ScalerState(*fields))))
    return answers


def test_hpa_ignores_a_tenth_and_otherwise_follows_the_ratio():
    assert hpa_answers([(None, 0.55), (None, 0.56)], 10) == [10, 12]


def test_hpa_counts_starting_servers_as_idle():
    assert hpa_answers([(10, 0.8)], 15) == [15]
    assert hpa_answers([(10, 0.9)], 15) == [18]


def test_hpa_at_most_doubles_or_adds_four():
    assert hpa_answers([(None, 1)] * 3, 1, target=0.1) == [5, 10, 20]


def test_hpa_shrinks_to_the_highest_recommendation_of_its_window():
    readings = [(None, 0.4), (None, 0.1), (None, 0.1), (None, 0.1)]
    assert hpa_answers(readings, 10, window=45) == [10, 10, 8, 2]


# Failures


def test_a_job_resumes_with_the_size_that_it_has_left():
    assert ends([(0, 4), (1, 1)], outage(3, 2, "resume")) == [6, 7]


def test_a_failure_drops_only_the_running_job():
    log = played([(0, 4), (1, 1)], outage(3, 2, "drop"))
    assert (log["outcome"].tolist(), log["departure"][1]) == (["dropped", "served"], 6)


def test_a_job_that_ends_as_its_server_fails_is_served():
    assert ends([(0, 3), (9, 1)], outage(3, 2, "drop")) == [3, 10]


def test_a_failed_servers_jobs_go_to_the_others_and_it_is_still_paid():
    jobs, server = [(0, 4), (0, 2), (1, 1)], outage(3, 20, "resume", count=2)
    assert ends(jobs, server, dispatchers=["round_robin"]) == [4, 2, 5]
    pools = totals(jobs, server).pools
    assert (pools.paid.item(), pools.duty.item()) == (80, 60)


# Clients


def test_a_job_is_served_for_nothing_after_its_client_has_gone():
    jobs, queue = [(0, 5), (4, 2)], {"timeout": 3}
    log = played(jobs, queue=queue)  # the second ends exactly at its time-out
    assert log["outcome"].tolist() == ["abandoned", "served"]
    assert (log["departure"].tolist(), totals(jobs, queue=queue).wasted.item()) == ([3, 7], 2)


def test_patience_takes_out_a_waiting_job_whose_client_has_gone():
    jobs, queue = [(0, 5), (1, 9), (4.5, 0.5)], {"timeout": 1, "patience": 2}
    found = totals(jobs, queue=queue)
    assert (found.abandoned.item(), found.served.item(), found.busy.item()) == (2, 1, 5.5)


def test_a_client_backs_off_for_longer_each_time_and_keeps_its_size():
    queue = {"buffer": 1, "retry": {"attempts": 4, "backoff": 1, "factor": 2}}
    log = played([(0, 6), (1, 3)], queue=queue)
    assert log["arrival"].tolist() == [0, 1, 2, 4, 8]
    assert log["departure"].iloc[-1] == 11
    requests = totals([(0, 6), (1, 3)], queue=queue).requests
    assert (requests.served.item(), requests.delay.item(), requests.wait.item()) == (2, 16, 7)


def test_a_request_is_lost_only_after_its_last_attempt():
    found = totals([(0, 6), (1, 3)], queue={"buffer": 1, "retry": {"attempts": 3, "backoff": 1}})
    assert (found.dropped.item(), found.requests.dropped.item()) == (3, 1)
