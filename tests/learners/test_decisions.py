"""One learner for all three decisions, whose answer is a whole policy."""

import numpy as np
import pandas as pd
import pytest

import queuesim
from queuesim.learners.problems.problem import Answer
from queuesim.model.streams import root
from queuesim.policies import dispatch_index
from queuesim.setup import prepare_queues

HPA = {"kind": "hpa", "target": 0.3, "interval": 1, "window": 5}


def fleet(rate=3, queue=(), **keys):
    keys = {"server": {"count": 4}, "simulate": {"horizon": 2000, "replications": 8}} | keys
    return queuesim.Scenario(time="continuous", queues=[{"arrivals": rate, **dict(queue)}], **keys)


def scaled(**keys):
    keys = {"server": {"count": 12, "max_count": 30, "startup": 1}, "scalers": [HPA]} | keys
    return fleet(8, {"targets": {"waited": 0.3}}, **keys)


def run(case, **keys):
    return queuesim.run(case, jobs=1, **keys).document


def mean(found, name, metric="cost"):
    return found["policies"][name][metric]["mean"]


class Stays(queuesim.Learner):
    """Notes what it is shown, and answers with its start."""

    def learn(self, problem, rng):
        SEEN[:] = [problem]
        yield queuesim.Record(params=problem.start)


SEEN = []


def shown(case):
    run(case.replace({"learn.method": Stays, "simulate.horizon": 10}))
    return SEEN[0]


@pytest.mark.parametrize("over", [{}, {"over": ["random", "fewest_jobs"]}])
def test_a_mixture_of_dispatchers(over):
    found = run(fleet(dispatchers=["random", "fewest_jobs"], learn={"budget": 3e5, **over}))
    assert found["learning"]["weights"]["fewest_jobs"] > 0.95
    assert mean(found, "learned") < 0.6 * mean(found, "random")


def test_a_gate_over_dispatchers_has_its_tables():
    learn = {"budget": 3e5, "mixture": "gated"}
    lists = [{"kind": "admit", "below": 0}, "shared"]
    case = fleet(0.9, {"drop_cost": 10.5}, server={}, dispatchers=lists, learn=learn)
    result = queuesim.run(case, jobs=1)
    assert mean(result.document, "learned") < 4  # admitting all costs 9, and the optimum 3.3
    assert set(result.gate["scheduler"]) == {"admit", "shared"}


def test_a_mixture_of_scalers_takes_the_fewest_servers_that_meet_the_target():
    roots = [{"kind": "square_root", "interval": 1, "beta": b, "name": f"b{b}"} for b in (4, 0)]
    found = run(scaled(scalers=roots, learn={"budget": 1e6}))
    assert found["policies"]["b0"]["targets"] == "missed"
    assert found["policies"]["learned"]["waited"]["mean"] < 0.3
    assert mean(found, "learned", "server_count") < mean(found, "b4", "server_count") - 2


def test_naor_s_threshold():
    admit = [{"kind": "admit", "below": 20}]
    learn = {"tune": "admit", "budget": 4e6}
    found = run(fleet(0.9, {"drop_cost": 10.5}, server={}, dispatchers=admit, learn=learn))
    assert found["learning"]["params"] == [4]


def test_rejecting_jobs_for_nothing_is_not_learned():
    admit = [{"kind": "admit", "below": 50}]
    found = run(fleet(0.7, server={}, dispatchers=admit, learn={"tune": "admit", "budget": 1e6}))
    assert 0.001 < mean(found, "learned", "loss") < 0.011


def test_a_tuned_scaler_saves_servers_within_the_target():
    """By Erlang's formula, 11 servers that never change would do, and 10 would not."""
    found = run(scaled(learn={"tune": "hpa", "budget": 4e6}))
    assert mean(found, "oldest_first", "server_count") > 25
    assert 10 < mean(found, "learned", "server_count") < 14
    assert mean(found, "learned", "waited") < 0.3


@pytest.mark.slow
def test_an_index_and_a_scaler_together_name_their_keys_and_count_servers():
    root = {"kind": "square_root", "beta": 4, "interval": 1}
    learn = {"tune": ["dispatch_index", "square_root"], "budget": 1e6, "trials": 2}
    result = queuesim.run(scaled(scalers=[root], learn=learn, simulate={"horizon": 300}), jobs=1)
    found = result.document
    beta, window = found["learning"]["params"][-2:]
    assert found["learning"]["keys"] == {"square_root": {"beta": beta, "window": window}}
    assert mean(found, "learned", "server_count") < 14  # 8 + 4√8 at the start
    assert result.curves["server_count"].max() > 19
    assert queuesim.plot.curves(result).get_ylabel() == "servers paid for"


def test_with_a_price_it_is_the_cost_that_counts():
    """The same scaler, where waiting is far dearer than a server."""
    case = scaled(learn={"tune": "hpa", "budget": 1e6}).replace({"server.cost": 1e-3})
    assert mean(run(case), "learned", "server_count") > 15


def test_the_dispatch_index_beats_least_work():
    service = {"service": {"kind": "hyperexponential", "scv": 10}}
    learn = {"tune": "dispatch_index", "budget": 2e6}
    found = run(fleet(3.2, service, dispatchers=["least_work"], learn=learn))
    assert mean(found, "learned") < 0.8 * mean(found, "oldest_first")


@pytest.mark.parametrize("counts", [(1, 1), (2, 3), (9, 30)])
def test_the_dispatch_index_starts_as_least_work(counts):
    pools = [{"count": n, "serves": {"q1": s}} for n, s in zip(counts, (1, 0.5), strict=True)]
    keys = {"server": {}, "servers": pools, "dispatchers": ["least_work", "dispatch_index"]}
    found = run(fleet(0.9 * counts[0], simulate={"horizon": 200}, **keys))
    assert mean(found, "dispatch_index") == pytest.approx(mean(found, "least_work"))


def test_numbers_come_in_the_order_of_tune_and_then_of_the_keys():
    admit = [{"kind": "admit", "below": 40, "ranges": [[10, 50]]}]
    problem = shown(scaled(dispatchers=admit, learn={"tune": ["hpa", "admit"]}))
    assert problem.start.tolist() == [0.3, 5, 40]
    assert problem.bounds.tolist() == [[0.1, 1], [0, 1800], [10, 50]]


def test_rules_of_different_lists_each_get_their_own_numbers():
    admit = [{"kind": "admit", "below": 40}]
    case = scaled(dispatchers=admit, learn={"tune": ["hpa", "admit"]})
    problem = shown(case.replace({"queues.targets": None, "server.cost": 1, "queues.drop_cost": 0}))
    rows = [[0.5, 5, 100], [0.25, 5, 100], [0.5, 5, 1]]
    half, quarter, shut = -problem.rollouts(rows, 20_000, [1, 1, 1])
    assert quarter > half + 5 > 8 + 16 + 5  # the jobs, and twice as many servers
    assert shut < 8


def test_times_are_in_the_scenario_s_unit():
    keys = {"slot": "1min", "learn": {"tune": "hpa"}}
    problem = shown(scaled(scalers=["hpa"], **keys))
    assert (problem.start.tolist(), problem.bounds[1].tolist()) == ([0.8, 5], [0, 30])
    ranged = {"kind": "hpa", "ranges": [[0.5, 0.9], ["30s", "2min"]]}
    problem = shown(scaled(scalers=[ranged], **keys))
    assert (problem.start.tolist(), problem.bounds[1].tolist()) == ([0.8, 2], [0.5, 2])


def test_a_default_range_holds_the_start():
    backlog = {"kind": "hpa", "metric": "backlog", "target": 50, "window": 4000}
    problem = shown(scaled(scalers=[backlog], learn={"tune": "hpa"}))
    assert problem.bounds[:, 1].tolist() == [50, 4000]


def test_what_is_not_learned_is_the_first_of_its_list():
    keys = {"dispatchers": ["random", "fewest_jobs"], "learn": {"tune": "hpa", "method": Stays}}
    found = run(scaled(**keys))
    assert mean(found, "learned") == mean(found, "random") != mean(found, "fewest_jobs")


def test_an_outage_meets_the_traffic_of_its_own_time():
    """Nobody comes while the only server is out, so a rollout holds no long backlog."""
    quiet = {"kind": "timetable", "rates": [0.5, 0, 0.5], "starts": [0, 50, 600]}
    server = {"outages": [{"at": 100, "servers": 1, "lasts": 500}], "on_failure": "resume"}
    keys = {"dispatchers": [{"kind": "admit", "below": 500}], "simulate": {"horizon": 700}}
    run(fleet(quiet, server=server, learn={"tune": "admit", "method": Stays}, **keys))
    (problem,) = SEEN
    assert problem.length == 700
    assert problem.rollouts([[500]] * 20, 700, range(20)).min() > -1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"learn": {"over": ["hpa", "shared"]}}, "learn.over: has dispatchers and scalers"),
        ({"learn": {"tune": "admit"}}, "list 'admit' in dispatchers"),
        ({"learn": {"tune": "shared"}}, "'shared' has no params to tune"),
        ({"learn": {"tune": []}}, "learn.tune"),
        ({"learn": {"tune": ["hpa", "hpa"]}}, "are both scalers"),
        ({"scalers": [HPA | {"ranges": [[0.1, 1]]}]}, "each of target and window"),
        ({"scalers": [HPA | {"ranges": [[0.5, 1], [0, 9]]}]}, "target is 0.3, which is outside"),
        ({"scalers": [HPA | {"ranges": [[0, 1], [0, 9]]}]}, r"scalers\[0\]: ranges: target"),
        ({"scalers": [HPA | {"ranges": [[0.1, 2], [0, 9]]}]}, "ranges: target is a utilisation"),
        ({"scalers": [HPA | {"ranges": [[0.1, 1], [-1, 9]]}]}, "ranges: window"),
        ({"scalers": [HPA | {"ranges": [[0.1, 1], [0, 9]]}], "learn": None}, "nothing tunes it"),
        ({"scalers": [HPA, "square_root"], "learn": {}}, "must have the same interval"),
        ({"learn": {"method": "exact_pg"}}, "no exact model"),
    ],
)
def test_refusals(keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        run(scaled(**({"learn": {"tune": "hpa"}} | keys)))


def test_the_dispatch_index_needs_a_fleet_that_can_dispatch():
    learn = {"tune": "dispatch_index"}
    with pytest.raises(queuesim.InputError, match='needs time = "continuous"'):
        queuesim.Scenario(queues=[{"arrivals": 0.5}], learn=learn)
    with pytest.raises(queuesim.InputError, match="conflicts: cannot be combined"):
        fleet(conflicts=[["q1"]], learn=learn)


def test_the_solver_does_not_take_a_learned_dispatcher_for_the_shared_line():
    learn = {"tune": "dispatch_index", "method": Stays}
    found = run(fleet(1, {"buffer": 5}, server={"count": 2}, learn=learn))
    assert np.isfinite(mean(found, "learned"))
    assert "dispatcher" in found["no_exact"]


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_a_short_rollout_is_charged_for_the_jobs_that_it_leaves_on_a_slow_server(engine):
    """Three jobs of size 1 go to a server of speed 0.01. They leave at 100, 200 and 300."""
    pools = [{"serves": {"q1": 0.01}}, {"serves": ["q1"]}]
    log = {"kind": "trace", "data": pd.DataFrame({"at": [0, 0, 0, 900.5], "size": 1}), "time": "at"}
    keys = {"server": {}, "servers": pools, "learn": {"tune": "dispatch_index"}}
    setup = prepare_queues(fleet(log | {"size": "size"}, **keys), engine)
    problem = setup.problem(root(0), "learned")
    params = problem.start
    dispatch_index.coefficients(params, 1)[0, 0, dispatch_index.CONSTANT] = -1e4
    policy = problem.policy("slow", Answer(params=params))
    simulation = setup.open(setup.whole, policy).start(root(0))
    simulation.advance(1e-6)
    assert problem.goal.owed(simulation) == pytest.approx([600])
