import pytest
import simpy
from cases import scenario

import queuesim
from queuesim.gym import QueuesEnv


@pytest.mark.parametrize("time", ["slotted", "continuous"])
def test_the_log_is_what_run_counts(time):
    keys = {"each": {"buffer": 3, "initial": 1}, "simulate": {"warmup": 0}, "time": time}
    case = scenario((0.5, 0.6), ["lqf"], 500, 1, **keys)
    log, policy = queuesim.event_log(case), queuesim.run(case).document["policies"]["lqf"]
    for queue in policy["queues"]:
        outcomes = log[log["queue"] == queue["name"]]["outcome"].value_counts()
        counts = [outcomes.get(outcome, 0) for outcome in ("served", "dropped", "waiting")]
        assert counts == [queue["served"], queue["dropped"], queue["remaining"]]
    assert log["delay"].mean() == pytest.approx(policy["delay"]["mean"])


def test_a_model_shares_a_users_environment():
    env, seen = simpy.Environment(initial_time=100), []
    model = queuesim.Model(env, scenario((0, 0), each={"initial": (2, 1)}))

    def watcher():
        while True:
            seen.append(model.lengths.tolist())
            yield env.timeout(1)

    env.process(watcher())
    env.run(until=104)
    assert seen == [[2, 1], [1, 1], [0, 1], [0, 0]]


def test_a_job_is_followed_through_a_network():
    log = queuesim.event_log(queuesim.load("criss_cross", {"simulate.horizon": 200}))
    first, second = (log[log["queue"] == name].set_index("job") for name in ("q1", "q2"))
    assert second["arrival"].equals(first["departure"].dropna().rename("arrival"))
    served = log[log["outcome"] == "served"]
    assert (served["departure"] - served["start"] >= served["size"] - 1e-9).all()
    assert served.groupby("queue")["server"].unique().map(list).tolist() == [[0], [1], [0]]


def test_a_job_that_was_taken_never_abandons():
    rule, service = (
        [{"kind": "priority", "order": ["q1", "q2"]}],
        {"kind": "deterministic", "mean": 5},
    )
    each = {"initial": (0, 2), "patience": (None, 3), "service": service}
    every_second = {"kind": "renewal", "gaps": {"kind": "deterministic", "mean": 1}}
    case = scenario(
        (every_second, 0), rule, 9, 1, each, time="continuous", server={"preemptive": True}
    )
    log = queuesim.event_log(case).query("queue == 'q2'")
    assert (list(log["outcome"]), log["departure"].iloc[1]) == (["waiting", "abandoned"], 3)


def test_a_scenario_that_only_tunes_has_no_first_scheduler():
    case = queuesim.Scenario(queues=[{"arrivals": 0.3}] * 2, schedulers=[], learn={"tune": "index"})
    with pytest.raises(queuesim.InputError, match="lists no schedulers"):
        queuesim.event_log(case)
    with pytest.raises(queuesim.InputError, match="lists some"):
        QueuesEnv(case, actions="schedulers")


def test_a_subclass_may_use_the_names_of_the_engines_workings():
    class Counting(queuesim.Model):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.servers, self.finish = "mine", []

        def served(self, q, came, time):
            self.finish.append((q, time))

    model = Counting(simpy.Environment(5), scenario((0, 0), each={"initial": (2, 1)}))
    model.env.run(until=9)
    assert (model.finish, model.now, model.time) == ([(0, 1), (0, 2), (1, 3)], 4, 4)
