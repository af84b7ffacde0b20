import re

import pytest
from cases import SERVE, scenario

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


def continuous(**each):
    return scenario((0.3, 0.4), each={"buffer": 3, **each}, time="continuous")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (scenario((0.1,) * 5, each={"buffer": 500}), "states"),
        (scenario((0.1,) * 5, each={"buffer": 500}, server={"count": 2}), "states"),
        (continuous(service={"kind": "deterministic", "mean": 1}), "q1: deterministic service"),
        (continuous(patience=2), "deterministic patience"),
        (continuous(deadline=2), "deadline"),
        (continuous(discipline="shortest"), "shortest"),
        (continuous().replace({"server.switchover": 1}), "deterministic switch-over"),
    ],
)
def test_refusals(case, message):
    with pytest.raises(queuesim.InputError, match=message):
        queuesim.solve(case)


@pytest.mark.parametrize("servers", [1, 2])
def test_one_unsolvable_policy_leaves_the_rest(servers):
    def by_the_clock(state):
        return state.time % 2

    causes = {
        "oldest_first": "ages",
        "by_the_clock": "time",
        "fair": "memory|work",
        "slow": "dwell",
    }
    keys = {"each": {"buffer": 3}, "server": {"count": servers}}
    schedulers = ["lqf", "oldest_first", by_the_clock, "fair"]
    case = scenario(
        (0.3, 0.4), schedulers, 100, 2, mixtures={"slow": {"lqf": 1, "dwell": 2}}, **keys
    )
    alone = queuesim.solve(scenario((0.3, 0.4), **keys)).document["policies"]["lqf"]["cost"]
    result, ran = queuesim.solve(case), queuesim.run(case, engine="simpy")
    for found in result.document["policies"], ran.document["exact"]:
        assert found["lqf"]["cost"] == found["best_mixture"]["cost"] == pytest.approx(alone)
        for name, cause in causes.items():
            assert found[name]["cost"] is None
            assert re.search(cause, found[name]["reason"])
    assert "The best mixture leaves out oldest_first, by_the_clock and fair." in result.notes


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (scenario((0.3, 0.4)), "q1 has no buffer"),
        (scenario((0.3, 0.4), each={"buffer": 500}), "few seconds"),
        (continuous(deadline=2), "deadline"),
    ],
)
def test_a_run_says_why_it_has_no_exact_values(case, cause):
    result = queuesim.run(case.replace({"simulate.horizon": 100, "simulate.replications": 2}))
    assert cause in result.document["no_exact"]
    assert not any("exact" in note for note in result.notes)
    with pytest.raises(AttributeError, match=cause):
        result.exact  # noqa: B018


@pytest.mark.slow
@pytest.mark.parametrize("discount", [None, 0.9])
def test_exact_pg_finds_the_best_mixture_in_continuous_time(discount):
    keys = {"server": {"count": 2}, "time": "continuous", "discount": discount}
    each, learn = {"buffer": 3, "drop_cost": 5}, {"method": "exact_pg"}
    result = queuesim.run(scenario((0.5, 0.9), SERVE, 2000, each=each, learn=learn, **keys))
    assert result.document["exact"]["learned"]["gap_to_best_mixture"] == pytest.approx(0, abs=1e-6)


def test_online_learners_take_small_networks_in_slots():
    keys = {"learn": {"method": "psrl", "budget": 20_000}, "server": {"count": 2}}
    case = scenario((0.5, 0.6), SERVE, 2000, each={"buffer": 2, "drop_cost": 3}, **keys)
    assert queuesim.run(case).document["exact"]["learned"]["gap_to_best_mixture"] < 0
    for change, cause in ({"time": "continuous"}, "slots"), ({"server.switchover": 1}, "positions"):
        with pytest.raises(queuesim.InputError, match=cause):
            queuesim.run(case.replace(change))


@pytest.mark.parametrize("buffer", [None, 5])
def test_a_policy_without_an_exact_value_gets_a_note_only_with_buffers(buffer):
    keys = {"each": {"buffer": buffer}, "server": {"count": 2}}
    result = queuesim.run(scenario((0.3,), ["oldest_first"], 100, 2, **keys))
    assert "ages" in result.document["exact"]["oldest_first"]["reason"]
    assert any("ages" in note for note in result.notes) == bool(buffer)
