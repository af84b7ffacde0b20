import json

import numpy as np
import pytest
from cases import covers, scenario
from hypothesis import given, settings
from hypothesis import strategies as st

import queuesim
from queuesim.policies import index_rule
from queuesim.setup import prepare_queues

SMALL = {"simulate.horizon": 2000, "simulate.replications": 2}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A rule for the N-model, whose pools share a queue."""
    folder = tmp_path_factory.mktemp("index")
    keys = {"schedulers": [], "learn": {"tune": "index", "budget": 2e5}}
    return queuesim.run(queuesim.load("n_model", SMALL | keys), out=folder), folder


@settings(max_examples=40)
@given(st.tuples(st.integers(1, 3000), st.integers(1, 30)))
def test_the_stored_policy_follows_its_table_of_coefficients(shared, backlog):
    result, folder = shared
    features = {"constant": 1}
    for name, jobs in zip(["q1", "q2"], backlog, strict=True):
        features |= {f"log(1 + {name})": np.log1p(jobs), f"{name} non-empty": 1}
    table = result.coefficients
    assert set(table["pool"]) == {"helper"}
    indices = (table["coefficient"] * table["feature"].map(features)).groupby(table["queue"]).sum()
    policy = queuesim.load_policy(folder)
    assert (
        policy(backlog, backlog=backlog, server=1)
        == {"q1": 0, "q2": 1, "(idle)": -1}[indices.idxmax()]
    )
    assert policy([0, backlog[1]], backlog=backlog, server=1) != 0
    assert policy([backlog[0], 0], backlog=backlog, server=0) == 0
    assert policy([0, 0], backlog=backlog, server=1) == queuesim.IDLE


@pytest.mark.slow
def test_both_engines_run_its_params_alike(shared):
    entry = {"kind": "index", "params": shared[0].document["learning"]["params"]}
    case = queuesim.load("n_model", SMALL | {"schedulers": [entry]})
    found = queuesim.run(case, engine="simpy").document["policies"]["index"]
    learned = shared[0].document["policies"]["learned"]
    assert found["cost"]["mean"] == pytest.approx(learned["cost"]["mean"])


@pytest.mark.parametrize("place", [0, 1, 2, 3])
def test_stored_params_that_would_read_out_of_bounds_are_refused(shared, tmp_path, place):
    document = json.loads((shared[1] / "policy.json").read_text())
    document["policy"]["params"][place] += 5
    (tmp_path / "edited.json").write_text(json.dumps(document))
    with pytest.raises(queuesim.InputError, match="do not fit index"):
        queuesim.load_policy(tmp_path / "edited.json")


def test_params_for_another_network_are_refused(shared):
    entry = {"kind": "index", "params": shared[0].document["learning"]["params"]}
    with pytest.raises(queuesim.InputError, match="for these queues and servers"):
        prepare_queues(scenario((0.3, 0.4), [entry]))


def test_too_many_coefficients_are_refused():
    with pytest.raises(queuesim.InputError, match=r"learn.tune: .* coefficients"):
        prepare_queues(scenario([1e-3] * 300, learn={"tune": "index"}))


def test_a_user_s_own_index_keeps_its_name():
    @queuesim.scheduler
    def index(state):
        return int(state.params[0] > 1)

    entry = {"kind": "index", "params": [2], "ranges": [[0, 2]]}
    case = scenario((0.3, 0), [entry], 500, learn={"tune": "index", "budget": 1e4})
    assert queuesim.run(case).document["learning"]["params"][0] <= 1


@pytest.mark.slow
def test_with_set_up_times_it_nears_the_optimum():
    keys = {"learn": {"tune": "index", "budget": 4e6}, "simulate.horizon": 1000}
    result = queuesim.run(queuesim.load("setup_times", keys))
    assert result.document["exact"]["learned"]["cost"] < 3.677438  # the best mixture's
    assert index_rule.features([])[1] in set(result.coefficients["feature"])


@pytest.mark.slow
def test_on_the_criss_cross_it_is_optimal():
    result = queuesim.run(queuesim.load("criss_cross", {"learn": {"tune": "index", "budget": 1e7}}))
    policies = result.document["policies"]
    assert covers(policies["learned"]["cost"], 2.084)
    assert policies["q1_first"]["difference"]["low"] > 0.05  # it has 2.167


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"mixture": "gated"}, {"dwell": "auto"}, {"tune": "index"}])
def test_a_closed_network_keeps_its_jobs_while_learning(keys):
    """The server should keep jobs at the cheap queue, by serving the dear one first."""
    queues = [{"initial": 5, "next": "q2"}, {"next": "q1", "cost": 9}]
    orders = [{"kind": "priority", "name": o[0], "order": o} for o in (["q1", "q2"], ["q2", "q1"])]
    case = queuesim.Scenario(
        queues=queues, schedulers=orders, simulate={"horizon": 1000}, learn={"budget": 1e5} | keys
    )
    result = queuesim.run(case)
    assert result.history["value"].dropna().iloc[-1] < -8.9
    assert result.document["policies"]["learned"]["cost"]["mean"] == pytest.approx(9, rel=0.01)


@pytest.mark.slow
def test_on_a_tandem_line_it_learns_to_hold_jobs_back():
    first = {"arrivals": 0.6, "next": "q2", "service": {"kind": "exponential", "mean": 0.5}}
    case = queuesim.Scenario(
        time="continuous",
        queues=[first | {"buffer": 40, "drop_cost": 100}, {"cost": 3, "buffer": 20}],
        servers=[{"serves": ["q1"]}, {"serves": ["q2"]}],
        schedulers=["lqf"],
        simulate={"horizon": 100},
        learn={"tune": "index", "budget": 1e7},
    )
    result = queuesim.run(case, jobs=1)
    assert result.document["exact"]["learned"]["gap"] < 0.02
    assert result.document["exact"]["lqf"]["gap"] > 0.2
    assert "(idle)" in set(result.coefficients["queue"])


@pytest.mark.parametrize(
    "entry", ["c_mu", "lqf", {"kind": "priority", "order": ["q2", "q3", "q1"]}]
)
def test_it_can_start_as_a_listed_scheduler(entry):
    each = {"cost": (1.7, 3.1, 2.3)}
    setup = prepare_queues(scenario((0.3, 0.2, 0.35), [entry], each=each))
    start = index_rule.with_idling(index_rule.untrained(setup.system), 3, np.array([True]))
    params = index_rule.like(setup.schedulers[0], setup.system, start).tolist()
    listed = [entry, {"kind": "index", "params": params}]
    found = queuesim.run(scenario((0.3, 0.2, 0.35), listed, 500, 2, each=each))
    theirs, ours = (policy["cost"] for policy in found.document["policies"].values())
    assert ours == theirs
