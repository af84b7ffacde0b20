import numpy as np
import pytest
from cases import scenario

import queuesim
from queuesim import IDLE, State
from queuesim.setup import prepare_queues


def choice(entry, lengths, connected=(1, 1, 1), position=0, ages=(0, 0, 0), random=0.5):
    each = {"cost": (1, 2, 6), "success": (1, 1, 0.5)}
    (rule,) = prepare_queues(scenario((0, 0, 0), [entry], each=each)).schedulers
    seen = np.array(lengths), np.array(connected, bool), position, 0, random
    return rule.ask(State(*seen, np.array(rule.params), np.zeros(1), np.array(ages)), 3)


@pytest.mark.parametrize(
    ("entry", "state", "expected"),
    [
        ("serve_q2", {"lengths": (5, 0, 0)}, 1),
        ("lqf", {"lengths": (1, 3, 3), "connected": (1, 0, 1)}, 1),
        ("lcq", {"lengths": (1, 3, 3), "connected": (1, 0, 1)}, 2),
        ("lcq", {"lengths": (0, 3, 0), "connected": (1, 0, 1)}, IDLE),
        ("max_weight", {"lengths": (5, 3, 2)}, 1),
        ("max_weight", {"lengths": (5, 2, 2)}, 2),
        ("exhaustive", {"lengths": (9, 1, 9), "position": 1}, 1),
        ("exhaustive", {"lengths": (1, 9, 0), "position": 2}, 0),
        ("round_robin", {"lengths": (1, 9, 0), "position": 1}, 0),
        ("oldest_first", {"lengths": (9, 1, 1), "ages": (2, 7, 7)}, 1),
        ({"kind": "priority", "order": ["q3", "q1"]}, {"lengths": (1, 9, 0)}, 0),
        ({"kind": "priority", "order": ["q3", "q1"]}, {"lengths": (0, 9, 0)}, IDLE),
        ({"kind": "random", "shares": [0.5, 0, 0.5]}, {"lengths": (1, 1, 0)}, 2),
        ({"kind": "lqf", "ties": "random"}, {"lengths": (3, 1, 3), "random": 0.6}, 2),
    ],
)
def test_choices(entry, state, expected):
    assert choice(entry, **state) == expected


@pytest.mark.parametrize("kind", ["lqf", "max_weight", "exhaustive", "round_robin", "oldest_first"])
def test_empty_queues_idle(kind):
    assert choice(kind, (0, 0, 0)) == IDLE


def test_round_robin_takes_its_turn_after_a_move():
    case = scenario((0, 0), ["round_robin"], 12, each={"initial": 2}, server={"switchover": 2})
    assert queuesim.event_log(case)["departure"].tolist() == [5, 11, 2, 8]
