"""A stored policy, called from a user's program."""

import json

import pytest
from cases import scenario

import queuesim
from queuesim.setup import prepare_queues
from queuesim.storage.policies import QueuePolicy


@pytest.fixture
def stored(tmp_path):
    def store(entry, **keys):
        setup = prepare_queues(scenario((0.1, 0.1), [entry], **keys))
        document = QueuePolicy.on(setup.system, next(iter(setup.policies.values()))).document()
        (tmp_path / "p.json").write_text(json.dumps(document))
        return queuesim.load_policy(tmp_path / "p.json")

    return store


def by_the_clock(state):
    return int(state.time % 2)


def by_index(state):
    return int(state[7][1] > 0)


def unpacks(state):
    lengths, *_ = state
    return lengths.argmax()


@pytest.mark.parametrize(
    ("entry", "keys", "name", "given"),
    [
        ("oldest_first", {}, "ages", [1, 5]),
        ("lcq", {"each": {"connected": 0.5}}, "connected", [0, 1]),
        ("by_the_clock", {}, "time", 3),
        ("by_index", {}, "ages", [0, 1]),
        ("shortest_first", {"time": "continuous"}, "sizes", [2, 1]),
        ("max_pressure", {"server": {"count": 2}}, "backlog", [2, 3]),
        ("c_mu", {"servers": [{}, {"serves": {"q1": 0.5, "q2": 1}}]}, "server", 1),
    ],
)
def test_a_missing_input_is_named(stored, entry, keys, name, given):
    queuesim.scheduler(by_the_clock), queuesim.scheduler(by_index)
    policy = stored(entry, **keys)
    with pytest.raises(queuesim.InputError, match=f"reads {name}; pass {name}="):
        policy([2, 1])
    assert policy([2, 1], **{name: given}) == 1


def test_what_is_not_used_or_is_known_need_not_be_given(stored):
    queuesim.scheduler(unpacks)
    assert [stored(entry)([1, 2]) for entry in ("unpacks", "lcq", "max_pressure")] == [1, 1, 1]


@pytest.mark.parametrize("lengths", [{"q1": 1, "q2": 2}, [1], [1, -1], [0.5, 1], "12", None])
def test_lengths_of_the_wrong_form_are_refused(stored, lengths):
    with pytest.raises(queuesim.InputError, match="needs 2 lengths"):
        stored("lqf")(lengths)


def test_a_users_scheduler_is_not_taken_for_the_built_in_of_its_name(stored):
    built_in = stored("c_mu").document()

    @queuesim.scheduler
    def c_mu(state):
        return 1

    assert stored("c_mu")([1, 1]) == 1
    assert stored("c_mu").document()["policy"].get("built_in") != built_in["policy"]["built_in"]
