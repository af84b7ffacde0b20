"""Short rollouts from empty flatter a rule that lets a buffer fill, loses jobs or keeps moving."""

import numpy as np
import pytest
from cases import SERVE, covers, scenario

import queuesim

ORDERS = [{"kind": "priority", "name": o[0], "order": o} for o in (["q1", "q2"], ["q2", "q1"])]


class Fixed(queuesim.Learner):
    weights: list[float]

    def learn(self, problem, rng):
        yield queuesim.Record(weights=self.weights)


def overloaded(schedulers, learn, rate=0.5, buffer=400):
    """Serving the dear queue first fills the long buffer, but only after thousands of slots."""
    each = {"cost": (2, 1), "buffer": (20, buffer), "drop_cost": 10}
    return scenario((0.55, rate), schedulers, 100, 2, each=each, learn=learn)


@pytest.mark.parametrize(("rate", "buffer"), [(0.5, 1000), (0.46, 4000)])
def test_the_final_check_waits_for_buffers_to_fill(rate, buffer):
    case = overloaded(["c_mu", "lqf"], Fixed(weights=[0.99, 0.01]), rate, buffer)
    assert queuesim.run(case, jobs=1).document["learning"]["kept"] == "lqf"


@pytest.mark.slow
def test_under_overload_the_ascent_itself_sees_the_full_buffer():
    result = queuesim.run(overloaded(["c_mu", "lqf"], {}), jobs=1)
    assert result.weights.query("scheduler == 'c_mu'")["weight"].iloc[-1] < 0.4
    assert result.document["exact"]["learned"]["cost"] < 1.02 * 54.268


@pytest.mark.slow
def test_and_so_does_that_of_a_gate():
    result = queuesim.run(overloaded(SERVE, {"mixture": "gated"}), jobs=1)
    assert result.document["exact"]["learned"]["cost"] < 41.5  # the best mixture's


def shedding(learn, **each):
    """With q1 first, q2 loses 3.5% of all jobs, and the cost is under a third."""
    each |= {"cost": (5, 1), "buffer": (None, 3)}
    return queuesim.run(scenario((0.45, 0.45), ORDERS, 2e4, 10, each=each, learn=learn), jobs=1)


def test_spsa_loses_at_most_a_point_more_than_its_best_start():
    policies = shedding({"budget": 3e6}).document["policies"]
    assert 0.004 < policies["learned"]["loss"]["mean"] < policies["q2"]["loss"]["mean"] + 0.01
    assert policies["learned"]["cost"]["high"] < policies["q2"]["cost"]["low"]


def test_a_price_of_nothing_lifts_that_limit():
    assert shedding({"budget": 1e6}, drop_cost=0).document["learning"]["weights"]["q1"] > 0.98


def test_the_paper_s_method_keeps_the_paper_s_objective():
    assert shedding({"method": "spge", "rounds": 5}).document["learning"]["kept"] == "q1"


def test_an_answer_that_sheds_gives_way():
    assert shedding(Fixed(weights=[0.9, 0.1])).document["learning"]["kept"] == "q2"


@pytest.mark.parametrize("move", [5, 20])
def test_with_a_switch_over_the_dwell_is_learned(move):
    case = scenario((0.3, 0.4), SERVE, 1e5, 4, server={"switchover": move}, learn={})
    found = queuesim.run(case, jobs=1).document
    # Half the draws move the server, and the rest of its time must cover a load of 0.7.
    assert found["learning"]["dwell"] > move / 2 * 0.7 / 0.3
    assert found["policies"]["learned"]["backlog"]["mean"] < 10 * move


@pytest.mark.parametrize("move", [5, 20])
def test_with_long_moves_the_index_rule_is_as_good_as_exhaustive_service(move):
    keys = {"server": {"switchover": move}, "learn": {"tune": "index", "budget": 2e6}}
    found = queuesim.run(scenario((0.3, 0.4), ["exhaustive", "lqf"], 2e4, 8, **keys), jobs=1)
    trained = found.history["value"].dropna().iloc[-1]  # before any check could replace it
    exhaustive = found.document["policies"]["exhaustive"]["cost"]
    assert -trained < 1.15 * exhaustive["mean"]
    assert covers(exhaustive, found.document["policies"]["learned"]["cost"]["mean"])


@pytest.mark.parametrize("seed", range(3))
def test_a_live_system_meets_a_timetable_from_time_0(seed):
    seen = []

    class Watching(queuesim.Learner):
        def learn(self, problem, rng):
            seen.extend(problem.play(np.ones(1)) for _ in range(20))
            yield queuesim.Record(weights=[1])

    quiet_first = {"kind": "timetable", "rates": [0, 1], "starts": [0, 10], "period": 1000}
    queuesim.run(scenario([quiet_first], horizon=100, seed=seed, learn=Watching))
    assert seen == [0] * 11 + [-1] * 9
