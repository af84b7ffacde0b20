import pytest

import queuesim
from queuesim.setup import prepare

ONE, CONTINUOUS = {"arrivals": 0.1}, {"time": "continuous"}
PAIRS = [[f"q{2 * k + 1}", f"q{2 * k + 2}"] for k in range(40)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queues": [ONE | {"next": "q9"}]}, r"queues\[0\].next: unknown queue 'q9'"),
        ({"queues": [ONE | {"next": {"q1": 0.6, "q2": 0.6}}, {}]}, "next: the chances sum to 1.2"),
        ({"queues": [ONE | {"next": "q2"}, {"next": "q1"}]}, "next: .* can never leave"),
        ({"queues": [ONE, {}]}, r"queues\[1\].arrivals: is missing"),
        (
            {"queues": [ONE | {"next": "q2"}, {}], "servers": [{"serves": ["q1"]}]},
            "no server serves",
        ),
        ({"servers": [{"serves": ["q3"]}]}, r"servers\[0\].serves: unknown queue"),
        ({"servers": [{"serves": []}]}, "serves: is empty"),
        ({"servers": [{"serves": {"q1": 2}}]}, "times its success is 2"),
        ({"servers": [{"name": "a"}, {"name": "a"}]}, "servers: the name 'a' is used twice"),
        ({"servers": [{}], "server": {"count": 2}}, "not both"),
        ({"servers": [{"count": 60_000}] * 2}, "over 100,000 in all"),
        ({"server": {"count": 0}}, "server.count"),
        ({"server": {"preemptive": True}}, 'server.preemptive: needs time = "continuous"'),
        ({"queues": [ONE | {"patience": 1}]}, 'patience: needs time = "continuous"'),
        ({"queues": [ONE | {"discipline": "lifo"}]}, 'discipline: needs time = "continuous"'),
        ({"schedulers": ["shortest_first"]}, 'shortest_first needs time = "continuous"'),
        ({"conflicts": [["q1", "q5"]]}, r"conflicts\[0\]: unknown queue 'q5'"),
        ({"queues": [ONE] * 80, "conflicts": PAIRS}, "conflicts: they allow over 2,000"),
        ({"queues": [ONE | {"connected": 0.5}] * 12, "servers": [{}, {}]}, "12 channels give over"),
        ({"schedulers": [{"kind": "fair", "shares": [0]}]}, "shares above 0"),
        ({"queues": [{"arrivals": 1}] * 2, "simulate": {"horizon": 1e10}}, "would be waiting"),
        (
            {
                "queues": [{"arrivals": 1.5}] * 2,
                "server": {"count": 2},
                "simulate": {"horizon": 1e8},
            }
            | CONTINUOUS,
            "would be waiting",
        ),
    ],
)
def test_what_cannot_work_is_refused_on_loading(keys, message):
    with pytest.raises(queuesim.InputError, match=message):
        prepare(queuesim.Scenario(**{"queues": [ONE], "schedulers": ["lqf"]} | keys))


def test_check_names_the_bottleneck_and_each_pools_load(command):
    said = command("check", "criss_cross").out
    assert (
        "60.0% of capacity. The bottleneck is pool s1. Each pool's load: s1 60.0%, s2 40.0%" in said
    )
    found = command("check", "criss_cross", "--json").json
    assert (found["load"], found["bottleneck"]) == (pytest.approx(0.6), "pool s1")
    assert found["servers"][1] == {"name": "s2", "load": pytest.approx(0.4)}


def test_a_users_scheduler_keeps_a_name_that_became_built_in(tmp_path):
    @queuesim.scheduler
    def c_mu(state):
        return queuesim.IDLE

    keys = {"queues": [{"arrivals": 1}], "simulate": {"horizon": 9, "replications": 1}}
    log = queuesim.event_log(queuesim.Scenario(schedulers=["c_mu"], **keys))
    assert set(log["outcome"]) == {"waiting"}
