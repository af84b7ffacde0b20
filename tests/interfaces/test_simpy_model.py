import pytest
import simpy
from cases import scenario

import queuesim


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
