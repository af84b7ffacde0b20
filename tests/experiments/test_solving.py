import pytest
from cases import scenario

import queuesim


def test_the_value_is_not_concave():
    rewards = queuesim.solve("non_concave").summary.set_index("policy")["reward"] / 0.9
    assert list(rewards[["k1", "k2", "even", "best_mixture"]] * 16) == pytest.approx([1, 9, 4, 9])


def test_gaps_ignore_the_scale_of_costs():
    cases = (scenario((0.3, 0.4), each={"buffer": 5, "cost": (c, 3 * c)}) for c in (1, 1e-12))
    usual, tiny = (queuesim.solve(case).document["policies"]["lqf"]["gap"] for case in cases)
    assert tiny == pytest.approx(usual) != 0


def test_diagnostics_and_the_warning_on_span():
    result = queuesim.solve(queuesim.load("three_state_d0", {"learn.span": 0.5}))
    facts = result.document["diagnostics"]
    assert (facts["gain"], facts["span"]) == pytest.approx((2 / 3, 1))
    assert facts["diameter_is_infinite"]
    assert "learn.span = 0.5 is below the true bias span" in result.notes[0]


@pytest.mark.parametrize("method", ["spsa", "spge", "exact_pg"])
def test_mixture_learners_work_on_an_mdp(method):
    keys = {"spsa": {"budget": 1e5}, "spge": {"rounds": 300, "step": 0.5}, "exact_pg": {}}[method]
    result = queuesim.run(queuesim.load("non_concave", {"learn": {"method": method, **keys}}))
    assert result.document["learning"]["weights"]["k2"] > 0.9


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (scenario((0.1,) * 5, each={"buffer": 500}), "states"),
    ],
)
def test_refusals(case, message):
    with pytest.raises(queuesim.InputError, match=message):
        queuesim.solve(case)
