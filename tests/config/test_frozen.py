import copy
import pickle

import pytest

import queuesim


class Noting(queuesim.Learner):
    notes: list = [[]]


def scenario():
    return queuesim.Scenario(
        time="continuous",
        queues=[{"arrivals": 0.3, "next": {"q2": 0.5}, "targets": {"wait": 3}}, {}],
        servers=[{"serves": {"q1": 1, "q2": 2}}],
        schedulers=["lqf", "oldest_first"],
        mixtures={"even": {"lqf": 0.5, "oldest_first": 0.5}},
        targets={"delay": 7},
        study={"vary": {"seed": [1, 2], "traffic": {"from": 1, "to": 2}}},
        learn={"method": Noting},
    )


EDITS = [
    lambda s: s.targets.__setitem__("delay", -7),
    lambda s: s.targets.update(delay=-7),
    lambda s: s.targets.pop("delay"),
    lambda s: s.mixtures.clear(),
    lambda s: s.mixtures["even"].setdefault("other", 1),
    lambda s: s.queues[0].next.__delitem__("q2"),
    lambda s: s.queues[0].targets.popitem(),
    lambda s: s.servers[0].serves.__ior__({"q1": 0}),
    lambda s: s.study.vary["seed"].append(3),
    lambda s: s.study.vary["traffic"].clear(),
    lambda s: s.learn.notes[0].append(1),
    lambda s: s.learn.model_extra.update(budget=-1),
]


@pytest.mark.parametrize("edit", EDITS)
def test_nothing_in_a_scenario_or_its_copies_can_be_modified(edit):
    original = scenario()
    for each in original, original.replace({"seed": 0}), copy.deepcopy(original):
        with pytest.raises(TypeError, match="cannot be modified"):
            edit(each)
        assert each.document() == scenario().document()


def test_it_stays_so_in_a_worker():
    sent = pickle.loads(pickle.dumps(scenario().replace({"learn": None})))
    with pytest.raises(TypeError, match="cannot be modified"):
        sent.targets["delay"] = -7


def test_its_parts_can_make_another_scenario():
    first = scenario()
    second = first.replace({"targets": first.targets, "targets.delay": 2, "study": first.study})
    assert (first.targets, second.targets) == ({"delay": 7}, {"delay": 2})
    assert second.study.axes() == {"seed": [1, 2], "traffic": [1, 2]}


def test_a_learner_may_change_its_own_copy_of_its_keys():
    given = scenario()
    given.learn.learner().notes[0].append(1)
    assert given.learn.notes == [[]]
