"""A stored policy makes all three decisions, in another scenario and from plain Python."""

import json
from pathlib import Path

import pytest

import queuesim
from queuesim.setup import prepare_queues
from queuesim.storage.policies import QueuePolicy

HPA = {"kind": "hpa", "target": 0.6, "interval": 2, "window": 10}
ROOT = {"kind": "square_root", "interval": 2, "window": 10}
LISTS = {"schedulers": ["lqf"], "dispatchers": ["round_robin"], "scalers": [HPA]}
SERVER = {"count": 3, "min_count": 2, "max_count": 8, "cost": 1}
TWO_POOLS = [SERVER | {"serves": {"q1": 2}}, SERVER | {"serves": ["q2"], "max_count": 20}]


def fleet(rates=(2, 1), **keys):
    keys = {"time": "continuous", "simulate": {"horizon": 200, "replications": 2}} | keys
    keys |= {} if "servers" in keys else {"server": keys.get("server", SERVER)}
    return queuesim.Scenario(queues=[{"arrivals": rate} for rate in rates], **keys)


def costs(case):
    policies = queuesim.run(case, jobs=1).document["policies"]
    return {name: policy["cost"]["mean"] for name, policy in policies.items()}


def cost(case):
    (only,) = costs(case).values()
    return only


@pytest.fixture
def store(tmp_path):
    def store(case):
        setup = prepare_queues(case)
        stored = QueuePolicy.on(setup.system, [*setup.policies.values()][-1], case.unit)
        (tmp_path / "p.json").write_text(json.dumps(stored.document()))
        return queuesim.load_policy(tmp_path / "p.json")

    return store


@pytest.mark.parametrize("key", LISTS)
def test_what_a_run_learned_runs_again_from_any_list(tmp_path, key):
    learn = {"tune": ["dispatch_index", "hpa"], "budget": 1e4}
    first = queuesim.run(fleet(**LISTS, learn=learn), out=tmp_path, jobs=1).document
    again = fleet(**{key: [{"kind": "policy", "file": tmp_path / "policy.json"}]})
    assert costs(again) == {"policy": first["policies"]["learned"]["cost"]["mean"]}


@pytest.mark.parametrize("scaler", [HPA, ROOT])
def test_what_a_built_in_knows_of_its_system_is_made_anew(store, scaler):
    lists, there = LISTS | {"scalers": [scaler]}, {"rates": (5, 9), "servers": TWO_POOLS}
    policy = store(fleet(**lists))
    assert cost(fleet(schedulers=[policy], **there)) == cost(fleet(**lists, **there))


def test_its_times_keep_their_length_in_another_unit(store):
    policy = store(fleet(**LISTS, slot="2s"))
    twice = LISTS | {"scalers": [HPA | {"interval": 4, "window": 20}]}
    assert cost(fleet(schedulers=[policy], slot="1s")) == cost(fleet(**twice))


def test_among_schedulers_it_stays_whole_and_elsewhere_it_joins_the_lists(store):
    policy, others = store(fleet(**LISTS)), {"scalers": ["fixed", ROOT]}
    found = costs(fleet(schedulers=[policy, "c_mu"], **others))
    assert list(found) == ["policy", "c_mu+fixed", "c_mu+square_root"]
    assert found["policy"] == cost(fleet(**LISTS))
    assert costs(fleet(dispatchers=[policy], **others)) == costs(fleet(**LISTS | others))


def test_the_simpy_model_runs_all_of_it(store):
    logs = queuesim.event_log(fleet(scalers=[ROOT]), store(fleet(**LISTS)))
    assert logs.equals(queuesim.event_log(fleet(**LISTS)))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"server": {"count": 3}}, "its scaler needs server.max_count"),
        ({"server": {"max_count": 3}}, "nothing says what fewer servers are worth"),
        ({"server": {}, "time": "slotted", "rates": (0.1, 0.1)}, 'needs time = "continuous"'),
        ({"conflicts": [["q1", "q2"]]}, "conflicts do not allow"),
        ({"learn": {}}, "learn.over: policy has its own dispatcher"),
        ({"mixtures": {"m": {"policy": 0.5, "c_mu": 0.5}}}, "mixtures.m: policy has its own"),
    ],
)
def test_where_it_cannot_run_whole_it_is_refused(store, keys, cause):
    with pytest.raises(queuesim.InputError, match=cause):
        costs(fleet(schedulers=[store(fleet(**LISTS)), "c_mu"], **keys))


def test_the_solver_refuses_it(store):
    policy = store(fleet(dispatchers=["fewest_jobs"], server={"count": 4}))
    with pytest.raises(queuesim.InputError, match=r"dispatcher.* no exact model"):
        queuesim.solve(fleet(schedulers=[policy], server={"count": 4}))


def test_an_index_rule_is_refused_where_it_would_leave_a_queue_unserved(store):
    policy = store(fleet(schedulers=["index"], servers=TWO_POOLS))
    with pytest.raises(queuesim.InputError, match="no index for q2"):
        costs(fleet(schedulers=[policy]))


def test_a_file_has_new_keys_only_where_it_needs_them(store):
    """Earlier releases refuse any key that they do not know."""
    plain = store(fleet(schedulers=["lqf"])).document()
    assert [*plain, *plain["setting"]] == [
        *("format", "queues", "policy", "setting", "channels", "counts", "rates")
    ]
    assert {"dispatcher", "scaler"} < store(fleet(**LISTS)).document().keys()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"interval": 2.0, ', "", "must have an interval"),
        ('"rule": "hpa"', '"rule": "lqf"', "scaler 'lqf' needs a newer"),
        ("[0.0, 0.0]", "[0.0, 7.0]", "do not fit round_robin"),
        (', "min_counts": [2]', "", "needs speeds and min_counts"),
    ],
)
def test_a_damaged_file_is_refused(store, tmp_path, old, new, cause):
    text = json.dumps(store(fleet(**LISTS)).document())
    (tmp_path / "p.json").write_text(text.replace(old, new))
    with pytest.raises(queuesim.InputError, match=cause):
        queuesim.load_policy(tmp_path / "p.json")


def test_all_three_decisions_from_python(store):
    policy = store(fleet(**LISTS))
    assert policy([1, 4]) == 1
    assert [policy.dispatch(queue=0, jobs=[0, 0, 0]) for _ in range(4)] == [0, 1, 2, 0]
    assert policy.dispatch(queue=0, jobs=[]) == queuesim.SHARED
    assert policy.interval == 2
    assert policy.scale(4, utilisation=0.9, backlog=9) == 6
    assert policy.scale(6, utilisation=1, backlog=9) == 8  # its pool's most
    # It shrinks once its window has passed, and no further than its pool's least.
    assert [policy.scale(8, utilisation=0, backlog=0) for _ in range(5)] == [8, 8, 8, 8, 2]


def test_called_with_the_states_of_a_simulation_it_does_as_it_did_there(store):
    lists = LISTS | {"dispatchers": ["least_work"]}
    policy = store(fleet(**lists))
    asked = {key: [{"kind": lambda state: policy(state), "name": key}] for key in LISTS}
    asked["scalers"][0]["interval"] = 2
    assert queuesim.event_log(fleet(**asked)).equals(queuesim.event_log(fleet(**lists)))


def test_speeds_are_known_and_what_is_missing_is_named(store):
    pools = [{"count": 2}, {"serves": {"q1": 4}}]
    policy = store(fleet((1,), servers=pools, dispatchers=["dispatch_index"]))
    seen = {"jobs": [0, 1, 1], "work": [0, 2, 5]}
    assert [policy.dispatch(size=size, **seen) for size in (1, 2)] == [0, 2]
    assert policy.scale(3) == 3
    with pytest.raises(queuesim.InputError, match="reads size; pass size="):
        policy.dispatch(**seen)
    with pytest.raises(queuesim.InputError, match="needs 3 work"):
        policy.dispatch(size=1, **seen | {"work": [0, 1]})
    with pytest.raises(queuesim.InputError, match="reads speeds"):
        policy.dispatch(size=1, jobs=[0, 0], work=[0, 0])


@pytest.mark.parametrize("name", ["run", "run_gated"])
def test_a_policy_that_a_release_stored_costs_what_it_did_then(name):
    folder = Path(__file__).parents[1] / "stored" / "format1" / name
    result = queuesim.load_results(folder)
    then, keys = result.document["policies"]["learned"], result.provenance["scenario"]
    keys |= {"schedulers": [queuesim.load_policy(folder)], "learn": None, "mixtures": {}}
    case = queuesim.Scenario(**keys).replace({"simulate.warmup": then["warmup"]})
    assert cost(case) == pytest.approx(then["cost"]["mean"])


def test_so_does_its_index_rule_which_has_no_row_for_idling():
    """It did exactly as `c_mu` did."""
    folder = Path(__file__).parents[1] / "stored/format1/run_tuned"
    keys = queuesim.load_results(folder).provenance["scenario"]
    keys |= {"schedulers": [queuesim.load_policy(folder), "c_mu", "lqf"], "learn": None}
    found = costs(queuesim.Scenario(**keys))
    assert found["policy"] == found["c_mu"] != found["lqf"]
