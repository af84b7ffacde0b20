import queuesim
from queuesim.storage.identity import provenance


def written(case):
    return queuesim.Scenario(
        time=case("continuous"),
        queues=[
            {
                "name": "Fast",
                "arrivals": {"kind": case("renewal"), "gaps": {"kind": case("gamma"), "scv": 2}},
                "service": {"kind": case("deterministic"), "mean": "250ms"},
            }
        ],
        schedulers=[case("oldest_first"), {"kind": case("lqf"), "ties": case("random")}],
        mixtures={"Even": {case("lqf"): 0.5, case("oldest_first"): 0.5}},
        learn={"method": case("spsa"), "mixture": case("gated"), "over": [case("lqf")]},
    )


def test_words_in_any_case_give_one_scenario_and_one_id():
    usual, upper = written(str), written(str.upper)
    assert upper == usual == usual.replace({"time": "Continuous", "learn.method": "Spsa"})
    assert provenance("run", upper, {}, {}) == provenance("run", usual, {}, {})
    assert (upper.queues[0].name, list(upper.mixtures)) == ("Fast", ["Even"])


def test_a_users_own_name_is_not_respelled():
    @queuesim.scheduler
    def LQF(state):
        return 0

    case = queuesim.Scenario(queues=[{"arrivals": 0.3}], schedulers=["LQF", "lqf"])
    assert [entry.kind for entry in case.schedulers] == ["LQF", "lqf"]
