import numpy as np
import pytest

import queuesim
from queuesim.analysis.measurement import policy_tables
from queuesim.model.streams import root
from queuesim.setup import prepare


def watched(**keys):
    setup = prepare(
        queuesim.Scenario(schedulers=[{"kind": "priority", "order": ["q2", "q1"]}], **keys)
    )
    policy, system = setup.policies["priority"], setup.system
    engine = setup.open(system, policy)
    return policy_tables.watch("p", policy, system, engine, root(1), 1e4, False)["visits"]


@pytest.mark.parametrize(
    "keys",
    [{}, {"time": "continuous", "server": {"preemptive": True}}],
    ids=["slots", "continuous"],
)
def test_watching_finds_a_priority_rule_and_how_often_the_system_is_empty(keys):
    visits = watched(queues=[{"arrivals": 0.3}, {"arrivals": 0.2}], **keys)
    second = visits["backlog_q2"] > 0
    assert visits["serving_q2"].to_numpy() == pytest.approx(second.to_numpy(float), abs=0.01)
    first = ~second & (visits["backlog_q1"] > 0)
    assert visits["serving_q1"].to_numpy() == pytest.approx(first.to_numpy(float), abs=0.01)
    # 30,000 looks, nearly independent, have a standard error of 0.003.
    assert visits["share"][~first & ~second].item() == pytest.approx(0.5, abs=0.015)


def test_repeated_states_are_weighted_by_their_time():
    backlogs, serving = np.array([[1, 2], [1, 2], [0, 0]]), np.array([[1, 0], [0, 1], [0, 0]])
    table = policy_tables.visits("p", ["a", "b"], backlogs, serving, np.array([0.3, 0.1, 0.6]))
    assert table.to_numpy()[1, 1:].tolist() == pytest.approx([1, 2, 0.75, 0.25, 0.4])
