import re
from dataclasses import replace

import pytest
from cases import SERVE, scenario

import queuesim
from queuesim.exact import Network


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
def test_a_policy_without_an_exact_value_gets_its_reason_and_no_note(buffer):
    keys = {"each": {"buffer": buffer}, "server": {"count": 2}}
    result = queuesim.run(scenario((0.3,), ["oldest_first"], 100, 2, **keys))
    assert "ages" in result.document["exact"]["oldest_first"]["reason"]
    assert not any("ages" in note for note in result.notes)


def shedding(**more):
    """Holding a job of q2 costs less than one of q1, so the cheapest way is to let q2 overflow."""
    schedulers = ["lqf", {"kind": "priority", "order": ["q1"]}]
    each = {"buffer": (20, 1), "cost": (1, 0)} | more.pop("each", {})
    return scenario((0.5, 0.2), schedulers, 100, 2, time="continuous", each=each, **more)


def test_no_policy_is_measured_against_an_optimum_that_sheds_jobs():
    result, ran = queuesim.solve(shedding()), queuesim.run(shedding(), engine="simpy")
    for found in result.document["policies"], ran.document["exact"]:
        assert found["optimal"]["cost"] == pytest.approx(1, rel=1e-4)  # M/M/1 at a load of 0.5
        assert found["optimal"]["loss"] == pytest.approx(0.2 / 0.7, rel=1e-4)
        assert found["lqf"]["loss"] < 0.2
        assert (found["lqf"]["gap"], found["priority"]["gap"]) == (None, 0)
    assert ran.document["exact"]["lqf"]["gap_to_best_mixture"] is None
    assert re.search("sheds jobs, losing 28.6%.*drop_cost.*best scheduler is lqf", result.finding)
    assert "from the optimum" not in result.finding


@pytest.mark.parametrize("keys", [{"each": {"drop_cost": 0}}, {"targets": {"loss": 0.5}}])
def test_unless_the_user_has_said_what_lost_jobs_are_worth(keys):
    result = queuesim.solve(shedding(**keys))
    assert result.document["policies"]["lqf"]["gap"] > 0
    assert "No mixture beats priority" in result.finding
    assert "sheds" not in result.finding


@pytest.mark.parametrize("servers", [1, 2])
def test_an_optimum_that_sees_hidden_phases_is_called_a_bound(servers):
    bursts = {"kind": "on_off", "rate": 0.9, "on": 5, "off": 5}
    each = {"buffer": 3, "cost": (1, 3), "drop_cost": 2, "success": 0.6}
    result = queuesim.solve(scenario((bursts, 0.4), each=each, server={"count": servers}))
    assert re.search("cost of at least.*at most .* from the optimum", result.finding)
    assert result.document["policies"]["optimal"]["bound"]


def test_an_optimum_that_a_policy_beats_is_not_given(monkeypatch):
    def dearer(self, optimum=Network.optimum):
        best = optimum(self)
        return best._replace(found=replace(best.found, cost=2 * best.found.cost))

    monkeypatch.setattr(Network, "optimum", dearer)
    result = queuesim.solve(continuous(drop_cost=1))
    found = result.document["policies"]
    assert (found["optimal"]["cost"], found["lqf"]["gap"]) == (None, None)
    assert "lqf costs less" in result.finding
