import pickle

import numpy as np
import pytest
from cases import policies, scenario

import queuesim
from queuesim import State
from queuesim.fingerprint import mentions
from queuesim.policies.catalogue import built_ins
from queuesim.policies.hooks import HOOKS


@pytest.mark.parametrize(("hook", "name"), [(h, name) for h in HOOKS for name in built_ins(h)])
def test_a_record_says_what_its_rule_reads(hook, name):
    record, fields = built_ins(hook)[name], set(hook.fields) - {"params"}
    assert {field for field in fields if mentions(record.function, field)} <= set(record.reads)


def test_a_state_of_eight_fields_describes_one_server():
    eight = np.array([2, 0]), np.ones(2, bool), 0, 0, 0.5, np.zeros(0), np.zeros(1), np.zeros(2)
    state = State(*eight)
    assert (state.server, list(state.backlog), list(state.sizes)) == (0, [2, 0], [1, 0])
    other = pickle.loads(pickle.dumps(State(*eight, server=3)._replace(position=1)))
    assert (other.server, other.position) == (3, 1)
    with pytest.raises(AttributeError):
        state.server = 1


def first_served(entry, initial, each=None, **keys):
    """The queues whose jobs are taken at time 0."""
    each = {"initial": initial} | (each or {})
    case = scenario([0] * len(initial), [entry], 1, 1, each, **keys)
    return queuesim.event_log(case).query("start == 0").sort_values("server")["queue"].tolist()


def fixed(*sizes):
    return {"service": tuple({"kind": "deterministic", "mean": size} for size in sizes)}


def test_c_mu_goes_by_the_pools_own_speeds():
    pools = [{"serves": {"q1": 0.2, "q2": 1}}, {"serves": {"q1": 1, "q2": 1}}]
    assert first_served("c_mu", (5, 5), {"cost": (3, 1)}, servers=pools) == ["q2", "q1"]


@pytest.mark.parametrize(
    ("initial", "taken"), [((3, 4, 2), ["q3"]), ((3, 0, 2), ["q1"]), ((3, 4, 0), [])]
)
def test_max_pressure_looks_downstream(initial, taken):
    keys = {"servers": [{"serves": ["q1", "q3"]}, {"serves": ["q2"]}]}
    found = first_served("max_pressure", initial, {"next": ("q2", None, None)}, **keys)
    assert [queue for queue in found if queue != "q2"] == taken


@pytest.mark.parametrize(("count", "taken"), [(1, ["q2"]), (2, ["q1", "q3"])])
def test_max_weight_takes_the_heaviest_set_that_its_servers_can(count, taken):
    keys = {"conflicts": [["q1", "q2"], ["q2", "q3"]], "server": {"count": count}}
    assert first_served("max_weight", (2, 3, 2), **keys) == taken
    assert first_served("lqf", (2, 3, 2), **keys) == ["q2"]


def test_sizes_and_deadlines_set_the_order():
    keys = {"time": "continuous", "server": {"count": 3}}
    assert first_served("shortest_first", (1, 1, 1), fixed(3, 2, 4), **keys) == ["q2", "q1", "q3"]
    each = fixed(2, 2, 2) | {"deadline": (None, 9, 4)}
    assert first_served("earliest_deadline", (1, 1, 1), each, **keys) == ["q3", "q2", "q1"]


@pytest.mark.slow
@pytest.mark.parametrize("server", [{}, {"count": 5}, {"count": 2, "preemptive": True}])
def test_fair_holds_its_shares_in_overload(server):
    means = 0.05, 1, 20
    each = {"service": tuple({"kind": "exponential", "mean": m} for m in means), "buffer": 200}
    rates = [2 * server.get("count", 1) / mean for mean in means]
    fair = [{"kind": "fair", "shares": [1, 2, 5]}]
    (found,) = policies(rates, fair, 2e4, 2, each, time="continuous", server=server).values()
    shares = [queue["utilisation"]["mean"] for queue in found["queues"]]
    assert shares == pytest.approx([1 / 8, 2 / 8, 5 / 8], rel=0.01)


def test_fair_saves_no_credit_for_an_empty_queue():
    late = {"kind": "timetable", "rates": [0, 1], "starts": [0, 100]}
    log = queuesim.event_log(scenario([1, late], ["fair"], 140, 1))
    assert log.query("departure > 100")["queue"].value_counts()["q2"] in (19, 20)
